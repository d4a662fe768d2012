"""Whether a compiled design was built from a given source. With another, packed weights give garbage silently."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from aiefold.access import Pattern
from aiefold.analysis.verify.first_mismatch import first_mismatch, pieces_of
from aiefold.errors import Diagnostic, Position, warn
from aiefold.model.bd import Bd, Memory, Unreadable, runs_of
from aiefold.model.machine import Machine, Port
from aiefold.model.pieces import Piece
from aiefold.model.replay import Step, replay
from aiefold.model.sequence import Channel, LoadPdi, pushed_tasks
from aiefold.runtime.compiled.elf import XRT_BUFFER
from aiefold.runtime.compiled.pdi import PdiConfiguration, unknown_configuration
from aiefold.runtime.npu.launch import Launch

_XRT_MEMORY = Memory("argument", XRT_BUFFER)
_Chain = tuple[Port, Iterable[Bd | Unreadable]]


def differences(launch: Launch, machine: Machine) -> Iterator[Diagnostic]:
    is_packed = any(each.packing for each in machine.arguments)
    if machine.device.is_aie2p != launch.sequence.device.is_aie2p:
        message = f"this design is for {machine.device.name}, and the stream for {launch.sequence.device.name}"
        yield Diagnostic(message, machine.locate(None))
        return
    own, compiled = _host_traffic(machine.steps), _host_traffic(launch.steps)
    sources = (piece.source for traffic in (own, compiled) for pieces in traffic.values() for piece in pieces)
    if not own or any(isinstance(each, Unreadable) for each in sources):
        why = f"as {machine.findings[0].message}" if machine.findings else "and `aiefold disasm` or `check` shows why"
        doubt = Diagnostic(f"the stream cannot be compared with this design, {why}", machine.locate(None))
        if is_packed:
            yield doubt
        else:
            warn(doubt.message, doubt.position)
        return
    yield from _in_traffic(own, compiled, launch, machine)
    # Where the stream of a packed design is that of the plain one, only the array tells them apart.
    if is_packed or not machine.findings:
        yield from _in_tiling(launch, machine, is_packed)


def _host_traffic(steps: Iterable[Step]) -> dict[Channel, list[Piece]]:
    transfers = defaultdict(list)
    for task, channel in pushed_tasks(steps):
        if not channel.row:
            transfers[channel].append(task)
    traffic = {key: [each for each in pieces_of(own) if each.source != _XRT_MEMORY] for key, own in transfers.items()}
    return {channel: pieces for channel, pieces in traffic.items() if pieces}


def _in_traffic(
    own: dict[Channel, list[Piece]], compiled: dict[Channel, list[Piece]], launch: Launch, machine: Machine
) -> Iterator[Diagnostic]:
    """aiecc chooses the channels, so they are paired by what they move. It may add one for a trace."""
    stream, spare = launch.sequence.name, dict(compiled)
    for channel, pieces in own.items():
        alike = (key for key in spare if key.direction == channel.direction and not first_mismatch(pieces, spare[key]))
        if (twin := next(alike, None)) is None:
            name = machine.names.get(Port.of(channel), channel)
            message = (
                f"no channel of {stream} moves what {name} does here; compile this design, or give the stream's own"
            )
            yield Diagnostic(message, machine.locate(pieces[0].origin))
            return
        del spare[twin]
    for channel in (each for each in spare if each.direction):
        message = f"this sends data on {channel} that the design does not; give the stream's own design"
        yield Diagnostic(message, launch.sequence.locate(spare[channel][0].origin))


def _in_tiling(launch: Launch, machine: Machine, is_packed: bool) -> Iterator[Diagnostic]:
    file, configuration = Position(launch.container.file), _only_configuration(launch)
    chains = list(_in_array([*replay(configuration.writes), *launch.steps]))
    # Control packets may set up all the DMAs.
    if doubt := configuration.doubt or (machine.dmas and not chains and "it starts none of the array's DMAs"):
        if is_packed:
            yield Diagnostic(f"it may not be built for these packed weights, as {doubt}", file)
        return
    own = _tilings([*((dma.port, dma.chain) for dma in machine.dmas), *_in_array(machine.steps)])
    compiled = _tilings(chains)
    if own != compiled:
        message = (
            f"its DMAs do not tile the data as the design's do: {(compiled - own).total()} of its patterns are not in "
            f"the design, and {(own - compiled).total()} of the design's are not in it; compile the design"
        )
        yield Diagnostic(message + ", or pack with --keep-xclbin" * is_packed, file)


def _only_configuration(launch: Launch) -> PdiConfiguration:
    loaded = {step.pdi_id for step in launch.steps if isinstance(step, LoadPdi)}
    if len(loaded) > 1:
        return unknown_configuration("its stream loads several PDIs")
    return launch.configuration(*loaded)


def _in_array(steps: Iterable[Step]) -> Iterator[_Chain]:
    return ((Port.of(channel), task.chain) for task, channel in pushed_tasks(steps) if channel.row)


def _tilings(chains: Iterable[_Chain]) -> Counter[tuple[Pattern, ...]]:
    """How many channels have each pattern that is no plain run. Places, buffers and depths are up to aiecc."""
    patterns = {
        (port, runs_of(each.shape, 0, 1))
        for port, chain in chains
        for each in chain
        if isinstance(each, Bd) and not each.shape.padding
    }
    return Counter(run for _, run in patterns if any(part.run_length < part.length for part in run))

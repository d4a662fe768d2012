"""Whether a compiled design was built from a given source. With another, packed weights give garbage silently."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from aiefold.access import Pattern
from aiefold.analysis.comparison import first_mismatch, pieces_of
from aiefold.analysis.dataflow.machine import Machine, Port
from aiefold.analysis.descriptors import Descriptor, Memory, Unreadable, runs_of
from aiefold.analysis.events import Channel, LoadPdi
from aiefold.analysis.transfers import Piece, Step, Transfer, replay
from aiefold.errors import AiefoldWarning, Diagnostic, Position
from aiefold.runtime.compiled.elf import XRT_BUFFER
from aiefold.runtime.compiled.pdi import Configuration, read_pdi
from aiefold.runtime.npu.launch import Launch
from aiefold.runtime.npu.preflight import first_configuration

_XRT_MEMORY = Memory("argument", XRT_BUFFER)


def differences(launch: Launch, machine: Machine) -> Iterator[Diagnostic]:
    is_packed = any(each.packing for each in machine.arguments)
    if machine.device.is_aie2p != launch.sequence.device.is_aie2p:
        message = f"this design is for {machine.device.name}, and the stream for {launch.sequence.device.name}"
        yield Diagnostic(message, machine.locate(None))
        return
    own, compiled = _host_traffic(machine.steps), _host_traffic(launch.steps)
    sources = (piece.source for traffic in (own, compiled) for pieces in traffic.values() for piece in pieces)
    if not own or any(isinstance(each, Unreadable) for each in sources):
        message = "the stream cannot be compared with this design; `aiefold check` or `aiefold disasm` shows why"
        if is_packed:
            yield Diagnostic(message, machine.locate(None))
        else:
            warnings.warn(str(Diagnostic(message, machine.locate(None), "warning")), AiefoldWarning, stacklevel=2)
        return
    yield from _in_traffic(own, compiled, launch, machine)
    # Where the stream of a packed design is that of the plain one, only the array tells them apart.
    if (configuration := _only_configuration(launch)) and not configuration.doubt and not machine.findings:
        yield from _in_tiling(configuration, launch, machine)


def _host_traffic(steps: Iterable[Step]) -> dict[Channel, list[Piece]]:
    transfers = defaultdict(list)
    for step in steps:
        if isinstance(step, Transfer) and isinstance(step.channel, Channel) and not step.channel.row:
            transfers[step.channel].append(step)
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


def _only_configuration(launch: Launch) -> Configuration | None:
    loaded = {step.pdi_id for step in launch.steps if isinstance(step, LoadPdi)}
    if len(loaded) == 1 and launch.instructions is None and (pdi := launch.container.pdis.get(*loaded)):
        return read_pdi(pdi)
    return None if loaded else first_configuration(launch)


def _in_tiling(configuration: Configuration, launch: Launch, machine: Machine) -> Iterator[Diagnostic]:
    chains = [step.chain for step in replay(configuration.writes) if isinstance(step, Transfer)]
    own, compiled = tilings(dma.chain for dma in machine.dmas), tilings(chains)
    # A configuration without DMAs leaves them to the stream.
    if chains and own != compiled:
        message = (
            f"its DMAs do not tile the data as the design's do: {(compiled - own).total()} of its patterns are not in "
            f"the design, and {(own - compiled).total()} of the design's are not in it; compile the design"
        )
        advice = ", or pack with --keep-xclbin" * any(each.packing for each in machine.arguments)
        yield Diagnostic(message + advice, Position(launch.container.file))


def tilings(chains: Iterable[Iterable[Descriptor | Unreadable]]) -> Counter[tuple[Pattern, ...]]:
    """How many channels have each pattern that is no plain run. Places, buffers and depths are up to aiecc."""
    found: Counter[tuple[Pattern, ...]] = Counter()
    for chain in chains:
        shapes = {each.shape for each in chain if isinstance(each, Descriptor) and not each.shape.padding}
        runs = {runs_of(shape, 0, 1) for shape in shapes}
        found.update(each for each in runs if any(part.run_length < part.length for part in each))
    return found

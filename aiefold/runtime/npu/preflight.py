"""What a stream asks of its xclbin. XRT checks none of it: it crashes, hangs or reports success."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Self, TypeVar

from aiefold.access.registers import split_address
from aiefold.errors import AiefoldError, Diagnostic, Position, warn
from aiefold.lower.stream.container import ELF, XCLBIN, added_to_patch
from aiefold.model.bd import Bd, Origin
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Port
from aiefold.model.queues import match_tokens
from aiefold.model.replay import Step, replay
from aiefold.model.sequence import (
    AnyChannel,
    BlockWrite,
    Channel,
    CreateScratchpad,
    LoadPdi,
    Patch,
    Poll,
    Task,
    UpdateRegister,
    Wait,
    Write,
)
from aiefold.model.switch_registers import SwitchRegisters
from aiefold.runtime.compiled.container import LAUNCH_ARGUMENTS
from aiefold.runtime.compiled.pdi import PdiConfiguration
from aiefold.runtime.npu.launch import Launch

_MOST_SHOWN = 20
_Said = TypeVar("_Said", Finding, Diagnostic)


def faults_of(launch: Launch) -> Iterator[Finding]:
    yield from _in_arguments(launch)
    yield from _in_tiles(launch)
    yield from _in_channels(launch)


def distinct(faults: Iterable[_Said]) -> list[_Said]:
    """The first few, each message once."""
    found: dict[str, _Said] = {}
    for fault in faults:
        found.setdefault(fault.message, fault)
        if len(found) == _MOST_SHOWN:
            break
    return list(found.values())


def refuse(faults: Iterable[Diagnostic]) -> None:
    if found := distinct(faults):
        raise AiefoldError.listing(found)


def obstacles(launch: Launch) -> Iterator[Diagnostic]:
    """To a run. What is only in doubt is a warning."""
    for fault in faults_of(launch):
        if fault.severity == "error":
            yield Diagnostic(fault.message, fault.position)
        else:
            warn(fault.message, fault.position)
    for event in launch.sequence.events:
        if isinstance(event, CreateScratchpad | UpdateRegister):
            message = "this takes parameters from a scratchpad, which aiefold cannot fill; use a host of your own"
            yield Diagnostic(message, launch.sequence.locate(event.origin))


def _mismatch(message: str, position: Position) -> Finding:
    return Finding(Fault.STREAM_MISMATCH, message, position)


def _in_arguments(launch: Launch) -> Iterator[Finding]:
    kernel, sequence, file = launch.kernel, launch.sequence, launch.container.file
    leading = tuple(each.name for each in kernel.arguments[: launch.first_buffer])
    if leading[:1] == ("instr",) or len(leading) < launch.first_buffer:
        message = f"its kernel does not start with {', '.join(LAUNCH_ARGUMENTS)}, as from mid-2024 on; compile it again"
        yield _mismatch(message, Position(file))
        return
    declared = len(kernel.arguments) - launch.first_buffer
    flow = XCLBIN if isinstance(launch.instructions, bytes) else ELF
    for event in sequence.events:
        if isinstance(event, Patch) and event.argument >= declared:
            message = f"this uses argument {event.argument}, and the kernel of {file} takes {declared} buffers"
            yield _mismatch(f"{message}; build both from one design", sequence.locate(event.origin))
        elif isinstance(event, Patch) and sequence.flow != flow and added_to_patch(event.argument, XCLBIN):
            remedy = f"emit it with --flow={flow}, or aiecc's --fold-ddr-addr-offset={str(flow == XCLBIN).lower()}"
            message = f"from the sixth buffer on, the stream's addresses are 2 GiB off; {remedy}"
            yield _mismatch(message, sequence.locate(event.origin))


def _in_tiles(launch: Launch) -> Iterator[Finding]:
    sequence, columns = launch.sequence, launch.container.columns or 0
    for event in sequence.events:
        if isinstance(event, Write | BlockWrite | Patch | Poll):
            column, row, _ = split_address(event.address)
        elif isinstance(event, Wait) and isinstance(event.channel, Channel):
            column, row = event.channel.column + event.columns - 1, event.channel.row + event.rows - 1
        else:
            continue
        if column >= columns:
            message = f"this uses column {column}, and the partition of {launch.container.file} is {columns} wide"
            yield _mismatch(f"{message}; build both from one design", sequence.locate(event.origin))
        elif row >= sequence.device.rows:
            yield _mismatch(
                f"this uses row {row}, and an NPU has {sequence.device.rows}", sequence.locate(event.origin)
            )


@dataclass
class _Array:
    """The routes of the array, from one configuration on."""

    switches: SwitchRegisters
    #: The tasks that the configuration starts, whose tokens a wait may take.
    tasks: list[Task]
    #: Why the routes may be others, if so.
    doubt: str | None
    #: What has been pushed onto so far.
    ports: set[Port] = field(default_factory=set)

    @classmethod
    def of(cls, configuration: PdiConfiguration) -> Self:
        tasks = [step for step in replay(configuration.writes) if isinstance(step, Task)]
        return cls(SwitchRegisters(configuration.writes), tasks, configuration.doubt)

    def copy(self) -> "_Array":
        return _Array(self.switches.copy(), self.tasks, self.doubt)

    def is_in_doubt(self) -> bool:
        """Control packets set registers too. Following the routes is slow, so ask only before a refusal."""
        if not self.doubt and any(
            target.bundle == "TileControl" and source in self.ports for source, target, *_ in self.switches.routes()
        ):
            self.doubt = "control packets may change them"
        return self.doubt is not None


def _in_channels(launch: Launch) -> Iterator[Finding]:
    container, locate = launch.container, launch.sequence.locate
    configured = cache(lambda pdi_id: _Array.of(launch.configuration(pdi_id)))
    doubts: set[str | None] = set()
    #: A channel's first fault is enough.
    faulty: set[AnyChannel] = set()

    def unrouted(array: _Array, pushed: dict[Channel, Origin]) -> Iterator[Finding]:
        """A stream that does the work of a PDI starts the DMAs first, so a route is due only by the next wait."""
        for channel, origin in pushed.items():
            if channel in faulty or array.switches.connects(channel):
                continue
            if array.is_in_doubt():
                doubts.add(array.doubt)
            else:
                faulty.add(channel)
                message = f"this pushes onto {channel}, which has no route in {container.file}"
                yield _mismatch(f"{message}; build both from one design", locate(origin))
        pushed.clear()

    def in_steps(array: _Array, steps: Sequence[Step]) -> Iterator[Finding]:
        pushed: dict[Channel, Origin] = {}
        tokens = match_tokens([*array.tasks, *steps])
        for at, step in enumerate(steps, len(array.tasks)):
            match step:
                case Write() | BlockWrite():
                    array.switches.write(step)
                case Task(origin, Channel() as channel):
                    array.ports.add(Port.of(channel))
                    yield from (
                        Finding(Fault.MALFORMED, fault, locate(origin)) for fault in _in_transfer(step, channel)
                    )
                    if not array.switches.connects(channel):
                        pushed.setdefault(channel, origin)
                case Wait(origin):
                    yield from unrouted(array, pushed)
                    for starved in (each.channel for each in tokens.taken[at] if each.task is None):
                        if starved in faulty:
                            break
                        if isinstance(starved, Channel) and (not starved.row or not array.is_in_doubt()):
                            faulty.add(starved)
                            message = f"this wait never ends: no push onto {starved} has a token left for it"
                            yield Finding(Fault.WAIT_WITHOUT_TOKEN, message, locate(origin))
                            break
        yield from unrouted(array, pushed)

    start, pdi_id = 0, None
    for at, load in enumerate(launch.steps):
        if isinstance(load, LoadPdi):
            yield from in_steps(configured(pdi_id).copy(), launch.steps[start:at])
            start, pdi_id = at, load.pdi_id
            if launch.instructions is None and pdi_id not in container.pdis:
                yield _mismatch(f"this loads PDI {pdi_id}, which {container.file} does not have", locate(load.origin))
    yield from in_steps(configured(pdi_id).copy(), launch.steps[start:])
    for doubt in sorted(map(str, doubts)):
        yield undecided(f"the routes are not checked: {doubt}", Position(container.file))


def _in_transfer(transfer: Task, channel: Channel) -> Iterator[str]:
    if not transfer.chain:
        yield f"this pushes a descriptor onto {channel} that is not marked valid"
    for each in transfer.chain:
        if isinstance(each, Bd) and each.memory.kind == "address" and each.shape.length:
            yield f"BD {each.bd_id} of {channel} has no address patch, so it points at none of the buffers"

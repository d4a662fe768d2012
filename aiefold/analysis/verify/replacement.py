"""Can the second program's sequence and DMAs replace the first's? `outline` compares the rest of two designs."""

from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby

from aiefold.access.registers import CONTROLLER_MASK, CONTROLLER_SHIFT, REGISTERS, address_of
from aiefold.analysis.verify.addresses import compare_addresses
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.analysis.verify.ordering import Objection, Ordering
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.errors import AiefoldError, Diagnostic
from aiefold.model.bd import PLAIN, Bd, LocksAndPacket, Origin
from aiefold.model.bd_ids import assign_ids
from aiefold.model.bd_splitting import split_oversized
from aiefold.model.findings import Finding
from aiefold.model.placement import Placement
from aiefold.model.program import Program, Surroundings
from aiefold.model.replay import BdWrite, Slot, Step, replay_with_ids
from aiefold.model.sequence import (
    AnyChannel,
    Channel,
    Event,
    Opaque,
    Push,
    RuntimeSequence,
    Task,
    Write,
    on_channels,
)
from aiefold.sim.trace import Trace


def can_replace(first: Program, second: Program) -> Verdict:
    verdict = compare_addresses(first, second)
    for program, other in ((first, second), (second, first)):
        for event in program.sequence.events if program.sequence and not other.surroundings else ():
            if isinstance(event, Opaque) and event.text.startswith("aie.trace"):
                message = "cannot compare a stream with trace ops that aiecc has yet to lower"
                return Verdict(undecided=[Diagnostic(message, program.locate(event.origin))])
    if verdict and (objection := next(objections(first, second, lazy_trace(first), is_rewrite=False), None)):
        verdict.note(objection)
    return verdict


def lazy_trace(program: Program) -> Callable[[], Trace | Finding]:
    @cache
    def trace() -> Trace | Finding:
        from aiefold.sim.vector_clocks import trace_of  # Most comparisons need no run, and start sooner without it.

        return trace_of(program)

    return trace


def objections(
    first: Program, second: Program, trace: Callable[[], Trace | Finding], *, is_rewrite: bool
) -> Iterator[Objection]:
    """For two whose channels move the same addresses. Each takes for granted that there was none before it."""
    programs = first, second
    if first.device and second.device and first.device is not second.device:
        others = second.device.static_tasks
        for place, task in first.device.static_tasks.items():
            yield from _locks_and_packets(f"static DMA {place}", programs, [[task], [others[place]]], each_run=True)
    if not (first.sequence and second.sequence):
        return
    if first.sequence.device.is_aie2p != second.sequence.device.is_aie2p:
        sides = (Side(each.device.name, each.locate(None)) for each in (first.sequence, second.sequence))
        yield Difference("the device", None, *sides)
    designs = [each.surroundings for each in programs if each.surroundings]
    # A stream has nothing of what aiecc lowers elsewhere, and must run on the design's static DMAs.
    static_ids = first.sequence.static_ids | second.sequence.static_ids
    old, new = runs = [_Run(each, static_ids, in_a_stream=len(designs) < 2) for each in programs]
    if new.error and not old.error:
        yield Diagnostic(new.error.message, new.error.position)
    if any(run.has_raw_writes for run in runs):
        for run in runs:
            run.watch_stray_descriptors(on_shims_too=not designs)
    if old.transfers.keys() != new.transfers.keys():
        yield Diagnostic("cannot match the channels of the two sequences", second.locate(None))
    for channel, name in old.channels.items():
        each_run = any(name in each.packet_senders for each in designs)
        yield from _locks_and_packets(
            f"channel {name}", programs, [run.transfers[channel] for run in runs], each_run=each_run
        )
    if (turns := [run.turns(designs) for run in runs])[0] != turns[1]:
        message = "channels that use locks or packets are pushed to in another order, which may settle who goes first"
        yield Diagnostic(message, second.locate(None))
    orders = [SequenceOrder(run.sequence, run.steps, old.channels) for run in runs]
    yield from _controllers(programs, orders)
    device = second.device or first.device
    ordering = Ordering(orders[0], orders[1], first.surroundings, trace, is_rewrite=is_rewrite)
    yield from ordering.objections(splits_long_repeats=bool(device and device.splits_long_repeats))


class _Run:
    """A sequence as aiecc will lower it: on placed channels, and with the BD ids that it will give."""

    def __init__(self, program: Program, static_ids: dict[tuple[int, int], set[int]], *, in_a_stream: bool) -> None:
        assert program.sequence is not None
        device, surroundings = program.device, program.surroundings
        homes = Placement(device, crowded=True).homes(surroundings.ports) if device and surroundings else {}
        events = list(_placed(program.sequence, homes, in_a_stream))
        self.sequence = split_oversized(program.sequence._replace(events=events, static_ids=static_ids))
        self.error: AiefoldError | None = None
        try:
            self._ids = assign_ids(self.sequence, spare_memcpys=False)
        except AiefoldError as error:
            self._ids, self.error = {}, error
        self.steps: Sequence[Step] = replay_with_ids(self.sequence, self._ids)
        self.transfers: dict[AnyChannel, list[Task]] = {}
        for step in self.steps:
            if isinstance(step, Task):
                self.transfers.setdefault(step.channel, []).append(step)
        pushed = (event.channel for event in program.sequence.events if isinstance(event, Push))
        names = {homes.get(name, name): name for name in pushed}
        self.channels = {channel: names.get(channel, channel) for channel in self.transfers}
        self.has_raw_writes = any(isinstance(step, BdWrite) and not step.bd for step in self.steps)

    def turns(self, designs: Sequence[Surroundings]) -> list[AnyChannel]:
        """The order of the pushes that may contend with each other."""
        channels = (
            step.channel
            for step in self.steps
            if isinstance(step, Task)
            if step.locks_and_packets or any(self.channels[step.channel] in each.packet_senders for each in designs)
        )
        return [channel for channel, _ in groupby(channels)]

    def watch_stray_descriptors(self, *, on_shims_too: bool) -> None:
        """One that the sequence sets and never starts may be there for a static DMA, or for its tile's core."""
        written = {(*step.tile, step.bd_id) for step in self.steps if isinstance(step, BdWrite)}
        started = {
            (*channel.tile, bd_id)
            for channel, transfers in self.transfers.items()
            if isinstance(channel, Channel)
            for transfer in transfers
            for bd_id in transfer.ids
        }
        static: Container[Slot] = {(*tile, each) for tile, ids in self.sequence.static_ids.items() for each in ids}
        if stray := {slot for slot in written if slot in static or (slot not in started and (slot[1] or on_shims_too))}:
            self.steps = replay_with_ids(self.sequence, self._ids, stray)


def _placed(sequence: RuntimeSequence, homes: Mapping[AnyChannel, Channel], in_a_stream: bool) -> Iterator[Event]:
    for event in on_channels(sequence.events, lambda channel, _: homes.get(channel, channel)):
        match event:
            case Push(origin, channel, first, runs, token, controller):
                if token and controller is not None and isinstance(channel, Channel):
                    registers = REGISTERS[sequence.device.kind_of_row(channel.row)]
                    control = address_of(*channel.tile, registers.control_at(channel.direction, channel.number))
                    yield Write(origin, control, controller << CONTROLLER_SHIFT, CONTROLLER_MASK)
                yield Push(origin, channel, first, runs, token)
            case Opaque(is_passed_over=True) if in_a_stream:
                pass
            case _:
                yield event


def _locks_and_packets(
    subject: str, programs: Sequence[Program], transfers: Sequence[Sequence[Task]], *, each_run: bool
) -> Iterator[Objection]:
    """Locks and headers go with a run of a BD. With `each_run`, so does the end of a packet."""
    lists = [_marks(each, each_run) for each in transfers]
    for pair in zip(*([*each, (None, None)] for each in lists), strict=False):
        if pair[0][0] != pair[1][0]:
            sides = (
                Side(_describe(mark), program.locate(origin))
                for program, (mark, origin) in zip(programs, pair, strict=True)
            )
            yield Difference(f"the locks or packets of {subject}", None, *sides)


_Mark = tuple[int, int, int, tuple[tuple[LocksAndPacket, int], ...], Hashable]


def _marks(transfers: Sequence[Task], each_run: bool) -> list[tuple[_Mark, Origin]]:
    """Stretches of like runs: the first and last byte, the runs, each BD's locks, packet and bits, and the loop."""
    marks: list[tuple[_Mark, Origin]] = []
    position = 0
    for transfer in transfers:
        start, position = position, position + transfer.length_bytes
        readable = [each for each in transfer.chain if isinstance(each, Bd)]
        if not each_run and all(each.locks_and_packet == PLAIN for each in readable):
            continue
        chain = tuple((each.locks_and_packet, each.length_bits) for each in readable)
        runs, origin = transfer.runs, transfer.origin
        if len(set(chain)) == 1 and not transfer.loops_to:
            chain, runs = chain[:1], runs * len(chain) if transfer.loops_to is None else 1
        if marks and marks[-1][0][1] == start and marks[-1][0][3:] == (chain, transfer.loops_to):
            (start, _, earlier, _, _), origin = marks.pop()
            runs += earlier
        marks.append(((start, position, runs, chain, transfer.loops_to), origin))
    return marks


def _describe(mark: _Mark | None) -> str:
    if mark is None:
        return "nothing more"
    start, _, runs, chain, _ = mark

    def one(locks_and_packet: LocksAndPacket, bits: int) -> str:
        uses = [
            f"{name} {use.value} of lock {use.lock}"
            for name, use in zip(
                ("acquire", "release"), (locks_and_packet.acquire, locks_and_packet.release), strict=True
            )
            if use
        ]
        parts = [
            *(
                [f"packet id {locks_and_packet.packet[1]} of type {locks_and_packet.packet[0]}"]
                if locks_and_packet.packet
                else []
            ),
            *uses,
        ]
        parts += [f"{name} {value}" for name, value in locks_and_packet.flags]
        return f"{bits // 8} bytes" + (f" with {', '.join(parts)}" if parts else "")

    return f"from byte {start} on, {runs} x {'; '.join(one(*each) for each in chain)}"


def _controllers(programs: Sequence[Program], orders: Sequence[SequenceOrder]) -> Iterator[Objection]:
    """A token goes to the controller that its channel was last told of. Against a design, none may be stated."""
    is_open = any(each.surroundings for each in programs) and any(
        all(ids == [None] for ids in order.controllers.values()) for order in orders
    )
    for channel in () if is_open else orders[0].columns:
        ids = [order.controllers.get(channel) for order in orders]
        if all(ids) and ids[0] != ids[1]:
            texts = (", then ".join("none" if each is None else str(each) for each in own or ()) for own in ids)
            sides = (Side(text, program.locate(None)) for text, program in zip(texts, programs, strict=True))
            yield Difference(f"the controller id of channel {orders[0].name_of(channel)}", None, *sides)

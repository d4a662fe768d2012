"""Can the second program's sequence and DMAs replace the first's? `outline` compares the rest of two designs."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from aiefold.analysis.verify.addresses import compare_addresses
from aiefold.analysis.verify.foreign_bds import clashes
from aiefold.analysis.verify.locks_and_packets import compare_locks_and_packets
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.analysis.verify.ordering import Objection, Ordering
from aiefold.analysis.verify.placed_run import PlacedRun
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.errors import Diagnostic
from aiefold.model.findings import Finding, undecided
from aiefold.model.program import Program
from aiefold.sim.ordering.trace import Trace


def can_replace(first: Program, second: Program) -> Verdict:
    verdict = compare_addresses(first, second)
    for program, other in ((first, second), (second, first)):
        if program.device and program.device.trace and not other.device:
            message = "cannot compare a stream with a design whose trace aiecc has yet to lower"
            return Verdict(undecided=[Diagnostic(message, program.locate(program.device.trace))])
    if verdict and (objection := next(objections(first, second, lazy_trace(first), is_rewrite=False), None)):
        verdict.note(objection)
    return verdict


def move_the_same(first: Program, second: Program) -> Verdict:
    """The narrow question. What keeps the second from replacing the first on any array is only a warning."""
    verdict = compare_addresses(first, second)
    no_run = undecided("the cores are left out", first.locate(None))
    if verdict and (found := next(objections(first, second, lambda: no_run, is_rewrite=False), None)):
        message = f"{found.subject} differs: {found.second.has}" if isinstance(found, Difference) else found.message
        position = found.second.position if isinstance(found, Difference) else found.position
        verdict.warnings.append(Diagnostic(message, position, "warning"))
    return verdict


def lazy_trace(program: Program) -> Callable[[], Trace | Finding]:
    @cache
    def trace() -> Trace | Finding:
        from aiefold.sim.ordering.tracer import trace_of  # Most comparisons need no run, and start sooner without it.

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
            tasks = [task], [others[place]]
            yield from compare_locks_and_packets(f"static DMA {place}", programs, tasks, each_run=True)
    if not (first.sequence and second.sequence):
        return
    if first.sequence.device.is_aie2p != second.sequence.device.is_aie2p:
        sides = (Side(each.device.name, each.locate(None)) for each in (first.sequence, second.sequence))
        yield Difference("the device", None, *sides)
    designs = [each.surroundings for each in programs if each.surroundings]
    # A stream has nothing of what aiecc lowers elsewhere, and must run on the design's static DMAs.
    static_ids = first.sequence.static_ids | second.sequence.static_ids
    old, new = runs = [PlacedRun(each, static_ids, in_a_stream=len(designs) < 2) for each in programs]
    if new.error and not old.error:
        yield Diagnostic(new.error.message, new.error.position)
    if any(run.has_raw_writes for run in runs):
        for run in runs:
            run.watch_stray_bds(on_shims_too=not designs)
    if old.transfers.keys() != new.transfers.keys():
        yield Diagnostic("cannot match the channels of the two sequences", second.locate(None))
    for channel, name in old.channels.items():
        each_run = any(name in each.packet_senders for each in designs)
        transfers = [run.transfers[channel] for run in runs]
        yield from compare_locks_and_packets(f"channel {name}", programs, transfers, each_run=each_run)
    if (turns := [run.turns(designs) for run in runs])[0] != turns[1]:
        message = "channels that use locks or packets are pushed to in another order, which may settle who goes first"
        yield Diagnostic(message, second.locate(None))
    orders = [SequenceOrder(run.sequence, run.steps, old.channels) for run in runs]
    yield from _controllers(programs, orders)
    device = second.device or first.device
    ordering = Ordering(orders[0], orders[1], first.surroundings, trace, is_rewrite=is_rewrite)
    yield from ordering.objections(splits_long_repeats=bool(device and device.splits_long_repeats))
    yield from clashes(first, orders[0], orders[1], trace)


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

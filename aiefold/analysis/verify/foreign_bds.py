"""BDs that a sequence does not have to itself: those that aiecc has yet to give out, and those of other sequences."""

from collections.abc import Callable, Iterator

from aiefold.access import TileKind
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.analysis.verify.placed_run import PlacedRun
from aiefold.errors import Diagnostic
from aiefold.model.bd_ids import TRACE_ID
from aiefold.model.findings import Finding
from aiefold.model.program import Program
from aiefold.model.replay import BdWrite, Slot
from aiefold.model.sequence import Channel, Task
from aiefold.sim.ordering.trace import Trace


def clashes(
    first: Program, old: SequenceOrder, new: SequenceOrder, trace: Callable[[], Trace | Finding]
) -> Iterator[Diagnostic]:
    """Where the new sequence uses such a BD, and the old one did not, or did so later."""
    writes = _first_writes(old), _first_writes(new)
    sooner = {
        slot: at
        for slot, at in writes[1].items()
        if slot not in writes[0] or (old.awaited[writes[0][slot]] > new.awaited[at]).any()
    }

    def doubt(at: int, message: str) -> Diagnostic:
        return Diagnostic(message, new.sequence.locate(new.origin(at)))

    if first.device and sooner:
        for slot in sorted(_given_by_aiecc(first, sooner.keys() - writes[0].keys())):
            yield doubt(sooner[slot], f"aiecc may give BD {slot[2]} to an ObjectFifo, a static DMA or a trace")
    left = _left_running(new, None).keys() - _left_running(old, None).keys()
    if not (sooner or left):
        return
    for other in first.read_other_sequences():
        if other is None or other.sequence is None:
            yield doubt(0, "another sequence of the device, which cannot be followed, may use these BDs")
            return
        run = PlacedRun(other, other.sequence.static_ids, in_a_stream=False)
        order, name = SequenceOrder(run.sequence, run.steps, run.channels), f"@{other.sequence.name}"
        if (taken := sorted(_left_running(order, None).keys() & sooner.keys())) and not _ends_idle(other):
            yield doubt(sooner[taken[0]], f"this sets BD {taken[0][2]}, which {name} may leave running")
        if shared := left & _first_writes(order).keys():
            running = _left_running(new, known if isinstance(known := trace(), Trace) else None)
            for slot in sorted(shared & running.keys()):
                yield doubt(running[slot], f"this may leave BD {slot[2]} running, which {name} sets")


def _ends_idle(program: Program) -> bool:
    from aiefold.sim.idle_state import ends_idle  # Most comparisons need no run, and start sooner without it.

    return ends_idle(program)


def _first_writes(order: SequenceOrder) -> dict[Slot, int]:
    steps = reversed(list(enumerate(order.steps)))
    return {(*step.tile, step.bd_id): at for at, step in steps if isinstance(step, BdWrite)}


def _left_running(order: SequenceOrder, trace: Trace | None) -> dict[Slot, int]:
    """With the step that pushes each."""
    done = (order.implied(trace) if trace else order.awaited)[-1].tolist()
    return {
        (*step.channel.tile, bd_id): at
        for at, step in enumerate(order.steps)
        if isinstance(step, Task) and isinstance(step.channel, Channel)
        if done[column := order.columns[step.channel]] < order.pushed[at + 1, column]
        for bd_id in step.ids
    }


def _given_by_aiecc(program: Program, slots: set[Slot]) -> set[Slot]:
    """Those of the slots that the configuration or a trace may get."""
    device = program.device
    assert device is not None
    found = {slot for slot in slots if device.trace and slot[1:] == (0, TRACE_ID)}
    # ObjectFifos have no BDs on a shim, so most sequences need no lowering.
    if any(row for _, row, _ in slots) or any(device.tiles[dma.port.tile].kind is TileKind.SHIM for dma in device.dmas):
        from aiefold.model.lowering.program import lower_array

        static = lower_array(program, device, program.read_cores(), may_assume=False).static_bds()
        found |= {slot for slot in slots if slot in static and not static[slot].is_stated}
    return found

"""BDs that a sequence does not have to itself: those that aiecc has yet to give out, and those of other sequences."""

from collections import Counter
from collections.abc import Callable, Iterator

from aiefold.access import TileKind
from aiefold.analysis.verify.order import SequenceOrder
from aiefold.analysis.verify.placed_run import PlacedRun
from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd
from aiefold.model.bd_ids import TRACE_ID, usable_ids
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Finding
from aiefold.model.machine import Place
from aiefold.model.placement import Placement
from aiefold.model.program import Program
from aiefold.model.replay import BdWrite, Slot
from aiefold.model.sequence import Channel, Task
from aiefold.sim.trace import Trace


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
        for slot in sorted(_yet_to_be_given(first.device) & sooner.keys() - writes[0].keys()):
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


def _yet_to_be_given(device: DeviceModel) -> set[Slot]:
    """No fewer than aiecc will take. It counts up from the first id that a channel can use."""
    placement, counts = Placement(device, crowded=True), Counter[Place]()
    for fifo in device.fifos.values():
        linked = (name for link in device.links_of(fifo) for name in (*link.inputs, *link.outputs))
        ends = [end for name in {fifo.name, *linked} & device.fifos.keys() for end in device.fifos[name].ends]
        for end in (each for each in fifo.ends if placement.kind(each.tile) is not TileKind.SHIM):
            objects = max(each.depth for each in ends) + 1
            counts[placement.tiles[end.tile]] += objects * max(1, len(end.lengths)) * fifo.repeat
    for task, port, _, _ in device.dmas:
        counts[placement.tiles[port.tile]] += sum(isinstance(bd, Bd) and bd.bd_id is None for bd in task.chain)
    slots = {
        (*tile, bd_id)
        for tile, count in counts.items()
        for channel in (0, 1)
        for bd_id in usable_ids(device.target.kind_of_row(tile[1]), channel)[:count]
    }
    return slots | {(*tile, TRACE_ID) for tile in placement.tiles if device.trace and not tile[1]}

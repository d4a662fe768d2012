"""The tuner's small rewrites of MLIR: depths, bursts and later waits. `restage.py` has the large one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mlir import ir

from aiefold.dialect_ext.views import dma_bd, memcpy
from aiefold.dialect_ext.views.device import children
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.items import AwaitItem, PushItem
from aiefold.lower.schedule.scheduler import schedule
from aiefold.lower.schedule.split_transfers import PlanError, legalized
from aiefold.lower.tuning.later_waits import with_later_waits
from aiefold.model.device import Fifo
from aiefold.model.resources.depths import depth_text
from aiefold.passes.rescheduling.budgets import budgets
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.passes.tuning.trial import Tweak
from aiefold.wording import listed

_BURST = "burst_length"


def set_depths(sequence: SequenceVersion, fifos: Sequence[Fifo]) -> SequenceVersion:
    for fifo in fifos:
        depths = [dma_bd.i32(end.depth) for end in fifo.ends]
        op = sequence.device.symbols[fifo.name.removeprefix("@")]
        op.attributes["elemNumber"] = ir.ArrayAttr.get(depths) if fifo.has_own_depths else depths[0]
    return SequenceVersion(sequence.design, sequence.device, sequence.op) if fifos else sequence


def depths_told(fifos: Sequence[Fifo], purpose: str = "") -> Tweak:
    alike = defaultdict(list)
    for fifo in fifos:
        alike[depth_text(fifo)].append(fifo)
    summaries, iron = [], []
    for text, own in alike.items():
        names, (first, *others) = listed((each.name for each in own), 4), (end.depth for end in own[0].ends)
        ends = f".prod(depth={first}), and {listed(dict.fromkeys(f'.cons(depth={each})' for each in others))}"
        summaries.append(f"{names} {text}")
        iron.append(f"{names}: {ends if own[0].has_own_depths else f'ObjectFifo(depth={first})'}")
    return Tweak(f"{purpose}give {'; '.join(summaries)}", tuple(iron), fifos[0].origin)


def short_bursts(sequence: SequenceVersion) -> Iterator[ir.Operation]:
    """The transfers that ask for less than the longest burst, which is the default."""
    shorter, pending = sequence.device.model.burst_bytes[:-1], [sequence.op]
    while pending:
        op = pending.pop()
        if op.name not in (dma_bd.NAME, memcpy.NAME):
            pending += reversed(children(op))
        elif _BURST in op.attributes and op.attributes[_BURST].value in shorter:
            yield op


def lengthen_bursts(sequence: SequenceVersion) -> Tweak:
    ops = list(short_bursts(sequence))
    stated = listed(map(str, sorted({op.attributes[_BURST].value for op in ops})))
    for op in ops:
        del op.attributes[_BURST]
    summary = f"use bursts of {sequence.device.model.burst_bytes[-1]} bytes, not {stated}"
    return Tweak(summary, (f"{_BURST}=0, the default, on each transfer that states one",), ops[0].location)


def put_off_waits(
    sequence: SequenceVersion, proof: SequenceProof, *, by_one_round: bool
) -> tuple[SequenceVersion, Tweak] | None:
    """None if no wait can move, or if the host's accesses need their order."""
    with suppress(UndecidedError):
        old = sequence.read.items
        items = with_later_waits(old, by_one_round=by_one_round)
        pushes = [each for each in items if isinstance(each, PushItem)]
        if items == old or (trace := proof.trace) is None:
            return None
        for budget in budgets(sequence.design, pushes):
            with suppress(PlanError):
                new = sequence.rewritten(schedule(legalized(items, budget), budget, trace).actions)
                if proof.objection_to(new.program) is not None:
                    return None
                sequence.op.erase()
                summary = "start the next round's transfers before each wait"
                iron = "finish each task group only after the fill and drain calls of the next"
                if not by_one_round:
                    summary = "start each transfer as soon as its channel has a BD and a queue slot"
                    iron = "finish a task group only where a later fill or drain needs its BDs, and else at the end"
                return new, Tweak(summary, (iron,), next(each.origin for each in old if isinstance(each, AwaitItem)))
    return None

"""Writes restagings into a design: its ObjectFifos and links, and its sequence with new ids, tokens and waits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.lower.schedule.items import PushItem
from aiefold.lower.schedule.scheduler import schedule
from aiefold.lower.schedule.split_transfers import PlanError, legalized
from aiefold.lower.tuning.restaged_sequence import restaged
from aiefold.lower.tuning.restaging import Restaging
from aiefold.passes.rescheduling.budgets import budgets
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion

_PASS_NAME = "aiefold-tune"


def restage(version: SequenceVersion, chosen: Sequence[Restaging]) -> SequenceVersion:
    """The sequence that has taken its place. Raises PlanError, with nothing changed, if no schedule is sure to end.

    Whether the design still fits, and computes the same, is for the caller to prove.
    """
    design = version.design
    items, program = restaged(version.read.items, version.program, chosen)
    proof = SequenceProof(design, program, _PASS_NAME)
    with _restated(version.device, chosen):
        for budget in budgets(design, [item for item in items if isinstance(item, PushItem)]) if proof.trace else ():
            with suppress(PlanError):
                new = version.rewritten(schedule(legalized(items, budget), budget, proof.trace).actions)
                if proof.objection_to(new.program) is None:
                    version.op.erase()
                    new.trace = proof.trace
                    return new
                new.op.erase()
        raise PlanError("no schedule for the restaged transfers is sure to end", version.op.location)


@contextmanager
def _restated(device: DeviceView, chosen: Sequence[Restaging]) -> Iterator[None]:
    """Gives the ObjectFifos and links their new attributes, and on an error their old ones."""
    fifos = {device.symbols[fifo.name.removeprefix("@")]: fifo for each in chosen for fifo in each.fifos}
    links = {device.links[each.fifo.removeprefix("@")][0]: each.link for each in chosen}
    before = {op: dict(op.attributes.items()) for op in (*fifos, *links)}
    for op, fifo in fifos.items():
        fifo_view.restate_fifo(op, fifo)
    for op, link in links.items():
        fifo_view.restate_link(op, link)
    try:
        yield
    except PlanError:
        for op, attributes in before.items():
            for name in set(op.attributes.keys()) - attributes.keys():
                del op.attributes[name]
            for name, value in attributes.items():
                op.attributes[name] = value
        raise

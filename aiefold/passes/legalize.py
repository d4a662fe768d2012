"""`--aiefold-legalize`."""

from dataclasses import dataclass

from mlir import ir, rewrite

from aiefold.access import BdLimits, Dims, Pattern, fewest_dims
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.views import dma_bd, fifo
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.dma_bd import BdView
from aiefold.dialect_ext.views.fifo import FifoView
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.rescheduling.budgets import prepare_trials, sequences_in


@dataclass(frozen=True)
class Legalize(Pass):
    """Turns any pattern into descriptors that the hardware holds, and schedules their ids, queue slots and tokens."""

    name = "aiefold-legalize"

    def add_to(self, schedule: Schedule) -> None:
        self.add_static_part_to(schedule)
        super().add_to(schedule)

    def add_static_part_to(self, schedule: Schedule) -> None:
        design = schedule.design

        def refit_fifo(op: ir.Operation, _: rewrite.PatternRewriter, device: DeviceView) -> bool:
            view = FifoView.of(op, device)
            if view is None:
                return False
            # Where a transfer outlasts the dimensions, or is padded, how they are cut up matters.
            ends = ((end, 0 < max(end.lengths, default=0) <= end.pattern.length) for end in view.ends)
            return view.respell([_refitted(design, op, end.dims, end.fields) if may else end.dims for end, may in ends])

        def refit_static(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
            bd = BdView.of(op, device) if op.parent.name not in dma_bd.TASKS else None
            if bd is None or not bd.is_static or bd.fields is None or bd.length > bd.pattern.length:
                return False
            if (dims := _refitted(design, op, bd.pattern.dims, bd.fields)) == bd.pattern.dims:
                return False
            bd.respell(rewriter, dims, bd.length)
            return True

        prepare_trials(schedule)
        schedule.add_device_patterns({fifo.NAME: refit_fifo, dma_bd.NAME: refit_static}, self.name)

    def run(self, op: ir.Operation, design: Design) -> None:
        # Other passes start sooner without the engine.
        from aiefold.passes.rescheduling.legalize_sequence import legalize_sequence
        from aiefold.passes.rescheduling.version import SequenceVersion

        for device, sequence in sequences_in(op, design):
            legalize_sequence(SequenceVersion(design, device, sequence), self.name)


def _refitted(design: Design, op: ir.Operation, dims: Dims, fields: BdLimits) -> Dims:
    """`fields` may be stricter than the hardware, for a release's verifier. That is met where it can be."""
    hardware, pattern = BdLimits(*fields[:3]), Pattern(dims)
    if hardware.fit(dims):
        return dims
    if found := fewest_dims(pattern, fields) or fewest_dims(pattern, hardware):
        return found
    if pattern.is_contiguous:
        return ()
    limits, loops = fields.limits, pattern.normalized()
    message = (
        f"no descriptor of this tile holds the sizes {list(loops.sizes)} with the strides {list(loops.strides)} of "
        f"{fields.element_bits}-bit elements: it has {fields.dimensions} dimensions of up to {limits.wrap} steps of up "
        f"to {limits.step_words} whole words. Do a part of the reordering on another tile"
    )
    raise design.error(op.location, message)

"""`--canonicalize`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from mlir import ir, rewrite

from aiefold.access import Dims, Pattern, TileKind, merge_adjacent
from aiefold.dialect_ext.views import dma_bd, fifo, memcpy
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.dma_bd import MAX_LENGTH_ELEMENTS, BdView, with_constants_inline
from aiefold.dialect_ext.views.fifo import FifoEndView, FifoView
from aiefold.dialect_ext.views.memcpy import MemcpyView
from aiefold.passes.base import Pass, Schedule


@dataclass(frozen=True)
class Canonicalize(Pass):
    """MLIR's canonicalizer, plus: contiguous transfers become linear, and ObjectFifos lose needless dimensions."""

    name = "canonicalize"
    #: Those of MLIR's canonicalizer, which reads them itself.
    options: str = ""

    @classmethod
    def from_options(cls, options: str) -> Self:
        return cls(options)

    def add_to(self, schedule: Schedule) -> None:
        upstream = f"canonicalize{{{self.options}}}"
        schedule.add_mlir_pass(upstream)
        if schedule.plugin_patterns:
            schedule.plugin_patterns.add_to(schedule)
        schedule.add_device_patterns(_PATTERNS, self.name)
        # Again, for the constants that our patterns left without a use.
        schedule.add_mlir_pass(upstream)


def linearize_memcpy(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    transfer = MemcpyView.of(op, device)
    if transfer is None:
        return False
    offsets, sizes, strides = transfer.offsets, transfer.sizes, transfer.strides
    if sizes[1:3] == (1, 1) and strides[1:] == (0, 0, 1):
        return False
    run = _contiguous_run(sizes[1:], strides[1:])
    if run is None or not device.model.dmas[TileKind.SHIM].holds_length(run.length, transfer.element_bits):
        return False
    start = run.offset_of(offsets[1:])
    return transfer.respell(rewriter, [offsets[0], 0, 0, start], [sizes[0], 1, 1, run.length], [strides[0], 0, 0, 1])


@lru_cache(maxsize=1024)
def _contiguous_run(sizes: tuple[int, ...], strides: tuple[int, ...]) -> Pattern | None:
    pattern = Pattern.of(sizes, strides)
    return pattern if pattern.is_contiguous else None


def linearize_descriptor(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    bd = BdView.of(op, device)
    if bd is not None and is_linear(bd):
        bd.respell(rewriter, (), bd.length)
        return True
    return False


def is_linear(bd: BdView) -> bool:
    """Whether the descriptor does the same without its dimensions."""
    # A shorter length means that the outermost entry is an iteration, which is not part of one run.
    if bd.length != bd.pattern.length or bd.length > MAX_LENGTH_ELEMENTS or not bd.pattern.is_contiguous:
        return False
    # A length that covers such an entry leaves open whether further runs start afresh or move on.
    if not bd.is_static and Pattern(bd.pattern.dims[:-3]).length > 1 and bd.runs != 1:
        return False
    fields = bd.fields
    return fields is None or fields.limits.holds_length(bd.length, bd.element_bits)


def canonicalize_descriptor(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    if len(op.operands) == 1 or (inlined := with_constants_inline(op, rewriter.ip)) is None:
        return linearize_descriptor(op, rewriter, device)
    linearize_descriptor(inlined, rewriter, device)
    rewriter.erase_op(op)
    return True


def simplify_fifo(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    view = FifoView.of(op, device)
    return view is not None and view.respell([simplified(end) for end in view.ends])


def simplified(end: FifoEndView) -> Dims:
    if not end.dims or not end.lengths:
        return end.dims
    if end.covers_each_transfer and end.pattern.is_contiguous:
        return ()
    # The tile's last dimension never wraps, so it matters which entry it gets if the transfer goes on.
    if end.pattern.length < max(end.lengths) and len(end.dims) >= end.fields.dimensions:
        return end.dims
    return merge_adjacent(end.pattern, end.fields)


_PATTERNS = {
    memcpy.NAME: linearize_memcpy,
    dma_bd.NAME: canonicalize_descriptor,
    fifo.NAME: simplify_fifo,
}

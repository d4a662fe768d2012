"""`--aiefold-fold`."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mlir import ir, rewrite

from aiefold.access import BdLimits, Dim, Dims, Pattern, fewest_dims
from aiefold.dialect_ext.syntax.releases import until
from aiefold.dialect_ext.views import dma_bd, fifo, memcpy
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.dma_bd import MAX_LENGTH_ELEMENTS, BdView
from aiefold.dialect_ext.views.fifo import FifoEndView, FifoView
from aiefold.dialect_ext.views.memcpy import MemcpyView
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.canonicalize import is_linear, simplified

_UNIT = Dim(1, 0)


@dataclass(frozen=True)
class Fold(Pass):
    """Gives each transfer and ObjectFifo the fewest dimensions that fit, and removes transforms that cancel."""

    name = "aiefold-fold"

    def add_to(self, schedule: Schedule) -> None:
        patterns = {memcpy.NAME: fold_memcpy, dma_bd.NAME: fold_descriptor, fifo.NAME: fold_fifo}
        schedule.add_device_patterns(patterns, self.name)


class Folded(NamedTuple):
    iteration: Dim
    #: The loops of one run. A contiguous run is one loop, of any length that the descriptor holds.
    run: Dims

    @property
    def four_entries(self) -> Dims:
        return (self.iteration, *(_UNIT,) * (3 - len(self.run)), *self.run)


def _loops(dims: Dims) -> int:
    return sum(dim.size > 1 for dim in dims)


@lru_cache(maxsize=1024)
def _shortest(dims: Dims, fields: BdLimits) -> Dims | None:
    """The fewest loops that fit, but never more than before. On a tie the author's factors stay."""
    found = fewest_dims(Pattern(dims), fields)
    if found is None or _loops(found) > _loops(dims):
        return None
    written = tuple(dim for dim in dims if dim.size > 1)
    return written if written and len(written) == _loops(found) and fields.fit(written) else found


def _one_run(dims: Dims, fields: BdLimits) -> Dims | None:
    pattern = Pattern(dims)
    if not fields.limits.holds_length(pattern.length, fields.element_bits):
        return None
    return (Dim(pattern.length, 1),) if pattern.is_contiguous else _shortest(dims, fields)


@lru_cache(maxsize=1024)
def _fold_runs(iteration: Dim, run: Dims, fields: BdLimits, *, may_merge: bool) -> Folded | None:
    """The iteration stays one unless it saves a loop, or makes the transfer legal, to merge it in."""
    apart = _one_run(run, fields)
    merged = _one_run((iteration, *run), fields) if may_merge and iteration.size > 1 else None
    if merged and (
        not apart
        or not fields.holds_iteration(iteration)
        or _loops(merged) <= _loops(apart)
        or Pattern(merged).is_contiguous
    ):
        return Folded(_UNIT, merged)
    return Folded(iteration if iteration.size > 1 else _UNIT, apart) if apart else None


def fold_memcpy(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    transfer = MemcpyView.of(op, device)
    if transfer is None or transfer.is_shared_with_registers:
        return False
    pattern = transfer.pattern
    iteration, run = pattern.dims[0], pattern.dims[1:]
    folded = _fold_runs(iteration, run, transfer.fields, may_merge=iteration.size > 1 and transfer.runs_may_merge)
    if folded is None or folded.four_entries == pattern.dims:
        return False
    sizes, strides = map(list, zip(*folded.four_entries, strict=True))
    offsets = [0, 0, 0, 0]
    # An offset counts turns of its dimension. If the innermost cannot give it, a unit dimension does.
    if pattern.offset % strides[3] == 0:
        offsets[3] = pattern.offset // strides[3]
    elif 1 in sizes and tuple(sizes) != transfer.sizes:
        offsets[sizes.index(1)], strides[sizes.index(1)] = pattern.offset, 1
    else:
        return False
    return transfer.respell(rewriter, offsets, sizes, strides)


def fold_descriptor(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    bd = BdView.of(op, device)
    if bd is None:
        return False
    if is_linear(bd):
        bd.respell(rewriter, (), bd.length)
        return True
    fields, written = bd.fields, bd.pattern.dims
    if fields is None or bd.length > MAX_LENGTH_ELEMENTS or bd.is_shared_with_registers:
        return False
    if not bd.is_static:
        return _fold_in_task(bd, fields, rewriter)
    dims = _shortest(written, fields) if bd.length == bd.pattern.length else None
    if dims is None or dims == written:
        return False
    bd.respell(rewriter, dims, bd.length)
    return True


def _fold_in_task(bd: BdView, fields: BdLimits, rewriter: rewrite.PatternRewriter) -> bool:
    written = bd.pattern.dims
    iteration, run = written[0] if len(written) == 4 else _UNIT, written[-3:]
    if len(written) > 4 or bd.length != Pattern(run).length:
        return False
    # Iterating repeats nothing: the task's runs do. They must go through the iteration a whole number of times.
    rounds, spare = divmod(bd.runs or 0, iteration.size) if iteration.size > 1 else (0, 0)
    may_merge = rounds > 0 and not spare and bd.length * iteration.size <= MAX_LENGTH_ELEMENTS and bd.runs_may_merge
    folded = _fold_runs(iteration, run, fields, may_merge=may_merge)
    if folded is None:
        return False
    one_run = Pattern(folded.run)
    # Until 2026 mlir-aie took a task of one dimension for linear, whatever its stride.
    if bd.device.releases == until("2025") and _loops(folded.run) == 1 and not one_run.is_contiguous:
        return False
    plain = () if one_run.is_contiguous else folded.run
    dims = folded.four_entries if folded.iteration.size > 1 else plain
    if dims == written:
        return False
    if folded.iteration.size != iteration.size:
        bd.set_runs(rounds)
    bd.respell(rewriter, dims, one_run.length)
    return True


def fold_fifo(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    view = FifoView.of(op, device)
    if view is None:
        return False
    return view.respell([() if _cancel(view) else _fold_end(end) for end in view.ends])


def _cancel(view: FifoView) -> bool:
    """Whether every consumer puts each element back where the producer took it from."""
    order = view.ends[0].pattern
    return order.inverse() is not None and all(
        end.covers_each_transfer and end.pattern.same_addresses(order) for end in view.ends
    )


def _fold_end(end: FifoEndView) -> Dims:
    dims = simplified(end)
    if not dims or not end.lengths or end.pattern.length < max(end.lengths):
        return dims
    return _shortest(dims, end.fields) or dims

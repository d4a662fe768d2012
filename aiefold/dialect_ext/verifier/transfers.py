"""The rules for sizes and strides. mlir-aie tests each entry as it is written, and so asks more than the hardware."""

from functools import lru_cache
from itertools import chain
from math import prod

from mlir import ir

from aiefold.access import WORD_BITS, Dim, Dims, Pattern, TileKind
from aiefold.access.devices import DEVICES, DmaLimits
from aiefold.dialect_ext.syntax.directives import DYNAMIC
from aiefold.dialect_ext.syntax.releases import Releases, between, until
from aiefold.dialect_ext.to_model.bds import struct_fields
from aiefold.dialect_ext.to_model.fifos import object_of
from aiefold.dialect_ext.verifier.rule import Refusal, Refusals, Rule
from aiefold.dialect_ext.views import dma_bd as bd_view
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views import memcpy as memcpy_view
from aiefold.dialect_ext.views.device import DeviceView, children
from aiefold.dialect_ext.views.values import constant, constant_list, defining_op, integer, symbol_name

#: From 1.4.4 on aiecc splits more by itself, and what it then refuses is not known.
_BEFORE_SPLITS = until("1.4.3")
_FOLLOWED_VIEWS = ("memref.cast", "memref.subview", "memref.reinterpret_cast", "memref.view")


def _static(dims: Dims, elements: int, bits: int, kind: TileKind, device: DeviceView) -> Refusals:
    for size, stride in dims:
        if not 0 < stride <= elements:
            yield Refusal(f"a stride is {stride}, and must be 1 to the buffer's {elements} elements, even if unused")
        if kind is not TileKind.SHIM or not Pattern(dims).is_contiguous:
            holding = {each: device.static_fields(kind, bits, frozenset([each])) for each in device.releases}
            refusing = {
                name: it for name, it in holding.items() if size > it.size_elements or stride > it.stride_elements
            }
            if refusing:
                most = refusing[max(refusing)]
                why = (
                    f"it takes sizes up to {most.size_elements} and strides up to {most.stride_elements} in a static BD"
                )
                yield Refusal(f"{why}, and this has size {size} with stride {stride}", Releases(refusing))
    if dims and bits != WORD_BITS and dims[-1].stride != 1:
        yield Refusal(f"the innermost stride of {bits}-bit elements must be 1")


@lru_cache(maxsize=4096)
def _at_run_time(dims: Dims, bits: int, limits: DmaLimits) -> list[Refusal]:
    """Of up to four dimensions, as they are once aiecc has canonicalized them."""
    found, is_contiguous = [], Pattern(dims[-3:]).is_contiguous
    if dims[-1].size * bits % WORD_BITS:
        found.append(Refusal(f"the innermost size is {dims[-1].size} elements, which is no whole number of words"))
    for depth, (size, stride) in enumerate(reversed(dims)):
        if stride * bits % WORD_BITS and (depth or stride != 1):
            found.append(Refusal(f"a stride of {stride} elements is no whole number of words, even if unused"))
        # One word more than the field holds gets past it, except in the innermost.
        elif stride * bits > (limits.step_words + bool(depth)) * WORD_BITS and (is_contiguous * size > 1 or not depth):
            found.append(Refusal(f"a stride of {stride} elements is over {limits.step_words} words", _BEFORE_SPLITS))
    if len(dims) == 4 and is_contiguous and not dims[0].stride and dims[0].size > limits.iterations + 1:
        found.append(Refusal(f"the outermost size is over {limits.iterations}, even with stride 0", _BEFORE_SPLITS))
    return found


@lru_cache(maxsize=4096)
def _suits_any_task(sizes: tuple[int, ...], strides: tuple[int, ...], bits: int, device: str) -> bool:
    """Most BDs do, and that is much quicker to see than which tile they are on."""
    dims = tuple(map(Dim, sizes, strides))
    return len(dims) <= 4 and not any(_at_run_time(dims, bits, each) for each in DEVICES[device].dmas.values())


def _source(op: ir.Operation) -> Refusals:
    view = defining_op(op.operands[0])
    while view is not None and view.name in _FOLLOWED_VIEWS:
        view = defining_op(view.operands[0])
    # The canonicalizer drops a reshape that changes nothing.
    if view is not None and view.name.endswith("_shape") and view.operands[0].type != view.result.type:
        yield Refusal(f"it does not follow a {view.name} to the sequence's argument", _BEFORE_SPLITS)


def _uses_an_argument(values: list[ir.Value]) -> bool:
    """Such a sequence is checked as `--aiefold-bind` leaves it."""
    seen = set(values)
    for value in values:
        if (op := defining_op(value)) is not None:
            values += (fresh := set(op.operands) - seen)
            seen |= fresh
        elif value.owner.owner.name == "aie.runtime_sequence":
            return True
    return False


def _memcpy(op: ir.Operation, device: DeviceView) -> Refusals:
    is_whole = len(op.operands) and all(name in op.attributes for name in memcpy_view.LISTS)
    if not is_whole or not (buffer := device.buffer_of(op.operands[0].type)):
        return
    if (bits := buffer.element_bits) > WORD_BITS or bits % 8:
        yield Refusal(f"a memcpy's elements must have 8 to {WORD_BITS} bits, not {bits}; use a task, or another type")
    yield from _source(op)
    channel = device.symbols.get(symbol_name(op.attributes.get("metadata")) or "")
    is_of_a_fifo = channel is not None and channel.name == fifo_view.NAME
    if len(op.operands) > 1 and (unknown := [each for each in list(op.operands)[1:] if constant(each) is None]):
        if _uses_an_argument(unknown):
            return
        why = "a memcpy's offsets, sizes and strides must be constants"
        if is_of_a_fifo:
            yield Refusal(f"on an ObjectFifo, {why}; use a task", _BEFORE_SPLITS)
        yield Refusal(why, until("1.3"))
        limits, sizes = device.model.dmas[TileKind.SHIM], list(op.attributes["static_sizes"])
        if sizes[0] > limits.iterations or max(sizes[2], sizes[3] * bits // WORD_BITS) > limits.wrap:
            yield Refusal(
                "beside an operand that is no constant, each size must fit its field as it is", _BEFORE_SPLITS
            )
    elif view := memcpy_view.MemcpyView.of(op, device):
        dims = Pattern.of(view.sizes, view.strides).dims
        # It is canonicalized before an ObjectFifo has a channel, and only that starts these tests.
        if is_of_a_fifo and (run := Pattern(dims[1:])).is_contiguous and dims[-1].stride == 1:
            dims = Pattern.of((dims[0].size, 1, 1, run.length), (dims[0].stride, 0, 0, 1)).dims
        yield from _at_run_time(dims, bits, device.model.dmas[TileKind.SHIM])
    elif any(DYNAMIC < each < 0 for each in op.attributes["static_offsets"]):
        yield Refusal("an offset is negative")


def _bd(op: ir.Operation, device: DeviceView) -> Refusals:
    in_task = op.parent.name in (*bd_view.TASKS, "aie.bd_chain")
    if "iteration" in op.attributes:
        fields = dict(struct_fields(op.attributes["iteration"]))
        if in_task:
            yield Refusal("a task iterates by a fourth dimension, and not by this attribute", between("1.4", "1.4.3"))
        elif not fields.get("size", 1) or (fields.get("size", 1) > 1 and not fields.get("stride")):
            yield Refusal("an iteration's size and stride must be positive")
    if in_task and len(op.operands):
        yield from _source(op)
        sizes, strides = (constant_list(op.attributes.get(name)) for name in ("static_sizes", "static_strides"))
        buffer = device.buffer_of(op.operands[0].type)
        if sizes and strides and buffer and _suits_any_task(sizes, strides, buffer.element_bits, device.model.name):
            return
    if not (view := bd_view.BdView.of(op, device)) or not (limits := view.fields):
        return
    dims, buffer = view.pattern.dims, device.buffer_of(op.operands[0].type)
    if view.is_static and buffer and buffer.elements:
        yield from _static(dims, buffer.elements, view.element_bits, bd_view.STATIC_KINDS[view.holder.name], device)
    elif in_task and len(dims) > 4:
        yield Refusal(f"it has {len(dims)} dimensions, and a task takes 4", _BEFORE_SPLITS)
    elif in_task:
        is_on_shim = limits.limits == device.model.dmas[TileKind.SHIM]
        is_whole = view.length == view.pattern.length or integer(op.attributes.get("static_len")) is None
        if not (is_on_shim and is_whole and view.pattern.is_contiguous and dims[-1].stride == 1):
            yield from _at_run_time(dims, view.element_bits, limits.limits)


def _task(op: ir.Operation, _: DeviceView) -> Refusals:
    users = {use.owner.name for result in op.results for use in result.uses}
    if "aiex.dma_await_task" in users and str(op.attributes.get("issue_token")) != "true":
        yield Refusal("a task that is awaited needs issue_token = true")
    if "aiex.dma_await_task" in users and users.issubset(("aiex.dma_await_task", "aiex.dma_free_task")):
        yield Refusal("a task that is awaited must be started", between("1.4", "1.4.3"))


def _lock_in_task(op: ir.Operation, _: DeviceView) -> Refusals:
    is_in_order = op.parent.name in bd_view.TASKS and "out_of_order" not in op.parent.attributes
    if is_in_order and sum(each.name == op.name and each.block == op.block for each in children(op.parent)) == 1:
        yield Refusal("a task's BD must acquire a lock and release one, or do neither")


def _fifo(op: ir.Operation, device: DeviceView) -> Refusals:
    if (repeats := integer(op.attributes.get("repeat_count"))) is not None and repeats < 1:
        yield Refusal(f"its repeat_count is {repeats}, and counts from 1")
    lists = fifo_view.dimension_lists(op)
    for end in (fifo_view.ends_of(op, lists, device) or ()) if lists and any(lists) else ():
        # In a link the buffer is the largest of the objects.
        links = device.links.get(symbol_name(op.attributes.get("sym_name")) or "", ())
        linked = (fifo_view.linked(link, side, device) for link in links for side in ("fifoIns", "fifoOuts"))
        fifos = chain([op], *linked)
        elements = max(prod(object_of(fifo_view.object_type(each, consumer=False))[1]) for each in fifos)
        # Dimensions that cut windows walk a stream of objects, and go into no BD as they are.
        if links and not end.lengths and end.pattern.extent > elements:
            continue
        yield from _static(end.dims, elements, end.fields.element_bits, end.tile.kind, device)


RULES: dict[str, Rule] = {
    memcpy_view.NAME: _memcpy,
    bd_view.NAME: _bd,
    fifo_view.NAME: _fifo,
    "aie.use_lock": _lock_in_task,
    **dict.fromkeys(bd_view.TASKS, _task),
}

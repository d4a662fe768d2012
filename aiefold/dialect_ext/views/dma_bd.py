"""`aie.dma_bd`: one buffer descriptor, in a DMA task or in a static DMA."""

from collections.abc import Sequence
from typing import NamedTuple

from mlir import ir, rewrite

from aiefold.access import BdLimits, Pattern, TileKind
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.dialect_ext.views.channels import kind_of_channel, runs_are_invisible
from aiefold.dialect_ext.views.device import DeviceView, children
from aiefold.dialect_ext.views.values import buffer_of, constant, constant_list, integer, operand_groups
from aiefold.model.bd_attributes import BD_ATTRIBUTES

NAME = "aie.dma_bd"
#: `len` is a signed 32-bit count of elements.
MAX_LENGTH_ELEMENTS = 2**31 - 1

#: The attributes that mean the same whichever way the addresses are spelled.
UNDERSTOOD = frozenset(
    {"static_offset", "static_len", "static_sizes", "static_strides", SEGMENTS, "bd_id", "next_bd_id", "packet"}
    | {"iteration", "offset_parameter", "offset_state_table_idx", "pad_value"}
    | BD_ATTRIBUTES.keys() & attributes_of(NAME)
)
_UNDERSTOOD_IN_TASK = frozenset({"alloc", "direction", "channel", "issue_token", "repeat_count", "packet", SEGMENTS})
TASKS = ("aiex.dma_configure_task", "aiex.dma_configure_task_for")
_TASK_USERS = ("aiex.dma_start_task", "aiex.dma_await_task", "aiex.dma_free_task")
STATIC_KINDS = {"aie.mem": TileKind.CORE, "aie.memtile_dma": TileKind.MEM, "aie.shim_dma": TileKind.SHIM}
_BUFFER, _OFFSET, _LENGTH, _SIZES, _STRIDES, _BD_ID = range(6)


class BdView(NamedTuple):
    op: ir.Operation
    device: DeviceView
    #: The entries as written. In a task, those before the last three are the iteration.
    pattern: Pattern
    #: The elements that one run moves.
    length: int
    element_bits: int
    #: The op that holds it: a task, a tile's static DMA, or a chain that any tile may start.
    holder: ir.Operation

    @classmethod
    def of(cls, op: ir.Operation, device: DeviceView) -> "BdView | None":
        """None as well for a BD that has no dimensions."""
        attributes = op.attributes
        if "static_sizes" not in attributes or not UNDERSTOOD.issuperset(attributes.keys()):
            return None
        if (groups := operand_groups(op, 6)) is None or not groups[_BUFFER]:
            return None
        sizes = constant_list(attributes["static_sizes"], groups[_SIZES])
        strides = constant_list(attributes.get("static_strides"), groups[_STRIDES])
        buffer = device.buffer_of(groups[_BUFFER][0].type)
        if not (sizes and strides and buffer) or 0 in sizes or len(sizes) != len(strides):
            return None
        if groups[_LENGTH]:
            length = constant(groups[_LENGTH][0])
        else:
            length = integer(attributes["static_len"]) if "static_len" in attributes else buffer.elements
        holder = op.parent
        if holder.name == "aie.dma":
            holder = holder.parent
        if holder.name not in (*TASKS, *STATIC_KINDS, "aie.bd_chain"):
            return None
        if (
            length is None
            or length < 0
            or (holder.name in TASKS and not _UNDERSTOOD_IN_TASK.issuperset(holder.attributes.keys()))
        ):
            return None
        return cls(op, device, Pattern.of(sizes, strides), length, buffer.element_bits, holder)

    @property
    def is_static(self) -> bool:
        return self.holder.name in STATIC_KINDS

    @property
    def fields(self) -> BdLimits | None:
        """None where the tile is not known."""
        name = self.holder.name
        if name in STATIC_KINDS:
            return self.device.static_fields(STATIC_KINDS[name], self.element_bits)
        kind = self._task_kind() if name in TASKS else None
        return self.device.runtime_fields(kind, self.element_bits) if kind else None

    @property
    def runs(self) -> int | None:
        """How often each start of the task runs it; None unless that is settled here."""
        task = self.holder
        if task.name not in TASKS or len(task.operands) != (task.name == TASKS[0]) or len(task.results) != 1:
            return None
        for use in task.result.uses:
            user = use.owner.operation
            if user.name not in _TASK_USERS or len(user.attributes) or len(user.operands) > 1:
                return None
        repeats = integer(task.attributes["repeat_count"]) if "repeat_count" in task.attributes else 0
        return repeats + 1 if repeats is not None and repeats >= 0 else None

    @property
    def runs_may_merge(self) -> bool:
        """Whether it is a task's only BD, and no lock or packet marks the end of a run."""
        task = self.holder
        others = [op.name for op in children(task) if op.name not in ("arith.constant", "aie.end")]
        if others != [NAME] or any(
            name in op.attributes for op in (task, self.op) for name in ("packet", "iteration", "next_bd_id")
        ):
            return False
        if task.name == TASKS[0]:
            return self._task_kind() not in self.device.packet_senders
        return runs_are_invisible(self.device, task.attributes.get("alloc"))

    @property
    def is_shared_with_registers(self) -> bool:
        return self.device.has_raw_access(integer(self.op.attributes.get("bd_id")))

    def respell(self, rewriter: rewrite.PatternRewriter, dims: Sequence[tuple[int, int]], length: int) -> bool:
        """Gives the op these entries and this length, unless it has them. With no entries it is linear."""
        op = self.op
        groups = operand_groups(op, 6) or []
        is_inline = not (groups[_LENGTH] or groups[_SIZES] or groups[_STRIDES])
        if is_inline and (tuple(map(tuple, dims)), length) == (self.pattern.dims, self.length):
            return False
        if len(op.operands) > 1:
            groups[_LENGTH] = groups[_SIZES] = groups[_STRIDES] = []
            op = with_operands(op, groups, rewriter.ip)
            rewriter.erase_op(self.op)
        attributes = op.attributes
        attributes["static_len"] = i32(length)
        if dims:
            attributes["static_sizes"] = ir.DenseI64ArrayAttr.get([size for size, _ in dims])
            attributes["static_strides"] = ir.DenseI64ArrayAttr.get([stride for _, stride in dims])
        else:
            del attributes["static_sizes"], attributes["static_strides"]
        return True

    def set_runs(self, runs: int) -> None:
        if runs > 1:
            self.holder.attributes["repeat_count"] = i32(runs - 1)
        elif "repeat_count" in self.holder.attributes:
            del self.holder.attributes["repeat_count"]

    def _task_kind(self) -> TileKind | None:
        if self.holder.name == TASKS[1]:
            return kind_of_channel(self.device, self.holder.attributes.get("alloc"))
        tile = self.device.tile_of(self.holder)
        return tile.kind if tile else None


def i32(value: int) -> ir.IntegerAttr:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(32), value)


def with_operands(op: ir.Operation, groups: list[list[ir.Value]], where: ir.InsertionPoint) -> ir.Operation:
    """A copy of a BD with other operands: the bindings cannot take one away."""
    attributes = {name: value for name, value in op.attributes.items() if name != SEGMENTS}
    operands = [value for group in groups for value in group]
    if len(operands) > 1:
        attributes[SEGMENTS] = ir.DenseI32ArrayAttr.get([len(group) for group in groups])
    return ir.Operation.create(NAME, operands=operands, attributes=attributes, loc=op.location, ip=where).operation


def with_constants_inline(op: ir.Operation, where: ir.InsertionPoint) -> ir.Operation | None:
    """A copy of a BD that states its constant operands in place; None if it has none."""
    groups = operand_groups(op, 6)
    if groups is None or not UNDERSTOOD.union({"pad_dimensions"}).issuperset(op.attributes.keys()):
        return None
    if ("static_sizes" in op.attributes) != ("static_strides" in op.attributes) or not buffer_of(op.operands[0].type):
        return None
    inline: dict[str, ir.Attribute] = {}
    for index, name in ((_OFFSET, "static_offset"), (_LENGTH, "static_len")):
        value = constant(groups[index][0]) if groups[index] else None
        if value is not None and 0 <= value <= MAX_LENGTH_ELEMENTS:
            groups[index], inline[name] = [], i32(value)
    for index, name in ((_SIZES, "static_sizes"), (_STRIDES, "static_strides")):
        if groups[index] and (entries := constant_list(op.attributes.get(name), groups[index])):
            groups[index], inline[name] = [], ir.DenseI64ArrayAttr.get(list(entries))
    if not inline:
        return None
    copy = with_operands(op, groups, where)
    for name, attribute in inline.items():
        copy.attributes[name] = attribute
    return copy

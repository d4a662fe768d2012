"""`aiex.npu.dma_memcpy_nd`: one transfer on a shim channel."""

from typing import NamedTuple

from mlir import ir, rewrite

from aiefold.access import BdLimits, Pattern, TileKind
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.dialect_ext.views.channels import runs_are_invisible
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import constant_list, integer, operand_groups
from aiefold.model.bd_attributes import BD_ATTRIBUTES

NAME = "aiex.npu.dma_memcpy_nd"

LISTS = ("static_offsets", "static_sizes", "static_strides")
#: The attributes that mean the same whichever way the addresses are spelled.
UNDERSTOOD = frozenset(
    {*LISTS, SEGMENTS, "metadata", "id", "issue_token", "packet", "x", "y"}
    | {"offset_parameter", "offset_state_table_idx"}
    | BD_ATTRIBUTES.keys() & attributes_of(NAME)
)
PADDING = frozenset(f"d{axis}_zero_{side}" for axis in range(3) for side in ("before", "after"))


class MemcpyView(NamedTuple):
    op: ir.Operation
    device: DeviceView
    #: Each offset counts turns of its dimension.
    offsets: tuple[int, ...]
    #: Four entries each. The first is the iteration: how often the BD runs.
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    element_bits: int

    @classmethod
    def of(cls, op: ir.Operation, device: DeviceView) -> "MemcpyView | None":
        attributes = op.attributes
        for name in set(attributes.keys()) - UNDERSTOOD:
            if name not in PADDING or integer(attributes[name]) != 0:
                return None
        if (groups := operand_groups(op, 4)) is None or not groups[0]:
            return None
        offsets = constant_list(attributes.get("static_offsets"), groups[1])
        sizes = constant_list(attributes.get("static_sizes"), groups[2])
        strides = constant_list(attributes.get("static_strides"), groups[3])
        buffer = device.buffer_of(groups[0][0].type)
        if not (offsets and sizes and strides and buffer) or 0 in sizes:
            return None
        if not len(offsets) == len(sizes) == len(strides) == 4:
            return None
        return cls(op, device, offsets, sizes, strides, buffer.element_bits)

    @property
    def fields(self) -> BdLimits:
        return self.device.runtime_fields(TileKind.SHIM, self.element_bits)

    @property
    def pattern(self) -> Pattern:
        loops = Pattern.of(self.sizes, self.strides)
        return Pattern(loops.dims, loops.offset_of(self.offsets))

    @property
    def runs_may_merge(self) -> bool:
        attributes = self.op.attributes
        return "packet" not in attributes and runs_are_invisible(self.device, attributes.get("metadata"))

    @property
    def is_shared_with_registers(self) -> bool:
        return self.device.has_raw_access(integer(self.op.attributes.get("id")))

    def respell(
        self, rewriter: rewrite.PatternRewriter, offsets: list[int], sizes: list[int], strides: list[int]
    ) -> bool:
        """Gives the op these lists, padded to four entries, unless it has them or they overflow it."""
        if not len(offsets) == len(sizes) == len(strides) <= 4:
            raise ValueError("a memcpy takes as many offsets as sizes and strides, and at most four")
        spare = 4 - len(sizes)
        lists = ((0,) * spare + tuple(offsets), (1,) * spare + tuple(sizes), (0,) * spare + tuple(strides))
        op = self.op
        has_them = len(op.operands) == 1 and lists == (self.offsets, self.sizes, self.strides)
        if has_them or max(map(max, lists)) >= 2**63:
            return False
        if len(op.operands) > 1:
            kept = {name: value for name, value in op.attributes.items() if name != SEGMENTS}
            op = ir.Operation.create(NAME, operands=op.operands[:1], attributes=kept, loc=op.location, ip=rewriter.ip)
            rewriter.erase_op(self.op)
        attributes = op.attributes
        for name, entries in zip(LISTS, lists, strict=True):
            attributes[name] = ir.DenseI64ArrayAttr.get(list(entries))
        return True

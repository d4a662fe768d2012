"""Reads a design as a list of ops that does not depend on names of values, locations, or where its constants stand."""

from collections.abc import Container, Hashable, Iterator
from functools import cache

from mlir import ir

from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.syntax.table import BY_HELD_NAME
from aiefold.dialect_ext.views import dma_bd, fifo
from aiefold.dialect_ext.views.device import DeviceView, children, is_device
from aiefold.dialect_ext.views.transport import OLD_PATH, OLD_PINS, PORTS, Transport
from aiefold.dialect_ext.views.values import symbol_name
from aiefold.model.program import Line

_CODE = ("aie.core", "func.func")
#: What the comparison of a device's configuration covers.
_FIFO_DIMENSIONS = ("dimensionsToStream", "dimensionsFromStreamPerConsumer")
_BD_ADDRESSES = ("static_offset", "static_len", "static_sizes", "static_strides", SEGMENTS)


def read_outline(
    root: ir.Operation, devices: list[DeviceView], left_out: Container[ir.Operation], *, literal: bool
) -> list[Line]:
    """Unless it is `literal`, it leaves out the dimensions of these devices' ObjectFifos and static BDs."""
    reader = _OutlineReader(root, {device.op: device for device in devices}, left_out, literal)
    ops = list(reader.number(root, None, is_code=False))
    return [reader.line(*each) for each in ops]


@cache
def _defaults(op_name: str) -> frozenset[tuple[str, str | None]]:
    rows = BY_HELD_NAME.get(op_name, ())
    return frozenset((name, spec.default) for row in rows for name, spec in row.attributes.items())


class _OutlineReader:
    def __init__(
        self,
        root: ir.Operation,
        devices: dict[ir.Operation, DeviceView],
        left_out: Container[ir.Operation],
        literal: bool,
    ) -> None:
        self._root = root
        self._devices = devices
        self._left_out = left_out
        self._literal = literal
        self._names: dict[ir.Value | ir.Block, Hashable] = {}
        self._count = 0

    def number(
        self, op: ir.Operation, device: DeviceView | None, *, is_code: bool
    ) -> Iterator[tuple[ir.Operation, DeviceView | None, bool]]:
        """All are numbered before any is read, since a branch may name a later block."""
        name = op.name
        if name == "arith.constant":
            self._names[op.result] = str(op.attributes["value"])
            return
        # A global counts where it is used, and sequences that are left out have their own.
        if name == "memref.global" or op in self._left_out:
            return
        self._count += 1
        self._names.update((result, (self._count, at)) for at, result in enumerate(op.results))
        yield op, device, is_code
        blocks = [block for region in op.regions for block in region.blocks]
        for index, block in enumerate(blocks):
            self._names[block] = self._count, "block", index
            self._names.update((value, (self._count, index, at)) for at, value in enumerate(block.arguments))
        for child in children(op) if blocks else ():
            yield from self.number(child, self._devices.get(op, device), is_code=is_code or name in _CODE)

    def line(self, op: ir.Operation, device: DeviceView | None, is_code: bool) -> Line:
        name, operands = op.name, list(op.operands)
        parts: dict[str, Hashable] = {key: str(value) for key, value in op.attributes.items()}
        parts = {key: text for key, text in parts.items() if (key, text) not in _defaults(name)}
        if isinstance(contents := parts.get("initial_value"), str):
            parts["initial_value"] = contents.rpartition(" : ")[0]  # A tensor's or a memref's, as it was spelled.
        if is_device(op):
            name, own = DEVICE, {each.name: str(each.attr) for each in op.attributes[DEVICE]}
            parts |= own | {DEVICE: None, "sym_name": own.get("sym_name", '"main"') if len(self._devices) > 1 else None}
        elif name == "memref.get_global":
            parts["global"] = _global_of(op)
        elif device is not None and name == fifo.NAME:
            parts = parts if self._literal else _without(parts, _FIFO_DIMENSIONS)
            if isinstance(transport := Transport.of(op), Transport):
                parts = _without(parts, ("transport", *OLD_PATH, *OLD_PINS, *PORTS))
                parts["via_DMA"] = _is_kept_from_sharing(op, transport, device)
                parts["transport"] = transport.mode == "shared_mem", *transport[1:]
        elif device is None or self._literal:
            pass
        elif name == dma_bd.NAME and not device.has_raw_descriptors and op.parent.name not in dma_bd.TASKS:
            parts, operands = _without(parts, _BD_ADDRESSES), operands[:1]
        parts |= {f"operand {at}": self._names.get(value) for at, value in enumerate(operands)}
        parts["successors"] = tuple(self._names.get(block) for block in op.successors)
        parts["types"] = tuple(str(value.type) for value in op.results)
        parts["regions"] = tuple(
            tuple(tuple(str(value.type) for value in block.arguments) for block in region.blocks)
            for region in op.regions
        )
        parts["block"] = None if op == self._root else self._names.get(op.block)
        return Line(op.location, name, parts, is_code)


def _without(parts: dict[str, Hashable], keys: Container[str]) -> dict[str, Hashable]:
    return {key: value for key, value in parts.items() if key not in keys}


def _is_kept_from_sharing(op: ir.Operation, transport: Transport, device: DeviceView) -> bool:
    """Neighbours share one set of objects, unless the ObjectFifo has dimensions or asks for a DMA."""
    one, *others = map(device.tile, op.operands)
    may_share = len(others) == 1 and not (one and others[0] and not one.may_share_memory(others[0]))
    return may_share and (any(fifo.dimension_lists(op) or ()) or transport.mode == "dma")


def _global_of(op: ir.Operation) -> Hashable:
    name, holder = symbol_name(op.attributes["name"]), op.parent
    while holder.name != "builtin.module":
        holder = holder.parent
    found = (each for each in children(holder) if symbol_name(each.attributes.get("sym_name")) == name)
    return tuple((key, str(value)) for each in found for key, value in each.attributes.items())

"""The rules for tiles and what stands on them, and for the use of an ObjectFifo."""

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.syntax.releases import since, until
from aiefold.dialect_ext.to_model.bds import packet_of
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.verifier.rule import Refusal, Refusals, Rule
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView, children, enum_case
from aiefold.dialect_ext.views.dma_bd import STATIC_KINDS
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.switches import PACKET_ID_MASK

_HOMES: dict[str, tuple[TileKind, ...]] = {name: (kind,) for name, kind in STATIC_KINDS.items()}
_HOMES |= {"aie.buffer": (TileKind.CORE, TileKind.MEM), "aie.shim_dma_allocation": (TileKind.SHIM,)}


def _on_a_tile(op: ir.Operation, device: DeviceView) -> Refusals:
    if (tile := device.tile_of(op)) and tile.kind not in _HOMES[op.name]:
        yield Refusal(f"an {op.name} cannot be on a {tile.kind.value} tile")
    if op.name == "aie.buffer" and isinstance(type_ := op.result.type, ir.MemRefType) and not type_.has_static_shape:
        yield Refusal("a buffer needs a fixed size")


def _tile(op: ir.Operation, device: DeviceView) -> Refusals:
    if "allocation_scheme" in op.attributes and (tile := device.tile(op.result)) and tile.kind is TileKind.SHIM:
        yield Refusal("a shim has no memory, and so no allocation_scheme")
    if (packet := packet_of(op.attributes.get("controller_id"))) and packet[1] > PACKET_ID_MASK:
        yield Refusal(f"its controller_id is {packet[1]}, and must be 0 to {PACKET_ID_MASK}")


def _core(op: ir.Operation, _: DeviceView) -> Refusals:
    attributes = op.attributes
    if (size := integer(attributes.get("stack_size"))) is not None and size < 1:
        yield Refusal(f"its stack_size is {size}, and must be positive", since("1.4"))
    if "link_with" in attributes and ("link_files" in attributes or "link_merge_files" in attributes):
        yield Refusal("a core has either link_with or lists of files to link")
    if "elf_file" in attributes and len(children(op)) > 1:
        yield Refusal("a core with an elf_file must have an empty body")


def _channel(op: ir.Operation, _: DeviceView) -> Refusals:
    may_pad = op.parent.name == "aie.memtile_dma" and integer(op.attributes.get("channel_dir"))
    if integer(op.attributes.get("pad_value")) and not may_pad:
        yield Refusal("only a mem tile's MM2S channels have a pad_value")
    inside = [each.name for each in children(op)]
    if inside.count("aie.use_lock") != 2 * inside.count("aie.dma_bd"):
        yield Refusal("each BD of an aie.dma must acquire a lock and release one", until("1.4.3"))


def _dma(op: ir.Operation, device: DeviceView) -> Refusals:
    yield from _on_a_tile(op, device)
    last_ops = {each.block: each.name for each in children(op)}
    if any(name in ("aie.use_lock", "aie.dma_bd") for name in last_ops.values()):
        yield Refusal("each block of a BD must end in aie.next_bd or aie.end")


def _flow(op: ir.Operation, device: DeviceView) -> Refusals:
    bundles = {enum_case("bundle", op.attributes.get(f"{end}_bundle")) for end in ("source", "dest")}
    if (
        (tile := device.tile_of(op))
        and tile.kind is TileKind.SHIM
        and len(set(op.operands)) == 1
        and bundles == {"DMA"}
    ):
        yield Refusal("its router cannot lead a shim's DMA back to the same shim", until("1.4"))


def _core_reset(op: ir.Operation, device: DeviceView) -> Refusals:
    if (tile := device.tile_of(op)) and tile.kind is not TileKind.CORE:
        yield Refusal(f"a {tile.kind.value} tile has no core to reset")


def _packet_flow(op: ir.Operation, _: DeviceView) -> Refusals:
    if not {"aie.packet_source", "aie.packet_dest"} <= {each.name for each in children(op)}:
        yield Refusal("a packet flow needs a source and a destination")
    if (number := integer(op.attributes.get("ID")) or 0) not in range(PACKET_ID_MASK + 1):
        yield Refusal(f"its packet id is {number}, and must be 0 to {PACKET_ID_MASK}")


def _sequence(op: ir.Operation, device: DeviceView) -> Refusals:
    if next(each for each in (*device.sequences, op) if sequence_name(each) == sequence_name(op)) != op:
        yield Refusal(f"another sequence is called @{sequence_name(op)} too")


def _fifo_of(op: ir.Operation, device: DeviceView) -> ir.Operation | None:
    found = device.symbols.get(symbol_name(op.attributes.get("objFifo_name")) or "")
    return found if found is not None and found.name == fifo_view.NAME else None


def _allocate(op: ir.Operation, device: DeviceView) -> Refusals:
    if (fifo := _fifo_of(op, device)) is None:
        yield Refusal("the device has no such ObjectFifo")
    elif (
        len(fifo.operands) != 2
        or any((fifo_view.dimension_lists(fifo) or ())[:1])
        or any(
            str(fifo.attributes.get(key)) not in ("None", "false") for key in ("via_DMA", "repeat_count", "aie_stream")
        )
    ):
        yield Refusal("its ObjectFifo must have one consumer, and no via_DMA, repeats, dimensions or stream port")


def _acquire(op: ir.Operation, device: DeviceView) -> Refusals:
    if (fifo := _fifo_of(op, device)) is None or not len(op.results):
        return
    types, taken = [fifo_view.object_type(fifo, consumer=each) for each in (False, True)], op.results[0].type
    # Up to 1.4 the objects come wrapped in a subview.
    if all(each is not None and str(each) not in str(taken) for each in types):
        yield Refusal(f"the objects of this ObjectFifo are of type {types[bool(integer(op.attributes.get('port')))]}")


def _release(op: ir.Operation, _: DeviceView) -> Refusals:
    if integer(op.attributes.get("size")) == 0:
        yield Refusal("it must release at least one object")


def _access(op: ir.Operation, _: DeviceView) -> Refusals:
    acquire, index = next(map(defining_op, op.operands), None), integer(op.attributes.get("index")) or 0
    if acquire is None or acquire.name != "aie.objectfifo.acquire":
        yield Refusal("its subview must come straight from an acquire", until("1.4"))
    elif index not in range(count := integer(acquire.attributes.get("size")) or 0):
        yield Refusal(f"it takes object {index} of an acquire of {count}")


RULES: dict[str, Rule] = {
    **dict.fromkeys(_HOMES, _on_a_tile),
    **dict.fromkeys(STATIC_KINDS, _dma),
    **dict.fromkeys(("aie.tile", "aie.logical_tile"), _tile),
    **dict.fromkeys(("aie.dma_start", "aie.dma"), _channel),
    "aie.core": _core,
    "aiex.core_reset": _core_reset,
    "aie.flow": _flow,
    "aie.packet_flow": _packet_flow,
    "aie.runtime_sequence": _sequence,
    "aie.objectfifo.allocate": _allocate,
    "aie.objectfifo.acquire": _acquire,
    "aie.objectfifo.release": _release,
    "aie.objectfifo.subview.access": _access,
}

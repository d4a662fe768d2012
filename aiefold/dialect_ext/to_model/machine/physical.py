"""Reads what a design states at the level of the hardware: buffers, locks, flows, cascades and static DMAs."""

from mlir import ir

from aiefold.access import TileKind
from aiefold.access.registers import LOCK_MOST, REGISTERS
from aiefold.dialect_ext.to_model.chains import channels_of
from aiefold.dialect_ext.to_model.machine.context import Reading
from aiefold.dialect_ext.to_model.machine.placing import tile_name
from aiefold.dialect_ext.to_model.machine.values import bytes_of, size_bytes, type_of
from aiefold.dialect_ext.views.device import Tile, children, enum_case
from aiefold.dialect_ext.views.dma_bd import STATIC_KINDS
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.bd import Bd, Memory
from aiefold.model.findings import Fault, undecided
from aiefold.model.machine import Dma, Extent, Lock, Place, Port, Route

_PACKET_ID_BITS = 0x1F
#: Of a mem tile's channels, only the first four reach its neighbours.
_CHANNELS_WITH_NEIGHBOURS = 4
_STEPS = {"East": (1, 0), "South": (0, -1), "West": (-1, 0), "North": (0, 1)}


def read_physical(reading: Reading) -> None:
    _read_buffers(reading)
    _read_locks(reading)
    _read_routes(reading)
    for op in reading.ops["aie.core"]:
        if (kind := reading.kind_of(reading.place_of(op.operands[0]))) is not TileKind.CORE:
            reading.fault(Fault.MALFORMED, op.location, f"this is on a {kind.value} tile, which has no core")
    for name in STATIC_KINDS:
        for holder in reading.ops[name]:
            _read_dmas(reading, holder)


def lock_key(reading: Reading, op: ir.Operation) -> tuple[Place, int | None]:
    return reading.place_of(op.operands[0]), integer(op.attributes.get("lockID"))


def _called(op: ir.Operation, otherwise: str) -> str:
    name, location = symbol_name(op.attributes.get("sym_name")), op.result.location
    return f"@{name}" if name else f"%{location.name_str}" if location.is_a_name() else otherwise


def _read_buffers(reading: Reading) -> None:
    machine = reading.machine
    for op in (*reading.ops["aie.buffer"], *reading.ops["aie.external_buffer"]):
        (memory, start_bits), type_ = reading.evaluator.buffer(op), type_of(op.result.type)
        least = REGISTERS[reading.kind_of(memory.which)].memory_bytes if isinstance(memory.which, tuple) else 0
        machine.memories[memory] = max(machine.memories.get(memory, least), start_bits // 8 + size_bytes(type_))
        reading.machine.buffers[memory].append(Extent(_called(op, "its buffer"), start_bits, 8 * size_bytes(type_)))
        if "initial_value" in op.attributes:
            add_contents(reading, op, op.attributes["initial_value"], op.result.type, memory, start_bits // 8)


def add_contents(
    reading: Reading, op: ir.Operation, value: ir.Attribute, type_: ir.Type, memory: Memory, offset_bytes: int
) -> None:
    data = bytes_of(value, type_of(type_))
    if data is not None and len(data) == size_bytes(type_of(type_)):
        reading.machine.contents.append((memory, offset_bytes, data))
    else:
        finding = undecided("aiefold cannot read this initial value", reading.design.locate(op.location))
        reading.machine.data_doubts.append(finding)


def _read_locks(reading: Reading) -> None:
    for op in reading.ops["aie.lock"]:
        key, initial = lock_key(reading, op), integer(op.attributes.get("init")) or 0
        name = _called(op, f"{key[1]} of {tile_name(reading.device, op.operands[0])}")
        reading.machine.locks[key] = Lock(f"the lock {name}", initial, LOCK_MOST)
        reading.lock_keys[reading.evaluator.name_of(op)] = key
        if not 0 <= initial <= LOCK_MOST:
            reading.fault(Fault.LOCK_RANGE, op.location, f"this starts at {initial}, but a lock holds 0 to {LOCK_MOST}")


def _read_routes(reading: Reading) -> None:
    machine = reading.machine

    def port(op: ir.Operation, operand: int, prefix: str, *, sends: bool) -> Port:
        bundle = enum_case("bundle", op.attributes.get(f"{prefix}bundle")) or ""
        return Port(
            reading.place_of(op.operands[operand]), bundle, integer(op.attributes.get(f"{prefix}channel")), sends
        )

    for op in reading.ops["aie.flow"]:
        machine.routes.append(Route(port(op, 0, "source_", sends=True), port(op, 1, "dest_", sends=False)))
    for op in reading.ops["aie.packet_flow"]:
        mask = integer(op.attributes.get("mask"))
        packet = (integer(op.attributes.get("ID")) or 0, _PACKET_ID_BITS if mask is None else mask)
        keeps_header = str(op.attributes.get("keep_pkt_header")) == "true"
        ends = children(op)
        machine.routes += [
            Route(port(source, 0, "", sends=True), port(target, 0, "", sends=False), packet, keeps_header)
            for source in ends
            if source.name == "aie.packet_source"
            for target in ends
            if target.name == "aie.packet_dest"
        ]
    for op in reading.ops["aie.configure_cascade"]:
        column, row = reading.place_of(op.operands[0])
        across, up = _STEPS.get(enum_case("side", op.attributes.get("outputDir")) or "", (0, 0))
        machine.cascades[column, row] = (column + across, row + up)
    for op in reading.ops["aie.cascade_flow"]:
        machine.cascades[reading.place_of(op.operands[0])] = reading.place_of(op.operands[1])


def _read_dmas(reading: Reading, holder: ir.Operation) -> None:
    tile = reading.place_of(holder.operands[0]) if len(holder.operands) else (-1, -1)
    kind = STATIC_KINDS[holder.name]
    for start, (links, loops_to) in channels_of(reading.evaluator, holder, Tile(kind, *tile)):
        attributes, number = start.attributes, integer(start.attributes.get("channel_index"))
        if number is None or "out_of_order" in attributes:
            reading.fault(Fault.UNDECIDED, start.location, "aiefold follows only numbered channels that work in order")
            continue
        port = Port(tile, "DMA", number, bool(integer(attributes.get("channel_dir"))))
        chain = tuple(found for link in links if (found := reading.resolved(link, tile)))
        for descriptor in chain:
            check_in_tile(reading, descriptor, port)
        sizes = {
            each.shape.length * each.shape.element_bits // 8 * bool(each.locks_and_packet.release) for each in chain
        }
        runs, pad_value = (integer(attributes.get(key)) or 0 for key in ("repeat_count", "pad_value"))
        name = f"{str(port).partition(') ')[2]} of {tile_name(reading.device, holder.operands[0])}"
        object_bytes = (sizes.pop() or None) if len(sizes) == 1 else None
        reading.machine.dmas.append(Dma(start.location, port, chain, loops_to, runs + 1, pad_value, name, object_bytes))
        if kind is TileKind.SHIM:
            finding = undecided(
                "an external buffer is no argument of the sequence", reading.design.locate(start.location)
            )
            reading.machine.data_doubts.append(finding)


def check_in_tile(reading: Reading, descriptor: Bd, port: Port) -> None:
    """For an `aie.dma_bd` on a buffer of the design's."""
    reading.check_fields(descriptor, port.tile, "this transfer")
    reading.check_bounds(descriptor, None, reading.buffer_of(descriptor))
    home = descriptor.memory.which
    if descriptor.memory.kind == "tile" and isinstance(home, tuple) and home != port.tile:
        is_beside = reading.kind_of(home) is TileKind.MEM and home[1] == port.tile[1]
        if not is_beside or port.number not in range(_CHANNELS_WITH_NEIGHBOURS):
            reading.fault(Fault.OUT_OF_BOUNDS, descriptor.origin, f"{port} cannot reach the memory of tile {home}")

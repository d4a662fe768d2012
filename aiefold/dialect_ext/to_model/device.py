"""Reads a device into the model. It changes nothing, and refuses nothing."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import TARGETS, preferred, until
from aiefold.dialect_ext.to_model.bds import packet_of
from aiefold.dialect_ext.to_model.chains import channels_of
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.to_model.fifos import read_fifo, read_link
from aiefold.dialect_ext.to_model.pools import read_pools, unread_in_pools
from aiefold.dialect_ext.to_model.switches import SWITCH_HOLDERS, add_settings, faults_of, keeps_header
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views import fifo as fifo_view
from aiefold.dialect_ext.views.device import DeviceView, TileView, children, enum_case
from aiefold.dialect_ext.views.dma_bd import STATIC_KINDS
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.bd import Origin
from aiefold.model.device import (
    Allocation,
    Buffer,
    Cascade,
    CoreMemory,
    DeviceModel,
    Flow,
    LastTile,
    Lock,
    StaticDma,
    Tile,
    TilePort,
    Unread,
)
from aiefold.model.machine import Place
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.routed_flows import with_routes
from aiefold.model.sequence import DIRECTIONS, Task, Unallocated
from aiefold.model.switches import PACKET_ID_MASK, Switch

_TILES = ("aie.tile", "aie.logical_tile")
_CORE_MEMORY = ("stack_size", "stack_address", "stack_bank", "data_size")
_STEPS = {"East": (1, 0), "South": (0, -1), "West": (-1, 0), "North": (0, 1)}
#: Why a design cannot be run with each, and whether it stands for connections between tiles.
_UNREAD = {
    "aie.objectfifo.register_external_buffers": (
        "external buffers are driven by a host program that aiefold cannot see",
        False,
    ),
    "aie.objectfifo.register_process": ("run --aie-register-objectFifos first", False),
    "aiex.broadcast_packet": ("run --aie-lower-broadcast-packet first", True),
    "aie.shim_switchbox": ("aiefold follows the switches that aie.switchbox sets", True),
    "aiex.multicast": ("run --aie-lower-multicast first", True),
}


def label_of(value: ir.Value) -> str | None:
    return f"%{value.location.name_str}" if value.location.is_a_name() else None


class DeviceReader:
    """It keeps the way from MLIR's values to the model's tiles, for the readers of sequences and cores."""

    def __init__(self, design: Design, device: DeviceView, launch: Mapping[str, int] | None = None) -> None:
        self.view = device
        self.evaluator = Evaluator(design, device)
        self.evaluator.launch = launch
        self.ops: dict[str, list[ir.Operation]] = defaultdict(list)
        for op in device.declarations:
            self.ops[op.name].append(op)
        self._tiles: list[Tile] = []
        self._indices: dict[ir.Value | None, int] = {}
        for op in (op for op in device.children if op.name in _TILES):
            self._add_tile(op.result)
        #: For an op that names no tile.
        self._nowhere = self._add_tile(None)

    def tile(self, value: ir.Value | None) -> int:
        while value not in self._indices:
            # A core or a DMA stands for its tile.
            value = next(iter(owner.operands), None) if (owner := defining_op(value)) is not None else None
        return self._indices[value]

    def tile_of(self, op: ir.Operation, at: int = 0) -> int:
        return self.tile(op.operands[at]) if at < len(op.operands) else self._nowhere

    def _add_tile(self, value: ir.Value | None) -> int:
        op = None if value is None else defining_op(value)
        tile = Tile(None, None, None, None, is_logical=False, label=None)
        if op is not None:
            tile = Tile(op.location, *self.view.tile(value) or tile[1:4], op.name != "aie.tile", label_of(value))
            tile = tile._replace(scheme=symbol_name(op.attributes.get("allocation_scheme")))
        self._tiles.append(tile)
        return self._indices.setdefault(value, len(self._tiles) - 1)

    @cached_property
    def model(self) -> DeviceModel:
        ops, view = self.ops, self.view
        fifos = (read_fifo(op, view, list(map(self.tile, op.operands))) for op in ops[fifo_view.NAME])
        flows, obstacles = self._connections()
        unread = (Unread(op.location, name, *facts) for name, facts in _UNREAD.items() for op in ops[name][:1])
        # Looking takes a walk over every op of the sequences.
        trace = view.unlowered_trace if "aie.trace." in self.evaluator.design.source.translated else None
        return DeviceModel(
            target=view.model,
            placer_release=preferred(view.releases & KNOWN_PLACERS.keys() or view.releases),
            has_pools_lowering=False
            if view.releases <= until("1.4")
            else None
            if view.releases & until("1.4")
            else True,
            may_be_newest=TARGETS[-1] in view.releases,
            newest_release=max((tuple(map(int, each.split("."))) for each in view.releases & set(TARGETS)), default=()),
            splits_long_repeats=not view.releases & until("1.4.3"),
            tiles=tuple(self._tiles),
            buffers=tuple(map(self._buffer, (*ops["aie.buffer"], *ops["aie.external_buffer"]))),
            locks=tuple(map(self._lock, ops["aie.lock"])),
            fifos={fifo.name: fifo for fifo in fifos},
            links=tuple(map(read_link, ops["aie.objectfifo.link"])),
            pools=read_pools(ops, self.tile_of),
            flows=tuple(flows),
            cascades=tuple(self._cascades()),
            allocations={each.name: each for each in map(self._allocation, ops["aie.shim_dma_allocation"])},
            dmas=tuple(self._dmas()),
            trace=trace and trace.location,
            traced=tuple(self._traced()),
            static_ids=self._static_ids(),
            cores=tuple(self._cores()),
            delegates={
                f"@{symbol_name(op.attributes.get('objFifo_name'))}": self.tile_of(op)
                for op in ops["aie.objectfifo.allocate"]
            },
            last_tile=self._last_tile(),
            unread=(*unread, *obstacles, *unread_in_pools(ops)),
        )

    def _label(self, op: ir.Operation) -> str | None:
        return f"@{name}" if (name := symbol_name(op.attributes.get("sym_name"))) else label_of(op.result)

    def _buffer(self, op: ir.Operation) -> Buffer:
        initial = op.attributes.get("initial_value")
        return Buffer(
            op.location,
            self.evaluator.name_of(op),
            self._label(op),
            self.tile_of(op) if op.name == "aie.buffer" else None,
            type_of(op.result.type),
            integer(op.attributes.get("address")),
            None if initial is None else str(initial),
            tuple(set(map(self.tile_of, self._cores_using(op)))) if self.ops["aie.logical_tile"] else (),
            bank=integer(op.attributes.get("mem_bank")),
            is_aligned=str(op.attributes.get("aligned")) != "false",
        )

    def _cores(self) -> Iterator[CoreMemory]:
        with_data = {self.tile_of(op) for op in self.ops["aie.buffer"] if "core_data" in op.attributes}
        for op in self.ops["aie.core"]:
            size, address, bank, data = (integer(op.attributes.get(key)) for key in _CORE_MEMORY)
            tile = self.tile_of(op)
            yield CoreMemory(op.location, tile, size, address, bank, None if tile in with_data else data)

    def _last_tile(self) -> LastTile:
        """One that is used, if such a one comes after a core or a DMA."""
        last, cores, dmas = LastTile(self._nowhere, frozenset(), frozenset()), set[int](), set[int]()
        for op in self.view.children:
            if op.name == "aie.core" or op.name in STATIC_KINDS:
                (cores if op.name == "aie.core" else dmas).add(self.tile_of(op))
            elif op.name == "aie.tile" and (cores or dmas):
                tile = LastTile(self.tile(op.result), frozenset(cores), frozenset(dmas), bool(list(op.result.uses)))
                last = tile if tile.is_used >= last.is_used else last
        return last

    @cached_property
    def _gotten(self) -> dict[ir.Operation | None, list[ir.Value]]:
        """The values that stand for each buffer that is only a symbol."""
        values: dict[ir.Operation | None, list[ir.Value]] = defaultdict(list)

        def visit(op: ir.Operation) -> ir.WalkResult:
            if op.name == "aie.get_buffer":
                values[self.view.declaration(op)] += op.results
            return ir.WalkResult.ADVANCE

        if "aie.get_buffer" in self.evaluator.design.source.translated:
            self.view.op.walk(visit)
        return values

    def _cores_using(self, buffer: ir.Operation) -> Iterator[ir.Operation]:
        """Also through views that are made outside the core."""
        pending = [*buffer.results, *self._gotten.get(buffer, ())]
        while pending:
            for use in pending.pop().uses:
                user = holder = use.owner.operation
                while holder.parent != self.view.op:
                    holder = holder.parent
                if holder.name == "aie.core":
                    yield holder
                elif user.name.startswith("memref."):
                    pending += user.results

    def _lock(self, op: ir.Operation) -> Lock:
        number, initial = (integer(op.attributes.get(key)) for key in ("lockID", "init"))
        return Lock(op.location, self.evaluator.name_of(op), self._label(op), self.tile_of(op), number, initial or 0)

    def _port(self, op: ir.Operation, at: int, prefix: str, *, sends: bool) -> TilePort:
        bundle = enum_case("bundle", op.attributes.get(f"{prefix}bundle")) or ""
        return TilePort(self.tile_of(op, at), bundle, integer(op.attributes.get(f"{prefix}channel")), sends)

    def _flows(self) -> Iterator[Flow]:
        for op in self.ops["aie.flow"]:
            yield Flow(
                op.location, (self._port(op, 0, "source_", sends=True),), (self._port(op, 1, "dest_", sends=False),)
            )
        packet_flows, keeps = [], dict[TilePort, bool]()
        for op in self.ops["aie.packet_flow"]:
            sources, targets = (
                tuple(self._port(port, 0, "", sends=sends) for port in children(op) if port.name == name)
                for name, sends in (("aie.packet_source", True), ("aie.packet_dest", False))
            )
            mask = integer(op.attributes.get("mask"))
            packet = (integer(op.attributes.get("ID")) or 0, PACKET_ID_MASK if mask is None else mask)
            packet_flows.append(Flow(op.location, sources, targets, packet))
            # It is a setting of the port, so the last flow to a port decides for all.
            keeps |= {each: keeps_header(op, each.bundle, self._tiles[each.tile].row) for each in targets}
        for flow in packet_flows:
            for kept in dict.fromkeys(map(keeps.__getitem__, flow.targets)):
                targets = tuple(each for each in flow.targets if keeps[each] == kept)
                yield flow._replace(targets=targets, keeps_header=kept)

    def _connections(self) -> tuple[list[Flow], list[Unread]]:
        """The routes that the switches make, and the flows that are yet to be routed."""
        switches: dict[Place, Switch] = defaultdict(Switch)
        faults: list[Unread] = []
        homes: dict[Place, tuple[int, Origin]] = {}
        for op in (op for name in SWITCH_HOLDERS for op in self.ops[name]):
            _, _, column, row, *_ = self._tiles[tile := self.tile_of(op)]
            if column is None or row is None:
                why = "this sets the switch of a tile that is not placed yet"
                return list(self._flows()), [Unread(op.location, op.name, why, connects_tiles=True)]
            homes.setdefault((column, row), (tile, op.location))
            add_settings(switches[column, row], op, row)
            if self.view.model.has_registers:
                found = faults_of(switches[column, row], op, self.view.model, (column, row))
                faults += [Unread(each.location, each.name, why, False, is_fault=True) for each, why in found]
        flows, doubts = with_routes(list(self._flows()), self._tiles, switches, homes)
        return flows, faults + doubts

    def _traced(self) -> Iterator[tuple[int, Origin]]:
        yield from ((self.tile_of(op), op.location) for op in self.view.traces)
        for flow in () if self.ops["aie.switchbox"] else self._flows():
            yield from ((port.tile, flow.origin) for port in flow.sources if port.bundle == "Trace")

    def _cascades(self) -> Iterator[Cascade]:
        for op in self.ops["aie.configure_cascade"]:
            side = enum_case("side", op.attributes.get("outputDir"))
            yield Cascade(op.location, self.tile_of(op), _STEPS.get(side or "", (0, 0)))
        for op in self.ops["aie.cascade_flow"]:
            yield Cascade(op.location, self.tile_of(op), self.tile_of(op, 1))

    def _allocation(self, op: ir.Operation) -> Allocation:
        attributes, tile = op.attributes, self.tile_of(op) if len(op.operands) else None
        column = integer(attributes.get("col")) if tile is None else self._tiles[tile].column
        sends, number = bool(integer(attributes.get("channel_dir"))), integer(attributes.get("channel_index"))
        return Allocation(
            f"@{symbol_name(attributes.get('sym_name'))}",
            tile,
            column,
            sends,
            number,
            packet_of(attributes.get("packet")),
        )

    def _static_ids(self) -> dict[int, frozenset[int]]:
        """Also of BDs that no channel starts with, which a push may."""
        ids: dict[int, frozenset[int]] = defaultdict(frozenset)
        for holder in (op for kind in STATIC_KINDS for op in self.ops[kind]):
            inner = [each for op in children(holder) for each in (children(op) if op.name == "aie.dma" else [op])]
            ids[self.tile_of(holder)] |= {
                each for op in inner if (each := integer(op.attributes.get("bd_id"))) is not None
            }
        return dict(ids)

    def _dmas(self) -> Iterator[StaticDma]:
        names: set[str] = set()
        for holder in (op for kind in STATIC_KINDS for op in self.ops[kind]):
            tile = self.view.tile_of(holder) or TileView(STATIC_KINDS[holder.name], None, None)
            owner = defining_op(holder.operands[0]) if len(holder.operands) else None
            place = self.evaluator.name_of(owner or holder) if None in tile else f"({tile.column}, {tile.row})"
            for start, chain in channels_of(self.evaluator, holder, tile):
                attributes = start.attributes
                sends, number = bool(integer(attributes.get("channel_dir"))), attributes.get("channel_index")
                name = f"{place} {DIRECTIONS[sends]} {str(number).removesuffix(' : i32')}"
                while name in names:
                    name += " again"
                names.add(name)
                repeats, pad_value = (integer(attributes.get(key)) or 0 for key in ("repeat_count", "pad_value"))
                port = TilePort(self.tile_of(holder), "DMA", integer(number), sends)
                task = Task(start.location, Unallocated(name), *chain, repeats + 1)
                yield StaticDma(task, port, pad_value, "out_of_order" not in attributes, start.name != "aie.dma")

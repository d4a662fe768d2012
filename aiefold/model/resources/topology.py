"""Faults of where things are: tiles that do not exist, cascades, the order and names of declarations, and routes."""

from collections import defaultdict
from collections.abc import Container, Iterator

from aiefold.access import TileKind
from aiefold.access.devices import STREAMS_EAST_OR_WEST, STREAMS_NORTH, STREAMS_SOUTH
from aiefold.model.bd import Origin
from aiefold.model.device import DeviceModel, TilePort
from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.machine import Place, Port
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.reach import cascades_to, has_tile, reaches
from aiefold.model.resources.allocation import TileAllocation
from aiefold.model.resources.remedies import wider_devices
from aiefold.model.switch_ports import MASTERS, SLAVES
from aiefold.wording import counted

#: DMA channels and a core's ports have findings of their own.
_FIXED_BUNDLES = ("Trace", "FIFO", "TileControl", "South")


def _error(builder: MachineBuilder, code: Fault, origin: Origin, message: str, note: str = "") -> Finding:
    finding = Finding(code, message, builder.machine.locate(origin))
    return finding.with_note(note) if note else finding


def missing_tiles(builder: MachineBuilder) -> Iterator[Finding]:
    target, tiles = builder.device.target, builder.device.tiles
    most = max((each.column or 0 for each in tiles), default=0)
    for origin, kind, column, row, is_logical, *_ in tiles:
        place = ", ".join("?" if each is None else str(each) for each in (column, row))
        if not has_tile(target, (column or 0, row or 0)):
            size = f"{counted(target.columns, 'column')} and {target.rows} rows"
            wider = [each for each in wider_devices(target) if has_tile(each, (most, row or 0))]
            note = f"{wider[0].name} has it" if wider else ""
            yield _error(builder, Fault.NO_SUCH_TILE, origin, f"{target.name} has no tile ({place}), but {size}", note)
        elif is_logical and kind and row is not None and target.kind_of_row(row) is not kind:
            message = f"row {row} of {target.name} has {target.kind_of_row(row).value} tiles, and no {kind.value} tile"
            yield _error(builder, Fault.NO_SUCH_TILE, origin, message)


def misplaced(builder: MachineBuilder) -> Iterator[Finding]:
    device, placement = builder.device, builder.placement
    tiles, name = placement.tiles, builder.machine.tile_name
    unknown = () if placement.is_known else set(placement.loose)
    with_core: set[Place] = set()
    for core in device.cores:
        if tiles[core.tile] in with_core:
            yield _error(builder, Fault.UNPLACEABLE, core.origin, f"{name(tiles[core.tile])} already has a core")
        with_core.add(tiles[core.tile])
    for origin, source, target in device.cascades:
        ends = [source, target] if isinstance(target, int) else [source]
        if any(placement.kind(each) is not TileKind.CORE for each in ends):
            yield _error(builder, Fault.OUT_OF_REACH, origin, "only cores have a cascade")
        elif not isinstance(target, int):
            if not cascades_to((0, 0), target):
                yield _error(
                    builder, Fault.OUT_OF_REACH, origin, "a cascade leaves a core only to the south or the east"
                )
        elif not (source in unknown or target in unknown or cascades_to(tiles[source], tiles[target])):
            message = (
                f"a cascade runs only to the next core to the south or the east, and {name(tiles[target])} is neither "
                f"for {name(tiles[source])}"
            )
            note = "it fits with the two tiles swapped" * cascades_to(tiles[target], tiles[source])
            yield _error(builder, Fault.OUT_OF_REACH, origin, message, note)
    for fifo in (device.fifos[each] for each in device.delegates if each in device.fifos):
        home = device.delegates[fifo.name]
        for end in (each.tile for each in fifo.ends if each.tile not in unknown and home not in unknown):
            if not reaches(device.target, tiles[end], tiles[home]):
                message = f"{name(tiles[end])} cannot reach {name(tiles[home])}, on which {fifo.name} is allocated"
                # Up to 1.4, aiecc prints an error and goes on without it.
                finding = _error(builder, Fault.OUT_OF_REACH, fifo.origin, message)
                yield finding if device.has_pools_lowering else finding._replace(severity="warning")


def late_tile(allocation: TileAllocation, fifo_users: Container[int]) -> Iterator[Finding]:
    """Up to 1.4, mlir-aie puts the objects and locks of ObjectFifos behind the last tile."""
    builder = allocation.builder
    device, tiles, last = builder.device, builder.placement.tiles, builder.device.last_tile
    rings = {port.tile for port in allocation.ports.values() if port.tile[1]}
    users = [f"the core of {builder.placement.name(each)}" for each in sorted(last.cores) if each in fifo_users]
    users += [f"the DMA of {builder.placement.name(each)}" for each in sorted(last.dmas) if tiles[each] in rings]
    if users and not device.has_pools_lowering:
        message = (
            f"this tile is declared after {users[0]}, which uses an ObjectFifo. mlir-aie 1.4 and earlier put its "
            'objects after the last tile, and then fail with "operand does not dominate this use"'
        )
        is_kept = last.is_used and builder.placement.occupants[tiles[last.tile]][0] == last.tile
        if not is_kept:
            message += "; aiecc gets past that only because it first removes tiles that are unused or declared twice"
        finding = _error(builder, Fault.TILE_ORDER, device.tiles[last.tile].origin, message, "declare every tile first")
        yield finding if is_kept and device.has_pools_lowering is False else finding._replace(severity="warning")


def refused_before_pools(allocation: TileAllocation) -> Iterator[Finding]:
    """Where the lowering of ObjectFifos up to 1.4 collides with what the design has written."""
    builder, rings = allocation.builder, {port.tile for port in allocation.ports.values() if port.tile[1]}
    device, mixed = builder.device, "cannot add an ObjectFifo's BDs to an aie.dma; use aie.dma_start"
    in_one_op = (dma for dma in device.dmas if not dma.is_in_blocks)
    reasons = [(dma.task.origin, mixed) for dma in in_one_op if builder.placement.tiles[dma.port.tile] in rings]
    for origin, why in () if device.has_pools_lowering else (*reasons, *_name_clashes(builder)):
        finding = _error(builder, Fault.REFUSED, origin, f"up to 1.4, mlir-aie {why}")
        yield finding if device.has_pools_lowering is False else finding._replace(severity="warning")


def _name_clashes(builder: MachineBuilder) -> Iterator[tuple[Origin, str]]:
    """An end's buffers and locks are named after its ObjectFifo, as in @in_0_cons_buff_0."""
    device, labels = builder.device, (each.label or "" for each in builder.device.buffers)
    owners = {label.removesuffix("_buff_0"): label for label in labels if label.endswith("_buff_0")}
    pools = {(pool.name, pool.at * (not pool.is_shared)): None for pool in builder.machine.pools}
    for name, at in (*pools, *builder.placement.shim_ends):
        if fifo := device.fifos.get(name):
            prefix = name + f"_{at - 1}" * (at > 0 and len(fifo.ends) > 2) + "_cons" * (at > 0)
            other = owners.setdefault(prefix, prefix if (name, at) in pools and prefix in device.fifos else name)
            if other != name:
                yield fifo.origin, f"gives parts of {name} names that clash with {other}; rename one"


def unroutable(builder: MachineBuilder) -> Iterator[Finding]:
    """An error is what no router could mend: two streams into one port, or more across a line than it carries."""
    device, placement, machine = builder.device, builder.placement, builder.machine
    sources: dict[Port, Port] = {}
    for flow in (each for each in device.flows if each.packet is None):
        source, target = placement.port(flow.sources[0]), placement.port(flow.targets[0])
        if sources.setdefault(target, source) != source:
            message = f"another flow ends on {machine.port_name(target, by_place=True)}; only packet flows can merge"
            yield _error(builder, Fault.UNROUTABLE, flow.origin, message)
    for flow in (each for each in device.flows if each.packet):
        for target in filter(sources.__contains__, map(placement.port, flow.targets)):
            message = f"a circuit ends on {machine.port_name(target, by_place=True)} too; only packet flows can merge"
            yield _error(builder, Fault.UNROUTABLE, flow.origin, message)
    if not device.target.has_registers:
        return
    for flow in device.flows:
        for tile, bundle, number, sends in (*flow.sources, *flow.targets):
            ports = (SLAVES if sends else MASTERS)[placement.kind(tile)]
            if bundle in _FIXED_BUNDLES and (bundle, number) not in ports:
                message = f"the switch of {placement.name(tile)} has no {('output', 'input')[sends]} {bundle} {number}"
                yield _error(builder, Fault.UNROUTABLE, flow.origin, message)
    for origin, port in _stream_ports(device):
        if placement.kind(port.tile) is not TileKind.CORE or port.number != 0:
            message = f"{placement.name(port.tile)} has no stream port {port.number}: a core has one each way, number 0"
            yield _error(builder, Fault.UNROUTABLE, origin, message)
    if placement.is_known:
        nets = _circuits(builder)
        yield from (*_crowded_line(builder, nets), *_blocked_traces(builder, nets))


def _stream_ports(device: DeviceModel) -> Iterator[tuple[Origin, TilePort]]:
    for flow in device.flows:
        yield from ((flow.origin, port) for port in (*flow.sources, *flow.targets) if port.bundle == "Core")
    for fifo in device.fifos.values():
        for at, (end, number) in enumerate(zip(fifo.ends, fifo.stream_ports, strict=False)):
            if number is not None:
                yield fifo.origin, TilePort(end.tile, "Core", number, not at)


def _circuits(builder: MachineBuilder) -> dict[Port, set[Place]]:
    device, machine = builder.device, builder.machine
    nets: dict[Port, set[Place]] = defaultdict(set)
    packed = {name for name, fifo in device.fifos.items() if fifo.is_packet}
    for route in (
        each for each in machine.routes if each.packet is None and machine.names.get(each.source) not in packed
    ):
        nets[route.source].add(route.target.tile)
    return nets


def _blocked_traces(builder: MachineBuilder, nets: dict[Port, set[Place]]) -> Iterator[Finding]:
    """A core's trace can leave only to the south, and a mem tile has no streams to its sides."""
    device = builder.device
    for tile, origin in device.traced if device.placer_release in KNOWN_PLACERS else ():
        column, row = builder.placement.tiles[tile]
        above = (targets for (home, *_), targets in nets.items() if home[0] == column and home[1] >= row)
        down = sum((column, row - 1) in targets for targets in above)
        if row == device.target.mem_tile_rows + 1 and down >= STREAMS_SOUTH:
            message = (
                f"the trace of {builder.placement.name(tile)} can leave only by its {STREAMS_SOUTH} streams to the "
                f"south, and {down} flows of its column go there; the router of mlir-aie 1.4 fails on that"
            )
            yield _error(builder, Fault.UNROUTABLE, origin, message, "trace another core")._replace(severity="warning")
            return


def _crowded_line(builder: MachineBuilder, nets: dict[Port, set[Place]]) -> Iterator[Finding]:
    device, machine = builder.device, builder.machine
    crossings: dict[tuple[str, int], list[Port]] = defaultdict(list)
    for source, targets in nets.items():
        for axis, (back, forth) in enumerate((("west", "east"), ("south", "north"))):
            start, ends = source.tile[axis], [each[axis] for each in targets]
            for line in range(min(start, *ends), max(start, *ends)):
                crossings[back if line < start else forth, line].append(source)
    columns, rows = device.target.columns, device.target.rows - device.target.mem_tile_rows
    room = {"north": STREAMS_NORTH * columns, "south": STREAMS_SOUTH * columns}
    for (way, line), ports in sorted(crossings.items()):
        if len(ports) > (most := room.get(way, STREAMS_EAST_OR_WEST * rows)):
            between = f"{'rows' if way in room else 'columns'} {line} and {line + 1}"
            message = f"{len(ports)} streams must go {way} between {between}, and the switches carry {most}"
            fifo = device.fifos.get(machine.names.get(ports[-1], ""))
            flows = (each for each in device.flows if ports[-1] in map(builder.placement.port, each.sources))
            last = fifo or next(flows, None)
            yield _error(builder, Fault.UNROUTABLE, last and last.origin, message)
            return

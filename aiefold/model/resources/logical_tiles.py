"""What is wrong with a placement, or what a verdict depends on where that is not known."""

from collections.abc import Iterator

from aiefold.access import TileKind
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Fault, Finding
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.placement import Placement
from aiefold.model.placer import NEWEST_PLACER, channels_needed
from aiefold.model.resources.remedies import wider_devices
from aiefold.model.sequence import DIRECTIONS
from aiefold.wording import aligned, listed

_MOST_LISTED = 6


def may_share_memory(device: DeviceModel, placement: Placement) -> list[str]:
    """The ObjectFifos that need no DMA if the placer makes their cores neighbours."""
    loose = set(placement.loose)
    return [
        name
        for name, fifo in device.fifos.items()
        if len(fifo.ends) == 2 and not fifo.needs_dma and not any(end.dims for end in fifo.ends)
        if all(placement.kind(end.tile) is TileKind.CORE for end in fifo.ends)
        if device.target.shares_memory and any(end.tile in loose for end in fifo.ends)
    ]


def refusal(builder: MachineBuilder) -> Iterator[Finding]:
    device, placement = builder.device, builder.placement
    if placement.failure is None or (at := placement.failure.tile) is None:
        return
    target, kind, position = device.target, placement.kind(at), builder.machine.locate(device.tiles[at].origin)
    alike = [index for index, tile in enumerate(device.tiles) if tile.is_logical and tile.kind is kind]
    sites = target.columns * sum(target.kind_of_row(row) is kind for row in range(target.rows))
    if kind is TileKind.CORE:
        is_too_much, budget = (
            len(alike) > sites,
            f"the design has {len(alike)} logical cores, and {target.name} has {sites}",
        )
    else:
        needed, most = channels_needed(device), [sites * each for each in target.resources[kind].channels]
        totals = [sum(needed[each, way] for each in alike) for way in (0, 1)]
        rows: list[tuple[object, ...]] = [(placement.name(each), needed[each, 0], needed[each, 1]) for each in alike]
        rows += [("total", *totals), (target.name, *most)]
        table = aligned([("", "", *DIRECTIONS), *(("", *map(str, row)) for row in rows)], right={2, 3})
        is_too_much = any(total > each for total, each in zip(totals, most, strict=True))
        budget = f"the channels of the logical {kind.value} tiles:\n{table}"
    is_certain = is_too_much or not placement.is_assumed
    placer = "aiecc" if is_certain else f"the placer of mlir-aie {NEWEST_PLACER}, and perhaps a later one,"
    message = f"{placer} finds no place for {placement.name(at)}: {placement.failure}"
    finding = Finding(Fault.UNPLACEABLE, message, position, "error" if is_certain else "warning").with_note(budget)
    wide = (each for each in wider_devices(target) if Placement(device._replace(target=each), may_assume=True).is_known)
    yield finding.with_note(f"it can be placed on {wider.name}") if (wider := next(wide, None)) else finding


def dependence(builder: MachineBuilder) -> Iterator[Finding]:
    """Nothing where the placement is known, or where no other can be worse."""
    device, placement = builder.device, builder.placement
    is_open = placement.failure.tile is None if placement.failure else placement.is_assumed
    if is_open and (facts := [*_tiles_apart(builder), *_fifos_between_cores(builder)]):
        why = placement.failure or f"aiefold places as mlir-aie {NEWEST_PLACER} does, and this design needs a later one"
        position = builder.machine.locate(device.tiles[placement.loose[0]].origin)
        note = f"{why}; to be sure, state the coordinates, or check aiecc's placed design"
        message = f"the verdict is for a placement in which {'; and '.join(facts)}"
        yield Finding(Fault.PLACEMENT, message, position, "remark").with_note(note)


def _tiles_apart(builder: MachineBuilder) -> Iterator[str]:
    placement, loose = builder.placement, set(builder.placement.loose)
    for kind, shared in ((TileKind.SHIM, "BDs"), (TileKind.MEM, "memory, BDs and locks")):
        tiles = [at for at, tile in enumerate(builder.device.tiles) if tile.kind is kind]
        places = dict.fromkeys(placement.tiles[at] for at in tiles)
        if len(places) > 1 and not loose.isdisjoint(tiles):
            yield f"{listed(map(builder.machine.tile_name, places), _MOST_LISTED)} do not share one tile's {shared}"


def _fifos_between_cores(builder: MachineBuilder) -> Iterator[str]:
    shared = {pool.name for pool in builder.machine.pools if pool.is_shared}
    fifos = may_share_memory(builder.device, builder.placement)
    for is_shared, how in ((True, "shared memory"), (False, "DMA")):
        if names := [name for name in fifos if (name in shared) == is_shared]:
            yield f"{listed(names, _MOST_LISTED)} {'goes' if len(names) == 1 else 'go'} by {how}"

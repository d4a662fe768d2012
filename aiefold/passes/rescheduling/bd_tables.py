"""Which channels draw their BD ids from one table: those of one tile, once logical tiles are placed."""

from collections.abc import Sequence
from contextlib import suppress

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.views.device import DeviceView, TileView
from aiefold.lower.schedule.items import PushItem
from aiefold.model.machine import Place
from aiefold.model.placer import UnplaceableError, place_tiles


class BdTables(DeviceView):
    """A view of a device in which tiles are equal if they may come to share their BDs."""

    def __init__(self, design: Design, device: DeviceView) -> None:
        super().__init__(device.op, device.model, device.releases)
        logical = (device.tile(op.result) for op in device.children if op.name == "aie.logical_tile")
        #: A tile of such a kind may be joined by a logical one, even if its own place is stated.
        self._open_kinds = {tile.kind for tile in logical if tile and None in tile}
        self._reader, self._places = DeviceReader(design, device), dict[int, Place]()
        with suppress(UnplaceableError):
            self._places = place_tiles(self._reader.model) if self._open_kinds else {}

    def tile(self, value: ir.Value) -> TileView | None:
        tile = super().tile(value)
        if tile is None or tile.kind not in self._open_kinds:
            return tile
        place = self._places.get(self._reader.tile(value))
        return TileView(tile.kind, *place) if place else _anywhere(tile.kind)

    def settle(self, pushes: Sequence[PushItem], *, has_ids: bool) -> None:
        """Adjusts the channels' tables to what is known only once the whole sequence is read."""
        queues = {push.queue for push in pushes}
        if has_ids:
            # aiecc's options can move logical tiles. It refuses too many BDs, but stated ids would clash unseen.
            for queue in queues:
                if isinstance(queue.table, TileView) and queue.table.kind in self._open_kinds:
                    queue.table = _anywhere(queue.table.kind)
            return
        # No more channels than a shim has can meet on one, so each of many is sure of that share of the ids.
        most = 2 * self.model.dmas[TileKind.SHIM].channels_per_direction
        unplaced = {queue for queue in queues if queue.table == _anywhere(TileKind.SHIM)}
        if len(unplaced) > most and all(push.bds <= len(push.queue.ids) // most for push in pushes):
            for queue in unplaced:
                queue.table, queue.ids = queue.channel, queue.ids[: len(queue.ids) // most]


def _anywhere(kind: TileKind) -> TileView:
    """A place off the array, for all tiles of a kind."""
    return TileView(kind, -1, list(TileKind).index(kind))

"""The queue of each channel that a sequence pushes to, and the BD ids that it may use once tiles are placed."""

from aiefold.access import TileKind
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.items import ChannelQueue
from aiefold.model.bd import Bd
from aiefold.model.bd_ids import TRACE_ID, usable_ids
from aiefold.model.placement import Placement
from aiefold.model.program import Program
from aiefold.model.queues import queue_depth
from aiefold.model.sequence import MM2S, AnyChannel, Channel, task_pushes


def queues_of(program: Program) -> tuple[dict[AnyChannel, ChannelQueue], bool]:
    """Also whether ids must be stated. mlir-aie counts up from 0, whatever static BDs and a mem tile's parity leave."""
    device, sequence, surroundings = program.device, program.sequence, program.surroundings
    assert device and sequence and surroundings
    tasks = [task for _, task in task_pushes(sequence.events)]
    placement, kind_of_row = Placement(device, crowded=True), device.target.kind_of_row
    known, homes = placement.homes(surroundings.ports), dict[AnyChannel, Channel]()
    for task in tasks:
        if not isinstance(home := known.get(task.channel, task.channel), Channel):
            message = f"{home} is no shim allocation, and no ObjectFifo with a shim end"
            raise UndecidedError(message, program.locate(task.origin))
        homes[task.channel] = home
    static = [(placement.tiles[tile], ids) for tile, ids in device.static_ids.items() if ids]
    #: A tile of such a kind may be joined by a logical one, even if its own place is stated.
    open_kinds = {tile.kind for tile in device.tiles if tile.is_logical and None in (tile.column, tile.row)}

    def table_of(tile: tuple[int, int], *, is_placed: bool) -> tuple[int, int] | TileKind:
        return tile if is_placed or kind_of_row(tile[1]) not in open_kinds else kind_of_row(tile[1])

    def reserved(home: Channel) -> set[int]:
        own = table_of(home.tile, is_placed=placement.is_known)
        return {each for tile, ids in static if table_of(tile, is_placed=placement.is_known) == own for each in ids}

    has_ids = any(home.row or reserved(home) for home in homes.values())
    has_ids |= any(isinstance(bd, Bd) and bd.bd_id is not None for task in tasks for bd in task.chain)
    queues = {}
    for channel, home in homes.items():
        kind, taken = kind_of_row(home.row), reserved(home) | ({TRACE_ID} if device.trace else set())
        # Static BDs that have no ids yet will get the lowest.
        ids = [each for each in usable_ids(kind, home.number) if each not in taken][:: -1 if home.row else 1]
        # aiecc's options can move logical tiles. It refuses too many BDs, but stated ids would clash unseen.
        table = table_of(home.tile, is_placed=placement.is_known and not has_ids)
        queues[channel] = ChannelQueue(
            channel, home.direction == MM2S, kind, table, ids, queue_depth(device.target, home)
        )
    # No more channels than a shim has can meet on one, so each of many is sure of that share of the ids.
    most = 2 * device.target.dmas[TileKind.SHIM].channels_per_direction
    unplaced = [queue for queue in queues.values() if queue.table is TileKind.SHIM and not has_ids]
    if len(unplaced) > most and all(len(task.chain) <= len(queues[task.channel].ids) // most for task in tasks):
        for queue in unplaced:
            queue.table, queue.ids = queue.channel, queue.ids[: len(queue.ids) // most]
    return queues, has_ids

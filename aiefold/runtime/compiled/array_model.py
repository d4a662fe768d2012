"""The array that a PDI's register writes configure, as the model of a design without cores."""

from collections.abc import Iterator
from functools import partial

from aiefold.access import Device, TileKind
from aiefold.access.registers import CHANNEL_MODE_BITS, CORE_CONTROL, LOCK_MOST, REGISTERS, WORD_MASK, split_address
from aiefold.model.core_code import ValueType
from aiefold.model.device import Buffer, DeviceModel, LastTile, Lock, StaticDma, Tile, TilePort, Unread
from aiefold.model.machine import Place
from aiefold.model.pools import StatedPools
from aiefold.model.replay import replay
from aiefold.model.routed_flows import with_routes
from aiefold.model.sequence import RuntimeSequence, Write, pushed_tasks
from aiefold.model.switch_registers import SwitchRegisters


def _writes(configuration: RuntimeSequence) -> Iterator[tuple[Place, TileKind, int, Write]]:
    for event in configuration.events:
        if isinstance(event, Write):
            column, row, offset = split_address(event.address)
            yield (column, row), configuration.device.kind_of_row(row), offset, event


def enabled_cores(configuration: RuntimeSequence) -> list[Place]:
    enabled = {
        tile: write.value & 1
        for tile, kind, offset, write in _writes(configuration)
        if kind is TileKind.CORE and offset == CORE_CONTROL and (write.mask is None or write.mask & 1)
    }
    return sorted(tile for tile in enabled if enabled[tile])


def lock_values(configuration: RuntimeSequence) -> dict[tuple[Place, int], int]:
    return {
        (tile, number): write.value & LOCK_MOST
        for tile, kind, offset, write in _writes(configuration)
        if (number := REGISTERS[kind].lock_register(offset)) is not None
    }


def device_model(configuration: RuntimeSequence, target: Device) -> DeviceModel:
    """A PDI does not show buffers, so each tile has one that is all of its memory."""
    origin, switches = configuration.locate(None), SwitchRegisters(configuration).switches()
    tasks = list(pushed_tasks(replay(configuration)))
    locks = lock_values(configuration)
    places = sorted({*switches, *(tile for tile, _ in locks), *(each.tile for _, each in tasks)})
    index = {place: at for at, place in enumerate(places)}
    tiles = [Tile(origin, target.kind_of_row(row), column, row, False, None) for column, row in places]
    flows, unread = with_routes([], tiles, switches, {place: (at, origin) for place, at in index.items()})
    for _, kind, offset, write in _writes(configuration):
        is_control = (register := REGISTERS[kind].channel_register(offset)) and not register[2]
        if is_control and write.value & (WORD_MASK if write.mask is None else write.mask) & CHANNEL_MODE_BITS:
            unread.append(Unread(write.origin, "a write", "aiefold does not follow this mode of a channel", False))
    sizes = [REGISTERS[target.kind_of_row(row)].memory_bytes for _, row in places]
    whole = partial(ValueType, "memref", "uint8", element_bits=8)
    return DeviceModel(
        target=target,
        placer_release="",
        splits_long_repeats=False,
        has_pools_lowering=None,
        may_be_newest=False,
        tiles=tuple(tiles),
        buffers=tuple(Buffer(origin, at, None, at, whole((size,)), 0, None) for at, size in enumerate(sizes) if size),
        locks=tuple(Lock(origin, key, None, index[key[0]], key[1], value) for key, value in locks.items()),
        fifos={},
        links=(),
        pools=StatedPools({}, {}, ()),
        flows=tuple(flows),
        cascades=(),
        allocations={},
        dmas=tuple(
            StaticDma(task, TilePort(index[each.tile], "DMA", each.number, bool(each.direction)), 0, True)
            for task, each in tasks
        ),
        static_ids={},
        cores=(),
        delegates={},
        last_tile=LastTile(0, frozenset(), frozenset()),
        unread=tuple(unread),
        trace=None,
    )

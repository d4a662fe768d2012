"""The sequence's resets of cores and DMA channels. Memory and locks stay as they are.

The array is quicker than the sequence, so each part has first gone as far as it can.
"""

from aiefold.access.registers import RESET_BIT
from aiefold.model.bd import Origin
from aiefold.model.machine import Place, Port
from aiefold.sim.semaphores import Process, Semaphore, Steps
from aiefold.sim.tile_array import TileArray

_ENABLE_BIT = 1


def write_core_control(array: TileArray, tile: Place, value: int, mask: int, origin: Origin) -> None:
    for core in (each for each in array.cores if each.tile == tile):
        if value & mask & RESET_BIT and not core.is_reset:
            _settle(array, core, origin)
            # A core that ends disables itself.
            core.control, core.is_reset = _ENABLE_BIT * bool(core.waiting), True
            array.restart(core, _idle())
        core.control = core.control & ~mask | value & mask
        if core.is_reset and core.control == _ENABLE_BIT:
            core.is_reset = False
            array.restart(core, core.from_the_start())
        elif not (core.is_reset or core.control & _ENABLE_BIT):
            raise array.doubt("this pauses a core, at a point that depends on timing", origin)


def reset_channel(array: TileArray, port: Port, origin: Origin) -> None:
    """It drops its tasks."""
    if not port.tile[1]:
        raise array.doubt("this pauses a shim's channel, which aiefold does not follow", origin)
    if (channel := array.channels.get(port)) is None:
        return
    sink = None if port.sends else array.sink(port)
    _settle(array, channel, origin, sink.data if sink and not sink.data.level else None)
    dropped = range(channel.finished.level, len(channel.tasks))
    if any(channel.tasks[each].token for each in dropped):
        raise array.doubt("this drops a task that was to give a token", origin)
    if sink:
        sink.room.level = array.slack_bytes
    channel.ends[dropped.start :] = [channel.moved] * len(dropped)
    channel.finished.set(len(channel.tasks))
    array.restart(channel, channel.run_queue())


def _settle(array: TileArray, process: Process, origin: Origin, may_await: Semaphore | None = None) -> None:
    while next(process.steps, False):
        pass
    if (waiting := process.waiting) and waiting.semaphore is not may_await and array.is_on_a_stream(waiting.semaphore):
        raise array.doubt(
            "this reset comes within a transfer, and what is left in the stream depends on timing", origin
        )


def _idle() -> Steps:
    while True:
        yield False

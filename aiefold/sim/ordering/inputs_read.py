"""How much of each input has surely been read when a sequence makes each of its pushes. It needs no clocks."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from aiefold.model.findings import StopError
from aiefold.model.machine import Machine, Port
from aiefold.model.replay import Step
from aiefold.model.sequence import Task
from aiefold.sim.idle_state import UnboundedHost
from aiefold.sim.ordering.trace import Integers
from aiefold.sim.rounds import Skipped
from aiefold.sim.tile_array import TileArray


def inputs_read(machine: Machine, ports: Sequence[Port]) -> Integers:
    """In bytes, with a row for each step and the end, and a column for each port. Those of outputs hold 0."""
    table = np.zeros((len(machine.steps) + 1, len(ports)), np.int64)
    with suppress(StopError, _LastPushError):
        _ReadLoggingHost(TileArray(machine, None, {}), ports, table).run()
    return np.maximum.accumulate(table)


class _LastPushError(Exception):
    """The rest of the run would tell nothing."""


class _ReadLoggingHost(UnboundedHost):
    def __init__(self, array: TileArray, ports: Sequence[Port], table: Integers) -> None:
        super().__init__(array, early_tokens=True)
        self._noted = [array.channel(port) for port in ports]
        self._table = table
        self._last_push = max(self._tasks)

    def _do(self, step: Step) -> None:
        super()._do(step)
        if isinstance(step, Task):
            self._table[self._at] = [channel.moved * channel.port.sends for channel in self._noted]
            if self._at == self._last_push:
                raise _LastPushError

    def _note_skip(self, skipped: Skipped) -> None:
        period, times, moved = skipped
        pushes = np.array([at for at in period if at in self._tasks], np.int64)
        gains = np.array([moved.get(channel, 0) * channel.port.sends for channel in self._noted])
        turns = np.arange(1, times + 1)[:, None]
        self._table[pushes + turns * len(period)] = self._table[pushes] + turns[..., None] * gains

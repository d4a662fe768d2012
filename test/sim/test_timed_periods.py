"""A log with its periods rolled up takes as long as that of every step."""

import random

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from sim.test_periods import DESIGNS, KINDS

from aiefold.api.checking import sequences_of
from aiefold.sim import periods
from aiefold.sim.tile_array import TileArray
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.event_log import REPEAT, EventLog
from aiefold.sim.timing.recording import record


def times(log, seed):
    """Under four sets of costs."""
    return total_time(
        log, [np.array([random.Random(f"{seed}{at}{work}").uniform(1, 9) for at in range(4)]) for work in log.works]
    )


@pytest.mark.parametrize("kind", range(len(KINDS)))
def test_rolled_logs_take_as_long(kind, monkeypatch):
    monkeypatch.setattr(periods, "_PAUSE", 0)
    rolled = 0
    for seed in range(DESIGNS // len(KINDS)):
        [sequence] = sequences_of((KINDS[kind](seed).encode(), "design"), None, None)
        if isinstance(log := record(sequence.stages[0].lowered()), EventLog):
            with monkeypatch.context() as patch:
                patch.setattr(TileArray, "skips", False)
                stepped = record(sequence.stages[0].lowered())
            assert times(log, seed) == pytest.approx(times(stepped, seed), rel=0.02), seed
            assert log.counts == stepped.counts, seed
            rolled += any(event[0] == REPEAT for event in log.events)
    assert rolled

"""`check` says in one run what a naive model finds by trying many schedules."""

from collections import Counter
from functools import cache

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from sim import reference
from sim.random_designs import random_spec, with_locks, with_object_fifos

import aiefold
from aiefold.sim import dma_channel

SEEDS = range(300)
#: In these, following an in-place write once hid a full queue, or saw a race in bytes that were not shared.
IN_PLACE_SEEDS = [380, 411]
FEW_SCHEDULES, MANY_SCHEDULES = 24, 400
SHOWN_BY = {
    "queue-overflow": "dropped",
    "descriptor-rewritten": "rewritten",
    "unawaited": "unwritten",
    "undrained": "left over",
    "stream-buffering": "hang",
    "host-race": "race",
    # Of an output that nothing waits for.
    **dict.fromkeys(("starved", "deadlock"), "unwritten"),
}


@cache
def endings(seed, schedules, read_ahead):
    """None stands for a run in which nothing went wrong."""
    spec = random_spec(seed)
    results = [reference.run(spec, schedule, read_ahead) for schedule in range(schedules)]
    histories = {each.history for each in results if each.failure is None}
    return {each.failure for each in results} | ({"race"} if len(histories) > 1 else set())


def can_end_in(seed, wanted, read_ahead):
    return any(wanted & endings(seed, count, read_ahead) for count in (FEW_SCHEDULES, MANY_SCHEDULES))


@pytest.mark.parametrize(
    ("printed", "step", "read_ahead"), [(with_object_fifos, 1, reference.MOST_READ_AHEAD), (with_locks, 2, 3)]
)
def test_verdicts_agree_with_the_schedules(printed, step, read_ahead, monkeypatch):
    """These designs are small, so only a shim that reads less far ahead shows where its reach ends."""
    if read_ahead != reference.MOST_READ_AHEAD:
        monkeypatch.setattr(dma_channel, "READ_AHEAD_BYTES", 32 * read_ahead)
    verdicts, seeds = Counter(), [*SEEDS[::step], *IN_PLACE_SEEDS]
    for seed in seeds:
        report = aiefold.check(printed(random_spec(seed)))
        # The naive model plays one launch, and does not know what an output should hold.
        report.findings = [each for each in report.findings if each.code not in ("output-coverage", "next-launch")]
        verdict = "warning" if report and report.findings else report.outcome
        verdicts[verdict] += 1
        context = f"seed {seed}: " + "\n".join(map(str, report.findings))
        if verdict == "faulty":
            assert None not in endings(seed, FEW_SCHEDULES, read_ahead), context
        elif verdict == "warning":
            assert can_end_in(seed, {SHOWN_BY[each.code] for each in report.findings}, read_ahead), context
            assert can_end_in(
                seed,
                {None, "left over", *("unwritten" for each in report.findings if "never ends" in str(each))},
                read_ahead,
            ), context
        else:
            assert (verdict, endings(seed, FEW_SCHEDULES, read_ahead)) == ("sound", {None}), context
    assert min(verdicts[each] for each in ("sound", "warning", "faulty")) > len(seeds) / 5

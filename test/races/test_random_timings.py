"""Where two timings of a naive simulator give different bytes, `check` must not say sound.

`AIEFOLD_DESIGNS=2000 pytest -s` makes the tests that large, and prints their counts.
"""

import os
import random
import re
from collections import Counter

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
from ordering import mutants
from ordering.designs import random_case
from ordering.simulator import Design
from races.lock_designs import LAUNCHES, TURNS, WORDS, LockDesign

from aiefold import check

DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", "30"))


def warns_of_a_race(report):
    races = (each for each in report.findings if each.code == "tile-race" or "may come too" in each.message)
    return any(each.severity == "warning" for each in races)


def results_of(run, timings):
    """It stops at the second."""
    results = set()
    for timing in range(timings):
        # That simulator is stricter than `check` about a BD that its channel has loaded.
        results |= {run(timing)} - {"a BD is rewritten while in use"}
        if len(results) > 1:
            break
    return results


def test_designs_of_locks_and_rings():
    counts, right = Counter(), {tuple(range(LAUNCHES * TURNS * WORDS))}
    missed, false_alarms = [], []
    for seed in range(2 * DESIGNS):
        design = LockDesign(seed)
        report = check(design.text())
        results = results_of(design.run, 300 if warns_of_a_race(report) else 10 + DESIGNS // 30)
        counts["differ" if len(results) > 1 else "right" if results == right else "wrong", report.outcome] += 1
        # A channel that is slow to ask for a shared lock hangs the naive model, and gets a remark.
        is_told = report.outcome != "sound" or (
            "hang" in results and "tile-race" in [each.code for each in report.findings]
        )
        missed += [seed] * (len(results) > 1 and not is_told)
        false_alarms += [seed] * (results == right and warns_of_a_race(report))
    print(dict(counts), "missed:", missed, "false alarms:", false_alarms)
    assert not missed
    assert len(false_alarms) <= DESIGNS // 20
    assert min(counts["differ", "risky"], counts["right", "sound"]) >= DESIGNS // 4


def early_releases(text):
    """A core's release goes before its work."""
    for found in re.finditer(
        r"(subview\.access.*\n)((?:(?!.*objectfifo).*\n)+)(?:.*release.*\n)*?(.*release.*\n)", text
    ):
        yield found.end(1), found.end(), found[3] + text[found.end(1) : found.start(3)]


def moved_parameters(text):
    ops = list(re.finditer(r"(?m)^.*(?:dma_wait|dma_await_task|dma_memcpy_nd|dma_start_task|set_lock).*\n", text))
    for write in re.finditer(r"(?m)^.*\n.*rtp_write.*\n", text):
        for op in [each for each in ops if each.start() > write.start()][:3]:
            yield write.start(), op.end(), text[write.end() : op.end()] + write[0]
        for op in [each for each in ops if each.start() < write.start()][-2:]:
            yield op.start(), write.end(), write[0] + text[op.start() : write.start()]


def test_designs_of_object_fifos():
    counts, missed, false_alarms = Counter(), [], []
    for seed in range(DESIGNS):
        rng, text = random.Random(seed), random_case(seed).text
        assert not warns_of_a_race(check(text)), seed
        kinds = [
            list(kind(text)) for kind in (early_releases, moved_parameters, mutants.dropped_waits, mutants.moved_waits)
        ]
        start, end, new = rng.choice(rng.choice([each for each in kinds[:2] * 2 + kinds[2:] if each]))
        design, report = Design(text := text[:start] + new + text[end:]), check(text)
        results = results_of(
            design.run, 300 if warns_of_a_race(report) else 12 + DESIGNS // 30 * (report.outcome == "sound")
        )
        counts["differ" if len(results) > 1 else "agree", report.outcome, warns_of_a_race(report)] += 1
        missed += [seed] * (len(results) > 1 and report.outcome == "sound")
        false_alarms += [seed] * (len(results) == 1 and warns_of_a_race(report))
    print(dict(counts), "missed:", missed, "false alarms:", false_alarms)
    assert not missed
    assert len(false_alarms) <= DESIGNS // 10
    assert counts["differ", "risky", True] >= DESIGNS // 10

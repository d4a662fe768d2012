"""Faults are seeded in sound random designs. Each fix that `check` offers is made, and given to the naive model.

`AIEFOLD_DESIGNS` sets the number of designs, and `pytest -s` prints how many faults of each kind were found and mended.
"""

import ast
import copy
import os
import random
import re
from collections import Counter

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
from sim import reference
from sim.random_designs import WORDS_PER_UNIT, random_spec, with_locks, with_object_fifos
from sim.reference import Core, Fifo, Push, Spec, Wait, shim_end

import aiefold

SEEDS = range(int(os.environ.get("AIEFOLD_DESIGNS", "50")))
SCHEDULES = 24


def line_with(spec, text, after=0):
    lines = with_object_fifos(spec).splitlines()
    return next(number for number, line in enumerate(lines, 1) if number > after and text in line)


def step_line(spec, at):
    return line_with(spec, "aie.runtime_sequence") + 1 + at


def loop_line(spec, core):
    return line_with(spec, "scf.for", line_with(spec, "aie.core(%t{}_{})".format(*core.tile)))


def pushes_of(spec, wanted=lambda _: True):
    return [at for at, step in enumerate(spec.steps) if isinstance(step, Push) and wanted(step)]


# Each of these seeds a fault, and returns the line where it is.
def shallow_fifo(spec, rng):
    fifo = rng.choice(spec.fifos)
    fifo.depth = [1] * len(fifo.tiles)
    return line_with(spec, f"aie.objectfifo @{fifo.name}(")


def short_loop(spec, rng):
    core = spec.cores[at := rng.randrange(len(spec.cores))]
    spec.cores[at] = core._replace(turns=rng.randint(1, 3))
    return loop_line(spec, core)


def wrong_length(spec, rng, objects):
    step = spec.steps[at := rng.choice(pushes_of(spec))]
    spec.steps[at] = step._replace(units=max(1, step.units + int(objects * step.fifo.units)))
    return step_line(spec, at)


def wrong_release(spec, rng, change):
    core = rng.choice(spec.cores)
    _, fifo, count = core.body[at := rng.choice([at for at, op in enumerate(core.body) if op[0] == "release"])]
    if (count := change(count)) > 0:
        core.body[at] = ("release", fifo, count)
        return loop_line(spec, core) + 1 + at
    del core.body[at]
    return line_with(spec, f"acquire @{fifo.name}(", loop_line(spec, core))


def no_token(spec, rng):
    # A transfer to the host always has one.
    for at in rng.sample(found := pushes_of(spec, lambda step: step.token and not shim_end(step.fifo)), len(found)):
        spec.steps[at] = spec.steps[at]._replace(token=False)
        return step_line(spec, at)
    return None


def late_push(spec, rng):
    spec.steps.append(spec.steps.pop(pushes_of(spec, lambda step: not shim_end(step.fifo))[-1]))
    return step_line(spec, len(spec.steps) - 1)


FAULTS = {
    "shallow fifo": shallow_fifo,
    "short loop": short_loop,
    "an object too few": lambda spec, rng: wrong_length(spec, rng, -1),
    "an object too many": lambda spec, rng: wrong_length(spec, rng, 1),
    "half an object": lambda spec, rng: wrong_length(spec, rng, -0.5),
    "no release": lambda spec, rng: wrong_release(spec, rng, lambda _: 0),
    "wrong release": lambda spec, rng: wrong_release(spec, rng, lambda count: 3 - count),
    "no token": no_token,
    "late push": late_push,
}


def with_fix(spec, note):
    """Does what the note says, at its line. None for a change that the naive model cannot express."""
    spec, line, text = copy.deepcopy(spec), note.position.line, note.message
    step = line - step_line(spec, 0)
    core = next((at for at, each in reversed([*enumerate(spec.cores)]) if loop_line(spec, each) <= line), None)
    op = None if core is None else line - loop_line(spec, spec.cores[core]) - 1
    if "do the same" in text or "repeat_count" in text or "outermost size" in text:
        return None
    if found := re.match(r"fix: give @(\w+) depths? (\d+|\[.*?\])", text):
        next(fifo for fifo in spec.fifos if fifo.name == found[1]).depth = ast.literal_eval(found[2])
    elif found := re.match(r"fix: give this loop the upper bound (\d+)", text):
        spec.cores[core] = spec.cores[core]._replace(turns=int(found[1]))
    elif found := re.match(r"fix: release (\d+) of @\w+ here", text):
        spec.cores[core].body[op] = (*spec.cores[core].body[op][:2], int(found[1]))
    elif found := re.match(r"fix: release (\d+) objects? of @\w+ after the last use", text):
        spec.cores[core].body.insert(op + 1, ("release", spec.cores[core].body[op][1], int(found[1])))
    elif found := re.match(r"fix: give this a length of (\d+) elements", text):
        spec.steps[step] = spec.steps[step]._replace(units=int(found[1]) // WORDS_PER_UNIT)
    elif found := re.match(r"fix: start this transfer before the wait on line (\d+)", text):
        spec.steps.insert(int(found[1]) - step_line(spec, 0), spec.steps.pop(step))
    elif text.startswith("fix: give this issue_token = true"):
        spec.steps[step] = spec.steps[step]._replace(token=True)
    else:
        assert text.startswith("fix: remove this wait") and isinstance(spec.steps.pop(step), Wait), text
    return spec


def seeded_faults():
    for seed in SEEDS:
        sound = random_spec(seed)
        if sound.cores and aiefold.check(with_object_fifos(sound)).outcome == "sound":
            for name, seed_fault in FAULTS.items():
                spec = copy.deepcopy(sound)
                line = seed_fault(spec, random.Random(seed))
                if line and (report := aiefold.check(with_object_fifos(spec))).outcome == "faulty":
                    yield f"{name}, seed {seed}", spec, line, report.findings


def test_fixes_mend_the_design_in_the_naive_model():
    counts = {name: Counter() for name in FAULTS}
    for name, spec, line, findings in seeded_faults():
        fixes = [note for each in findings for note in each.notes if note.message.startswith("fix: ")]
        counts[name.partition(",")[0]].update(
            seeded=1,
            at_fault=any(each.position.line == line for each in findings),
            mended=bool(fixes),
            mended_at_fault=any(each.position.line == line for each in fixes),
        )
        for note in fixes:
            if (fixed := with_fix(spec, note)) is not None:
                report = aiefold.check(with_object_fifos(fixed))
                endings = {reference.run(fixed, schedule).failure for schedule in range(SCHEDULES)}
                if note.message.endswith("the design is then sound"):
                    assert (report.outcome, endings) == ("sound", {None}), f"{name}: {note}"
                else:
                    assert endings - {"hang"}, f"{name}: {note}"
    total = sum(counts.values(), Counter())
    print("", *(f"{name}: {dict(each)}" for name, each in (counts | {"all": total}).items()), sep="\n")
    assert total["seeded"] > len(SEEDS) / 2
    assert total["at_fault"] > 0.6 * total["seeded"] and total["mended"] > 0.8 * total["seeded"]


def columns(turns=None):
    """Two alike, each of which copies six objects."""
    spec = Spec()
    for column in range(2):
        shim, tile = (column, 0), (column, 2)
        spec.fifos += (ends := [Fifo(f"in{column}", [shim, tile], 2), Fifo(f"out{column}", [tile, shim], 2)])
        spec.cores.append(Core(tile, turns, [(verb, fifo, 1) for verb in ("acquire", "release") for fifo in ends]))
        spec.steps += [Push(fifo, 2 * column + at, 0, 12, at, token=bool(at)) for at, fifo in enumerate(ends)]
    spec.steps += [Wait(fifo) for fifo in spec.fifos[1::2]]
    return spec


def test_a_mistake_in_every_core_gets_one_fix():
    [finding] = aiefold.check(with_object_fifos(columns(turns=4))).findings
    assert "upper bound 6, not 4, and do the same in 1 other core" in str(finding)
    assert [reference.run(columns(turns), 0).failure for turns in (5, 6)] == ["hang", None]


def test_it_is_the_lock_of_the_free_buffers_that_gets_a_value():
    sound = with_locks(columns())
    text = sound.replace("%in1_1_free = aie.lock(%t1_2) {init = 2", "%in1_1_free = aie.lock(%t1_2) {init = 0")
    [finding] = aiefold.check(text).findings
    assert text.splitlines()[finding.position.line - 1].startswith("%in1_1_free =")
    assert "fix: give this lock init = 1, not 0" in str(finding)


def test_a_lock_that_a_core_never_gives_back_is_told_at_its_acquire():
    text = with_locks(columns()).replace("aie.use_lock(%out0_0_full, Release, %n3)\n", "")
    [finding] = aiefold.check(text).findings
    assert text.splitlines()[finding.position.line - 1].startswith("aie.use_lock(%out0_0_free, Acquire")
    assert "never releases the lock %out0_0_full" in finding.message and "init =" not in str(finding)

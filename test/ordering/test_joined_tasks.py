"""The trace of the plainest schedule says what the trace of the sequence as it is written does."""

import os

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
from ordering.designs import random_case
from sim.random_designs import random_spec, with_object_fifos

from aiefold.api.checking import sequences_of
from aiefold.model.lowering.program import lower
from aiefold.model.sequence import Task
from aiefold.sim.ordering import tracer
from aiefold.sim.ordering.trace import Trace

DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", 100))


def at_the_ends_of_tasks(program):
    if not isinstance(trace := tracer.trace_of(program), Trace):
        return trace.code
    tasks = [step for step in lower(program, unlimited=True).steps if isinstance(step, Task)]
    names = dict(zip(dict.fromkeys(task.channel for task in tasks), trace.columns, strict=True))
    ends, found = dict.fromkeys(trace.columns, 0), []
    for task in tasks:
        ends[name := names[task.channel]] += task.length_bytes
        found.append((trace.needs(name, ends[name]), trace.follows(name, ends[name]) | {name: 0}))
    return found


def test_joined_tasks_have_the_same_dependencies(monkeypatch):
    traced = hung = 0
    for seed in range(DESIGNS):
        text = random_case(seed).text if seed % 2 else with_object_fifos(random_spec(seed))
        [sequence] = sequences_of((text.encode(), "design"), None, None)
        joined = at_the_ends_of_tasks(program := sequence.stages[0].program)
        with monkeypatch.context() as patch:
            patch.setattr(tracer, "joined_tasks", lambda _: None)
            assert joined == at_the_ends_of_tasks(program), seed
        traced, hung = traced + isinstance(joined, list), hung + (not isinstance(joined, list))
    assert min(traced, hung) > DESIGNS // 20

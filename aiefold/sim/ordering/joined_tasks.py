"""The plainest schedule of a sequence's transfers: between two effects, one task and one wait for each channel.

A trace holds for every schedule, and under this one the array stays in one period from the first byte to the last.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from aiefold.model.bd import Bd, Origin, Shape
from aiefold.model.machine import Machine
from aiefold.model.queues import match_tokens
from aiefold.model.replay import Step, is_effect
from aiefold.model.sequence import AnyChannel, Channel, Poll, Task, Wait
from aiefold.sim.ordering.trace import Trace


class JoinedTasks(NamedTuple):
    steps: list[Step]
    #: For each channel, in the order of their first pushes, and each wait on it as written: where that ends, and what
    #: each channel has been given by then.
    waits: dict[AnyChannel, list[tuple[int, Counter[AnyChannel]]]]

    def all_waits_end(self, trace: Trace) -> bool:
        for column, waits in enumerate(self.waits.values()):
            needs = trace.channels[column].at(np.array([end for end, _ in waits], np.int64)).needs
            needs[:, column] = 0
            if waits and (needs > [[pushed[each] for each in self.waits] for _, pushed in waits]).any():
                return False
        return True


class _Stretch(NamedTuple):
    origin: Origin
    effects: list[Step]
    #: For each channel, its last task, and where its last wait ends.
    tasks: dict[AnyChannel, Task]
    awaited: dict[AnyChannel, int]
    pushed: Counter[AnyChannel]


def joined_tasks(machine: Machine) -> JoinedTasks | None:
    """None if a task is more to the array than its bytes."""
    steps, tokens = machine.steps, match_tokens(machine.steps)
    ends: dict[AnyChannel, list[int]] = defaultdict(list)
    pushed, stretches = Counter[AnyChannel](), list[_Stretch]()
    joined = JoinedTasks([], {channel: [] for channel in tokens.pushes})
    for are_effects, group in groupby(enumerate(steps), lambda each: is_effect(each[1], machine.device)):
        effects, tasks, awaited = list[Step](), {}, {}
        for at, step in group:
            if isinstance(step, Poll) or (isinstance(step, Task) and not _is_plain(step)):
                return None
            if are_effects:
                effects.append(step)
            elif isinstance(step, Task):
                tasks[step.channel] = step
                pushed[step.channel] += step.length_bytes
                ends[step.channel].append(pushed[step.channel])
            for channel, _, task in tokens.taken.get(at, ()):
                if task is None:
                    return None
                awaited[channel] = ends[channel][task]
                joined.waits[channel].append((awaited[channel], pushed.copy()))
        stretches.append(_Stretch(step.origin, effects, tasks, awaited, pushed.copy()))
    return joined._replace(steps=list(_steps(stretches)))


def _is_plain(task: Task) -> bool:
    is_on_a_shim = isinstance(task.channel, Channel) and not task.channel.row
    is_read = all(isinstance(bd, Bd) and bd.length_bits and not bd.length_bits % 8 for bd in task.chain)
    return is_on_a_shim and is_read and task.loops_to is None and not task.locks_and_packets and task.length_bytes > 0


def _steps(stretches: list[_Stretch]) -> Iterator[Step]:
    token_ends: dict[AnyChannel, list[int]] = defaultdict(list)
    for channel, end in (each for stretch in reversed(stretches) for each in stretch.awaited.items()):
        token_ends[channel].append(end)
    given = Counter[AnyChannel]()
    for origin, effects, tasks, awaited, pushed in stretches:
        yield from effects
        for channel, task in tasks.items():
            while given[channel] < pushed[channel]:
                has_token = bool(token_ends[channel]) and token_ends[channel][-1] <= pushed[channel]
                end = token_ends[channel].pop() if has_token else pushed[channel]
                bd = task.bds[0]._replace(shape=Shape(8, end - given[channel]))
                yield Task(task.origin, channel, [bd], token=has_token)
                given[channel] = end
        yield from (Wait(origin, channel) for channel in awaited)

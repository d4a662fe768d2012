"""Skips rounds of a sequence that do to the array what earlier ones did. A round is some steps, and then some waits.

Rounds are alike if they differ only in host addresses and BD ids. If the array stands at the start of one as it stood
at an earlier one, all repeats for as long as the rounds do, and as no counter of the array runs out.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from aiefold.model.bd import Bd
from aiefold.model.queues import Tokens
from aiefold.model.replay import BdWrite, Step
from aiefold.model.sequence import AnyChannel, Channel, Patch, Poll, Task, Wait
from aiefold.model.task_holds import Reuse, Taken
from aiefold.sim.dma_channel import DmaChannel, QueuedTask
from aiefold.sim.periods import Periods, Snapshot

#: A period is seen once and played once more at its end, so fewer rounds than this leave nothing to skip.
_LEAST_ROUNDS = 4
_MOST_CANDIDATES, _MOST_TRIES = 64, 4
#: Deeper queues than any device has are not compared.
_MOST_QUEUED = 64


class Skipped(NamedTuple):
    #: The steps whose like have followed them so many times.
    period: range
    times: int
    #: In each period.
    moved_bytes: Mapping[DmaChannel, int]


class _Round(NamedTuple):
    #: Equal for rounds that are alike.
    kind: int
    #: The channel's column, which of its tasks is taken from, counted back from the round's start, and how.
    reuses: list[tuple[int, int, Hashable]]

    def hazards(self, open_tasks: Sequence[int]) -> list[tuple[int, int, Hashable]]:
        """The reuses that may find their task open, if each channel has so many at the start."""
        return [each for each in self.reuses if each[1] <= open_tasks[each[0]]]


class Rounds:
    def __init__(
        self,
        steps: Sequence[Step],
        tasks: Mapping[int, QueuedTask],
        tokens: Tokens,
        reuses: Mapping[int, Sequence[Reuse]],
        channels: Sequence[DmaChannel],
    ) -> None:
        """`tasks` and `reuses` are by their steps, and `channels` are those that `tokens` has pushes for."""
        self._steps, self._tasks, self._tokens, self._reuses, self._channels = steps, tasks, tokens, reuses, channels
        self._columns = {name: column for column, name in enumerate(tokens.pushes)}
        waits = [isinstance(step, Wait | Poll) for step in steps]
        self._starts = [0, *(at for at in range(1, len(steps)) if waits[at - 1] and not waits[at]), len(steps)]

    def play(
        self, periods: Periods, host_state: Callable[[], object], on_skip: Callable[[Skipped], None]
    ) -> Iterator[int]:
        """The steps that must be done."""
        #: For each round so far, how many tasks each channel had open at its start.
        self._open: list[tuple[int, ...]] = []
        seen: dict[Hashable, deque[tuple[int, Snapshot]]] = defaultdict(lambda: deque(maxlen=_MOST_CANDIDATES))
        rounds = len(self._starts) - 1
        may_skip = rounds >= _LEAST_ROUNDS
        while (index := len(self._open)) < rounds:
            self._open.append(open_tasks := tuple(len(each.open_tasks) for each in self._channels))
            is_due = may_skip and index + 1 < rounds and periods.is_snapshot_due()
            if is_due and all(len(each.tasks) - each.finished.level <= _MOST_QUEUED for each in self._channels):
                queues = [list(map(effects_of, each.tasks[each.finished.level :])) for each in self._channels]
                now = periods.between_steps(self._channels, (queues, host_state()))
                earlier = seen[self._rounds[index].kind, open_tasks]
                if skipped := self._skip(periods, earlier, now):
                    on_skip(skipped)
                earlier.appendleft((index, now))
            index = len(self._open) - 1
            for at in range(self._starts[index], self._starts[index + 1]):
                periods.forget()
                yield at

    def _skip(self, periods: Periods, earlier: Sequence[tuple[int, Snapshot]], now: Snapshot) -> Skipped | None:
        index, kinds, choices = len(self._open) - 1, self._kinds, []
        for first, then in earlier:
            length, period = index - first, kinds[first:index]
            if kinds[index : index + 2 * length] == period * 2 and then.place == now.place:
                most = min(periods.periods_left(then, now), (len(kinds) - index) // length)
                starts = range(index, index + int(most) * length, length)
                alike = sum(1 for _ in takewhile(period.__eq__, (kinds[at : at + length] for at in starts)))
                choices.append(((alike - 1) * length, first, then))
        moved = {each: each.moved for each in self._channels}
        for saved, first, then in sorted(choices, key=lambda each: -each[0])[:_MOST_TRIES]:
            length = index - first
            # The last period is played, as a channel in a task still has the BDs of one that is skipped over.
            times = self._with_like_hazards(first, index, saved + length) // length - 1
            if times > 0 and periods.skip(then, now, times):
                self._open += self._open[first + 1 :] * times
                pushes = defaultdict(list)
                for at in range(self._starts[index], self._starts[index + times * length]):
                    if isinstance(step := self._steps[at], Task):
                        pushes[step.channel].append(self._tasks[at])
                for name, tasks in pushes.items():
                    self._channels[self._columns[name]].skip_over(tasks)
                gains = {each: (each.moved - before) // times for each, before in moved.items()}
                return Skipped(range(self._starts[first], self._starts[index]), times, gains)
        return None

    def _with_like_hazards(self, first: int, index: int, most: int) -> int:
        """How many rounds from `index` on meet the hazards of those from `first` on, of which the host has warned."""
        met = [(self._open[at], self._rounds[at].hazards(self._open[at])) for at in range(first, index)]
        for ahead in range(most):
            open_tasks, hazards = met[ahead % len(met)]
            if self._rounds[index + ahead].hazards(open_tasks) != hazards:
                return ahead
        return most

    @cached_property
    def _kinds(self) -> list[int]:
        return [each.kind for each in self._rounds]

    @cached_property
    def _rounds(self) -> list[_Round]:
        kinds: dict[Hashable, int] = defaultdict(count().__next__)
        pushed: Counter[AnyChannel] = Counter()
        rounds = []
        for start, end in zip(self._starts, self._starts[1:], strict=False):
            before, does, reuses = dict(pushed), list[object](), list[tuple[int, int, Hashable]]()
            for at in range(start, end):
                for _, what, name, task, write, holder, _ in self._reuses.get(at, ()):
                    if name is None or what is Taken.STALE_BD:
                        does.append(at)
                        continue
                    is_first = write and holder and holder.ids[0] == write.bd_id
                    has_id = write and not (isinstance(write.bd, Bd) and write.bd.bd_id is None)
                    reuses.append((self._columns[name], before.get(name, 0) - task, (at - start, is_first, has_id)))
                match step := self._steps[at]:
                    case BdWrite() | Patch():
                        does.append(None)
                    case Task():
                        pushed[step.channel] += 1
                        does.append((step.channel, effects_of(self._tasks[at])))
                    case Wait(_, Channel()):
                        taken = self._tokens.taken[at]
                        does.append(
                            tuple((name, "none" if task is None else task - pushed[name]) for name, _, task in taken)
                        )
                    case _:
                        does.append((type(step), step[1:]))
            rounds.append(_Round(kinds[tuple(does)], reuses))
        return rounds


def effects_of(task: QueuedTask) -> Hashable:
    """All of a task but its place in the text and in the host's memory."""
    bds = (
        (each[1:], each.bd.locks_and_packet, each.bd.contents if each.bd.memory.kind == "tile" else each.bd.shape)
        for each in task.bds
    )
    return task.loops_to, task.runs, task.token, *bds

"""The lengths, sizes and repeat counts of the transfers at both ends of a hang."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import pairwise

from aiefold.access import Dim
from aiefold.analysis.check.fixes.setting import Setting, other_values, others, usual_values
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.bd_faults import bounds_fault
from aiefold.model.program import Program
from aiefold.model.sequence import Configure, Push, Release, Task, task_pushes
from aiefold.model.stall import Stall, StalledPush
from aiefold.wording import counted

#: Among the transfers of one channel.
_MOST_SUSPECTS = 3
_Change = Callable[[int, Task], Task]


class TransferSettings:
    def __init__(self, program: Program, stall: Stall) -> None:
        self._program, self._stall = program, stall
        self._pushes = task_pushes(program.events)
        self._started = {push.origin: task for push, task in self._pushes}
        arguments = program.surroundings.arguments if program.surroundings else ()
        self._sizes = {
            Memory("argument", each.number): each.type.size_bytes for each in arguments if -1 not in each.type.shape
        }
        turns: dict[Origin, Task | None] = {}
        for push, task in self._pushes:
            is_plain = push.runs == task.runs and task.loops_to is None and all(isinstance(bd, Bd) for bd in task.chain)
            first = turns.get(task.origin, task)
            turns[task.origin] = first if is_plain and task.chain and first and _form(first) == _form(task) else None
        #: The ops that state the same transfer in each turn of a loop, but for its offset.
        self._transfers = {origin: task for origin, task in turns.items() if task}

    def lengths(self, stalled: StalledPush, *, grows: bool) -> Iterator[Setting]:
        """Of the transfer that is stalled, and of those before it on its channel that are unlike their peers."""
        if (last := self._started.get(stalled.origin)) is None:
            return
        own, sign = [task for _, task in self._pushes if task.channel == last.channel], 1 if grows else -1
        uses = Counter(task.origin for task in own)
        stated = [self._transfers[each] for each in uses if each in self._transfers]
        memories = {_bd(task).memory for task in stated}
        peers = [
            each for each in self._transfers.values() if each.channel == last.channel or _bd(each).memory in memories
        ]
        lengths = Counter(each.length_bytes for each in peers)
        gaps = {
            task: gap
            for task, gap in _gaps([each for each in stated if uses[each.origin] == 1]).items()
            if sign * gap > 0
        }
        odd = {task for task in stated if usual_values(task.length_bytes, lengths)}
        reached = {task.origin for task in own[: own.index(last) + 1]}
        suspects = [
            task
            for task in reversed(stated)
            if task.origin in reached and (task.origin == last.origin or task in gaps or task in odd)
        ]
        suspects.sort(key=lambda each: (each not in odd, each not in gaps))
        for task in (each for at, each in enumerate(suspects) if at < _MOST_SUSPECTS or each.origin == last.origin):
            length, possible = task.length_bytes, list[Fraction]()
            likely = list(map(Fraction, (*usual_values(length, lengths), length + gaps.get(task, 0))))
            if task.origin == last.origin:
                evident, guesses = self._changes_of_total(
                    stalled, sum(each.length_bytes for each in own), memories, sign
                )
                (likely if task is suspects[0] else possible).extend(
                    length + Fraction(each, uses[task.origin]) for each in evident
                )
                possible += [length + each / uses[task.origin] for each in guesses]
                possible += [length * each**sign for each in (self._stall.demand, Fraction(2)) if each]
            wanted = [[each for each in some if sign * (each - length) > 0] for some in (likely, possible)]
            # One wrong size in a generator may be in the transfers of one buffer, or in all.
            groups = (
                frozenset(each.origin for each in some if _form(each) == _form(task))
                for some in (peers, self._transfers.values())
            )
            for alike in dict.fromkeys(groups):
                for setting in self._counts(task, wanted, alike):
                    yield setting._replace(kind=f"transfer {sign}", is_evidence=grows and setting.is_evidence)

    def _changes_of_total(
        self, stalled: StalledPush, total_bytes: int, memories: Container[object], sign: int
    ) -> tuple[list[int], list[Fraction]]:
        """In bytes: those that give the channel a whole buffer or whole objects, and those that may meet the demand."""
        evident = [size - total_bytes for memory, size in self._sizes.items() if memory in memories]
        guesses = [total_bytes * (demand**sign - 1)] if (demand := self._stall.demand) else []
        if size := stalled.object_bytes:
            evident.append(sign * (-sign * total_bytes % size))
            # What has been taken is more than was used, by what the ObjectFifos on the way hold.
            if demand and (made := self._stall.last.objects) and sign < 0:
                guesses.append(Fraction(stalled.objects / demand // made * made * size - total_bytes))
            guesses += [Fraction(sign * size), Fraction(2 * sign * size)]
        return sorted(evident, key=abs), guesses

    def _counts(self, task: Task, wanted: list[list[Fraction]], alike: frozenset[Origin]) -> Iterator[Setting]:
        """`wanted` are the likely and the possible lengths in bytes. Each count takes those that it can give."""
        shape, length = _bd(task).shape, task.length_bytes
        where = others("in {} of these sizes", alike, "transfer")

        def setting(origin: Origin, old: int, part_bytes: int, change: _Change, fix: Callable[[int], str]) -> Setting:
            values = ([old + (each - length) * old / (part_bytes or 1) for each in some] for some in wanted)
            whole = (other_values(old, (each for each in some if each.denominator == 1)) for some in values)
            likely, possible = ([each for each in some if self._is_in_bounds(change(each, task))] for some in whole)

            def cause(value: int) -> str:
                needed = change(value, task).length_bytes
                return f"this moves {counted(length, 'byte')} on {task.channel}, and must move {needed:,}"

            return Setting(
                "",
                origin,
                partial(with_transfer, self._program, task, alike, change),
                cause,
                fix,
                likely,
                possible,
                where,
            )

        def size(axis: int, value: int) -> str:
            new = _bd(_with_size(axis, value, task)).shape
            if sum(dim.size > 1 for dim in new.dims[:-1]) == 0 and axis == len(new.dims) - 1:
                return f"give this a length of {new.length} elements, not {shape.length}"
            sizes = [task.runs] * task.is_memcpy + [dim.size for dim in new.dims]
            if task.is_memcpy:
                return f"give this the sizes {sizes}"
            return f"give this the innermost sizes {sizes} and a length of {new.length}"

        def runs(value: int) -> str:
            outermost = f"give this an outermost size of {value}"
            if task.is_memcpy:
                return f"{outermost}, not {task.runs}"
            repeat = f"repeat_count = {value - 1}"
            return f"{outermost}, and {repeat}" if _iterates(task) else f"give this {repeat}, not {task.runs - 1}"

        repeats, steps = setting(task.origin, task.runs, length, _with_runs, runs), shape.iteration.size
        if not task.is_memcpy and task.runs != steps and (task.runs < steps or steps == 1 or task.runs % steps):
            again = f"this task moves the same addresses {task.runs} times: repeat_count repeats all of a BD's sizes"
            why = "" if task.runs < steps else again if steps == 1 else repeats.cause(steps)
            yield repeats._replace(likely=[steps], possible=(), cause=lambda _: why)
            wanted = [[], [*wanted[0], *wanted[1]]]
        if task.runs > 1:
            yield repeats
        of_bd = task.runs * _bd(task).length_bits // 8
        for axis, dim in enumerate(shape.dims) if shape.dims else [(-1, Dim(shape.length, 1))]:
            if (dim.size > 1 or dim.stride) and not shape.padding:
                yield setting(_bd(task).origin, dim.size, of_bd, partial(_with_size, axis), partial(size, axis))
        if task.runs == steps == 1:
            # Without a stride it moves the same data again.
            twice = repeats._replace(likely=(), possible=repeats.possible[:1], is_evidence=False)
            yield repeats if shape.iteration.stride else twice

    def _is_in_bounds(self, task: Task) -> bool:
        """`check` plays a design that reaches past a host buffer, so this saves a whole run."""
        size_bytes = self._sizes.get(_bd(task).memory)
        return size_bytes is None or not bounds_fault(_bd(task), task.runs, "", 0, 8 * size_bytes)


def with_transfer(
    program: Program, task: Task, alike: Container[Origin], change: _Change, value: int, everywhere: bool
) -> Program:
    """A `Setting.changed` for the op of `task`."""
    tasks: dict[Task | int, Task] = {}
    events = list(program.events)
    for at, event in enumerate(events):
        if isinstance(event, Configure) and (
            event.task.origin == task.origin or (everywhere and event.task.origin in alike)
        ):
            tasks[event.task] = change(value, event.task)
        if isinstance(event, Configure | Release) and event.task in tasks:
            events[at] = event._replace(task=tasks[event.task])
        elif isinstance(event, Push) and isinstance(old := event.first, Task) and (new := tasks.get(old)):
            # A start may have its own repeat count, or no_token.
            runs = new.runs if event.runs == old.runs else event.runs
            events[at] = event._replace(first=new, runs=runs, token=event.token or new.token > old.token)
    return program.with_events(events)


def _bd(task: Task) -> Bd:
    last = task.chain[-1]
    assert isinstance(last, Bd)
    return last


def _gaps(tasks: Sequence[Task]) -> dict[Task, int]:
    """The bytes from the end of a transfer to the start of the next, where no other two have that gap or overlap."""
    gaps = {
        task: (_bd(following).offset_bits - _bd(task).offset_bits) // 8 - task.length_bytes
        for task, following in pairwise(tasks)
        if _bd(task).memory == _bd(following).memory
    }
    counts = Counter(gaps.values())
    return {task: gap for task, gap in gaps.items() if gap and counts[gap] == 1 and gap > -task.length_bytes}


def _form(task: Task) -> object:
    return task.runs, [bd.shape for bd in task.bds]


def _iterates(task: Task) -> bool:
    """Whether each run has a step of the iteration, so that the two counts change together."""
    iteration = _bd(task).shape.iteration
    return iteration.size == task.runs and iteration.stride > 0


def _with_shape(task: Task, **fields: object) -> Task:
    bd = _bd(task)
    return replace(task, chain=(*task.chain[:-1], bd._replace(shape=bd.shape._replace(**fields))))  # type: ignore[arg-type]


def _with_size(axis: int, value: int, task: Task) -> Task:
    shape = _bd(task).shape
    dims = tuple(dim._replace(size=value) if at == axis else dim for at, dim in enumerate(shape.dims))
    return _with_shape(task, dims=dims, length=shape.length // shape.dims[axis].size * value if dims else value)


def _with_runs(value: int, task: Task) -> Task:
    iteration = _bd(task).shape.iteration
    return replace(_with_shape(task, iteration=iteration._replace(size=value)) if _iterates(task) else task, runs=value)

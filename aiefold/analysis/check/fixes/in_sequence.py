"""What the sequence says of the channels at both ends of a hang: lengths, repeats, tokens, and the place of a push."""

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
from aiefold.model.sequence import Configure, Event, Push, Release, Task, Wait
from aiefold.model.stall import Stall, StalledPush
from aiefold.wording import counted

#: Among the transfers of one channel.
_MOST_SUSPECTS = 3
_Change = Callable[[int, Task], Task]


class SequenceSettings:
    def __init__(self, program: Program, stall: Stall) -> None:
        self._program, self._stall = program, stall
        self._pushes = [
            (each, each.first) for each in program.events if isinstance(each, Push) and isinstance(each.first, Task)
        ]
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

    def order_and_tokens(self) -> Iterator[Setting]:
        stall, events = self._stall, self._program.events
        waits = [at for at, each in enumerate(events) if isinstance(each, Wait) and each.origin == stall.wait]
        if waits and stall.next_push in self._started:
            yield self._earlier_push(waits[0])
        if waits and stall.lacks_token:
            # A wait for a task is followed by the release of its BDs, which tells the task.
            own = [
                each.task for each in events[waits[0] :][1:2] if isinstance(each, Release) and each.origin == stall.wait
            ]
            silent = [task for task in (*own, self._started.get(stall.awaited.origin)) if task and not task.token]
            yield self._token(silent[0]) if silent else self._surplus_wait()

    def _earlier_push(self, wait: int) -> Setting:
        stall, events = self._stall, self._program.events
        end = next((at for at, each in enumerate(events) if at > wait and each.origin == stall.next_push), wait)
        end = next((at for at in range(end, len(events)) if isinstance(events[at], Wait)), len(events))
        firsts = {each.channel: each.origin for each in reversed(events[wait:end]) if isinstance(each, Push)}

        def changed(_: int, everywhere: bool) -> Program:
            origins = {stall.next_push, *(firsts.values() if everywhere else ())}
            origins |= {task.origin for origin, task in self._started.items() if origin in origins}
            done, place = list[Event](), None
            for event in events:
                if isinstance(event, Wait) and event.origin == stall.wait:
                    place = len(done)
                if place is not None and event.origin in origins:
                    done.insert(place, event)
                    place += 1
                else:
                    done.append(event)
            return self._program.with_events(done)

        locate = self._program.locate
        # A push that an earlier turn of a loop also makes cannot be moved by itself.
        can_move = all(each.origin != stall.next_push for each in events[:wait])
        return Setting(
            "order",
            stall.next_push,
            changed,
            lambda _: "this transfer starts only after a wait that needs it",
            lambda _: f"start this transfer before the wait on line {locate(stall.wait).line}",
            likely=[1] * (can_move and not stall.last.origin),
            possible=[1] * can_move,
            alike=others("with the next transfer on {}", firsts, "channel"),
        )

    def _token(self, task: Task) -> Setting:
        events = self._program.events
        awaited = {each.origin for each in events if isinstance(each, Wait)}
        alike = {
            each.task.origin
            for each in events
            if isinstance(each, Release) and each.origin in awaited and not each.task.token
        }
        alike = alike or {
            other.origin for _, other in self._pushes if other.channel == task.channel and not other.token
        }
        return Setting(
            "token",
            task.origin,
            partial(self._changed, task, alike, lambda _, each: replace(each, token=True)),
            lambda _: f"this transfer on {task.channel} is waited for, but has no issue_token = true",
            lambda _: "give this issue_token = true",
            [1],
            alike=others("to {} without a token", alike, "transfer"),
        )

    def _surplus_wait(self) -> Setting:
        wait, events = self._stall.wait, self._program.events
        return Setting(
            "wait",
            wait,
            lambda *_: self._program.with_events([each for each in events if each.origin != wait]),
            lambda _: "this wait is one too many",
            lambda _: "remove this wait",
            possible=[0],
            is_telling=False,
        )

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
                    yield setting._replace(kind=f"transfer {sign}", is_telling=grows and setting.is_telling)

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

            return Setting("", origin, partial(self._changed, task, alike, change), cause, fix, likely, possible, where)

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
            twice = repeats._replace(likely=(), possible=repeats.possible[:1], is_telling=False)
            yield repeats if shape.iteration.stride else twice

    def _is_in_bounds(self, task: Task) -> bool:
        """`check` plays a design that reaches past a host buffer, so this saves a whole run."""
        size_bytes = self._sizes.get(_bd(task).memory)
        return size_bytes is None or not bounds_fault(_bd(task), task.runs, "", 0, 8 * size_bytes)

    def _changed(self, task: Task, alike: Container[Origin], change: _Change, value: int, everywhere: bool) -> Program:
        tasks: dict[Task | int, Task] = {}
        events = list(self._program.events)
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
        return self._program.with_events(events)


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

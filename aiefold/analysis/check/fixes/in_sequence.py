"""The order of the pushes and waits at a hang, and the tokens between them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from aiefold.analysis.check.fixes.in_transfers import with_transfer
from aiefold.analysis.check.fixes.setting import Setting, others
from aiefold.model.program import Program
from aiefold.model.sequence import Event, Push, Release, Task, Wait, task_pushes
from aiefold.model.stall import Stall


class SequenceSettings:
    def __init__(self, program: Program, stall: Stall) -> None:
        self._program, self._stall = program, stall
        self._pushes = task_pushes(program.events)
        self._started = {push.origin: task for push, task in self._pushes}

    def __iter__(self) -> Iterator[Setting]:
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
            partial(with_transfer, self._program, task, alike, lambda _, each: replace(each, token=True)),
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
            is_evidence=False,
        )

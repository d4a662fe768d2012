"""What a runtime sequence puts before what: for each of its steps, the bytes that are pushed and awaited by then."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from aiefold.access.registers import CONTROLLER_SHIFT, WORD_MASK, split_address
from aiefold.model.bd import Origin
from aiefold.model.queues import match_tokens, polled_for_room, queue_depth
from aiefold.model.replay import Step, is_effect, names_controller
from aiefold.model.sequence import AnyChannel, BlockWrite, Opaque, Poll, RuntimeSequence, Task, Wait, Write, words_of
from aiefold.sim.ordering.trace import Integers, Trace


class Effect(NamedTuple):
    """A step that is no transfer and no wait for one. It may bear on anything in the array."""

    step: int
    target: Hashable
    value: Hashable
    #: Completes "it has ...".
    text: str
    may_block: bool = False


class Await(NamedTuple):
    step: int
    column: int
    end_bytes: int


class SequenceOrder:
    """Each table has a column for each channel, and a row for each step and the end: how things stand before it."""

    def __init__(
        self, sequence: RuntimeSequence, steps: Sequence[Step], channels: Mapping[AnyChannel, AnyChannel]
    ) -> None:
        """`channels` has those that the steps push to, each with what the source calls it."""
        self._names = channels
        self.sequence = sequence
        self.steps = steps
        self.columns = {channel: column for column, channel in enumerate(channels)}
        self.effects: list[Effect] = []
        self.awaits: list[Await] = []
        #: How many of `effects` are done once the engine has counted so many.
        self.effects_by_engine = [0]
        self.tokens = match_tokens(steps)
        #: For each channel, who gets its tokens, in turn.
        self.controllers: dict[AnyChannel, list[int | None]] = defaultdict(list)
        self._controller: dict[AnyChannel, int] = {}
        self._ends: list[list[int]] = [[0] for _ in channels]
        for at, step in enumerate(steps):
            self._take(at, step)
        self.push_steps = [np.array(self.tokens.pushes[each], np.int64) for each in channels]
        #: Where each push starts, and where the last ends.
        self.cuts_bytes = [np.array(each, np.int64) for each in self._ends]
        self.pushed = np.zeros((len(steps) + 1, len(channels)), np.int64)
        for column, (push_steps, cuts) in enumerate(zip(self.push_steps, self.cuts_bytes, strict=True)):
            self.pushed[push_steps + 1, column] = cuts[1:]
        np.maximum.accumulate(self.pushed, out=self.pushed)
        self.awaited = self._shown(None, by_back_pressure=False)
        self.effect_steps = np.array([each.step for each in self.effects], np.int64)

    def step_of(self, column: int, positions_bytes: Integers) -> Integers:
        """The pushes that have these bytes."""
        starts = self.cuts_bytes[column][:-1]
        return self.push_steps[column][np.searchsorted(starts, positions_bytes, "right") - 1]

    def effects_before(self, steps: Integers) -> Integers:
        return np.asarray(np.searchsorted(self.effect_steps, steps))

    def implied(self, trace: Trace | None, *, by_back_pressure: bool = False) -> Integers:
        """The bytes that the waits show to have moved: their own, and with a trace those that these come from."""
        return self._shown(trace, by_back_pressure=by_back_pressure) if trace else self.awaited

    def _shown(self, trace: Trace | None, *, by_back_pressure: bool) -> Integers:
        table = np.zeros_like(self.pushed)
        for column, steps, ends in self.awaits_by_channel():
            if trace:
                chunks = trace.channels[column].at(ends)
                table[steps + 1] |= chunks.needs if by_back_pressure else chunks.follows
            table[steps + 1, column] = ends
        return np.maximum.accumulate(table, out=table)

    def awaits_by_channel(self) -> Iterator[tuple[int, Integers, Integers]]:
        steps, columns, ends = np.array(self.awaits, np.int64).reshape(-1, 3).T
        for column in np.unique(columns).tolist():
            yield column, steps[columns == column], ends[columns == column]

    def name_of(self, channel: AnyChannel) -> AnyChannel:
        return self._names.get(channel, channel)

    def origin(self, step: int) -> Origin:
        return self.steps[min(step, len(self.steps) - 1)].origin if self.steps else None

    def _take(self, at: int, step: Step) -> None:
        if isinstance(step, Task):
            self._push(step)
        elif isinstance(step, Wait):
            self._wait(at)
        elif isinstance(step, Write) and (channel := names_controller(step, self.sequence.device)):
            self._controller[channel] = (step.value & (step.mask or 0)) >> CONTROLLER_SHIFT
        elif is_effect(step, self.sequence.device):
            if not (isinstance(step, Poll) and self._waits_for_room(at, step)):
                self.effects += _effects_of(at, step)
            if not isinstance(step, Opaque) or step.why_unread:
                self.effects_by_engine.append(len(self.effects))

    def _push(self, task: Task) -> None:
        channel = task.channel
        ends = self._ends[self.columns[channel]]
        ends.append(ends[-1] + task.length_bytes)
        if task.token and self.controllers[channel][-1:] != [controller := self._controller.get(channel)]:
            self.controllers[channel].append(controller)

    def _wait(self, at: int) -> None:
        for channel, _, task in self.tokens.taken[at]:
            if task is None:
                text = f"a wait on {self.name_of(channel)} for which it has pushed no token"
                self.effects.append(Effect(at, ("wait", channel), None, text, may_block=True))
            else:
                column = self.columns[channel]
                self.awaits.append(Await(at, column, self._ends[column][task + 1]))

    def _waits_for_room(self, at: int, poll: Poll) -> bool:
        device = self.sequence.device
        channel = polled_for_room(poll, device)
        if channel is None or (column := self.columns.get(channel)) is None:
            return False
        if len(ends := self._ends[column]) > (depth := queue_depth(device, channel)):
            self.awaits.append(Await(at, column, ends[-depth]))
        return True


def _effects_of(at: int, step: Step) -> Iterator[Effect]:
    match step:
        case Write() | BlockWrite():
            for address, value, mask in words_of(step):
                column, row, offset = split_address(address)
                under = "" if mask == WORD_MASK else f" under the mask {mask:#x}"
                text = f"a write of {value & mask:#x}{under} to {offset:#x} of tile ({column}, {row})"
                yield Effect(at, address, (value & mask, mask), text)
        case Opaque():
            yield Effect(at, step.target, step.value, step.text, may_block=not step.is_understood)
        case tuple():
            text = f"the instruction {type(step).__name__}{tuple(step[1:])}"
            yield Effect(at, type(step).__name__, step[1:], text, may_block=True)

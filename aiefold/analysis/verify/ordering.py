"""Whether a sequence that moves the same data as another also keeps its order where that matters, and ends if it does.

A byte waits for its push, and a push or an effect for the waits before it. If all wait for the same bytes in both
sequences, the two allow the same timings, whatever the array does. If not, a trace of the first design decides: a
new wait must end, and a wait that is gone must have ordered nothing but what stays ordered.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from aiefold.access.listing import TooLargeError
from aiefold.analysis.verify.dma_hazards import hazards_of, misfits_of
from aiefold.analysis.verify.host_memory import Conflict, HostMemory, Truths
from aiefold.analysis.verify.order import Effect, SequenceOrder
from aiefold.analysis.verify.verdict import Difference, Side
from aiefold.errors import Diagnostic, Position
from aiefold.model.findings import Finding
from aiefold.model.program import Surroundings
from aiefold.sim.ordering.trace import NEVER, Integers, Trace

#: A difference is sure, and a diagnostic says what is undecided.
Objection = Difference | Diagnostic


class Misfit(Diagnostic):
    """No order of the transfers does away with this one."""


class StarvedWait(Diagnostic):
    """It needs bytes that are not pushed before it. The trace of any schedule shows that alike."""


class _Rows(NamedTuple):
    """The steps of the two sequences that correspond: the pushes of the same byte, the same effect, and the end."""

    old: Integers
    new: Integers
    #: For a push its channel's column, which keeps its own order; otherwise -1.
    own: Integers


class Ordering:
    def __init__(
        self,
        old: SequenceOrder,
        new: SequenceOrder,
        surroundings: Surroundings | None,
        trace: Callable[[], Trace | Finding],
        *,
        is_rewrite: bool,
    ) -> None:
        """A pass's rewrite must fit its fields, and may allow fewer timings where the old one races."""
        self._old, self._new = old, new
        self._surroundings = surroundings
        self._trace = trace
        self._is_rewrite = is_rewrite
        self._names = [old.name_of(channel) for channel in old.columns]

    def objections(self, *, splits_long_repeats: bool) -> Iterator[Objection]:
        """Each takes for granted that there was none before it."""
        old, new = self._old, self._new
        yield from self._misfits(splits_long_repeats)
        yield from other_effects(old, new)
        yield from self._tokens()
        rows = self._rows()
        had, has = old.awaited[rows.old], new.awaited[rows.new]
        for table in (had, has):
            table[np.flatnonzero(rows.own >= 0), rows.own[rows.own >= 0]] = 0
        effects_had, effects_has = old.effects_before(rows.old), new.effects_before(rows.new)
        for row in np.flatnonzero(effects_has < effects_had)[:1]:
            effect = old.effects[effects_has[row]]
            yield self._doubt(rows.new[row], f"this is pushed before {effect.text}, which it came after")
        changed = np.flatnonzero((had != has).any(axis=1) | (effects_has != effects_had))
        if len(changed):
            row = changed[0]
            column = int(np.argmax(had[row] != has[row]))
            what = "is pushed after a write that it came before"
            if had[row, column] != has[row, column]:
                what = (
                    f"waits for {has[row, column]:,} bytes of {self._names[column]}, in place of {had[row, column]:,}"
                )
            if isinstance(trace := self._trace(), Finding):
                why = f"the run does not end, as {trace.message}" if trace.stall else trace.message
                message = f"{self._subject(rows, row)} {what}, and that may matter: {why}"
                yield self._doubt(rows.new[row], message)
                return
            yield from self._held_back(rows, effects_had, effects_has)
            yield from self._hangs(trace)
            yield from self._lost_waits(rows, had > new.implied(trace)[rows.new], trace)
        yield from self._hazards()

    def _misfits(self, splits_long_repeats: bool) -> Iterator[Objection]:
        old, new = (misfits_of(order, splits_long_repeats=splits_long_repeats) for order in (self._old, self._new))
        if found := list(new):
            known = set() if self._is_rewrite else {each.key for each in old}
            yield from (
                Misfit(each.message, _position(self._new, each.step)) for each in found if each.key not in known
            )

    def _tokens(self) -> Iterator[Objection]:
        for channel, column in self._old.columns.items():
            if (left := self._new.tokens.left[channel]) and not self._old.tokens.left[channel]:
                step = self._new.tokens.pushes[channel][left[0]]
                message = f"no wait takes this token of {self._names[column]}, so it ends a wait of the next run early"
                yield self._doubt(step, message)

    def _rows(self) -> _Rows:
        old, new = self._old, self._new
        parts = [(old.effect_steps, new.effect_steps, np.full(len(old.effects), -1))]
        for column in old.columns.values():
            starts = np.union1d(old.cuts_bytes[column][:-1], new.cuts_bytes[column][:-1])
            parts.append((old.step_of(column, starts), new.step_of(column, starts), np.full(len(starts), column)))
        parts.append((np.array([len(old.steps)]), np.array([len(new.steps)]), np.array([-1])))
        rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
        return _Rows(*(each[np.argsort(rows.new, kind="stable")] for each in rows))

    def _held_back(self, rows: _Rows, effects_had: Integers, effects_has: Integers) -> Iterator[Objection]:
        """A design may count on its array being quicker than its sequence, and so on data that comes before a write."""
        firsts: dict[object, int] = {}
        is_risky = [
            each.may_block or firsts.setdefault(each.target, at) != at for at, each in enumerate(self._old.effects)
        ]
        risky_before = np.cumsum([0, *is_risky])
        for row in np.flatnonzero(risky_before[effects_has] > risky_before[effects_had])[:1]:
            effect = self._old.effects[is_risky.index(True, effects_had[row])]
            yield self._doubt(rows.new[row], f"this is pushed after {effect.text}, which it came before")

    def _hangs(self, trace: Trace) -> Iterator[Objection]:
        old, new = self._old, self._new
        for column, steps, ends in new.awaits_by_channel():
            chunks = trace.channels[column].at(ends)
            lacking = chunks.needs > new.pushed[steps]
            lacking[:, column] = chunks.times == NEVER
            effects = np.take(old.effects_by_engine, chunks.effects, mode="clip")
            for at, other in np.argwhere(lacking)[:1]:
                cause = "its bytes never move" if lacking[at, column] else f"it needs more of {self._names[other]}"
                yield StarvedWait(f"this wait may never end: {cause}", _position(new, steps[at]))
            for at in np.flatnonzero(effects > new.effects_before(steps))[:1]:
                text = old.effects[effects[at] - 1].text
                yield self._doubt(steps[at], f"this wait may never end: it may need {text}, which comes later")

    def _lost_waits(self, rows: _Rows, lost: Truths, trace: Trace) -> Iterator[Objection]:
        for row, column in np.argwhere(lost & (rows.own < 0)[:, None])[:1]:
            yield self._doubt(rows.new[row], f"{self._subject(rows, row)} no longer waits for {self._names[column]}")
        if self._is_rewrite and not lost.any():
            return
        step = rows.new[np.argmax(lost.any(axis=1))]
        if trace.unguarded:
            yield self._doubt(step, f"the waits differ, and may order uses of tile memory: {trace.unguarded.message}")
        assert self._surroundings is not None
        try:
            if conflict := HostMemory(self._old, self._new, trace).first_conflict(self._surroundings):
                yield self._about(conflict)
        except TooLargeError:
            yield self._doubt(step, "the waits differ, and aiefold cannot list the host's bytes that they may order")

    def _about(self, conflict: Conflict) -> Objection:
        (first, _), (second, position) = conflict.earlier, conflict.later
        steps = [int(order.step_of(second, np.array(position))) for order in (self._old, self._new)]
        if not conflict.was_ordered:
            both = f"{self._names[first]} and {self._names[second]}"
            return self._doubt(
                steps[1], f"the waits differ, and already in the first {both} may race on {conflict.place}"
            )
        return Difference(
            f"the order of the uses of {conflict.place}",
            None,
            Side(f"{self._names[second]} after {self._names[first]}", _position(self._old, steps[0])),
            Side("nothing orders them", _position(self._new, steps[1])),
        )

    def _hazards(self) -> Iterator[Objection]:
        def beyond_the_old(trace: Trace | None) -> Iterator[Objection]:
            old, new = (hazards_of(order, order.implied(trace)) for order in (self._old, self._new))
            if found := list(new):
                known = {hazard.key for hazard in old}
                yield from (self._doubt(each.step, each.message) for each in found if each.key not in known)

        # The flow of data may show that a task has ended, but that takes a run.
        if objection := next(beyond_the_old(None), None):
            yield from [objection] if isinstance(trace := self._trace(), Finding) else beyond_the_old(trace)

    def _subject(self, rows: _Rows, row: int) -> str:
        return "the end of the sequence" if rows.new[row] == len(self._new.steps) else "this"

    def _doubt(self, step: int, message: str) -> Diagnostic:
        return Diagnostic(message, _position(self._new, step))


def other_effects(*orders: SequenceOrder) -> Iterator[Objection]:
    keys = [[(each.target, each.value) for each in order.effects] for order in orders]
    if keys[0] == keys[1]:
        return
    at = next((at for at, pair in enumerate(zip(*keys, strict=False)) if pair[0] != pair[1]), min(map(len, keys)))
    old, new = (order.effects[at] if at < len(order.effects) else None for order in orders)
    values = [each.value for each in (old, new) if each]
    if new and old and (Counter(keys[0]) == Counter(keys[1]) or not all(map(_is_known, values))):
        yield Diagnostic(f"cannot compare {new.text} with {old.text}", _position(orders[1], new.step))
    else:
        yield Difference("what the sequence does besides transfers", None, *map(_side_of, orders, (old, new)))


def _position(order: SequenceOrder, step: int) -> Position:
    return order.sequence.locate(order.origin(step))


def _side_of(order: SequenceOrder, effect: Effect | None) -> Side:
    return Side(
        effect.text if effect else "nothing more", _position(order, effect.step if effect else len(order.steps))
    )


def _is_known(value: object) -> bool:
    return value is None or isinstance(value, int) or (isinstance(value, tuple) and all(map(_is_known, value)))

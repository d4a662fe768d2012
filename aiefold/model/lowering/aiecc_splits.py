"""Transfers that no BD or push holds, and that aiecc splits by itself. Each is a warning that names the release."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from aiefold.access import BdLimits, Pattern
from aiefold.model.bd import ONCE, Bd, Origin, Shape
from aiefold.model.bd_faults import field_faults
from aiefold.model.bd_splitting import as_bd, decomposed, split_oversized
from aiefold.model.findings import Fault
from aiefold.model.lowering.builder import MachineBuilder
from aiefold.model.sequence import S2MM, Channel, Configure, Event, Push, RuntimeSequence, Task

_PATTERNS, _TASKS = (1, 4), (1, 4, 4)
#: A task of more pushes is played as one.
_MOST_PUSHES = 4096


class AieccSplits:
    """Only what a release that reads the design would do."""

    def __init__(self, builder: MachineBuilder, sequence: RuntimeSequence) -> None:
        self._builder = builder
        self._stated = sequence
        self._warned: set[str] = set()
        #: The tasks that become several. They are played whole, and need not fit.
        self.played_whole: set[Task] = set()
        if builder.device.newest_release >= _PATTERNS:
            sequence = split_oversized(sequence)
        pairs = zip(self._stated.events, sequence.events, strict=True)
        self._memcpys: dict[Task, list[Task]] = {}
        self.sequence = sequence._replace(events=[each for pair in pairs for each in self._events(*pair)])

    def _events(self, stated: Event, event: Event) -> Iterator[Event]:
        if isinstance(event, Configure) and isinstance(stated, Configure):
            self._configure(stated.task, is_split=event.task is not stated.task)
            if event.task in self._memcpys:
                return
        elif isinstance(event, Push) and isinstance(task := event.first, Task) and isinstance(event.channel, Channel):
            if parts := self._memcpys.get(task):
                for part in parts:
                    # Each memcpy to the host sends a token, so one wait is then too few.
                    token = event.token and (part is parts[-1] or event.channel.direction == S2MM)
                    yield from (Configure(event.origin, part), event._replace(first=part, runs=part.runs, token=token))
                return
            most = self._limits(event.channel, 0).limits.runs_per_push
            if event.runs > most and not task.is_memcpy and self._builder.device.newest_release >= _TASKS:
                self._warn(event.origin, f"this runs {event.runs} times, and one push can run {most}", _TASKS)
                pushes = (event.runs - 1) // most
                if pushes >= _MOST_PUSHES or task in self.played_whole:
                    self.played_whole.add(task)
                else:
                    yield from [event._replace(runs=most, token=False)] * pushes
                    event = event._replace(runs=event.runs - pushes * most)
        yield event

    def _configure(self, task: Task, *, is_split: bool) -> None:
        if len(task.chain) != 1 or not isinstance(bd := task.chain[0], Bd) or not isinstance(task.channel, Channel):
            return
        newest, target = self._builder.device.newest_release, self._builder.device.target
        kind = self._builder.kind_of(task.channel.tile)
        repeats = task.is_memcpy and task.runs > target.dmas[kind].iterations and f"it runs {task.runs} times"
        if not (fault := next((why for _, why in field_faults(bd, target, kind)), repeats)) or bd.shape.padding:
            return
        what, shape = f"this transfer does not fit a descriptor: {fault}", bd.shape
        fields = self._limits(task.channel, shape.element_bits)
        if is_split:
            self._warn(bd.origin, what, _PATTERNS)
        elif task.is_memcpy:
            pieces = decomposed(shape._replace(iteration=shape.iteration._replace(size=task.runs)), fields) or ()
            if newest >= _PATTERNS and 0 < len(pieces) <= fields.limits.descriptors:
                ids = self._free_ids(task, bd.bd_id or 0)
                parts = [as_bd(bd, piece)._replace(bd_id=next(ids)) for piece in pieces]
                self._memcpys[task] = [replace(task, chain=(each,), runs=each.shape.iteration.size) for each in parts]
                self._warn(bd.origin, what, _PATTERNS)
        # Four dimensions here mean a length that covers the iteration too, which no release takes.
        elif newest >= _TASKS and len(shape.dims) != 4 and not (bd.locks_and_packet.acquire or task.loops_to):
            inner = Shape(shape.element_bits, Pattern(shape.dims[-3:]).length, shape.dims[-3:])
            inner = inner if shape.dims else shape._replace(iteration=ONCE)
            chain = [as_bd(bd, each) for each in decomposed(inner, fields) or ()] or [bd._replace(shape=inner)]
            if not any(any(field_faults(each, target, kind)) for each in chain):
                self.played_whole.add(task)
                self._warn(bd.origin, what, _TASKS)

    def _free_ids(self, memcpy: Task, first: int) -> Iterator[int]:
        """aiecc counts up, and passes over only the ids of the other memcpys on the same channel."""
        tasks = (event.task for event in self._stated.events if isinstance(event, Configure))
        others = (each for each in tasks if each.is_memcpy and each.channel == memcpy.channel and each is not memcpy)
        taken = {bd.bd_id for each in others for bd in each.bds}
        return (each for each in count(first) if each not in taken)

    def _limits(self, channel: Channel, element_bits: int) -> BdLimits:
        limits = self._builder.device.target.dmas[self._builder.kind_of(channel.tile)]
        return BdLimits(limits, element_bits, 3, open_ended=True)

    def _warn(self, origin: Origin, what: str, release: tuple[int, ...]) -> None:
        """Once for each op, however often a loop runs it."""
        name = ".".join(map(str, release))
        if (key := f"{origin} {name}") not in self._warned:
            self._warned.add(key)
            message = f"{what}. aiecc splits it from {name} on; --aiefold-legalize does so for any release"
            self._builder.build_finding(Fault.FIELD_RANGE, origin, message, "warning")

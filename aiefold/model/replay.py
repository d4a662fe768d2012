"""Replays a sequence's events to find the task that each push starts: its BDs as they are at that moment."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from aiefold.access import Device, TileKind
from aiefold.access.registers import (
    CONTROLLER_MASK,
    CONTROLLER_SHIFT,
    REGISTERS,
    WORD_BYTES,
    WORD_MASK,
    FieldError,
    address_of,
    split_address,
)
from aiefold.model import bd_registers
from aiefold.model.bd import AnyBd, Bd, Memory, Origin, Unreadable
from aiefold.model.bd_ids import assign_ids
from aiefold.model.sequence import (
    BlockWrite,
    Channel,
    Configure,
    Event,
    LoadPdi,
    Opaque,
    Patch,
    Push,
    Release,
    RuntimeSequence,
    Task,
    UpdateRegister,
    Wait,
    Write,
)


class _Words:
    """One BD's registers, as far as the sequence has set them."""

    __slots__ = ("known", "memory", "offset_bytes", "origin", "shifted_by", "words")

    def __init__(self, count: int) -> None:
        self.words = [0] * count
        self.known = [0] * count
        self.memory: Memory | None = None
        self.offset_bytes = 0
        self.shifted_by: Hashable = None
        self.origin: Origin = None


class BdWrite(NamedTuple):
    """The sequence writes to a BD's registers."""

    origin: Origin
    tile: tuple[int, int]
    bd_id: int
    #: None for a write of words.
    bd: AnyBd | None

    def displaces(self, pushed: AnyBd) -> bool:
        """Whether it has put another transfer in the place of a BD that is pushed afterwards."""
        now = self.bd
        return now is not None and now.origin != pushed.origin and now.addresses != pushed.addresses


Step = Task | BdWrite | Event
#: A BD: the column and row of its tile, and its id.
Slot = tuple[int, int, int]


def names_controller(write: Write, device: Device) -> Channel | None:
    """The channel for which this says who gets the tokens, if that is all it does."""
    if write.mask != CONTROLLER_MASK:
        return None
    column, row, offset = split_address(write.address)
    register = REGISTERS[device.kind_of_row(row)].channel_register(offset)
    return Channel(column, row, *register[:2]) if register else None


def controller_write(push: Push, device: Device) -> Write | None:
    """What aiecc puts before a push that issues a token. Raises FieldError."""
    if not push.token or push.controller is None or not isinstance(channel := push.channel, Channel):
        return None
    if not 0 <= push.controller << CONTROLLER_SHIFT <= CONTROLLER_MASK:
        raise FieldError(f"the tile's controller_id is {push.controller}, but its field holds 0 to 31")
    control = REGISTERS[device.kind_of_row(channel.row)].control_at(channel.direction, channel.number)
    return Write(push.origin, address_of(*channel.tile, control), push.controller << CONTROLLER_SHIFT, CONTROLLER_MASK)


def is_effect(step: Step, device: Device) -> bool:
    """Whether it is no part of making a transfer or of waiting for one."""
    if isinstance(step, Write):
        return names_controller(step, device) is None
    return not isinstance(step, Task | BdWrite | Wait)


def replay(sequence: RuntimeSequence) -> list[Step]:
    """The tasks that are started, among the events that are no part of setting one up."""
    return list(_Replay(sequence, None).run())


def replay_with_ids(
    sequence: RuntimeSequence, ids: dict[Task, list[int]], watched: Container[Slot] = (), static: Mapping[Slot, Bd] = {}
) -> list[Step]:
    """The same, with the ids that each transfer uses and each write to a BD.

    Writes to a watched one, which something else may start, are followed by an `Opaque` with what it then holds.
    `static` has the BDs that the configuration has set, which a push may start too.
    """
    return list(_Replay(sequence, ids, watched, static).run())


class _Replay:
    def __init__(
        self,
        sequence: RuntimeSequence,
        ids: dict[Task, list[int]] | None,
        watched: Container[Slot] = (),
        static: Mapping[Slot, Bd] = {},
    ) -> None:
        self._static = static
        self._watched = watched
        self._sequence = sequence
        self._given_ids = ids
        self._kind_of_row = sequence.device.kind_of_row
        self._registers: dict[Slot, _Words] = {}
        #: The BDs that tasks have set, until a register-level event takes them over.
        self._configured: dict[Slot, tuple[Task, int]] = {}
        self._taken_over: set[Task] = set()
        self._runs_so_far: dict[Task, int] = {}

    @cached_property
    def _ids(self) -> dict[Task, list[int]]:
        """Only a sequence that also works on registers depends on the ids of its tasks."""
        if self._given_ids is not None:
            return self._given_ids
        return assign_ids(self._sequence) if any(map(self._touches_bds, self._sequence.events)) else {}

    def _touches_bds(self, event: Event) -> bool:
        if isinstance(event, Write | BlockWrite | Patch | UpdateRegister):
            _, row, offset = split_address(event.address)
            registers = REGISTERS[self._kind_of_row(row)]
            return bool(registers.descriptor_word(offset) or registers.channel_register(offset))
        return isinstance(event, Push) and not isinstance(event.first, Task)

    def run(self) -> Iterator[Step]:
        if not self._watched:
            yield from self._run(self._sequence.events)
            return
        # A BD takes several writes in a row, and counts as they leave it.
        pending: dict[Slot, Opaque] = {}
        for event in self._sequence.events:
            steps = list(self._run([event]))
            sets = {(*step.tile, step.bd_id) for step in steps if isinstance(step, BdWrite)}
            yield from [pending.pop(slot) for slot in list(pending) if slot not in sets]
            pending |= {slot: self._as_effect(slot, event.origin) for slot in sorted(sets) if slot in self._watched}
            yield from steps
        yield from pending.values()

    def _as_effect(self, slot: Slot, origin: Origin) -> Opaque:
        held = self._contents(slot, origin)
        held = held._replace(hints=()) if isinstance(held, Bd) else held
        text = f"a write to BD {slot[2]} of tile {slot[:2]}"
        return Opaque(origin, slot, held and held.contents, text)

    def _run(self, events: Sequence[Event]) -> Iterator[Step]:
        for event in events:
            match event:
                case Configure(_, task):
                    for index, bd_id in enumerate(self._ids.get(task, ())):
                        assert isinstance(task.channel, Channel)
                        self._configured[*task.channel.tile, bd_id] = task, index
                        if self._given_ids is not None:
                            yield BdWrite(event.origin, task.channel.tile, bd_id, task.chain[index])
                case Push():
                    yield self._push(event)
                case Wait():
                    yield event
                case Write(origin, address, value, mask):
                    yield from self._write(event, origin, address, (value,), WORD_MASK if mask is None else mask)
                case BlockWrite(origin, address, words):
                    yield from self._write(event, origin, address, words, WORD_MASK)
                case Patch() | UpdateRegister():
                    yield from self._relocate(event)
                case LoadPdi():
                    self._registers.clear()
                    self._configured.clear()
                    yield event
                case Release():
                    pass
                case _:
                    yield event

    def _push(self, push: Push) -> Task:
        origin, channel, first, runs = push.origin, push.channel, push.first, push.runs
        if isinstance(first, Task):
            last = first.chain[-1] if first.chain else None
            following = last.next_bd_id if isinstance(last, Bd) else None
            goes_on = following is not None and first.loops_to is None
            if goes_on and first not in self._ids:
                unknown = Unreadable(origin, "its chain goes on in a descriptor that is not its own", following)
                return push.starting((*first.chain, unknown), None)
            if first not in self._taken_over and not goes_on:
                ids = (self._given_ids or {}).get(first, ())
                return push.starting(self._advance(first, runs), first.loops_to, ids)
            first = self._ids[first][0]
        assert isinstance(channel, Channel)
        chain, loops_to = self._chain(channel, first, runs, origin)
        ids = [each.bd_id or 0 for each in chain if isinstance(each, Bd) and self._given_ids is not None]
        return push.starting(chain, loops_to, ids)

    def _advance(self, task: Task, runs: int) -> Sequence[AnyBd]:
        """The iteration counter lives in the BD, so a second start goes on where the first ended."""
        done = self._runs_so_far.get(task, 0)
        self._runs_so_far[task] = done + runs
        return [_after_runs(each, done) for each in task.chain] if done else task.chain

    def _chain(self, channel: Channel, bd_id: int | None, runs: int, origin: Origin) -> tuple[list[AnyBd], int | None]:
        kind = self._kind_of_row(channel.row)
        counter = REGISTERS[kind].descriptor.fields["iteration_current"]
        chain: list[AnyBd] = []
        seen: dict[int, int] = {}
        while bd_id is not None and bd_id not in seen:
            seen[bd_id] = len(chain)
            bd = self._contents((*channel.tile, bd_id), origin)
            if bd is None:
                return chain, None  # The channel stops at a BD that is not valid.
            chain.append(bd)
            if isinstance(bd, Unreadable):
                return chain, None
            if (turns := bd.shape.iteration.size) > 1:
                moved = (bd.first_iteration + runs) % turns ^ bd.first_iteration
                self._state(*channel.tile, bd_id).words[counter.word] ^= moved << counter.low
            bd_id = bd.next_bd_id
        return chain, None if bd_id is None else seen[bd_id]

    def _contents(self, slot: Slot, origin: Origin) -> AnyBd | None:
        state, bd_id = self._state(*slot), slot[2]
        if slot in self._static and not any(state.known):
            return self._static[slot]
        if min(state.known) != WORD_MASK:
            facts = (bd_id, *state.words, *state.known, state.memory, state.offset_bytes)
            return Unreadable(origin, f"the sequence does not set all of BD {bd_id}", facts)
        bd = bd_registers.decode(state.words, slot[:2], self._sequence.device, state.origin)
        if bd is None:
            return None
        memory, offset_bits = bd.memory, bd.offset_bits
        if state.memory is not None:
            memory, offset_bits = state.memory, (state.offset_bytes & -WORD_BYTES) * 8
        if state.shifted_by is not None:
            memory = memory._replace(shifted_by=state.shifted_by)
        return bd.at(bd.origin, memory, offset_bits, bd_id)

    def _state(self, column: int, row: int, bd_id: int) -> _Words:
        slot = (column, row, bd_id)
        if slot in self._configured:
            task = self._configured[slot][0]
            self._taken_over.add(task)
            for index, each in enumerate(self._ids[task]):
                if self._configured.get((column, row, each)) == (task, index):
                    del self._configured[column, row, each]
                    self._registers[column, row, each] = self._words_of(task, index, (column, row))
        if slot not in self._registers:
            self._registers[slot] = _Words(REGISTERS[self._kind_of_row(row)].descriptor.words)
        return self._registers[slot]

    def _words_of(self, task: Task, index: int, tile: tuple[int, int]) -> _Words:
        kind = self._kind_of_row(tile[1])
        layout = REGISTERS[kind].descriptor
        state = _Words(layout.words)
        bd = _after_runs(task.chain[index], self._runs_so_far.get(task, 0))
        if isinstance(bd, Unreadable):
            return state
        try:
            words = bd_registers.encode(bd, self._sequence.device, kind, next_id(task, self._ids[task], index))
        except FieldError:
            state.memory = Memory("address", bd.contents)  # Stays unknown, and equals only its like.
            return state
        state.words, state.known, state.origin = words, [WORD_MASK] * layout.words, bd.origin
        state.memory, state.offset_bytes = bd.memory, bd.offset_bits // 8
        return state

    def _write(self, event: Event, origin: Origin, address: int, words: Sequence[int], mask: int) -> Iterator[Step]:
        column, row, start = split_address(address)
        registers = REGISTERS[self._kind_of_row(row)]
        whole = registers.descriptor.words
        if self._given_ids is not None:
            places = map(registers.descriptor_word, range(start, start + len(words) * WORD_BYTES, WORD_BYTES))
            for bd_id in dict.fromkeys(place[0] for place in places if place):
                yield BdWrite(origin, (column, row), bd_id, None)
        if mask == WORD_MASK and len(words) == whole and (place := registers.descriptor_word(start)) and not place[1]:
            self._configured.pop((column, row, place[0]), None)
            state = self._registers[column, row, place[0]] = _Words(whole)
            state.words, state.known, state.origin = list(words), [WORD_MASK] * whole, origin
            return
        address_field, elsewhere = registers.descriptor.fields["address"], False
        for index, value in enumerate(words):
            offset = start + index * WORD_BYTES
            if place := registers.descriptor_word(offset):
                state, word = self._state(column, row, place[0]), place[1]
                state.words[word] = state.words[word] & ~mask | value & mask
                state.known[word] |= mask
                state.origin = origin if state.origin is None else state.origin
                if word == address_field.word and mask & address_field.most << address_field.low:
                    state.memory = state.shifted_by = None
            elif (channel := registers.channel_register(offset)) and channel[2]:
                entry = registers.queue.unpack([value & mask])
                target = Channel(column, row, *channel[:2])
                yield self._push(
                    Push(origin, target, entry["bd_id"], entry["repeat_count"] + 1, bool(entry["issue_token"]))
                )
            else:
                elsewhere = True
        if elsewhere:
            yield event

    def _relocate(self, event: Patch | UpdateRegister) -> Iterator[Step]:
        column, row, offset = split_address(event.address)
        kind = self._kind_of_row(row)
        place = REGISTERS[kind].descriptor_word(offset)
        if place is None:
            yield event
            return
        if self._given_ids is not None:
            yield BdWrite(event.origin, (column, row), place[0], None)
        state = self._state(column, row, place[0])
        if kind is not TileKind.SHIM or place[1] != REGISTERS[kind].descriptor.fields["address"].word:
            # Some other field now holds what only the run will know.
            state.known[place[1]], state.memory = 0, Memory("address", (state.memory, event[1:]))
        elif isinstance(event, Patch):
            state.memory, state.offset_bytes = Memory("argument", event.argument), event.offset_bytes
            state.known[place[1]], state.shifted_by = WORD_MASK, None
        else:
            state.shifted_by = event[2:] if state.shifted_by is None else (state.shifted_by, event[2:])


def next_id(task: Task, ids: Sequence[int], index: int) -> int | None:
    if index + 1 < len(ids):
        return ids[index + 1]
    last = task.chain[index]
    if task.loops_to is not None:
        return ids[task.loops_to]
    return last.next_bd_id if isinstance(last, Bd) else None


def _after_runs(bd: AnyBd, runs: int) -> AnyBd:
    if isinstance(bd, Unreadable):
        return bd
    return bd._replace(first_iteration=(bd.first_iteration + runs) % bd.shape.iteration.size)

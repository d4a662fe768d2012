"""Replays a sequence's events to find what each push moves: the descriptors as they are at that moment."""

from collections.abc import Container, Hashable, Iterator, Sequence
from functools import cached_property
from math import lcm
from typing import NamedTuple

from aiefold.access import Device, Dim, Pattern, TileKind
from aiefold.access.registers import CONTROLLER_MASK, REGISTERS, WORD_BYTES, WORD_MASK, FieldError, split_address
from aiefold.model import bd_registers
from aiefold.model.bd import PLAIN, Bd, Memory, Origin, Unreadable, runs_of
from aiefold.model.bd_ids import assign_ids
from aiefold.model.sequence import (
    AnyChannel,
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

#: The most runs of a chain that are listed one by one. A queue entry holds 256.
MAX_LISTED_RUNS = 4096
_ONE = Pattern()
_ENDLESS_BYTES = 2**48


class Piece(NamedTuple):
    """Part of what a channel moves."""

    #: What the addresses count from, or what stands in for addresses that are not known.
    source: Memory | Unreadable
    offset_bits: int
    #: In bits, in normal form.
    pattern: Pattern
    origin: Origin


def in_elements(piece: Piece, element_bits: int) -> Pattern:
    """For a piece that is made of whole elements."""
    *outer, (run_bits, _) = piece.pattern.dims
    dims = (*(Dim(size, stride // element_bits) for size, stride in outer), Dim(run_bits // element_bits, 1))
    return Pattern(dims, (piece.offset_bits + piece.pattern.offset) // element_bits).normalized()


class Transfer(NamedTuple):
    origin: Origin
    channel: AnyChannel
    #: Each with `first_iteration` as the push finds it.
    chain: Sequence[Bd | Unreadable]
    loops_to: int | None
    runs: int
    token: bool
    #: The id of each descriptor, if the replay was asked for them.
    ids: Sequence[int] = ()

    @property
    def pieces(self) -> list[Piece]:
        chain = self.chain
        if self.loops_to is not None:
            return [*_pieces(chain[: self.loops_to], 1), *_endless(chain[self.loops_to :])]
        return _pieces(chain, self.runs)

    @property
    def length_bytes(self) -> int:
        """A descriptor that cannot be read counts for one."""
        lengths = (each.shape.length * each.shape.element_bits if isinstance(each, Bd) else 8 for each in self.chain)
        return self.runs * sum(lengths) // 8 if self.loops_to is None else _ENDLESS_BYTES

    @property
    def framing(self) -> Hashable:
        """What marks the runs, with what lies between the marks; None where nothing does."""
        readable = [each for each in self.chain if isinstance(each, Bd)]
        if all(each.framing == PLAIN for each in readable):
            return None
        return self.runs, tuple((each.framing, each.shape.length * each.shape.element_bits) for each in readable)


def _pieces(chain: Sequence[Bd | Unreadable], runs: int) -> list[Piece]:
    if len(chain) == 1:
        return _pieces_of(chain[0], 0, runs)
    if runs > MAX_LISTED_RUNS:
        return _too_many(chain, runs)
    return [piece for run in range(runs if chain else 0) for each in chain for piece in _pieces_of(each, run, 1)]


def _pieces_of(descriptor: Bd | Unreadable, skipped: int, runs: int) -> list[Piece]:
    if isinstance(descriptor, Unreadable):
        return [Piece(descriptor._replace(facts=(descriptor.facts, runs)), 0, _ONE, descriptor.origin)]
    origin, memory, offset_bits, shape = descriptor[:4]
    first = (descriptor.first_iteration + skipped) % shape.iteration.size
    if shape.padding:
        return _pieces_of(Unreadable(origin, "it is padded", (*_padded(descriptor), first)), 0, runs)
    if runs > MAX_LISTED_RUNS and len(runs_of(shape, 0, 1)) > 1:
        return _too_many([descriptor], runs)
    return [Piece(memory, offset_bits, pattern, origin) for pattern in runs_of(shape, first, runs)]


def _padded(descriptor: Bd) -> tuple[Hashable, ...]:
    """A padded descriptor's facts in bits, so that MLIR and registers give the same."""
    shape, bits = descriptor.shape, descriptor.shape.element_bits
    pads = reversed(shape.padding)
    loops = []
    for axis, (size, stride) in enumerate(reversed(shape.dims)):
        before, after = next(pads, (0, 0))
        scale = 1 if axis else bits
        if axis == 0 or size > 1 or before or after:
            step = stride if axis == 0 else stride * bits * (size > 1)
            loops.append((size * scale, step, before * scale, after * scale))
    iteration = (shape.iteration.size, shape.iteration.stride * bits)
    return descriptor.memory, descriptor.offset_bits, shape.length * bits, iteration, tuple(loops)


def _too_many(chain: Sequence[Bd | Unreadable], runs: int | None) -> list[Piece]:
    facts = tuple(each[1:] for each in chain)
    return _pieces_of(Unreadable(chain[0].origin, f"it has over {MAX_LISTED_RUNS} runs", facts), 0, runs or 0)


def _endless(cycle: Sequence[Bd | Unreadable]) -> list[Piece]:
    """Two periods, and then a mark that equals another only if that follows a period of the same length."""
    period = lcm(*(each.shape.iteration.size for each in cycle if isinstance(each, Bd)))
    if period > MAX_LISTED_RUNS:
        return _too_many(cycle, None)
    pieces = _pieces(cycle, period)
    bits = sum(piece.pattern.length for piece in pieces)
    return [*pieces, *pieces, *_pieces_of(Unreadable(cycle[0].origin, "its chain never ends", bits), 0, 1)]


class _Words:
    """One descriptor's registers, as far as the sequence has set them."""

    __slots__ = ("known", "memory", "offset_bytes", "origin", "shifted_by", "words")

    def __init__(self, count: int) -> None:
        self.words = [0] * count
        self.known = [0] * count
        self.memory: Memory | None = None
        self.offset_bytes = 0
        self.shifted_by: Hashable = None
        self.origin: Origin = None


class BdWrite(NamedTuple):
    """The sequence writes to a descriptor's registers."""

    origin: Origin
    tile: tuple[int, int]
    bd_id: int
    #: None for a write of words.
    descriptor: Bd | Unreadable | None


Step = Transfer | BdWrite | Event
#: A BD: the column and row of its tile, and its id.
Slot = tuple[int, int, int]


def names_controller(write: Write, device: Device) -> Channel | None:
    """The channel for which this says who gets the tokens, if that is all it does."""
    if write.mask != CONTROLLER_MASK:
        return None
    column, row, offset = split_address(write.address)
    register = REGISTERS[device.kind_of_row(row)].channel_register(offset)
    return Channel(column, row, *register[:2]) if register else None


def is_effect(step: Step, device: Device) -> bool:
    """Whether it is no part of making a transfer or of waiting for one."""
    if isinstance(step, Write):
        return names_controller(step, device) is None
    return not isinstance(step, Transfer | BdWrite | Wait)


def replay(sequence: RuntimeSequence) -> list[Step]:
    """The transfers, among the events that are no part of setting one up."""
    return list(_Replay(sequence, None).run())


def replay_with_ids(sequence: RuntimeSequence, ids: dict[Task, list[int]], watched: Container[Slot] = ()) -> list[Step]:
    """The same, with the ids that each transfer uses and each write to a descriptor.

    Writes to a watched one, which something else may start, are followed by an `Opaque` with what it then holds.
    """
    return list(_Replay(sequence, ids, watched).run())


class _Replay:
    def __init__(
        self, sequence: RuntimeSequence, ids: dict[Task, list[int]] | None, watched: Container[Slot] = ()
    ) -> None:
        self._watched = watched
        self._sequence = sequence
        self._given_ids = ids
        self._kind_of_row = sequence.device.kind_of_row
        self._registers: dict[Slot, _Words] = {}
        #: The descriptors that tasks have set, until a register-level event takes them over.
        self._configured: dict[Slot, tuple[Task, int]] = {}
        self._taken_over: set[Task] = set()
        self._runs_so_far: dict[Task, int] = {}

    @cached_property
    def _ids(self) -> dict[Task, list[int]]:
        """Only a sequence that also works on registers depends on the ids of its tasks."""
        if self._given_ids is not None:
            return self._given_ids
        return assign_ids(self._sequence) if any(map(self._touches_descriptors, self._sequence.events)) else {}

    def _touches_descriptors(self, event: Event) -> bool:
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
        text = f"a write to BD {slot[2]} of tile {slot[:2]}"
        return Opaque(origin, slot, held and held[1:], text, is_passed_over=True)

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

    def _push(self, push: Push) -> Transfer:
        origin, channel, first, runs, token, _ = push
        if isinstance(first, Task):
            last = first.chain[-1] if first.chain else None
            following = last.next_bd_id if isinstance(last, Bd) else None
            goes_on = following is not None and first.loops_to is None
            if goes_on and first not in self._ids:
                unknown = Unreadable(origin, "its chain goes on in a descriptor that is not its own", following)
                return Transfer(origin, channel, (*first.chain, unknown), None, runs, token)
            if first not in self._taken_over and not goes_on:
                ids = (self._given_ids or {}).get(first, ())
                return Transfer(origin, channel, self._advance(first, runs), first.loops_to, runs, token, ids)
            first = self._ids[first][0]
        assert isinstance(channel, Channel)
        chain, loops_to = self._chain(channel, first, runs, origin)
        ids = [each.bd_id or 0 for each in chain if isinstance(each, Bd) and self._given_ids is not None]
        return Transfer(origin, channel, chain, loops_to, runs, token, tuple(ids))

    def _advance(self, task: Task, runs: int) -> Sequence[Bd | Unreadable]:
        """The iteration counter lives in the descriptor, so a second start goes on where the first ended."""
        done = self._runs_so_far.get(task, 0)
        self._runs_so_far[task] = done + runs
        return [_after_runs(each, done) for each in task.chain] if done else task.chain

    def _chain(
        self, channel: Channel, bd_id: int | None, runs: int, origin: Origin
    ) -> tuple[list[Bd | Unreadable], int | None]:
        kind = self._kind_of_row(channel.row)
        counter = REGISTERS[kind].descriptor.fields["iteration_current"]
        chain: list[Bd | Unreadable] = []
        seen: dict[int, int] = {}
        while bd_id is not None and bd_id not in seen:
            seen[bd_id] = len(chain)
            descriptor = self._contents((*channel.tile, bd_id), origin)
            if descriptor is None:
                return chain, None  # The channel stops at a descriptor that is not valid.
            chain.append(descriptor)
            if isinstance(descriptor, Unreadable):
                return chain, None
            if (turns := descriptor.shape.iteration.size) > 1:
                moved = (descriptor.first_iteration + runs) % turns ^ descriptor.first_iteration
                self._state(*channel.tile, bd_id).words[counter.word] ^= moved << counter.low
            bd_id = descriptor.next_bd_id
        return chain, None if bd_id is None else seen[bd_id]

    def _contents(self, slot: Slot, origin: Origin) -> Bd | Unreadable | None:
        state, bd_id = self._state(*slot), slot[2]
        if min(state.known) != WORD_MASK:
            facts = (bd_id, *state.words, *state.known, state.memory, state.offset_bytes)
            return Unreadable(origin, f"the sequence does not set all of BD {bd_id}", facts)
        descriptor = bd_registers.decode(state.words, slot[:2], self._sequence.device, state.origin)
        if descriptor is None:
            return None
        memory, offset_bits = descriptor.memory, descriptor.offset_bits
        if state.memory is not None:
            memory, offset_bits = state.memory, (state.offset_bytes & -WORD_BYTES) * 8
        if state.shifted_by is not None:
            memory = memory._replace(shifted_by=state.shifted_by)
        return Bd(state.origin, memory, offset_bits, *descriptor[3:6], bd_id, descriptor.next_bd_id)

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
        descriptor = _after_runs(task.chain[index], self._runs_so_far.get(task, 0))
        if isinstance(descriptor, Unreadable):
            return state
        try:
            words = bd_registers.encode(descriptor, self._sequence.device, kind, next_id(task, self._ids[task], index))
        except FieldError:
            state.memory = Memory("address", descriptor[1:])  # Stays unknown, and equals only its like.
            return state
        state.words, state.known, state.origin = words, [WORD_MASK] * layout.words, descriptor.origin
        state.memory, state.offset_bytes = descriptor.memory, descriptor.offset_bits // 8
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


def _after_runs(descriptor: Bd | Unreadable, runs: int) -> Bd | Unreadable:
    if isinstance(descriptor, Unreadable):
        return descriptor
    return descriptor._replace(first_iteration=(descriptor.first_iteration + runs) % descriptor.shape.iteration.size)

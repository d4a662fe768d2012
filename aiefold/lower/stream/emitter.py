"""Lowers a sequence to the instructions that aiecc makes of it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from aiefold.access import WORD_BITS, Pattern, TileKind
from aiefold.access.registers import REGISTERS, WORD_BYTES, FieldError, address_of
from aiefold.analysis.verify.addresses import unallocated
from aiefold.dialect_ext.op_names import op_of
from aiefold.errors import AiefoldError
from aiefold.lower.stream import codec, container
from aiefold.model import bd_registers
from aiefold.model.bd import ONCE, Bd, Shape, Unreadable
from aiefold.model.bd_ids import assign_ids
from aiefold.model.bd_splitting import split_oversized
from aiefold.model.queues import Tokens, match_tokens
from aiefold.model.replay import controller_write, next_id
from aiefold.model.sequence import (
    MM2S,
    AnyChannel,
    BlockWrite,
    Channel,
    Configure,
    Event,
    Instruction,
    Opaque,
    Other,
    Patch,
    Push,
    Release,
    RuntimeSequence,
    Task,
    UpdateRegister,
    Wait,
    Write,
)


def emit_stream(sequence: RuntimeSequence, flow: str | None = None) -> bytes:
    flow = flow or sequence.flow or container.XCLBIN
    container.check_flow(flow)
    sequence = split_oversized(sequence)
    lowering = _Lowering(sequence)
    body: list[int] = []
    count = 0
    for index, event in enumerate(sequence.events):
        try:
            for instruction in lowering.of(index, event):
                if isinstance(instruction, Patch) and (added := container.added_to_patch(instruction.argument, flow)):
                    instruction = instruction._replace(offset_bytes=instruction.offset_bytes + added)
                words = codec.encode(instruction)
                if index in sequence.exact_words:
                    words = _if_still_true(sequence.exact_words[index], words)
                body += words
                count += 1
        except FieldError as error:
            raise AiefoldError(f"cannot emit this {op_of(event)}: {error}", sequence.locate(event.origin)) from None
    return container.pack(sequence.header or container.header_of(sequence.device), count, body)


def _if_still_true(exact: tuple[int, ...], plain: tuple[int, ...]) -> tuple[int, ...]:
    """The words as a stream had them, unless the op has been edited since."""
    with suppress(codec.MalformedError):
        if exact and codec.length_at(exact, 0) == len(exact) and codec.encode(codec.decode(exact, None)) == plain:
            return exact
    return plain


class _Lowering:
    def __init__(self, sequence: RuntimeSequence) -> None:
        self._sequence = sequence
        self._device = sequence.device
        self._ids = assign_ids(sequence)
        #: Which task each BD was last set for.
        self._owners: dict[tuple[int, int, int], Task] = {}
        self._checked: dict[AnyChannel, tuple[Channel, TileKind]] = {}

    @cached_property
    def _tokens(self) -> Tokens:
        return match_tokens(self._sequence.events)

    def of(self, index: int, event: Event) -> Iterator[Instruction]:
        if isinstance(event, Configure):
            yield from self._configure(event.task)
        elif isinstance(event, Push):
            yield from self._push(event)
        elif isinstance(event, Wait):
            if event.for_task and self._tokens.taken[index][0].task is None:
                raise FieldError(
                    f"it waits for ever: no task that is started on {event.channel} has issue_token = true"
                )
            if not isinstance(event.channel, Channel):
                raise FieldError(unallocated(event.channel))
            yield event
        elif not isinstance(event, Release | Opaque):
            if isinstance(event, Other) and not _is_one_instruction(event.words):
                raise FieldError("these words are not one instruction")
            yield event

    def _channel(self, channel: AnyChannel) -> tuple[Channel, TileKind]:
        if channel not in self._checked:
            if not isinstance(channel, Channel):
                raise FieldError(unallocated(channel))
            device, kind = self._device, self._device.kind_of_row(channel.row)
            if not (0 <= channel.column < device.columns and 0 <= channel.row < device.rows):
                raise FieldError(f"{device.name} has no tile {channel.tile}")
            if channel.direction not in (0, 1) or not 0 <= channel.number < REGISTERS[kind].channels_per_direction:
                raise FieldError(
                    f"a {kind.value} tile has no channel {channel.number} in direction {channel.direction}"
                )
            self._checked[channel] = channel, kind
        return self._checked[channel]

    def _configure(self, task: Task) -> Iterator[Instruction]:
        channel, kind = self._channel(task.channel)
        ids = self._ids[task]
        noun, place = op_of(Configure(task.origin, task)), self._sequence.locate
        for index, bd in enumerate(task.chain):
            if isinstance(bd, Unreadable) or bd.memory.kind == "unknown":
                why = bd.why if isinstance(bd, Unreadable) else bd.memory.which
                raise AiefoldError(f"cannot emit this {noun}: {why}", place(bd.origin))
            self._owners[channel.column, channel.row, ids[index]] = task
            try:
                yield from self._bd(bd, task, channel, kind, ids[index], next_id(task, ids, index))
            except FieldError as error:
                raise AiefoldError(f"cannot emit this {noun}: {error}", place(bd.origin)) from None

    def _bd(
        self, bd: Bd, task: Task, channel: Channel, kind: TileKind, bd_id: int, following: int | None
    ) -> Iterator[Instruction]:
        origin, memory, offset_bits = bd.origin, bd.memory, bd.offset_bits
        registers = REGISTERS[kind]
        field = registers.descriptor.fields["address"]
        words = bd_registers.encode(bd, self._device, kind, following)
        if bd.shape.padding:
            _check_padding(bd.shape, channel)
        start = address_of(channel.column, channel.row, registers.descriptor_at(bd_id))
        address_register = start + field.word * WORD_BYTES
        offset_words = bd_registers.in_words(offset_bits, 1, "the offset")
        # mlir-aie first writes a task's own offset into the address, which what follows then replaces.
        placeholder = 0 if task.is_memcpy else (offset_bits - bd.base_bits) // 8
        placeholder //= WORD_BYTES if kind is TileKind.CORE else 1
        words[field.word] |= (placeholder if placeholder <= field.most else 0) << field.low
        yield BlockWrite(origin, start, tuple(words))
        if kind is not TileKind.SHIM:
            address = bd_registers.address_field(bd, channel.tile, self._device)
            placed = registers.descriptor.pack({"address": address})[field.word]
            yield Write(origin, address_register, placed, field.most << field.low)
        elif memory.kind == "argument" and isinstance(memory.which, int):
            yield Patch(origin, address_register, memory.which, offset_words * WORD_BYTES)
        else:
            raise FieldError(f"a shim's task can move only the sequence's arguments, and this is {memory}")
        if isinstance(memory.shifted_by, tuple):
            yield UpdateRegister(origin, address_register, *memory.shifted_by)

    def _push(self, push: Push) -> Iterator[Instruction]:
        origin, _, first, runs, token, _ = push
        channel, kind = self._channel(push.channel)
        registers = REGISTERS[kind]
        if isinstance(first, Task):
            ids = self._ids[first]
            if not ids:
                raise FieldError("this task has no descriptor")
            for bd_id in ids:
                if self._owners[channel.column, channel.row, bd_id] is not first:
                    raise FieldError(f"this task's BD {bd_id} has since been set for another transfer")
            first = ids[0]
        if runs > (most := self._device.dmas[kind].runs_per_push):
            raise FieldError(f"it runs {runs} times, and one push can run {most}")
        control = address_of(channel.column, channel.row, registers.control_at(channel.direction, channel.number))
        if write := controller_write(push, self._device):
            yield write
        [entry] = registers.queue.pack({"bd_id": first, "repeat_count": runs - 1, "issue_token": token})
        yield Write(origin, control + WORD_BYTES, entry)


def _check_padding(shape: Shape, channel: Channel) -> None:
    """Refuses where mlir-aie makes no BD of a padded task, or one that pads otherwise than the task says."""
    if channel.direction != MM2S:
        raise FieldError("only a channel that sends can pad")
    if any(shape.padding[-1]) and shape.element_bits != WORD_BITS:
        fault = f"counts the innermost padding in words, and not in these {shape.element_bits}-bit elements"
    elif any(map(any, shape.padding[:-2])):
        fault = "leaves out the third dimension's size, without which that cannot be padded"
    elif all(dim == ONCE for dim in shape.dims[:-1]) and all(dim.stride == 1 for dim in shape.dims[-1:]):
        fault = "leaves out the size of a single run, without which that cannot be padded"
    elif shape.length != Pattern(shape.dims).length:
        fault = "refuses a length that counts the padding"
    else:
        return
    raise FieldError(f"in a task, mlir-aie {fault}; pad in a static DMA or an ObjectFifo")


def _is_one_instruction(words: tuple[int, ...]) -> bool:
    try:
        return bool(words) and codec.length_at(words, 0) == len(words) and isinstance(codec.decode(words, None), Other)
    except codec.MalformedError:
        return False

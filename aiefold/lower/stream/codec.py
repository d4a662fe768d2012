"""One instruction as words, and back."""

from collections.abc import Sequence

from aiefold.access.registers import WORD_BITS, WORD_BYTES, WORD_MASK, FieldError, split_address
from aiefold.model.sequence import (
    BlockWrite,
    Channel,
    CreateScratchpad,
    Instruction,
    LoadPdi,
    Other,
    Patch,
    Poll,
    Preempt,
    UpdateRegister,
    Wait,
    Write,
)

WRITE, BLOCK_WRITE, MASKED_WRITE, POLL, NO_OP, PREEMPT, BUSY_POLL, LOAD_PDI = 0, 1, 3, 4, 5, 6, 7, 8
CREATE_SCRATCHPAD, UPDATE_REGISTER = 0x0A, 0x0C
#: From here on, every instruction has its size in word 1.
WAIT, PATCH = 0x80, 0x81

#: The words of each instruction that does not state its size.
_FIXED_WORDS = {NO_OP: 1, PREEMPT: 1, LOAD_PDI: 4, CREATE_SCRATCHPAD: 4, UPDATE_REGISTER: 3}
#: For the others, which word has the size, and the sizes in bytes that exist. aie-rt pads where mlir-aie does not.
_SIZED: dict[int, tuple[int, Sequence[int]]] = {
    WRITE: (5, (24,)),
    BLOCK_WRITE: (3, range(16, 2**32, WORD_BYTES)),
    MASKED_WRITE: (6, (28, 32)),
    POLL: (6, (28, 32)),
    BUSY_POLL: (6, (28, 32)),
    WAIT: (1, (16,)),
    PATCH: (1, (48,)),
}
_ANY_CUSTOM = (1, range(8, 2**32, WORD_BYTES))


class MalformedError(Exception):
    pass


def encode(instruction: Instruction) -> tuple[int, ...]:
    """Raises FieldError for what does not fit."""
    match instruction:
        case Write(_, address, value, None):
            return WRITE, 0, address, 0, value, 24
        case Write(_, address, value, int(mask)):
            return MASKED_WRITE, 0, address, 0, value, mask, 28
        case BlockWrite(_, address, words, names_tile):
            tile = _bytes(*split_address(address)[:2]) if names_tile else 0
            return BLOCK_WRITE, tile, address, (4 + len(words)) * WORD_BYTES, *words
        case Patch(_, address, argument, offset):
            return PATCH, 48, 0, 0, 0, 0, address, 0, argument, 0, *_halves(offset)
        case Wait(_, Channel(column, row, direction, number), columns, rows):
            return WAIT, 16, _bytes(direction, row, column), _bytes(0, rows, columns, number)
        case Poll(_, address, value, mask):
            return POLL, 0, address, 0, value, mask, 28
        case Preempt(_, level):
            return (_bytes(PREEMPT, level),)
        case LoadPdi(_, pdi_id, size_bytes, address):
            if pdi_id is None:
                raise FieldError("aiecc has not yet given this device's PDI its id")
            return _bytes(LOAD_PDI, 0, pdi_id & 0xFF, pdi_id >> 8), _word(size_bytes), *_halves(address)
        case CreateScratchpad(_, usage, size_bytes):
            return _bytes(CREATE_SCRATCHPAD, usage), _word(size_bytes), 0, 0
        case UpdateRegister(_, address, entry, function, argument):
            return _bytes(UPDATE_REGISTER, entry, function), _word(argument), address
        case Other(_, words):
            return words
    raise AssertionError(instruction)


def _bytes(*values: int) -> int:
    try:
        return int.from_bytes(bytes(values), "little")
    except ValueError:
        raise FieldError(f"each of {', '.join(map(str, values))} must fit in a byte of the instruction") from None


def _word(value: int) -> int:
    if not 0 <= value <= WORD_MASK:
        raise FieldError(f"{value} must fit in an unsigned word of the instruction")
    return value


def _halves(value: int) -> tuple[int, int]:
    if not 0 <= value < 2**64:
        raise FieldError(f"the offset is {value} bytes, which 64 bits do not hold")
    return value & WORD_MASK, value >> WORD_BITS


def length_at(words: Sequence[int], at: int) -> int:
    """How many words the instruction that starts here has. Raises MalformedError unless they are all there."""
    opcode, left = words[at] & 0xFF, len(words) - at
    if opcode in _FIXED_WORDS:
        length = _FIXED_WORDS[opcode]
    elif opcode in _SIZED or opcode >= WAIT:
        size_word, sizes = _SIZED.get(opcode, _ANY_CUSTOM)
        if size_word >= left:
            raise MalformedError(f"the stream ends inside an instruction of opcode {opcode:#04x}")
        if (size := words[at + size_word]) not in sizes:
            expected = (
                f"a multiple of 4 from {sizes[0]} up" if isinstance(sizes, range) else " or ".join(map(str, sizes))
            )
            raise MalformedError(
                f"an instruction of opcode {opcode:#04x} gives its size as {size} bytes, not {expected}"
            )
        length = size // WORD_BYTES
    else:
        raise MalformedError(f"unknown opcode {opcode:#04x}")
    if length > left:
        raise MalformedError(
            f"the stream ends {left * WORD_BYTES} bytes into an instruction of {length * WORD_BYTES} bytes"
        )
    return length


def decode(words: tuple[int, ...], origin: object) -> Instruction:
    """From exactly the words of one instruction."""
    opcode, second, third, fourth = words[0].to_bytes(WORD_BYTES, "little")
    if opcode in (WRITE, MASKED_WRITE, POLL, BUSY_POLL) and words[3]:
        raise MalformedError(f"the address {words[3] << WORD_BITS | words[2]:#x} is outside every tile")
    if opcode == WRITE:
        return Write(origin, words[2], words[4])
    if opcode == BLOCK_WRITE:
        return BlockWrite(origin, words[2], words[4:], 0 != words[1] == _bytes(*split_address(words[2])[:2]))
    if opcode == PATCH:
        return Patch(origin, words[6], words[8], words[11] << WORD_BITS | words[10])
    if opcode == WAIT:
        direction, row, column, _ = words[2].to_bytes(WORD_BYTES, "little")
        _, rows, columns, number = words[3].to_bytes(WORD_BYTES, "little")
        if direction > 1:
            raise MalformedError(f"a wait has the direction {direction}, which is neither S2MM nor MM2S")
        return Wait(origin, Channel(column, row, direction, number), columns, rows)
    if opcode in (MASKED_WRITE, POLL, BUSY_POLL):
        return (Write if opcode == MASKED_WRITE else Poll)(origin, words[2], words[4], words[5])
    if opcode == PREEMPT:
        return Preempt(origin, second)
    if opcode == LOAD_PDI:
        return LoadPdi(origin, fourth << 8 | third, words[1], words[3] << WORD_BITS | words[2])
    if opcode == CREATE_SCRATCHPAD:
        return CreateScratchpad(origin, second, words[1])
    if opcode == UPDATE_REGISTER:
        return UpdateRegister(origin, words[2], second, third, words[1])
    return Other(origin, words)

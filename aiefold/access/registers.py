"""The DMA registers of each tile kind. AIE2 (npu1, xcve) and AIE2P (npu2) have the same.

This one table serves the encoder, the decoder and the limits in `devices`.
"""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple

WORD_BITS = 32
WORD_BYTES = 4
WORD_MASK = 2**WORD_BITS - 1
DESCRIPTOR_SPACING_BYTES = 0x20
CORE_CONTROL = 0x32000
#: In a channel's control register, and in a core's.
RESET_BIT = 0b10
#: In a channel's control register: out of order, compression, and finishing at the end of a packet.
CHANNEL_MODE_BITS = 0x30018
#: In a channel's control register: who gets its tokens.
CONTROLLER_SHIFT, CONTROLLER_MASK = 8, 0x1F00
#: In a channel's status register: set while its queue is full.
QUEUE_FULL_BIT = 1 << 22
LOCK_MOST = 63
#: A mem tile's DMA sees the memory of its west neighbour, its own and its east neighbour's, in a row.
MEM_TILE_BYTES = 0x80000


class TileKind(Enum):
    SHIM = "shim"
    MEM = "mem"
    CORE = "core"


class Field(NamedTuple):
    word: int
    high: int
    low: int

    @property
    def most(self) -> int:
        return (1 << self.high - self.low + 1) - 1

    def of(self, words: Sequence[int]) -> int:
        return words[self.word] >> self.low & self.most


# Each field's word, high bit and low bit in a shim, a mem tile and a core tile. The names are those of
# `aiex.npu.writebd`. A stride is a step in words, less one; a size is a wrap, and 0 never wraps.
_DESCRIPTOR = {
    "buffer_length": ((0, 31, 0), (0, 16, 0), (0, 13, 0)),
    # In bytes on a shim, and otherwise in words.
    "address": ((1, 31, 0), (1, 18, 0), (0, 27, 14)),
    "address_high": ((2, 15, 0), None, None),
    "enable_packet": ((2, 30, 30), (0, 31, 31), (1, 30, 30)),
    "packet_id": ((2, 23, 19), (0, 27, 23), (1, 23, 19)),
    "packet_type": ((2, 18, 16), (0, 30, 28), (1, 18, 16)),
    "out_of_order_id": ((2, 29, 24), (0, 22, 17), (1, 29, 24)),
    "d0_stride": ((3, 19, 0), (2, 16, 0), (2, 12, 0)),
    "d0_size": ((3, 29, 20), (2, 26, 17), (3, 20, 13)),
    "d1_stride": ((4, 19, 0), (3, 16, 0), (2, 25, 13)),
    "d1_size": ((4, 29, 20), (3, 26, 17), (3, 28, 21)),
    "d2_stride": ((5, 19, 0), (4, 16, 0), (3, 12, 0)),
    "d2_size": (None, (4, 26, 17), None),
    "d3_stride": (None, (5, 16, 0), None),
    "iteration_stride": ((6, 19, 0), (6, 16, 0), (4, 12, 0)),
    "iteration_size": ((6, 25, 20), (6, 22, 17), (4, 18, 13)),
    "iteration_current": ((6, 31, 26), (6, 28, 23), (4, 24, 19)),
    "next_bd": ((7, 30, 27), (1, 25, 20), (5, 30, 27)),
    "use_next_bd": ((7, 26, 26), (1, 19, 19), (5, 26, 26)),
    "valid_bd": ((7, 25, 25), (7, 31, 31), (5, 25, 25)),
    "lock_acq_enable": ((7, 12, 12), (7, 15, 15), (5, 12, 12)),
    "lock_acq_val": ((7, 11, 5), (7, 14, 8), (5, 11, 5)),
    "lock_acq_id": ((7, 3, 0), (7, 7, 0), (5, 3, 0)),
    "lock_rel_val": ((7, 24, 18), (7, 30, 24), (5, 24, 18)),
    "lock_rel_id": ((7, 16, 13), (7, 23, 16), (5, 16, 13)),
    "suppress_tlast": ((7, 31, 31), (2, 31, 31), (5, 31, 31)),
    "compression": (None, (4, 31, 31), (1, 31, 31)),
    "d0_zero_before": (None, (1, 31, 26), None),
    "d1_zero_before": (None, (3, 31, 27), None),
    "d2_zero_before": (None, (4, 30, 27), None),
    "d0_zero_after": (None, (5, 22, 17), None),
    "d1_zero_after": (None, (5, 27, 23), None),
    "d2_zero_after": (None, (5, 31, 28), None),
    "secure": ((3, 30, 30), None, None),
    "burst": ((4, 31, 30), None, None),
    "smid": ((5, 31, 28), None, None),
    "axcache": ((5, 27, 24), None, None),
    "qos": ((5, 23, 20), None, None),
}
_QUEUE = {
    "bd_id": ((0, 3, 0), (0, 5, 0), (0, 3, 0)),
    "repeat_count": ((0, 23, 16),) * 3,
    "issue_token": ((0, 31, 31),) * 3,
}


class FieldError(ValueError):
    """A value does not fit its field."""


class RegisterLayout(NamedTuple):
    """The fields of a descriptor, or of a queue register."""

    kind: TileKind
    words: int
    fields: Mapping[str, Field]

    def pack(self, values: Mapping[str, int]) -> tuple[int, ...]:
        words = [0] * self.words
        for name, value in values.items():
            if value:
                field = self.fields.get(name)
                if field is None:
                    raise FieldError(f"{name} is {value}, but a {self.kind.value} tile has no such field")
                if not 0 <= value <= field.most:
                    raise FieldError(f"{name} is {value}, but a {self.kind.value} tile's field holds 0 to {field.most}")
                words[field.word] |= value << field.low
        return tuple(words)

    def unpack(self, words: Sequence[int]) -> dict[str, int]:
        return {name: field.of(words) for name, field in self.fields.items()}


class Registers(NamedTuple):
    """Where a tile's DMA registers are, as byte offsets in the tile."""

    descriptor: RegisterLayout
    queue: RegisterLayout
    first_descriptor: int
    descriptors: int
    #: The control register of S2MM 0. Each channel has it and then its queue; the MM2S ones follow.
    first_channel: int
    channels_per_direction: int
    first_lock: int
    locks: int
    #: The status registers of S2MM 0 and of MM2S 0.
    first_status: tuple[int, int]
    #: The registers of the stream switch that make routes.
    switch: range
    memory_bytes: int

    def descriptor_at(self, bd_id: int) -> int:
        return self.first_descriptor + bd_id * DESCRIPTOR_SPACING_BYTES

    def control_at(self, direction: int, index: int) -> int:
        return self.first_channel + (direction * self.channels_per_direction + index) * 2 * WORD_BYTES

    def queue_at(self, direction: int, index: int) -> int:
        return self.control_at(direction, index) + WORD_BYTES

    def lock_at(self, lock_id: int) -> int:
        return self.first_lock + lock_id * 0x10

    def lock_register(self, offset: int) -> int | None:
        """The lock whose value an offset is, if it is one."""
        number, within = divmod(offset - self.first_lock, 0x10)
        return number if 0 <= number < self.locks and not within else None

    def status_register(self, offset: int) -> tuple[int, int] | None:
        """The direction and channel whose status an offset is, if it is one."""
        for direction, first in enumerate(self.first_status):
            if 0 <= (number := (offset - first) // WORD_BYTES) < self.channels_per_direction:
                return direction, number
        return None

    def descriptor_word(self, offset: int) -> tuple[int, int] | None:
        """The BD id and word that an offset is, if it is one."""
        bd_id, within = divmod(offset - self.first_descriptor, DESCRIPTOR_SPACING_BYTES)
        word = within // WORD_BYTES
        return (bd_id, word) if 0 <= bd_id < self.descriptors and word < self.descriptor.words else None

    def channel_register(self, offset: int) -> tuple[int, int, bool] | None:
        """The direction and channel that an offset belongs to, and whether it is the queue."""
        number, within = divmod(offset - self.first_channel, 2 * WORD_BYTES)
        if not 0 <= number < 2 * self.channels_per_direction:
            return None
        return (*divmod(number, self.channels_per_direction), within >= WORD_BYTES)


def _registers(kind: TileKind, descriptor_words: int, *places: Any) -> Registers:
    column = list(TileKind).index(kind)
    descriptor, queue = (
        {name: Field(*place) for name, places_ in table.items() if (place := places_[column])}
        for table in (_DESCRIPTOR, _QUEUE)
    )
    return Registers(RegisterLayout(kind, descriptor_words, descriptor), RegisterLayout(kind, 1, queue), *places)


_SWITCH, _MEM_SWITCH = range(0x3F000, 0x3F400), range(0xB0000, 0xB0400)
REGISTERS = {
    TileKind.SHIM: _registers(TileKind.SHIM, 8, 0x1D000, 16, 0x1D200, 2, 0x14000, 16, (0x1D220, 0x1D228), _SWITCH, 0),
    TileKind.MEM: _registers(
        TileKind.MEM, 8, 0xA0000, 48, 0xA0600, 6, 0xC0000, 64, (0xA0660, 0xA0680), _MEM_SWITCH, MEM_TILE_BYTES
    ),
    TileKind.CORE: _registers(
        TileKind.CORE, 6, 0x1D000, 16, 0x1DE00, 2, 0x1F000, 16, (0x1DF00, 0x1DF10), _SWITCH, 0x10000
    ),
}

TILE_BYTES = 1 << 20
MAX_COLUMNS, MAX_ROWS = 128, 32


def address_of(column: int, row: int, offset: int) -> int:
    if not (0 <= column < MAX_COLUMNS and 0 <= row < MAX_ROWS and 0 <= offset < TILE_BYTES):
        raise FieldError(f"no register address has column {column}, row {row} and offset {offset:#x}")
    return column << 25 | row << 20 | offset


def split_address(address: int) -> tuple[int, int, int]:
    """The column, the row and the offset in that tile."""
    return address >> 25, address >> 20 & MAX_ROWS - 1, address & TILE_BYTES - 1


def lock_address(tile: tuple[int, int], kind: TileKind, number: int, value: int) -> int:
    """Where to write, to set a lock to this value."""
    registers = REGISTERS[kind]
    if not (0 <= number < registers.locks and 0 <= value <= LOCK_MOST):
        raise FieldError(f"lock {number} is set to {value}; the tile has {registers.locks} that hold 0 to {LOCK_MOST}")
    return address_of(*tile, registers.lock_at(number))

"""The devices and the limits of their DMAs. Every hardware limit stands here, once."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

WORD_BITS = 32


class TileKind(Enum):
    SHIM = "shim"
    MEM = "mem"
    CORE = "core"


class DmaLimits(NamedTuple):
    """The largest value that each field of one tile kind's DMA holds."""

    length_words: int
    step_words: int
    #: Turns of a dimension (words, for the innermost). The outermost has no such field:
    #: the length ends it.
    wrap: int
    dimensions: int
    descriptors: int
    channels_per_direction: int
    iterations: int = 64
    runs_per_push: int = 256
    queue_depth: int = 4

    def holds_length(self, elements: int, element_bits: int) -> bool:
        return elements * element_bits <= self.length_words * WORD_BITS


# AIE2 (npu1, xcve) and AIE2P (npu2) have the same descriptor registers.
_AIE2_DMAS = {
    TileKind.SHIM: DmaLimits(
        length_words=2**32 - 1,
        step_words=2**20,
        wrap=1023,
        dimensions=3,
        descriptors=16,
        channels_per_direction=2,
    ),
    TileKind.MEM: DmaLimits(
        length_words=2**17 - 1,
        step_words=2**17,
        wrap=1023,
        dimensions=4,
        descriptors=48,
        channels_per_direction=6,
    ),
    TileKind.CORE: DmaLimits(
        length_words=2**14 - 1,
        step_words=2**13,
        wrap=255,
        dimensions=3,
        descriptors=16,
        channels_per_direction=2,
    ),
}


class Device(NamedTuple):
    """A tile array: one row of shim tiles, then the mem tile rows, then the cores."""

    name: str
    columns: int
    rows: int
    mem_tile_rows: int = 1
    dmas: Mapping[TileKind, DmaLimits] = _AIE2_DMAS

    def kind_of_row(self, row: int) -> TileKind:
        if row == 0:
            return TileKind.SHIM
        return TileKind.MEM if row <= self.mem_tile_rows else TileKind.CORE


DEVICES = {
    device.name: device
    for device in (
        Device("npu1", columns=4, rows=6),
        *(Device(f"npu1_{count}col", columns=count, rows=6) for count in range(1, 5)),
        Device("npu2", columns=8, rows=6),
        *(Device(f"npu2_{count}col", columns=count, rows=6) for count in range(1, 8)),
        Device("xcve2302", columns=17, rows=4),
        Device("xcve2802", columns=38, rows=11, mem_tile_rows=2),
    )
}

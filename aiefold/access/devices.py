"""The devices and the limits of their DMAs. The limits follow from the widths of the register fields."""

from collections.abc import Mapping
from typing import NamedTuple

from aiefold.access.registers import REGISTERS, WORD_BITS, Registers, TileKind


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
    iterations: int
    runs_per_push: int
    queue_depth: int = 4

    def holds_length(self, elements: int, element_bits: int) -> bool:
        return elements * element_bits <= self.length_words * WORD_BITS


def _limits(registers: Registers) -> DmaLimits:
    fields = registers.descriptor.fields
    return DmaLimits(
        length_words=fields["buffer_length"].most,
        step_words=fields["d0_stride"].most + 1,
        wrap=fields["d0_size"].most,
        dimensions=4 if "d3_stride" in fields else 3,
        descriptors=registers.descriptors,
        channels_per_direction=registers.channels_per_direction,
        iterations=fields["iteration_size"].most + 1,
        runs_per_push=registers.queue.fields["repeat_count"].most + 1,
    )


class TileResources(NamedTuple):
    memory_bytes: int
    banks: int
    #: S2MM, then MM2S.
    channels: tuple[int, int]
    descriptors: int
    locks: int
    #: Of a buffer's address.
    alignment_bytes: int


_AIE2_DMAS = {kind: _limits(registers) for kind, registers in REGISTERS.items()}
DEFAULT_STACK_BYTES = 1024
#: The streams between two switches, by the way that they go. A mem tile's switch has none to the east or west.
STREAMS_NORTH, STREAMS_SOUTH, STREAMS_EAST_OR_WEST = 6, 4, 4
_ALIGNMENT_BYTES = {TileKind.SHIM: 4, TileKind.MEM: 4, TileKind.CORE: 32}
_BANKS = {TileKind.SHIM: 0, TileKind.MEM: 8, TileKind.CORE: 4}
_AIE2_RESOURCES = {
    kind: TileResources(
        each.memory_bytes,
        _BANKS[kind],
        (each.channels_per_direction,) * 2,
        each.descriptors,
        each.locks,
        _ALIGNMENT_BYTES[kind],
    )
    for kind, each in REGISTERS.items()
}
# Its banks are not published. Each channel of a mem tile has 16 BDs of its own.
_AIE4_RESOURCES = {
    TileKind.SHIM: TileResources(0, 0, (2, 4), 32, 32, 4),
    TileKind.MEM: TileResources(0x300000, 1, (8, 10), 16 * 18, 64, 4),
    TileKind.CORE: TileResources(0x20000, 1, (2, 1), 16, 16, 32),
}
# Nor are the widths of its fields, for which AIE2's stand in.
_AIE4_DMAS = {
    kind: _AIE2_DMAS[kind]._replace(
        descriptors=each.descriptors, channels_per_direction=max(each.channels), runs_per_push=4096
    )
    for kind, each in _AIE4_RESOURCES.items()
}
#: By row. A taller array numbers its rows instead.
_CONTROLLER_IDS = (15, 26, 27, 29, 30, 31)


class Device(NamedTuple):
    """A tile array: one row of shim tiles, then the mem tile rows, then the cores."""

    name: str
    columns: int
    rows: int
    mem_tile_rows: int = 1
    dmas: Mapping[TileKind, DmaLimits] = _AIE2_DMAS
    resources: Mapping[TileKind, TileResources] = _AIE2_RESOURCES
    #: Whether `REGISTERS` are its own. If not, its designs are checked and run, but not rewritten or emitted.
    has_registers: bool = True
    #: Whether a core reaches its neighbours' memory.
    shares_memory: bool = True

    @property
    def is_aie2p(self) -> bool:
        return self.name.startswith("npu2")

    @property
    def burst_bytes(self) -> tuple[int, ...]:
        """A shim's burst lengths, by their code in a descriptor."""
        return (64, 128, 256, 512) if self.is_aie2p else (64, 128, 256)

    def default_controller_id(self, row: int) -> int:
        """The packet id that aiecc gives the tokens of a tile that states none."""
        return _CONTROLLER_IDS[row] if self.rows <= len(_CONTROLLER_IDS) else row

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
        *(
            Device(name, columns, 6, 1, _AIE4_DMAS, _AIE4_RESOURCES, has_registers=False, shares_memory=False)
            for name, columns in (("npu3", 3), ("npu3_1col", 1), ("npu3_2col", 2))
        ),
    )
}

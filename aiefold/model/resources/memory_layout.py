"""The addresses that mlir-aie 1.3 to 1.4.3 give the buffers of a tile: round the banks, or failing that end to end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from aiefold.access.devices import TileResources
from aiefold.model.bd import Origin

BY_BANKS, END_TO_END = "bank-aware", "basic-sequential"


class MemoryBlock(NamedTuple):
    """A buffer, an object or the stack."""

    origin: Origin
    name: str
    size_bytes: int
    address: int | None = None
    bank: int | None = None
    is_aligned: bool = True

    @property
    def end(self) -> int:
        return (self.address or 0) + self.size_bytes


class LayoutFault(NamedTuple):
    block: MemoryBlock
    why: str


def misfit(blocks: Sequence[MemoryBlock], limits: TileResources, scheme: str | None = None) -> LayoutFault | None:
    """None if the allocator succeeds."""
    placed, failure = _laid_out(blocks, limits, scheme)
    return failure or conflict(placed, limits)


def largest_gap(blocks: Sequence[MemoryBlock], limits: TileResources, scheme: str | None = None) -> int:
    """In bytes, among blocks that fit. The linker puts the kernels' static data there."""
    placed = sorted(_laid_out(blocks, limits, scheme)[0], key=_urgency)
    starts = [*(each.address or 0 for each in placed), limits.memory_bytes]
    return max(start - end for start, end in zip(starts, [0, *(each.end for each in placed)], strict=True))


def _laid_out(
    blocks: Sequence[MemoryBlock], limits: TileResources, scheme: str | None
) -> tuple[list[MemoryBlock], LayoutFault | None]:
    placed = sorted(blocks, key=_urgency)
    # What the first attempt has settled stays for the second.
    failure = None if scheme == END_TO_END else _round_the_banks(placed, limits)
    return _end_to_end(placed, limits), failure if scheme == BY_BANKS else None


def conflict(placed: Sequence[MemoryBlock], limits: TileResources) -> LayoutFault | None:
    """Among blocks that have addresses."""
    placed = sorted(placed, key=_urgency)
    for block in placed:
        if _start(block, block.address or 0, limits) != block.address:
            return LayoutFault(block, f"its address {block.address:#x} is no multiple of {limits.alignment_bytes}")
        if (block.address or 0) < 0 or block.end > limits.memory_bytes:
            return LayoutFault(block, f"it ends at {block.end:#x}, and the memory at {limits.memory_bytes:#x}")
    for before, block in pairwise(placed):
        if (block.address or 0) < before.end:
            return LayoutFault(block, f"it starts at {block.address:#x}, and {before.name} ends at {before.end:#x}")
    return None


def _urgency(block: MemoryBlock) -> tuple[int, int]:
    if block.address is not None:
        return 0, block.address
    return (2, -block.size_bytes) if block.bank is None else (1, 0)


def _start(block: MemoryBlock, address: int, limits: TileResources) -> int:
    return address + -address % limits.alignment_bytes * block.is_aligned


def _round_the_banks(blocks: list[MemoryBlock], limits: TileResources) -> LayoutFault | None:
    """Gives addresses in place. Those with no stated bank get theirs only if all of them find one."""
    size, turn, loose = limits.memory_bytes // limits.banks, 0, {}
    free = [size * bank for bank in range(limits.banks)]

    def has_room(block: MemoryBlock, bank: int) -> bool:
        return 0 <= bank < limits.banks and _start(block, free[bank], limits) + block.size_bytes <= size * (bank + 1)

    for index, block in enumerate(blocks):
        if (address := block.address) is not None:
            bank = address // size
            if not 0 <= bank < limits.banks or address < free[bank] or _start(block, address, limits) != address:
                return conflict(blocks[: index + 1], limits)
            if block.bank not in (None, bank):
                return LayoutFault(block, f"its address is in bank {bank}, and not in bank {block.bank}")
        else:
            banks = [(turn + step) % limits.banks for step in range(limits.banks)]
            roomy = [each for each in (banks if block.bank is None else [block.bank]) if has_room(block, each)]
            if not roomy:
                return LayoutFault(block, f"no bank of {size:,} bytes that it may use has room for it")
            bank = roomy[0]
            address = _start(block, free[bank], limits)
            if block.bank is None:
                loose[index], turn = address, bank + 1
            else:
                blocks[index] = block._replace(address=address)
        free[bank] = address + block.size_bytes
    for index, address in loose.items():
        blocks[index] = blocks[index]._replace(address=address)
    crossing = (each for each in blocks if each.end > ((each.address or 0) // size + 1) * size)
    return next((LayoutFault(each, f"it leaves its bank of {size:,} bytes") for each in crossing), None)


def _end_to_end(blocks: Sequence[MemoryBlock], limits: TileResources) -> list[MemoryBlock]:
    """Largest first. It steps over those that have an address, and never goes back to a gap."""
    placed = sorted((each for each in blocks if each.address is not None), key=_urgency)
    ahead, address = placed[::-1], 0
    for block in sorted((each for each in blocks if each.address is None), key=lambda each: -each.size_bytes):
        while ahead and _start(block, address, limits) + block.size_bytes > (ahead[-1].address or 0):
            address = ahead.pop().end
        placed.append(block._replace(address=_start(block, address, limits)))
        address = placed[-1].end
    return placed

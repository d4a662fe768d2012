from collections.abc import Sequence
from enum import Enum

from aiefold.weights.elements import Bytes

def gather(
    source: Bytes,
    target: Bytes,
    item_bytes: int,
    patterns: Sequence[tuple[Sequence[tuple[int, int]], int]],
    threads: int,
) -> None: ...

class Formula(Enum):
    zero_point = 0
    minimum = 1
    twos_complement = 2

def encode_bfp16(values: Bytes, item_bytes: int, blocks: Bytes, floor: bool) -> bool: ...
def quantize(
    values: Bytes, item_bytes: int, group: int, formula: Formula, codes: Bytes, scales: Bytes, offsets: Bytes
) -> bool: ...
def pair_codes(codes: Bytes, tiles: Bytes, tile_bytes: int, start: int) -> bool: ...

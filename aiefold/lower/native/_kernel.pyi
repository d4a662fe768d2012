from collections.abc import Sequence

from aiefold.weights.elements import Bytes

def gather(
    source: Bytes,
    target: Bytes,
    item_bytes: int,
    patterns: Sequence[tuple[Sequence[tuple[int, int]], int]],
    threads: int,
) -> None: ...

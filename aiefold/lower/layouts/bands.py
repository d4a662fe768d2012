"""Encoding a matrix a band at a time, so that what lies between the steps stays in the cache."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aiefold.lower.gathering import default_threads

BAND_VALUES = 1 << 20


def in_bands(count: int, values_each: int, work: Callable[[slice], None]) -> None:
    """Calls `work` on slices that cover `count` rows of tiles. The native steps release the GIL, so threads help."""
    step = max(1, BAND_VALUES // values_each)
    bands = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    if len(bands) == 1:
        work(bands[0])
        return
    with ThreadPoolExecutor(default_threads()) as pool:
        list(pool.map(work, bands))

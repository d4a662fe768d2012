"""Lists a pattern's addresses, for the few questions that its loops do not answer."""

import numpy as np
from numpy.typing import NDArray

from aiefold.access.pattern import Dim, Pattern

#: The most addresses of one pattern that are listed.
MAX_LISTED = 2**24


class TooLargeError(Exception):
    pass


def listed(pattern: Pattern) -> NDArray[np.int64]:
    if pattern.length > MAX_LISTED:
        raise TooLargeError
    places = np.array([pattern.offset], np.int64)
    for size, stride in pattern.dims:
        places = np.add.outer(places, np.arange(size) * stride).ravel()
    return places


def split_run(bits: Pattern) -> tuple[int, Pattern]:
    """A normal form in bits, as the bytes of each contiguous run and the byte offsets at which the runs start."""
    *outer, (run_bits, _) = bits.dims
    return run_bits // 8, Pattern(tuple(Dim(size, stride // 8) for size, stride in outer), bits.offset // 8)

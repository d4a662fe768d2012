"""How an argument is packed, as its design records it."""

import hashlib
from typing import NamedTuple

from aiefold.access import Pattern


class Packing(NamedTuple):
    #: Among all the arguments of the sequence.
    argument: int
    #: Among its buffers alone, which stay where they are when a scalar is bound.
    buffer: int
    dtype: str
    #: Of the plain weight. For a flat one, what its transfers implied, or else flat.
    shape: tuple[int, ...]
    #: The plain weight's elements, in the order in which they are stored.
    order: tuple[Pattern, ...]

    @property
    def elements(self) -> int:
        return sum(each.length for each in self.order)

    @property
    def numbers(self) -> list[list[int]]:
        """For each pattern: its offset, and then each loop's size and stride."""
        return [[each.offset, *(number for dim in each.dims for number in dim)] for each in self.order]

    @property
    def fingerprint(self) -> str:
        """The same for two designs just if they take the same packed bytes."""
        return hashlib.sha256(repr((self.dtype, self.shape, self.numbers)).encode()).hexdigest()[:32]

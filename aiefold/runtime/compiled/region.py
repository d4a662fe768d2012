"""Reading a binary file whose offsets and counts cannot be trusted."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from aiefold.errors import AiefoldError, Position

_LONGEST_NAME_BYTES = 4096


class Region(NamedTuple):
    """A part of a file. Offsets count from its start, and layouts are those of `struct`, little-endian."""

    file: str
    #: As a message names it, such as "the PDI".
    what: str
    data: memoryview
    start: int = 0

    def position(self, offset: int = 0) -> Position:
        return Position(self.file, byte=self.start + offset)

    def damaged(self, how: str, offset: int = 0) -> AiefoldError:
        return AiefoldError(f"{how}; the file is cut off or damaged, so copy or build it again", self.position(offset))

    def part(self, what: str, offset: int, size: int) -> "Region":
        if offset + size > len(self.data):
            end = len(self.data)
            raise self.damaged(f"{what} ends at byte {offset + size} of {self.what}, which has {end}", min(offset, end))
        return Region(self.file, what, self.data[offset : offset + size], self.start + offset)

    def read(self, what: str, layout: str, offset: int = 0) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.part(what, offset, struct.calcsize(f"<{layout}")).data)

    def table(self, what: str, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return struct.iter_unpack(f"<{layout}", self.part(what, offset, count * struct.calcsize(f"<{layout}")).data)

    def name(self, offset: int) -> str:
        return as_name(bytes(self.data[offset : offset + _LONGEST_NAME_BYTES]))


def as_name(field: bytes) -> str:
    return printable(field.partition(b"\0")[0].decode(errors="replace"))


def printable(text: str) -> str:
    """So that a name cannot steer the terminal that shows it."""
    return "".join(char if char.isprintable() else "?" for char in text)

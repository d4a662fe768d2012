"""Counts, lists and tables, as messages and reports write them."""

from collections.abc import Container, Iterable, Sequence
from math import inf


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """As in "1 lock" and "2,048 bytes". Give `plural` where an "s" does not make it, as for "kernel has"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[str], most: int | None = None) -> str:
    """As in "a, b and c". Past `most` names, the rest are counted."""
    names = list(names)
    if most and len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def aligned(rows: Iterable[Sequence[str]], right: Container[int] = (), widest: float = inf) -> str:
    """A table whose columns numbered in `right` hold numbers. A cell longer than `widest` widens only its own row."""
    rows = list(rows)
    widths = [
        max((len(cell) for cell in column if len(cell) <= widest), default=0) for column in zip(*rows, strict=True)
    ]
    sides = [str.rjust if index in right else str.ljust for index in range(len(widths))]
    padded = ((side(cell, width) for side, cell, width in zip(sides, row, widths, strict=True)) for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def figure(value: float | None) -> str:
    return "none" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def rounded(estimate: float) -> float:
    """To the three digits that are shown."""
    return float(f"{estimate:.3g}")


def microseconds(time_us: float) -> str:
    return f"{rounded(time_us):,.{0 if rounded(time_us) >= 100 else 1}f} us"


def printable(text: str) -> str:
    """A name from a file may hold newlines or terminal escapes."""
    return text if text and text.isprintable() else repr(text)

"""Leads arrows through the gaps between tiles. These are not the routes that aiecc will choose."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

Cell = tuple[int, int]
Point = tuple[float, float]


class Arrow(NamedTuple):
    #: The arrows of one connection share their tracks.
    connection: int
    source: Cell
    target: Cell


class Grid(NamedTuple):
    rows: int
    #: From one tile to the next, and a tile's own size.
    across: float
    up: float
    width: float
    height: float

    def centre(self, cell: Cell) -> Point:
        return (cell[0] + 0.5) * self.across, (self.rows - cell[1] - 0.5) * self.up


class _Tracks:
    """Spreads the connections in each gap so that those whose spans overlap keep apart."""

    def __init__(self) -> None:
        self._spans: dict[object, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        self._shares: dict[tuple[object, int], float] = {}

    def claim(self, gap: object, connection: int, *reached: float) -> None:
        self._spans[gap][connection] += reached

    def share(self, gap: object, connection: int) -> float:
        """Between -0.5 and 0.5. All claims must have been made."""
        if (gap, connection) not in self._shares:
            ends: list[float] = []
            tracks = {}
            for low, high, each in sorted((min(span), max(span), each) for each, span in self._spans[gap].items()):
                tracks[each] = track = next((index for index, end in enumerate(ends) if end < low), len(ends))
                ends[track : track + 1] = [high]
            self._shares.update({(gap, each): (track + 0.5) / len(ends) - 0.5 for each, track in tracks.items()})
        return self._shares[gap, connection]


class _Way(NamedTuple):
    #: Gap n lies above row n.
    first_gap: int
    last_gap: int
    #: Between the two gaps, the arrow passes on this side of its source's column: -1 going up, 1 going down.
    side: int


def _way(arrow: Arrow) -> _Way:
    source, target = arrow.source[1], arrow.target[1]
    return _Way(source - 1, target, 1) if target < source else _Way(source, max(target - 1, source), -1)


def lead(arrows: list[Arrow], grid: Grid) -> list[list[Point]]:
    """The corners of each arrow, from tail to tip."""
    tracks, ways = _Tracks(), list(map(_way, arrows))
    # At a tile's edge, those that go up come first, as their tracks lie to the left.
    order = sorted(zip(arrows, ways, strict=True), key=lambda each: (each[1].side, each[0].connection))
    for rank, ((connection, source, target), (first, last, side)) in enumerate(order):
        for cell, gap in ((source, first), (target, last)):
            tracks.claim((cell, gap), connection, rank, len(order))
        if first != last:
            tracks.claim(("beside", source[0], side), connection, first, last)

    def port(cell: Cell, gap: int, connection: int) -> Point:
        x, y = grid.centre(cell)
        return x + grid.width * tracks.share((cell, gap), connection), y + grid.height * (0.5 - (gap == cell[1]))

    columns = []
    for (connection, source, target), (first, last, side) in zip(arrows, ways, strict=True):
        tail, tip = port(source, first, connection), port(target, last, connection)
        between = tip[0]
        if first != last:
            share, room = tracks.share(("beside", source[0], side), connection), (grid.across - grid.width) / 2
            between = grid.centre(source)[0] + side * (grid.width / 2 + room * (0.55 + 0.8 * share))
            tracks.claim(last, connection, between, tip[0])
        tracks.claim(first, connection, tail[0], between)
        columns.append((tail, between, tip))

    def level(gap: int, connection: int) -> float:
        return grid.centre((0, gap))[1] - grid.up / 2 + (grid.up - grid.height - 18) * tracks.share(gap, connection)

    paths = []
    for (connection, *_), (first, last, _), (tail, between, tip) in zip(arrows, ways, columns, strict=True):
        near, far = level(first, connection), level(last, connection)
        corners = [tail, (tail[0], near), (between, near), (between, far), (tip[0], far), tip]
        paths.append([corner for corner, _ in groupby(corners)])
    return paths

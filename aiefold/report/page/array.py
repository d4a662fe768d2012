"""Draws the connections on the tile array, with the shims at the bottom."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

from aiefold.access import DEVICES
from aiefold.report.explanation import Explanation, TileUse
from aiefold.report.page.markup import Markup, clipped, tag
from aiefold.report.page.wires import Arrow, Cell, Grid, Point, lead
from aiefold.report.tables import ends_text

MOST_ARROWS = 600
_MOST_COLUMNS = 64
_HEIGHT = 32
#: With few arrows there is room for their names.
_MOST_NAMED = 12


def draw_array(explanation: Explanation, colour: Callable[[Sequence[str]], str]) -> tuple[Markup, int]:
    """The drawing, and how many arrows it leaves out."""
    device, cells = DEVICES[explanation.device], _cells(explanation)
    wanted = [
        (index, source.tile, target.tile)
        for index, each in enumerate(explanation.connections)
        for source in each.sources
        for target in each.targets
    ]
    arrows = [Arrow(index, cells[a], cells[b]) for index, a, b in wanted if a in cells and b in cells][:MOST_ARROWS]
    columns, rows = (max((cell[axis] for cell in cells.values()), default=0) + 1 for axis in (0, 1))
    is_named = len(arrows) <= _MOST_NAMED and columns <= 3
    across = 340 if is_named else max(140, min(220, 1100 // columns))
    grid = Grid(rows, across, 76 if is_named else 92, across * (0.7 if is_named else 0.62), _HEIGHT)
    used, parts = {cell: explanation.tiles[index] for index, cell in cells.items()}, []
    for cell in ((column, row) for column in range(columns) for row in range(rows)):
        if cell in used or (cell[0] < device.columns and cell[1] < device.rows):
            parts.append(_tile(used.get(cell), cell, grid))
    for index, group in groupby(zip(arrows, lead(arrows, grid), strict=True), lambda each: each[0].connection):
        each, paths = explanation.connections[index], [path for _, path in group]
        said = f"{each.name}: {ends_text(explanation, each.sources)} to {ends_text(explanation, each.targets)}"
        drawn = [part for path in paths for part in _arrow(path)]
        if is_named:
            (x, y), (_, bend) = paths[0][:2]
            drawn.append(tag("text", clipped(each.name, 11), x=x + 5, y=y + (-6 if bend < y else 13)))
        style = f"wire {colour(each.buffers)}{' dashed' * (each.kind in ('packet flow', 'cascade'))}"
        parts.append(tag("g", tag("title", said), *drawn, class_=style))
    width, box = columns * across, f"0 0 {columns * across} {rows * grid.up}"
    drawing = tag("svg", *parts, viewBox=box, width=width, class_="array", role="img", aria_label="The tile array")
    return drawing, len(wanted) - len(arrows)


def _cells(explanation: Explanation) -> dict[int, Cell]:
    """Logical tiles, and any that the device lacks, go into columns of their own after the others."""
    device = DEVICES[explanation.device]
    cells = {
        index: (tile.column, tile.row)
        for index, tile in enumerate(explanation.tiles)
        if tile.column is not None and tile.row is not None
        if 0 <= tile.column < device.columns and 0 <= tile.row < device.rows
    }
    first, seen = max((column + 1 for column, _ in cells.values()), default=0), Counter[str]()
    lowest_core = device.mem_tile_rows + 1
    for index, tile in enumerate(explanation.tiles):
        if index not in cells:
            column, up = divmod(seen[tile.kind], device.rows - lowest_core if tile.kind == "core" else 1)
            seen[tile.kind] += 1
            if first + column < _MOST_COLUMNS:
                cells[index] = (first + column, {"shim": 0, "mem": 1}.get(tile.kind, lowest_core + up))
    return cells


def _tile(tile: TileUse | None, cell: Cell, grid: Grid) -> Markup:
    (x, y), width = grid.centre(cell), grid.width
    box = tag("rect", x=x - width / 2, y=y - _HEIGHT / 2, width=width, height=_HEIGHT, rx=6)
    if tile is None:
        return tag("g", box, class_="tile idle")
    is_logical = tile.column is None or tile.row is None
    label = tag("text", clipped(tile.name if is_logical else f"{tile.kind} {tile.name}", int(width / 7)), x=x, y=y + 4)
    return tag("g", tag("title", tile.name), box, label, class_=f"tile {tile.kind}{' dashed' * is_logical}")


def _arrow(path: list[Point]) -> list[Markup]:
    x, y = path[-1]
    base = y + (7 if path[-2][1] > y else -7)
    return [
        tag("path", d="M" + "L".join(f"{across:.1f} {down:.1f}" for across, down in [*path[:-1], (x, base)])),
        tag("polygon", points=f"{x:.1f},{y:.1f} {x - 3.5:.1f},{base:.1f} {x + 3.5:.1f},{base:.1f}"),
    ]

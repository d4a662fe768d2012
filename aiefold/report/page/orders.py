"""Draws a pattern's order on its tensor."""

from math import prod
from typing import NamedTuple

from aiefold.report.explanation import AccessOrder
from aiefold.report.page.blocks import Box, TensorGrid, lay_out
from aiefold.report.page.markup import Markup, clipped, tag
from aiefold.report.tables import dims_text
from aiefold.wording import counted

_LEFT, _TOP, _WIDTH, _HEIGHT = 36, 16, 176, 160
#: An axis shows only the part that is visited where that is less than one in so many.
_ZOOM_BELOW = 8
#: From the first block to the last. The page's legend has the same colours.
RAMP = ((253, 224, 110), (94, 201, 150), (44, 140, 170), (62, 62, 140))


class _Axis(NamedTuple):
    start: int
    stop: int
    origin: float
    pixels: float

    def at(self, index: int) -> float:
        return self.origin + (min(index, self.stop) - self.start) * self.pixels / (self.stop - self.start)


def draw_order(order: AccessOrder) -> Markup:
    layout = lay_out(order.pattern, order.buffer.shape)
    boxes = [box for block in layout.blocks.values() for box in block]
    rows = -(-prod(order.buffer.shape or (order.pattern.extent,)) // layout.row_length)
    across = _Axis(*_shown([(box.column, box.columns) for box in boxes], layout.row_length), _LEFT, _WIDTH)
    top, bottom = _shown([(box.row, box.rows) for box in boxes], rows)
    down = _Axis(top, bottom, _TOP, min(_HEIGHT, 28 * (bottom - top)))
    tensor = Box(top, across.start, max(rows - top, 0), across.stop - across.start)
    parts = [_rectangle(tensor, across, down, class_="tensor"), *_blocks(layout, across, down)]
    labels: dict[tuple[float, float, str], int] = {
        (_LEFT, _TOP - 5, "start"): across.start,
        (_LEFT + _WIDTH, _TOP - 5, "end"): across.stop - 1,
        (_LEFT - 4, _TOP + 8, "end"): top,
    }
    if bottom - top > 1:
        labels[_LEFT - 4, _TOP + down.pixels, "end"] = bottom - 1
    parts += [tag("text", str(n), x=x, y=y, text_anchor=side, class_="axis") for (x, y, side), n in labels.items()]
    said = _description(order, layout)
    size = f"0 0 {_LEFT + _WIDTH + 4} {_TOP + down.pixels + 4:g}"
    heading = tag("b", clipped(order.buffer.name, 40)), f" {' x '.join(map(str, order.buffer.shape))}"
    return tag(
        "figure",
        tag("div", *heading, tag("span", f"line {order.position.line}", class_="line")),
        tag("svg", *parts, viewBox=size, role="img", aria_label=said),
        tag("figcaption", tag("code", dims_text(order.pattern.dims)), tag("div", said), tag("div", _users(order))),
    )


def _shown(spans: list[tuple[int, int]], whole: int) -> tuple[int, int]:
    start, stop = min(first for first, _ in spans), max(first + size for first, size in spans)
    return (start, stop) if (stop - start) * _ZOOM_BELOW < whole else (0, max(whole, stop))


def _rectangle(box: Box, across: _Axis, down: _Axis, **attributes: str) -> Markup:
    x, y = across.at(box.column), down.at(box.row)
    width, height = across.at(box.column + box.columns) - x, down.at(box.row + box.rows) - y
    # An outline would hide a block that is hardly wider than it.
    attributes.setdefault("class_", "block" if min(width, height) > 4 else "")
    return tag("rect", x=x, y=y, width=max(width, 0.8), height=max(height, 0.8), **attributes)


def _blocks(layout: TensorGrid, across: _Axis, down: _Axis) -> list[Markup]:
    shapes, numbers = [], []
    # The last comes first, so that where blocks overlap the first visit shows.
    for index, boxes in reversed(layout.blocks.items()):
        share = index / max(layout.block_count - 1, 1)
        shapes += [_rectangle(box, across, down, fill=_colour(share)) for box in boxes]
        row, column, rows, columns = boxes[0]
        left, right, top, bottom = across.at(column), across.at(column + columns), down.at(row), down.at(row + rows)
        if layout.block_count > 1 and right - left >= 7 * len(str(layout.block_count)) and bottom - top >= 12:
            shade = "number light" if share > 0.55 else "number"
            numbers.append(tag("text", str(index + 1), x=(left + right) / 2, y=(top + bottom) / 2 + 3.5, class_=shade))
    return shapes + numbers


def _colour(share: float) -> str:
    place = share * (len(RAMP) - 1)
    index = min(int(place), len(RAMP) - 2)
    mixed = (low + (high - low) * (place - index) for low, high in zip(RAMP[index], RAMP[index + 1], strict=True))
    return "#" + "".join(f"{round(each):02x}" for each in mixed)


def _description(order: AccessOrder, layout: TensorGrid) -> str:
    run = f"{-(-layout.run * order.buffer.element_bits // 8):,} B"
    text = f"{counted(layout.block_count, 'run')} of {run}"
    if layout.height > 1:
        text = f"{counted(layout.block_count, 'block')} of {layout.height:,} rows of {run}"
    if layout.repeats > 1:
        text += f", {layout.repeats:,} times over"
    if len(layout.blocks) < layout.block_count:
        text += f"; {len(layout.blocks)} are drawn"
    if len(order.buffer.shape) < 2 and layout.row_length < order.pattern.extent:
        text += f". Shown in rows of {layout.row_length:,}"
    return f"{text}."


def _users(order: AccessOrder) -> str:
    names = ", ".join(clipped(name, 30) for name in order.users[:2])
    more = f" and {len(order.users) - 2} more" if len(order.users) > 2 else ""
    return f"On {names}{more}" + (f"; the first of {order.count:,} uses." if order.count > 1 else ".")

"""Draws what each actor does over time: the whole launch as shares, and a close-up of its middle."""

import re
from collections.abc import Sequence
from itertools import chain, groupby
from math import ceil, floor, log10
from typing import NamedTuple

from aiefold.report.activities import Crowd, RunningTotal, length_us, unrolled
from aiefold.report.page.markup import Markup, dot, left_out, tag
from aiefold.report.prediction import Activity, ActorTime, Prediction
from aiefold.wording import listed, microseconds

MOST_LANES = 40
#: From so many actors on, those whose shares stay this close in each part of the launch are one lane.
_MANY, _ALIKE, _PARTS = 20, 0.1, 16
#: A lane of shares has so many columns, and steps of height.
_COLUMNS, _STEPS = 300, 20
#: The activities of a lane in the close-up: on average, and at most.
_CLOSE, _CLOSEST = 24, 100
#: Off the very middle, where one pass of many designs ends and the next starts.
_PLACE = 0.43
_STYLES = {
    "launch": "launch",
    "load": "loading",
    **dict.fromkeys(("instruction", "task"), "control"),
    "dram": "DRAM",
    "move": "DMA",
    **dict.fromkeys(("kernel", "ops"), "compute"),
    "stall": "stalled",
}

_NUMBERING = re.compile(r"_?\d| \(one tile with .*")
_DRAM_NOTE = (
    "DRAM is drawn at its own pace from each push on, and holds up only the sequence's waits. Where it is the bound, "
    "channels and cores end early here, and would be spread out on the device."
)

_Window = tuple[float, float]


class _ActorLane(NamedTuple):
    #: The first is drawn, and the others are like it.
    actors: list[ActorTime]
    #: By style, from the bottom up.
    layers: list[tuple[str, RunningTotal]]
    #: A shim's channel stalls while the sequence waits for DRAM.
    held: Sequence[Activity]


def work_style(kind: str) -> str:
    """The word by which the legend and the style sheet know a kind of activity."""
    return _STYLES[kind]


def draw_timeline(prediction: Prediction) -> list[Markup]:
    if not any(each.activities for each in prediction.actors):
        return []
    by_share = sorted(
        _lanes(prediction), key=lambda each: (each.actors[0].tile is not None, -each.actors[0].busy_share)
    )
    lanes = sorted(by_share[:MOST_LANES], key=lambda each: _rank(each.actors[0]))
    whole, close = (0.0, prediction.time_us), _close_window(lanes, prediction.time_us)
    is_short = close[1] - close[0] > 0.75 * prediction.time_us
    has_close_up = close[0] < close[1] and not is_short
    axis = _axis(whole, *[_span(close, whole, "window", "The close-up")] * has_close_up)
    rows = [(_name(each), (_activities if is_short else _shares)(each, whole), *_figures(each)) for each in lanes]
    used = {style for each in lanes for style, _ in each.layers}
    styles = [each for each in dict.fromkeys(_STYLES.values()) if each in used]
    keys = [tag("span", dot(f"by-{each}"), each, class_="key") for each in styles]
    parts = [
        tag("p", *keys, "A colour's height is its share of that moment. Blank is idle.", class_="quiet"),
        _chart([(tag("div"), axis, tag("div", "busy", class_="n"), tag("div", "stalled", class_="n")), *rows]),
        *left_out(sum(len(each.actors) for each in by_share[MOST_LANES:]), "less busy actor"),
        tag("p", _DRAM_NOTE, class_="quiet"),
    ]
    if has_close_up:
        rest = tag("div", class_="rest")
        chart = _chart([(tag("div"), _axis(close), rest), *((_name(x), _activities(x, close), rest) for x in lanes)])
        summary = tag("summary", f"Close-up of {microseconds(close[1] - close[0])}")
        hint = tag("p", "Point at a stretch to see what it does or waits for.", class_="quiet")
        parts.append(tag("details", summary, hint, chart, open="open"))
    return parts


def _lane(actor: ActorTime, dram_waits: Sequence[Activity]) -> _ActorLane:
    def total(activities: Sequence[Activity], style: str) -> tuple[str, RunningTotal]:
        return style, RunningTotal(activities, lambda each: length_us(each) if _STYLES[each.kind] == style else 0)

    styles = {_STYLES.get(kind) for kind in {each.kind for each in actor.activities}}
    layers = [total(actor.activities, style) for style in dict.fromkeys(_STYLES.values()) if style in styles]
    held = dram_waits if actor.tile_kind == "shim" else ()
    return _ActorLane([actor], [*layers, *[total(held, "stalled")] * bool(held)], held)


def _lanes(prediction: Prediction) -> list[_ActorLane]:
    actors = sorted((each for each in prediction.actors if each.activities), key=lambda each: -each.busy_share)
    sequence = (each for actor in actors if actor.kind == "sequence" for each in actor.activities)
    dram_waits = [each for each in sequence if each.turn_us or each.waits_for == "dram"]
    if len(actors) < _MANY:
        return [_lane(each, dram_waits) for each in actors]
    edges = _edges((0, prediction.time_us), _PARTS)
    by_role: dict[object, list[tuple[list[float], _ActorLane]]] = {}
    for actor in actors:
        own = _lane(actor, dram_waits)
        shares = [share for _, each in own.layers for share in each.shares(edges)]
        role = (*(style for style, _ in own.layers), actor.tile_kind, actor.direction, _NUMBERING.sub("", actor.name))
        known = by_role.setdefault(role, [])
        for others, lane in known:
            if all(abs(one - other) <= _ALIKE for one, other in zip(shares, others, strict=True)):
                lane.actors.append(actor)
                break
        else:
            known.append((shares, own))
    return [lane for known in by_role.values() for _, lane in known]


def _rank(actor: ActorTime) -> tuple[object, ...]:
    """In the order in which data passes: from the shims up to the cores, and back."""
    way = ["shim MM2S", "mem", "core S2MM", "core None", "core MM2S", "shim S2MM"]
    step = "mem" if actor.tile_kind == "mem" else f"{actor.tile_kind} {actor.direction}"
    place = way.index(step) if step in way else -1
    return place, actor.kind == "dram", actor.direction == "MM2S", actor.name


def _close_window(lanes: Sequence[_ActorLane], end_us: float) -> _Window:
    """DRAM does a little for each move of any shim, and would leave no room for the others."""
    actors = [each.actors[0] for each in lanes if each.actors[0].kind != "dram"]
    start, end = Crowd([each.activities for each in actors], end_us).window(_PLACE, _CLOSE * len(actors))
    begun = (
        next((each.start_us for each in actor.activities if each.kind not in ("launch", "load", "stall")), end)
        for actor in actors
    )
    return max(start, min(begun, default=end)), end


def _chart(rows: Sequence[Sequence[Markup]]) -> Markup:
    return tag("div", *(cell for row in rows for cell in row), class_="lanes")


def _name(lane: _ActorLane) -> Markup:
    names = [each.name[:80] for each in lane.actors]
    alike = [tag("span", f"+{len(names) - 1} alike", class_="quiet")] * (len(names) > 1)
    return tag("div", tag("span", names[0]), *alike, class_="name", title=listed(names, 8))


def _figures(lane: _ActorLane) -> tuple[Markup, Markup]:
    busy, stalled = lane.actors[0].busy_share, lane.actors[0].stalled_share
    return tag("div", f"{busy:.0%}", class_="n"), tag("div", f"{stalled:.0%}", class_="n quiet")


def _edges(window: _Window, parts: int) -> list[float]:
    return [window[0] + (window[1] - window[0]) * part / parts for part in range(parts + 1)]


def _shares(lane: _ActorLane, window: _Window) -> Markup:
    """Each column sums its stretch of time, where sampling would show patterns that are not there."""
    edges, tops, paths = _edges(window, _COLUMNS), [0.0] * _COLUMNS, []
    for style, total in lane.layers:
        tops = [min(1, top + share) for top, share in zip(tops, total.shares(edges), strict=True)]
        # Work that is too short for a step still shows.
        heights = groupby(max(round(top * _STEPS), int(top > 1e-6)) for top in tops)
        outline = "".join(f"V{_STEPS - height}h{len(list(columns))}" for height, columns in heights)
        paths.append(tag("path", d=f"M0 {_STEPS}{outline}V{_STEPS}", class_=f"by-{style}"))
    return tag(
        "svg", *reversed(paths), viewBox=f"0 0 {_COLUMNS} {_STEPS}", preserveAspectRatio="none", class_=_ground(lane)
    )


def _activities(lane: _ActorLane, window: _Window) -> Markup:
    spans: list[Markup] = []
    for each in chain(unrolled(lane.held, *window), unrolled(lane.actors[0].activities, *window)):
        if len(spans) == _CLOSEST:
            return _shares(lane, window)
        said = f"waits for {each.label[:80]}" if each.kind == "stall" else each.label[:80]
        spans.append(_span(each[:2], window, f"by-{_STYLES[each.kind]}", said))
    return tag("div", *spans, class_=_ground(lane))


def _ground(lane: _ActorLane) -> str:
    """An actor that is never idle still stalls after its last activity."""
    return "lane" + " waiting" * (lane.actors[0].busy_share + lane.actors[0].stalled_share > 0.999)


def _span(stretch: _Window, window: _Window, style: str, said: str) -> Markup:
    left, right = (100 * (each - window[0]) / (window[1] - window[0]) for each in stretch)
    label = [said] * (right - left > 0.7 * len(said) + 1 and style != "window")
    place = f"left:{left:.2f}%;width:{right - left:.2f}%"
    return tag("i", *label, class_=style, style=place, title=f"{said}, {microseconds(stretch[1] - stretch[0])}")


def _axis(window: _Window, *marks: Markup) -> Markup:
    start, end = window
    power = floor(log10((end - start) / 8))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if (end - start) / (each * 10.0**power) <= 8.5)
    ticks = [
        tag(
            "span",
            f"{n * step:,.{max(0, -floor(log10(step)))}f} us",
            style=f"left:{100 * (n * step - start) / (end - start):.2f}%",
        )
        for n in range(ceil(start / step), ceil((end - 0.08 * (end - start)) / step))
    ]
    return tag("div", *marks, *ticks, class_="ticks")

"""Draws what each actor does over time: the whole launch as shares, and a close-up of its middle."""

import re
from collections.abc import Sequence
from itertools import groupby
from math import ceil, floor, log10
from typing import NamedTuple

from aiefold.report.activities import Crowd, Tally, length_us, unrolled
from aiefold.report.page.markup import Markup, tag
from aiefold.report.prediction import Activity, ActorTime, Prediction
from aiefold.wording import counted, listed

MOST_LANES = 40
#: From so many actors on, those whose shares stay this close in each part of the launch are one lane.
_MANY, _ALIKE, _PARTS = 20, 0.1, 16
#: A lane of shares has so many columns, and steps of height.
_COLUMNS, _STEPS = 300, 20
#: The activities of a lane in the close-up: on average, and at most.
_CLOSE, _CLOSEST = 24, 100
_BEFORE = ("launch", "load")

_Window = tuple[float, float]


class _Lane(NamedTuple):
    #: The first is drawn, and the others are like it.
    actors: list[ActorTime]
    #: By style, from the bottom up.
    layers: dict[str, Tally]


def draw_timeline(prediction: Prediction) -> list[Markup]:
    lanes = _lanes(prediction)
    by_share = sorted(lanes, key=lambda each: (each.actors[0].tile is not None, -each.actors[0].busy_share))
    left_out = sum(len(each.actors) for each in by_share[MOST_LANES:])
    lanes = sorted(by_share[:MOST_LANES], key=lambda each: _rank(each.actors[0]))
    whole, close = (0.0, prediction.time_us), _close_window(lanes, prediction.time_us)
    has_close_up = 0 < close[1] - close[0] < 0.75 * prediction.time_us
    if close[1] - close[0] < 0.75 * prediction.time_us:
        rows = [(_name(each), _shares(each, whole), *_figures(each.actors[0])) for each in lanes]
    else:
        rows = [(_name(each), _activities(each, whole), *_figures(each.actors[0])) for each in lanes]
    axis = _axis(whole, *[_span(close, whole, "window", "The close-up")] * has_close_up)
    styles = {"launch": "launch", "sequence": "instructions", "dram": "DRAM", "channel": "moves", "core": "computes"}
    keys = [tag("span", tag("span", class_=f"dot by-{style}"), said, class_="key") for style, said in styles.items()]
    keys.append(tag("span", tag("span", class_="dot by-stall"), "stalled", class_="key"))
    parts = [
        tag("p", *keys, "A colour's height is its share of the time. Blank is idle.", class_="quiet"),
        _chart([(tag("div"), axis, tag("div", "busy", class_="n"), tag("div", "stalled", class_="n")), *rows]),
    ]
    if left_out:
        parts.append(
            tag("p", f"Left out: the {counted(left_out, 'least busy actor')}. --trace has all.", class_="quiet")
        )
    if has_close_up:
        rows = [(_name(each), _activities(each, close), tag("div", class_="rest")) for each in lanes]
        said = "Point at a stretch to see what it does or waits for."
        chart = _chart([(tag("div"), _axis(close), tag("div", class_="rest")), *rows])
        summary = tag("summary", f"Close-up of {close[1] - close[0]:,.1f} µs")
        parts.append(tag("details", summary, tag("p", said, class_="quiet"), chart, open="open"))
    return parts


def _style(actor: ActorTime, activity: Activity) -> str:
    return "stall" if activity.kind == "stall" else "launch" if activity.kind in _BEFORE else actor.kind


def _layers(actor: ActorTime) -> dict[str, Tally]:
    def tally(style: str) -> Tally:
        return Tally(actor.activities, lambda each: length_us(each) if _style(actor, each) == style else 0)

    return {style: tally(style) for style in (*["launch"] * (actor.kind == "sequence"), actor.kind, "stall")}


def _lanes(prediction: Prediction) -> list[_Lane]:
    actors = sorted((each for each in prediction.actors if each.activities), key=lambda each: -each.busy_share)
    if len(actors) < _MANY:
        return [_Lane([each], _layers(each)) for each in actors]
    edges = _edges((0, prediction.time_us), _PARTS)
    by_role: dict[object, list[tuple[list[float], _Lane]]] = {}
    for actor in actors:
        layers = _layers(actor)
        shares = [share for each in layers.values() for share in each.shares(edges)]
        known = by_role.setdefault((actor.kind, actor.tile_kind, actor.direction, re.sub(r"\d", "", actor.name)), [])
        for others, lane in known:
            if all(abs(own - other) <= _ALIKE for own, other in zip(shares, others, strict=True)):
                lane.actors.append(actor)
                break
        else:
            known.append((shares, _Lane([actor], layers)))
    return [lane for known in by_role.values() for _, lane in known]


def _rank(actor: ActorTime) -> tuple[object, ...]:
    """In the order in which data passes: from the shims up to the cores, and back."""
    way = ["shim MM2S", "mem", "core S2MM", "core None", "core MM2S", "shim S2MM"]
    step = "mem" if actor.tile_kind == "mem" else f"{actor.tile_kind} {actor.direction}"
    place = way.index(step) if step in way else -1
    return place, actor.kind == "dram", actor.direction == "MM2S", actor.name


def _close_window(lanes: Sequence[_Lane], end_us: float) -> _Window:
    """DRAM does a little for each move of any shim, and would leave no room for the others."""
    actors = [each.actors[0] for each in lanes if each.actors[0].kind != "dram"]
    start, end = Crowd([each.activities for each in actors], end_us).window(0.5, _CLOSE * len(actors))
    begun = (
        next((each.start_us for each in actor.activities if each.kind not in (*_BEFORE, "stall")), end)
        for actor in actors
    )
    return max(start, min(begun, default=end)), end


def _chart(rows: Sequence[Sequence[Markup]]) -> Markup:
    return tag("div", *(cell for row in rows for cell in row), class_="lanes")


def _name(lane: _Lane) -> Markup:
    actor, count = lane.actors[0], len(lane.actors)
    place = f" {actor.tile_kind} {actor.direction}" if actor.direction and actor.direction not in actor.name else ""
    notes = tag("span", f" +{count - 1} alike" * (count > 1) + place, class_="quiet")
    return tag("div", actor.name, notes, class_="name", title=listed((each.name[:80] for each in lane.actors), 8))


def _figures(actor: ActorTime) -> tuple[Markup, Markup]:
    return tag("div", f"{actor.busy_share:.0%}", class_="n"), tag("div", f"{actor.stalled_share:.0%}", class_="n quiet")


def _edges(window: _Window, parts: int) -> list[float]:
    return [window[0] + (window[1] - window[0]) * part / parts for part in range(parts + 1)]


def _shares(lane: _Lane, window: _Window) -> Markup:
    """Each column sums its stretch of time, where sampling would show patterns that are not there."""
    edges, tops, paths = _edges(window, _COLUMNS), [0.0] * _COLUMNS, []
    for style, tally in lane.layers.items():
        tops = [top + share for top, share in zip(tops, tally.shares(edges), strict=True)]
        # Work that is too short for a step still shows.
        heights = groupby(max(round(top * _STEPS), int(top > 1e-6)) for top in tops)
        outline = "".join(f"V{_STEPS - height}h{len(list(columns))}" for height, columns in heights)
        paths.append(tag("path", d=f"M0 {_STEPS}{outline}V{_STEPS}", class_=f"by-{style}"))
    return tag("svg", *reversed(paths), viewBox=f"0 0 {_COLUMNS} {_STEPS}", preserveAspectRatio="none", class_="lane")


def _activities(lane: _Lane, window: _Window) -> Markup:
    actor, spans = lane.actors[0], []
    for each in unrolled(actor.activities, *window):
        if len(spans) == _CLOSEST:
            return _shares(lane, window)
        said = f"waits for {each.label[:80]}" if each.kind == "stall" else each.label[:80]
        spans.append(_span(each[:2], window, f"by-{_style(actor, each)}", said))
    return tag("div", *spans, class_="lane")


def _span(stretch: _Window, window: _Window, style: str, said: str) -> Markup:
    left, right = (100 * (each - window[0]) / (window[1] - window[0]) for each in stretch)
    label = [said] * (right - left > 0.6 * len(said) and style != "window")
    place = f"left:{left:.2f}%;width:{right - left:.2f}%"
    return tag("i", *label, class_=style, style=place, title=f"{said}, {stretch[1] - stretch[0]:,.2f} µs")


def _axis(window: _Window, *marks: Markup) -> Markup:
    start, end = window
    power = floor(log10((end - start) / 5))
    step = next(each * 10.0**power for each in (1, 2, 5, 10) if (end - start) / (each * 10.0**power) <= 6)
    ticks = [
        tag("span", f"{n * step:,.{max(0, -power)}f} µs", style=f"left:{100 * (n * step - start) / (end - start):.2f}%")
        for n in range(ceil(start / step), ceil((end - 0.08 * (end - start)) / step))
    ]
    return tag("div", *marks, *ticks, class_="ticks")

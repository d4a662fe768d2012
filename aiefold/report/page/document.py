"""Puts the page together."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

from aiefold.report.explanation import Advice, Explanation
from aiefold.report.page.array import draw_array
from aiefold.report.page.markup import Markup, clipped, dot, left_out, tag
from aiefold.report.page.orders import draw_order
from aiefold.report.page.predicted_time import time_sections
from aiefold.report.page.style import COLOURS, STYLE
from aiefold.report.page.tables import html_table
from aiefold.report.tables import budget_table, channel_table, connection_table, grouped_advice

MOST_ORDERS, MOST_ADVICE = 36, 40
_HEAD = (
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
)
_RUNS = "A run is a stretch of consecutive addresses in one push. Half of the bytes move in runs up to the typical one."

_Colour = Callable[[Sequence[str]], str]


def explanation_as_html(explanation: Explanation) -> str:
    """One page of bounded size, with the tables, the advice and the drawings."""
    names = list(dict.fromkeys(", ".join(use.buffers) for use in explanation.channels if use.buffers))
    del names[len(COLOURS) :]

    def colour(buffers: Sequence[str]) -> str:
        name = ", ".join(buffers)
        return f"c{names.index(name)}" if name in names else "other"

    drawing, undrawn = draw_array(explanation, colour)
    # A design of one column fits beside its table.
    is_small = len({tile.column for tile in explanation.tiles}) == 1 and len(explanation.tiles) <= 4
    keys = [tag("span", dot(colour([name])), clipped(name, 30), class_="key") for name in names]
    legend = tag("p", *keys, "Point at an arrow to follow it.", class_="quiet")
    sections = [
        tag("section", *_channels(explanation, colour), class_="half" * is_small),
        tag("section", tag("h2", "Dataflow"), drawing, legend, *left_out(undrawn, "arrow"), class_="small" * is_small),
        tag("section", *_advice(explanation.advice)),
        tag("section", *_orders(explanation)),
    ]
    if not is_small:
        sections[1:3] = sections[2], sections[1]
    if explanation.connections:
        dots = [colour(each.buffers) for each in explanation.connections]
        sections.append(tag("section", tag("h2", "Connections"), *html_table(connection_table(explanation), dots)))
    if explanation.budgets:
        dots = ["over" if any(u.used > u.available for u in each.usages) else "other" for each in explanation.budgets]
        sections.append(tag("section", tag("h2", "Tiles"), *html_table(budget_table(explanation), dots)))
    title = PurePath(explanation.file).name
    subtitle = f"{explanation.device}, {explanation.sequence or 'no runtime sequence'}. Written by aiefold explain."
    head = tag("head", Markup(_HEAD), tag("title", title), tag("style", Markup(STYLE)))
    body = tag(
        "body",
        tag("h1", title),
        tag("p", subtitle, class_="quiet"),
        tag("main", *time_sections(explanation), *sections),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n"


def _channels(explanation: Explanation, colour: _Colour) -> list[Markup]:
    return [
        tag("h2", "Channels"),
        *html_table(channel_table(explanation), [colour(use.buffers) for use in explanation.channels]),
        tag("p", _RUNS, class_="quiet"),
        *(tag("p", str(each), class_="slow") for each in explanation.warnings[:MOST_ADVICE]),
        *left_out(len(explanation.warnings) - MOST_ADVICE, "warning"),
    ]


def _advice(advice: Sequence[Advice]) -> list[Markup]:
    parts = [tag("h2", "Advice")]
    for evidence, by_remedy in grouped_advice(advice[:MOST_ADVICE]).items():
        lines = []
        for remedy, found in by_remedy.items():
            for each in found:
                place = tag("code", f"{PurePath(each.position.file).name}:{each.position.line}")
                lines.append(tag("p", place, f" {each.message[:1].upper()}{each.message[1:]}."))
            lines.append(tag("p", tag("b", remedy)))
        parts.append(tag("div", *lines, tag("p", evidence, class_="quiet"), class_="advice"))
    if not advice:
        parts.append(tag("p", "None. The counted transfers have few short runs or slow strides, if any."))
    return [*parts, *left_out(len(advice) - MOST_ADVICE, "more piece")]


def _orders(explanation: Explanation) -> list[Markup]:
    legend = ("First", tag("span", class_="ramp"), "last. Dimensions are size:stride, in elements, outermost first.")
    return [
        tag("h2", "Order of access"),
        tag("p", *legend, class_="quiet"),
        tag("div", *map(draw_order, explanation.orders[:MOST_ORDERS]), class_="orders"),
        *left_out(len(explanation.orders) - MOST_ORDERS, "pattern"),
    ]

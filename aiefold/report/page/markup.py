"""HTML and SVG elements. Whatever is not already markup is escaped, so a design's names stay text."""

from html import escape

from aiefold.wording import counted

_LONGEST_TEXT = 400


class Markup(str):
    __slots__ = ()


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """In the name of an attribute, `_` stands for `-`, and is dropped at the end, as in `class_`."""
    written = ""
    for key, value in attributes.items():
        if text := escape(value) if isinstance(value, str) else f"{round(value, 1):g}":
            written += f' {key.rstrip("_").replace("_", "-")}="{text}"'
    inside = "".join(each if isinstance(each, Markup) else escape(clipped(each, _LONGEST_TEXT)) for each in children)
    return Markup(f"<{name}{written}>{inside}</{name}>")


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def dot(colour: str) -> Markup:
    return tag("span", class_=f"dot {colour}")


def left_out(count: int, noun: str) -> list[Markup]:
    return [tag("p", f"Left out: {counted(count, noun)}. --json has all.", class_="quiet")] if count > 0 else []

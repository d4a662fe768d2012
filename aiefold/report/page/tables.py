"""A table of the explanation as HTML."""

from collections.abc import Sequence

from aiefold.report.page.markup import Markup, dot, left_out, tag
from aiefold.report.tables import Table

MOST_ROWS = 300


def html_table(table: Table, dots: Sequence[str] | None = None) -> list[Markup]:
    """Where there are dots, a row that has none is a total."""

    def cells(kind: str, row: tuple[str, ...], *before: Markup) -> list[Markup]:
        return [
            tag(kind, *before[: index == 0], text, class_="n" * (index in table.numeric))
            for index, text in enumerate(row)
        ]

    marks = [[] for _ in table.rows] if dots is None else [[dot(each)] for each in dots]
    rows = [tag("tr", *cells("td", row, *mark)) for row, mark in zip(table.rows, marks[:MOST_ROWS], strict=False)]
    rows += [tag("tr", *cells("td", row), class_="total") for row in table.rows[len(marks) :]]
    return [tag("table", tag("tr", *cells("th", table.headings)), *rows), *left_out(len(marks) - MOST_ROWS, "row")]

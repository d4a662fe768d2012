"""Shows what each channel moves, the predicted time, what bounds it and what would shorten it."""

import argparse
import json
import sys
import textwrap
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import aiefold
from aiefold import files
from aiefold.cli import options
from aiefold.cli.cost_options import add_costs, costs
from aiefold.errors import Diagnostic
from aiefold.report import tables
from aiefold.report.explanation import Explanation
from aiefold.report.prediction import Prediction
from aiefold.report.tables import Table
from aiefold.wording import aligned

#: One long list of consumers must not push every row's later columns off the screen.
_WIDEST_COLUMN = 44


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", metavar="DESIGN", help="with ObjectFifos, or lowered to locks and flows; - for stdin")
    parser.add_argument("--html", metavar="OUT", type=Path, help="also write a page with drawings")
    parser.add_argument("--trace", metavar="OUT", type=Path, help="also write the timeline, as a trace for Perfetto")
    add_costs(parser.add_argument)
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    explanation = aiefold.explain(
        options.source(arguments.design),
        timeline=bool(arguments.html or arguments.trace),
        **costs(arguments),
        **options.common(arguments),
    )
    outputs = [(arguments.html, aiefold.explanation_as_html(explanation))] if arguments.html else []
    outputs += [(arguments.trace, aiefold.explanation_as_trace(explanation))] if arguments.trace else []
    for path, text in outputs:
        with files.replacing(path) as stream:
            stream.write(text.encode(errors="replace"))
    prediction = explanation.prediction
    if arguments.json:
        print(json.dumps({"time_us": explanation.time_us, **_plain(explanation)}, indent=2))
    else:
        for warning in (*explanation.warnings, *(prediction.assumptions if prediction else ())):
            print(warning, file=sys.stderr)
        print("\n\n".join(_paragraphs(explanation)))
    return 0


def _paragraphs(explanation: Explanation) -> list[str]:
    paragraphs = [
        _aligned(tables.channel_table(explanation)) if explanation.sequence else "There is no runtime sequence."
    ]
    if explanation.connections:
        paragraphs.append(_aligned(tables.connection_table(explanation)))
    if explanation.budgets:
        paragraphs.append(_aligned(tables.budget_table(explanation)))
    for evidence, by_remedy in tables.grouped_advice(explanation.advice).items():
        lines = []
        for remedy, found in by_remedy.items():
            lines += [str(Diagnostic(f"{each.message} [{each.code}]", each.position, "advice")) for each in found]
            lines.append(_indented(remedy))
        paragraphs.append("\n".join([*lines, _indented(evidence)]))
    if explanation.prediction:
        paragraphs += _time_paragraphs(explanation.prediction)
    elif explanation.sequence and (why := explanation.untimed):
        paragraphs.append(str(why._replace(message=f"no time is predicted: {why.message}")))
    return paragraphs


def _time_paragraphs(prediction: Prediction) -> list[str]:
    return [
        _aligned(tables.actor_table(prediction)),
        "\n".join(tables.time_lines(prediction)),
        _aligned(tables.path_table(prediction)),
        _aligned(tables.change_table(prediction)) if prediction.changes else "No change that was tried saves 1%.",
    ]


def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 100, break_on_hyphens=False), "  ")


def _aligned(table: Table) -> str:
    return aligned([table.headings, *table.rows], table.numeric, _WIDEST_COLUMN)


def _plain(value: object) -> Any:
    """`dataclasses.asdict` would leave positions and dimensions as lists without names."""
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, tuple):
        items = list(map(_plain, value))
        return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items
    return value

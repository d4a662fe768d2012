"""Shows what each channel moves and in how long runs, with advice where they are short."""

import argparse
import json
import sys
import textwrap
from dataclasses import is_dataclass
from pathlib import Path

from aiefold import explain, explanation_as_html, files
from aiefold.cli import options
from aiefold.errors import Diagnostic
from aiefold.report.explanation import Explanation
from aiefold.report.tables import Table, budget_table, channel_table, connection_table, grouped_advice
from aiefold.wording import aligned

#: One long list of consumers must not push every row's later columns off the screen.
_WIDEST_COLUMN = 44


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", metavar="DESIGN", help="with ObjectFifos, or lowered to locks and flows; - for stdin")
    parser.add_argument("--html", metavar="OUT", type=Path, help="also write a page with drawings")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    explanation = explain(options.source(arguments.design), **options.common(arguments))
    if page := arguments.html:
        with files.replacing(page) as stream:
            stream.write(explanation_as_html(explanation).encode(errors="replace"))
    if arguments.json:
        print(json.dumps(_plain(explanation), indent=2))
    else:
        for warning in explanation.warnings:
            print(warning, file=sys.stderr)
        print("\n\n".join(_paragraphs(explanation)))
    return 0


def _paragraphs(explanation: Explanation) -> list[str]:
    paragraphs = [_aligned(channel_table(explanation)) if explanation.sequence else "There is no runtime sequence."]
    if explanation.connections:
        paragraphs.append(_aligned(connection_table(explanation)))
    if explanation.budgets:
        paragraphs.append(_aligned(budget_table(explanation)))
    for evidence, by_remedy in grouped_advice(explanation.advice).items():
        lines = []
        for remedy, found in by_remedy.items():
            lines += [str(Diagnostic(f"{each.message} [{each.code}]", each.position, "advice")) for each in found]
            lines.append(_indented(remedy))
        paragraphs.append("\n".join([*lines, _indented(evidence)]))
    return paragraphs


def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 100, break_on_hyphens=False), "  ")


def _aligned(table: Table) -> str:
    return aligned([table.headings, *table.rows], table.numeric, _WIDEST_COLUMN)


def _plain(value: object) -> object:
    """`dataclasses.asdict` would leave positions and dimensions as lists without names."""
    if is_dataclass(value):
        return {name: _plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, tuple):
        items = list(map(_plain, value))
        return dict(zip(value._fields, items, strict=True)) if hasattr(value, "_fields") else items
    return value

"""Runs a design without data, and reports its faults and hangs. Exits 1 for an error, and 3 if undecided."""

import argparse
import json
import sys
from collections import Counter

from aiefold import check
from aiefold.cli import options, progress
from aiefold.errors import Diagnostic, Position
from aiefold.model.findings import Finding
from aiefold.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "design",
        metavar="DESIGN",
        help="at any stage of aiecc, its project folder, an xclbin or a full ELF; - for stdin",
    )
    parser.add_argument("--insts", metavar="STREAM", help="the xclbin's instructions: binary, hex or an ELF")
    parser.add_argument("--entry", metavar="NAME", help="the kernel, where an xclbin or an ELF has several")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--strict", action="store_true", help="exit 1 for a warning too")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    with progress.shown() as watcher:
        report = check(
            options.source(arguments.design),
            insts=arguments.insts,
            entry=arguments.entry,
            strict=arguments.strict,
            watcher=watcher,
            **options.common(arguments),
        )
    if arguments.json:
        findings = [
            {"code": each.code, **_as_json(each), "notes": list(map(_as_json, each.notes))} for each in report.findings
        ]
        print(json.dumps({"outcome": report.outcome, "findings": findings}, indent=2))
    else:
        for finding in report.findings:
            print(finding, file=sys.stderr)
        counts = Counter(each.severity for each in report.findings if each.severity != "undecided")
        print(", ".join([report.outcome, *(counted(count, kind) for kind, count in counts.items())]))
    has_warnings = any(each.severity == "warning" for each in report.findings)
    if report.outcome == "undecided" and not (arguments.strict and has_warnings):
        return 3
    return 0 if report else 1


def _as_json(item: Finding | Diagnostic) -> dict[str, object]:
    return {"severity": item.severity, "message": item.message, **_place(item.position)}


def _place(at: Position | None) -> dict[str, object]:
    place: dict[str, object] = {"file": at and at.file, "line": at and at.line, "column": at and at.column}
    return place | {"in_mlir": _place(at.in_mlir)} if at and at.in_mlir else place

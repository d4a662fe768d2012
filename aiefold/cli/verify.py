"""Decides whether design or stream B can replace A. Exits 0 if so, 1 if not, and 3 if it cannot tell."""

import argparse
import json
import sys

from aiefold import verify
from aiefold.analysis.verify.verdict import Verdict
from aiefold.cli import options
from aiefold.wording import counted

_STATUS = {"same": 0, "different": 1, "undecided": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a design or a stream; - for stdin")
    parser.add_argument("second", metavar="B", help="another")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--transfers-only", action="store_true", help="compare only the addresses that each channel moves"
    )
    options.add_common(parser)
    options.add_flow(parser)


def run(arguments: argparse.Namespace) -> int:
    verdict = verify(
        options.source(arguments.first),
        options.source(arguments.second),
        flow=arguments.flow,
        transfers_only=arguments.transfers_only,
        **options.common(arguments),
    )
    if arguments.json:
        print(json.dumps(_as_json(verdict), indent=2))
    else:
        for finding in (*verdict.differences, *verdict.undecided, *verdict.warnings):
            print(finding, file=sys.stderr)
        print(_summary(verdict))
    return _STATUS[verdict.outcome]


def _summary(verdict: Verdict) -> str:
    proved = counted(
        len(verdict.proved), "channel or ObjectFifo consumer moves", "channels or ObjectFifo consumers move"
    )
    counts = {"different": len(verdict.differences), "undecided": len(verdict.undecided)}
    parts = [f"{proved} the same"] if verdict.proved else []
    details = ", ".join(parts + [f"{count} {name}" for name, count in counts.items() if count])
    return f"{verdict.outcome} ({details})" if details else verdict.outcome


def _as_json(verdict: Verdict) -> dict[str, object]:
    differences = [
        {"subject": subject, "byte": byte}
        | {
            name: side._asdict() | {"position": str(side.position)}
            for name, side in (("first", first), ("second", second))
        }
        for subject, byte, first, second in verdict.differences
    ]
    return {
        "outcome": verdict.outcome,
        "proved": verdict.proved,
        "differences": differences,
        "undecided": list(map(str, verdict.undecided)),
        "warnings": list(map(str, verdict.warnings)),
    }

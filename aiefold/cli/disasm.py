"""Prints an instruction stream, binary or hex, as the transfers that it makes."""

import argparse
import json
import sys

from aiefold import disassemble, stream_as_mlir
from aiefold.cli import options
from aiefold.cli.exit_status import stop_collecting
from aiefold.errors import UsageError
from aiefold.lower.stream.listing import Record, as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("stream", metavar="STREAM", help="insts.bin, or the same as hex text; - for stdin")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--raw", action="store_true", help="print each instruction, with its registers' fields")
    form.add_argument(
        "--mlir", action="store_true", help="print a design that `aiefold emit` turns into the same bytes"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    options.add_flow(parser)
    parser.add_argument("--bind", action="append", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    if arguments.mlir and arguments.json:
        raise UsageError("give --mlir or --json, not both")
    if arguments.bind:
        print("warning: a stream has no scalar arguments, so --bind changes nothing", file=sys.stderr)
    stop_collecting()
    stream = options.source(arguments.stream)
    if arguments.mlir:
        sys.stdout.write(stream_as_mlir(stream, flow=arguments.flow))
    else:
        report = disassemble(stream, raw=arguments.raw, flow=arguments.flow)
        sys.stdout.write(_as_json(report) if arguments.json else as_text(report))
    return 0


def _as_json(report: Record) -> str:
    """With a line for each step. Python indents several times more slowly than it encodes."""
    steps = ",".join(f"\n    {json.dumps(step)}" for step in report["steps"])
    return json.dumps(report | {"steps": []}, indent=2).replace('"steps": []', f'"steps": [{steps}\n  ]') + "\n"

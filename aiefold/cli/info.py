"""Prints what an xclbin or an ELF holds: its kernels and columns, and the routes and DMAs that it sets up."""

import argparse
import json
import sys

from aiefold import info
from aiefold.cli import options
from aiefold.runtime.compiled.describing import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an xclbin, a full ELF or an instruction ELF; - for stdin")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    report = info(options.source(arguments.file))
    sys.stdout.write(json.dumps(report, indent=2) + "\n" if arguments.json else as_text(report))
    return 0

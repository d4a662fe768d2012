"""Compiles a design's runtime sequence to the instruction stream, as aiecc does."""

import argparse
import sys
from pathlib import Path

from aiefold import emit, files
from aiefold.cli import options
from aiefold.errors import UsageError
from aiefold.lower.stream.container import as_hex


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", metavar="DESIGN", help="a design whose shim channels are allocated; - for stdin")
    parser.add_argument("-o", dest="output", metavar="OUT", default="-", help="standard output by default")
    parser.add_argument("--hex", action="store_true", help="one word a line, as text; so too for OUT.hex and OUT.txt")
    options.add_common(parser)
    options.add_flow(parser)


def run(arguments: argparse.Namespace) -> int:
    as_text = arguments.hex or arguments.output.lower().endswith((".hex", ".txt"))
    if arguments.output == "-" and not as_text and sys.stdout.isatty():
        raise UsageError("the stream is binary; give -o insts.bin, or --hex")
    stream = emit(options.source(arguments.design), flow=arguments.flow, **options.common(arguments))
    data = as_hex(stream).encode() if as_text else stream
    if arguments.output == "-":
        sys.stdout.buffer.write(data)
    else:
        with files.replacing(Path(arguments.output)) as output:
            output.write(data)
    return 0

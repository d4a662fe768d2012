"""Stores weights in the order in which a design's cores consume them, or in a kernel's layout."""

import argparse
import sys

from aiefold.cli import pack_layout
from aiefold.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DESIGN", help="a design with ObjectFifos; with --layout, a tensor")
    parser.add_argument("-o", dest="output", metavar="OUT", required=True, help="a folder; with --layout, a file")
    group = parser.add_argument_group("for a design")
    group.add_argument(
        "--weight",
        metavar="ARG=SOURCE[:NAME]",
        action="append",
        default=[],
        help="may end in ,transpose ,pad ,cast ,raw ,axis=N ,shape=RxC; NAME may be a glob over layers",
    )
    group.add_argument("--keep-xclbin", action="store_true", help="change only the runtime sequence")
    group.add_argument("--allow-growth", action="store_true", help="store overlapping windows more than once")
    group.add_argument("--bind", metavar="ARG=VALUE", action="append", default=[], help="give a scalar its value")
    group.add_argument("--syntax", metavar="RELEASE", help="the mlir-aie release to write for")
    pack_layout.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.layout:
        return _pack_design(arguments)
    if arguments.weight or arguments.keep_xclbin or arguments.allow_growth or arguments.syntax or arguments.bind:
        raise UsageError("--layout packs one tensor, and takes none of the options for a design")
    return pack_layout.run(arguments)


def _pack_design(arguments: argparse.Namespace) -> int:
    # A layout needs none of these.
    from rich.console import Console
    from rich.progress import Progress

    from aiefold import pack
    from aiefold.api.isolation import stay_in_process
    from aiefold.cli import options
    from aiefold.passes.bindings import parse_bindings

    if arguments.unpack:
        raise UsageError("--unpack needs --layout")
    if arguments.raw:
        raise UsageError("--raw needs --layout; for a design, write ,raw after the --weight")
    stay_in_process()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("packing", total=None)
        tensors = pack(
            options.source(arguments.source),
            arguments.weight,
            arguments.output,
            keep_xclbin=arguments.keep_xclbin,
            allow_growth=arguments.allow_growth,
            bind=parse_bindings(arguments.bind),
            syntax=arguments.syntax,
            progress=lambda done, total: bar.update(task, completed=done, total=total),
        )
    for name, sources, size, padded, error, rotary in tensors:
        changes = [f", {padded:,} zeros added"] * bool(padded) + [f", rounded by up to {error:.3g}"] * bool(error)
        changes += [f", rotary order {rotary}"] * bool(rotary)
        print(f"{name}: {size:,} bytes from {' and '.join(sources)}{''.join(changes)}")
    return 0

"""Stores weights in the order in which a design's cores consume them, in a kernel's layout, or both."""

import argparse
import atexit
import gc
import json
from dataclasses import replace
from typing import Any

from aiefold.cli import pack_layout, pack_model
from aiefold.cli.cost_options import add_costs, costs
from aiefold.cli.progress import bar
from aiefold.errors import UsageError
from aiefold.weights.rotary import ROTARY_ORDERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="DESIGN",
        help="a design with ObjectFifos; with --rule, a model; with --layout alone, a tensor",
    )
    add("-o", dest="output", metavar="OUT", required=True, help="a folder; with --layout alone, a file")
    add("--rotary", choices=ROTARY_ORDERS, help="convert the rows of q and k to this order")
    add("--json", action="store_true", help="print JSON")
    add = parser.add_argument_group("for a design").add_argument
    add(
        "--weight",
        metavar="ARG=SOURCE[:NAME]",
        action="append",
        default=[],
        help="may end in ,transpose ,pad ,cast ,raw ,axis=N ,shape=RxC ,layout=LAYOUT; NAME may be a glob over layers",
    )
    add("--keep-xclbin", action="store_true", help="change only the runtime sequence")
    add("--allow-growth", action="store_true", help="store overlapping windows more than once")
    add("--bind", metavar="ARG=VALUE", action="append", default=[], help="give a scalar its value")
    add("--syntax", metavar="RELEASE", help="the mlir-aie release to write for")
    add("--tune", action="store_true", help="then change fifos and transfers for a shorter predicted time")
    add_costs(add)
    pack_layout.add_arguments(parser)
    pack_model.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("keep_xclbin", "allow_growth", "syntax")}
    if arguments.bind:
        from aiefold.passes.bindings import parse_bindings

        options["bind"] = parse_bindings(arguments.bind)
    if arguments.tune:
        options["tune"] = costs(arguments)
    elif arguments.profile or arguments.kernel_cycles:
        raise UsageError("--profile and --kernel-cycles are for --tune")
    if arguments.rules:
        if arguments.weight or arguments.layout or arguments.unpack:
            raise UsageError("a rule says how its tensors are packed; give no --weight, --layout or --unpack")
        report, text = pack_model.run(arguments, options)
    elif arguments.layout and not arguments.weight:
        if any(options.values()):
            raise UsageError("--layout without --weight packs one tensor, and takes none of the options for a design")
        report, text = pack_layout.run(arguments)
    else:
        report, text = _pack_design(arguments, options)
    print(json.dumps(report, indent=2) if arguments.json else text)
    return 0


def _pack_design(arguments: argparse.Namespace, design_options: dict[str, Any]) -> tuple[object, str]:
    # A layout needs none of these.
    from aiefold import Weight, pack
    from aiefold.api.isolation import stay_in_process
    from aiefold.cli import options

    if arguments.unpack:
        raise UsageError("--unpack needs --layout, and takes no --weight")
    if arguments.raw:
        raise UsageError("--raw needs --layout or --rule; for a design, write ,raw after the --weight")
    stay_in_process()
    atexit.register(gc.freeze)  # Python would search all of the design for cycles as it exits.
    weights = [replace(each, layout=each.layout or arguments.layout) for each in map(Weight.parse, arguments.weight)]
    design = options.source(arguments.source)
    with bar() as progress:
        tensors = pack(design, weights, arguments.output, rotary=arguments.rotary, progress=progress, **design_options)
    lines = []
    for name, sources, size, padded, error, rotary in tensors:
        changes = [f", {padded:,} zeros added"] * bool(padded) + [f", rounded by up to {error:.3g}"] * bool(error)
        changes += [f", rotary order {rotary}"] * bool(rotary)
        lines.append(f"{name}: {size:,} bytes from {' and '.join(sources)}{''.join(changes)}")
    return {"output": arguments.output, "tensors": [each._asdict() for each in tensors]}, "\n".join(lines)

"""`aiefold pack --rule`: packs a whole model."""

import argparse
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiefold import files
from aiefold.cli.progress import bar
from aiefold.errors import Position, UsageError
from aiefold.wording import aligned, counted

if TYPE_CHECKING:
    from aiefold.lower.packed.rules import Rule


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "for a whole model: SOURCE to a folder, or a .safetensors or .q4nx file"
    ).add_argument
    add(
        "--rule",
        metavar="PATTERN=HOW[,as=NAME]",
        action="append",
        dest="rules",
        default=[],
        help="HOW is a layout, copy, skip or DESIGN.mlir:ARG; the first pattern that matches a tensor takes it",
    )
    add("--rules", metavar="FILE", action="append", type=Path, help="rules, one a line; # starts a comment")


def run(arguments: argparse.Namespace, design_options: dict[str, Any]) -> tuple[object, str]:
    """The report, for JSON and as text."""
    from aiefold.api.whole_models import pack_model
    from aiefold.lower.packed.rules import SKIP, Rule

    rules = [
        rule
        for each in arguments.rules
        for rule in (_read_rules(each) if isinstance(each, Path) else [Rule.parse(each)])
    ]
    if any(rule.design for rule in rules):
        from aiefold.api.isolation import stay_in_process

        stay_in_process()
    # A scheduler's kill would otherwise leave a draft of the model's size.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with bar() as progress:
        tensors, left_out = pack_model(
            arguments.source,
            rules,
            arguments.output,
            rotary=arguments.rotary,
            raw=arguments.raw,
            progress=progress,
            **design_options,
        )
    rows = []
    for rule in rules:
        sizes = [each.size_bytes for each in tensors if each.rule is rule]
        if rule.how != SKIP and sizes:
            rows.append(("", rule.pattern, counted(len(sizes), "tensor"), counted(sum(sizes), "byte"), rule.how))
    total = counted(sum(each.size_bytes for each in tensors), "byte")
    lines = [f"{arguments.output}: {counted(len(tensors), 'tensor')}, {total}", aligned(rows, right={2, 3})]
    lines += [f"{each.name} is tied to {each.entry.same_as}, and stored once" for each in tensors if each.entry.same_as]
    orders = Counter(each.entry.rotary.order for each in tensors if each.entry.rotary)
    lines += [f"rotary order {order}: {counted(count, 'tensor')}" for order, count in orders.items()]
    if left_out:
        lines += [f"left out, since no pattern takes them: {counted(len(left_out), 'tensor')}"]
        lines += [f"  {name}" for name in left_out]
    described = {each.name: {"size_bytes": each.size_bytes, **each.entry.as_json()} for each in tensors}
    return {"output": arguments.output, "tensors": described, "left_out": left_out}, "\n".join(lines)


def _read_rules(path: Path) -> list["Rule"]:
    from aiefold.lower.packed.rules import Rule

    rules = []
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        if text := f" {line}".replace("\t", " ").partition(" #")[0].strip():
            try:
                rules.append(Rule.parse(text))
            except UsageError as error:
                raise UsageError(error.message, Position(str(path), number, 1)) from None
    return rules

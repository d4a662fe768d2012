"""`aiefold tensor --compare`: two whole models, or two tensors."""

import argparse
import json
import math
from collections import Counter
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from aiefold.api.comparing import compare_models, compare_tensors
from aiefold.cli.progress import bar
from aiefold.weights.comparing.models import ModelComparison
from aiefold.weights.comparing.pairing import pair_names
from aiefold.weights.comparing.tensors import finite_or_none
from aiefold.weights.source import TensorSource
from aiefold.weights.statistics import compare_arrays
from aiefold.weights.tensor import Tensor
from aiefold.wording import aligned, counted, figure, listed, printable

Report = dict[str, Any]

_STATUS = {"match": 0, "mismatch": 1, "undecided": 3}
_OUTCOMES = {
    "same": "same",
    "quantization": "quantization error",
    "tolerated": "within the tolerance",
    "slip": "slip",
    "different": "different",
    "unreadable": "unreadable",
}


def run_on_models(first: TensorSource, second: TensorSource, arguments: argparse.Namespace) -> int:
    options = {"names": arguments.name or "*", "tolerance": arguments.tolerance, "untyped": arguments.untyped}
    with bar("comparing") as progress:
        result = compare_models(first, second, progress=progress, **options)
    if arguments.json:
        report = {"first": first.name, "second": second.name, "outcome": result.outcome} | asdict(result)
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        print(_models_text(result, first.name, second.name))
    return _STATUS[result.outcome]


def _models_text(result: ModelComparison, first: str, second: str) -> str:
    tensors = [asdict(tensor) for tensor in result.tensors]
    rows: list[tuple[str, ...]] = [("name", "compared with", "error", "cosine", "worst row", "its error", "result")]
    for each in tensors:
        other = "" if each["other_name"] == each["name"] else printable(each["other_name"])
        figures = (("error", ".3g"), ("cosine", ".6f"), ("worst_row", "d"), ("worst_row_error", ".3g"))
        numbers = ("-" if each[key] is None else format(each[key], form) for key, form in figures)
        rows.append((printable(each["name"]), other, *numbers, _finding(each)))
    columns = [place for place in range(7) if place != 1 or any(row[1] for row in rows[1:])]
    lines = [aligned(([row[place] for place in columns] for row in rows), widest=80)] if tensors else []
    for source, names in ((first, result.only_in_first), (second, result.only_in_second)):
        if names:
            lines += [f"only in {printable(source)}:", *(f"  {printable(name)}" for name in names)]
    if result.not_weights:
        lines.append(f"on one side, and not weights: {listed(map(printable, result.not_weights), most=4)}")
    lines += [f"not the whole model: {printable(reason)}" for reason in result.incomplete]
    counts = Counter(each.slip.kind if each.slip else _OUTCOMES[each.outcome] for each in result.tensors)
    counts["on one side only"] = len(result.only_in_first) + len(result.only_in_second)
    found = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    return "\n".join([*lines, f"{result.outcome}: {counted(len(tensors), 'pair')}{found}"])


def _finding(result: Report) -> str:
    text = _OUTCOMES[result["outcome"]]
    if slip := result["slip"]:
        detail = f"{slip['detail']}; " * bool(slip["detail"])
        text = f"slip: {slip['kind']} ({detail}undone, the error is {slip['error_when_undone'] or 0:.3g})"
    return printable("; ".join([text, *result["notes"]]))


def counterpart(tensor: Tensor, source: TensorSource, name: str | None, arguments: argparse.Namespace) -> Tensor:
    """The named tensor, the only one, or the one that has the same name in its own scheme."""
    if name is None and len(source) != 1:
        name = tensor.name
        if name not in source:
            aliases = {own: getattr(found, "aliases", ()) for own, found in source.describe().items()}
            pairs = pair_names({name: tensor.aliases}, aliases)
            name = pairs[0].second[0] if len(pairs) == 1 and len(pairs[0].second) == 1 else name
    return source.tensor(name, untyped=arguments.untyped)


def comparison_of(tensor: Tensor, other: Tensor, arguments: argparse.Namespace) -> Report:
    other = replace(other, load=cache(other.load))
    values, lined_up = tensor.read(), other
    if tensor.rotary and tensor.rotary.order != "unknown" and other.rotary and other.rotary.heads:
        lined_up = other.in_rotary_order(tensor.rotary.order)
    comparison = compare_arrays(values, lined_up.read().T if arguments.transpose else lined_up.read())
    rows = np.flatnonzero(np.isfinite(comparison.row_ratios))
    ratios = comparison.row_ratios[rows]
    row_ratio = None
    if rows.size:
        row_ratio = {
            "median": float(np.median(ratios)),
            "minimum": float(ratios.min()),
            "minimum_row": int(rows[ratios.argmin()]),
            "maximum": float(ratios.max()),
            "maximum_row": int(rows[ratios.argmax()]),
            "rows_without": comparison.row_ratios.size - rows.size,
        }
    return {
        "differing": comparison.differing,
        "largest_difference": finite_or_none(comparison.largest_difference),
        "largest_at": comparison.largest_at,
        "correlation": comparison.correlation,
        "row_ratio": row_ratio,
    } | asdict(compare_tensors(tensor, other, transpose=arguments.transpose, tolerance=arguments.tolerance))


def comparison_rows(comparison: Report) -> list[tuple[str, str]]:
    other, ratio = comparison["other"], comparison["row_ratio"]
    place = f" at {list(comparison['largest_at'])}" if comparison["largest_difference"] else ""
    ratios = "none"
    if ratio:
        ratios = (
            f"median {ratio['median']:.6g}, from {ratio['minimum']:.6g} (row {ratio['minimum_row']}) "
            f"to {ratio['maximum']:.6g} (row {ratio['maximum_row']})"
        ) + (f"; {ratio['rows_without']:,} rows of the other are zero" if ratio["rows_without"] else "")
    worst = comparison["worst_row"]
    in_row = "" if worst is None else f", and {figure(comparison['worst_row_error'])} in the worst row, {worst}"
    return [
        ("compared with", f"{printable(other['name'])}, {other['dtype']} {list(other['shape'])}"),
        ("differing", f"{comparison['differing']:,} of {math.prod(other['shape']):,}"),
        ("largest difference", figure(comparison["largest_difference"]) + place),
        ("correlation", figure(comparison["correlation"])),
        ("row norm ratio", ratios),
        ("relative error", figure(comparison["error"]) + in_row),
        ("cosine", figure(comparison["cosine"])),
        ("result", _finding(comparison)),
    ]

"""Lists a model's tensors, or reads one and shows where its bytes came from."""

import argparse
import json
import math
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from aiefold.errors import UsageError
from aiefold.weights.elements import Array, DType, Shape, dtype_named
from aiefold.weights.npy import save_array
from aiefold.weights.opening import open_tensors, split_tensor_reference
from aiefold.weights.source import TensorSource
from aiefold.weights.statistics import compare_arrays, summarize_array
from aiefold.weights.tensor import Tensor
from aiefold.wording import aligned

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a .safetensors, .onnx, .gguf, .npy or .npz file, a model's folder, or hf://owner/repo[@revision]",
    )
    add("name", metavar="NAME", nargs="?", help="the tensor to read, or a glob of those to list")
    add("--out", metavar="FILE.npy", type=Path, help="save the values; quantized ones as float32")
    add("--compare", metavar="OTHER[:NAME]", help="compare with another tensor; exit 1 if they differ")
    add("--transpose", action="store_true", help="transpose the other tensor before comparing")
    add("--shape", metavar="N,K", type=_numbers, help="the tensor's shape, where the file has lost it")
    add("--sizes", metavar="A,B", type=_numbers, help="the model's sizes, in place of those in config.json")
    add("--untyped", metavar="DTYPE", type=_dtype, help="the type of numpy arrays that were saved without one")
    add("--raw", action="store_true", help="give quantized weights as they are stored, with no scale applied")
    add("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    if arguments.transpose and arguments.compare is None:
        raise UsageError("--transpose needs --compare")
    if arguments.out and arguments.out.suffix not in (".npy", ""):
        raise UsageError(f"--out writes a .npy file, not {arguments.out.suffix}")
    source = open_tensors(arguments.source, sizes=arguments.sizes, raw=arguments.raw)
    wants_one = any(value is not None for value in (arguments.out, arguments.compare, arguments.shape))
    if wants_one or arguments.name in source:
        report, as_text = _read(source, arguments), _tensor_text
    else:
        report, as_text = _list(source, arguments), _listing_text
    print(json.dumps(report, indent=2, allow_nan=False) if arguments.json else as_text(report))
    return 1 if "comparison" in report and report["comparison"]["differing"] else 0


def _numbers(text: str) -> Shape:
    numbers = text.strip("[](), ")
    if not re.fullmatch(r"[0-9]{1,18}( *[,x ] *[0-9]{1,18})*", numbers):
        raise argparse.ArgumentTypeError(f"expected numbers such as 2048,8192, not {text!r}")
    return tuple(map(int, re.findall(r"[0-9]+", numbers)))


def _dtype(name: str) -> DType:
    if (dtype := dtype_named(name)) is None:
        raise argparse.ArgumentTypeError(f"expected a type such as bfloat16 or float8_e4m3fn, not {name!r}")
    return dtype


def _list(source: TensorSource, arguments: argparse.Namespace) -> Report:
    names = None if arguments.name is None else source.matching(arguments.name)
    report: Report = {"source": source.name, "tensors": [], "unavailable": []}
    for name, found in source.describe(names, untyped=arguments.untyped).items():
        if isinstance(found, Tensor):
            report["tensors"].append(_description(found))
        else:
            report["unavailable"].append({"name": name, "summary": found.summary, "reason": found.message})
    if reason := source.incomplete(arguments.name or "*"):
        report["incomplete"] = reason
    return report


def _read(source: TensorSource, arguments: argparse.Namespace) -> Report:
    tensor = source.tensor(arguments.name, shape=arguments.shape, untyped=arguments.untyped)
    other = None if arguments.compare is None else _other_tensor(tensor, arguments)
    values = tensor.read()
    summary = {key: _finite(value) for key, value in asdict(summarize_array(values)).items()}
    report = _description(tensor) | summary
    if other is not None:
        other_values = other.read().T if arguments.transpose else other.read()
        report["comparison"] = {"other": _description(other), **_comparison(values, other_values)}
    if arguments.out:
        save_array(arguments.out, values)
        report["saved"] = str(arguments.out)
    return report


def _other_tensor(tensor: Tensor, arguments: argparse.Namespace) -> Tensor:
    location, name = split_tensor_reference(arguments.compare)
    source = open_tensors(location, sizes=arguments.sizes, raw=arguments.raw)
    if name is None and len(source) != 1:
        name = tensor.name
    return source.tensor(name, untyped=arguments.untyped)


def _description(tensor: Tensor) -> Report:
    keys = ("name", "dtype", "shape", "shape_from", "size_bytes")
    return {key: getattr(tensor, key) for key in keys} | {"spans": [span._asdict() for span in tensor.spans]}


def _comparison(values: Array, other_values: Array) -> Report:
    comparison = compare_arrays(values, other_values)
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
        "largest_difference": _finite(comparison.largest_difference),
        "largest_at": comparison.largest_at,
        "correlation": comparison.correlation,
        "row_ratio": row_ratio,
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _listing_text(report: Report) -> str:
    tensors, unavailable = report["tensors"], report["unavailable"]
    rows = [("name", "dtype", "shape", "bytes", "shape from")]
    for item in tensors:
        size = f"{item['size_bytes']:,}" if item["spans"] else "-"
        origin = item["shape_from"].partition(" (")[0]
        rows.append((_printable(item["name"]), item["dtype"], str(list(item["shape"])), size, origin))
    rows += [(_printable(item["name"]), f"({item['summary']})", "", "", "") for item in unavailable]
    # One very long name must not widen every line.
    lines = [aligned(rows, right=[3], widest=80)]
    total = f"{len(tensors):,} readable, {sum(item['size_bytes'] for item in tensors):,} bytes"
    lines.append(total + (f"; {len(unavailable):,} not readable (name one to see why)" if unavailable else ""))
    if "incomplete" in report:
        lines.append(f"not the whole model: {_printable(report['incomplete'])}")
    return "\n".join(lines)


def _tensor_text(report: Report) -> str:
    rows = [
        ("name", _printable(report["name"])),
        ("dtype", report["dtype"]),
        ("shape", f"{list(report['shape'])}, from {report['shape_from']}"),
    ]
    file = None
    for span in report["spans"]:
        if span["file"] != file:
            file = span["file"]
            rows += [("file", _printable(file)), ("data section", f"starts at byte {span['data_start']:,}")]
        size = span["end"] - span["start"]
        read = f"{span['start']:,} to {span['end'] - 1:,} inclusive ({size:,} bytes of {span['holds']})"
        rows.append(("bytes read", read if size else "none"))
    if file is None:
        rows.append(("bytes read", "a list of numbers inside the model file"))
    rows += [(label, _number(report[key])) for label, key in _FIGURES.items()]
    if "comparison" in report:
        rows += _comparison_rows(report["comparison"])
    if "saved" in report:
        rows.append(("saved", _printable(report["saved"])))
    return aligned(rows)


_FIGURES = {"mean": "mean", "min": "minimum", "max": "maximum", "non-finite": "non_finite"}


def _comparison_rows(comparison: Report) -> list[tuple[str, str]]:
    other, ratio = comparison["other"], comparison["row_ratio"]
    place = f" at {list(comparison['largest_at'])}" if comparison["largest_difference"] else ""
    ratios = "none"
    if ratio:
        ratios = (
            f"median {ratio['median']:.6g}, from {ratio['minimum']:.6g} (row {ratio['minimum_row']}) "
            f"to {ratio['maximum']:.6g} (row {ratio['maximum_row']})"
        ) + (f"; {ratio['rows_without']:,} rows of the other are zero" if ratio["rows_without"] else "")
    return [
        ("compared with", f"{_printable(other['name'])}, {other['dtype']} {list(other['shape'])}"),
        ("differing", f"{comparison['differing']:,} of {math.prod(other['shape']):,}"),
        ("largest difference", _number(comparison["largest_difference"]) + place),
        ("correlation", _number(comparison["correlation"])),
        ("row norm ratio", ratios),
    ]


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"


def _printable(text: str) -> str:
    """A name from a file may hold newlines or terminal escapes."""
    return text if text and text.isprintable() else repr(text)

"""Lists a model's tensors, reads one and shows where its bytes came from, or compares two models."""

import argparse
import json
import re
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path

from aiefold.cli.tensor_compare import Report, comparison_of, comparison_rows, counterpart, run_on_models
from aiefold.errors import UsageError
from aiefold.lower.packed.opening import open_tensors
from aiefold.weights.comparing.tensors import finite_or_none
from aiefold.weights.elements import DType, Shape, dtype_named
from aiefold.weights.npy import save_array
from aiefold.weights.opening import split_tensor_reference
from aiefold.weights.rotary import ROTARY_ORDERS, Rotary
from aiefold.weights.source import TensorSource, check_has_query_or_key
from aiefold.weights.statistics import summarize_array
from aiefold.weights.tensor import Tensor
from aiefold.wording import aligned, figure, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a .safetensors, .onnx, .gguf, .npy or .npz file, a model's folder, or hf://owner/repo[@revision]",
    )
    add("name", metavar="NAME", nargs="?", help="the tensor to read, or a glob of those to list or compare")
    add("--out", metavar="FILE.npy", type=Path, help="save the values; quantized ones as float32")
    add("--compare", metavar="OTHER[:NAME]", help="compare with another model, or one tensor with another")
    add("--tolerance", metavar="ERROR", type=float, default=0, help="a relative error that --compare lets pass")
    add("--rotary", choices=ROTARY_ORDERS, help="read a q or k projection in this rotary order")
    add("--transpose", action="store_true", help="transpose the other tensor before comparing")
    add("--shape", metavar="N,K", type=_numbers, help="the tensor's shape, where the file has lost it")
    add("--sizes", metavar="A,B", type=_numbers, help="the model's sizes, in place of those in config.json")
    add("--untyped", metavar="DTYPE", type=_dtype, help="the type of numpy arrays that were saved without one")
    add("--raw", action="store_true", help="give quantized weights as they are stored, with no scale applied")
    add("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    for option in ("transpose", "tolerance"):
        if getattr(arguments, option) and arguments.compare is None:
            raise UsageError(f"--{option} needs --compare")
    if arguments.out and arguments.out.suffix not in (".npy", ""):
        raise UsageError(f"--out writes a .npy file, not {arguments.out.suffix}")
    open_source = partial(open_tensors, sizes=arguments.sizes, raw=arguments.raw)
    source, other_source, other_name = open_source(arguments.source), None, None
    if arguments.compare is not None:
        location, other_name = split_tensor_reference(arguments.compare)
        other_source = open_source(location)
    options_of_one = (arguments.out, arguments.shape, arguments.rotary, arguments.transpose or None, other_name)
    if any(value is not None for value in options_of_one) or arguments.name in source:
        report, as_text = _read(source, other_source, other_name, arguments), _tensor_text
    elif other_source is None:
        report, as_text = _list(source, arguments), _listing_text
    elif arguments.name is None and len(source) == 1:
        report, as_text = _read(source, other_source, None, arguments), _tensor_text
    else:
        return run_on_models(source, other_source, arguments)
    print(json.dumps(report, indent=2, allow_nan=False) if arguments.json else as_text(report))
    if (result := report.get("comparison")) is None or result["outcome"] == "same":
        return 0
    # One pair must be equal, unless it is given a tolerance.
    return int(result["outcome"] == "slip" or not 0 < (result["error"] or 0) <= arguments.tolerance)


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
            why = {"summary": found.summary, "reason": found.message}
            report["unavailable"].append({"name": name, "shape": found.shape, **why})
    if reason := source.incomplete(arguments.name or "*"):
        report["incomplete"] = reason
    return report


def _read(
    source: TensorSource, other_source: TensorSource | None, other_name: str | None, arguments: argparse.Namespace
) -> Report:
    tensor = source.tensor(arguments.name, shape=arguments.shape, untyped=arguments.untyped)
    if arguments.rotary:
        check_has_query_or_key(arguments.rotary, source)
        tensor = tensor.in_rotary_order(arguments.rotary)
    other = None if other_source is None else counterpart(tensor, other_source, other_name, arguments)
    tensor = replace(tensor, load=cache(tensor.load))
    values = tensor.read()
    summary = {key: finite_or_none(value) for key, value in asdict(summarize_array(values)).items()}
    report = _description(tensor) | summary
    if other is not None:
        report["comparison"] = {"other": _description(other), **comparison_of(tensor, other, arguments)}
    if arguments.out:
        save_array(arguments.out, values)
        report["saved"] = str(arguments.out)
    return report


def _description(tensor: Tensor) -> Report:
    keys = ("name", "dtype", "shape", "shape_from", "size_bytes")
    rotary = {"rotary": asdict(tensor.rotary)} if tensor.rotary else {}
    return {key: getattr(tensor, key) for key in keys} | rotary | {"spans": [span._asdict() for span in tensor.spans]}


def _listing_text(report: Report) -> str:
    tensors, unavailable = report["tensors"], report["unavailable"]
    rows = [
        ("name", "dtype", "shape", "bytes", "shape from", "rotary order" * any("rotary" in item for item in tensors))
    ]
    for item in tensors:
        size = f"{item['size_bytes']:,}" if item["spans"] else "-"
        origin = item["shape_from"].partition(" (")[0]
        order = item["rotary"]["order"] if "rotary" in item else ""
        rows.append((printable(item["name"]), item["dtype"], str(list(item["shape"])), size, origin, order))
    for item in unavailable:
        shape = str(list(item["shape"])) if item["shape"] else ""
        rows.append((printable(item["name"]), f"({item['summary']})", shape, "", "", ""))
    # One very long name must not widen every line.
    lines = [aligned(rows, right=[3], widest=80)]
    total = f"{len(tensors):,} readable, {sum(item['size_bytes'] for item in tensors):,} bytes"
    lines.append(total + (f"; {len(unavailable):,} not readable (name one to see why)" if unavailable else ""))
    if "incomplete" in report:
        lines.append(f"not the whole model: {printable(report['incomplete'])}")
    return "\n".join(lines)


def _tensor_text(report: Report) -> str:
    rows = [
        ("name", printable(report["name"])),
        ("dtype", report["dtype"]),
        ("shape", f"{list(report['shape'])}, from {report['shape_from']}"),
    ]
    if "rotary" in report:
        rows.append(("rotary order", printable(str(Rotary(**report["rotary"])))))
    file = None
    for span in report["spans"]:
        if span["file"] != file:
            file = span["file"]
            rows += [("file", printable(file)), ("data section", f"starts at byte {span['data_start']:,}")]
        size = span["end"] - span["start"]
        read = f"{span['start']:,} to {span['end'] - 1:,} inclusive ({size:,} bytes of {span['holds']})"
        rows.append(("bytes read", read if size else "none"))
    if file is None:
        rows.append(("bytes read", "a list of numbers inside the model file"))
    rows += [(label, figure(report[key])) for label, key in _FIGURES.items()]
    if "comparison" in report:
        rows += comparison_rows(report["comparison"])
    if "saved" in report:
        rows.append(("saved", printable(report["saved"])))
    return aligned(rows)


_FIGURES = {"mean": "mean", "min": "minimum", "max": "maximum", "non-finite": "non_finite"}

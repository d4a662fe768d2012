"""`aiefold pack --layout`: packs one matrix for a kernel, or unpacks it."""

import argparse
from pathlib import Path

from aiefold.errors import UsageError
from aiefold.files import replacing
from aiefold.lower.gathering import flat_bytes
from aiefold.lower.packed.opening import MODEL_VERSION_KEY, open_tensors
from aiefold.weights.checkpoint import Q4NX_SUFFIX
from aiefold.weights.elements import Array
from aiefold.weights.npy import save_array
from aiefold.weights.opening import split_tensor_reference
from aiefold.weights.source import check_has_query_or_key
from aiefold.weights.storage import LocalFile
from aiefold.weights.tensor import Tensor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("without a design: SOURCE[:TENSOR] to a .npy or .bin file").add_argument
    add(
        "--layout",
        metavar="NAME[:OPTION=VALUE,...]",
        help="bfp16ebs8, awq, q4nx, copy, or aie2- or aie2p- and then a, b, b-col-major, c or c-col-major; "
        "with --weight, the layout of each that has none of its own",
    )
    add(
        "--unpack", action="store_true", help="from the layout to the plain matrix; needs the option shape=ROWSxCOLUMNS"
    )
    add("--raw", action="store_true", help="take a quantized tensor's stored codes, with no scale applied")


def run(arguments: argparse.Namespace) -> tuple[object, str]:
    """The report, for JSON and as text."""
    # Loads the native kernel, which `--help` can do without.
    from aiefold.api.layouts import pack_layout, unpack_layout
    from aiefold.lower.layouts.naming import check_takes_inputs_first, parse_layout

    layout = parse_layout(arguments.layout)
    output = Path(arguments.output or "")
    if output.suffix not in (".npy", ".bin"):
        raise UsageError("--layout writes one file: give -o a name that ends in .npy or .bin")
    if arguments.unpack and arguments.rotary:
        raise UsageError("--rotary needs a model's heads, which packed bytes do not tell")
    reference = str(arguments.source)
    if not arguments.unpack:
        tensor = _tensor(reference, layout.dtype, arguments)
        if tensor.inputs_first:
            check_takes_inputs_first(arguments.layout)
        tensor = tensor.in_rotary_order(arguments.rotary) if arguments.rotary else tensor
        weight, rotary = tensor.load(), tensor.rotary.order if tensor.rotary else None
        result = pack_layout(weight, arguments.layout)
        error = layout.largest_error(weight, result)
        summary = f"packed {tensor.dtype} {list(tensor.shape)} as"
    else:
        is_bare = reference.endswith(".bin")
        packed = _bytes_of(Path(reference)) if is_bare else _tensor(reference, layout.dtype, arguments).read()
        result = unpack_layout(packed, arguments.layout)
        summary, error, rotary = "unpacked to", 0.0, None
    if output.suffix == ".npy":
        save_array(output, result)
    else:
        with replacing(output) as stream:
            stream.write(flat_bytes(result).data)
    changes = f", rounded by up to {error:.3g}" * bool(error) + f", rotary order {rotary}" * bool(rotary)
    report = {"output": str(output), "dtype": result.dtype.name, "shape": result.shape, "size_bytes": result.nbytes}
    return (
        report | {"largest_error": error, "rotary": rotary},
        f"{output}: {summary} {result.dtype} {list(result.shape)}, {result.nbytes:,} bytes{changes}",
    )


def _tensor(reference: str, untyped: str | None, arguments: argparse.Namespace) -> Tensor:
    location, name = split_tensor_reference(reference)
    source = open_tensors(location, raw=arguments.raw)
    if arguments.unpack and (MODEL_VERSION_KEY in source.metadata or source.name.lower().endswith(Q4NX_SUFFIX)):
        # Its blocks are what there is to unpack.
        source = open_tensors(location, raw=True)
    check_has_query_or_key(arguments.rotary, source)
    return source.tensor(name, untyped=untyped)


def _bytes_of(path: Path) -> Array:
    file = LocalFile(path.absolute())
    return file.read(0, file.size)

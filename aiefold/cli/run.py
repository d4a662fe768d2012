"""Runs a design on the simulator, or an xclbin or a full ELF on the NPU, and writes its outputs."""

import argparse
import gc
import os
import re
import statistics
import sys
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from aiefold import KernelFile, Runner, files, load, save_array
from aiefold.cli import options, progress
from aiefold.cli.exit_status import collect_at_exit
from aiefold.errors import AiefoldError, UndecidedError, UsageError
from aiefold.passes.bindings import parse_bindings
from aiefold.runtime.cpp.kernels import split_flags
from aiefold.runtime.inputs import bind_files, output_targets
from aiefold.runtime.memref_arrays import UNTYPED
from aiefold.runtime.npu.running import DEFAULT_TIMEOUT_SECONDS
from aiefold.sim.timing.time_table import append_row, with_row
from aiefold.weights.elements import Array
from aiefold.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a design, a packed folder, an xclbin or a full ELF; - for stdin")
    for flag, metavar, does in (
        ("--input", "[ARG=]FILE", "a .npy or .npz file; ARG is an index or a name"),
        ("--output", "[ARG=]FILE", "the .npy file that an output goes to"),
    ):
        parser.add_argument(flag, metavar=metavar, help=does, action="append", default=[])
    parser.add_argument("--cast", action="store_true", help="convert inputs to their arguments' types")
    parser.add_argument("--weights", metavar="FILE", help="packed weights, if they are not in the design's folder")
    parser.add_argument("--layer", metavar="N", type=int, help="which layer of the packed weights")
    parser.add_argument("--repeat", metavar="N", type=int, help="run it N times, and report the latency")
    parser.add_argument("--reset", action="store_true", help="with --repeat, configure the array anew for each run")
    options.add_common(parser)
    simulator = parser.add_argument_group("on the simulator")
    add_kernel_options(simulator)
    simulator.add_argument(
        "--matmul",
        metavar="BUILD",
        help="how the stock matmul was built, if the design does not show it: row-major, or any of "
        "b-col-maj,c-col-maj,bfp16",
    )
    npu = parser.add_argument_group("on the NPU")
    npu.add_argument("--insts", metavar="STREAM", help="the xclbin's instructions: binary, hex or an ELF")
    npu.add_argument("--design", type=Path, help="its design or packed folder, for types, weights and a hang's cause")
    npu.add_argument(
        "--type", metavar="ARG=TYPE", action="append", default=[], help="without a design, such as 2=64x128xi32"
    )
    npu.add_argument(
        "--table", type=Path, help="with --repeat and --design, append the median to a table for calibrate"
    )
    npu.add_argument("--entry", metavar="NAME", help="the kernel, where the file has several")
    npu.add_argument(
        "--timeout", metavar="SECONDS", type=float, help=f"for each run; {DEFAULT_TIMEOUT_SECONDS:g} by default"
    )


def add_kernel_options(simulator: argparse._ArgumentGroup) -> None:
    simulator.add_argument(
        "--kernels",
        metavar="[OBJECT.o=]FILE",
        action="append",
        help="external kernels: C++, with the name that the design links it by, or numpy functions in FILE.py",
    )
    simulator.add_argument(
        "--kernel-flags",
        metavar='"FLAGS"',
        dest="kernels",
        action="append",
        type=split_flags,
        help="the compiler's flags for the files before it, back to the last flags; write it with =",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.repeat is not None and arguments.repeat < 1:
        raise UsageError(f"--repeat is {arguments.repeat}, and must be at least 1")
    if arguments.table:
        if not (arguments.repeat and arguments.design):
            raise UsageError("--table is for a run on the NPU, and needs --repeat and --design")
        with_row(arguments.table, _table_row(arguments, 1))  # A table that cannot take it is refused before the runs.
    try:
        with _load(arguments) as runner:
            _run(runner, arguments)
    except UndecidedError as error:
        print(error, file=sys.stderr)
        return 3
    return 0


def _load(arguments: argparse.Namespace) -> Runner:
    passed_on = {name: getattr(arguments, name) for name in ("weights", "layer", "insts", "design", "entry", "timeout")}
    runner = load(
        options.source(arguments.file),
        kernels=given_kernels(arguments.kernels) if arguments.kernels else None,
        matmul=arguments.matmul,
        types=_types(arguments.type),
        **passed_on,
        **options.common(arguments),
    )
    # Users' kernels may make garbage, but the modules and the design need no search for it.
    gc.freeze()
    gc.enable()
    if arguments.kernels:
        collect_at_exit()
    return runner


def given_kernels(given: list[str | tuple[str, ...]]) -> list[KernelFile]:
    """Flags that come before every file are for all."""
    kernel_files: list[KernelFile] = []
    for_all: tuple[str, ...] = ()
    group: list[KernelFile] = []
    for are_files, items in groupby(given, lambda each: isinstance(each, str)):
        if are_files:
            named = (re.fullmatch(r"(?:([^=]+\.(?:o|a|ll))=)?(.*)", str(each), re.DOTALL) for each in items)
            kernel_files += (group := [KernelFile(each[2], for_all, each[1]) for each in named if each])
        elif group:
            flags = (*for_all, *chain(*items))
            kernel_files[-len(group) :] = [each._replace(flags=flags) for each in group]
        else:
            for_all = tuple(chain(*items))
    if not kernel_files:
        raise UsageError("--kernel-flags needs --kernels FILE.cc")
    return kernel_files


def _types(specs: list[str]) -> dict[str | int, str]:
    types: dict[str | int, str] = {}
    for spec in specs:
        key, equals, type_ = spec.partition("=")
        if not equals:
            raise UsageError(f"--type {spec} names no argument; write it as 2=64x128xi32")
        if types.setdefault(key, type_) != type_:
            raise UsageError(f"--type gives argument {key} both {types[key]} and {type_}")
    return types


def _run(runner: Runner, arguments: argparse.Namespace) -> None:
    inputs, targets = _bound(runner, arguments)
    for target in targets.values():
        files.check_not_input(target)  # Before a long run, and before any other output is written.
    for name, model in runner.models.items():
        print(f"kernel {name}: {model.description}")
    latencies_ms = []
    with progress.shown() as watcher:
        for earlier in range(arguments.repeat or 1):
            if earlier and arguments.reset:
                runner.reset()
            outputs = runner.run(inputs, watcher)
            latencies_ms.append(1000 * runner.seconds)
    for index, array in outputs.items():
        buffer = runner.buffers[index]
        name = buffer.name or str(index)
        found = f"output {name}: {array.dtype}{list(array.shape)}"
        if buffer.type == UNTYPED and index not in inputs:
            found += f" (its bytes; give its type with --type {index}=TYPE or --design)"
        if index in targets:
            save_array(targets[index], array)
            print(f"{found}, written to {targets[index]}")
        else:
            print(f"{found}; save it with --output {name}=FILE.npy\n{np.array2string(array, threshold=16)}")
    if arguments.repeat:
        figures = (statistics.median(latencies_ms), min(latencies_ms), max(latencies_ms))
        runs = counted(arguments.repeat, "run")
        print(f"latency of {runs} on {runner.device}:", "median {:.3f} ms, min {:.3f}, max {:.3f}".format(*figures))
    if arguments.table:
        append_row(arguments.table, _table_row(arguments, 1000 * statistics.median(latencies_ms)))
        print(f"appended to {arguments.table}")


def _table_row(arguments: argparse.Namespace, time_us: float) -> dict[str, str]:
    return {
        "design": os.path.relpath(arguments.design.resolve(), arguments.table.parent.resolve()),
        "time_us": f"{time_us:.2f}",
        "sequence": arguments.sequence or "",
        "bind": " ".join(f"{name}={value}" for name, value in parse_bindings(arguments.bind).items()),
    }


def _bound(runner: Runner, arguments: argparse.Namespace) -> tuple[dict[int, Array], dict[int, Path]]:
    """One error lists what is wrong with the inputs and with the outputs."""
    errors = []
    try:
        inputs = bind_files(runner.buffers, arguments.input, cast=arguments.cast)
    except AiefoldError as error:
        errors.append(error)
    try:
        targets = output_targets(runner.buffers, arguments.output)
    except AiefoldError as error:
        errors.append(error)
    if errors:
        raise AiefoldError.listing(each for error in errors for each in error.diagnostics)
    return inputs, targets

"""Runs a design with data on the simulator, and writes its outputs."""

import argparse
import gc
import sys
from pathlib import Path

import numpy as np

from aiefold import load, save_array
from aiefold.cli import options, progress
from aiefold.errors import AiefoldError, UndecidedError
from aiefold.runtime.inputs import bind_files, output_targets
from aiefold.runtime.kernels import load_kernels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("design", metavar="DESIGN", help="a design, or a folder from `aiefold pack`; - for stdin")

    parser.add_argument(
        "--input",
        metavar="[ARG=]FILE",
        help="a .npy or .npz file; ARG is an index or a name",
        action="append",
        default=[],
    )
    parser.add_argument(
        "--output", metavar="[ARG=]FILE", help="the .npy file that an output goes to", action="append", default=[]
    )
    parser.add_argument("--kernels", metavar="FILE.py", type=Path, help="numpy functions for the external kernels")
    parser.add_argument("--cast", action="store_true", help="convert inputs to their arguments' types")
    parser.add_argument("--weights", metavar="FILE", help="packed weights, if they are not in the design's folder")
    parser.add_argument("--layer", metavar="N", type=int, help="which layer of the packed weights")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        return _run(arguments)
    except UndecidedError as error:
        print(error, file=sys.stderr)
        return 3


def _run(arguments: argparse.Namespace) -> int:
    common = options.common(arguments)
    kernels = load_kernels(arguments.kernels) if arguments.kernels else None
    simulator = load(
        options.source(arguments.design), kernels=kernels, weights=arguments.weights, layer=arguments.layer, **common
    )
    gc.enable()  # Users' kernels may make garbage.
    errors = []
    try:
        inputs = bind_files(simulator.buffers, arguments.input, cast=arguments.cast)
    except AiefoldError as error:
        errors.append(error)
    try:
        targets = output_targets(simulator.buffers, arguments.output)
    except AiefoldError as error:
        errors.append(error)
    if errors:
        first, *rest = (each for error in errors for each in error.diagnostics)
        raise AiefoldError(first.message, first.position, tuple(rest))
    for name, model in simulator.models.items():
        print(f"kernel {name}: {model.description}")
    with progress.shown() as watcher:
        outputs = simulator.run(inputs, watcher)
    for index, array in outputs.items():
        name = simulator.buffers[index].name or str(index)
        if index in targets:
            save_array(targets[index], array)
            print(f"output {name}: {array.dtype}{list(array.shape)}, written to {targets[index]}")
        else:
            values = np.array2string(array, threshold=16)
            print(f"output {name}: {array.dtype}{list(array.shape)}; save it with --output {name}=FILE.npy\n{values}")
    return 0

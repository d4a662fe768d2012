"""Running a design with data, on the simulator or on the NPU. Importing this loads no MLIR."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from aiefold.api.checking import machine_of, refuse_options, sequences_of, wants_device
from aiefold.api.iron.designs import ObjectSource, compiled, device_of, generated, is_iron
from aiefold.api.sources import Bindings, Source, contents
from aiefold.errors import UsageError
from aiefold.files import DESIGN_FILE, WEIGHTS_FILE
from aiefold.model.machine import Machine
from aiefold.runtime.compiled.opening import bytes_and_name
from aiefold.runtime.kernels.given import GivenKernels, KernelSource, as_list
from aiefold.runtime.npu.launch import read_launch
from aiefold.runtime.npu.running import Npu
from aiefold.runtime.runner import Runner
from aiefold.runtime.simulator import SimulatedDevice, Simulator

_Path = str | os.PathLike[str]


def load(
    source: Source,
    *,
    kernels: KernelSource | Sequence[KernelSource] | None = None,
    kernel_flags: Sequence[str] | str | None = None,
    matmul: str | None = None,
    bind: Bindings | None = None,
    sequence: str | None = None,
    cast: bool = False,
    weights: _Path | None = None,
    layer: int | None = None,
    insts: _Path | bytes | None = None,
    design: Source | None = None,
    types: Mapping[str | int, str] | None = None,
    entry: str | None = None,
    timeout: float | None = None,
) -> Runner:
    """A callable that takes a design's inputs as arrays, and returns its outputs. With `cast`, inputs are converted.

    A design or a packed folder runs on the simulator, where `kernels` gives the external kernels: C++ files, which
    are compiled with `kernel_flags`, what `compile_kernels` gives, Python functions by name, or a list of these.
    `matmul` is the stock matmul's build, where the design does not show it: "row-major", or as in
    "b-col-maj,c-col-maj,bfp16". `weights` is the file of packed weights, if that is not in the folder, and `layer`
    chooses among several.

    An xclbin with its `insts`, or a full ELF, runs on the NPU. Its `design` or packed folder gives the buffers' names
    and types; without one, `types` such as {2: "64x64xi32"} can. `entry` chooses among several kernels in the file,
    and `timeout` is in seconds.
    """
    objects: list[ObjectSource] = []
    if is_iron(source):
        source, objects = generated(source)
    file = contents(source)
    if not wants_device(file, insts=insts, design=design, type=types, entry=entry, timeout=timeout):
        sequences = sequences_of(file, bind, sequence, just_one=True)
        wanted = next(each.name for each in sequences if each.is_wanted)
        packed = _weights_of(source, weights)
        given = as_list(kernels or ())
        if objects:
            given += compiled(objects, text := file[0].decode(), device_of(text))
        shared = SimulatedDevice(sequences, GivenKernels(given, kernel_flags or ()), matmul)
        return Simulator(shared, wanted, cast=cast, weights=packed, layer=layer)
    refuse_options(
        "is for the simulator, which runs designs and no compiled files", kernels=kernels or kernel_flags, matmul=matmul
    )
    launch = read_launch(file, None if insts is None else bytes_and_name(insts, "<insts>"), entry)
    if isinstance(source, bytes) or (isinstance(insts, bytes) and isinstance(launch.instructions, str)):
        raise UsageError("XRT loads an xclbin or an ELF from its file, so give the path")
    built_from: Machine | None = None
    if design is None:
        refuse_options(
            "needs --design, as a stream is already one sequence without scalars", bind=bind, sequence=sequence
        )
    else:
        # A full ELF names each kernel after its sequence.
        if sequence is None and launch.instructions is None and len(launch.container.kernels) > 1:
            sequence = launch.kernel.name
        built_from = machine_of(contents(design), bind, sequence)
    return Npu(
        launch,
        built_from,
        types=types or {},
        timeout=timeout,
        cast=cast,
        weights=_weights_of(design, weights),
        layer=layer,
    )


def _weights_of(design: Source | None, given: _Path | None) -> Path | None:
    if given is None and isinstance(design, str | os.PathLike) and os.path.lexists(Path(design, DESIGN_FILE)):
        return Path(design, WEIGHTS_FILE)
    return None if given is None else Path(given)

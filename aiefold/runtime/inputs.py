"""Which array or file goes with which of a design's host buffers."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from aiefold.errors import AiefoldError, Diagnostic, warn
from aiefold.model.buffer_uses import UNUSED, Use, data_tasks, uses_of
from aiefold.model.core_code import ValueType
from aiefold.model.machine import Argument, Machine
from aiefold.model.packing import Packing
from aiefold.runtime.memref_arrays import UNTYPED, MismatchError, conform
from aiefold.weights.elements import Array, can_hold_codes, is_ml_dtype
from aiefold.weights.opening import open_tensors
from aiefold.weights.schemes.names import stored_weight
from aiefold.weights.source import TensorSource
from aiefold.weights.tensor import UnavailableTensorError


class HostBuffer(NamedTuple):
    """An `Argument`, and what the transfers do with it."""

    #: Its position among the runtime sequence's buffers.
    index: int  # type: ignore[assignment]
    name: str | None
    type: ValueType
    is_read: bool
    is_written: bool
    #: How far the transfers reach into it.
    least_bytes: int = 0
    number: int = 0
    packing: Packing | None = None

    @property
    def size_bytes(self) -> int:
        """That of its type or, where that has none, of the whole elements that the transfers reach."""
        element = self.type.element.itemsize
        return element * (-(-self.least_bytes // element) if -1 in self.type.shape else math.prod(self.type.shape))

    def __str__(self) -> str:
        if self.type == UNTYPED:
            return f"argument {self.index}"
        name = f"%{self.name.removeprefix('%')}: " if self.name else ""
        return f"argument {self.index} ({name}{self.type})"


def host_buffers(arguments: Sequence[Argument], uses: Mapping[int, Use]) -> list[HostBuffer]:
    return [
        HostBuffer(index, each.name, each.type, *uses.get(each.number, UNUSED), each.number, each.packing)
        for index, each in enumerate(arguments)
    ]


def as_passed(machines: Sequence[Machine]) -> list[Argument]:
    """The arguments of a sequence's stages. One that its transfers reach past is flat, and as long as they need."""
    uses, arguments = uses_of(task for each in machines for task in data_tasks(each)), []
    for each in machines[0].arguments:
        if each.is_passed_by(least := uses.get(each.number, UNUSED).least_bytes):
            what = f"the design reaches {least:,} bytes of {each.label}, which is typed as {each.type}"
            if each.packing:
                raise AiefoldError(f"{what} and holds packed weights")
            warn(f"{what}; it is taken to be flat, and that large")
            each = each._replace(type=each.type._replace(shape=(-1,)))
        arguments.append(each)
    return arguments


class _Offer(NamedTuple):
    """An array or a file that is given for a buffer."""

    label: str
    #: The index or name that it was given for. Without one it is bound in order.
    key: str | int | None
    #: None for an output, and for a file whose fault is listed. That keeps its place, so that the others keep theirs.
    read: Callable[[HostBuffer], ArrayLike] | None = None


def bind_arrays(
    buffers: Sequence[HostBuffer], positional: Sequence[ArrayLike], named: Mapping[str | int, ArrayLike], *, cast: bool
) -> dict[int, Array]:
    """The inputs by buffer index. They may share the caller's memory."""

    def offer(label: str, key: str | int | None, value: ArrayLike) -> _Offer:
        return _Offer(label, key, lambda _: value)

    inputs = [offer(f"input {key!r}", key, value) for key, value in named.items()]
    inputs += [offer(f"positional input {place}", None, value) for place, value in enumerate(positional)]
    return _bind(buffers, inputs, cast, [])


def bind_files(buffers: Sequence[HostBuffer], specs: Sequence[str], *, cast: bool) -> dict[int, Array]:
    """As `bind_arrays`, for each [ARG=]FILE.npy or [ARG=]FILE.npz."""
    problems: list[Diagnostic] = []
    inputs: list[_Offer] = []
    for spec in specs:
        key, path = _split(spec)
        try:
            inputs += _inputs_in(path, key, buffers)
        except AiefoldError as error:
            problems += error.diagnostics
            inputs.append(_Offer(str(path), key or _matching(buffers, path.stem)))
    return _bind(buffers, inputs, cast, problems)


def output_targets(buffers: Sequence[HostBuffer], specs: Sequence[str]) -> dict[int, Path]:
    """The file of each [ARG=]FILE.npy, by buffer index."""
    written = [buffer for buffer in buffers if buffer.is_written]
    problems: list[Diagnostic] = []
    outputs: list[_Offer] = []
    taken: set[str] = set()
    for key, path in map(_split, specs):
        outputs.append(_Offer(str(path), key or _matching(written, path.stem)))
        if (real := os.path.realpath(path)) in taken:
            problems.append(Diagnostic(f"{path} is given for two outputs"))
        elif path.suffix.lower() != ".npy":
            problems.append(Diagnostic(f"{path} cannot be an output: the name must end in .npy"))
        elif os.path.isdir(path) or not os.path.isdir(path.parent):
            problems.append(Diagnostic(f"{path} cannot be written: it is a folder, or its folder does not exist"))
        taken.add(real)
    assigned = _assign(buffers, written, "writes", outputs, problems)
    for buffer, output in assigned.items():
        if not buffer.is_written:
            problems.append(Diagnostic(f"{output.label} cannot be an output: the design never writes {buffer}"))
    _refuse("outputs", problems)
    return {buffer.index: Path(output.label) for buffer, output in assigned.items()}


def _bind(
    buffers: Sequence[HostBuffer], inputs: list[_Offer], cast: bool, problems: list[Diagnostic]
) -> dict[int, Array]:
    assigned = _assign(buffers, [buffer for buffer in buffers if buffer.is_read], "reads", inputs, problems)
    arrays = {}
    for buffer in buffers:
        given = assigned.get(buffer)
        if given is None and buffer.is_read and not buffer.is_written:
            problems.append(Diagnostic(f"{buffer} is read by the design, and has no input"))
        if given is None or given.read is None:
            continue
        try:
            arrays[buffer.index] = conform(given.read(buffer), buffer.type, cast=cast)
            _check_reach(given.label, arrays[buffer.index], buffer)
        except MismatchError as mismatch:
            problems += [Diagnostic(f"{given.label} does not fit {buffer}: {reason}") for reason in mismatch.args]
        except AiefoldError as error:
            problems += error.diagnostics
    _refuse("inputs", problems)
    return arrays


def _check_reach(label: str, array: Array, buffer: HostBuffer) -> None:
    sizes = f"it is {array.dtype}{list(array.shape)}, {array.nbytes} bytes, and the design uses {buffer.least_bytes}"
    if -1 in buffer.type.shape and array.nbytes < buffer.least_bytes:
        raise MismatchError(sizes)
    if buffer.type != UNTYPED or not 0 < buffer.least_bytes < array.nbytes:
        return
    confirm = f"confirm its type with --type {buffer.index}=TYPE or --design"
    if narrower := [width for width in (1, 2, 4) if width * array.size == buffer.least_bytes]:
        raise MismatchError(f"{sizes}, as if each element had {narrower[0]}; convert it, or {confirm}")
    warn(f"{label} may not be meant for {buffer}: {sizes}; {confirm}")


def _assign(
    buffers: Sequence[HostBuffer],
    in_order: list[HostBuffer],
    verb: str,
    offers: list[_Offer],
    problems: list[Diagnostic],
) -> dict[HostBuffer, _Offer]:
    """Those with a key choose first. The others take what is left of `in_order`."""
    assigned: dict[HostBuffer, _Offer] = {}
    for offer in sorted(offers, key=lambda offer: offer.key is None):
        if offer.key is None:
            buffer = next((buffer for buffer in in_order if buffer not in assigned), None)
            fault = f"is one too many: the design {verb} {_listed(in_order)}"
        else:
            buffer = find_buffer(buffers, offer.key)
            fault = f"is for {offer.key!r}, which is no argument: the design has {_listed(buffers)}"
        if buffer is None:
            problems.append(Diagnostic(f"{offer.label} {fault}"))
        elif buffer in assigned:
            problems.append(Diagnostic(f"{assigned[buffer].label} and {offer.label} are both for {buffer}"))
        else:
            assigned[buffer] = offer
    return assigned


def find_buffer(buffers: Sequence[HostBuffer], key: str | int) -> HostBuffer | None:
    """Digits alone are an index, so a buffer that is called %1 needs its percent sign."""
    text = str(key)
    index = text if text.isdecimal() else str(_matching(buffers, text))
    return next((buffer for buffer in buffers if str(buffer.index) == index), None)


def _matching(buffers: Sequence[HostBuffer], name: str) -> int | None:
    name = name.removeprefix("%")
    return next((buffer.index for buffer in buffers if buffer.name in (name, f"%{name}")), None)


def _listed(buffers: Sequence[HostBuffer]) -> str:
    return ", ".join(map(str, buffers)) or "no buffer"


def _refuse(what: str, problems: list[Diagnostic]) -> None:
    if problems:
        notes = tuple(problem._replace(severity="note") for problem in problems)
        raise AiefoldError(f"the {what} do not fit the design", notes=notes)


def _split(spec: str) -> tuple[str | None, Path]:
    """A path may have an equals sign of its own."""
    key, equals, path = spec.partition("=")
    if not (equals and key) or "/" in key or os.sep in key or os.path.lexists(spec):
        return None, Path(spec)
    return key, Path(path)


def _inputs_in(path: Path, key: str | None, buffers: Sequence[HostBuffer]) -> list[_Offer]:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise AiefoldError(f"{path} cannot be an input: the name must end in .npy or .npz")
    # Each array is named for an argument, so codes and scales are inputs in their own right.
    source = open_tensors(path, raw=True)
    names = list(source)
    if not names:
        raise AiefoldError(f"{path} holds no arrays")
    if key is not None and len(names) > 1:
        buffer = find_buffer(buffers, key)
        names = [name for name in names if buffer and _matching([buffer], name) is not None]
        if not names:
            raise AiefoldError(f"{path} holds {len(source)} arrays, and none has the name of argument {key!r}")
    inputs = []
    for name in names:
        index = _matching(buffers, name)
        if index is None and len(source) == 1:
            index = _matching(buffers, path.stem)
        label = f"{path}:{name}" if path.suffix.lower() == ".npz" else str(path)
        weight = stored_weight(name, source)
        unused_scales = weight.scales if weight and _matching(buffers, weight.scales) is None else None
        inputs.append(_Offer(label, key or index, partial(_read, source, name, unused_scales)))
    return inputs


def _read(source: TensorSource, name: str, unused_scales: str | None, buffer: HostBuffer) -> Array:
    # Only the types of ml_dtypes lose their name in a file: such bytes are never int16 or float16.
    dtype = np.dtype(ml_dtypes.bfloat16) if buffer.type == UNTYPED else buffer.type.element
    try:
        tensor = source.tensor(name, untyped=dtype if is_ml_dtype(dtype) else None)
    except UnavailableTensorError as error:
        if error.summary != "type unknown":
            raise
        raise MismatchError(
            "numpy saved it without its type, as it does bfloat16; save it as a type of numpy's"
        ) from None
    if unused_scales and can_hold_codes(tensor.dtype) and not can_hold_codes(dtype.name):
        raise MismatchError(f"it holds {tensor.dtype} codes, and their scales in {unused_scales!r} go to no argument")
    return tensor.read()

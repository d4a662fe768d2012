"""Writes a packed design and its weights."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aiefold.analysis.packing import Packing
from aiefold.errors import AiefoldError
from aiefold.lower.packed.assembling import Part, packed
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.swapping import replacing_together
from aiefold.lower.packed.weights_file import DESIGN_FILE, WEIGHTS_FILE, Entry, check_not_packed, write_weights
from aiefold.weights.elements import Array, is_ml_dtype
from aiefold.weights.opening import open_tensors
from aiefold.weights.source import TensorSource


class PackedTensor(NamedTuple):
    name: str
    sources: list[str]
    size_bytes: int
    #: The zeros that `pad` added, and the largest change that `cast` made.
    padded_elements: int
    largest_error: float


class _Source(NamedTuple):
    label: str
    read: Callable[[], Array]
    request: Weight
    from_glob: bool = False


def write_folder(
    folder: Path,
    design: str,
    weights: Mapping[str, tuple[Packing, Sequence[Weight]]],
    progress: Callable[[int, int], None] | None,
) -> list[PackedTensor]:
    """`weights` is by each argument's name. What the folder had is replaced only once both files are whole."""
    opened = cache(open_tensors)
    matches = {name: [_matches(each, packing, opened) for each in asked] for name, (packing, asked) in weights.items()}
    _check_layers_agree([each for found in matches.values() for each in found if each[0].from_glob])
    planned = []
    for name, found in matches.items():
        layers = max(map(len, found))
        for layer in range(layers):
            sources = [each[layer % len(each)] for each in found]
            key, number = (name, None) if layers == 1 else (f"{name}.{layer}", layer)
            planned.append((Entry(key, weights[name][0], number, [each.label for each in sources]), name, sources))
    written: list[PackedTensor] = []

    def arrays() -> Iterator[Array]:
        for entry, name, sources in planned:
            result = packed(
                [Part(label, read(), request) for label, read, request, _ in sources], entry.packing, f"%{name}"
            )
            written.append(PackedTensor(entry.name, entry.sources, result.values.nbytes, *result[1:]))
            yield result.values
            del result
            if progress:
                progress(len(written), len(planned))

    with replacing_together(folder, [DESIGN_FILE, WEIGHTS_FILE]) as (text, data):
        text.write(design.encode())
        write_weights(data, [entry for entry, _, _ in planned], arrays())
    return written


def _matches(request: Weight, packing: Packing, opened: Callable[[str], TensorSource]) -> list[_Source]:
    if not isinstance(request.source, str | os.PathLike):
        return [_Source("an array", partial(np.asarray, request.source), request)]
    source = opened(path := os.fspath(request.source))
    check_not_packed(Path(source.name))
    dtype = np.dtype(packing.dtype)

    def read(name: str | None) -> Array:
        return source.tensor(name, untyped=dtype if is_ml_dtype(dtype) else None).read()

    if request.name is None:
        return [_Source(path, partial(read, None), request)]
    request.check_name(list(source))
    names = sorted(source.matching(request.name), key=_in_layer_order)
    return [_Source(f"{path}:{name}", partial(read, name), request, name != request.name) for name in names]


def _check_layers_agree(globs: list[list[_Source]]) -> None:
    if len(counts := set(map(len, globs))) > 1:
        raise AiefoldError(
            f"the globs match {' and '.join(map(str, sorted(counts)))} tensors, so they are no set of layers"
        )
    numbered = [(numbers, glob) for glob in globs if (numbers := _layer_numbers(glob))]
    for (numbers, glob), (others, other) in pairwise(numbered):
        for layer in (layer for layer, number in enumerate(numbers) if number != others[layer]):
            raise AiefoldError(f"the globs match different layers: {glob[layer].label} meets {other[layer].label}")


def _layer_numbers(glob: list[_Source]) -> list[tuple[int, ...]]:
    """For each match, those numbers in its name that not every match has."""
    columns = zip(*(map(int, re.findall(r"\d{1,18}", each.label)) for each in glob), strict=False)
    return list(zip(*(column for column in columns if len(set(column)) > 1), strict=True))


def _in_layer_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

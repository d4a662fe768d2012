"""Writes a packed design and its weights."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aiefold.files import DESIGN_FILE, WEIGHTS_FILE
from aiefold.lower.gathering import gather
from aiefold.lower.layouts.streaming import bands_of
from aiefold.lower.packed.assembling import assembled
from aiefold.lower.packed.layers import check_layers_agree
from aiefold.lower.packed.opening import open_tensors
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.selecting import select
from aiefold.lower.packed.swapping import replacing_together
from aiefold.lower.packed.weights_file import StoredTensor, write_weights
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array
from aiefold.weights.rotary import RotaryOrder
from aiefold.weights.source import check_has_query_or_key


class PackedTensor(NamedTuple):
    name: str
    sources: list[str]
    size_bytes: int
    #: The zeros that `pad` added, and the largest change that `cast` made.
    padded_elements: int
    largest_error: float
    #: For q or k: "halves", "interleaved" or "unknown".
    rotary: str | None = None


def write_folder(
    folder: Path,
    design: str,
    weights: Mapping[str, tuple[Packing, Sequence[Weight]]],
    progress: Callable[[int, int], None] | None,
    rotary: RotaryOrder | None = None,
) -> list[PackedTensor]:
    """`weights` is by each argument's name. What the folder had is replaced only once both files are whole."""
    opened = cache(open_tensors)
    matches = {
        name: [select(each, np.dtype(packing.dtype), opened, rotary) for each in asked]
        for name, (packing, asked) in weights.items()
    }
    paths = (each for _, asked in weights.values() for each in asked if isinstance(each.source, str | os.PathLike))
    check_has_query_or_key(rotary, *(opened(os.fspath(each.source), raw=each.raw) for each in paths))
    check_layers_agree(
        [[each.layer for each in glob if each.layer] for found in matches.values() for glob in found if glob[0].layer]
    )
    planned = []
    for name, found in matches.items():
        layers = max(map(len, found))
        for place in range(layers):
            sources = [each[place % len(each)] for each in found]
            number = next((each.layer.number for each in sources if each.layer and each.layer.number is not None), None)
            key = name if layers == 1 else f"{name}.{number}"
            orders = {each.rotary.order for each in sources if each.rotary}
            order = "unknown" if len(orders) > 1 else next(iter(orders), None)
            labels = [each.label for each in sources]
            planned.append((StoredTensor(key, weights[name][0], number, labels, order), name, sources))
    written: list[PackedTensor] = []

    def tensors() -> Iterator[Iterator[Array]]:
        for entry, name, sources in planned:
            plain, order, padded, error = assembled(sources, entry.packing, f"%{name}")
            size_bytes = entry.packing.elements * plain.itemsize
            written.append(PackedTensor(entry.name, entry.sources, size_bytes, padded, error, entry.rotary))
            yield map(partial(gather, plain), bands_of(order).values())
            del plain
            if progress:
                progress(len(written), len(planned))

    with replacing_together(folder, [DESIGN_FILE, WEIGHTS_FILE]) as (text, data):
        text.write(design.encode())
        write_weights(data, [entry for entry, _, _ in planned], tensors())
    return written

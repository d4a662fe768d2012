"""Two models, tensor by tensor. Only one pair is in memory at a time."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from numpy.typing import DTypeLike

from aiefold.weights.comparing.pairing import Pair, pair_names
from aiefold.weights.comparing.tensors import ReadTensor, TensorComparison, compare_read
from aiefold.weights.rotary import Rotary
from aiefold.weights.source import TensorSource
from aiefold.weights.tensor import Tensor, UnavailableTensorError

# What exporters add for the graph or the activations. No other format has these, so they are not missed.
_NO_WEIGHT = re.compile(
    r"rope_(freqs|factors)|inv_freq|(cos|sin)_cache|position_ids|masked_bias|(^|/)Constant(_\d+)?_output|/constants/"
    r"|(input|output|[qkv]|kv|output_\d+)_(scale|zero_point)$"
)

_Described = Mapping[str, Tensor | UnavailableTensorError]


@dataclass(frozen=True)
class ModelComparison:
    tensors: tuple[TensorComparison, ...]
    only_in_first: tuple[str, ...]
    only_in_second: tuple[str, ...]
    not_weights: tuple[str, ...]
    """Tables of positions, scales of activations and graph constants that only one side has."""
    incomplete: tuple[str, ...]
    """Why a side is not its whole model."""

    @property
    def outcome(self) -> Literal["match", "mismatch", "undecided"]:
        """A match has nothing worse than quantization error, and leaves out no weight."""
        outcomes = {tensor.outcome for tensor in self.tensors}
        if outcomes & {"slip", "different"}:
            return "mismatch"
        is_partial = "unreadable" in outcomes or self.only_in_first or self.only_in_second or self.incomplete
        return "undecided" if is_partial or not outcomes else "match"


def compare_sources(
    first: TensorSource,
    second: TensorSource,
    pattern: str,
    tolerance: float,
    untyped: DTypeLike | None,
    progress: Callable[[int, int], object],
) -> ModelComparison:
    sides = first.describe(untyped=untyped), second.describe(untyped=untyped)
    pairs = pair_names(*({name: getattr(found, "aliases", ()) for name, found in side.items()} for side in sides))
    keeps_axes = _keeps_axes(pairs, *sides)
    paired = {name for pair in pairs for name in pair.first}, {name for pair in pairs for name in pair.second}
    wanted = set(first.matching(pattern)) if len(first) else set()
    alone = [
        [name for name in sides[0] if name not in paired[0] and name in wanted],
        [name for name in sides[1] if name not in paired[1] and fnmatchcase(name, pattern)],
    ]
    pairs = [pair for pair in pairs if wanted.intersection(pair.first)]
    results: list[TensorComparison] = []
    for done, pair in enumerate(pairs):
        progress(done, len(pairs))
        results += (each for each in _compared(pair, *sides, keeps_axes, tolerance) if each.name in wanted)
    progress(len(pairs), len(pairs))
    weights = [tuple(name for name in names if not _NO_WEIGHT.search(name)) for names in alone]
    others = tuple(filter(_NO_WEIGHT.search, alone[0] + alone[1]))
    incomplete = tuple(f"{side.name}: {reason}" for side in (first, second) if (reason := side.incomplete(pattern)))
    return ModelComparison(tuple(results), weights[0], weights[1], others, incomplete)


def _keeps_axes(pairs: list[Pair], first: _Described, second: _Described) -> bool:
    """Whether the model that does not declare [K][N] has it too, as GPT-2 has. Its oblong matrices tell."""
    votes = 0
    for pair in pairs:
        a, b = first[pair.first[0]], second[pair.second[0]]
        if isinstance(a, Tensor) and isinstance(b, Tensor) and a.inputs_first != b.inputs_first and not pair.is_tied:
            votes += (a.shape == b.shape) - (a.shape == b.shape[::-1])
    return votes > 0


def _compared(
    pair: Pair, first: _Described, second: _Described, keeps_axes: bool, tolerance: float
) -> Iterator[TensorComparison]:
    found = [first[name] for name in pair.first], [second[name] for name in pair.second]
    tensors = [[each for each in side if isinstance(each, Tensor)] for side in found]
    try:
        for each in (*found[0], *found[1]):
            if not isinstance(each, Tensor):
                raise each
        any_inputs_first = any(side[0].inputs_first for side in tensors)
        ours, theirs = (
            [
                ReadTensor.read(each, len(each.shape) == 2 and (each.inputs_first or (any_inputs_first and keeps_axes)))
                for each in side
            ]
            for side in tensors
        )
    except UnavailableTensorError as error:
        for name in pair.first:
            yield TensorComparison(name, pair.second[0], "unreadable", notes=(error.message,))
        return
    ours, theirs = _cut(ours, theirs), _cut(theirs, ours)
    for a, b in zip(ours, theirs, strict=True):
        result = compare_read(a, b, tolerance)
        notes = (
            *["the head is tied to the embedding"] * pair.is_tied,
            *["a part of a fused tensor"] * (len(ours) > 1),
            *["[K][N] against [N][K], converted"]
            * (tensors[0][0].inputs_first != tensors[1][0].inputs_first and not keeps_axes),
        )
        yield replace(result, notes=notes + result.notes)


def _cut(sides: list[ReadTensor], parts: list[ReadTensor]) -> list[ReadTensor]:
    """A fused tensor as its parts. The last takes whatever rows are left, so none goes unseen."""
    if len(sides) >= len(parts):
        return sides
    [whole], pieces, start = sides, [], 0
    for part in parts:
        rows = whole.matrix.part(slice(start, None if part is parts[-1] else start + len(part.matrix.values)))
        start += len(rows.values)
        rotary = part.rotary and whole.rotary and Rotary(whole.rotary.order, whole.rotary.reason)
        pieces.append(ReadTensor(whole.name, (len(rows.values), *whole.shape[1:]), rows, rotary))
    return pieces

"""The one interface over every format: list, describe, read."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.weights.elements import DType, Shape, is_shape
from aiefold.weights.rotary import Attention, RotaryOrder, query_or_key
from aiefold.weights.storage import Folder
from aiefold.weights.tensor import Tensor, UnavailableTensorError


class Hints(NamedTuple):
    """What the caller knows of a tensor, for files that have lost it."""

    shape: Shape | None = None
    untyped: DType | None = None


class Remainder(NamedTuple):
    """What a source lacks of its model."""

    reason: str
    names: Collection[str] | None = None
    """Those of the tensors in the other files; None if they are not known."""


Describe: TypeAlias = Callable[[Hints], Tensor]
FindRemainder: TypeAlias = Callable[[], Remainder | None]


class TensorSource:
    """The tensors of a model. Iterating gives their names; no data is read until a tensor's `read`."""

    def __init__(
        self,
        name: str,
        describers: Mapping[str, Describe],
        parts: Collection[str] = (),
        remainder: FindRemainder = lambda: None,
    ) -> None:
        """`parts` belong to quantized tensors: they can be asked for by name, but are not listed."""
        self.name = name
        self._describers = describers
        self._remainder = remainder
        #: For safetensors: the folder that may have a config.json, and a single file's own metadata.
        self.folder: Folder | None = None
        self.metadata: Mapping[str, str] = {}
        self._listed = [name for name in describers if name not in parts]
        self._attention: Callable[[], Attention] = lambda: Attention("unknown", "the file does not declare it")

    def with_attention(self, attention: Callable[[], Attention]) -> Self:
        """Says what the model declares of its rotary order. That is read only for a tensor of q or k."""
        self._attention = cache(attention)
        return self

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    def __contains__(self, name: object) -> bool:
        return name in self._describers

    def __getitem__(self, name: str) -> Tensor:
        return self.tensor(name)

    def tensor(
        self, name: str | None = None, *, shape: Sequence[int] | None = None, untyped: DTypeLike | None = None
    ) -> Tensor:
        """Describes the named tensor, or the only one.

        `shape` supplies a shape that the file has lost, and must agree with one that it has.
        `untyped` is the type of a numpy array that was saved without one; other tensors ignore it.
        """
        name = self._only_name() if name is None else name
        if name not in self._describers:
            raise self._no_such_tensor(name)
        hints = _checked_hints(shape, untyped)
        tensor = self._describers[name](hints)
        if hints.shape not in (None, tensor.shape):
            raise AiefoldError(
                f"sources disagree on the shape of {name!r}: {list(tensor.shape)} from "
                f"{tensor.shape_from}, {list(shape or ())} from --shape",
                Position(self.name),
            )
        if tensor.rotary is None and math.prod(tensor.shape) > 1 and (known := query_or_key(name, *tensor.aliases)):
            shape = tensor.shape[::-1] if tensor.inputs_first else tensor.shape
            return replace(tensor, rotary=self._attention().rotary_of(known, tensor.dtype, shape))
        return tensor

    def matching(self, pattern: str) -> list[str]:
        """The name `pattern` itself, or else the names that it matches as a glob. None is an error."""
        names = [pattern] if pattern in self else [name for name in self if fnmatchcase(name, pattern)]
        if not names:
            raise self._no_such_tensor(pattern)
        return names

    def incomplete(self, pattern: str = "*") -> str | None:
        """Why the model may have tensors that match this glob and are not here, as when this is one shard."""
        rest = self._remainder()
        if rest is None or (rest.names is not None and not any(fnmatchcase(name, pattern) for name in rest.names)):
            return None
        return rest.reason

    def describe(
        self, names: Iterable[str] | None = None, *, untyped: DTypeLike | None = None
    ) -> dict[str, Tensor | UnavailableTensorError]:
        """Every tensor, or the reason why it cannot be had. A damaged file raises."""
        described: dict[str, Tensor | UnavailableTensorError] = {}
        for name in self if names is None else names:
            try:
                described[name] = self.tensor(name, untyped=untyped)
            except UnavailableTensorError as error:
                described[name] = error
        return described

    def _only_name(self) -> str:
        if len(self) != 1:
            example = f", such as {self._listed[0]!r}" if self._listed else ""
            raise UsageError(f"there are {len(self)} tensors; name one{example}", Position(self.name))
        return self._listed[0]

    def _no_such_tensor(self, name: str) -> AiefoldError:
        nearest = ", ".join(map(repr, _nearest(name, self._listed)))
        advice = f"nearest: {nearest}" if nearest else "there are no tensors"
        if reason := self.incomplete(name):
            advice = f"{reason}; {advice}"
        return AiefoldError(f"no tensor is named {name!r}; {advice}", Position(self.name))


def check_has_query_or_key(order: RotaryOrder | None, *sources: TensorSource) -> None:
    """Converting leaves other tensors alone. So where no name tells q or k, it would do nothing without a word."""
    if order and not any(
        query_or_key(*source)
        or source.incomplete()
        or any(getattr(each, "rotary", None) for each in source.describe().values())
        for source in sources
    ):
        raise AiefoldError(f"cannot convert to the rotary order {order}: no tensor has a name that marks it as q or k")


def _checked_hints(shape: Sequence[int] | None, untyped: DTypeLike | None) -> Hints:
    sides = None if shape is None else tuple(map(int, shape))
    if sides is not None and not is_shape(sides):
        raise UsageError(f"{list(sides)} is not a valid shape")
    return Hints(sides, None if untyped is None else np.dtype(untyped))


def _nearest(wanted: str, names: Iterable[str]) -> list[str]:
    # difflib is quadratic in a name's length and slow on a large model, so it only ranks a shortlist.
    wanted = wanted[-200:].lower()
    pieces = {wanted[start : start + 3] for start in range(len(wanted))}

    def shared_pieces(name: str) -> int:
        return sum(map(name[-200:].lower().__contains__, pieces))

    def likeness(name: str) -> float:
        return SequenceMatcher(None, wanted, name[-200:].lower()).ratio()

    return heapq.nlargest(3, heapq.nlargest(300, names, key=shared_pieces), key=likeness)

"""The values of many turns of a loop, and their loads and stores, which can be checked and taken back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aiefold.model.core_code import ValueType
from aiefold.sim.memory import Array

#: Bounds the memory that a journal takes.
_MOST_ACCESSES = 2**21


class NotParallelError(Exception):
    """These turns must run one after the other."""


class Lanes(dict[int, Any]):
    """By a value's number: an array with an entry for each lane, or one value for all, as a scalar run holds it.

    `picks` has the lane of `outer` that each lane comes from: each `turns` times for a loop, and some for a branch.
    """

    def __init__(self, types: Sequence[ValueType], outer: "Lanes | None", picks: Array, turns: int = 1) -> None:
        self._types, self._outer, self._picks, self._turns = types, outer, picks, turns
        self.count = len(picks)
        #: The accesses that a scalar run has made in one lane.
        self.clock = 0
        self._start: int = 0 if outer is None else outer.clock

    def __missing__(self, value: int) -> Any:
        assert self._outer is not None
        found = self._outer[value]
        if type(found) is np.ndarray and self._types[value].kind == "scalar":
            found = found[self._picks]
        self[value] = found
        return found

    def start_times(self) -> Array:
        """When a scalar run would start each lane."""
        if self._outer is None:
            return np.zeros(1, np.int64)
        starts = self._outer.start_times()[self._picks].reshape(-1, self._turns)
        return (starts + (self._start + self.clock * np.arange(self._turns))).ravel()


class _Access(NamedTuple):
    memref: Array
    #: In row-major order.
    places: Any
    lanes: Lanes
    clock: int
    #: What a store has replaced.
    old: Array | None


class Journal:
    """An op accesses memory for all its lanes before the next op does, which is not a scalar run's order."""

    def __init__(self) -> None:
        self._accesses: list[_Access] = []
        self.size = 0

    def note(self, memref: Array, places: Any, lanes: Lanes, old: Array | None = None) -> None:
        self.size += lanes.count
        if self.size > _MOST_ACCESSES:
            raise NotParallelError
        self._accesses.append(_Access(memref, places, lanes, lanes.clock, old))
        lanes.clock += 1

    def undo(self) -> None:
        for access in reversed(self._accesses):
            if access.old is not None:
                elements(access.memref)[access.places] = access.old

    def check(self) -> None:
        """Raises unless each store kept its order with every other access to its bytes."""
        for memref in {id(each.memref): each.memref for each in self._accesses if each.old is not None}.values():
            near = [each for each in self._accesses if np.may_share_memory(each.memref, memref)]
            # The lanes of one store are written in order.
            if len(near) > 1 and not _is_in_order(near):
                raise NotParallelError


def elements(memref: Array) -> Any:
    return memref.reshape(-1) if memref.flags.c_contiguous else memref.flat


def _is_in_order(accesses: Sequence[_Access]) -> bool:
    first = accesses[0].memref
    places = [each.places if each.places.ndim else np.full(each.lanes.count, each.places) for each in accesses]
    if not first.flags.c_contiguous or any(each.memref is not first for each in accesses):
        places = [_addresses(each.memref, at) - first.ctypes.data for each, at in zip(accesses, places, strict=True)]
        if any(each.memref.itemsize != first.itemsize for each in accesses):
            return False
        if (np.concatenate(places) % first.itemsize).any():
            return False
    starts = {key: lanes.start_times() for key, lanes in {id(each.lanes): each.lanes for each in accesses}.items()}
    times = np.concatenate([starts[id(each.lanes)] + each.clock for each in accesses])
    where = np.concatenate(places)
    order = where.argsort(kind="stable")
    # By place, and within a place in the order in which they were made: no store may be out of step with the times.
    keys = ((where - where.min()) * (times.max() + 1) + times)[order]
    stores = np.repeat([each.old is not None for each in accesses], list(map(len, places)))[order]
    latest = np.where(stores, np.maximum.accumulate(keys), np.maximum.accumulate(keys * stores))
    return bool((latest <= keys).all())


def _addresses(memref: Array, places: Array) -> Any:
    indices = np.unravel_index(places, memref.shape) if memref.ndim else ()
    return sum(map(np.multiply, indices, memref.strides), np.full(len(places), memref.ctypes.data))

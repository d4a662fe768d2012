"""Finds where in the host's buffers a matmul's operands lie, by running the design's start on labels.

A DMA moves whole words, so a word that holds its own number tells where it came from, whichever way it took.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from aiefold.access.registers import WORD_BYTES
from aiefold.errors import AiefoldError
from aiefold.lower.gathering import gather
from aiefold.model.buffer_uses import uses_of
from aiefold.model.machine import Machine
from aiefold.runtime.inputs import HostBuffer, host_buffers
from aiefold.runtime.refusing import refuse
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import simulate
from aiefold.weights.elements import Array, Bytes

#: The host's words are numbered from 1, and those of each tile of C from here. 0 is no label.
_FIRST_OF_C = 2**31
#: The sums that are followed, and the tiles' worth of output after which the design has shown what it will.
_SUMS_KEPT, _TILES_AWAITED = 128, 8
#: Two terms of a sum show which way K runs.
_TERMS_KEPT = 2


class TileSum(NamedTuple):
    """The calls that add to one tile of C.

    An operand is the address of each of its elements, counted through all the host's buffers, or None if not known.
    """

    #: A and B.
    terms: list[tuple[Array | None, Array | None]]
    c: Array | None


def probe(
    machine: Machine,
    name: str,
    stock: Mapping[str, Callable[..., object]],
    is_enough: Callable[[list[TileSum]], bool],
) -> list[TileSum]:
    """The first sums of the kernel `name`. Of the other kernels only those in `stock` run, which have no state.

    Raises what keeps the design from getting far enough.
    """
    run = _LabelledRun(machine, name, is_enough)
    unknown = {key: partial(_erase, len(each.results)) for key, each in machine.kernels.items()}
    stops = []
    # A model's error ends the run: ours when it has seen enough, or a stock one's, which a run with data reports.
    with suppress(AiefoldError):
        array = ConfiguredArray([[machine]], {machine.configuration: {**unknown, **stock, name: run.matmul}})
        findings = machine.findings or array.launch([machine], None, run.memories)
        stops = [each for each in findings if each.severity != "warning"]
    sums = run.sums()
    if stops and not is_enough(sums):
        # No choice of build would help then. A run without data tells whether the labels were the cause.
        refuse([each for each in simulate(machine).findings if each in stops])
    return sums


def _erase(results: int, *arguments: object) -> object:
    """Stands for a kernel that may reorder any of its buffers."""
    for each in arguments:
        if isinstance(each, np.ndarray):
            each[...] = np.zeros((), each.dtype)
    return (0,) * results if results > 1 else 0


class _LabelledRun:
    def __init__(self, machine: Machine, name: str, is_enough: Callable[[list[TileSum]], bool]) -> None:
        self._is_enough = is_enough
        self._c_type = machine.kernels[name].arguments[2]
        self._c_words = prod(self._c_type.shape) * self._c_type.element.itemsize // WORD_BYTES
        #: By the labels of their tile of C.
        self._terms: dict[bytes, list[tuple[Array | None, Array | None]]] = {}
        self._calls = 0
        self.memories: dict[int, Bytes] = {}
        #: The words of each buffer that is written, between the number of its first and what they were.
        self._outputs: list[tuple[int, Array, Array]] = []
        first = 1
        for buffer in host_buffers(machine.arguments, uses_of(machine.steps)):
            memory = self.memories[buffer.number] = _labelled(buffer, first)
            if buffer.is_written:
                self._outputs.append((first, _words(memory), _words(memory).copy()))
            first += _plain_words(buffer)

    def matmul(self, a: Array, b: Array, c: Array) -> None:
        self._calls += 1
        # Looking through the outputs takes long, so it is done each time that the count has doubled.
        if c.nbytes % WORD_BYTES or (self._calls.bit_count() == 1 and self._has_seen_enough()):
            raise AiefoldError("the probe is over")
        if (terms := self._terms.get(c.tobytes())) is None:
            if (tile := len(self._terms)) == _SUMS_KEPT:
                return
            c[...] = self._labels_of_c(tile).view(c.dtype).reshape(c.shape)
            terms = self._terms[c.tobytes()] = []
        if len(terms) < _TERMS_KEPT:
            terms.append((_source_of(a), _source_of(b)))

    def _has_seen_enough(self) -> bool:
        written = sum(int(np.count_nonzero(words != labels)) for _, words, labels in self._outputs)
        return written >= _TILES_AWAITED * self._c_words or (written > 0 and self._is_enough(self.sums()))

    def _labels_of_c(self, tile: int) -> Array:
        return np.arange(self._c_words, dtype=np.uint32) + np.uint32(_FIRST_OF_C + tile * self._c_words)

    def sums(self) -> list[TileSum]:
        targets = np.zeros((len(self._terms), self._c_words), np.int64)
        for first, words, _ in self._outputs:
            places = np.flatnonzero(words >= _FIRST_OF_C)
            places = places[words[places] < _FIRST_OF_C + targets.size]
            targets.flat[words[places] - np.uint32(_FIRST_OF_C)] = first + places
        element_bytes = self._c_type.element.itemsize
        sums = zip(self._terms.values(), targets, strict=True)
        return [TileSum(terms, _addresses(c, element_bytes)) for terms, c in sums]


def _plain_words(buffer: HostBuffer) -> int:
    size_bytes = prod(buffer.packing.shape) * buffer.type.element.itemsize if buffer.packing else buffer.size_bytes
    return -(-size_bytes // WORD_BYTES)


def _labelled(buffer: HostBuffer, first: int) -> Bytes:
    words = _plain_words(buffer)
    if first + words > _FIRST_OF_C:
        return np.zeros(buffer.size_bytes, np.uint8)
    labels = np.arange(first, first + words, dtype=np.uint32).view(np.uint8)
    if buffer.packing is None:
        return labels[: buffer.size_bytes]
    # Packing has taken the tiling out of the design, so the labels are packed as the weight is.
    element_bytes = buffer.type.element.itemsize
    packed = gather(labels, [each.subdivided(element_bytes) for each in buffer.packing.order])
    return np.pad(packed, (0, buffer.size_bytes - packed.size))


def _words(array: Array) -> Array:
    raw = array.ravel().view(np.uint8)
    return raw[: raw.size // WORD_BYTES * WORD_BYTES].view(np.uint32)


def _source_of(operand: Array) -> Array | None:
    return None if operand.nbytes % WORD_BYTES else _addresses(_words(operand), operand.itemsize)


def _addresses(words: Array, element_bytes: int) -> Array | None:
    if words.min() < 1 or words.max() >= _FIRST_OF_C:
        return None
    per_word = WORD_BYTES // element_bytes
    addresses: Array = np.add.outer(np.arange(per_word), words.astype(np.int64) * per_word).T.ravel()
    return addresses

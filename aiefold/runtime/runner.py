"""What the simulator and the NPU share: buffers that stay between calls, and the ways to fill them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.gathering import flat_bytes
from aiefold.runtime.inputs import HostBuffer, bind_arrays, find_buffer
from aiefold.runtime.kernels import Model
from aiefold.sim.host import Watcher
from aiefold.weights.elements import Array, Bytes

_PACKED = "packed, so plain weights would give garbage"


class Runner(ABC):
    """Call it with a design's inputs, in order or by name. It returns the output, or a tuple of several."""

    #: What it runs on, such as "NPU Strix".
    device: str
    #: The model of each external kernel, with its description. The NPU needs none.
    models: Mapping[str, Model] = MappingProxyType({})

    def __init__(self, buffers: Sequence[HostBuffer], weights: Mapping[int, Array], *, cast: bool) -> None:
        #: One that is packed or kept needs no input, and so is not marked as read.
        self.buffers = [each._replace(is_read=each.is_read and each.index not in weights) for each in buffers]
        #: From the start of the last launch to its end, without the copies.
        self.seconds = 0.0
        self._cast = cast
        self._memories: dict[int, Bytes] = {}
        self._resident = dict.fromkeys(weights, _PACKED)
        #: The buffers whose bytes the back end has seen, and those that the caller may change at any time.
        self._settled: set[int] = set()
        self._exposed: set[int] = set()
        self._is_closed = False
        self._lock = threading.RLock()
        for index, weight in weights.items():
            self._fill(index, weight)

    @abstractmethod
    def _allocate(self, buffer: HostBuffer) -> Bytes:
        """Zeros, which stay valid for as long as anyone holds them."""

    @abstractmethod
    def _execute(self, memories: Mapping[int, Bytes], changed: Collection[int], watcher: Watcher | None) -> float:
        """Runs the design once on the buffers' memory, and gives the seconds that it took."""

    @abstractmethod
    def _reset(self) -> None: ...

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Array | tuple[Array, ...]:
        outputs = tuple(self.run(bind_arrays(self.buffers, inputs, dict(named.items()), cast=self._cast)).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, inputs: Mapping[int, Array], watcher: Watcher | None = None) -> dict[int, Array]:
        """From bound inputs to copies of the buffers that the design writes, both by index."""
        with self._lock:
            self._check_usable()
            for index in inputs.keys() & self._resident.keys():
                raise AiefoldError(f"{self.buffers[index]} is {self._resident[index]}; leave it out")
            given = {index: self._apart_from_others(index, array) for index, array in inputs.items()}
            for buffer in self.buffers:
                if buffer.index in given:
                    self._fill(buffer.index, given[buffer.index])
                elif buffer.is_written:
                    self._memory(buffer.index).fill(0)
            self.launch(watcher)
            return {each.index: self._result(each, given.get(each.index)) for each in self.buffers if each.is_written}

    def keep(self, argument: str | int, value: ArrayLike) -> None:
        """Copies an input, such as a plain weight, once. Later calls leave it out."""
        with self._lock:
            self._check_usable()
            buffer = self._find(argument)
            if buffer.is_written or self._resident.get(buffer.index) == _PACKED:
                raise UsageError(f"{buffer} cannot be kept: it is {'written' if buffer.is_written else 'packed'}")
            self._fill(buffer.index, bind_arrays([buffer], (), {buffer.index: value}, cast=self._cast)[buffer.index])
            self._resident[buffer.index] = "kept"
            self._settled.discard(buffer.index)
            self.buffers[buffer.index] = buffer._replace(is_read=False)

    def array(self, argument: str | int) -> Array:
        """The buffer itself, to fill in place before `launch` or to read after it."""
        with self._lock:
            self._check_usable()
            buffer = self._find(argument)
            if buffer.index in self._resident:
                raise UsageError(f"{buffer} is packed or kept, so it cannot be filled in place")
            self._exposed.add(buffer.index)
            return self._typed(buffer)

    def launch(self, watcher: Watcher | None = None) -> None:
        """Runs the design on its buffers as they are, and copies nothing."""
        with self._lock:
            self._check_usable()
            memories = {each.index: self._memory(each.index) for each in self.buffers}
            self.seconds = self._execute(memories, memories.keys() - self._settled, watcher)
            self._settled = self._resident.keys() - self._exposed

    def reset(self) -> None:
        """Puts the cores, locks and tile memory back as the design configures them. The buffers stay as they are."""
        with self._lock:
            Runner._check_usable(self)
            self._reset()

    def sequence(self, name: str) -> "Runner":
        """A runner for another sequence of the device, on the same array and with buffers of its own."""
        raise UsageError(
            "load the file again with that `entry` or `insts`: on the NPU, loads of a file share the array"
        )

    def close(self) -> None:
        """Gives back what it holds. Arrays that it has handed out stay valid."""
        with self._lock:
            self._is_closed = True
            self._memories.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_usable(self) -> None:
        if self._is_closed:
            raise UsageError("this design is closed; load it again")

    def _find(self, argument: str | int) -> HostBuffer:
        if (buffer := find_buffer(self.buffers, argument)) is None:
            raise UsageError(f"there is no argument {argument!r}: the design has {', '.join(map(str, self.buffers))}")
        return buffer

    def _memory(self, index: int) -> Bytes:
        if index not in self._memories:
            self._memories[index] = self._allocate(self.buffers[index])
        return self._memories[index]

    def _typed(self, buffer: HostBuffer) -> Array:
        flat = self._memory(buffer.index)[: buffer.size_bytes].view(buffer.type.element)
        return flat if -1 in buffer.type.shape else flat.reshape(buffer.type.shape)

    def _apart_from_others(self, index: int, array: Array) -> Array:
        """An input may be another buffer's own array, which the call is about to overwrite."""
        is_shared = any(np.may_share_memory(array, self._memories[other]) for other in self._exposed - {index})
        return array.copy() if is_shared else array

    def _fill(self, index: int, array: Array) -> None:
        # Of a buffer with no fixed size, only the part that the design reaches is held.
        data = flat_bytes(np.ascontiguousarray(array))[: self.buffers[index].size_bytes]
        self._memory(index)[: len(data)] = data

    def _result(self, buffer: HostBuffer, given: Array | None) -> Array:
        if given is None or -1 not in buffer.type.shape:
            return self._typed(buffer).copy()
        result = given.copy()
        reached = flat_bytes(result)[: buffer.size_bytes]
        reached[:] = self._memory(buffer.index)[: len(reached)]
        return result

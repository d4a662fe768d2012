"""The back end that runs a design on the dataflow engine."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from aiefold.analysis.dataflow.findings import Finding, Report
from aiefold.analysis.dataflow.host import Watcher, simulate
from aiefold.analysis.dataflow.limits import extent_bits
from aiefold.analysis.dataflow.machine import Machine
from aiefold.analysis.dataflow.memory import Array
from aiefold.analysis.descriptors import Descriptor
from aiefold.analysis.events import Channel
from aiefold.analysis.transfers import Transfer
from aiefold.errors import AiefoldError, AiefoldWarning, Diagnostic, UndecidedError
from aiefold.lower.packed.weights_file import read_weights
from aiefold.runtime.inputs import Buffer, bind_arrays
from aiefold.runtime.kernels import choose_models


class Simulator:
    """Call it with the design's inputs, in order or by name. It returns the output, or a tuple of several.

    Each call starts from the array as it is configured. A fault or a hang raises AiefoldError.
    """

    def __init__(
        self,
        machine: Machine,
        kernels: Mapping[str, Callable[..., object]],
        *,
        cast: bool = False,
        weights: Path | None = None,
        layer: int | None = None,
    ) -> None:
        _refuse(machine.findings or machine.data_doubts)
        self._machine = machine
        self._cast = cast
        #: The model of each external kernel, with its description.
        self.models = choose_models(machine.kernels.values(), machine.device, kernels)
        self._weights = _packed_weights(machine, weights, layer)
        self._least_bytes: dict[object, int] = defaultdict(int)
        uses = set()
        for step in machine.steps:
            if isinstance(step, Transfer) and isinstance(step.channel, Channel):
                for each in step.chain:
                    if isinstance(each, Descriptor) and each.memory.kind == "argument":
                        runs = min(step.runs, each.shape.iteration.size) if step.loops_to is None else None
                        end = (each.offset_bits + extent_bits(each.shape, each.first_iteration, runs)) // 8
                        self._least_bytes[each.memory.which] = max(self._least_bytes[each.memory.which], end)
                        uses.add((each.memory.which, bool(step.channel.direction)))
        self.buffers = [
            Buffer(index, name, type_, (number, True) in uses and not packing, (number, False) in uses)
            for index, (name, type_, number, packing) in enumerate(machine.arguments)
        ]

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Array | tuple[Array, ...]:
        outputs = tuple(self.run(bind_arrays(self.buffers, inputs, dict(named.items()), cast=self._cast)).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, inputs: Mapping[int, Array], watcher: Watcher | None = None) -> dict[int, Array]:
        """From bound inputs to the buffers that the design writes, both by index."""
        for index in inputs.keys() & self._weights.keys():
            raise AiefoldError(f"{self.buffers[index]} is packed, so plain weights would give garbage; leave it out")
        arrays = {each.index: self._array_for(each, inputs) for each in self.buffers if each.is_read or each.is_written}
        arrays |= self._weights
        by_number = {self._machine.arguments[index].number: array for index, array in arrays.items()}
        kernels = {name: model.function for name, model in self.models.items()}
        findings = simulate(self._machine, by_number, kernels, watcher).findings
        for finding in findings:
            if finding.severity == "warning":
                warnings.warn(str(finding), AiefoldWarning, stacklevel=3)
        _refuse([finding for finding in findings if finding.severity != "warning"])
        return {each.index: arrays[each.index] for each in self.buffers if each.is_written}

    def _array_for(self, buffer: Buffer, inputs: Mapping[int, Array]) -> Array:
        label, array = f"%{buffer.name}" if buffer.name else f"argument {buffer.index}", inputs.get(buffer.index)
        if -1 not in buffer.type.shape:
            return np.zeros(buffer.type.shape, buffer.type.dtype) if array is None else array
        least = self._least_bytes[self._machine.arguments[buffer.index].number]
        if array is None:
            return np.zeros(-(-least // np.dtype(buffer.type.dtype).itemsize), buffer.type.dtype)
        if array.nbytes < least:
            raise AiefoldError(f"the design uses {least} bytes of {label}, and its input has {array.nbytes}")
        return array


def _packed_weights(machine: Machine, path: Path | None, layer: int | None) -> dict[int, Array]:
    packings = {index: each.packing for index, each in enumerate(machine.arguments) if each.packing}
    if path is None and (packings or layer is not None):
        raise AiefoldError(
            "this design needs packed weights: give the folder that `aiefold pack` wrote, or --weights"
            if packings
            else "--layer is for packed weights, and there are none"
        )
    return {} if path is None else dict(zip(packings, read_weights(path, list(packings.values()), layer), strict=True))


def _refuse(findings: Sequence[Finding]) -> None:
    if findings:
        first, *others = findings
        notes = list(first.notes)
        for each in others:
            notes += [Diagnostic(f"{each.message} [{each.code}]", each.position, each.severity), *each.notes]
        kind = AiefoldError if Report(list(findings)).outcome == "faulty" else UndecidedError
        raise kind(f"{first.message} [{first.code}]", first.position, tuple(notes))

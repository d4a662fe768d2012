"""The back end that runs a design on the dataflow engine."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from aiefold.errors import AiefoldWarning
from aiefold.model.buffer_uses import uses_of
from aiefold.model.machine import Machine
from aiefold.runtime.inputs import HostBuffer, host_buffers
from aiefold.runtime.kernels import choose_models
from aiefold.runtime.kernels.matmul_builds import MatmulBuild
from aiefold.runtime.packed_weights import packed_weights
from aiefold.runtime.refusing import refuse
from aiefold.runtime.runner import Runner
from aiefold.sim.host import Watcher, simulate
from aiefold.weights.elements import Bytes


class Simulator(Runner):
    """A `Runner` without an NPU. Each call starts from the array as it is configured."""

    device = "the simulator"

    def __init__(
        self,
        machine: Machine,
        kernels: Mapping[str, Callable[..., object]],
        *,
        matmul: str | None = None,
        cast: bool = False,
        weights: Path | None = None,
        layer: int | None = None,
    ) -> None:
        refuse(machine.findings or machine.data_doubts)
        self._machine = machine
        self.models = choose_models(machine, kernels, None if matmul is None else MatmulBuild.parse(matmul))
        buffers = host_buffers(machine.arguments, uses_of(machine.steps))
        super().__init__(buffers, packed_weights(machine, weights, layer), cast=cast)

    def _allocate(self, buffer: HostBuffer) -> Bytes:
        return np.zeros(buffer.size_bytes, np.uint8)

    def _execute(self, memories: Mapping[int, Bytes], changed: Collection[int], watcher: Watcher | None) -> float:
        by_number = {self.buffers[index].number: memory for index, memory in memories.items()}
        kernels = {name: model.function for name, model in self.models.items()}
        start = time.perf_counter()
        findings = simulate(self._machine, by_number, kernels, watcher).findings
        for finding in findings:
            if finding.severity == "warning":
                warnings.warn(str(finding), AiefoldWarning, stacklevel=5)
        refuse([finding for finding in findings if finding.severity != "warning"])
        return time.perf_counter() - start

"""The back end that runs a design on the dataflow engine."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np

from aiefold.errors import AiefoldWarning
from aiefold.model.buffer_uses import uses_of
from aiefold.model.findings import is_fatal
from aiefold.model.stages import HostSequence
from aiefold.runtime.inputs import HostBuffer, host_buffers
from aiefold.runtime.kernels import choose_models
from aiefold.runtime.kernels.matmul_builds import MatmulBuild
from aiefold.runtime.packed_weights import packed_weights
from aiefold.runtime.refusing import refuse
from aiefold.runtime.runner import Runner
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Watcher
from aiefold.weights.elements import Bytes


class Simulator(Runner):
    """A `Runner` without an NPU. Each call starts from the array as it is configured."""

    device = "the simulator"

    def __init__(
        self,
        sequence: HostSequence,
        kernels: Mapping[str, Callable[..., object]],
        *,
        matmul: str | None = None,
        cast: bool = False,
        weights: Path | None = None,
        layer: int | None = None,
    ) -> None:
        machines = self._machines = [stage.lowered() for stage in sequence.stages]
        for machine in machines:
            refuse(machine.findings or machine.data_doubts)
        build = None if matmul is None else MatmulBuild.parse(matmul)
        firsts = {machine.configuration: machine for machine in reversed(machines)}
        models = {name: choose_models(machine, kernels, build) for name, machine in firsts.items()}
        self.models = {name: model for own in models.values() for name, model in own.items()}
        self._kernels = {key: {name: model.function for name, model in own.items()} for key, own in models.items()}
        buffers = host_buffers(machines[0].arguments, uses_of(step for each in machines for step in each.steps))
        super().__init__(buffers, packed_weights(machines[0], weights, layer), cast=cast)

    def _allocate(self, buffer: HostBuffer) -> Bytes:
        return np.zeros(buffer.size_bytes, np.uint8)

    def _execute(self, memories: Mapping[int, Bytes], changed: Collection[int], watcher: Watcher | None) -> float:
        by_number = {self.buffers[index].number: memory for index, memory in memories.items()}
        start = time.perf_counter()
        findings = ConfiguredArray([self._machines], by_number, self._kernels).launch(self._machines, watcher)
        for finding in findings:
            if finding.severity == "warning":
                warnings.warn(str(finding), AiefoldWarning, stacklevel=5)
        refuse(list(filter(is_fatal, findings)))
        return time.perf_counter() - start

"""The back end that runs a design on the dataflow engine."""

import threading
import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from aiefold.analysis.check.host_races import host_races
from aiefold.errors import AiefoldWarning, Diagnostic, UsageError
from aiefold.model.buffer_uses import uses_of
from aiefold.model.findings import Finding, is_fatal
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence
from aiefold.runtime.inputs import HostBuffer, as_passed, host_buffers
from aiefold.runtime.kernels import Model, choose_models
from aiefold.runtime.kernels.given import GivenKernels
from aiefold.runtime.kernels.matmul_builds import MatmulBuild
from aiefold.runtime.packed_weights import packed_weights
from aiefold.runtime.refusing import refuse
from aiefold.runtime.runner import Runner
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Watcher
from aiefold.sim.tile_array import Kernels
from aiefold.weights.elements import Bytes

_KEPT_STATE = "the array is as the launch before has left it; to start afresh, call reset() or give --reset"


class SimulatedDevice:
    """The array that the runners of one device's sequences share, with its kernels' models."""

    def __init__(self, sequences: Sequence[HostSequence], kernels: GivenKernels, matmul: str | None) -> None:
        self.stages = {each.name: each.stages for each in sequences}
        self.machines = {name: [stage.lowered() for stage in stages] for name, stages in self.stages.items()}
        self.lock = threading.RLock()
        self._own_kernels, self._build = kernels, None if matmul is None else MatmulBuild.parse(matmul)
        self._models: dict[str, dict[str, Model]] = {}
        self._functions: dict[str, Kernels] = {}
        runnable = [stages for stages in self.machines.values() if not any(each.findings for each in stages)]
        self.array = ConfiguredArray(runnable, self._functions)

    def models_for(self, machine: Machine) -> dict[str, Model]:
        if (name := machine.configuration) not in self._models:
            own = self._own_kernels
            self._models[name] = choose_models(machine, own.models, self._build, own.objects(machine.device))
            self._functions[name] = {kernel: model.function for kernel, model in self._models[name].items()}
        return self._models[name]


class Simulator(Runner):
    """A `Runner` without an NPU. Its array keeps its state from call to call, and starts afresh after one fails."""

    device = "the simulator"

    def __init__(
        self,
        shared: SimulatedDevice,
        sequence: str,
        *,
        cast: bool = False,
        weights: Path | None = None,
        layer: int | None = None,
    ) -> None:
        self._shared, self._stages = shared, shared.stages[sequence]
        machines = self._machines = shared.machines[sequence]
        for machine in machines:
            refuse(machine.findings or machine.data_doubts)
        arguments = as_passed(machines)
        for machine in machines:
            machine.arguments = arguments
        self.models = {name: model for machine in machines for name, model in shared.models_for(machine).items()}
        buffers = host_buffers(machines[0].arguments, uses_of(step for each in machines for step in each.steps))
        super().__init__(buffers, packed_weights(machines[0], weights, layer), cast=cast)
        self._lock = shared.lock

    def sequence(self, name: str) -> Runner:
        if (name := name.removeprefix("@")) not in self._shared.machines:
            raise UsageError(f"the device has no sequence '{name}' (it has: {', '.join(self._shared.machines)})")
        return Simulator(self._shared, name, cast=self._cast)

    def launch_on(self, memories: Mapping[int, Bytes]) -> None:
        """As `launch`, on the caller's own bytes, by buffer index. Each holds at least its buffer's `least_bytes`."""
        with self._lock:
            self._check_usable()
            every = {each.index: self._memory(each.index) for each in self.buffers if each.index not in memories}
            every.update(memories)
            self.seconds = self._execute(every, every.keys(), None)

    @cached_property
    def _host_races(self) -> list[Finding]:
        """The data of a run is that of one timing, and these make it differ in another."""
        stages = zip(self._stages, self._machines, strict=True)
        return [race for stage, machine in stages for race in host_races(stage, machine)]

    def _reset(self) -> None:
        self._shared.array.reset()

    def _allocate(self, buffer: HostBuffer) -> Bytes:
        return np.zeros(buffer.size_bytes, np.uint8)

    def _execute(self, memories: Mapping[int, Bytes], changed: Collection[int], watcher: Watcher | None) -> float:
        by_number = {self.buffers[index].number: memory for index, memory in memories.items()}
        array, start = self._shared.array, time.perf_counter()
        notes = () if array.is_fresh else (Diagnostic(_KEPT_STATE, None, "note"),)
        try:
            findings = array.launch(self._machines, watcher, by_number)
            refuse([each._replace(notes=each.notes + notes) for each in findings if is_fatal(each)])
        except BaseException:
            array.reset()
            raise
        seconds = time.perf_counter() - start
        for finding in (*findings, *self._host_races):
            if finding.severity == "warning":
                warnings.warn(str(finding), AiefoldWarning, stacklevel=5)
        return seconds

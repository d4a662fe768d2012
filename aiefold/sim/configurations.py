"""The array from launch to launch: it keeps its state until a sequence loads the PDI of another device."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from aiefold.access import TileKind
from aiefold.model.findings import Finding, StopError, is_fatal, undecided
from aiefold.model.machine import Machine
from aiefold.sim.host import Host, Watcher
from aiefold.sim.memory import Array
from aiefold.sim.tile_array import Kernels, TileArray

#: The stages of one sequence.
Machines = Sequence[Machine]


class ConfiguredArray:
    def __init__(
        self,
        sequences: Sequence[Machines],
        arguments: dict[int, Array] | None = None,
        kernels: Mapping[str, Kernels] = MappingProxyType({}),
    ) -> None:
        """`sequences` are all that may be launched. `kernels` has the models for each configuration."""
        self._openings = [stages[0] for stages in sequences]
        self._arguments, self._kernels = arguments, kernels
        self.array: TileArray | None = None
        self._hosts: dict[int, Host] = {}

    def launch(self, stages: Machines, watcher: Watcher | None = None) -> list[Finding]:
        """After an error or a doubt, the state means nothing."""
        findings: list[Finding] = []
        for machine in stages:
            try:
                findings += self.host_of(machine).launch(watcher)
            except StopError as stop:
                findings.append(stop.finding)
            if any(map(is_fatal, findings)):
                break
        return list(dict.fromkeys(findings))

    def host_of(self, machine: Machine) -> Host:
        """Configures the array for it, if that is not done."""
        before = self.array
        if before is not None and before.machine.configuration == machine.configuration:
            return self._hosts[id(machine)]
        if before is not None and machine.load is None:
            message = f"this is for @{machine.configuration}, and finds the array as @{before.machine.configuration}"
            raise StopError(undecided(message, machine.locate(machine.steps[0].origin if machine.steps else None)))
        self.array = array = TileArray(machine, self._arguments, self._kernels.get(machine.configuration, {}))
        if before is not None and array.has_data:
            array.storage.inherit(before.storage, lambda tile: machine.device.kind_of_row(tile[1]) is TileKind.MEM)
        sharing = (each for each in self._openings if each.configuration == machine.configuration)
        self._hosts = {key: Host(array, each) for key, each in {id(m): m for m in (machine, *sharing)}.items()}
        return self._hosts[id(machine)]

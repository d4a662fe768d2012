"""The array from launch to launch: it keeps its state until a sequence loads the PDI of another device."""

from collections.abc import Hashable, Mapping, Sequence

from aiefold.access import TileKind
from aiefold.model.findings import Finding, StopError, is_fatal, undecided
from aiefold.model.machine import Machine
from aiefold.sim.array_state import ArrayState, state_of
from aiefold.sim.host import Host, Watcher
from aiefold.sim.memory import Array
from aiefold.sim.taped.array import TapedArray
from aiefold.sim.taped.host import TapedHost
from aiefold.sim.tile_array import Kernels, TileArray

#: The stages of one sequence.
Machines = Sequence[Machine]


class ConfiguredArray:
    array: TileArray

    def __init__(self, sequences: Sequence[Machines], kernels: Mapping[str, Kernels] | None = None) -> None:
        """`sequences` are all that may be launched. With `kernels` for each configuration, it moves data too."""
        self._openings = [stages[0] for stages in sequences]
        self._kernels = kernels
        #: For the configuration that is loaded, by the `id` of each sequence's machine.
        self._hosts: dict[int, Host] = {}
        #: The outlines of the stages that have run between two others without a finding.
        self._sound: set[Hashable] = set()

    def reset(self) -> None:
        self._hosts = {}

    @property
    def is_fresh(self) -> bool:
        return not self._hosts

    def launch(
        self, stages: Machines, watcher: Watcher | None = None, arguments: dict[int, Array] | None = None
    ) -> list[Finding]:
        """After an error or a doubt, the state means nothing."""
        findings: list[Finding] = []
        for machine in stages:
            # Between two loads of a PDI, a stage finds a fresh array and leaves nothing behind.
            is_apart = self._kernels is None and machine is not stages[0] and machine is not stages[-1]
            if is_apart and machine.outline in self._sound:
                self.reset()
                continue
            said = len(findings)
            try:
                host = self._host_of(machine)
                self.array.storage.bind(arguments or {})
                findings += host.launch(watcher)
            except StopError as stop:
                findings.append(stop.finding)
            if any(map(is_fatal, findings)):
                break
            if is_apart and len(findings) == said:
                self._sound.add(machine.outline)
        return list(dict.fromkeys(findings))

    def settled_state(self) -> ArrayState:
        """After a launch without data. Raises StopError if a core or a DMA could not be followed until it blocks."""
        for host in self._hosts.values():
            if host.cut_short:
                raise StopError(host.cut_short)
        return state_of(self.array)

    def initial_state(self) -> ArrayState:
        """That in which the configuration which is loaded waits for its first launch."""
        fresh = ConfiguredArray([[host.machine] for host in self._hosts.values()])
        host = fresh._host_of(self.array.machine)
        fresh.array.start_cores()
        host.run_ahead()
        return fresh.settled_state()

    def _host_of(self, machine: Machine) -> Host:
        """Configures the array for it, if that is not done."""
        before = None if self.is_fresh else self.array
        if before is not None and before.machine.configuration == machine.configuration:
            return self._hosts[id(machine)]
        if before is not None and machine.load is None:
            message = f"this is for @{machine.configuration}, and finds the array as @{before.machine.configuration}"
            raise StopError(undecided(message, machine.locate(machine.steps[0].origin if machine.steps else None)))
        sharing = {id(each): each for each in (machine, *self._openings) if each.configuration == machine.configuration}
        for other in sharing.values():
            machine.memories = other.memories | machine.memories
        if self._kernels is None:
            self.array, make_host = TileArray(machine, None, {}), Host
        else:
            self.array, make_host = TapedArray(machine, self._kernels[machine.configuration]), TapedHost
        array = self.array
        if before is not None and array.has_data:
            array.storage.inherit(before.storage, lambda tile: machine.device.kind_of_row(tile[1]) is TileKind.MEM)
        self._hosts = {key: make_host(array, each) for key, each in sharing.items()}
        return self._hosts[id(machine)]

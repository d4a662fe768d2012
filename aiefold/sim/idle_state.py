"""Whether a sequence leaves the array as it found it, so that another finds it as the xclbin left it."""

from collections.abc import Hashable
from dataclasses import replace

from aiefold.model.findings import StopError
from aiefold.model.lowering.program import lower
from aiefold.model.machine import Machine
from aiefold.model.program import Program
from aiefold.model.replay import Step
from aiefold.model.sequence import Task
from aiefold.sim.array_state import settle
from aiefold.sim.host import Host
from aiefold.sim.tile_array import TileArray


class UnboundedHost(Host):
    """Its queues are unbounded, and it needs no BD ids."""

    has_open_tasks = False

    def _do(self, step: Step) -> None:
        if isinstance(step, Task):
            self._channel(step.channel).push(self._tasks[self._at])
        else:
            super()._do(step)

    def _finish(self) -> None:
        self.has_open_tasks = any(self._channel(name).open_tasks for name in self._tokens.pushes)
        super()._finish()

    def run_ahead(self) -> None:
        settle(self._array)


def ends_idle(program: Program) -> bool:
    """All its tasks have ended, and no object is left on its way."""
    machine = lower(program, unlimited=True)
    try:
        return not machine.findings and _settled(machine) == _settled(replace(machine, steps=[]))
    except StopError:
        return False


def _settled(machine: Machine) -> Hashable:
    host = UnboundedHost(array := TileArray(machine, None, {}))
    host.run()
    return host.has_open_tasks, tuple(array.lock(key).level for key in machine.locks)

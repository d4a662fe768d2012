"""A run in which only locks between two order anything. It clears most buffers, and doubts the rest."""

from collections import defaultdict
from collections.abc import Iterable

from aiefold.model.bd import Bd
from aiefold.model.findings import Finding, StopError
from aiefold.model.machine import Machine
from aiefold.sim.host import Host
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.shared_buffers import SharedBuffer
from aiefold.sim.ordering.vector_clocks import ClockedArray, ClockedSemaphore, Part
from aiefold.sim.races.bd_turns import BdRing, bd_rings
from aiefold.sim.races.clocked_periods import ClockedPeriods
from aiefold.sim.semaphores import Counts, Process, Semaphore, Steps


class _AllSettledError(Exception):
    """No buffer is left to watch."""


class _QuickLock(ClockedSemaphore):
    __slots__ = ()

    def _is_shared(self) -> bool:
        return len(self.producers) > 1 or len(self.consumers) > 1


class QuickRun(ClockedArray):
    """An op uses all of its memref. The buffers that are still in `logs` at its end have no race."""

    def __init__(self, machine: Machine, watched: Iterable[SharedBuffer]) -> None:
        self._rings: dict[SharedBuffer, list[BdRing]] = defaultdict(list)
        self.rings: list[BdRing] = []
        #: The uses of a ring's buffer after the core has released all its turns.
        self.late_uses: dict[Site, SharedBuffer] = {}
        self._watches_locks = False
        super().__init__(machine, watched)
        self.periods = ClockedPeriods(self, joins_runs=True) if self.skips else None

    def play(self, launches: int) -> Finding | None:
        """Says why it has stopped early, if it has."""
        try:
            self.host = self._host(launches)
            self.start_clocks()
            self.rings = list(bd_rings(self))
            for ring in self.rings:
                for buffer in filter(None, ring.buffers):
                    self._rings[buffer].append(ring)
            for _ in range(launches):
                self.host.run()
                self._between_launches()
        except StopError as stop:
            return stop.finding
        except _AllSettledError:
            return None
        return self.host.cut_short

    def _host(self, launches: int) -> Host:
        return Host(self)

    def _between_launches(self) -> None:
        pass

    def semaphore(self, counts: Counts, what: str, level: int = 0, most: int | None = None) -> Semaphore:
        return _QuickLock(self, counts, what, level, most) if counts is Counts.LOCK else Semaphore(what, level, most)

    def restart(self, process: Process, steps: Steps) -> None:
        self._rings.clear()
        super().restart(process, steps)
        process.wrapped_steps = steps

    def log(self, site: Site, part: Part | None) -> None:
        if site.op and part and part[0] in self._rings:
            for ring in self._rings[part[0]]:
                if ring.core is not site.actor.process or (turns := ring.turns) is None:
                    continue
                if not turns and turns.start and (site.writes or not ring.channel.port.sends):
                    self.late_uses[site] = part[0]
                elif turns and (bd := ring.other_turn(turns, part[0])):
                    self.on_wrong_turn(part[0], site, ring, bd)
        super().log(site, part)

    def on_race(self, buffer: SharedBuffer, later: tuple[Site, int], earlier: tuple[Site, int]) -> None:
        self.drop([buffer, *(each for ring in self._rings.get(buffer, ()) for each in ring.buffers if each)])

    def on_wrong_turn(self, buffer: SharedBuffer, site: Site, ring: BdRing, turn: Bd) -> None:
        self.drop(filter(None, ring.buffers))

    def drop(self, buffers: Iterable[SharedBuffer]) -> None:
        for buffer in buffers:
            self.logs.pop(buffer, None)
            self._rings.pop(buffer, None)
        if not (self.logs or self._watches_locks):
            raise _AllSettledError

"""What `check` cannot see of a design, because it is inside a kernel."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from aiefold.model.bd import Origin
from aiefold.model.findings import Fault, Finding, StopError, undecided
from aiefold.model.machine import Machine, Place
from aiefold.model.op_kinds import Kind
from aiefold.model.replay import Step
from aiefold.model.sequence import Task, Wait
from aiefold.sim.core import CASCADE_ENTRIES, CoreProcess
from aiefold.sim.core_slice import Watch
from aiefold.sim.host import Host
from aiefold.sim.kernel_reach import CASCADE, kernel_effects
from aiefold.sim.tile_array import TileArray


def kernel_doubts(machine: Machine) -> Iterator[Finding]:
    """For a machine whose launch ends. One remark for each kernel."""
    has_ports = machine.cascades or any(port.bundle == "Core" for route in machine.routes for port in route[:2])
    if not machine.kernels or not (has_ports or any(each.most is not None for each in machine.locks.values())):
        return
    host = _CountingHost(array := _CallCounter(machine))
    array.start_cores()
    effects = list(kernel_effects(array))
    for effect in {each.user: each for each in reversed(effects)}.values():
        message = f"{effect.message}; a hang that comes from that cannot be seen"
        yield Finding(Fault.KERNEL_EFFECTS, message, machine.locate(effect.op.origin), "remark")
    hidden = {each.core.tile: each.core for each in effects if each.what == CASCADE}
    links = [(hidden[put], hidden[get]) for put, get in machine.cascades.items() if put in hidden and get in hidden]
    kinds = [type(step) for step in machine.steps]
    if links and Wait in kinds and Task in kinds[kinds.index(Wait) :]:
        yield from host.waits_inside_a_cascade(links)


class _CallCounter(TileArray):
    def __init__(self, machine: Machine) -> None:
        super().__init__(machine, None, {})
        #: For each core, the calls so far of each of its kernels.
        self.calls: dict[Place, Counter[str]] = defaultdict(Counter)

    def watches(self, core: CoreProcess, needs_data: Callable[[Sequence[Watch]], bool]) -> Sequence[Watch]:
        calls = ((op, op.facts["callee"]) for op in core.slicer.ops if op.kind is Kind.CALL)
        return [Watch(op, partial(self.calls[core.tile].update, [name]), (), name) for op, name in calls]


class _CountingHost(Host):
    _array: _CallCounter

    def __init__(self, array: _CallCounter) -> None:
        super().__init__(array, early_tokens=True)
        self._links: Sequence[tuple[CoreProcess, CoreProcess]] = ()
        #: After each wait, the calls that it has needed of a core, and those that its partner can have made.
        self._counts: list[tuple[Origin, CoreProcess, Counter[str], CoreProcess, Counter[str], int]] = []

    def waits_inside_a_cascade(self, links: Sequence[tuple[CoreProcess, CoreProcess]]) -> Iterator[Finding]:
        """The first that needs one end of a cascade to work before the other can. A core's busiest kernel counts."""
        self._links, calls, locate = links, self._array.calls, self._array.locate
        with suppress(StopError):
            self.run()
        for origin, core, needed, partner, possible, ahead in self._counts:
            for (kernel, _), (other, _) in zip(
                calls[core.tile].most_common(1), calls[partner.tile].most_common(1), strict=False
            ):
                if needed[kernel] > ahead and not possible[other]:
                    message = (
                        f"this wait never ends if {kernel} and {other} use the cascade between their cores: "
                        f"it needs {needed[kernel]} calls of {kernel}, and {other} can start only after it"
                    )
                    yield undecided(message, locate(origin)).with_note(
                        f"this core calls {other}", locate(partner.origin)
                    )
                    return

    def _do(self, step: Step) -> None:
        super()._do(step)
        calls = self._array.calls
        for put, get in self._links if isinstance(step, Wait) else ():
            for core, partner, ahead in ((put, get, CASCADE_ENTRIES), (get, put, 0)):
                needed = calls[core.tile].copy()
                next(partner.steps, False)
                self._counts.append((step.origin, core, needed, partner, calls[partner.tile].copy(), ahead))

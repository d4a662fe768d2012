"""What `check` finds in an xclbin with its stream, or in a full ELF."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import cast

from aiefold.access import TileKind
from aiefold.access.registers import CORE_CONTROL, split_address
from aiefold.analysis.check.design import check_design
from aiefold.errors import Position
from aiefold.model.bd import AnyBd, Bd, Origin
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine, Place, Port
from aiefold.model.program import Program, Surroundings
from aiefold.model.sequence import BlockWrite, Channel, Event, LoadPdi, Task, Write, pushed_tasks
from aiefold.model.stages import HostSequence, Stage
from aiefold.model.switch_registers import sets_routes
from aiefold.runtime.compiled.array_model import device_model, enabled_cores
from aiefold.runtime.compiled.container import FULL_ELF
from aiefold.runtime.compiled.opening import read_container
from aiefold.runtime.npu import preflight
from aiefold.runtime.npu.launch import File, Launch, read_launch
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Watcher
from aiefold.wording import counted

#: The other warnings say that no wait shows a task to have ended, which the flow of data through a core may show.
_WHATEVER_CORES_DO = (Fault.UNAWAITED, Fault.UNDRAINED, Fault.STREAM_BUFFERING)


def check_compiled(compiled: File, insts: File | None, entry: str | None, watcher: Watcher | None) -> list[Finding]:
    """Without an entry, each kernel of a full ELF that loads a PDI: aiecc has inlined the others into those."""
    container = read_container(*compiled)
    names = [each.name for each in container.kernels] if container.format == FULL_ELF and not entry else [entry]
    launches = [read_launch(compiled, insts, name) for name in names]
    loading = [each for each in launches if any(isinstance(step, LoadPdi) for step in each.steps)]
    return list(dict.fromkeys(finding for each in loading or launches for finding in _check_launch(each, watcher)))


def _check_launch(launch: Launch, watcher: Watcher | None) -> list[Finding]:
    file, checked = Position(launch.container.file), "the stream's buffers, columns, routes and tokens"
    if findings := preflight.distinct(preflight.faults_of(launch)):
        return findings
    stages, cores = [], set[Place]()
    for load, events in _parts(launch.sequence.events):
        writes, doubt = launch.configuration(load and load.pdi_id)
        if doubt:
            return [undecided(doubt, file)]
        own = _configuring(launch, events)
        given = [event._replace(origin=writes.locate(event.origin)) for event in writes.events]
        configuration = writes._replace(events=given + events[:own], locate=lambda _: file)
        sequence = launch.sequence._replace(events=events[own:])
        cores.update(enabled_cores(configuration), enabled_cores(sequence))

        def locate(origin: Origin) -> Position:
            return origin if isinstance(origin, Position) else launch.sequence.locate(origin)

        model = device_model(configuration, sequence.device)
        program = Program(locate, sequence, model, Surroundings((), {}, (), {}, (), None))
        name = f"the writes from byte {events[0].origin}" if own else f"PDI {load.pdi_id}" if load else "the xclbin"
        stages.append(Stage(name, program, load and load.origin))
    if not cores:
        return check_design([HostSequence(launch.kernel.name, None, tuple(stages))], watcher)
    machines = [stage.lowered() for stage in stages]
    if findings := [finding for machine in machines for finding in machine.findings]:
        return findings
    machines = list(map(_with_cores_always_ready, machines))
    played = ConfiguredArray([machines]).launch(machines, watcher)
    findings = [e for e in played if e.severity != "warning" or e.is_disputed or e.code in _WHATEVER_CORES_DO]
    if all(each.severity == "warning" for each in findings):
        checked += ", each BD, and that each wait ends if the cores take and give whatever they are asked to"
    message = (
        f"{counted(len(cores), 'core runs', 'cores run')} machine code, so hangs and races that depend on a core's "
        "program are not looked for; check the design, or aiecc's project folder"
    )
    is_faulty = any(each.severity == "error" for each in findings)
    return findings + [undecided(message, file).with_note(f"checked: {checked}")] * (not is_faulty)


def _parts(events: list[Event]) -> Iterator[tuple[LoadPdi | None, list[Event]]]:
    """The stream, cut where it loads a PDI."""
    loads = [at for at, event in enumerate(events) if isinstance(event, LoadPdi)]
    if loads[:1] != [0]:
        yield None, events[: min(loads, default=None)]
    for at, end in pairwise([*loads, len(events)]):
        yield cast(LoadPdi, events[at]), events[at + 1 : end]


def _configuring(launch: Launch, events: list[Event]) -> int:
    """How many of its first events do the work of a PDI: aiecc can put that in the stream."""
    count = 0
    for at, event in enumerate(events):
        if not isinstance(event, Write | BlockWrite):
            break
        _, row, offset = split_address(event.address)
        if sets_routes(launch.sequence.device.kind_of_row(row), offset) or (count and offset == CORE_CONTROL):
            count = at + 1
    return count


def _with_cores_always_ready(machine: Machine) -> Machine:
    """No DMA of a core's tile waits for a lock, so what hangs here does so whatever the cores run."""

    def is_core(tile: Place) -> bool:
        return machine.device.kind_of_row(tile[1]) is TileKind.CORE

    def lockless(chain: Sequence[AnyBd], tile: Place) -> tuple[Bd, ...]:
        bds = cast(tuple[Bd, ...], tuple(chain))
        free = (bd._replace(locks_and_packet=bd.locks_and_packet._replace(acquire=None, release=None)) for bd in bds)
        return tuple(free) if is_core(tile) else bds

    steps = [
        replace(step, chain=lockless(step.chain, step.channel.tile))
        if isinstance(step, Task) and isinstance(step.channel, Channel)
        else step
        for step in machine.steps
    ]
    # A core may push tasks of its own, except behind one that never ends.
    driven = {Port.of(channel) for _, channel in pushed_tasks(steps)}
    driven |= {dma.port for dma in machine.dmas if dma.loops_to is not None}

    def seen(port: Port) -> Port:
        is_hidden = is_core(port.tile) and port.bundle in ("DMA", "Core") and port not in driven
        return port._replace(bundle="core port") if is_hidden else port

    dmas = [
        dma._replace(chain=lockless(dma.chain, dma.port.tile)) for dma in machine.dmas if seen(dma.port) == dma.port
    ]
    routes = [route._replace(source=seen(route.source), target=seen(route.target)) for route in machine.routes]
    return replace(machine, steps=steps, dmas=dmas, routes=routes)

"""Whether a race on tile memory is sure, and what to say of it."""

from collections.abc import Iterator

from aiefold.errors import Diagnostic, Position
from aiefold.model.bd import Bd, Origin
from aiefold.model.core_code import Op
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind
from aiefold.model.sequence import BlockWrite, Write, words_of
from aiefold.sim.core import CoreProcess
from aiefold.sim.dma_channel import DmaChannel, LoadedBd
from aiefold.sim.kernel_reach import CASCADE, kernel_effects
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.shared_buffers import SEQUENCE, SharedBuffer, bytes_of_bd
from aiefold.sim.races.bd_turns import BdRing
from aiefold.sim.races.exact_run import ExactRun, Race
from aiefold.sim.semaphores import Process, Semaphore

_Note = tuple[str, Origin]
_BOTH_TURNS = "so the quicker can take both turns; give each its own pair of locks"


def is_sure(race: Race) -> bool:
    """Whether the design shows that both use one byte and that one of them writes it."""
    (first, first_bytes), (second, second_bytes), buffer = race.later, race.earlier, race.buffer
    kernels = [site.op for site in (first, second) if site.op and site.op.kind is Kind.CALL]
    if race.has_choice or (
        buffer.has_contents and not any(site.writes and not _kernel(site) for site in (first, second))
    ):
        return False
    if len(kernels) == 2:
        # Nothing else fills it, so one of them does. But one kernel on two cores may take a part each, or only read.
        callees = {use.op.facts["callee"] for use in buffer.uses if use.op and use.writes is None}
        is_same = _kernel(first) == _kernel(second)
        return (
            len(buffer.users) == 2
            and first_bytes == second_bytes
            and not (is_same and (callees - {_kernel(first)} or _takes_part(first)))
        )
    if SEQUENCE in (first.actor.process.name, second.actor.process.name):
        return True
    everything = (1 << buffer.end - buffer.start) - 1
    pairs = ((first, first_bytes, second, second_bytes), (second, second_bytes, first, first_bytes))
    return not any(
        _takes_part(one) and (_takes_part(other) or ours & ~theirs & everything) for one, ours, other, theirs in pairs
    )


def race_finding(run: ExactRun, race: Race) -> Finding:
    """It stands at the sequence's write, or else at the core's op, or else at the DMA that writes."""
    buffer = race.buffer
    this, other = sorted((race.later[0], race.earlier[0]), key=lambda site: _blame(buffer, site))
    name, locate = _name(run.machine, buffer), run.locate
    causes = [*_shared_locks(this, other), *_late_use(buffer, this), *_outside_its_turn(this, other)]
    if is_parameter := this.actor.process.name == SEQUENCE:
        message = f"this may come too late: no lock or input holds {_who(other)} back until {name} has this value"
        if _is_rewrite(run.machine, this):
            message = f"this may come too early: no wait shows that {_who(other)} is done with the old value of {name}"
            causes = [("write it after a wait for that core's output, and before its next input", this.origin)]
    else:
        does = f"{_who(other)} may be {'using' if _kernel(other) else 'writing' if other.writes else 'reading'} it"
        message = f"{_who(this) if this.op is None else 'this'} {_verb(this)} {name} while {does}"
        message += ", and no lock or wait orders them"
    notes = tuple(
        Diagnostic(text, locate(origin), "note")
        for text, origin in [(f"{_who(other)} {_verb(other)} it here", other.origin), *causes[:1]]
    )
    code, position = Fault.HOST_RACE if is_parameter else Fault.TILE_RACE, locate(this.origin)
    for core in (each for each in run.cores if each in (this.actor.process, other.actor.process)):
        for poll in core.slicer.polls():
            note = Diagnostic("the core polls memory here, which aiefold does not follow", locate(poll.origin), "note")
            return undecided(f"{message}, unless a flag in memory orders them", position, (*notes, note))
    if not is_sure(race):
        return Finding(
            code,
            f"{message}. The design does not show whether they use the same bytes, or whether one writes",
            position,
            "remark",
            notes,
        )
    for effect in kernel_effects(run):
        # A cascade cannot come between a core and a DMA in its memory.
        has_dma = any(isinstance(site.actor.process, DmaChannel) for site in (this, other))
        if not has_dma or (effect.what != CASCADE and effect.core.tile in buffer.users):
            note = Diagnostic(effect.message, locate(effect.op.origin), "note")
            return undecided(f"{message}, unless a kernel does", position, (*notes, note))
    return Finding(code, message, position, "warning", notes)


def wrong_turn_finding(run: ExactRun, buffer: SharedBuffer, site: Site, ring: BdRing, turn: Bd) -> Finding:
    name, right = _name(run.machine, buffer), _name(run.machine, SharedBuffer(*bytes_of_bd(turn)))
    message = (
        f"this {_verb(site)} {name} while the core has the turn of {right}: "
        f"it is out of step with the {len(ring.bds)} BDs that {_who(ring.channel)} runs in turn"
    )
    own = ring.bds[ring.buffers.index(buffer)].origin
    notes = [
        (f"meanwhile this may {'send' if ring.channel.port.sends else 'fill'} {name}", own),
        ("the core's last acquire is for this BD", turn.origin),
    ]
    if name == right:
        message, notes[1:] = f"this {_verb(site)} {name} that the core does not hold", _late_use(buffer, site)
    return Finding(
        Fault.TILE_RACE,
        message,
        run.locate(site.origin),
        "warning",
        tuple(Diagnostic(text, run.locate(origin), "note") for text, origin in notes),
    )


def late_use_finding(machine: Machine, origin: Origin, buffer: SharedBuffer) -> Finding:
    message = (
        f"this may use {_name(machine, buffer)} while the core does not hold it. "
        "With this sequence no race comes of it, but with more data in flight one may"
    )
    return Finding(Fault.TILE_RACE, message, machine.locate(origin), "remark")


def lock_findings(run: ExactRun) -> Iterator[Finding]:
    """Where timing decides who gets a lock, or whether anyone does."""

    def acquire_of(process: Process, lock: Semaphore) -> Position:
        return run.locate(next((at for at, each, gives in _lock_uses(process) if each is lock and not gives), None))

    for lock in run.mutexes:
        cores = [core for core in run.cores if core in lock.consumers]
        message = f"{' and '.join(map(_who, cores))} hold {lock.what} in an order that timing decides"
        yield Finding(Fault.ARRIVAL_ORDER, message, acquire_of(cores[0], lock), "remark")
    # A race that follows from it has said so.
    for lock, (taker, loser) in run.taken_turns.items() if not any(map(is_sure, run.races.values())) else ():
        message = f"{_who(taker)} and {_who(loser)} both acquire {lock.what}, {_BOTH_TURNS}"
        note = Diagnostic(f"{_who(loser)} may then wait for ever", acquire_of(loser, lock), "note")
        # A channel asks for its lock before it has data, and here waits keep the other's data back.
        severity = "remark" if isinstance(loser, DmaChannel) else "warning"
        yield Finding(Fault.TILE_RACE, message, acquire_of(taker, lock), severity, (note,))
    for lock, (origin, taker) in run.early_sets.items():
        message = f"this may come too early: no wait shows that {_who(taker)} has taken the old value of {lock.what}"
        note = Diagnostic(f"{_who(taker)} takes it here", acquire_of(taker, lock), "note")
        yield Finding(Fault.HOST_RACE, message, run.locate(origin), "warning", (note,))


def _is_rewrite(machine: Machine, site: Site) -> bool:
    writes = [step for step in machine.steps if isinstance(step, Write | BlockWrite)]
    firsts = {word[0]: step for step in reversed(writes) for word in words_of(step)}
    return any(firsts[word[0]] is not step for step in writes if step.origin is site.origin for word in words_of(step))


def _kernel(site: Site) -> str | None:
    return site.op.facts["callee"] if site.op and site.op.kind is Kind.CALL else None


def _takes_part(site: Site) -> bool:
    """Whether it may use only some of its bytes: by an index from the data, or as a kernel that is given a number."""
    if not (site.is_exact and site.op and isinstance(core := site.actor.process, CoreProcess) and _kernel(site)):
        return not site.is_exact
    return any(
        core.description.code.types[each].is_integer and core.description.code.types[each].kind == "scalar"
        for each in site.op.operands
    )


def _blame(buffer: SharedBuffer, site: Site) -> tuple[bool, ...]:
    return (
        site.actor.process.name != SEQUENCE,
        site.op is None,
        not any(_late_use(buffer, site)),
        not (site.op or site.writes),
    )


def _who(user: Site | Process) -> str:
    process = user.actor.process if isinstance(user, Site) else user
    return process.name or f"the DMA of {getattr(process, 'label', '')}"


def _verb(site: Site) -> str:
    return f"gives {kernel}" if (kernel := _kernel(site)) else "writes" if site.writes else "reads"


def _name(machine: Machine, buffer: SharedBuffer) -> str:
    for pool in (each for each in machine.pools if buffer.memory in each.objects):
        return f"an object of {pool.name}"
    extents = machine.buffers.get(buffer.memory, ())
    names = [
        each.name
        for each in extents
        if each.start_bits < 8 * buffer.end and 8 * buffer.start < each.start_bits + each.size_bits
    ]
    where = machine.memory_name(buffer.memory)
    return (
        " or ".join(each if each[0] in "@%" else f"a buffer of {where}" for each in names)
        or f"byte {buffer.start:#x} of {where}"
    )


def _late_use(buffer: SharedBuffer, site: Site) -> Iterator[_Note]:
    for use in buffer.uses:
        if use.op is site.op and use.release:
            yield "the core has released the object here; release it after its last use", use.release.origin


def _bds_at(site: Site) -> list[LoadedBd]:
    tasks = site.actor.process.tasks if isinstance(site.actor.process, DmaChannel) else []
    return [each for task in tasks for each in task.bds if each.bd.origin is site.origin]


def _lock_ops(core: Process) -> Iterator[tuple[Op, Semaphore]]:
    assert isinstance(core, CoreProcess)
    for op in (each for each in core.slicer.ops if each.kind is Kind.USE_LOCK):
        yield from ((op, core.value(each)) for each in core.slicer.sources(op.operands[0]) if each.kind is Kind.LOCK)


def _lock_uses(process: Process) -> Iterator[tuple[Origin, Semaphore, bool]]:
    """With whether each is a release."""
    if isinstance(process, CoreProcess):
        yield from ((op.origin, lock, op.facts["action"] == "Release") for op, lock in _lock_ops(process))
    for bd in (bd for task in getattr(process, "tasks", ()) for bd in task.bds):
        yield from ((bd.bd.origin, lock, gives) for lock, gives in ((bd.acquire, False), (bd.release, True)) if lock)


def _shared_locks(this: Site, other: Site) -> Iterator[_Note]:
    for one, partner in ((this.actor.process, other.actor.process), (other.actor.process, this.actor.process)):
        for origin, lock, gives in _lock_uses(one):
            rivals = sorted(_who(each) for each in (lock.producers if gives else lock.consumers) if each is not one)
            if rivals and partner in (*lock.producers, *lock.consumers):
                yield f"{rivals[0]} {'releases' if gives else 'acquires'} {lock.what} too, {_BOTH_TURNS}", origin


def _outside_its_turn(this: Site, other: Site) -> Iterator[_Note]:
    """For a core's op and a BD, from where the op stands among the core's uses of the BD's locks."""
    for bd in _bds_at(other)[:1] if this.op and isinstance(core := this.actor.process, CoreProcess) else ():
        if bd.acquire is None:
            yield "this BD acquires no lock", bd.bd.origin
            return
        assert isinstance(core, CoreProcess)
        places = {id(op): at for at, op in enumerate(core.slicer.ops)}
        ops = [
            op
            for op, lock in _lock_ops(core)
            if lock is (bd.acquire if op.facts["action"] == "Release" else bd.release)
        ]
        before = [op for op in ops if places[id(op)] < places[id(this.op)]]
        if before and before[-1].facts["action"] == "Release":
            yield f"the core has released {bd.acquire.what} here, which lets the DMA go on", before[-1].origin
        elif ops and not before and bd.release and ops[0].facts["action"] != "Release":
            yield f"the core acquires {bd.release.what} only here", ops[0].origin

"""Runs the runtime sequence on the simulated array."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import cast

import numpy as np

from aiefold.access import TileKind
from aiefold.access.registers import (
    CHANNEL_MODE_BITS,
    CORE_CONTROL,
    LOCK_MOST,
    REGISTERS,
    RESET_BIT,
    WORD_BYTES,
    split_address,
)
from aiefold.errors import Diagnostic
from aiefold.model.bd import Bd, Memory, Origin
from aiefold.model.findings import Fault, Finding, Report, StopError, undecided
from aiefold.model.machine import Machine, Port
from aiefold.model.queues import Token, polled_for_room, queue_depth
from aiefold.model.replay import Step
from aiefold.model.sequence import BlockWrite, Channel, LoadPdi, Poll, Task, Wait, Write, words_of
from aiefold.model.switch_registers import sets_routes
from aiefold.sim import hang_causes, resets
from aiefold.sim.array_state import settle
from aiefold.sim.core_compiler import CannotRunError
from aiefold.sim.core_faults import finding_of
from aiefold.sim.dma_channel import READ_AHEAD_BYTES, DmaChannel, QueuedTask
from aiefold.sim.hazards import Hazards
from aiefold.sim.memory import Array, overlaps
from aiefold.sim.rounds import Rounds, Skipped
from aiefold.sim.semaphores import LockRangeError, Process, Semaphore
from aiefold.sim.tile_array import MAX_IDLE_ITERATIONS, STREAM_SLACK_BYTES, IdleError, Kernels, TileArray

_OF_REUSE = (Fault.QUEUE_OVERFLOW, Fault.DESCRIPTOR_REWRITTEN)
#: Gets a function that tells, from any thread, which fraction of the host's bytes has moved.
Watcher = Callable[[Callable[[], float]], None]


def simulate(
    machine: Machine,
    arguments: dict[int, Array] | None = None,
    kernels: Kernels | None = None,
    watcher: Watcher | None = None,
) -> Report:
    """With `arguments`, by their numbers, it moves and computes data too, and writes into them."""
    if machine.findings:
        return Report(list(machine.findings))
    try:
        host = Host(TileArray(machine, arguments, kernels or {}), machine)
    except StopError as stop:
        return Report([stop.finding])
    return Report(host.launch(watcher))


class Host:
    """One sequence on an array. Make the hosts of all that share the array before the first runs."""

    def __init__(self, array: TileArray, machine: Machine | None = None, *, early_tokens: bool = False) -> None:
        """With `early_tokens`, a wait for an input ends as soon as the shim can have read it."""
        self._array = array
        self.machine = machine or array.machine
        self._steps = self.machine.steps
        array.sequences.append(self._steps)
        self._early_tokens = early_tokens
        array.expect_updates(self._steps)
        self._tokens = self.machine.tokens
        self._tasks = {at: self._load_task(step) for at, step in enumerate(self._steps) if isinstance(step, Task)}
        #: The channels that it pushes to.
        self.channels = [self._channel(name) for name in self._tokens.pushes]
        self._hazards = Hazards(array, self.machine, self._pull_with_slack)
        self._rounds = Rounds(self._steps, self._tasks, self._tokens, self.machine.risky_reuses, self.channels)
        #: Why the array could not be followed, after the last launch, until all of it is blocked.
        self.cut_short: Finding | None = None
        self._begin()

    def _begin(self) -> None:
        self._at = 0
        self._hazards.warnings = {}
        self._findings: list[Finding] = []
        #: The words of tile memory that have been written, and for each tile the consumers of a lock that was set.
        self._parameters: set[tuple[Memory, int]] = set()
        self._unblocked: dict[Memory, set[Process]] = {}
        #: What each channel had before this launch. Tokens that no wait took then are taken to be gone.
        self._tokens_before = {channel: sum(task.token for task in channel.tasks) for channel in self.channels}
        self._earlier = {channel: len(channel.tasks) for channel in self.channels}
        self._host_bytes_before = self._array.host_bytes

    def launch(self, watcher: Watcher | None = None) -> list[Finding]:
        """Runs the sequence on the array as it is. After an error or a doubt, the array's state means nothing."""
        is_first = id(self.machine) not in self._array.launched
        self._array.launched[id(self.machine)] = self.machine
        if watcher:
            watcher(self.fraction_done)
        try:
            self.run()
        except StopError as stop:
            return [*(each for each in self.findings if each.code is not stop.finding.code), stop.finding]
        return list(dict.fromkeys([*self.findings, *(self._with_early_tokens() if is_first else ())]))

    def _with_early_tokens(self) -> list[Finding]:
        """A wait for an input has made its consumers run, and they need not have. So a second run does without that."""
        tokens = self._tokens
        waits = [at for at, taken in tokens.taken.items() if any(self._channel(each[0]).reads_ahead for each in taken)]
        done = tokens.done_by() if waits else {}
        reuses = (each for at, own in self.machine.risky_reuses.items() if waits and at > waits[0] for each in own)
        if all(each.channel and done.get(tokens.pushes[each.channel][each.task], inf) < each.step for each in reuses):
            return []
        array = TileArray(self._array.machine, None, {})
        *before, early = (
            Host(array, each, early_tokens=each is self.machine) for each in self._array.launched.values()
        )
        # Without data, this run may stop where the first went on.
        with suppress(StopError):
            for host in (*before, early):
                host.run()
        why = f"an input's token comes up to {READ_AHEAD_BYTES:,} bytes early, so this shows little of its consumer"
        note = Diagnostic(why, self._array.locate(self._steps[waits[0]].origin), "note")
        found = (each for key, each in early._hazards.warnings.items() if key not in self._hazards.warnings)
        return [each._replace(notes=(*each.notes, note)) for each in found if each.code in _OF_REUSE]

    @property
    def findings(self) -> list[Finding]:
        return [*self._hazards.warnings.values(), *self._findings]

    def _channel(self, channel: object) -> DmaChannel:
        assert isinstance(channel, Channel)
        return self._array.channel(Port.of(channel))

    def _load_task(self, task: Task) -> QueuedTask:
        channel, bds = self._channel(task.channel), cast(list[Bd], task.chain)
        return self._array.load_task(channel, task.origin, bds, task.loops_to, task.runs, token=task.token)

    def fraction_done(self) -> float:
        on_host = (task.length_bytes for task in self._tasks.values() if task.bds[0].bd.memory.kind == "argument")
        return min(
            1.0,
            (self._array.host_bytes - self._host_bytes_before) / (sum(each for each in on_host if each != inf) or 1),
        )

    @np.errstate(all="ignore")
    def run(self) -> None:
        self._origin: Origin = None
        try:
            self._play()
        except IdleError:
            message = f"the array has run {MAX_IDLE_ITERATIONS:,} loop iterations without moving any host data"
            raise self._array.doubt(message, self._origin) from None
        except StopError:
            raise
        except Exception as error:
            if (finding := finding_of(error, self._array)) is None:
                raise
            raise StopError(finding) from error

    def _play(self) -> None:
        if not self._array.cores:
            self._array.start_cores()
        if self._array.activity:
            self._end_earlier_tasks()
        self._begin()
        periods = self._array.periods
        played = self._rounds.play(periods, self._state, self._note_skip) if periods else range(len(self._steps))
        for self._at in played:
            self._origin = self._steps[self._at].origin
            self._do(self._steps[self._at])
        self._at = len(self._steps)
        self._finish()
        if not self._array.has_data:
            self.run_ahead()

    def _state(self) -> object:
        return len(self._parameters), dict(self._unblocked), len(self._array.unguarded)

    def _note_skip(self, skipped: Skipped) -> None:
        """For a subclass that notes something at each step."""

    def _end_earlier_tasks(self) -> None:
        for channel in self.channels:
            sink = self._array.sink(channel.port)
            is_stuck = inf in channel.ends or sink.data.is_external
            if not is_stuck:
                self._pull(channel.finished, len(channel.tasks))
            sink.arrived -= channel.forget_tasks(is_stuck=is_stuck) * (not channel.port.sends)

    def _do(self, step: Step) -> None:
        self._hazards.before(self._at, self._earlier)
        match step:
            case Task():
                self._channel(step.channel).push(self._tasks[self._at])
            case Wait(origin, Channel()):
                for token in self._tokens.taken[self._at]:
                    self._wait(token, origin)
            case Write() | BlockWrite():
                for word in words_of(step):
                    self._write(step.origin, *word)
            case Poll():
                self._poll(step)
            case LoadPdi() if any(at < self._at for at in self._tasks):
                raise self._array.doubt("this reconfigures the array", step.origin)

    def _pull(self, semaphore: Semaphore, level: int) -> bool:
        """With several producers, a pull that fails may still have unblocked one of them, so it is retried."""
        activity = None
        while not semaphore.pull(level):
            if activity == (activity := self._array.activity):
                return False
        return True

    def _pull_with_slack(self, semaphore: Semaphore, level: int) -> bool:
        if not self._pull(semaphore, level):
            self._array.add_slack()
        return self._pull(semaphore, level)

    def _hang(self) -> hang_causes.Hang:
        self._array.break_rounds()
        return hang_causes.Hang(self._array, self._steps[self._at + 1 :])

    def _await(self, semaphore: Semaphore, level: int, origin: Origin, channel: DmaChannel, task: int) -> None:
        if (self._early_tokens and channel.end_early(task, self._pull)) or self._pull(semaphore, level):
            return
        # A finding reads the rest of the sequence, and each channel gets this warning only once.
        if (Fault.STREAM_BUFFERING, channel.port) in self._hazards.warnings and channel.end_early(task, self._pull):
            return
        finding = self._hang().finding("this wait never ends", origin, channel, task)
        if finding.code is Fault.UNDECIDED:
            raise StopError(finding)
        if channel.end_early(task, self._pull):
            ahead = int(channel.ends[task] - channel.moved)
            message = (
                f"this wait ends only if the shim reads {ahead:,} bytes ahead of {channel.label}. "
                "An npu2 was measured to read about 6,300; others may read less"
            )
        elif self._pull_with_slack(semaphore, level):
            message = f"this wait ends only because a stream buffers a few bytes; aiefold assumes {STREAM_SLACK_BYTES}"
        else:
            raise StopError(finding)
        narrowly = hang_causes.narrowly_ending(finding, message, self._array.locate(origin))
        self._hazards.warnings.setdefault((narrowly.code, channel.port), narrowly)

    def _wait(self, token: Token, origin: Origin) -> None:
        channel = self._channel(token.channel)
        if token.task is None:
            raise StopError(
                self._hang().without_token(origin, channel, token.wait_number, self._earlier.get(channel, 0))
            )
        task = self._earlier[channel] + token.task
        self._await(channel.tokens, self._tokens_before[channel] + token.wait_number, origin, channel, task)

    def _poll(self, poll: Poll) -> None:
        device = self._array.machine.device
        if (polled := polled_for_room(poll, device)) is None:
            raise self._array.doubt("aiefold follows only polls for room in a queue", poll.origin)
        channel = self._channel(polled)
        if len(tasks := channel.open_tasks) >= queue_depth(device, polled):
            self._await(channel.finished, tasks[0] + 1, poll.origin, channel, tasks[0])

    def _write(self, origin: Origin, address: int, value: int, mask: int) -> None:
        column, row, offset = split_address(address)
        kind = self._array.machine.device.kind_of_row(row)
        registers = REGISTERS[kind]
        if offset < registers.memory_bytes:
            memory = Memory("tile", (column, row))
            if (memory, offset) in self._parameters:
                # A core that a set lock has unblocked is faster than the sequence, and has read the earlier value.
                for core in self._unblocked.pop(memory, ()):
                    next(core.steps, False)
            else:
                self._let_cores_initialize(memory, offset)
            self._parameters.add((memory, offset))
            self._hazards.before_write(origin, memory, offset, value, mask)
            self._array.storage.write_word(memory, offset, value, mask)
        elif (number := registers.lock_register(offset)) is not None:
            self._set_lock(lock := self._array.lock(((column, row), number)), value & LOCK_MOST)
            self._unblocked[Memory("tile", (column, row))] = lock.consumers
        elif kind is TileKind.CORE and offset == CORE_CONTROL:
            resets.write_core_control(self._array, (column, row), value, mask, origin)
        elif (channel := registers.channel_register(offset)) and value & mask & RESET_BIT:
            resets.reset_channel(self._array, Port.of(Channel(column, row, *channel[:2])), origin)
        elif sets_routes(kind, offset) or (channel and value & mask & CHANNEL_MODE_BITS):
            message = "this changes a route or a channel's mode, which aiefold does not follow"
            raise self._array.doubt(message, origin)

    def _let_cores_initialize(self, memory: Memory, offset_bytes: int) -> None:
        """Cores start before the sequence, so what one stores there before it first waits is overwritten."""
        word = {memory: [range(offset_bytes, offset_bytes + WORD_BYTES)]}
        for core in self._array.cores:
            if any(overlaps(buffer, core.description.code.types, word) for buffer in core.stored_buffers):
                next(core.steps, False)

    def _set_lock(self, lock: Semaphore, value: int) -> None:
        # The array is far faster than the sequence, so what can happen to this lock has happened.
        users = {*lock.producers, *lock.consumers}
        lock.wanted = True
        for _ in range(LOCK_MOST):
            if not [user for user in users if next(user.steps, False)]:
                break
        lock.wanted = False
        lock.set(value)

    def _finish(self) -> None:
        """The sequence has ended. An open task either completes by itself, or is still queued at the next launch."""
        awaited = self._tokens.done_by()
        # An output has ended if a wait has needed the lock that it gives at its end.
        ended = {each for each in self.channels if each.moved == each.ends[-1] and each.tasks[-1].bds[-1].release}
        for name, pushes in self._tokens.pushes.items():
            channel = self._channel(name)
            sends, last = channel.port.sends, channel.tasks[-1]
            if channel.ends[-1] == inf or channel.port.tile[1] or self._array.sink(channel.port).data.is_external:
                continue
            if partial := hang_causes.partial_object(self._array, channel):
                self._findings.append(partial)
            elif not self._pull(channel.finished, len(channel.tasks)):
                finding = self._hang().finding("this transfer never ends", last.origin, channel, len(channel.tasks) - 1)
                if finding.code is not Fault.UNDECIDED:
                    # Nothing waits for it, so this launch ends, but it is in the way of the next.
                    finding = finding._replace(code=Fault.UNDRAINED if sends else finding.code, severity="warning")
                self._findings.append(finding)
            elif not sends and pushes[-1] not in awaited and channel not in ended:
                message = f"the sequence may end before this has written its data; wait for {channel.label}"
                self._findings.append(Finding(Fault.UNAWAITED, message, self._array.locate(last.origin), "warning"))

    def run_ahead(self) -> None:
        """So far each part has run only as needed. One that no acquire limits overflows the lock it releases."""
        try:
            settle(self._array)
        except IdleError:
            self.cut_short = undecided("the array goes on by itself after the sequence", self._array.locate(None))
        except (CannotRunError, LockRangeError) as error:
            self.cut_short = finding_of(error, self._array)
            if self.cut_short and isinstance(error, LockRangeError):
                message = f"no acquire limits this lock's releases: {error}"
                self._findings.append(self.cut_short._replace(message=message, severity="warning"))

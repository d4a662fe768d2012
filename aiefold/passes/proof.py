"""Checks a pass's work as `aiefold verify` would, before anything is printed."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import NamedTuple

from mlir import ir

from aiefold.analysis.verify.addresses import Comparer
from aiefold.analysis.verify.replacement import can_replace
from aiefold.analysis.verify.verdict import Verdict
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.dialect_ext.to_model.sequences import read_each_task
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.errors import Diagnostic, InternalError, UndecidedError
from aiefold.model.bd import Bd
from aiefold.model.program import Program
from aiefold.model.sequence import Task


class _DeviceReading(NamedTuple):
    bytecode: bytes
    program: Program
    tasks: list[Task]


class DeviceReadings:
    """What each device did when it was last read. It is read again only if its IR has changed in any way."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._latest: dict[ir.Operation, _DeviceReading] = {}

    def of(self, device: DeviceView) -> _DeviceReading:
        device.op.write_bytecode(stream := BytesIO())
        latest = self._latest.get(device.op)
        if latest is None or latest.bytecode != stream.getvalue():
            # A view of its own, so that the proof depends on nothing that the pass has remembered.
            reader = DeviceReader(self.design, device.afresh())
            program = Program(self.design.locate, None, reader.model)
            latest = self._latest[device.op] = _DeviceReading(stream.getvalue(), program, read_each_task(reader))
        return latest


@contextmanager
def each_op_proved(readings: DeviceReadings, device: DeviceView, pass_name: str) -> Iterator[None]:
    """For a pass that rewrites ops where they stand: each must move what it did, whatever the control flow."""
    design, (bytecode, before, old_tasks) = readings.design, readings.of(device)
    yield
    new_bytecode, after, new_tasks = readings.of(device)
    if new_bytecode == bytecode:
        return
    require(can_replace(before, after), design, pass_name)
    comparer = Comparer(before, after)
    if len(old_tasks) != len(new_tasks):
        comparer.verdict.undecided.append(Diagnostic("the number of transfers has changed"))
    settled: set[Hashable] = set()
    for old, new in zip(old_tasks, new_tasks, strict=False):
        if (_start(old), old.chain) == (_start(new), new.chain) or (rewrite := _rewrite(old, new)) in settled:
            continue
        settled.add(rewrite)
        if comparer.transfers(f"this transfer on {old.channel}", [old], [new]) and _manner(old) != _manner(new):
            message = "the channel, token, locks, packets or iteration state of this transfer have changed"
            comparer.verdict.undecided.append(Diagnostic(message, design.locate(old.origin)))
    require(comparer.verdict, design, pass_name)


@contextmanager
def whole_run_proved(entry: EntryPoint, bindings: Mapping[str, int], pass_name: str) -> Iterator[None]:
    """For a pass that reshapes a sequence: with these bindings before, and none after, it does the same."""
    try:
        before = read_program(entry, bindings)
        before.require_words()
    except UndecidedError:
        yield  # What the sequence does is still open, so there is nothing to compare with.
        return
    yield
    try:
        verdict = can_replace(before, read_program(entry, {}))
    except UndecidedError as error:
        verdict = Verdict(undecided=list(error.diagnostics))
    require(verdict, entry.design, pass_name)


def _start(task: Task) -> Hashable:
    return task.channel, task.loops_to, task.runs, task.token


def _rewrite(old: Task, new: Task) -> Hashable:
    """All that the comparison depends on. A start that both share is left out, so that one proof serves many ops."""
    match old.chain, new.chain:
        case (Bd() as before,), (Bd() as after,) if (before.memory, before.offset_bits) == (
            after.memory,
            after.offset_bits,
        ):
            return (
                _start(old),
                _start(new),
                *((bd.shape, bd.locks_and_packet, bd.first_iteration) for bd in (before, after)),
            )
    return object()


def _manner(transfer: Task) -> Hashable:
    """With the addresses of one start, this settles those of every later one."""
    iterations = [each.shape.iteration for each in transfer.bds]
    left_over = [(turns, transfer.runs) for turns in iterations if transfer.runs % turns.size]
    return transfer.channel, transfer.token, transfer.locks_and_packets, tuple(left_over)


def require(verdict: Verdict, design: Design, pass_name: str) -> None:
    findings = [*verdict.differences, *verdict.undecided]
    if findings:
        message = f"internal error: the proof of '{pass_name}' failed, so nothing is written. Please report this."
        raise InternalError(f"{message}\n{findings[0]}", design.locate(None))

"""The host buffers of a launch. The stream gives their directions and least sizes; the design or the user, types."""

import re
from collections.abc import Iterator, Mapping, Sequence

from aiefold.errors import Diagnostic, Position, UsageError
from aiefold.model.bd import Unreadable
from aiefold.model.buffer_uses import patched_uses
from aiefold.model.core_code import DTYPES, ValueType
from aiefold.model.machine import Argument, Machine
from aiefold.model.sequence import pushed_tasks
from aiefold.runtime.compiled.elf import XRT_BUFFER
from aiefold.runtime.inputs import HostBuffer, as_passed, host_buffers
from aiefold.runtime.memref_arrays import UNTYPED
from aiefold.runtime.npu.launch import Launch
from aiefold.runtime.npu.preflight import refuse

#: A descriptor's address has 48 bits.
_ADDRESSABLE_BYTES = 2**48
_TYPE = re.compile(r"((?:\d{1,10}x){0,8})(\w+)", re.ASCII)


def buffers_of(launch: Launch, machine: Machine | None, types: Mapping[str | int, str]) -> list[HostBuffer]:
    """Those of the design, and then those that only the stream has."""
    uses = {number: use for number, use in patched_uses(launch.sequence, launch.steps).items() if number != XRT_BUFFER}
    doubts = _doubts(launch)
    for direction in doubts:
        uses = {number: use.also(direction) for number, use in uses.items()}
    declared = as_passed([machine]) if machine else []
    others = sorted(uses.keys() - {each.number for each in declared}) if machine else range(max(uses, default=-1) + 1)
    typed = _parsed(types, range(len(declared), len(declared) + len(others)))
    undeclared = [Argument(None, typed.get(at, UNTYPED), number) for at, number in enumerate(others, len(declared))]
    buffers = host_buffers([*declared, *undeclared], uses)
    refuse(_faults(launch, buffers, next(iter(doubts.values()), None), len(declared)))
    return buffers


def _parsed(types: Mapping[str | int, str], free: range) -> dict[int, ValueType]:
    parsed = {}
    for key, text in types.items():
        if (index := next((each for each in free if str(each) == str(key)), None)) is None:
            others = ", ".join(map(str, free)) or "none"
            raise UsageError(f"--type is for argument {key!r}, and those that have no type are: {others}")
        if not (found := _TYPE.fullmatch(text)) or found[2] not in DTYPES:
            raise UsageError(f"{text!r} is no type; write it as 64x128xi32, or as one of {', '.join(DTYPES)}")
        parsed[index] = ValueType("memref", DTYPES[found[2]], tuple(map(int, found[1].split("x")[:-1])) or (-1,))
    return parsed


def _doubts(launch: Launch) -> dict[int, Diagnostic]:
    """For each direction, a transfer that may go anywhere in any buffer."""
    return {
        channel.direction: Diagnostic(each.why, launch.sequence.locate(task.origin))
        for task, channel in pushed_tasks(launch.steps)
        for each in task.chain
        if isinstance(each, Unreadable) and not channel.row
    }


def _faults(
    launch: Launch, buffers: Sequence[HostBuffer], doubt: Diagnostic | None, declared_count: int
) -> Iterator[Diagnostic]:
    stream, most = Position(launch.sequence.name), len(launch.kernel.arguments) - launch.first_buffer
    for buffer in buffers:
        if buffer.number >= most:
            message = f"the design has {buffer}, and the kernel takes {most} buffers; build both from one design"
            yield Diagnostic(message, Position(launch.container.file))
        elif doubt and -1 in buffer.type.shape and (buffer.is_read or buffer.is_written):
            advice = "give each buffer's whole shape with --type or --design"
            yield doubt._replace(message=f"the bytes that this moves are not known, as {doubt.message}; {advice}")
        elif (size_bytes := max(buffer.size_bytes, buffer.least_bytes)) > _ADDRESSABLE_BYTES:
            yield Diagnostic(f"{buffer} would have {size_bytes:,} bytes, more than the NPU can address", stream)
        elif buffer.packing and buffer.is_written:
            yield Diagnostic(f"it writes to {buffer}, which holds packed weights; give the stream's own design", stream)
        # By custom, a trace goes behind the end of one of the design's outputs.
        elif buffer.size_bytes < buffer.least_bytes and not (buffer.index < declared_count and buffer.is_written):
            yield Diagnostic(
                f"it reaches {buffer.least_bytes} bytes of {buffer}, which has {buffer.size_bytes}", stream
            )

"""What a sequence's transfers do with each host buffer."""

from collections.abc import Iterable
from typing import NamedTuple

from aiefold.model.bd import extent_bits
from aiefold.model.machine import Machine, Port
from aiefold.model.replay import Step
from aiefold.model.sequence import MM2S, Patch, RuntimeSequence, Task, pushed_tasks


class Use(NamedTuple):
    is_read: bool = False
    is_written: bool = False
    least_bytes: int = 0

    def also(self, direction: int, end_bytes: int = 0) -> "Use":
        reads = direction == MM2S
        return Use(self.is_read or reads, self.is_written or not reads, max(self.least_bytes, end_bytes))


UNUSED = Use()


def uses_of(steps: Iterable[Step]) -> dict[int, Use]:
    """By the number that patches give each buffer."""
    uses: dict[int, Use] = {}
    for task, channel in pushed_tasks(steps):
        for bd in (each for each in task.bds if each.memory.kind == "argument" and each.shape.length):
            number = bd.memory.which
            assert isinstance(number, int)
            runs = min(task.runs, bd.shape.iteration.size) if task.loops_to is None else None
            end_bits = bd.offset_bits + extent_bits(bd.shape, bd.first_iteration, runs)
            uses[number] = uses.get(number, UNUSED).also(channel.direction, end_bits // 8)
    return uses


def data_tasks(machine: Machine) -> list[Task]:
    """All but those that take a trace."""
    traces = machine.trace_ports
    return [task for task, channel in pushed_tasks(machine.steps) if Port.of(channel) not in traces]


def patched_uses(sequence: RuntimeSequence, steps: Iterable[Step]) -> dict[int, Use]:
    """For a stream, in order, with the buffers that are patched in and never moved."""
    uses = uses_of(steps)
    numbers = {event.argument for event in sequence.events if isinstance(event, Patch)}
    return {number: uses.get(number, UNUSED) for number in sorted(numbers)}

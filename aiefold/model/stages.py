"""What a host launches: a runtime sequence with its calls inlined, cut where it loads another device's PDI."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from aiefold.model.bd import Origin
from aiefold.model.findings import Finding
from aiefold.model.machine import Machine
from aiefold.model.program import Program

if TYPE_CHECKING:
    from aiefold.model.lowering.program import Arrays


class Stage(NamedTuple):
    #: The name of the `aie.device` that the array is configured as. Its model is the program's.
    device: str
    program: Program
    #: The op that loads its PDI. None where the sequence relies on the xclbin.
    load: Origin = None
    #: Why the program has no sequence.
    unread: Finding | None = None
    #: Whether the newest placer that is known stands in for a later one.
    may_assume: bool = False

    def lowered(self, *, counted: bool = False, arrays: "Arrays | None" = None) -> Machine:
        from aiefold.model.lowering.program import lower  # Only a run needs it.

        machine = lower(self.program, unread=self.unread, counted=counted, may_assume=self.may_assume, arrays=arrays)
        machine.configuration, machine.load = self.device, self.load
        if self.program.surroundings:
            machine.arguments = list(self.program.surroundings.arguments)
        return machine


class HostSequence(NamedTuple):
    name: str
    origin: Origin
    stages: tuple[Stage, ...]
    #: False for one that is read only because a wanted one may need it to run first.
    is_wanted: bool = True
    #: Equal for the sequences of one device.
    device_key: int = 0
    #: What mlir-aie refuses anywhere in the design's text. Only the first sequence has it.
    refusals: tuple[Finding, ...] = ()


#: Gives all findings of a design, so that a changed one can be checked again.
Check = Callable[[Sequence[HostSequence]], list[Finding]]


def with_stages(sequences: Iterable[HostSequence], change: Callable[[Stage], Stage]) -> list[HostSequence]:
    return [each._replace(stages=tuple(map(change, each.stages))) for each in sequences]

"""What the readers of a machine's parts share."""

from collections import defaultdict
from collections.abc import Hashable

from mlir import ir

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.to_model.machine import placing
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.model import bd_faults
from aiefold.model.bd import Bd, LockUse, Origin, Unreadable
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Extent, Machine, Place


class Reading:
    def __init__(self, design: Design, device: DeviceView) -> None:
        self.design = design
        self.device = device
        self.evaluator = Evaluator(design, device)
        self.machine = Machine(device.model, design.locate)
        #: Every op in the device, by name.
        self.ops: dict[str, list[ir.Operation]] = defaultdict(list)
        #: The key of each lock, by the name that a descriptor has for it.
        self.lock_keys: dict[Hashable, Hashable] = {}
        self._reported: set[tuple[str, Fault]] = set()

        def note(op: ir.Operation) -> ir.WalkResult:
            self.ops[op.name].append(op)
            return ir.WalkResult.ADVANCE

        device.op.walk(note)

    def place_of(self, value: ir.Value) -> Place:
        return placing.place_of(self.device, value)

    def kind_of(self, tile: Place) -> TileKind:
        return self.device.model.kind_of_row(tile[1])

    def fault(self, code: Fault, origin: Origin, message: str) -> None:
        """Once for each op, however often a loop runs it."""
        if (key := (str(origin), code)) not in self._reported:
            self._reported.add(key)
            position = self.design.locate(origin)
            finding = undecided(message, position) if code is Fault.UNDECIDED else Finding(code, message, position)
            self.machine.findings.append(finding)

    def check_fields(self, descriptor: Bd, tile: Place, subject: str) -> None:
        for code, message in bd_faults.field_faults(descriptor, self.device.model, self.kind_of(tile)):
            self.fault(code, descriptor.origin, f"{subject} does not fit a descriptor: {message}")

    def check_bounds(self, descriptor: Bd, runs: int | None, buffer: Extent | None) -> None:
        if buffer and (message := bd_faults.bounds_fault(descriptor, runs, *buffer)):
            self.fault(Fault.OUT_OF_BOUNDS, descriptor.origin, message)

    def buffer_of(self, descriptor: Bd) -> Extent | None:
        """The buffer in a tile that an `aie.dma_bd` names."""
        buffers = self.machine.buffers.get(descriptor.memory, ())
        return next((each for each in buffers if 0 <= descriptor.base_bits - each.start_bits < each.size_bits), None)

    def resolved(self, link: Bd | Unreadable, tile: Place) -> Bd | None:
        """With the keys of its locks. None, and a finding, for one that cannot be run."""
        if isinstance(link, Unreadable):
            code = Fault.MALFORMED if link.is_fault else Fault.UNDECIDED
            self.fault(
                code, link.origin, f"this transfer cannot be {'made' if link.is_fault else 'followed'}: {link.why}"
            )
            return None
        memory, locks_and_packet = link.memory, link.locks_and_packet
        if memory.kind == "unknown" or memory.shifted_by is not None:
            why = memory.which if memory.kind == "unknown" else "its offset is only known at run time"
            self.fault(Fault.UNDECIDED, link.origin, f"this transfer cannot be followed: {why}")
            return None
        if locks_and_packet.acquire is None and locks_and_packet.release is None:
            return link
        acquire, release = (
            use and self._keyed(use, tile, link.origin) for use in (locks_and_packet.acquire, locks_and_packet.release)
        )
        return link._replace(locks_and_packet=locks_and_packet._replace(acquire=acquire, release=release))

    def _keyed(self, use: LockUse, tile: Place, origin: Origin) -> LockUse:
        if not isinstance(use.lock, int):
            if use.lock not in self.lock_keys:
                self.fault(Fault.UNDECIDED, origin, "this transfer's lock, or its value, is only known at run time")
            return use._replace(lock=self.lock_keys.get(use.lock))
        if self.kind_of(tile) is not TileKind.MEM:
            return use._replace(lock=(tile, use.lock))
        neighbour, number = divmod(use.lock, REGISTERS[TileKind.MEM].locks)
        return use._replace(lock=((tile[0] + neighbour - 1, tile[1]), number))

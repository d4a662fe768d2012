"""A machine in the making, and what its parts are checked with."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS
from aiefold.errors import Position
from aiefold.model import bd_faults
from aiefold.model.bd import Bd, LockUse, Memory, Origin, Unreadable
from aiefold.model.constants import bytes_of
from aiefold.model.core_code import ValueType
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Extent, Machine, Place, Port
from aiefold.model.placement import Placement
from aiefold.model.reach import CHANNELS_WITH_NEIGHBOURS, neighbours


class MachineBuilder:
    def __init__(self, device: DeviceModel, locate: Callable[[Origin], Position], *, may_assume: bool = False) -> None:
        self.device = device
        self.placement = Placement(device, may_assume=may_assume)
        self.machine = Machine(device.target, locate, tile_names=self.placement.names())
        self._reported: set[tuple[str, Fault]] = set()

    def fork(self) -> Self:
        """One to which a sequence can be added, and this stays as it is."""
        fork, machine = copy(self), self.machine
        changing = ("memories", "findings", "data_doubts", "build_findings")
        fork.machine = replace(machine, **{name: copy(getattr(machine, name)) for name in changing})
        fork._reported = set(self._reported)
        return fork

    def kind_of(self, tile: Place) -> TileKind:
        return self.device.target.kind_of_row(tile[1])

    def doubt_data(self, origin: Origin, message: str) -> None:
        self.machine.data_doubts.append(undecided(message, self.machine.locate(origin)))

    def add_contents(self, origin: Origin, text: str, type_: ValueType, memory: Memory, offset_bytes: int) -> None:
        if (data := bytes_of(text, type_)) is not None and len(data) == type_.size_bytes:
            self.machine.contents.append((memory, offset_bytes, data))
        else:
            self.doubt_data(origin, "aiefold cannot read this initial value")

    def fault(self, code: Fault, origin: Origin, message: str) -> None:
        """Once for each op, however often a loop runs it."""
        if (key := (str(origin), code)) not in self._reported:
            self._reported.add(key)
            position = self.machine.locate(origin)
            finding = undecided(message, position) if code is Fault.UNDECIDED else Finding(code, message, position)
            self.machine.findings.append(finding)

    def build_finding(self, code: Fault, origin: Origin, message: str, severity: str = "remark") -> None:
        """One with which the design can still be run."""
        self.machine.build_findings.append(Finding(code, message, self.machine.locate(origin), severity))

    def check_fields(self, descriptor: Bd, tile: Place, subject: str) -> None:
        for code, message in bd_faults.field_faults(descriptor, self.device.target, self.kind_of(tile)):
            self.fault(code, descriptor.origin, f"{subject} does not fit a descriptor: {message}")

    def check_bounds(self, descriptor: Bd, runs: int | None, buffer: Extent | None) -> None:
        if buffer and (message := bd_faults.bounds_fault(descriptor, runs, *buffer)):
            self.fault(Fault.OUT_OF_BOUNDS, descriptor.origin, message)

    def check_in_tile(self, bd: Bd, port: Port) -> None:
        """For a BD on a buffer of the design's."""
        self.check_fields(bd, port.tile, "this transfer")
        buffers = self.machine.buffers.get(bd.memory, ())
        self.check_bounds(
            bd, None, next((each for each in buffers if 0 <= bd.base_bits - each.start_bits < each.size_bits), None)
        )
        locks = (use.lock for use in (bd.locks_and_packet.acquire, bd.locks_and_packet.release) if use)
        for what, home in (
            *([("the memory", bd.memory.which)] if bd.memory.kind == "tile" else []),
            *(("the locks", lock[0]) for lock in locks if isinstance(lock, tuple)),
        ):
            if isinstance(home, tuple) and not self._dma_reaches(port, home):
                user, name = self.machine.port_name(port, by_place=True), self.machine.tile_name(home)
                self.fault(Fault.OUT_OF_BOUNDS, bd.origin, f"{user} cannot reach {what} of {name}")

    def _dma_reaches(self, port: Port, home: Place) -> bool:
        if home == port.tile or {self.kind_of(home), self.kind_of(port.tile)} != {TileKind.MEM}:
            return home == port.tile
        may_be_near = not self.placement.is_known or home in neighbours(self.device.target, port.tile)
        return may_be_near and port.number in range(CHANNELS_WITH_NEIGHBOURS)

    def check_stated_address(self, origin: Origin, memory: Memory, offset_bytes: int) -> None:
        """A buffer without an address lies elsewhere here than where aiecc will put it."""
        stated, has_loose = self._stated_bytes.get(memory, ((), False))
        if has_loose and not any(offset_bytes in each for each in stated):
            message = "this gives an address in a tile whose buffers get theirs from aiecc; give its lowered design"
            self.fault(Fault.UNDECIDED, origin, message)

    @cached_property
    def _stated_bytes(self) -> dict[Memory, tuple[tuple[range, ...], bool]]:
        """For each tile, those of its buffers with an address, and whether it has others."""
        found: dict[Memory, tuple[tuple[range, ...], bool]] = {}
        for buffer in self.device.buffers:
            stated, has_loose = found.get(memory := self.placement.buffers[buffer.name][0], ((), False))
            own = () if buffer.address is None else (range(buffer.address, buffer.address + buffer.type.size_bytes),)
            found[memory] = stated + own, has_loose or not own
        return found

    def resolved(self, link: Bd | Unreadable, tile: Place) -> Bd | None:
        """With the address of its buffer and the keys of its locks. None, and a finding, for one that cannot be run."""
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
        if memory.kind == "tile":
            self.check_stated_address(link.origin, memory, link.offset_bits // 8)
        elif memory.kind == "buffer" and memory.which in self.placement.buffers:
            memory, start = self.placement.buffers[memory.which]
            link = link._replace(memory=memory, offset_bits=link.offset_bits + start, base_bits=link.base_bits + start)
        if locks_and_packet.acquire is None and locks_and_packet.release is None:
            return link
        acquire, release = (
            use and self._keyed(use, tile, link.origin) for use in (locks_and_packet.acquire, locks_and_packet.release)
        )
        return link._replace(locks_and_packet=locks_and_packet._replace(acquire=acquire, release=release))

    def _keyed(self, use: LockUse, tile: Place, origin: Origin) -> LockUse:
        if not isinstance(use.lock, int):
            if use.lock not in self.placement.locks:
                self.fault(Fault.UNDECIDED, origin, "this transfer's lock, or its value, is only known at run time")
            return use._replace(lock=self.placement.locks.get(use.lock))
        if self.kind_of(tile) is not TileKind.MEM:
            return use._replace(lock=(tile, use.lock))
        neighbour, number = divmod(use.lock, REGISTERS[TileKind.MEM].locks)
        return use._replace(lock=((tile[0] + neighbour - 1, tile[1]), number))

"""A core as a process: its compiled program, joined to the locks, memories and streams around it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from math import prod
from typing import TYPE_CHECKING, Any

from aiefold.errors import Diagnostic
from aiefold.model.bd import Memory, Origin
from aiefold.model.core_code import Op, ValueType
from aiefold.model.machine import Core, Port
from aiefold.model.op_kinds import Kind, MemoryOp, OpKind
from aiefold.sim.core_compiler import CannotRunError, CoreEnvironment, compile_core
from aiefold.sim.core_ops import as_bytes, as_core_value, from_bytes
from aiefold.sim.core_slice import Selection, Slicer, Watch
from aiefold.sim.fifo_window import CoreFifoWindow
from aiefold.sim.known_headers import UNKNOWN
from aiefold.sim.semaphores import Semaphore, Steps
from aiefold.sim.streams import Sender

if TYPE_CHECKING:
    from aiefold.sim.tile_array import TileArray

#: The cascade has a FIFO of two entries at each end.
CASCADE_ENTRIES = 4
_CORE_PORTS = 2


class KernelError(Exception):
    """Wraps what a kernel's model raises, so that it is not taken for a fault of the core."""


class KernelFaultError(Exception):
    def __init__(self, message: str, notes: Sequence[Diagnostic]) -> None:
        super().__init__(message)
        self.notes = tuple(notes)


class CoreKernel(ABC):
    """A kernel that has state in its core, and whose uses of the array are all seen."""

    #: Whether it may use a cascade, a stream or a lock.
    may_wait: bool

    @abstractmethod
    def on(self, core: "CoreProcess", op: Op) -> Callable[..., Any]:
        """What this call runs: a generator function, if it may wait."""

    def __call__(self, *_: object) -> None:
        raise TypeError("this kernel runs only on a core of its design")


class CoreProcess(Sender):
    def __init__(self, core: Core, array: "TileArray") -> None:
        super().__init__(core.name, core.origin)
        self.process: Sender = self
        self.loop_range: Callable[[int, int, int], Any] = partial(array.loop_range, self)
        self.pauses = frozenset[int]()
        self.pause: Callable[[], object] = bool
        self.slicer = Slicer(core.code)
        self.tile = core.tile
        #: Its control register, and whether it has yet to run since a reset.
        self.control, self.is_reset = 1, False
        self.description = core
        self.array = array
        #: What its `CoreKernel`s keep from call to call.
        self.kernel_state: Any = None
        self.windows: dict[Hashable, CoreFifoWindow] = {}

    def start(self, holds_data: Callable[[Op], bool]) -> None:
        for op in self.slicer.ops:
            if op.kind is Kind.USE_LOCK:
                for lock in (self.value(each) for each in self.slicer.sources(op.operands[0]) if "key" in each.facts):
                    lock.add_producer(self) if op.facts["action"] == "Release" else lock.consumers.add(self)
        self.selected = None if self.array.has_data else self._selection(holds_data)
        self.steps = self.from_the_start()

    @cached_property
    def stored_buffers(self) -> list[Op]:
        return [buffer for op, buffer in self.slicer.writes() if op.kind is MemoryOp.STORE]

    def from_the_start(self) -> Steps:
        self.windows.clear()
        return self.compiled(self, self.selected)

    def compiled(self, environment: CoreEnvironment, selection: Selection | None) -> Steps:
        try:
            return compile_core(self.description.code, environment, selection)()
        except (SyntaxError, RecursionError):
            raise self.array.doubt("its loops nest over 18 deep", self.origin) from None

    def _selection(self, holds_data: Callable[[Op], bool]) -> Selection:
        control = partial(self.slicer.control, holds_data)
        plain = control()

        def needs_data(watches: Sequence[Watch]) -> bool:
            return control(watches).from_data != plain.from_data

        watches = list(self.array.watches(self, needs_data))
        if headers := self.array.known_headers:
            types = self.description.code.types
            notes = headers.notes(self.slicer, types, lambda op, values: needs_data([Watch(op, bool, values)]))
            watches += [Watch(op, *note) for op, note in notes]
        return control(watches) if watches else plain

    def value(self, op: Op) -> Any:
        type_ = self._type_of(op)
        if op.kind is Kind.LOCK:
            return self.array.lock(op.facts["key"])
        if op.kind is Kind.BUFFER:
            return self._view(op.facts["memory"], op.facts["offset"], type_)
        value = op.facts["value"]
        return from_bytes(value, type_) if isinstance(value, bytes) else value

    def _view(self, memory: Memory, offset_bytes: int, type_: ValueType) -> Any:
        if type_.dtype == "bfloat16" and not self._computes_bfloat16:
            type_ = type_._replace(dtype="uint16")
        return self.array.view(memory, offset_bytes, type_)

    @property
    def _computes_bfloat16(self) -> bool:
        """If not, a check is spared the import of ml_dtypes, which takes longer than most checks."""
        types = self.description.code.types
        return self.selected is None or any(
            types[each].dtype == "bfloat16" and types[each].kind != "memref" for each in self.selected.values
        )

    def fifo(self, op: Op) -> CoreFifoWindow:
        key, array = op.facts["key"], self.array
        if key not in self.windows:
            port = array.machine.fifo_ports[key]
            takes, gives = (None if lock is None else array.lock(lock) for lock in (port.takes, port.gives))
            objects = [self._view(*at, op.facts["type"]) for at in zip(port.objects, port.offsets_bytes, strict=True)]
            self.windows[key] = CoreFifoWindow(port, takes, gives, objects)
        end = self.windows[key]
        if op.kind is Kind.FIFO_RELEASE and end.gives is not None:
            end.gives.add_producer(self)
        return end

    def kernel(self, op: Op) -> Callable[..., Any]:
        name, results = op.facts["callee"], [self.description.code.types[each] for each in op.results]
        if isinstance(model := self.array.kernels[name], CoreKernel):
            return model.on(self, op)

        def call(*arguments: Any) -> Any:
            try:
                returned = model(*arguments)
                return results and list(map(as_core_value, returned if len(results) > 1 else [returned], results))
            except Exception as error:
                raise KernelError(name) from error

        return call

    def transfer(self, op: Op) -> Callable[..., Steps]:
        value = op.results[0] if op.results else op.operands[-1]
        return self.port(op.kind, self.description.code.types[value], op.origin)

    def port(self, kind: OpKind, type_: ValueType, origin: Origin) -> Callable[..., Steps]:
        """Puts or gets a value. For a stream, the first argument is its number."""
        tile, puts = self.tile, kind in (Kind.PUT_STREAM, Kind.PUT_CASCADE)
        if kind in (Kind.PUT_CASCADE, Kind.GET_CASCADE):
            return partial(self._put_cascade if puts else self._get_cascade, *self.cascade(puts=puts), type_, origin)
        ports = [Port(tile, "Core", number, puts) for number in range(_CORE_PORTS)]
        for port in ports:
            self.array.attach(port, self)
        length = prod(type_.shape) * type_.element_bits // 8
        return partial(self._put if puts else self._get, ports, length, type_, origin)

    def cascade(self, *, puts: bool) -> tuple[Semaphore, Semaphore, list[bytes]]:
        """The room, the data and the words of the one that it puts to, or gets from."""
        room, data, entries = self.array.cascade(self.array.machine.cascades.get(self.tile) if puts else self.tile)
        (data if puts else room).add_producer(self)
        return room, data, entries

    def buffers(self) -> Iterator[tuple[Memory, int, int]]:
        """The offset and size in bytes of each buffer and ObjectFifo object that its program names."""
        for op in self.slicer.ops:
            if op.kind is Kind.BUFFER:
                yield op.facts["memory"], op.facts["offset"], self._type_of(op).size_bytes
            elif op.kind is Kind.FIFO_ACQUIRE:
                port, size = self.array.machine.fifo_ports[op.facts["key"]], op.facts["type"].size_bytes
                yield from ((*at, size) for at in zip(port.objects, port.offsets_bytes, strict=True))

    def _type_of(self, op: Op) -> ValueType:
        return self.description.code.types[op.results[0]]

    def _put(self, ports: list[Port], length: int, type_: ValueType, origin: Origin, port: int, value: Any) -> Steps:
        array, source = self.array, _one_of(ports, port)
        if array.feeds_packet_flow(source):
            raise CannotRunError("this feeds a packet flow, and the design does not show where a core's packets end")
        data = as_bytes(value, type_) if array.has_data else UNKNOWN * length if array.known_headers else None
        yield from self.send(array.targets(source, None)[0], length, data, origin)

    def _get(self, ports: list[Port], length: int, type_: ValueType, origin: Origin, port: int) -> Steps:
        data = yield from self.array.sink(_one_of(ports, port)).receive(self, length, origin)
        return from_bytes(data, type_) if data else None

    def _put_cascade(
        self, room: Semaphore, data: Semaphore, entries: list[bytes], type_: ValueType, origin: Origin, value: Any
    ) -> Steps:
        while not room.acquire(1):
            yield self.block(room, origin)
        if self.array.has_data:
            entries.append(as_bytes(value, type_))
        if data.release(1):
            yield True

    def _get_cascade(
        self, room: Semaphore, data: Semaphore, entries: list[bytes], type_: ValueType, origin: Origin
    ) -> Steps:
        while not data.acquire(1):
            yield self.block(data, origin)
        value = from_bytes(entries.pop(0), type_) if entries else None
        if room.release(1):
            yield True
        return value


def _one_of(ports: list[Port], number: int) -> Port:
    if not 0 <= number < len(ports):
        raise CannotRunError(f"this uses stream port {number}, and a core has {len(ports)}")
    return ports[number]

"""Reads a runtime sequence into events."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from mlir import ir

from aiefold.access import TileKind
from aiefold.access.registers import FieldError
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.dialect_ext.to_model.arguments import argument_label, arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.bds import Packet, packet_of, read_memcpy
from aiefold.dialect_ext.to_model.chains import Chain, read_chain, static_ids
from aiefold.dialect_ext.to_model.control_flow import Unroller
from aiefold.dialect_ext.to_model.evaluator import Evaluator, Unknown, View, because
from aiefold.dialect_ext.to_model.instructions import WORDS, InstructionReader, words_in
from aiefold.dialect_ext.to_model.opaque import read_opaque, read_unplaced
from aiefold.dialect_ext.views.device import DeviceView, TileView, children
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.model.bd import PLAIN, Bd, Memory, Unreadable
from aiefold.model.sequence import (
    S2MM,
    AnyChannel,
    Channel,
    Configure,
    Event,
    Push,
    Release,
    RuntimeSequence,
    Task,
    Unallocated,
    Wait,
)

#: On a sequence that was a stream: its first two words, and the flow that its patches are for.
HEADER, FLOW = "aiefold.header", "aiefold.flow"

Effects = list[tuple[ir.Operation, list[Event]]]

_SHIM = TileView(TileKind.SHIM, None, None)
#: Attributes that old designs still have, and that no release reads.
_LEFTOVERS = {"aiex.npu.writebd": ["ddr_id"], "aiex.npu.blockwrite": ["value"]}
#: Other stages of aiecc turn these into something; its lowering to a stream passes over them.
_PASSED_OVER = {
    "aie.trace.": "trace ops are in no stream until aiecc has lowered them, so this one sets up no trace",
    "aiex.control_packet": "control packets go through a DMA, and are in no instruction stream",
}
_NOT_EMITTED = {
    "aiex.configure": "aiecc must first put the other device's sequence in its place",
    "aiex.dma_bd_pool": "ids from a run-time pool are for mlir-aie's C++ target",
}
_MEM_TILE_BASE = (
    "on this device mlir-aie counts a mem tile's memory from 0 in a task, and so does aiefold; "
    "its static DMAs count from 0x80000, and such tasks have been reported to time out"
)


class ChannelReference(NamedTuple):
    """How the sequence names a channel: by a symbol, or else by a tile, a direction and a number."""

    symbol: ir.Attribute | None
    tile: ir.Value | None = None
    direction: int | None = None
    number: int | None = None


class _Place:
    """A channel, with what the design says of it."""

    def __init__(self, channel: AnyChannel, tile: TileView | None) -> None:
        self.channel = channel
        self.tile = tile
        self.packet: Packet = None
        self.to_host = isinstance(channel, Channel) and channel.direction == S2MM


def read_sequence(design: Design, device: DeviceView, op: ir.Operation, bindings: Mapping[str, int]) -> RuntimeSequence:
    """Runs the sequence. Raises UndecidedError where that takes a value that is not known."""
    reader = _SequenceReader(design, device)
    return _read(reader, reader.run, op, bindings)


def read_symbolically(
    design: Design, device: DeviceView, op: ir.Operation, bindings: Mapping[str, int]
) -> tuple[RuntimeSequence, dict[AnyChannel, ChannelReference]]:
    """The same, but an op that is no transfer and has no words yet becomes an `Opaque`."""
    reader = _SequenceReader(design, device)
    return _read(reader, reader.run_symbolically, op, bindings), reader.channels


def _read(
    reader: "_SequenceReader", run: Callable[[ir.Operation, str], None], op: ir.Operation, bindings: Mapping[str, int]
) -> RuntimeSequence:
    design, device = reader.evaluator.design, reader.evaluator.device
    if len(op.regions[0].blocks) > 1:
        raise reader.evaluator.undecided(op, "it branches between blocks")
    reader.take_arguments(op, bindings)
    Unroller(reader.evaluator, run).run(children(op))
    header = words_in(op.attributes.get(HEADER))
    return RuntimeSequence(
        name=sequence_name(op),
        device=device.model,
        events=reader.events,
        locate=design.locate,
        static_ids=static_ids(reader.evaluator),
        header=(header[0], header[1]) if len(header) == 2 else None,
        exact_words=reader.exact_words,
        flow=symbol_name(op.attributes.get(FLOW)),
        warnings=tuple(Diagnostic(text, design.locate(at), "warning") for text, at in reader.warnings.items()),
    )


def read_each_push(design: Design, device: DeviceView, holders: list[ir.Operation]) -> list[Push]:
    """One push for each memcpy, task and chain in these sequences and chains, however control flows."""
    reader = _SequenceReader(design, device)
    for holder in holders:
        if holder.name == "aie.bd_chain":
            reader.note_chain(holder)
        else:
            reader.take_arguments(holder, {})
            Unroller(reader.evaluator, reader.note).visit_each_once(children(holder))
    return [event for event in reader.events if isinstance(event, Push)]


def read_by_op(
    design: Design, device: DeviceView, sequence: ir.Operation, bindings: Mapping[str, int] | None = None
) -> list[tuple[ir.Operation, Effects]]:
    """Each op of a sequence, with the ops that it runs and their events. Ops that are no transfers are not read."""
    reader = _SequenceReader(design, device)
    reader.take_arguments(sequence, bindings or {})
    effects: Effects = []

    def run(op: ir.Operation, name: str) -> None:
        if name in reader.transfers:
            reader.run(op, name)
        effects.append((op, reader.events))
        reader.events = []

    runner, result = Unroller(reader.evaluator, run), []
    for op in children(sequence):
        runner.run([op])
        result.append((op, effects))
        effects = []
    return result


def sequence_name(op: ir.Operation) -> str:
    return symbol_name(op.attributes.get("sym_name")) or "sequence"


@cache
def _known_attributes(name: str) -> frozenset[str]:
    return frozenset({*attributes_of(name), *_LEFTOVERS.get(name, ()), SEGMENTS, WORDS} - {"out_of_order"})


class _SequenceReader:
    def __init__(self, design: Design, device: DeviceView) -> None:
        self.evaluator = Evaluator(design, device)
        self.events: list[Event] = []
        self.exact_words: dict[int, tuple[int, ...]] = {}
        #: Each warning, with the first place that it is about.
        self.warnings: dict[str, ir.Location] = {}
        self.channels: dict[AnyChannel, ChannelReference] = {}
        self._device = device
        self._instructions = InstructionReader(self.evaluator)
        self._named = cache(self._use_symbol)
        self._controllers: dict[AnyChannel, int | None] = {}
        self.transfers: dict[str, Callable[[ir.Operation], object]] = {
            "aiex.npu.dma_memcpy_nd": self._memcpy,
            "aiex.dma_configure_task": self._configure,
            "aiex.dma_configure_task_for": self._configure,
            "aiex.dma_start_bd_chain": self._start_chain,
            "aiex.dma_start_bd_chain_for": self._start_chain,
            "aiex.dma_start_task": self._start,
            "aiex.dma_await_task": self._await,
            "aiex.dma_free_task": self._free,
            "aiex.npu.dma_wait": self._wait,
        }

    def take_arguments(self, sequence: ir.Operation, bindings: Mapping[str, int]) -> None:
        arguments = arguments_of(sequence)
        bound = bound_values(self.evaluator.design, arguments, bindings)
        numbers = buffer_numbers(arguments, bound, self._device.releases)
        for index, argument in enumerate(arguments):
            if index in numbers:
                self.evaluator.values[argument] = View(Memory("argument", numbers[index]))
            elif index in bound:
                self.evaluator.values[argument] = bound[index]
            else:
                label = argument_label(argument, index)
                reason = f"depends on the argument {label}; give it a value with --bind {label}=VALUE"
                self.evaluator.values[argument] = Unknown(argument, reason)

    def run(self, op: ir.Operation, name: str) -> None:
        transfer, instruction = self.transfers.get(name), self._instructions.by_op.get(name)
        if transfer is None and instruction is None:
            if remark := next((why for start, why in _PASSED_OVER.items() if name.startswith(start)), None):
                self.warnings.setdefault(remark, op.location)
                return
            reason = next((why for start, why in _NOT_EMITTED.items() if name.startswith(start)), None)
            raise self.evaluator.undecided(op, reason or "aiefold does not know what this does in a sequence")
        attributes = op.attributes
        if len(attributes) and name != WORDS and (unknown := set(attributes.keys()) - _known_attributes(name)):
            raise self.evaluator.undecided(op, f"aiefold does not know what its attribute '{min(unknown)}' does")
        if transfer is not None:
            transfer(op)
        elif instruction is not None:
            if WORDS in attributes:
                self.exact_words[len(self.events)] = words_in(attributes[WORDS])
            try:
                self.events.extend(instruction(op))
            except FieldError as error:
                raise self.evaluator.design.error(op.location, f"{name}: {error}") from None
            except IndexError:
                raise self.evaluator.undecided(op, "it lacks an operand") from None

    def run_symbolically(self, op: ir.Operation, name: str) -> None:
        if name.startswith(tuple(_PASSED_OVER)):
            self.events.append(read_opaque(self.evaluator, op, None))
            return
        count = len(self.events)
        try:
            self.run(op, name)
        except UndecidedError as error:
            if name in self.transfers:
                raise
            self.events[count:] = read_unplaced(self.evaluator, op) or [read_opaque(self.evaluator, op, error.message)]

    def note(self, op: ir.Operation, name: str) -> None:
        """For `read_each_push`: a task counts as started once, and again for each start of its own kind."""
        try:
            if name == "aiex.npu.dma_memcpy_nd" or (name == "aiex.dma_start_task" and len(op.attributes)):
                self.transfers[name](op)
            elif name.startswith("aiex.dma_configure_task"):
                self._push(self._configure(op))
        except UndecidedError:
            pass  # Neither do the passes understand it, so they leave it alone.

    def note_chain(self, holder: ir.Operation) -> None:
        task = Task(holder.location, Unallocated(sequence_name(holder)), *read_chain(self.evaluator, holder, None))
        self._push(task)

    def _push(self, task: Task) -> None:
        """Starts it where, and as, it is configured."""
        controller = self._controllers.get(task.channel)
        self.events.append(Push(task.origin, task.channel, task, task.runs, task.token, controller))

    def _use_symbol(self, attribute: ir.Attribute | None) -> _Place:
        place = self._place_of_symbol(attribute)
        self.channels[place.channel] = ChannelReference(attribute)
        return place

    def _place_of_symbol(self, attribute: ir.Attribute | None) -> _Place:
        name = symbol_name(attribute)
        target = self._device.symbols.get(name or "")
        place = _Place(Unallocated(f"@{name}"), _SHIM)
        if target is None:
            return place
        attributes = target.attributes
        if target.name == "aie.objectfifo":
            producer = self._device.tile_of(target)
            place.to_host = producer is not None and producer.kind is not TileKind.SHIM
            return place
        column = integer(attributes.get("col"))
        tile = self._device.tile_of(target) if column is None else TileView(TileKind.SHIM, column, 0)
        direction, number = integer(attributes.get("channel_dir")), integer(attributes.get("channel_index"))
        place = self._place(tile, direction, number) or place
        place.tile, place.packet, place.to_host = tile, packet_of(attributes.get("packet")), direction == S2MM
        return place

    def _place(self, tile: TileView | None, direction: int | None, number: int | None) -> _Place | None:
        if tile is None or tile.column is None or tile.row is None or direction not in (0, 1) or number is None:
            return None
        channel = Channel(tile.column, tile.row, direction, number)
        self._controllers[channel] = self._instructions.controller(channel)
        return _Place(channel, tile)

    def _place_of_task(self, op: ir.Operation, tile_value: ir.Value | None) -> _Place:
        attributes = op.attributes
        if "alloc" in attributes and op.name.endswith("_for"):
            return self._named(attributes["alloc"])
        direction, number = integer(attributes.get("direction")), integer(attributes.get("channel"))
        tile = None if tile_value is None else self._device.tile(tile_value)
        place = self._place(tile, direction, number)
        if place is None:
            owner = None if tile_value is None else defining_op(tile_value)
            name = self.evaluator.name_of(owner) if owner else "a tile"
            place = _Place(Unallocated(f"channel {number} in direction {direction} of {name}"), tile)
        place.packet = packet_of(attributes.get("packet"))
        self.channels.setdefault(place.channel, ChannelReference(None, tile_value, direction, number))
        return place

    def _memcpy(self, op: ir.Operation) -> None:
        attributes, location = op.attributes, op.location
        place = self._named(attributes.get("metadata"))
        bd, runs = read_memcpy(self.evaluator, op)
        token = place.to_host or _is_true(attributes.get("issue_token"))
        task = Task(location, place.channel, (bd,), None, runs, token, is_memcpy=True)
        self.events.append(Configure(location, task))
        self._push(task)

    def _configure(self, op: ir.Operation) -> Task:
        operands = list(op.operands) if len(op.operands) else []
        tile_value = operands.pop(0) if operands and op.name == "aiex.dma_configure_task" else None
        if SEGMENTS in op.attributes and list(op.attributes[SEGMENTS])[1:2] != [1]:
            operands = []  # What is there is an id from a pool.
        place = self._place_of_task(op, tile_value)
        return self._new_task(op, place, read_chain(self.evaluator, op, place.tile), operands[:1])

    def _start_chain(self, op: ir.Operation) -> None:
        operands = list(op.operands)
        place = self._place_of_task(op, operands.pop() if operands and not op.name.endswith("_for") else None)
        holder = self._device.all_symbols.get(symbol_name(op.attributes.get("symbol")) or "")
        if holder is None or holder.name != "aie.bd_chain" or len(arguments_of(holder)) != len(operands):
            raise self.evaluator.undecided(op, "the device has no such chain, with these arguments")
        self.evaluator.values.update(zip(arguments_of(holder), map(self.evaluator.get, operands), strict=True))
        self._push(self._new_task(op, place, read_chain(self.evaluator, holder, place.tile), []))

    def _new_task(self, op: ir.Operation, place: _Place, chain: Chain, repeat: list[ir.Value]) -> Task:
        (bds, loops_to), attributes, location = chain, op.attributes, op.location
        if len(op.results) != 1:
            raise self.evaluator.undecided(op, "it has no result")
        runs = self._runs(op, repeat, 1)
        if len(bds) == 1 and isinstance(bds[0], Unreadable) and bds[0].whole and not place.packet:
            whole, runs_each = bds[0].whole
            # A length that covers the outer loop too, with repeats as well, may mean two things.
            is_clear = runs % runs_each == 0 and (runs_each > 1 or runs == 1) and whole.locks_and_packet == PLAIN
            if is_clear and not any(len(use.owner.attributes) for use in op.result.uses):
                bds, runs = (whole,), runs // runs_each
        if place.packet:
            bds = tuple(
                each._replace(locks_and_packet=each.locks_and_packet._replace(packet=place.packet))
                if isinstance(each, Bd) and not each.locks_and_packet.packet
                else each
                for each in bds
            )
        if place.tile and place.tile.kind is TileKind.MEM and not self._device.model.is_aie2p:
            self.warnings.setdefault(_MEM_TILE_BASE, location)
        task = Task(location, place.channel, bds, loops_to, runs, _is_true(attributes.get("issue_token")))
        self.evaluator.values[op.result] = task
        self.events.append(Configure(location, task))
        return task

    def _runs(self, op: ir.Operation, operand: list[ir.Value], default: int) -> int:
        repeats = integer(op.attributes.get("repeat_count"))
        if operand:
            repeats = self.evaluator.number(op, operand[0], "its repeat count")
        if repeats is not None and repeats < 0:
            raise self.evaluator.undecided(op, f"its repeat count is {repeats}")
        return default if repeats is None else repeats + 1

    def _task(self, op: ir.Operation) -> Task:
        task = self.evaluator.get(op.operands[0]) if len(op.operands) else None
        if not isinstance(task, Task):
            raise self.evaluator.undecided(op, f"its task {because(task)}")
        return task

    def _start(self, op: ir.Operation) -> None:
        task = self._task(op)
        runs, token = task.runs, task.token
        if len(op.attributes) or len(op.operands) > 1:
            runs, token = self._runs(op, list(op.operands)[1:], runs), token and "no_token" not in op.attributes
        self.events.append(Push(op.location, task.channel, task, runs, token, self._controllers.get(task.channel)))

    def _await(self, op: ir.Operation) -> None:
        task, location = self._task(op), op.location
        self.events += (Wait(location, task.channel, for_task=True), Release(location, task))

    def _free(self, op: ir.Operation) -> None:
        self.events.append(Release(op.location, self._task(op)))

    def _wait(self, op: ir.Operation) -> None:
        self.events.append(Wait(op.location, self._named(op.attributes.get("symbol")).channel))


def _is_true(attribute: ir.Attribute | None) -> bool:
    return isinstance(attribute, ir.BoolAttr) and bool(attribute.value)

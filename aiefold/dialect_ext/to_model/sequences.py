"""Reads a runtime sequence into events."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from mlir import ir

from aiefold.access import TileKind
from aiefold.access.registers import FieldError
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.dialect_ext.to_model.arguments import (
    argument_label,
    arguments_of,
    bound_values,
    buffer_numbers,
    parameter_names,
)
from aiefold.dialect_ext.to_model.bds import read_memcpy
from aiefold.dialect_ext.to_model.chains import Chain, read_chain
from aiefold.dialect_ext.to_model.channels import ChannelReader, NamedChannel
from aiefold.dialect_ext.to_model.control_flow import Unroller
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.evaluator import Evaluator, Unknown, View, because
from aiefold.dialect_ext.to_model.instructions import ASSERTIONS, WORDS, InstructionReader, words_in
from aiefold.dialect_ext.to_model.opaque import read_opaque, read_unplaced
from aiefold.dialect_ext.views.device import children
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.errors import Diagnostic, UndecidedError
from aiefold.model.bd import PLAIN, Bd, Memory, Unreadable
from aiefold.model.sequence import (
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

_REPEATS = "repeat_parameter"

#: Attributes that are not in the syntax table: MLIR's own, and those of old designs that no release reads.
_LEFTOVERS = {"cf.assert": ["msg"], "aiex.npu.writebd": ["ddr_id"], "aiex.npu.blockwrite": ["value"]}
#: Other stages of aiecc turn these into something; its lowering to a stream passes over them.
_IN_NO_STREAM = ("aie.trace.", "aiex.control_packet")
_WITHOUT_ADDRESSES = ("aiex.npu.sync", "aiex.npu.assert_", *ASSERTIONS)
_NOT_EMITTED = {
    "aiex.configure": "aiecc must first put the other device's sequence in its place",
    "aiex.dma_bd_pool": "ids from a run-time pool are for mlir-aie's C++ target",
}
_MEM_TILE_BASE = (
    "on this device mlir-aie counts a mem tile's memory from 0 in a task, and so does aiefold; "
    "its static DMAs count from 0x80000, and such tasks have been reported to time out"
)


class OpEvents(NamedTuple):
    """One run of an op that has an effect."""

    op: ir.Operation
    #: That of the op in the sequence's own block which is it, or holds it.
    place: int
    events: Sequence[Event]


def read_each_task(device: DeviceReader) -> list[Task]:
    """Each memcpy, task and chain of a device as it is started, however control flows."""
    reader, view = SequenceReader(device), device.view
    for sequence in view.sequences:
        reader.take_arguments(sequence, {})
        Unroller(reader.evaluator, reader.note).visit_each_once(children(sequence))
    chains = [
        Task(op.location, Unallocated(sequence_name(op)), *read_chain(reader.evaluator, op, None))
        for op in device.ops["aie.bd_chain"]
    ]
    pushes = (each for each in reader.events if isinstance(each, Push))
    return [
        *(push.starting(push.first.chain, push.first.loops_to) for push in pushes if isinstance(push.first, Task)),
        *chains,
    ]


def sequence_name(op: ir.Operation) -> str:
    return symbol_name(op.attributes.get("sym_name")) or "sequence"


@cache
def _known_attributes(name: str) -> frozenset[str]:
    return frozenset({*attributes_of(name), *_LEFTOVERS.get(name, ()), SEGMENTS, WORDS} - {"out_of_order", _REPEATS})


class SequenceReader:
    def __init__(self, device: DeviceReader) -> None:
        self.evaluator = Evaluator(device.evaluator.design, device.view)
        self.evaluator.launch = device.evaluator.launch
        self.channels = ChannelReader(device)
        self.events: list[Event] = []
        self._exact_words: dict[int, tuple[int, ...]] = {}
        #: Each warning, with the first place that it is about.
        self._warnings: dict[str, ir.Location] = {}
        self._device, self._model = device.view, device.model
        self._instructions = InstructionReader(self.evaluator)
        self._controller = cache(lambda at: self._instructions.controller(at) if isinstance(at, Channel) else None)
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

    def read(self, op: ir.Operation, bindings: Mapping[str, int], log: list[OpEvents] | None) -> RuntimeSequence:
        """Runs the sequence. Raises UndecidedError where its transfers take a value that is not known."""
        if len(op.regions[0].blocks) > 1:
            raise self.evaluator.undecided(op, "it branches between blocks")
        self.take_arguments(op, bindings)

        def run(inner: ir.Operation, name: str) -> None:
            count = len(self.events)
            self.run(inner, name)
            if log is not None:
                log.append(OpEvents(inner, place, self.events[count:]))

        unroller = Unroller(self.evaluator, run)
        for place, each in enumerate(children(op)):  # noqa: B007
            unroller.run([each])
        return self.sequence_of(op, self.events)

    def run(self, op: ir.Operation, name: str) -> None:
        """Adds the events of an op that has an effect."""
        if name in self.transfers:
            self._require_known(op, name)
            self.transfers[name](op)
        else:
            self.events += self._instruction(op, name)

    def sequence_of(self, op: ir.Operation, events: list[Event]) -> RuntimeSequence:
        static_ids: dict[tuple[int, int], set[int]] = defaultdict(set)
        for at, ids in self._model.static_ids.items():
            if (tile := self._model.tiles[at]).column is not None and tile.row is not None:
                static_ids[tile.column, tile.row] |= ids
        header, locate = words_in(op.attributes.get(HEADER)), self.evaluator.design.locate
        return RuntimeSequence(
            name=sequence_name(op),
            device=self._device.model,
            events=events,
            locate=locate,
            static_ids=dict(static_ids),
            header=(header[0], header[1]) if len(header) == 2 else None,
            exact_words=self._exact_words,
            flow=symbol_name(op.attributes.get(FLOW)),
            warnings=tuple(Diagnostic(text, locate(at), "warning") for text, at in self._warnings.items()),
        )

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

    def _require_known(self, op: ir.Operation, name: str) -> None:
        attributes = op.attributes
        if len(attributes) and name != WORDS and (unknown := set(attributes.keys()) - _known_attributes(name)):
            unknown = self.evaluator.meaningful(unknown) - ({_REPEATS} if self.evaluator.launch is not None else set())
            if unknown == {_REPEATS}:
                raise self.evaluator.undecided(op, "the host sets its repeats for each launch")
            if unknown:
                raise self.evaluator.undecided(op, f"aiefold does not know what its attribute '{min(unknown)}' does")

    def _instruction(self, op: ir.Operation, name: str) -> Sequence[Event]:
        """An op that has no words yet becomes an `Opaque`."""
        if name.startswith(_IN_NO_STREAM):
            if name == "aiex.control_packet":
                self._warnings.setdefault(
                    "control packets go through a DMA, and are in no instruction stream", op.location
                )
            return [read_opaque(self.evaluator, op, None)]
        try:
            if name not in self._instructions.by_op:
                reason = next((why for start, why in _NOT_EMITTED.items() if name.startswith(start)), None)
                raise self.evaluator.undecided(op, reason or "aiefold does not know what this does in a sequence")
            self._require_known(op, name)
            if not self._device.model.has_registers and not name.startswith(_WITHOUT_ADDRESSES):
                raise self.evaluator.undecided(op, f"aiefold does not know the registers of {self._device.model.name}")
            if WORDS in op.attributes:
                self._exact_words[len(self.events)] = words_in(op.attributes[WORDS])
            return list(self._instructions.by_op[name](op))
        except FieldError as error:
            raise self.evaluator.design.error(op.location, f"{name}: {error}") from None
        except IndexError:
            return [read_opaque(self.evaluator, op, f"{name}: it lacks an operand")]
        except UndecidedError as error:
            if name in ASSERTIONS:
                return [read_opaque(self.evaluator, op, None)]  # The host tests it, and it never blocks.
            return read_unplaced(self.evaluator, op, error.message) or [read_opaque(self.evaluator, op, error.message)]

    def note(self, op: ir.Operation, name: str) -> None:
        """For `read_each_task`: a task counts as started once, and again for each start of its own kind."""
        try:
            if name == "aiex.npu.dma_memcpy_nd" or (name == "aiex.dma_start_task" and len(op.attributes)):
                self.transfers[name](op)
            elif name.startswith("aiex.dma_configure_task"):
                self._push(self._configure(op))
        except UndecidedError:
            pass  # Neither do the passes understand it, so they leave it alone.

    def _push(self, task: Task) -> None:
        """Starts it where, and as, it is configured."""
        controller = self._controller(task.channel)
        self.events.append(Push(task.origin, task.channel, task, task.runs, task.token, controller))

    def _memcpy(self, op: ir.Operation) -> None:
        attributes, location = op.attributes, op.location
        place = self.channels.of_symbol(attributes.get("metadata"))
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
        place = self.channels.of_task(op, tile_value)
        return self._new_task(op, place, read_chain(self.evaluator, op, place.tile), operands[:1])

    def _start_chain(self, op: ir.Operation) -> None:
        operands = list(op.operands)
        place = self.channels.of_task(op, operands.pop() if operands and not op.name.endswith("_for") else None)
        holder = self._device.all_symbols.get(symbol_name(op.attributes.get("symbol")) or "")
        if holder is None or holder.name != "aie.bd_chain" or len(arguments_of(holder)) != len(operands):
            raise self.evaluator.undecided(op, "the device has no such chain, with these arguments")
        self.evaluator.values.update(zip(arguments_of(holder), map(self.evaluator.get, operands), strict=True))
        self._push(self._new_task(op, place, read_chain(self.evaluator, holder, place.tile), []))

    def _new_task(self, op: ir.Operation, place: NamedChannel, chain: Chain, repeat: list[ir.Value]) -> Task:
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
            self._warnings.setdefault(_MEM_TILE_BASE, location)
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
            if _REPEATS in op.attributes and self.evaluator.launch is not None:
                runs = self._runs_from_host(op, task, self.evaluator.launch)
        self.events.append(Push(op.location, task.channel, task, runs, token, self._controller(task.channel)))

    def _runs_from_host(self, op: ir.Operation, task: Task, values: Mapping[str, int]) -> int:
        """The host gives a repeat count of at most the task's own."""
        name, error = symbol_name(op.attributes[_REPEATS]) or "", self.evaluator.design.error
        if name not in parameter_names(self.evaluator.design):
            raise error(op.location, f"there is no scratchpad parameter @{name}")
        if (first_id := getattr(next(iter(task.chain), None), "bd_id", None) or 0) % 4:
            raise error(op.location, f"with a {_REPEATS} the first BD's id must be a multiple of 4, not {first_id}")
        if name not in values and task.runs > 1:
            hint = f"give it a value from 0 to {task.runs - 1} with --bind {name}=VALUE"
            raise self.evaluator.undecided(op, f"its repeats are the parameter @{name}; {hint}")
        if values.get(name, 0) not in range(task.runs):
            raise error(
                op.location, f"@{name} is {values[name]}, and its task's repeat_count allows 0 to {task.runs - 1}"
            )
        return values.get(name, 0) + 1

    def _await(self, op: ir.Operation) -> None:
        task, location = self._task(op), op.location
        self.events += (Wait(location, task.channel, for_task=True), Release(location, task))

    def _free(self, op: ir.Operation) -> None:
        self.events.append(Release(op.location, self._task(op)))

    def _wait(self, op: ir.Operation) -> None:
        self.events.append(Wait(op.location, self.channels.of_symbol(op.attributes.get("symbol")).channel))


def _is_true(attribute: ir.Attribute | None) -> bool:
    return isinstance(attribute, ir.BoolAttr) and bool(attribute.value)

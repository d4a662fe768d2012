"""Reads a sequence as aiecc inlines it: `aiex.run` is its callee, and `aiex.configure` a PDI load and its body."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import arguments_of
from aiefold.dialect_ext.to_model.callers import MOST_NESTED_CALLS
from aiefold.dialect_ext.to_model.control_flow import Unroller
from aiefold.dialect_ext.to_model.cores import read_cores
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.program import read_arguments
from aiefold.dialect_ext.to_model.sequences import SequenceReader, sequence_name
from aiefold.dialect_ext.views.device import DeviceView, children, devices_at
from aiefold.dialect_ext.views.values import symbol_name
from aiefold.errors import AiefoldError, UndecidedError, UsageError
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.program import Program, Surroundings
from aiefold.model.sequence import Configure, CreateScratchpad, Event, Push, Task
from aiefold.model.stages import Stage

#: The attribute by which each op names the device whose PDI it loads.
_LOADS = {"aiex.configure": "symbol", "aiex.npu.load_pdi": "device_ref"}


class StageReader:
    """For one design. It reads each device once, however many stages run on it."""

    def __init__(self, design: Design, bindings: Mapping[str, int]) -> None:
        self._design, self._bindings = design, bindings
        self._views = {view.name: view for view, _ in devices_at(design.module, design.releases, to_run=True)}
        self._device = cache(partial(DeviceReader, design, launch=bindings))
        self._cores = cache(lambda view: read_cores(EntryPoint(design, view, None), self._device(view)))

    def read(self, entry: EntryPoint, *, follows_loads: bool = True) -> tuple[Stage, ...]:
        """A sequence that cannot be read is one stage that says why."""
        own = self._views[entry.device.name] if self._views[entry.device.name].op == entry.device.op else entry.device
        if entry.op is None:
            return (Stage(own.name, self._program(own, None)),)
        try:
            inliner = _Inliner(self._device, self._views if follows_loads else None, own)
            inliner.inline_root(entry.op, self._bindings)
            return tuple(self._stages(entry, inliner))
        except UsageError:
            raise
        except AiefoldError as error:
            found = (error.message, error.position or self._design.locate(None))
            unread = undecided(*found) if isinstance(error, UndecidedError) else Finding(Fault.FIELD_RANGE, *found)
        surroundings = None
        with suppress(AiefoldError):
            surroundings = Surroundings(read_arguments(entry, self._bindings), {}, (), {}, (), None)
        return (Stage(own.name, self._program(own, surroundings), unread=unread),)

    def _program(self, view: DeviceView, surroundings: Surroundings | None) -> Program:
        return Program(self._design.locate, None, self._device(view).model, surroundings, partial(self._cores, view))

    def _stages(self, entry: EntryPoint, inliner: "_Inliner") -> list[Stage]:
        arguments, stages = read_arguments(entry, self._bindings), []
        for view, load, events in inliner.cuts:
            if load:
                self._require_configured(events)
            reader = inliner.reader(view)
            surroundings = Surroundings(arguments, reader.channels.ports, reader.channels.packet_senders, {}, (), None)
            program = self._program(view, surroundings)._replace(sequence=reader.sequence_of(entry.op, events))
            stages.append(Stage(view.name, program, load))
        return stages

    def _require_configured(self, events: list[Event]) -> None:
        configured = {each.task for each in events if isinstance(each, Configure)}
        for each in events:
            if isinstance(each, Push) and isinstance(each.first, Task) and each.first not in configured:
                message = "this starts a task that was configured before a PDI was loaded, which resets its BDs"
                raise UndecidedError(message, self._design.locate(each.origin))


class _Inliner:
    def __init__(
        self, device: Callable[[DeviceView], DeviceReader], views: Mapping[str, DeviceView] | None, own: DeviceView
    ) -> None:
        self._device, self._views, self._own = device, views, own
        self._values: dict[ir.Value, object] = {}
        self._depth = 0
        self.reader = cache(self._reader)
        #: Each stage's device, the op that loads it, and its events.
        self.cuts: list[tuple[DeviceView, ir.Location | None, list[Event]]] = [(own, None, [])]
        self._unroller = cache(lambda view: Unroller(self.reader(view).evaluator, partial(self._effect, view)))

    def _reader(self, view: DeviceView) -> SequenceReader:
        reader = SequenceReader(self._device(view))
        reader.evaluator.values = self._values
        return reader

    def inline_root(self, sequence: ir.Operation, bindings: Mapping[str, int]) -> None:
        self.reader(self._own).take_arguments(sequence, bindings)
        self._inline(self._own, sequence)

    def _inline(self, view: DeviceView, holder: ir.Operation) -> None:
        if any(len(region.blocks) > 1 for region in holder.regions):
            raise self.reader(view).evaluator.undecided(holder, "it branches between blocks")
        self._unroller(view).run(children(holder))

    def _effect(self, view: DeviceView, op: ir.Operation, name: str) -> None:
        """`view` is the device that the op stands in, whose symbols it uses."""
        reader = self.reader(view)
        if self._views is not None and name in _LOADS and _LOADS[name] in op.attributes:
            self._load(view, op, symbol_name(op.attributes[_LOADS[name]]) or "")
            self._inline(view, op)
        elif self._views is not None and name == "aiex.run":
            self._call(view, op)
        else:
            reader.events = self.cuts[-1][2]
            reader.run(op, name)

    def _load(self, view: DeviceView, op: ir.Operation, name: str) -> None:
        if (loaded := (self._views or {}).get(name)) is None:
            raise self.reader(view).evaluator.undecided(op, f"there is no device @{name} of a kind that aiefold knows")
        current, load, events = self.cuts[-1]
        if load is None and all(isinstance(each, CreateScratchpad) for each in events):
            self.cuts[-1] = loaded, op.location, events
        # The firmware skips the PDI that it already has.
        elif loaded is not current:
            self.cuts.append((loaded, op.location, []))

    def _call(self, view: DeviceView, op: ir.Operation) -> None:
        evaluator, name = self.reader(view).evaluator, symbol_name(op.attributes.get("runtime_sequence_symbol"))
        home = (self._views or {}).get(symbol_name(op.parent.attributes.get("symbol")) or "", view)
        callee = next((each for each in home.sequences if sequence_name(each) == name), None)
        if callee is None or [each.type for each in arguments_of(callee)] != [each.type for each in op.operands]:
            raise evaluator.design.error(op.location, f"@{home.name} has no sequence @{name} that takes these types")
        if self._depth == MOST_NESTED_CALLS:
            raise evaluator.undecided(op, f"calls nest over {MOST_NESTED_CALLS} deep, or a sequence calls itself")
        self._values.update(zip(arguments_of(callee), list(map(evaluator.get, op.operands)), strict=True))
        self._depth += 1
        self._inline(home, callee)
        self._depth -= 1

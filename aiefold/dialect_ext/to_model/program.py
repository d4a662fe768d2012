"""Reads one runtime sequence with its device, and with all that the design says of it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.cores import read_cores, with_plain_loops
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.evaluator import Evaluator, View
from aiefold.dialect_ext.to_model.packings import read_packings
from aiefold.dialect_ext.to_model.sequences import ChannelReference, read_symbolically, sequence_name
from aiefold.dialect_ext.to_model.value_types import type_of
from aiefold.dialect_ext.views.channels import runs_are_invisible
from aiefold.dialect_ext.views.device import DeviceView, children, devices_at
from aiefold.dialect_ext.views.values import defining_op, symbol_name
from aiefold.errors import AiefoldError, UndecidedError, UsageError
from aiefold.model.bd import Memory
from aiefold.model.device import DeviceModel, TilePort
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Argument, Machine
from aiefold.model.program import Alias, Program, Surroundings
from aiefold.model.sequence import MM2S, Channel


def read_program(entry: EntryPoint, bindings: Mapping[str, int]) -> Program:
    """Raises UndecidedError where the sequence's transfers take a value that is not known."""
    design, view, op = entry
    reader = DeviceReader(design, view)
    program = Program(design.locate, None, reader.model, read_cores=lambda: read_cores(entry, reader))
    if op is None:
        return program
    arguments = _arguments(entry, bindings)
    sequence, references = read_symbolically(design, view, op, bindings)
    calls, values = list(_calls_of(entry)), arguments_of(op)
    numbers = {each.place: each.number for each in arguments}
    surroundings = Surroundings(
        arguments,
        ports={
            channel: TilePort(reader.tile(each.tile), "DMA", each.number, each.direction == MM2S)
            for channel, each in references.items()
            if each.symbol is None and not isinstance(channel, Channel)
        },
        packet_senders={channel for channel, each in references.items() if _sends_packets(view, reader.model, each)},
        # A packed weight is in a buffer of its own.
        element_types={each.number: _element_type(values[each.place]) for each in arguments if not each.packing},
        aliases=list(dict.fromkeys(alias for caller, call in calls for alias in _aliases(caller, call, numbers))),
        late_call=next((call.location for _, call in calls if not _comes_first(call)), None),
    )
    return program._replace(sequence=sequence, surroundings=surroundings)


def read_machine(entry: EntryPoint, bindings: Mapping[str, int]) -> Machine:
    """A sequence that cannot be read is one more finding."""
    from aiefold.model.lowering.program import lower  # Only a run needs it.

    entry = with_plain_loops(entry)
    try:
        return lower(read_program(entry, bindings))
    except UsageError:
        raise
    except AiefoldError as error:
        found = (error.message, error.position or entry.design.locate(None))
        finding = undecided(*found) if isinstance(error, UndecidedError) else Finding(Fault.FIELD_RANGE, *found)
    machine = lower(read_program(entry._replace(op=None), {}), unread=finding)
    with suppress(AiefoldError):
        machine.arguments = _arguments(entry, bindings)
    return machine


def _arguments(entry: EntryPoint, bindings: Mapping[str, int]) -> list[Argument]:
    design, device, op = entry
    values, arguments = arguments_of(op), []
    bound, packings = bound_values(design, values, bindings), read_packings(design, op)
    for place, number in buffer_numbers(values, bound, device.releases).items():
        location, type_ = values[place].location, values[place].type
        name, shape = location.name_str if location.is_a_name() else None, type_of(type_).shape
        shape = () if -1 in shape else tuple(type_.shape)
        arguments.append(Argument(name, type_of(type_), number, packings.get(place), place, shape))
    return arguments


def _element_type(buffer: ir.Value) -> str:
    return str(getattr(buffer.type, "element_type", ""))


def _sends_packets(view: DeviceView, device: DeviceModel, channel: ChannelReference) -> bool:
    if channel.symbol is None:
        tile = None if channel.tile is None else view.tile(channel.tile)
        return channel.direction == MM2S and tile is not None and tile.kind in view.packet_senders
    name = f"@{symbol_name(channel.symbol)}"
    if fifo := device.fifos.get(name):
        sends = any(device.tiles[end.tile].kind is TileKind.SHIM for end in fifo.ends[:1])
    else:
        sends = name in device.allocations and device.allocations[name].sends
    return sends and not runs_are_invisible(view, channel.symbol)


def _comes_first(call: ir.Operation) -> bool:
    """Whether nothing has run on the array since it was configured."""
    runs = (each for each in children(call.parent) if each.name.startswith(("aiex.run", "aiex.npu.", "scf.")))
    return bool(call.parent.name == "aiex.configure" and next(runs) == call)


def _calls_of(entry: EntryPoint) -> Iterator[tuple[EntryPoint, ir.Operation]]:
    """Each `aiex.run` of the sequence, with the sequence that it stands in."""
    design, device, op = entry
    wanted = device.name, sequence_name(op)

    def inside(holder: ir.Operation, configured: str | None) -> Iterator[ir.Operation]:
        for each in children(holder):
            if each.name == "aiex.run":
                yield from [each] * (
                    (configured, symbol_name(each.attributes.get("runtime_sequence_symbol"))) == wanted
                )
            elif each.name.startswith(("aiex.configure", "scf.")):
                yield from inside(each, symbol_name(each.attributes.get("symbol")) or configured)

    for other, _ in devices_at(design.module, design.releases) if "aiex.run" in design.source.translated else ():
        for sequence in other.sequences:
            yield from ((EntryPoint(design, other, sequence), call) for call in inside(sequence, other.name))


def _aliases(caller: EntryPoint, call: ir.Operation, numbers: Mapping[int, int]) -> Iterator[Alias]:
    evaluator, own = Evaluator(caller.design, caller.device), arguments_of(caller.op)
    evaluator.values.update((argument, View(Memory("argument", at))) for at, argument in enumerate(own))
    for first, second in combinations((at for at in numbers if at < len(call.operands)), 2):
        values = call.operands[first], call.operands[second]
        one, other = roots = [_root(value) for value in values]
        is_shown = one == other or not all(root in own for root in roots)
        if is_shown or _element_type(one) == _element_type(other):
            a, b = map(evaluator.get, values)
            shift = (b.offset_bits - a.offset_bits) // 8 if isinstance(a, View) and isinstance(b, View) else None
            yield Alias(numbers[first], numbers[second], shift, is_shown)


def _root(view: ir.Value) -> ir.Value:
    while (op := defining_op(view)) is not None and op.name.startswith("memref.") and len(op.operands):
        view = op.operands[0]
    return view

"""Reads a sequence for the question whether another can replace it, with all that its design says of it."""

from collections.abc import Container, Iterator, Mapping
from itertools import combinations

from mlir import ir

from aiefold.access import TileKind
from aiefold.dialect_ext.syntax.releases import until
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.configuration import read_configuration
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.evaluator import Evaluator, View
from aiefold.dialect_ext.to_model.packings import read_packings
from aiefold.dialect_ext.to_model.placement import Placement, read_placement
from aiefold.dialect_ext.to_model.sequences import ChannelReference, read_symbolically, sequence_name
from aiefold.dialect_ext.views.channels import runs_are_invisible
from aiefold.dialect_ext.views.device import DeviceView, children, devices_at
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.bd import Memory
from aiefold.model.findings import Finding, undecided
from aiefold.model.machine import Machine
from aiefold.model.program import Alias, Program, Surroundings
from aiefold.model.sequence import MM2S, S2MM, AnyChannel, Channel

#: Where the placement is not known, all tiles of a kind are taken for one, here.
_SOME_COLUMN = 127
#: Beyond every real channel, and even.
_NUMBERS_APART = 16


def read_program(
    entry: EntryPoint, bindings: Mapping[str, int], *, configured: bool, weights: Container[int] = ()
) -> Program:
    """`weights` are the indices of arguments that are packed in the design that it will be compared with."""
    design, device, op = entry
    configuration = read_configuration(design, device) if configured else None
    if op is None:
        return Program(design.locate, None, configuration)
    sequence, uses = read_symbolically(design, device, op, bindings)
    arguments, packed = arguments_of(op), read_packings(design, op)
    numbers = buffer_numbers(arguments, bound_values(design, arguments, bindings), device.releases)
    # A packed weight is in a buffer of its own.
    types = {n: _element_type(arguments[at]) for at, n in numbers.items() if at not in packed and at not in weights}
    homes = _homes(device, {channel: use for channel, use in uses.items() if not isinstance(channel, Channel)})
    calls = list(_calls_of(entry))
    surroundings = Surroundings(
        homes,
        {channel for channel, use in uses.items() if _sends_packets(device, homes.get(channel, channel), use)},
        types,
        list(dict.fromkeys(alias for caller, call in calls for alias in _aliases(caller, call, numbers))),
        splits_long_repeats=not device.releases & until("1.4.3"),
        read_machine=lambda: _machine(entry, bindings, [call for _, call in calls]),
    )
    return Program(design.locate, sequence, configuration, surroundings=surroundings)


def _element_type(buffer: ir.Value) -> str:
    return str(getattr(buffer.type, "element_type", ""))


def _homes(device: DeviceView, uses: Mapping[AnyChannel, ChannelReference]) -> dict[AnyChannel, Channel]:
    placement = read_placement(device) if uses else None
    places = placement.tiles if isinstance(placement, Placement) else {}
    homes = {}
    for index, (channel, use) in enumerate(uses.items(), 1):
        _, value, direction, number = _shim_end(device, use.symbol) if use.symbol else use
        tile = None if value is None else device.tile(value)
        row = {TileKind.SHIM: 0, TileKind.MEM: 1}.get(tile.kind, device.model.rows - 1) if tile else 0
        place = (tile.column, tile.row) if tile and None not in tile else places.get(value, (_SOME_COLUMN, row))
        homes[channel] = Channel(*place, direction or S2MM, _NUMBERS_APART * index + (number or 0))  # type: ignore[arg-type]
    return homes


def _shim_end(device: DeviceView, symbol: ir.Attribute) -> ChannelReference:
    if (target := device.symbols.get(symbol_name(symbol) or "")) is None:
        return ChannelReference(symbol)
    if target.name != "aie.objectfifo":
        return ChannelReference(
            symbol, next(iter(target.operands), None), integer(target.attributes.get("channel_dir"))
        )
    ends = (
        at for at, value in enumerate(target.operands) if (tile := device.tile(value)) and tile.kind is TileKind.SHIM
    )
    return next(
        (ChannelReference(symbol, target.operands[at], S2MM if at else MM2S) for at in ends), ChannelReference(symbol)
    )


def _sends_packets(device: DeviceView, home: AnyChannel, use: ChannelReference) -> bool:
    if not isinstance(home, Channel) or home.direction == S2MM:
        return False
    if use.symbol is not None and symbol_name(use.symbol) in device.symbols:
        return not runs_are_invisible(device, use.symbol)
    return device.model.kind_of_row(home.row) in device.packet_senders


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


def _machine(entry: EntryPoint, bindings: Mapping[str, int], calls: list[ir.Operation]) -> Machine | Finding:
    from aiefold.dialect_ext.to_model.machine.whole import read_machine  # Most comparisons start sooner without it.

    for call in calls:
        runs = [each for each in children(call.parent) if each.name.startswith(("aiex.run", "aiex.npu.", "scf."))]
        if call.parent.name != "aiex.configure" or runs[0] != call:
            message = "this runs the sequence on an array that may not be as it was configured"
            return undecided(message, entry.design.locate(call.location))
    return read_machine(entry.copy(), bindings, unlimited=True)

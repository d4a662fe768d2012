"""What the `aiex.run` ops of a design say of the sequences that they call."""

from collections.abc import Iterator
from itertools import combinations

from mlir import ir

from aiefold.dialect_ext.to_model.arguments import arguments_of
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.evaluator import Evaluator, View
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.views.device import children, devices_at
from aiefold.dialect_ext.views.values import defining_op, symbol_name
from aiefold.model.bd import Memory
from aiefold.model.program import Alias

#: No sequence may call itself, so this only ends what is malformed.
MOST_NESTED_CALLS = 8


def late_call(entry: EntryPoint) -> ir.Location | None:
    """One that may not find the array as it was configured."""
    for _, call in _calls_of(entry):
        runs = (each for each in children(call.parent) if each.name.startswith(("aiex.", "scf.")))
        if call.parent.name != "aiex.configure" or next(runs) != call:
            return call.location
    return None


def is_called(entry: EntryPoint) -> bool:
    return entry.op is not None and any(_calls_of(entry))


def element_type(buffer: ir.Value) -> str:
    return str(getattr(buffer.type, "element_type", ""))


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


def aliases_of(entry: EntryPoint, depth: int = 0) -> list[Alias]:
    """What its callers, and theirs, make one buffer. The arguments go by their places."""
    found = []
    for caller, call in _calls_of(entry) if depth < MOST_NESTED_CALLS else ():
        evaluator, own = Evaluator(caller.design, caller.device), arguments_of(caller.op)
        evaluator.values.update((argument, View(Memory("argument", at))) for at, argument in enumerate(own))
        inherited = aliases_of(caller, depth + 1)
        inherited += [
            each._replace(first=each.second, second=each.first, shift_bytes=each.shift_bytes and -each.shift_bytes)
            for each in inherited
        ]
        for (first, one), (second, other) in combinations(enumerate(call.operands), 2):
            a, b, roots = evaluator.get(one), evaluator.get(other), [_root(one), _root(other)]
            if roots[0] == roots[1] or not all(root in own for root in roots):
                outer = [Alias(0, 0, 0)]
            else:
                outer = [each for each in inherited if [own[each.first], own[each.second]] == roots]
                outer += [Alias(0, 0, 0, is_shown=False)] * (element_type(roots[0]) == element_type(roots[1]))
            for _, _, shift, is_shown in outer:
                total = (
                    shift + (b.offset_bits - a.offset_bits) // 8
                    if shift is not None and isinstance(a, View) and isinstance(b, View)
                    else None
                )
                found.append(Alias(first, second, total, is_shown))
    return list(dict.fromkeys(found))


def _root(view: ir.Value) -> ir.Value:
    while (op := defining_op(view)) is not None and op.name.startswith("memref.") and len(op.operands):
        view = op.operands[0]
    return view

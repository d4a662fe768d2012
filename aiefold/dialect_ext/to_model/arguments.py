"""Matches `--bind` values to a sequence's scalar arguments."""

from collections.abc import Container, Iterable, Mapping

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax.releases import Releases, preferred, until
from aiefold.dialect_ext.to_model.arithmetic import width_of
from aiefold.dialect_ext.views.device import children
from aiefold.dialect_ext.views.values import symbol_name
from aiefold.errors import AiefoldError, UsageError
from aiefold.model.integers import signed


def arguments_of(sequence: ir.Operation) -> list[ir.Value]:
    blocks = [block for region in sequence.regions for block in region.blocks]
    return list(blocks[0].arguments) if blocks else []


def argument_label(argument: ir.Value, index: int) -> str:
    return str(argument.location.name_str if argument.location.is_a_name() else index)


def bound_values(design: Design, arguments: list[ir.Value], bindings: Mapping[str, int]) -> dict[int, int]:
    """The value of each argument that is bound, by its index."""
    bound = {}
    for index, argument in enumerate(arguments):
        keys = [key for key in {str(index), argument_label(argument, index)} if key in bindings]
        if keys and (width := width_of(argument.type)):
            if len(keys) > 1:
                raise UsageError(f"argument {index} is bound twice, as {keys[0]} and as {keys[1]}")
            if not -(2 ** (width - 1)) <= bindings[keys[0]] < 2**width:
                raise design.error(argument.location, f"{keys[0]}={bindings[keys[0]]} does not fit in {argument.type}")
            bound[index] = signed(bindings[keys[0]], width)
    return bound


def buffer_numbers(arguments: list[ir.Value], bound: Container[int], releases: Releases) -> dict[int, int]:
    """The number that patches give each host buffer, by its index among the arguments."""
    # Up to 1.4 a scalar takes a host buffer's number. A bound one is gone by the time that mlir-aie sees it.
    scalars_count = preferred(releases) in until("1.4")
    numbers, number = {}, 0
    for index, argument in enumerate(arguments):
        if is_buffer := isinstance(argument.type, ir.MemRefType | ir.UnrankedMemRefType):
            numbers[index] = number
        number += is_buffer or (scalars_count and index not in bound)
    return numbers


def parameter_names(design: Design) -> list[str]:
    """Of the scratchpad parameters, which the host sets for each launch."""
    holders, names = [design.module], list[str]()
    while holders and "aiex.scratchpad_parameter" in design.source.translated:
        ops = children(holders.pop())
        holders += (op for op in ops if op.name == "builtin.module")
        names += (symbol_name(op.attributes["sym_name"]) or "" for op in ops if op.name == "aiex.scratchpad_parameter")
    return names


def check_all_bind(sequences: Iterable[ir.Operation], bindings: Mapping[str, int], others: Iterable[str] = ()) -> None:
    """Refuses a binding that no integer argument of these sequences takes, and that is none of the `others`."""
    scalars = [
        (str(index), argument_label(argument, index))
        for sequence in sequences
        for index, argument in enumerate(arguments_of(sequence))
        if width_of(argument.type)
    ]
    scalars += [(name, name) for name in others]
    for key in bindings:
        if not any(key in labels for labels in scalars):
            known = ", ".join(dict.fromkeys(label for _, label in scalars)) or "none"
            raise AiefoldError(f"there is no integer argument '{key}' to bind (there are: {known})")

"""Fails a pass that leaves invalid IR, and names it.

MLIR's verifier runs after every pass, but it knows no aie op, and allows anything of an unknown one. So the aie ops get
checks of their own after each pass that is not ours. These check form, and are not mlir-aie's verifiers.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mlir import ir

from aiefold.dialect_ext.design import Design, in_users_terms
from aiefold.dialect_ext.printer import print_design
from aiefold.dialect_ext.syntax.constraints import ENCLOSING, wrong_attribute
from aiefold.dialect_ext.syntax.lexing import NAME, STRING
from aiefold.dialect_ext.syntax.stand_ins import DEVICE, restore_types
from aiefold.dialect_ext.syntax.table import BY_HELD_NAME
from aiefold.dialect_ext.views.device import is_device
from aiefold.errors import AiefoldError

_SYMBOL_USE = re.compile(rf"@({NAME}|{STRING})|{STRING}")
#: The names of a device and of a sequence that have none.
_DEFAULT_SYMBOLS = ("main", "sequence")
_PRINTED_GENERIC = re.compile(r'^ *+(?:%[^=\n]++= )?"(aiex?\.[\w.$]++)"', re.MULTILINE)
#: The ops whose blocks need a terminator that the printer does not add.
_NEED_TERMINATOR = (
    *("aie.core", "aie.mem", "aie.memtile_dma", "aie.shim_dma", "aie.bd_chain"),
    *("aiex.dma_configure_task", "aiex.dma_configure_task_for"),
)

_Faults = Iterator[tuple[str, ir.Operation]]


@contextmanager
def naming(design: Design, culprit: str) -> Iterator[None]:
    """MLIR raises the same for a pass that failed as for one that its verifier rejected."""
    try:
        yield
    except ir.MLIRError:
        try:
            with in_users_terms(design.source):
                design.module.verify()
        except AiefoldError as fault:
            raise AiefoldError(_blame(culprit, fault.message), fault.position, fault.notes) from None
        raise


@contextmanager
def checking_aie_ops(design: Design, culprit: str, *, is_plugin: bool) -> Iterator[None]:
    """A fault that the input already had is not the pass's. It may be a form of a release that we do not know."""
    before = replace(design, module=design.module.clone(False).operation)
    yield
    if faults := list(_faults(design, is_plugin)):
        old = {message for message, _ in _faults(before, is_plugin)}
        for message, op in faults:
            if message not in old:
                raise design.error(op.location, _blame(culprit, message))


def _blame(culprit: str, fault: str) -> str:
    return f"{culprit} left invalid IR: {fault}"


def _faults(design: Design, is_plugin: bool) -> _Faults:
    ops: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    design.module.walk(visit, ir.WalkOrder.POST_ORDER)
    for op in ops:
        if is_device(op) and not isinstance(op.attributes[DEVICE], ir.DictAttr):
            yield f"attribute '{DEVICE}' must be a dictionary, not {op.attributes[DEVICE]}", op
            return  # The other checks read it.
    yield from _without_spelling(design, ops)
    yield from _undefined_symbols(ops)
    yield from _uses_before_definitions(ops)
    yield from _without_terminator(ops)
    if is_plugin:  # MLIR's own passes neither write an aie op's attributes nor move it out of the op around it.
        yield from _against_constraints(ops)


def _name(op: ir.Operation) -> str:
    return DEVICE if is_device(op) else op.name


def _attributes(op: ir.Operation) -> ir.DictAttr | ir.OpAttributeMap:
    return ir.DictAttr(op.attributes[DEVICE]) if is_device(op) else op.attributes


def _against_constraints(ops: list[ir.Operation]) -> _Faults:
    for op in (op for op in ops if op.name in BY_HELD_NAME):
        if fault := wrong_attribute(op.name, {name: str(value) for name, value in op.attributes.items()}):
            yield f"'{op.name}' op {restore_types(fault)}", op
        if allowed := ENCLOSING.get(op.name):
            around = op.parent
            while around is not None and _name(around) not in allowed:
                around = around.parent
            if around is None:
                yield f"'{op.name}' op must be inside {' or '.join(allowed)}", op


def _without_spelling(design: Design, ops: list[ir.Operation]) -> _Faults:
    """The printer falls back on the generic form for an op that fits no row of the syntax table."""
    names = set(_PRINTED_GENERIC.findall(print_design(design))) & BY_HELD_NAME.keys()
    for op in ops if names else ():
        if (name := _name(op)) in names and _PRINTED_GENERIC.match(print_design(design, op=op)):
            names.remove(name)
            required = frozenset.intersection(*(row.required for row in BY_HELD_NAME[name]))
            if missing := [key for key in sorted(required) if key not in _attributes(op)]:
                yield f"'{name}' op requires attribute '{missing[0]}'", op
            else:
                yield f"'{name}' op has the wrong operands, results, regions or attributes", op


def _undefined_symbols(ops: list[ir.Operation]) -> _Faults:
    defined = set(_DEFAULT_SYMBOLS)
    for op in ops:
        attributes = _attributes(op)
        if "sym_name" in attributes:
            defined.add(str(attributes["sym_name"]).removeprefix("@").strip('"'))
    for op in (op for op in ops if op.name in BY_HELD_NAME):
        for attribute in (op.attributes[index].attr for index in range(len(op.attributes))):
            if isinstance(attribute, ir.SymbolRefAttr | ir.FlatSymbolRefAttr | ir.ArrayAttr):
                for symbol in _SYMBOL_USE.findall(str(attribute)):
                    if symbol and symbol.strip('"') not in defined:
                        yield f"'{op.name}' op refers to @{symbol}, which is not defined", op


def _uses_before_definitions(ops: list[ir.Operation]) -> _Faults:
    """MLIR takes the region of a module or an unknown op for a graph, in which order does not matter."""
    seen = set()
    for op in ops:
        for index, operand in enumerate(op.operands):
            definition = operand.owner.operation if isinstance(operand, ir.OpResult) else None
            if definition is not None and definition not in seen and _must_come_first(definition, op):
                yield f"operand #{index} of '{op.name}' is used before it is defined", op
        seen.add(op)


def _must_come_first(definition: ir.Operation, user: ir.Operation) -> bool:
    while user.parent is not None and user.block != definition.block:
        user = user.parent
    return user.parent is not None and (user.parent.name in BY_HELD_NAME or is_device(user.parent))


def _without_terminator(ops: list[ir.Operation]) -> _Faults:
    for op in (op for op in ops if op.name in _NEED_TERMINATOR and len(op.regions)):
        for block in op.regions[0].blocks:
            last = block.operations[-1].operation if len(block.operations) else None
            if last is None or not (last.name == "aie.end" or len(last.successors)):
                yield f"a block of '{op.name}' has no terminator, such as aie.end", op

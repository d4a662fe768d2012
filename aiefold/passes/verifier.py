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
from aiefold.dialect_ext.syntax.lexing import NAME, STRING
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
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
def naming_the_pass(design: Design, name: str) -> Iterator[None]:
    """MLIR raises the same for a pass that failed as for one that its verifier rejected."""
    try:
        yield
    except ir.MLIRError:
        try:
            with in_users_terms(design.source):
                design.module.verify()
        except AiefoldError as fault:
            raise AiefoldError(_blame(name, fault.message), fault.position, fault.notes) from None
        raise


@contextmanager
def checking_aie_ops(design: Design, name: str) -> Iterator[None]:
    """A fault that the input already had is not the pass's. It may be a form of a release that we do not know."""
    before = replace(design, module=design.module.clone(False).operation)
    yield
    if faults := list(_faults(design)):
        old = {message for message, _ in _faults(before)}
        for message, op in faults:
            if message not in old:
                raise design.error(op.location, _blame(name, message))


def _blame(name: str, fault: str) -> str:
    return f"the pass '{name}' left invalid IR: {fault}"


def _faults(design: Design) -> _Faults:
    ops: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    design.module.walk(visit, ir.WalkOrder.POST_ORDER)
    yield from _without_spelling(design, ops)
    yield from _undefined_symbols(ops)
    yield from _uses_before_definitions(ops)
    yield from _without_terminator(ops)


def _without_spelling(design: Design, ops: list[ir.Operation]) -> _Faults:
    """The printer falls back on the generic form for an op that fits no row of the syntax table."""
    names = set(_PRINTED_GENERIC.findall(print_design(design))) & BY_HELD_NAME.keys()
    for op in ops:
        if op.name in names and _PRINTED_GENERIC.match(print_design(design, op=op)):
            names.remove(op.name)
            required = frozenset.intersection(*(row.required for row in BY_HELD_NAME[op.name]))
            if missing := [name for name in sorted(required) if name not in op.attributes]:
                yield f"'{op.name}' op requires attribute '{missing[0]}'", op
            else:
                yield f"'{op.name}' op has the wrong operands, results, regions or attributes", op


def _undefined_symbols(ops: list[ir.Operation]) -> _Faults:
    defined = set(_DEFAULT_SYMBOLS)
    for op in ops:
        attributes = ir.DictAttr(op.attributes[DEVICE]) if is_device(op) else op.attributes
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

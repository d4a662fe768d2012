"""Reads a design, in any spelling that the syntax table has or in generic form."""

import re
import unicodedata
from collections import deque

from mlir import ir
from mlir._mlir_libs import _mlir

from aiefold.dialect_ext.design import Design, in_users_terms
from aiefold.dialect_ext.source import Source
from aiefold.dialect_ext.syntax import from_aie
from aiefold.dialect_ext.syntax.generic import ExpectedError
from aiefold.dialect_ext.syntax.lexing import skip_space
from aiefold.dialect_ext.syntax.limits import check_limits
from aiefold.dialect_ext.syntax.spelling import Spelling
from aiefold.dialect_ext.syntax.stand_ins import DEVICE, hold_types
from aiefold.dialect_ext.value_names import attach_names, without_locations
from aiefold.errors import AiefoldError, Position, UnknownOpError

_UNKNOWN_TO_MLIR = re.compile(r"custom op '([^']+)' is unknown|Dialect `\w*' not found for custom op '([^']+)'")

_mlir.globals.append_dialect_search_prefix("aiefold.dialect_ext.op_classes")


def new_context() -> ir.Context:
    # Dialects load as they are met. Threads would only contend for Python's lock.
    context = ir.Context(load_on_create_dialects=[])
    context.allow_unregistered_dialects = True
    context.enable_multithreading(False)
    return context


def read_design(text: str, name: str = "<input>", *, may_be_empty: bool = False, for_reports: bool = False) -> Design:
    """Raises AiefoldError, with a position in `text`, for anything that is not a design.

    `for_reports` adds its place in `text` to each op that has a `loc(...)`. Such locations are not for printing.
    """
    translated, spelling = _translate(text, name)
    source = Source(name, text, translated)
    with new_context(), ir.Location.file(name, 0, 0):
        try:
            with in_users_terms(source):
                root = _parse_module(translated, name, may_be_empty)
                # A `loc(...)` of the user's hides where a value stands, and so its name.
                plain = without_locations(translated)
                twin = root if plain == translated else _parse_module(plain, name, may_be_empty)
                if for_reports and twin is not root:
                    _add_places(root, twin)
                attach_names(root, twin, source)
        except AiefoldError as error:
            if unknown := _UNKNOWN_TO_MLIR.match(error.message):
                raise _unknown_op(unknown[1] or unknown[2], error.position) from None
            if error.message == "unexpected character" and error.position:
                raise AiefoldError(error.message + _name_of_character(text, error.position), error.position) from None
            raise
    return Design(root, spelling, source)


def _parse_module(text: str, name: str, may_be_empty: bool) -> ir.Operation:
    try:
        top = ir.Operation.parse(text, source_name=name).operation
    except ir.MLIRError as error:
        if not any("single top-level operation" in found.message for found in error.error_diagnostics):
            raise
        # Only `Module.parse` takes several ops or none, but it cannot be told the file's name.
        root = ir.Module.parse(text).operation
        if not may_be_empty and not len(root.regions[0].blocks[0].operations):
            raise AiefoldError("the input is empty: it has no op. Did its generator fail?", Position(name)) from None
        root.walk(lambda op: _rename_file(op, name))
        return root
    if top.name == "builtin.module" and DEVICE not in top.attributes:
        return top
    module = ir.Module.create()
    module.body.append(top)
    return module.operation


def _add_places(root: ir.Operation, twin: ir.Operation) -> None:
    """As the outermost caller. IRON gives most ops `loc(unknown)`, and one line of Python may make many."""
    places: deque[ir.Location] = deque()

    def collect(op: ir.Operation) -> ir.WalkResult:
        places.append(op.location)
        return ir.WalkResult.ADVANCE

    def add(op: ir.Operation) -> ir.WalkResult:
        if (place := places.popleft()) != op.location:
            op.location = ir.Location.callsite(op.location, [place])
        return ir.WalkResult.ADVANCE

    twin.walk(collect)
    root.walk(add)


def _rename_file(op: ir.Operation, name: str) -> ir.WalkResult:
    if op.location.is_a_file() and op.location.filename == "-":
        op.location = ir.Location.file(name, op.location.start_line, op.location.start_col)
    return ir.WalkResult.ADVANCE


def _translate(text: str, name: str) -> tuple[str, Spelling]:
    try:
        if (zero := text.find("\0")) >= 0:
            raise AiefoldError("this is not text: it holds a zero byte", Position.of_offset(name, text, zero))
        held = hold_types(text)
        check_limits(held, name)
        return from_aie.translate(held)
    except ExpectedError as error:
        at = skip_space(text, error.at)
        # What is missing at the end of a line is reported there, not where the next op begins.
        at = error.at if "\n" in text[error.at : at] else at
        raise AiefoldError(f"expected {error.description}", Position.of_offset(name, text, at)) from None
    except from_aie.NotInTableError as error:
        raise _unknown_op(error.name, Position.of_offset(name, text, error.at)) from None


def _unknown_op(name: str, position: Position | None) -> UnknownOpError:
    return UnknownOpError(
        f"unknown op '{name}' in custom form; the generic form always works "
        "(write it with aie-opt --mlir-print-op-generic)",
        position,
    )


def _name_of_character(text: str, at: Position) -> str:
    """A no-break space, or the escape of a colour code, cannot be seen in the quoted line."""
    character = "".join(text.split("\n")[at.line - 1 : at.line])[at.column - 1 : at.column]
    if character.isascii() and character.isprintable():
        return ""
    return f" U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()

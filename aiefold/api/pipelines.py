"""Running passes from Python. Importing this loads no MLIR."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, overload

from aiefold import files
from aiefold.api.iron.designs import IronDesign
from aiefold.api.isolation import call_on_text
from aiefold.api.sources import MlirModule, contents, text_of
from aiefold.dialect_ext import DEVICE_OP
from aiefold.errors import AiefoldError, UnknownOpError, UsageError

Module = TypeVar("Module", bound=MlirModule)


@overload
def run_pipeline(source: str | os.PathLike[str] | IronDesign, pipeline: str, *, syntax: str | None = None) -> str: ...


@overload
def run_pipeline(source: Module, pipeline: str, *, syntax: str | None = None) -> Module: ...


def run_pipeline(source: Any, pipeline: str, *, syntax: str | None = None) -> Any:
    """Runs passes on a design, and leaves the source as it is.

    `source` is MLIR text, a path, a module or IRON's design. The result is text, or for a module a new module
    of the same bindings and context. `pipeline` is spelled as for `aiefold-opt`:
    "canonicalize,aiefold-fold", "builtin.module(aie.device(canonicalize))" or "--canonicalize".
    `syntax` names an mlir-aie release to convert to. Raises AiefoldError for what it refuses.
    """
    _require_string(pipeline)
    if not hasattr(source, "operation"):
        data, name = contents(source)
        return _transform(files.as_text(data, name), name, pipeline, syntax)
    result = transform_op(source.operation, pipeline, syntax)
    return result if isinstance(source, _bindings(source.operation).Module) else result.operation


@overload
def optimize(source: str | os.PathLike[str] | IronDesign, *, syntax: str | None = None) -> str: ...


@overload
def optimize(source: Module, *, syntax: str | None = None) -> Module: ...


def optimize(source: Any, *, syntax: str | None = None) -> Any:
    """Runs the default pipeline, `--aiefold-optimize`, and prints a before and after on standard error."""
    return run_pipeline(source, "aiefold-optimize", syntax=syntax)


def as_pass(pipeline: str) -> Callable[[Any, Any], None]:
    """A pass for the caller's own PassManager, on a module or on an `aie.device`.

        manager.add(aiefold.as_pass("canonicalize,aiefold-fold"))

    A refusal becomes an MLIR error and fails the pass, which leaves the op as it was.
    """
    _require_string(pipeline)
    call_on_text("check_pipeline", pipeline)

    def aiefold_pass(op: Any, running: Any) -> None:
        op = op.operation
        try:
            result = transform_op(op, pipeline, None)
        except Exception as error:  # None may pass through MLIR's frames.
            op.location.emit_error(str(error))
            running.signal_pass_failure()
            return
        _take_body(op, result.operation if op.name == result.operation.name else result.body.operations[0].operation)

    return aiefold_pass


def _require_string(pipeline: object) -> None:
    if not isinstance(pipeline, str):
        raise UsageError(f"give the pipeline as one string, such as '--canonicalize --cse', not {pipeline!r}")


def _transform(text: str, name: str, pipeline: str, syntax: str | None, **printing: bool) -> str:
    return str(call_on_text("transform", text, name, pipeline, syntax, printing))


def transform_op(op: Any, pipeline: str, syntax: str | None, name: str = "<module>") -> Any:
    """Two MLIR builds share no objects, so text goes each way."""
    ir = _bindings(op)
    printing = {"debug_info": True, "generic_aie": not op.context.is_registered_operation(DEVICE_OP)}

    def exchange(*, generic: bool) -> str:
        return _transform(text_of(op, generic=generic), name, pipeline, syntax, **printing)

    # Custom forms change less between MLIR versions; the generic form serves for ops newer than our table.
    try:
        output = exchange(generic=False)
    except UnknownOpError:
        output = exchange(generic=True)
    try:
        return ir.Module.parse(output, op.context)
    except Exception as error:  # Each bindings' MLIRError is a class of its own.
        raise AiefoldError(f"the caller's MLIR does not take the result: {error}") from error


def _bindings(op: Any) -> Any:
    return sys.modules[type(op).__module__]


def _take_body(op: Any, replacement: Any) -> None:
    block = op.regions[0].blocks[0]
    # The old ops refer to each other, so they go together, with a module that is dropped.
    discarded = _bindings(op).Module.create(op.location)
    for old in list(block.operations):
        discarded.body.append(old)
    for new in list(replacement.regions[0].blocks[0].operations):
        block.append(new)

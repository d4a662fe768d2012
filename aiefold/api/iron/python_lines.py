"""Keeps the lines of Python that made a `Program`'s ops. IRON passes a design on as text, which has none."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from importlib import import_module
from typing import Any

from aiefold.api.iron.seams import PACKAGE, replaced_in, seam

#: The latest designs as they print with locations, by a hash of how they print without.
_located: dict[bytes, str] = {}
_MOST_KEPT = 16


@contextmanager
def noting_python_lines() -> Iterator[None]:
    program = seam("iron", "Program")
    resolve = seam(program, "resolve_program")
    tracebacks = getattr(import_module(f"{PACKAGE}.ir"), "loc_tracebacks", nullcontext)

    @wraps(resolve)
    def resolve_program(*arguments: Any, **named: Any) -> Any:
        with tracebacks():
            module = resolve(*arguments, **named)
        _located[_digest(module)] = module.operation.get_asm(enable_debug_info=True)
        if len(_located) > _MOST_KEPT:
            del _located[next(iter(_located))]
        return module

    with replaced_in(program, "resolve_program", resolve_program):
        yield


def with_python_lines(design: Any) -> Any:
    """A module or its text as a module, with the lines if they were noted."""
    text = _located.get(_digest(design), design)
    if not isinstance(text, str):
        return design
    with seam("extras.context", "mlir_mod_ctx")(text) as parsed:
        return parsed.module


def _digest(design: object) -> bytes:
    return hashlib.sha256(str(design).encode()).digest()

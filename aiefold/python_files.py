"""Runs a user's Python file, such as a plugin or the models of kernels."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from aiefold import files
from aiefold.errors import AiefoldError, Position


def run_python_file(path: Path, module_name: str, **given: object) -> dict[str, Any]:
    """Its global names, which start as those given."""
    source = files.read_bytes(path)
    module = ModuleType(module_name)
    names = vars(module)
    names.update(given, __file__=str(path))
    # dataclasses look their module up by name.
    sys.modules[module_name] = module
    with errors_located_in(path):
        exec(compile(source, str(path), "exec", dont_inherit=True), names)
    return names


@contextmanager
def errors_located_in(path: Path) -> Iterator[None]:
    """Turns an exception into an error at the file's line that led to it."""
    file = str(path)
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, SyntaxError) and error.filename == file:
            position = Position(file, error.lineno or 0, error.offset or 1)
            raise AiefoldError(f"{type(error).__name__}: {error.msg}", position) from error
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        position = Position(file, frames[-1].lineno or 0, (frames[-1].colno or 0) + 1) if frames else Position(file)
        message = error.message if isinstance(error, AiefoldError) else f"{type(error).__name__}: {error}"
        raise AiefoldError(message, position) from error

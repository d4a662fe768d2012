"""Finding names in the IRON that is installed, and replacing them for a while."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from aiefold.errors import AiefoldError

PACKAGE = "aie"
#: Modules are named without it.
BUILD = "utils.compile.utils"
RUNTIME = "utils.hostruntime.hostruntime"


def import_iron() -> None:
    try:
        import_module(f"{PACKAGE}.iron")
    except ImportError as error:
        raise AiefoldError(
            f"cannot import IRON: {error}; install mlir-aie's Python package for {sys.executable}"
        ) from None


def seam(owner: Any, name: str) -> Any:
    """A name in one of IRON's modules or objects. A release without it is refused, as a hook might be passed by."""
    where = f"{PACKAGE}.{owner}" if isinstance(owner, str) else type(owner).__name__
    try:
        return getattr(import_module(where) if isinstance(owner, str) else owner, name)
    except (ImportError, AttributeError):
        iron = sys.modules[PACKAGE]
        release = f"mlir-aie {iron.__version__}" if hasattr(iron, "__version__") else "this mlir-aie"
        advice = "it knows the IRON of 1.4; with another, print the design and give that to `aiefold check`"
        raise AiefoldError(f"{release} has no {where}.{name}, which aiefold needs: {advice}") from None


@contextmanager
def replaced(module: str, name: str, new: object) -> Iterator[None]:
    """Also in each module that has imported it by name, before or meanwhile."""
    old = seam(module, name)
    _swap(name, old, new)
    try:
        yield
    finally:
        _swap(name, new, old)


@contextmanager
def replaced_in(owner: object, name: str, new: object) -> Iterator[None]:
    old = seam(owner, name)
    setattr(owner, name, new)
    try:
        yield
    finally:
        setattr(owner, name, old)


@contextmanager
def cache_at(folder: Path) -> Iterator[None]:
    """IRON's key for a build does not tell who made it, so each kind of build needs a cache of its own."""
    before = os.environ.get("NPU_CACHE_HOME")
    with replaced("utils.compile", "NPU_CACHE_HOME", folder):
        os.environ["NPU_CACHE_HOME"] = str(folder)
        try:
            yield
        finally:
            if before is None:
                os.environ.pop("NPU_CACHE_HOME", None)
            else:
                os.environ["NPU_CACHE_HOME"] = before


def _swap(name: str, old: object, new: object) -> None:
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get(name, _swap) is old:
            setattr(module, name, new)

"""aiefold makes the data movement of AMD Ryzen AI NPU designs legal, fast and provably right."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aiefold.errors import AiefoldError, UsageError

if TYPE_CHECKING:
    from aiefold.api.pipelines import as_pass, run_pipeline

__all__ = ["AiefoldError", "UsageError", "as_pass", "run_pipeline"]

# Imported on first use, so that each command starts with only what it needs.
_HOME = {
    "as_pass": "aiefold.api.pipelines",
    "run_pipeline": "aiefold.api.pipelines",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'aiefold' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)

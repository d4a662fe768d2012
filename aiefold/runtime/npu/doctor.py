"""Whether this machine is ready to run designs on its NPU."""

from importlib import import_module
from pathlib import Path

from aiefold.errors import AiefoldError
from aiefold.runtime.npu.readiness import Check, check_system, loaded_pyxrt, missing_pyxrt
from aiefold.runtime.npu.xrt import XrtDevice


def doctor() -> list[Check]:
    """Each check has a `name`, a `status` of "ok", "warning" or "failed", what it `found`, and a `remedy`."""
    checks = check_system()
    try:
        checks.append(loaded_pyxrt(Path(str(import_module("pyxrt").__file__))))
    except ImportError as error:
        return [*checks, missing_pyxrt(error)]
    try:
        device = XrtDevice()
    except AiefoldError as error:
        return [*checks, Check("device", "failed", error.message, "; ".join(note.message for note in error.notes))]
    return [*checks, Check("device", "ok", f"{device.name}, an {device.generation.name}")]

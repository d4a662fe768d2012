"""What an xclbin or an ELF holds. It needs neither MLIR nor XRT."""

import os
from typing import Any

from aiefold.runtime.compiled.describing import describe
from aiefold.runtime.compiled.opening import bytes_and_name, read_container


def info(compiled: bytes | str | os.PathLike[str]) -> dict[str, Any]:
    """As plain data: its uuid, kernels and columns, and the cores, routes, DMAs and locks that each PDI sets up."""
    return describe(read_container(*bytes_and_name(compiled)))

"""An xclbin or an ELF as plain data."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from aiefold.errors import AiefoldError, Position
from aiefold.model.sequence import RuntimeSequence
from aiefold.runtime.compiled.region import Region

XCLBIN, FULL_ELF, INSTRUCTION_ELF = "xclbin", "full ELF", "instruction ELF"
#: What an xclbin's kernel takes before its buffers.
LAUNCH_ARGUMENTS = ("opcode", "instr", "ninstr")
#: The most sections, kernels, arguments or PDIs in one file.
MAX_ENTRIES = 4096


class KernelArgument(NamedTuple):
    name: str
    type: str
    is_buffer: bool


class Kernel(NamedTuple):
    name: str
    arguments: tuple[KernelArgument, ...]
    is_on_npu: bool = True
    #: The key of the PDI that configures the array before it starts.
    pdi: int | None = None
    #: Reads its instructions, where the file holds them.
    stream: Callable[[], RuntimeSequence] | None = None


class Container(NamedTuple):
    file: str
    format: str
    uuid: str | None
    kernels: tuple[Kernel, ...]
    #: The width of its partition, and where that may start.
    columns: int | None
    start_columns: tuple[int, ...]
    pdis: Mapping[int, Region]

    def kernel(self, wanted: str | None) -> Kernel:
        kernels = [each for each in self.kernels if each.is_on_npu]
        chosen = [each for each in kernels if wanted in (None, each.name)]
        if len(chosen) == 1:
            return chosen[0]
        fault = "it has several kernels" if chosen else f"it has no kernel {wanted!r}"
        names = ", ".join(each.name for each in kernels)
        raise AiefoldError(f"{fault}; choose one of {names} with --entry", Position(self.file))


def check_apart(whole: Region, what: str, parts: Iterable[Region]) -> None:
    """Parts that share their bytes would make a small file take very long to read."""
    if sum(len(each.data) for each in parts) > len(whole.data):
        raise whole.damaged(f"its {what} overlap")


def check_count(region: Region, what: str, count: int) -> int:
    if count > MAX_ENTRIES:
        raise AiefoldError(f"it has {count} {what}, and aiefold reads up to {MAX_ENTRIES}", region.position())
    return count

"""What is to be launched: a kernel of a compiled file, and its instructions."""

import hashlib
from typing import NamedTuple

from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.lower.stream.container import as_binary, read_stream
from aiefold.model.replay import Step, replay
from aiefold.model.sequence import RuntimeSequence
from aiefold.runtime.compiled import elf
from aiefold.runtime.compiled.container import FULL_ELF, INSTRUCTION_ELF, LAUNCH_ARGUMENTS, Container, Kernel
from aiefold.runtime.compiled.opening import read_container
from aiefold.runtime.compiled.pdi import PdiConfiguration, read_pdi, unknown_configuration

#: A file's bytes, and its name.
File = tuple[bytes, str]


class Launch(NamedTuple):
    container: Container
    #: The same for two containers just if their bytes are.
    digest: bytes
    kernel: Kernel
    sequence: RuntimeSequence
    steps: list[Step]
    #: The stream to hand over, the path of the ELF that holds it, or None in the full-ELF flow.
    instructions: bytes | str | None

    @property
    def first_buffer(self) -> int:
        """Among the kernel's arguments."""
        return 0 if self.instructions is None else len(LAUNCH_ARGUMENTS)

    def configuration(self, loaded_id: int | None = None) -> PdiConfiguration:
        """The array as the stream finds it, or once it has loaded a PDI. Only a full ELF gives its PDIs such ids."""
        key = self.kernel.pdi if loaded_id is None else loaded_id if self.instructions is None else None
        if key is None or key not in self.container.pdis:
            return unknown_configuration("no PDI is known to configure the array")
        return read_pdi(self.container.pdis[key])


def read_launch(compiled: File, insts: File | None, entry: str | None) -> Launch:
    container = read_container(*compiled)
    if container.format == INSTRUCTION_ELF:
        raise AiefoldError(
            "this ELF holds only instructions; give it to --insts, with its xclbin", Position(compiled[1])
        )
    kernel = container.kernel(entry)
    instructions: bytes | str | None
    if kernel.stream:
        if insts is not None:
            raise UsageError("a full ELF holds its own instructions, so leave out --insts")
        sequence, instructions = kernel.stream(), None
    elif insts is None:
        raise UsageError("an xclbin needs its instruction stream: give --insts insts.bin (insts= in Python)")
    elif insts[0].startswith(elf.MAGIC):
        sequence, instructions = _stream_in_elf(insts), insts[1]
    else:
        sequence, instructions = read_stream(*insts), as_binary(*insts)
    return Launch(container, hashlib.sha256(compiled[0]).digest(), kernel, sequence, replay(sequence), instructions)


def _stream_in_elf(insts: File) -> RuntimeSequence:
    container = elf.read_elf(*insts)
    if container.format == FULL_ELF:
        raise AiefoldError("this is a full ELF, which runs without an xclbin", Position(insts[1]))
    stream = container.kernel(None).stream
    assert stream is not None
    return stream()

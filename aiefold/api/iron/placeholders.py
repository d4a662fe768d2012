"""What a simulated build leaves in the place of an xclbin, a stream or an ELF: all that a launch needs."""

import json
import os
from pathlib import Path
from typing import NamedTuple, Self

from aiefold import files
from aiefold.api.iron.designs import ObjectSource
from aiefold.errors import AiefoldError, Position

_FIRST_LINE = b"aiefold iron wrote this for its simulator. It holds no code for an NPU.\n"


class Placeholder(NamedTuple):
    design: str
    device: str
    sequence: str | None
    kernels: list[ObjectSource]

    @classmethod
    def read(cls, path: Path) -> Self:
        data = files.read_bytes(path, may_be_rewritten=True)
        if not data.startswith(_FIRST_LINE):
            message = "the simulator cannot run machine code; build this file under aiefold iron, under another name"
            raise AiefoldError(message, Position(str(path)))
        try:
            design, device, sequence, kernels = json.loads(data.removeprefix(_FIRST_LINE))
            return cls(design, device, sequence, [ObjectSource(*each) for each in kernels])
        except (ValueError, TypeError):
            raise AiefoldError("this file is damaged; build it again", Position(str(path))) from None

    def write(self, paths: list[Path]) -> None:
        for path in filter(Path.is_file, paths):
            with path.open("rb") as stream:
                if stream.read(len(_FIRST_LINE)) not in (_FIRST_LINE, b""):
                    message = "a simulated build would overwrite this real one; name another file, or delete it"
                    raise AiefoldError(message, Position(str(path)))
        for path in paths:
            with files.replacing(path) as stream:
                stream.write(_FIRST_LINE + json.dumps(self).encode())
            os.utime(path, (1, 1))  # Older than any source, so that make never takes it for a real build.

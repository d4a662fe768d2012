"""From a file's bytes to a design. The commands that only read start sooner without the passes."""

from aiefold import files
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.reader import read_design
from aiefold.errors import AiefoldError, Position
from aiefold.lower.stream import container


def design_in(data: bytes, name: str) -> Design:
    if data.strip() and container.is_stream(data):
        raise AiefoldError("this is a stream or another binary file, and not a design", Position(name))
    return read_design(files.as_text(data, name), name, for_reports=True)

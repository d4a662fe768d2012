"""How MLIR holds what it has no dialect for: the device, and the aie types."""

import re

from aiefold.dialect_ext import DEVICE_OP
from aiefold.dialect_ext.syntax.generic import ExpectedError
from aiefold.dialect_ext.syntax.lexing import STRING

#: A device is a `builtin.module` that has the device's attributes in a dictionary of this name.
#: Like the real op, it is then a symbol table, isolated from above, and a graph region.
DEVICE = DEVICE_OP

#: Tagged tuples, so that MLIR parses, compares and prints the memref inside.
FIFO_TYPE = "tuple<!aie.fifo, "
SUBVIEW_TYPE = "tuple<!aie.view, "

# A memref cannot hold an unknown type, so a block of floats becomes an integer of its width.
_HELD = {
    "!aie.objectfifo<": FIFO_TYPE,
    "!aie.objectfifosubview<": SUBVIEW_TYPE,
    '!aiex.bfp<"v8bfp16ebs8">': "vector<1xsi72>",
    '!aiex.bfp<"v16bfp16ebs16">': "vector<1xsi136>",
}
_SPELLED = {held: spelled for spelled, held in _HELD.items()}
_HELD_TYPE = "|".join(map(re.escape, _SPELLED))
_TO_RESTORE = re.compile(f"{STRING}|{_HELD_TYPE}")
_TO_HOLD = re.compile(rf"{STRING}|//[^\n]*|!aie\.objectfifo(?:subview)?\s*<|!aiex\.bfp\s*<\s*{STRING}\s*>|{_HELD_TYPE}")


def hold_types(text: str) -> str:
    """The text with stand-in types and no comments. Everything else keeps its line and column."""

    def replace(match: re.Match[str]) -> str:
        found = match[0]
        if found.startswith('"'):
            return found
        if found.startswith("//"):
            return " " * len(found)
        if found in _SPELLED:
            raise ExpectedError("a type other than the one that aiefold keeps for its own use", match.start())
        held = _HELD.get("".join(found.split()))
        if held is None:
            raise ExpectedError('the block type "v8bfp16ebs8" or "v16bfp16ebs16"', match.start())
        newlines = "\n" * found.count("\n")
        return (held.rstrip() + newlines).ljust(len(found))

    if not any(mark in text for mark in ("//", "!aie", "1xsi")):
        return text
    return _TO_HOLD.sub(replace, text)


def restore_types(text: str) -> str:
    if not any(held in text for held in _SPELLED):
        return text
    return _TO_RESTORE.sub(lambda match: _SPELLED.get(match[0], match[0]), text)

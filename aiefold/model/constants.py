"""The bytes of a dense constant, from its text. MLIR's bindings cannot give those of bf16."""

import re
from functools import lru_cache

import numpy as np

from aiefold.model.core_code import ValueType

#: More than all tiles hold together.
_MOST_BYTES = 2**24
_DENSE = re.compile(r"dense<(.*)> : ", re.DOTALL)
_ELEMENT = re.compile(r"[-+.\w]+")


def bytes_of(text: str, type_: ValueType) -> bytes | None:
    found = _DENSE.match(text)
    if type_.size_bytes > _MOST_BYTES:
        return None
    if found is None or not type_.dtype or type_.dtype.startswith("V") or 1 < type_.element_bits < 8:
        return None
    if found[1].startswith('"0x'):
        data = bytes.fromhex(found[1][3:-1])
    else:
        data = b"".join(_element(text, type_) for text in _ELEMENT.findall(found[1]))
    return data * (type_.size_bytes // len(data)) if data else b""


@lru_cache(maxsize=1024)
def _element(text: str, type_: ValueType) -> bytes:
    size = type_.element.itemsize
    if "float" in type_.dtype and not text.startswith("0x"):
        return np.array(float(text), type_.element).tobytes()
    value = int(text == "true") if text in ("true", "false") else int(text, 0)
    return (value % (1 << 8 * size)).to_bytes(size, "little")

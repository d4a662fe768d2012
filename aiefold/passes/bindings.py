"""Reads the values that `--bind` and `--aiefold-bind` give to scalar arguments."""

import re
from collections.abc import Iterable
from pathlib import Path

from aiefold.errors import AiefoldError, Position, UsageError

_INTEGER = re.compile(r"[+-]?(?:0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})")
_TRUTH = {"true": 1, "false": 0}


def parse_bindings(specs: Iterable[str]) -> dict[str, int]:
    """Each is `ARG=VALUE`, `ARG=FILE.npy`, or `ARG.npy`. ARG is an argument's name or index."""
    bindings: dict[str, int] = {}
    for spec in specs:
        name, has_value, text = spec.partition("=")
        if not has_value and spec.lower().endswith(".npy"):
            name, text = Path(spec).stem, spec
        name = name.removeprefix("%")
        if name in bindings:
            raise UsageError(f"'{name}' is bound twice")
        if name and text.lower().endswith(".npy"):
            bindings[name] = _from_file(text)
        elif name and (text in _TRUTH or _INTEGER.fullmatch(text)):
            bindings[name] = _TRUTH[text] if text in _TRUTH else int(text, 16 if "x" in text.lower() else 10)
        else:
            raise UsageError(f"cannot bind '{spec}': give ARG=INTEGER or ARG=FILE.npy")
    return bindings


def _from_file(path: str) -> int:
    from aiefold.weights.opening import open_tensors  # Slow to import, and seldom needed here.

    values = open_tensors(path).tensor().read()
    if values.size != 1 or values.dtype.kind not in "iub":
        raise AiefoldError(
            f"a binding is one integer, and this is {values.dtype} of shape {values.shape}", Position(path)
        )
    return int(values.item())


def for_a_pipeline(message: str) -> str:
    """The reader advises the commands' option, and a pipeline binds with a pass."""
    return message.replace("with --bind ", "with --aiefold-bind=")

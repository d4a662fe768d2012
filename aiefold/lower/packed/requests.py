"""Which tensors go into which argument, and what may be done to them on the way."""

import re
from dataclasses import dataclass
from typing import Any, Self

from aiefold.errors import UsageError
from aiefold.weights.opening import split_tensor_reference

_OPTIONS = re.compile(r"(?:,(?:transpose|pad|cast|axis=\d{1,2}|shape=\d{1,18}(?:x\d{1,18})*))*$")


@dataclass(frozen=True)
class Weight:
    """Several for one argument are put side by side, in order."""

    #: The argument's index or name.
    argument: str | int
    #: An array, or anything that `open_tensors` takes.
    source: Any
    #: The tensor's name. A glob gives a layer for each match.
    name: str | None = None
    #: Swaps the last two axes, as from a checkpoint's [N][K] to [K][N].
    transpose: bool = False
    #: Adds zeros at the end of each axis, up to the argument's shape.
    pad: bool = False
    #: Converts to the argument's type, to the nearest value and ties to even.
    cast: bool = False
    #: The axis along which it follows the one before.
    axis: int = 0
    #: The shape of a flat argument, where its transfers do not show it.
    shape: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ARG=SOURCE[:NAME][,transpose][,pad][,cast][,axis=N][,shape=RxC]."""
        argument, _, rest = text.partition("=")
        options = _OPTIONS.search(rest)
        assert options is not None, "it matches the empty end"
        if not argument or not options.start():
            raise UsageError(f"cannot read the weight '{text}': give ARG=SOURCE[:NAME]")
        given = dict(option.partition("=")[::2] for option in options[0].split(",")[1:])
        shape = tuple(map(int, given["shape"].split("x"))) if "shape" in given else None
        transpose, pad, cast = (option in given for option in ("transpose", "pad", "cast"))
        source, name = split_tensor_reference(rest[: options.start()])
        return cls(argument, source, name, transpose, pad, cast, int(given.get("axis", 0)), shape)

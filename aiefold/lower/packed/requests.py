"""Which tensors go into which argument, and what may be done to them on the way."""

import fnmatch
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Self

from aiefold.errors import UsageError
from aiefold.weights.opening import split_tensor_reference

_OPTIONS = re.compile(r"(?:,(?:transpose|pad|cast|raw|axis=-?\d{1,2}|shape=\d{1,18}(?:x\d{1,18})*))*$")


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
    #: Converts to the argument's type, to the nearest value and ties to even. It does not quantize.
    cast: bool = False
    #: The axis along which it follows the one before.
    axis: int = 0
    #: The shape of a flat argument, where its transfers do not show it.
    shape: tuple[int, ...] | None = None
    #: Takes the stored array of a quantized tensor: its codes, with no scale applied.
    raw: bool = False
    #: What `parse` took for options, which could also be the end of a tensor's name.
    typed_options: str = field(default="", repr=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ARG=SOURCE[:NAME][,transpose][,pad][,cast][,raw][,axis=N][,shape=RxC]."""
        argument, _, rest = text.partition("=")
        options = _OPTIONS.search(rest)
        assert options is not None, "it matches the empty end"
        if not argument or not options.start():
            raise UsageError(f"cannot read the weight '{text}': give ARG=SOURCE[:NAME]")
        given = dict(option.partition("=")[::2] for option in options[0].split(",")[1:])
        shape = tuple(map(int, given["shape"].split("x"))) if "shape" in given else None
        transpose, pad, cast, raw = (option in given for option in ("transpose", "pad", "cast", "raw"))
        source, name = split_tensor_reference(rest[: options.start()])
        if not os.path.lexists(source):
            _check_no_stray_option(rest, os.path.lexists)
        return cls(argument, source, name, transpose, pad, cast, int(given.get("axis", 0)), shape, raw, options[0])

    def check_name(self, names: Collection[str]) -> None:
        """Against those of the source, since names may hold commas too."""
        assert self.name is not None
        options = self.typed_options.split(",")[1:]
        for count in range(1, len(options) + 1):
            if (longer := ",".join([self.name, *options[:count]])) in names:
                raise UsageError(
                    f"'{longer}' is a tensor's name, and also reads as '{self.name}' with options; "
                    f"for that tensor, write {longer.replace(',', '[,]')}"
                )

        def is_known(name: str) -> bool:
            return name in names or bool(fnmatch.filter(names, name))

        if "," in self.name and not is_known(self.name):
            _check_no_stray_option(self.name, is_known)


def _check_no_stray_option(text: str, is_known: Callable[[str], bool]) -> None:
    """For a path or a name that is not there, and would be without what follows a comma."""
    for comma in (place for place, character in enumerate(text) if character == ","):
        if is_known(text[:comma]):
            raise UsageError(
                f"cannot read '{text[comma:]}'; the options are ,transpose ,pad ,cast ,raw ,axis=N and ,shape=RxC"
            )

"""Which tensors go into which argument, and what may be done to them on the way."""

import fnmatch
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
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
    #: A kernel's layout, as NAME[:option=value,...], which the tensor takes before the design's order.
    layout: str | None = None
    #: What `parse` took for options, which could also be the end of a tensor's name.
    typed_options: str = field(default="", repr=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ARG=SOURCE[:NAME][,transpose][,pad][,cast][,raw][,axis=N][,shape=RxC][,layout=LAYOUT]."""
        argument, _, rest = text.partition("=")
        rest, has_layout, layout = rest.partition(",layout=")
        options = _OPTIONS.search(rest)
        assert options is not None, "it matches the empty end"
        if not argument or not options.start():
            raise UsageError(f"cannot read the weight '{text}': give ARG=SOURCE[:NAME]")
        source, name = split_tensor_reference(rest[: options.start()])
        if not os.path.lexists(source):
            _check_no_stray_option(rest, os.path.lexists)
        return cls(argument, source, name).with_options(options[0] + has_layout + layout)

    def with_options(self, text: str) -> Self:
        """As in ",transpose,pad". A layout comes last, since it has options of its own."""
        options, has_layout, layout = text.partition(",layout=")
        if not _OPTIONS.fullmatch(options):
            raise _unknown_options(options)
        given = dict(option.partition("=")[::2] for option in options.split(",")[1:])
        return replace(
            self,
            transpose="transpose" in given,
            pad="pad" in given,
            cast="cast" in given,
            raw="raw" in given,
            axis=int(given.get("axis", 0)),
            shape=tuple(map(int, given["shape"].split("x"))) if "shape" in given else None,
            layout=layout if has_layout else None,
            typed_options=options,
        )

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
            raise _unknown_options(text[comma:])


def _unknown_options(text: str) -> UsageError:
    return UsageError(
        f"cannot read '{text}'; the options are ,transpose ,pad ,cast ,raw ,axis=N ,shape=RxC and, last, ,layout=LAYOUT"
    )

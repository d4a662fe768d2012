"""Packing weights for a design. Importing this loads no MLIR."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from aiefold import files
from aiefold.api.isolation import call_on_text
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.packed.folder import PackedTensor, write_folder
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.through_layout import check_fits_a_kernel
from aiefold.model.packing import Packing
from aiefold.weights.rotary import RotaryOrder


@files.protecting_inputs()
def pack(
    design: Source,
    weights: Sequence[Weight | str] | Weight | str,
    folder: str | os.PathLike[str],
    *,
    keep_xclbin: bool = False,
    allow_growth: bool = False,
    bind: Bindings | None = None,
    syntax: str | None = None,
    rotary: RotaryOrder | None = None,
    tune: bool | Mapping[str, Any] = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[PackedTensor]:
    """Writes design.mlir and weights.safetensors into `folder`, with the weights in the order that the cores want.

    A weight may be spelled as for `aiefold pack --weight`. `rotary` converts q and k to that order.
    `tune` then tunes the packed design: give True, or keywords of `aiefold.tune` such as its profile.
    `progress` gets the tensors done, and those in all.
    """
    if isinstance(weights, str | Weight):
        weights = [weights]
    asked = [Weight.parse(each) if isinstance(each, str) else each for each in weights]
    text, by_name = packed_design(design, asked, keep_xclbin, allow_growth, bind, syntax, tune)
    for name, (_, own) in by_name.items():
        if not own:
            raise AiefoldError(f"the design marks %{name} as a weight; give its tensor with --weight {name}=SOURCE")
    if not by_name:
        raise AiefoldError("there is no weight to pack; give one with --weight ARG=SOURCE")
    return write_folder(Path(folder), text, by_name, progress, rotary)


def packed_design(
    design: Source,
    asked: Sequence[Weight],
    keep_xclbin: bool,
    allow_growth: bool,
    bind: Bindings | None,
    syntax: str | None,
    tune: bool | Mapping[str, Any],
) -> tuple[str, dict[str, tuple[Packing, list[Weight]]]]:
    """Its text, and by each packed argument's name, its packing and the weights that are for it."""
    labels = [str(each.argument).removeprefix("%") for each in asked]
    options = (list(dict.fromkeys(labels)), keep_xclbin, allow_growth, by_label(bind), syntax)
    with ExitStack() as stack:
        tuning = None
        if tune is not False:
            from aiefold.api.tuning import tuning_options  # Packing alone starts sooner without it.

            if keep_xclbin:
                raise UsageError("tuning changes the xclbin, so --tune does not go with --keep-xclbin")
            tuning = stack.enter_context(tuning_options(**({} if tune is True else tune)))
        text, packings, indices, buffers = call_on_text("pack_design", *contents(design), *options, tuning)
    index_of = dict(zip(options[0], indices, strict=True))
    by_name = {
        name: (
            packing,
            [each for each, label in zip(asked, labels, strict=True) if index_of[label] == packing.argument],
        )
        for name, packing in packings.items()
    }
    for name, (packing, own) in by_name.items():
        for layout in (each.layout for each in own if each.layout):
            check_fits_a_kernel(layout, packing, buffers, f"%{name}")
    return text, by_name

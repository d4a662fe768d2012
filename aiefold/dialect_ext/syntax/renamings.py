"""Where releases differ only in how they name the same facts, aiefold holds one form for all."""

import re

from aiefold.dialect_ext.syntax import directives, structs
from aiefold.dialect_ext.syntax.lexing import split_list
from aiefold.dialect_ext.syntax.op_syntax import Attributes, Renaming


def renamed(**held_names: str) -> Renaming:
    own_names = {held: own for own, held in held_names.items()}
    return Renaming(
        lambda attributes: {held_names.get(name, name): text for name, text in attributes.items()},
        lambda attributes: {own_names.get(name, name): text for name, text in attributes.items()},
    )


_BD_SCALARS = renamed(offset="static_offset", len="static_len")


def _split_dimensions(attributes: Attributes) -> Attributes:
    attributes = _BD_SCALARS.to_held(attributes)
    if "dimensions" in attributes:
        attributes |= directives.lists_of_pairs(attributes.pop("dimensions"))
    return attributes


def _pair_dimensions(attributes: Attributes) -> Attributes:
    attributes = _BD_SCALARS.from_held(attributes)
    if "static_sizes" in attributes:
        attributes["dimensions"] = f"{structs.DIMS}{directives.pairs_of_lists(attributes)}>"
        del attributes["static_sizes"], attributes["static_strides"]
    return attributes


def _initial_tensor(attributes: Attributes) -> Attributes:
    typed = re.fullmatch(r"(.* : )memref(<.*>)", attributes.get("initial_value", ""))
    return attributes | {"initial_value": f"{typed[1]}tensor<{split_list(typed[2])[0]}>"} if typed else attributes


POSITIONAL_BD = Renaming(_split_dimensions, _pair_dimensions)
#: The reader gives an initial value the buffer's own type, which may be an alias. mlir-aie has a tensor.
BUFFER = Renaming(lambda attributes: attributes, _initial_tensor)

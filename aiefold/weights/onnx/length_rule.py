"""The last resort for a tensor whose dims were zeroed: a shape from its length and the model's sizes."""

import math
import reprlib
from collections.abc import Collection
from typing import NamedTuple

from aiefold.weights.elements import Shape
from aiefold.weights.json_objects import member, read_config
from aiefold.weights.storage import Folder, refusal

# Where each size is declared: in config.json, and in genai_config.json.
_DECLARED_AT = {
    "hidden size": ("hidden_size", "model.decoder.hidden_size"),
    "intermediate size": ("intermediate_size", "model.decoder.intermediate_size"),
    "vocabulary size": ("vocab_size", "model.vocab_size"),
    "head size": ("head_dim", "model.decoder.head_size"),
}
# Neither side of these is a declared size, so one that divides their length does so by chance.
_NOT_MATRICES = ("qweight", "scales", "qzeros", "packed", "cos_cache", "sin_cache")


class UndecidedShapeError(Exception):
    pass


class DeclaredSizes(NamedTuple):
    sides: Collection[int]
    head_size: int | None = None
    """The length of some norms. It divides nearly every weight, so it is no candidate for a side."""


def read_declared_sizes(folder: Folder) -> DeclaredSizes:
    found: dict[str, tuple[int, str]] = {}
    for column, file_name in enumerate(("config.json", "genai_config.json")):
        if (file := folder.find(file_name)) is None:
            continue
        config = read_config(file)
        for size, paths in _DECLARED_AT.items():
            # Multimodal models nest their language model's sizes.
            value = member(config.get("text_config"), paths[column])
            if value is None and (value := member(config, paths[column])) is None:
                continue
            if type(value) is not int or value <= 0:
                raise refusal(file, f"{paths[column]} is {reprlib.repr(value)}, not a positive integer")
            earlier, earlier_file = found.setdefault(size, (value, file_name))
            if earlier != value:
                message = f"sources disagree on the {size}: {value} here, {earlier} in {earlier_file}"
                raise refusal(file, f"{message}; give the right sizes with --sizes")
    sizes = {size: value for size, (value, _) in found.items()}
    head_size = sizes.pop("head size", None)
    return DeclaredSizes(list(sizes.values()), head_size)


def count_elements(length_bytes: int, element_bits: int) -> int:
    if length_bytes == 0 or element_bits == 0:
        raise UndecidedShapeError(f"its {'element size' if length_bytes else 'length'} is zero")
    elements, spare_bits = divmod(8 * length_bytes, element_bits)
    if spare_bits:
        raise UndecidedShapeError(f"that is no whole number of {element_bits // 8}-byte elements")
    return elements


def shape_from_other_sides(dims: Shape, elements: int) -> Shape | None:
    """Dims that lost just one side, with that side put back."""
    rest = math.prod(dim for dim in dims if dim)
    if len(dims) < 2 or dims.count(0) != 1:
        return None
    if elements % rest:
        raise UndecidedShapeError(f"what is left of its dims, {list(dims)}, does not divide its {elements} elements")
    return tuple(dim or elements // rest for dim in dims)


def shape_from_length(name: str, elements: int, declared: DeclaredSizes, *, may_be_packed: bool) -> Shape:
    sides = sorted(set(declared.sides))
    if not sides:
        raise UndecidedShapeError("no config.json or genai_config.json beside the model declares its sizes")
    name = name.lower()
    if name.endswith(_NOT_MATRICES):
        raise UndecidedShapeError(f"by its name it is no plain weight, so the sizes {sides} say nothing of it")
    if may_be_packed:
        raise UndecidedShapeError(f"its type is one that holds packed codes, so the sizes {sides} say nothing of it")
    lengths = sorted({*sides, declared.head_size or sides[0]})
    if "norm" in name or name.endswith("bias"):
        if elements not in lengths:
            raise UndecidedShapeError(
                f"it is a norm or bias of {elements} elements, which is none of the declared sizes {lengths}"
            )
        return (elements,)
    if elements in lengths:
        raise UndecidedShapeError(
            f"its {elements} elements equal one of the declared sizes {lengths}, "
            "but its name is neither a norm's nor a bias's"
        )
    shapes = [(side, elements // side) for side in sides if elements % side == 0]
    if not shapes:
        raise UndecidedShapeError(f"none of the declared sizes {sides} divides its {elements} elements")
    if len(shapes) > 1:
        candidates = " or ".join(str(list(shape)) for shape in shapes)
        raise UndecidedShapeError(f"several declared sizes divide its {elements} elements: {candidates}")
    return shapes[0]

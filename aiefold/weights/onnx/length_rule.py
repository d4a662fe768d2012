"""The last resort for a tensor whose dims were zeroed: a shape from its length and the model's sizes."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from aiefold.weights.elements import Shape
from aiefold.weights.model_sizes import ModelSizes
from aiefold.weights.onnx.graph import Constant, Consumer

# Neither side of these is a declared size, so one that divides their length does so by chance.
_NOT_MATRICES = ("qweight", "scales", "qzeros", "packed", "cos_cache", "sin_cache")


class UndecidedShapeError(Exception):
    pass


class DeclaredSizes(NamedTuple):
    sides: Collection[int]
    head_size: int | None = None
    """The length of some norms. It divides nearly every weight, so it is no candidate for a side."""

    @classmethod
    def of(cls, model: ModelSizes) -> "DeclaredSizes":
        return cls(list(filter(None, (model.hidden, model.intermediate, model.vocabulary))), model.head_size)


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


def shape_of_projection(
    weight: Constant, elements: int, consumers: Iterable[Consumer], model: ModelSizes
) -> Shape | None:
    """The name and the sizes give both sides, the length confirms them, and the nodes give their order."""
    outputs, inputs = projection.sides if (projection := model.projection(weight.name)) else (None, None)
    if not (outputs and inputs and outputs * inputs == elements):
        return None
    shapes = set()
    for node, constants, _, integers in consumers:
        if node.op_type in ("MatMul", "Gemm") and constants[1:2] == [weight]:
            shapes.add((outputs, inputs) if integers.get("transB") else (inputs, outputs))
        elif node.op_type in ("Gather", "LUT") and weight in constants and not integers.get("axis"):
            shapes.add((outputs, inputs))
    return shapes.pop() if len(shapes) == 1 else None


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

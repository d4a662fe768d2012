"""The tensors that a request names: one, or one for each layer."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, Position
from aiefold.lower.layouts.layout import about
from aiefold.lower.layouts.naming import check_takes_inputs_first
from aiefold.lower.packed.layers import Layer, layers_of
from aiefold.lower.packed.requests import Weight
from aiefold.lower.packed.weights_file import check_not_packed
from aiefold.weights.elements import Array, DType, is_ml_dtype
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.rotary import Rotary, RotaryOrder
from aiefold.weights.source import TensorSource


class Selected(NamedTuple):
    label: str
    load: Callable[[], Array | QuantizedTensor]
    request: Weight
    #: For the match of a glob.
    layer: Layer | None = None
    rotary: Rotary | None = None


def select(
    request: Weight, dtype: DType, opened: Callable[..., TensorSource], rotary: RotaryOrder | None
) -> list[Selected]:
    """`opened` is `open_tensors`, or a cache of it. `dtype` is the argument's."""
    if not isinstance(request.source, str | os.PathLike):
        return [Selected("an array", partial(np.asarray, request.source), request)]
    source = opened(path := os.fspath(request.source), raw=request.raw)
    check_not_packed(source)

    def selected(name: str | None, layer: Layer | None = None) -> Selected:
        tensor = source.tensor(name, untyped=dtype if is_ml_dtype(dtype) else None)
        tensor = tensor.in_rotary_order(rotary) if rotary else tensor
        label = path if name is None else f"{path}:{name}"
        if request.layout and tensor.inputs_first and not request.transpose:
            with about(label):
                check_takes_inputs_first(request.layout)
        return Selected(label, tensor.load, request, layer, tensor.rotary)

    if request.name is None:
        return [selected(None)]
    request.check_name(list(source))
    names = source.matching(request.name)
    if names == [request.name]:
        return [selected(request.name)]
    if reason := source.incomplete(request.name):
        raise AiefoldError(f"{request.name!r} would match only some of the layers: {reason}", Position(source.name))
    return [selected(layer.name, layer) for layer in layers_of(request.name, names)]

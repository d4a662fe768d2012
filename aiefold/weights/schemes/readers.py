"""The reader of each quant_method. A scheme that has none is refused by name."""

from collections.abc import Callable

from aiefold.weights.schemes.awq import read_awq
from aiefold.weights.schemes.compressed_tensors import read_compressed_tensors
from aiefold.weights.schemes.fp8 import read_fp8
from aiefold.weights.schemes.gptq import read_gptq
from aiefold.weights.schemes.layer import QuantizedLayer
from aiefold.weights.schemes.quark import read_quark
from aiefold.weights.tensor import Tensor

READERS: dict[str, Callable[[QuantizedLayer], Tensor]] = {
    "awq": read_awq,
    "compressed-tensors": read_compressed_tensors,
    "fp8": read_fp8,
    "gptq": read_gptq,
    "quark": read_quark,
}

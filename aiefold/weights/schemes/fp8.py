"""quant_method "fp8": a scale for each block, as DeepSeek has it, or one for the tensor, as vLLM has it."""

import reprlib

from aiefold.weights.schemes.bytewise import FLOAT8_TYPES, Block, bytewise_tensor
from aiefold.weights.schemes.layer import QuantizedLayer, is_size
from aiefold.weights.tensor import Tensor


def read_fp8(layer: QuantizedLayer) -> Tensor:
    # Despite its name, the codes are multiplied by weight_scale_inv too.
    scales = "weight_scale_inv" if "weight_scale_inv" in layer.arrays else "weight_scale"
    return bytewise_tensor(layer, layer.parts({"codes": "weight", "scales": scales}), FLOAT8_TYPES, _block(layer))


def _block(layer: QuantizedLayer) -> Block:
    match layer.settings.get("weight_block_size"):
        case None:
            return None, None
        case [outputs, inputs] if is_size(outputs) and is_size(inputs):
            return outputs, inputs
        case other:
            raise layer.unsupported(f"its weight_block_size is {reprlib.repr(other)}, not two sizes")

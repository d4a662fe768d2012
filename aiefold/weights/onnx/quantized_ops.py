"""The constants that a graph takes for codes, and scales or shifts before it uses them."""

import re
from collections.abc import Iterable, Iterator

from onnx import TensorProto

from aiefold.weights.onnx.graph import Constant, Consumer

# The standard's and onnxruntime's: QLinearConv, QGemm, MatMulInteger, GatherBlockQuantized, MatMulBnb4 and so on.
_QUANTIZED_OP = re.compile(r"^Q[A-Z]|Integer|[Qq]uantize|NBits|Bnb4|FpQ4|Float8")
_ZERO_POINT = re.compile(r"zero|(^|[._/])zp", re.IGNORECASE)
_WIDE_INTEGERS = (TensorProto.INT32, TensorProto.UINT32)


def code_consumers(consumers: Iterable[Consumer]) -> dict[Constant, str]:
    """For each constant that is codes if its type can hold them, a node that says so."""
    return {
        constant: f"the {consumer.node.op_type} node {consumer.node.name!r}".removesuffix(" ''")
        for consumer in consumers
        for constant in _codes_of(consumer)
    }


def _codes_of(consumer: Consumer) -> Iterator[Constant]:
    op, origins = str(consumer.node.op_type), consumer.origins
    if "Dequantize" in op:
        yield from (constant for found in origins[:1] for constant in found)
    elif op in ("MatMulNBits", "MatMulNBitsBf"):
        yield from (constant for found in origins[1:2] for constant in found)
    elif op in ("Mul", "Div") and all(origins):
        # Dequantization spelled out: Cast, perhaps Sub, then Mul by a constant. Wide integers there are sizes.
        for direct, found in zip(consumer.constants, origins, strict=True):
            if direct is None:
                yield from (each for each in found if _is_matrix_of_narrow_elements(each.proto))
    elif _QUANTIZED_OP.search(op) and not op.endswith("QuantizeLinear"):
        for constant in (constant for found in origins for constant in found):
            if set(constant.proto.dims) - {1} and not _ZERO_POINT.search(constant.name):
                yield constant


def _is_matrix_of_narrow_elements(proto: TensorProto) -> bool:
    return len(proto.dims) > 1 and proto.data_type not in _WIDE_INTEGERS

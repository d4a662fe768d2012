"""The constants that a graph takes for codes, and scales or shifts before it uses them."""

import re
from collections.abc import Iterator

from onnx import TensorProto

from aiefold.weights.onnx.graph import Constant, Consumer, Graph
from aiefold.weights.onnx.nbits import MATMULS, RYZEN_AI
from aiefold.weights.schemes.names import stored_weight

# The standard's and onnxruntime's: QLinearConv, QGemm, MatMulInteger, GatherBlockQuantized, MatMulBnb4 and so on.
_QUANTIZED_OP = re.compile(r"^Q[A-Z]|Integer|[Qq]uantize|NBits|Bnb4|FpQ4|Float8")
_AMD_CODES = re.compile(r"(qweight|weight_Q\d|packed|qexperts)(\.preformat)?$")
_ZERO_POINT = re.compile(r"zero|(^|[._/])zp", re.IGNORECASE)
_WIDE_INTEGERS = (TensorProto.INT32, TensorProto.UINT32)


def signs_of_codes(graph: Graph) -> dict[Constant, str]:
    """For each constant that is codes if its type can hold them, what says so: a node, or else a name."""
    signs = {
        constant: f"beside the scales {weight.scales!r}"
        for name, constant in graph.constants.items()
        if constant.proto.dims and (weight := stored_weight(name, graph.constants))
    }
    for consumer in graph.consumers:
        sign = f"for the {consumer.node.op_type} node {consumer.node.name!r}".removesuffix(" ''")
        signs.update(dict.fromkeys(_codes_of(consumer), sign))
    return signs


def _codes_of(consumer: Consumer) -> Iterator[Constant]:
    op, origins = str(consumer.node.op_type), consumer.origins
    if consumer.node.domain == RYZEN_AI:
        yield from (each for each in consumer.constants if each and _AMD_CODES.search(each.name))
    if "Dequantize" in op:
        yield from (constant for found in origins[:1] for constant in found)
    elif op in MATMULS:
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

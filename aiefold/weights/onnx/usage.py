"""What a graph's nodes tell of its weights: their layers' names, their axes, and the rotary order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from aiefold.weights.onnx.graph import Constant, Consumer
from aiefold.weights.rotary import Attention, RotaryOrder
from aiefold.weights.source import Describe, Hints
from aiefold.weights.tensor import Tensor

_MATMULS = ("MatMul", "FusedMatMul", "Gemm", "MatMulNBits")


def weight_uses(consumers: Sequence[Consumer]) -> dict[Constant, Consumer]:
    """The first product that takes each constant as its right side, perhaps dequantized on the way."""
    dequantized = {
        node.output[0]: constants[0]
        for node, constants, *_ in consumers
        if node.op_type == "DequantizeLinear" and node.output and constants
    }
    uses: dict[Constant, Consumer] = {}
    for consumer in consumers:
        is_product = consumer.node.op_type in _MATMULS and len(consumer.constants) > 1
        if is_product and (weight := consumer.constants[1] or dequantized.get(consumer.node.input[1])):
            uses.setdefault(weight, consumer)
    return uses


def describe_as_used(describe: Describe, use: Consumer, hints: Hints) -> Tensor:
    """torch names a weight onnx::MatMul_123, and its node /layers.0/mlp/up_proj/MatMul."""
    tensor, (node, _, _, integers) = describe(hints), use
    layer = str(node.name).rpartition("/")[0].strip("/").replace("/", ".")
    inputs_first = node.op_type != "MatMulNBits" and len(tensor.shape) == 2 and not integers.get("transB")
    return replace(tensor, aliases=(f"{layer}.weight",) if layer else (), inputs_first=inputs_first)


def graph_attention(consumers: Iterable[Consumer]) -> Attention:
    """From the nodes that rotate, which must agree. A graph that spells the rotation out in other ops tells nothing."""
    flags, heads, rotated = set(), set(), set()
    for node, constants, _, integers in consumers:
        if node.op_type == "GroupQueryAttention":
            heads.add((integers.get("num_heads"), integers.get("kv_num_heads")))
        if node.op_type == "RotaryEmbedding" or integers.get("do_rotary"):
            flags.add(bool(integers.get("interleaved") or integers.get("rotary_interleaved")))
            # A table has a column for each pair of rows.
            tables = (each.proto.dims for each in constants if each and "cos_cache" in each.name)
            rotated.add(integers.get("rotary_embedding_dim") or next((2 * dims[-1] for dims in tables if dims), None))
    if len(flags) != 1:
        return Attention("unknown", "the graph's rotary nodes disagree" if flags else "the graph has no rotary node")
    query_heads, key_heads = heads.pop() if len(heads) == 1 else (None, None)
    order: RotaryOrder = "interleaved" if flags.pop() else "halves"
    rows = rotated.pop() if len(rotated) == 1 else None
    return Attention(order, "the graph's rotary nodes", "onnx", query_heads, key_heads, None, rows)

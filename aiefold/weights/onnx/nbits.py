"""MatMulNBits: what a node's attributes say of its inputs, and those inputs as one quantized tensor."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import onnx

from aiefold.weights.elements import Bytes, Shape, fields_of
from aiefold.weights.onnx.graph import Constant, Consumer
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.storage import File, refusal
from aiefold.weights.tensor import Tensor, spans_of, unsupported_quantization

RYZEN_AI = "com.ryzenai"
MATMULS = ("MatMulNBits", "MatMulNBitsBf")
_CODES = r"(qweight|weight_Q\d)(\.empty)?"
_PARTS = ("codes", "scales", "zero points")
# AMD's nodes have no g_idx, and take their NPU-packed copy after the bias.
_INPUTS = (*_PARTS, "g_idx", "bias")
_RYZEN_AI_INPUTS = (*_PARTS, "bias")


class NBitsLayout(NamedTuple):
    k: int
    n: int
    bits: int
    block_size: int
    prepacked: int

    def __str__(self) -> str:
        return f"K={self.k}, N={self.n}, bits={self.bits}, block_size={self.block_size}"

    @property
    def blocks(self) -> int:
        return -(-self.k // self.block_size)

    @property
    def is_valid(self) -> bool:
        block_is_valid = self.block_size >= 16 and self.block_size.bit_count() == 1
        return self.k > 0 and self.n > 0 and self.bits in (2, 4, 8) and block_is_valid

    def shape_of(self, holds: str, is_uint8: bool) -> Shape:
        match holds:
            case "codes":
                return self.n, self.blocks, self.block_size * self.bits // 8
            case "zero points" if is_uint8:
                # Each row is padded to a whole byte.
                return self.n, -(-self.blocks * self.bits // 8)
            case "scales" | "zero points":
                return self.n, self.blocks
        return (self.k,) if holds == "g_idx" else (self.n,)


class NBitsWeight(NamedTuple):
    """A quantized weight as one node sees it."""

    node: str
    layout: NBitsLayout
    inputs: dict[str, Constant | None]
    """By what they hold. None stands for one that the graph computes."""
    blob: Constant | None = None
    """AMD's copy for the NPU, in an order that is not public."""
    blob_bytes: range = range(0)
    """The lengths that such a copy can have."""

    @property
    def parts(self) -> dict[str, Constant | None]:
        return {holds: constant for holds, constant in self.inputs.items() if holds != "bias"}

    @property
    def origin(self) -> str:
        return f"node {self.node!r} ({self.layout})"


def weights_of(consumer: Consumer) -> Iterator[NBitsWeight]:
    node = consumer.node
    if node.op_type in MATMULS:
        yield _weight(consumer, "", 1, _RYZEN_AI_INPUTS if node.domain == RYZEN_AI else _INPUTS)
    elif node.domain == RYZEN_AI:
        # Fused nodes such as SSMLP carry gate_K, gate_N and so on. Where a projection's inputs start
        # varies between releases, so they are found by name.
        for projection in (item.name[:-2] for item in node.attribute if item.name.endswith("_K")):
            codes = re.compile(rf"(.*[./])?{re.escape(projection)}(_proj)?[./](.*[./])?{_CODES}")
            places = [place for place, name in enumerate(node.input) if codes.fullmatch(name)]
            if len(places) == 1:
                yield _weight(consumer, f"{projection}_", places[0], _PARTS)


def _weight(consumer: Consumer, prefix: str, first_input: int, roles: tuple[str, ...]) -> NBitsWeight:
    node = consumer.node
    defaults = {"K": 0, "N": 0, "bits": 4, "block_size": 0, "weight_prepacked": 0}
    layout = NBitsLayout(*(consumer.integers.get(prefix + key, default) for key, default in defaults.items()))
    inputs = zip(roles, node.input[first_input:], consumer.constants[first_input:], strict=False)
    named = {holds: found for holds, name, found in inputs if name and not name.endswith(".packed")}
    weight = NBitsWeight(node.name or node.op_type, layout, named)
    return _with_blob(weight, consumer, prefix) if node.domain == RYZEN_AI and layout.is_valid else weight


def _with_blob(weight: NBitsWeight, consumer: Consumer, prefix: str) -> NBitsWeight:
    blobs = {each.proto.name: each for each in consumer.constants if each and each.proto.name.endswith(".packed")}
    own = codes.proto.name.removesuffix(".empty") + ".packed" if (codes := weight.inputs.get("codes")) else ""
    k, n, bits, block_size, _ = weight.layout
    # A fused MLP may keep up's rows among gate's, under gate's name.
    if prefix in ("gate_", "up_") and len(blobs) == 2 and not any(re.search(r"\bup_proj\b", name) for name in blobs):
        own, n = own.replace("up_proj", "gate_proj"), 2 * n
    real_k, real_n = (
        consumer.integers.get(f"{prefix}real_{key}", side + -side % 128) for key, side in (("K", k), ("N", n))
    )
    # A group has its codes, and 2 to 4 bytes for its scale and zero point. Biases take as much as 128 more inputs.
    least, most = (block_size * bits // 8 + spare for spare in (2, 4))
    lengths = range(n * weight.layout.blocks * least, real_n * -(-(real_k + 128) // block_size) * most + 1)
    return weight._replace(blob=blobs.get(own), blob_bytes=lengths)


def agreed_weight(file: File, name: str, uses: list[NBitsWeight]) -> NBitsWeight:
    """The one meaning that every node gives to the codes `name`."""
    weight = uses[0]
    for other in uses[1:]:
        if (other.layout, other.parts) != (weight.layout, weight.parts):
            detail = "" if other.layout != weight.layout else ", with other scales or zero points"
            raise refusal(file, f"sources disagree on {name!r}: {weight.origin} and {other.origin}{detail}")
    return weight


def refuse_unsupported(file: File, name: str, weight: NBitsWeight) -> None:
    zero_points = weight.inputs.get("zero points")
    if not weight.layout.is_valid:
        reason = "needs K and N above 0, bits of 2, 4 or 8, and a block_size that is a power of two from 16"
    elif weight.layout.prepacked:
        reason = "has it prepacked for one GPU"
    elif "g_idx" in weight.inputs:
        reason = "reorders its groups with g_idx"
    elif "scales" not in weight.inputs or None in weight.parts.values():
        reason = "has no constant scales or zero points"
    elif zero_points and zero_points.proto.data_type != onnx.TensorProto.UINT8:
        reason = "has zero points that are not packed uint8"
    else:
        return
    raise unsupported_quantization(f"{name!r} cannot be dequantized: {weight.origin} {reason}", file.name)


def quantized_tensor(file: File, name: str, weight: NBitsWeight, parts: dict[str, Tensor]) -> Tensor:
    """`parts` have the element counts that the node's layout gives them."""
    k, n, bits, block_size, _ = layout = weight.layout
    codes, scales = parts["codes"], parts["scales"]
    if codes.dtype != "uint8" or scales.dtype not in ("float32", "float16", "bfloat16"):
        raise refusal(file, f"{name!r} needs uint8 codes and float scales, not {codes.dtype} and {scales.dtype}")

    def unpacked(part: Tensor, columns: int) -> Bytes:
        return fields_of(part.read().reshape(n, -1), bits, columns)

    def load() -> QuantizedTensor:
        if "zero points" in parts:
            zero_points = unpacked(parts["zero points"], layout.blocks)
        else:
            zero_points = np.full((n, layout.blocks), 1 << (bits - 1), np.uint8)
        return QuantizedTensor(unpacked(codes, k), scales.read().reshape(n, -1), zero_points, block_size, bits)

    dtype = f"MatMulNBits {bits}-bit/{block_size}"
    return Tensor(name, dtype, (n, k), weight.origin, spans_of(parts), load, has_codes=True)

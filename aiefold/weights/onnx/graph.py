"""The constants of a graph and its subgraphs, and the nodes that consume them."""

import hashlib
from collections import ChainMap, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import onnx

from aiefold.weights.onnx.outline import inline_place
from aiefold.weights.storage import File, refusal

# onnx keeps tensors under 1 KiB inline even when it saves the rest as external data.
_COMPARED_BYTES = 4096
# These hand on the elements of their first input, and Concat those of all.
_CARRIERS = frozenset(
    {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad"}
    | {"Reshape", "Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze"}
)


@dataclass(eq=False)
class Constant:
    name: str
    scope: str
    """The path of its subgraph, such as "If_0/then_branch/"."""
    proto: onnx.TensorProto
    kind: str
    """One of "initializer", "sparse" and "node"."""


class Consumer(NamedTuple):
    node: onnx.NodeProto
    constants: list[Constant | None]
    """One for each input; None where the input is absent or computed."""
    origins: list[frozenset[Constant]]
    """For each input, the constants whose elements it has, perhaps picked, rearranged, cast or shifted."""
    integers: dict[str, int]
    """The attributes that are one integer."""


class Graph:
    def __init__(self, file: File, graph: onnx.GraphProto) -> None:
        self._file = file
        self._copies: defaultdict[str, list[Constant]] = defaultdict(list)
        self._distinct: dict[tuple[str, bytes], Constant] = {}
        self.consumers: list[Consumer] = []
        self._walk(graph, "", ChainMap(), ChainMap())
        self.constants: dict[str, Constant] = {}
        for name, copies in self._copies.items():
            for constant in copies:
                # Subgraphs may give one name to different tensors; then the name alone would be a guess.
                constant.name = name if len(copies) == 1 else constant.scope + name
                if self.constants.setdefault(constant.name, constant) is not constant:
                    raise refusal(file, f"two different tensors are named {constant.name!r}")

    def _walk(
        self,
        graph: onnx.GraphProto,
        scope: str,
        outer: ChainMap[str, Constant | None],
        outer_origins: ChainMap[str, frozenset[Constant]],
    ) -> None:
        visible = outer.new_child({value.name: None for value in graph.input})
        for tensor in graph.initializer:
            visible[tensor.name] = self._add(tensor.name, scope, tensor, "initializer")
        for sparse in graph.sparse_initializer:
            visible[sparse.values.name] = self._add(sparse.values.name, scope, sparse.values, "sparse")
        for node in graph.node:
            visible.update(dict.fromkeys(node.output))
            if node.op_type == "Constant" and node.output:
                for attribute in node.attribute:
                    if attribute.name == "value":
                        visible[node.output[0]] = self._add(node.output[0], scope, attribute.t, "node")
        carried = outer_origins.new_child(dict.fromkeys(visible.maps[0], frozenset()))
        for place, node in enumerate(graph.node):
            constants = [_look_up(visible, self._text(name)) for name in node.input]
            origins = [
                frozenset([constant]) if constant else carried.get(name, frozenset())
                for name, constant in zip(node.input, constants, strict=True)
            ]
            integers = {item.name: item.i for item in node.attribute if item.type == onnx.AttributeProto.INT}
            self.consumers.append(Consumer(node, constants, origins, integers))
            if node.op_type in _CARRIERS:
                handed_on = origins if node.op_type == "Concat" else origins[:1]
                carried.update(dict.fromkeys(node.output, frozenset().union(*handed_on)))
            for attribute in node.attribute:
                label = self._text(node.name) or f"{self._text(node.op_type)}_{place}"
                path = f"{scope}{label}/{self._text(attribute.name)}"
                if attribute.HasField("g"):
                    self._walk(attribute.g, f"{path}/", visible, carried)
                for index, subgraph in enumerate(attribute.graphs):
                    self._walk(subgraph, f"{path}_{index}/", visible, carried)

    def _add(self, name: str, scope: str, proto: onnx.TensorProto, kind: str) -> Constant:
        """The branches of an If often repeat a reference or a small inline tensor: that is one tensor."""
        key = (self._text(name), self._identity(proto))
        if key not in self._distinct:
            self._distinct[key] = Constant(name, scope, proto, kind)
            self._copies[name].append(self._distinct[key])
        return self._distinct[key]

    def _identity(self, proto: onnx.TensorProto) -> bytes:
        start, length = inline_place(proto)
        if not 0 < length <= _COMPARED_BYTES:
            return b"place" + bytes(proto.SerializeToString())
        whole = onnx.TensorProto()
        whole.CopyFrom(proto)
        whole.raw_data = self._file.read(start, length).tobytes()
        return b"content" + hashlib.sha256(whole.SerializeToString()).digest()

    def _text(self, name: str | bytes) -> str:
        # protobuf hands over a string that is not UTF-8 as bytes.
        if isinstance(name, bytes):
            raise refusal(self._file, f"damaged: the name {name[:200]!r} is not UTF-8 text")
        return name


def _look_up(visible: ChainMap[str, Constant | None], name: str) -> Constant | None:
    if not name:
        return None
    # Ryzen AI packs may spell an input with slashes where its initializer has dots.
    return visible.get(name if name in visible else name.strip("/").replace("/", "."))

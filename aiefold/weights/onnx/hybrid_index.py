"""MODEL.pb.bin of a Ryzen AI hybrid pack: where in MODEL.bin the data of each placeholder lies."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from aiefold.weights.elements import Shape
from aiefold.weights.json_objects import member, read_config
from aiefold.weights.onnx.external_data import ExternalData, FileExtent
from aiefold.weights.onnx.graph import Constant, Consumer
from aiefold.weights.onnx.nbits import RYZEN_AI
from aiefold.weights.storage import MAX_HEADER_BYTES, LocalFile, LocalFolder, refusal, refuse_overlap, stays_inside

# The fields that are read, by number. A protobuf map is stored as a list of entries.
_MESSAGES = {
    "Tensor": {1: "uint64 offset", 2: "uint64 size", 3: "repeated int64 shape", 4: "int32 data_type"},
    "Operator": {1: "string op_type", 2: "repeated Tensor data"},
    "Entry": {1: "string node", 2: "Operator operator"},
    "ExternalData": {1: "string filename", 2: "bool npu", 3: "bool gpu", 4: "bool embedding", 5: "bool qmoe"},
    "Header": {1: "repeated Entry operators", 4: "ExternalData external_data"},
}
# The most that AMD's writer pads a tensor by.
_ALIGNMENT_BYTES = 2**16


class IndexEntry(NamedTuple):
    offset: int
    size: int
    shape: Shape
    data_type: int


class HybridIndex:
    """Entries have no names: they follow those inputs of their node that were moved out of the model."""

    def __init__(self, file: LocalFile, consumers: Iterable[Consumer], external: ExternalData) -> None:
        self.file = file
        self._external = external
        self._header = _read_header(file)
        self._entries: dict[Constant, list[IndexEntry]] = {}
        self._faults: dict[Constant, str] = {}
        self._data: LocalFile | None = None
        operators = {each.node: each.operator for each in self._header.operators}
        for node, constants, *_ in consumers:
            if node.domain != RYZEN_AI or (operator := operators.get(node.name)) is None:
                continue
            moved = [each for each in constants if each and self._was_moved(each.proto.name, node.op_type)]
            if (operator.op_type, len(operator.data)) != (node.op_type, len(moved)):
                fault = (
                    f"sources disagree on node {node.name!r}: it is a {node.op_type} with {len(moved)} moved inputs "
                    f"in the graph, and a {operator.op_type} with {len(operator.data)} here"
                )
                self._faults |= dict.fromkeys(moved, fault)
                continue
            for constant, each in zip(moved, operator.data, strict=True):
                entry = IndexEntry(each.offset, each.size, tuple(each.shape), each.data_type)
                self._entries.setdefault(constant, []).append(entry)

    def entry(self, constant: Constant) -> IndexEntry | None:
        if constant not in self._entries:
            if constant in self._faults:
                raise refusal(self.file, self._faults[constant])
            return None
        # Each node that takes a tensor has its own copy.
        entry, *copies = self._entries[constant]
        if any(copy._replace(offset=entry.offset) != entry for copy in copies):
            raise refusal(self.file, f"the nodes that take {constant.name!r} give it different shapes or types")
        if entry.data_type != constant.proto.data_type:
            types = f"{constant.proto.data_type} in the graph, {entry.data_type} here"
            raise refusal(self.file, f"sources disagree on the data_type of {constant.name!r}: {types}")
        return entry if entry.size else None

    def extent(self, entry: IndexEntry) -> FileExtent:
        self._data = self._data or self._checked_data_file()
        return FileExtent(self._data, entry.offset, entry.size)

    def _checked_data_file(self) -> LocalFile:
        """That the entries fill the file is the only sign that the two belong together."""
        data = self._external.file(self.file.path.name, self._header.external_data.filename)
        spans = {
            (tensor.offset, tensor.offset + tensor.size): f"input {place} of {each.node}"
            for each in self._header.operators
            for place, tensor in enumerate(each.operator.data)
        }
        refuse_overlap(self.file, ((*span, name) for span, name in spans.items()))
        end = max(end for _, end in spans)
        if not 0 <= data.size - end < _ALIGNMENT_BYTES:
            raise refusal(data, f"{self.file.path.name} accounts for {end:,} bytes, but the file has {data.size:,}")
        return data

    def _was_moved(self, name: str, op_type: str) -> bool:
        kept = self._header.external_data
        if name.endswith(".packed"):
            return bool(kept.npu)
        if "MatMulNBits" in name:
            return bool(kept.gpu)
        if op_type == "LUT":
            return kept.embedding and name.endswith("embed_tokens.weight")
        return kept.qmoe and op_type.startswith("QMoE") and name.endswith(".packed.qexperts")


def find_index(model: LocalFile) -> LocalFile | None:
    """It is named after the model, unless genai_config.json names it."""
    folder = LocalFolder(model.path.parent)
    if index := folder.find(f"{model.path.stem}.pb.bin"):
        return index
    decoder = member((config := folder.find("genai_config.json")) and read_config(config), "model.decoder")
    providers = member(decoder, "session_options.provider_options")
    if member(decoder, "filename") in (None, model.path.name) and isinstance(providers, list):
        for name in (member(provider, "RyzenAI.external_data_file") for provider in providers):
            if isinstance(name, str) and stays_inside(name):
                return folder.find(name)
    return None


def _read_header(file: LocalFile) -> Any:
    if file.size > MAX_HEADER_BYTES:
        raise refusal(file, f"the index has {file.size:,} bytes, over the limit of {MAX_HEADER_BYTES:,}")
    header = _header_type()()
    try:
        header.ParseFromString(file.read(0, file.size).tobytes())
    except (DecodeError, UnicodeDecodeError):
        raise refusal(file, "not the index of a Ryzen AI pack, or damaged: it is no such protobuf") from None
    return header


@cache
def _header_type() -> Callable[[], Any]:
    schema = descriptor_pb2.FileDescriptorProto(name="hybrid_index.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for number, declaration in fields.items():
            *repeated, kind, name = declaration.split()
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(
                name=name, number=number, label=f"LABEL_{'REPEATED' if repeated else 'OPTIONAL'}", **typed
            )
    header: Callable[[], Any] = message_factory.GetMessages([schema])["Header"]
    return header

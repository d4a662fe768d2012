"""An ONNX model as a tensor source: each constant's bytes, and the shape that they can be shown to have."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial

import onnx
from onnx import TensorProto

from aiefold.errors import AiefoldError
from aiefold.weights.elements import DType, Shape, can_hold_codes, element_bits, is_numeric, is_shape, stored_bytes
from aiefold.weights.model_sizes import ModelSizes, read_sizes
from aiefold.weights.onnx.dequantize_linear import dequantizations, dequantized_tensor
from aiefold.weights.onnx.external_data import ExternalData, FileExtent
from aiefold.weights.onnx.graph import Constant, Graph
from aiefold.weights.onnx.hybrid_index import HybridIndex, IndexEntry, find_index
from aiefold.weights.onnx.length_rule import (
    DeclaredSizes,
    UndecidedShapeError,
    count_elements,
    shape_from_length,
    shape_from_other_sides,
    shape_of_projection,
)
from aiefold.weights.onnx.nbits import NBitsWeight, agreed_weight, quantized_tensor, refuse_unsupported, weights_of
from aiefold.weights.onnx.outline import inline_place, read_outline
from aiefold.weights.onnx.quantized_ops import signs_of_codes
from aiefold.weights.onnx.usage import describe_as_used, graph_attention, weight_uses
from aiefold.weights.source import Describe, Hints, TensorSource
from aiefold.weights.storage import LocalFile, LocalFolder, refusal, refuse_overlap
from aiefold.weights.tensor import Tensor, UnavailableTensorError, plain_tensor, unsupported_quantization

_NUMBER_LISTS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data", "string_data")


def open_onnx(file: LocalFile, sizes: Sequence[int] | None, raw: bool) -> TensorSource:
    model = _OnnxFile(file, sizes)
    describers = {name: partial(model.stored, constant) for name, constant in model.constants.items()}
    if raw:
        return model.source(describers)
    for codes in model.signs_of_codes:
        describers[codes.name] = partial(model.unless_codes, codes)
    parts: set[str] = set()
    for codes, nodes in model.dequantizations.items():
        describers[codes.name] = partial(model.dequantized, codes)
        parts.update(part.name for node in nodes for part in (node.scales, node.zero_points) if part)
    for codes, uses in model.weights.items():
        describers[codes.name] = partial(model.quantized, codes)
        parts.update(part.name for use in uses for part in (*use.parts.values(), use.blob) if part)
    return model.source(describers, parts - {codes.name for codes in (*model.weights, *model.dequantizations)})


class _OnnxFile:
    def __init__(self, file: LocalFile, sizes: Sequence[int] | None) -> None:
        self._file = file
        self._sizes = sizes
        self._external = ExternalData(file)
        graph = Graph(file, read_outline(file))
        self.constants = graph.constants
        self._consumers = graph.consumers
        self.signs_of_codes = signs_of_codes(graph)
        self.dequantizations = dequantizations(graph.consumers)
        self.weights: defaultdict[Constant, list[NBitsWeight]] = defaultdict(list)
        self._roles: defaultdict[Constant, list[tuple[str, NBitsWeight]]] = defaultdict(list)
        for weight in (weight for consumer in graph.consumers for weight in weights_of(consumer)):
            if codes := weight.inputs.get("codes"):
                self.weights[codes].append(weight)
            if weight.layout.is_valid and not weight.layout.prepacked:
                for holds, constant in weight.inputs.items():
                    if constant:
                        self._roles[constant].append((holds, weight))
        self._refuse_overlaps()

    def source(self, describers: Mapping[str, Describe], parts: Collection[str] = ()) -> TensorSource:
        uses = weight_uses(self._consumers).items()
        used = {weight.name: partial(describe_as_used, describers[weight.name], use) for weight, use in uses}
        source = TensorSource(self._file.name, {**describers, **used}, parts)
        return source.with_attention(partial(graph_attention, self._consumers))

    def quantized(self, codes: Constant, _: Hints) -> Tensor:
        if _is_placeholder(codes) and self._index_entry(codes) is None:
            raise self._only_for_the_npu(codes) or self._placeholder(codes)
        weight = agreed_weight(self._file, codes.name, self.weights[codes])
        refuse_unsupported(self._file, codes.name, weight)
        parts = {holds: self.stored(part, Hints()) for holds, part in weight.parts.items() if part}
        return quantized_tensor(self._file, codes.name, weight, parts)

    def dequantized(self, codes: Constant, hints: Hints) -> Tensor:
        nodes = self.dequantizations[codes]
        return dequantized_tensor(self._file, self.stored(codes, hints), nodes, lambda part: self.stored(part, Hints()))

    def unless_codes(self, constant: Constant, hints: Hints) -> Tensor:
        tensor = self.stored(constant, hints)
        if can_hold_codes(tensor.dtype):
            raise unsupported_quantization(
                f"{constant.name!r} is quantized: it holds {tensor.dtype} codes {self.signs_of_codes[constant]}, "
                "and aiefold cannot tell how they are scaled",
                self._file.name,
            )
        return tensor

    def stored(self, constant: Constant, hints: Hints) -> Tensor:
        name, proto = constant.name, constant.proto
        dims = tuple(proto.dims)
        if not is_shape(dims):
            raise refusal(self._file, f"{name!r} has the invalid dims {list(dims[:40])}")
        if constant.kind == "sparse" or proto.HasField("segment"):
            raise self._unavailable("unsupported type", f"{name!r} is stored sparsely or in segments")
        if _is_placeholder(constant):
            return self._indexed(constant)
        extent = self._extent(constant)
        dtype = self._dtype(constant, extent)
        # Cleared dims spell a scalar, so only the length tells the two apart.
        is_zeroed = extent is not None and (0 in dims or (not dims and extent.length != dtype.itemsize))
        shape, origin = self._claimed_shape(constant, is_zeroed, hints.shape)
        if extent is None:
            return self._from_number_list(constant, dtype)
        if shape is None:
            shape, origin = self._shape_by_length(constant, extent.length, dtype)
        if is_zeroed and not _fits_zeroed_dims(shape, dims):
            raise self._disagreement(name, (shape, origin), (dims, "what is left of its dims"))
        if (needed := stored_bytes(dtype, shape)) != extent.length:
            raise refusal(
                self._file,
                f"sources disagree on {name!r}: {dtype} {list(shape)} from {origin} takes {needed} bytes, "
                f"but its length is {extent.length}",
            )
        return plain_tensor(name, dtype, shape, origin, extent.file, 0, extent.start)

    def _claimed_shape(self, constant: Constant, is_zeroed: bool, given: Shape | None) -> tuple[Shape | None, str]:
        """The shape that the dims, the consuming nodes and the user state, if they state one and agree."""
        dims = tuple(constant.proto.dims)
        if not is_zeroed:
            claim = dims, "its dims"
        elif by_nodes := self._shapes_by_nodes(constant):
            shape, origin = by_nodes[0]
            fitting = (form for form in _flattenings(shape) if _fits_zeroed_dims(form, dims))
            claim = next(fitting, shape), origin
        else:
            return given, "--shape"
        self._check_against_nodes(constant, claim)
        return claim

    def _shapes_by_nodes(self, constant: Constant) -> list[tuple[Shape, str]]:
        is_uint8 = constant.proto.data_type == TensorProto.UINT8
        return [(use.layout.shape_of(holds, is_uint8), use.origin) for holds, use in self._roles[constant]]

    def _check_against_nodes(self, constant: Constant, claim: tuple[Shape, str]) -> None:
        for shape, origin in self._shapes_by_nodes(constant):
            if claim[0] not in _flattenings(shape):
                raise self._disagreement(constant.name, claim, (shape, origin))

    def _shape_by_length(self, constant: Constant, length: int, dtype: DType) -> tuple[Shape, str]:
        dims, bits = tuple(constant.proto.dims), element_bits(dtype)
        try:
            elements = count_elements(length, bits)
            # The last byte of a packed type may be only partly used.
            if bits >= 8 and (shape := shape_from_other_sides(dims, elements)):
                return shape, "its length and what is left of its dims"
            may_be_packed = bits < 8 or dtype.name == "uint8"
            if not may_be_packed and (
                shape := shape_of_projection(constant, elements, self._consumers, self._model_sizes)
            ):
                return shape, "its length, the declared sizes and its node"
            declared = DeclaredSizes.of(self._model_sizes) if self._sizes is None else DeclaredSizes(self._sizes)
            shape = shape_from_length(constant.name, elements, declared, may_be_packed=may_be_packed)
            if not _fits_zeroed_dims(shape, dims):
                raise UndecidedShapeError(f"the declared sizes give {list(shape)}, but its dims are {list(dims)}")
        except UndecidedShapeError as reason:
            raise self._unavailable(
                "shape unknown",
                f"{constant.name!r} has zeroed dims and a length of {length} bytes, and {reason}; "
                "give its shape with --shape, or the model's sizes with --sizes",
            ) from None
        caveat = "; a length cannot tell the order of the axes" if len(shape) > 1 else ""
        return shape, f"the length rule (declared size {shape[0]}{caveat})"

    @cached_property
    def _model_sizes(self) -> ModelSizes:
        return read_sizes(LocalFolder(self._file.path.parent)) if self._sizes is None else ModelSizes()

    def _extent(self, constant: Constant) -> FileExtent | None:
        proto = constant.proto
        if _is_external(proto):
            return self._external.extent(constant.name, proto)
        return FileExtent(self._file, *inline_place(proto)) if proto.raw_data else None

    def _dtype(self, constant: Constant, extent: FileExtent | None) -> DType:
        code = constant.proto.data_type
        with suppress(KeyError):
            dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
            if is_numeric(dtype) and not dtype.name.startswith("float6_"):
                return dtype
        kind = TensorProto.DataType.Name(code) if code in TensorProto.DataType.values() else code
        has_no_size = code in (TensorProto.UNDEFINED, TensorProto.STRING)
        reason = "whose element size is zero" if has_no_size else "which is not supported"
        length = f"a length of {extent.length} bytes and " if extent else ""
        raise self._unavailable("unsupported type", f"{constant.name!r} has {length}the type {kind}, {reason}")

    def _from_number_list(self, constant: Constant, dtype: DType) -> Tensor:
        dims = tuple(constant.proto.dims)
        numbers = sum(len(getattr(constant.proto, field)) for field in _NUMBER_LISTS)
        # A number holds a value, a byte of packed values, or half of a complex value.
        needed = stored_bytes(dtype, dims) // dtype.itemsize * (2 if dtype.kind == "c" else 1)
        own = len(getattr(constant.proto, onnx.helper.tensor_dtype_to_field(constant.proto.data_type)))
        if not own == numbers == needed:
            raise refusal(
                self._file,
                f"{constant.name!r} is {dtype} {list(dims)}, which takes {needed} numbers; it has {own}",
            )
        proto = TensorProto()
        proto.CopyFrom(constant.proto)
        proto.ClearField("raw_data")
        return Tensor(constant.name, dtype.name, dims, "its dims", (), lambda: onnx.numpy_helper.to_array(proto))

    @cached_property
    def _index(self) -> HybridIndex | None:
        file = find_index(self._file)
        return HybridIndex(file, self._consumers, self._external) if file else None

    def _index_entry(self, constant: Constant) -> IndexEntry | None:
        with _listed_as("index does not fit"):
            return self._index.entry(constant) if self._index else None

    def _indexed(self, constant: Constant) -> Tensor:
        """A placeholder's data. Its shape must be borne out by its size, and by the attributes of its nodes."""
        if (entry := self._index_entry(constant)) is None or self._index is None:
            raise self._placeholder(constant)
        dtype, claim = self._dtype(constant, None), (entry.shape, self._index.file.path.name)
        with _listed_as("index does not fit"):
            if not is_shape(entry.shape) or stored_bytes(dtype, entry.shape) != entry.size:
                stated = f"{dtype} {list(entry.shape[:40])} and {entry.size:,} bytes"
                raise refusal(self._index.file, f"sources disagree on {constant.name!r}: it is given {stated}")
            self._check_against_nodes(constant, claim)
            extent = self._index.extent(entry)
        return plain_tensor(constant.name, dtype, *claim, extent.file, 0, extent.start)

    def _only_for_the_npu(self, codes: Constant) -> UnavailableTensorError | None:
        """The refusal of a weight that has only AMD's packed copy, with its shape if that copy's length fits it."""
        weight = next((use for use in self.weights[codes] if use.blob), None)
        if weight is None or (blob := weight.blob) is None:
            return None
        entry, extent = (self._index_entry(blob), None) if _is_placeholder(blob) else (None, self._extent(blob))
        if not (length := entry.size if entry else extent.length if extent else 0):
            return None
        shape, fits = (weight.layout.n, weight.layout.k), length in weight.blob_bytes
        message = (
            f"{codes.name!r} is {list(shape)} by {weight.origin}, and the {length:,} bytes of {blob.name!r} "
            f"{'agree' if fits else 'do not confirm that'}. The pack has it only in that form, AMD's for the NPU, "
            "whose byte order is not public; --raw reads those bytes"
        )
        return UnavailableTensorError("packed for the NPU", message, self._file.name, shape if fits else None)

    def _placeholder(self, constant: Constant) -> UnavailableTensorError:
        stem = self._file.path.stem
        return self._unavailable(
            "placeholder",
            f"{constant.name!r} is a placeholder, with dims {list(constant.proto.dims)} and no data. Ryzen AI "
            f"hybrid packs keep such weights in {stem}.bin, indexed by {stem}.pb.bin, which "
            f"{'does not list it' if self._index else 'is missing'}; NPU-only packs keep them in *.packed "
            "initializers or dd_metastate_*.fconst files, which aiefold does not decode",
        )

    def _refuse_overlaps(self) -> None:
        # Tied weights share a whole span, which is sound; a part of one is not.
        names: defaultdict[LocalFile, dict[tuple[int, int], str]] = defaultdict(dict)
        for constant in self.constants.values():
            # A bad reference is reported when its tensor is asked for.
            with suppress(AiefoldError):
                if extent := self._extent(constant):
                    names[extent.file][extent.start, extent.start + extent.length] = constant.name
        for file, spans in names.items():
            refuse_overlap(file, ((*span, name) for span, name in spans.items()))

    def _unavailable(self, summary: str, message: str) -> UnavailableTensorError:
        return UnavailableTensorError(summary, message, self._file.name)

    def _disagreement(self, name: str, *claims: tuple[Shape, str]) -> AiefoldError:
        stated = ", ".join(f"{list(shape)} from {origin}" for shape, origin in claims)
        return refusal(self._file, f"sources disagree on the shape of {name!r}: {stated}")


@contextmanager
def _listed_as(summary: str) -> Iterator[None]:
    """No real index has been tried, so one that we misread must not hide the tensors that need none."""
    try:
        yield
    except AiefoldError as error:
        raise UnavailableTensorError(summary, error.message, error.position.file if error.position else "") from None


def _is_placeholder(constant: Constant) -> bool:
    return constant.kind == "initializer" and set(constant.proto.dims) == {0} and not _has_data(constant.proto)


def _has_inline_data(proto: TensorProto) -> bool:
    return bool(proto.raw_data) or any(getattr(proto, field) for field in _NUMBER_LISTS)


def _is_external(proto: TensorProto) -> bool:
    is_marked = proto.data_location == TensorProto.EXTERNAL
    return is_marked or (bool(proto.external_data) and not _has_inline_data(proto))


def _has_data(proto: TensorProto) -> bool:
    return _has_inline_data(proto) or bool(proto.external_data)


def _flattenings(shape: Shape) -> list[Shape]:
    """The shape with ever more of its last axes merged; exporters write each of these."""
    return [(*shape[:axis], math.prod(shape[axis:])) for axis in reversed(range(len(shape)))]


def _fits_zeroed_dims(shape: Shape, dims: Shape) -> bool:
    """[] and [0] say nothing; longer dims still give the rank and any side that is not zero."""
    if len(dims) < 2:
        return True
    return len(dims) == len(shape) and all(dim in (0, side) for dim, side in zip(dims, shape, strict=True))

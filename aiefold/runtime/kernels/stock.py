"""Models of the kernels in mlir-aie's aie_kernels, and the signatures that each stands for."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from aiefold.access import Device
from aiefold.errors import AiefoldError
from aiefold.model.core_code import DTYPES, Signature, ValueType
from aiefold.runtime.kernels.matmul_builds import MatmulBuild, MatmulKernel
from aiefold.runtime.kernels.products import matmul, matmul_by_bfp16, matmul_sides, matvec_scalar, matvec_vectorized
from aiefold.runtime.kernels.rounding import floor_to_bfloat16
from aiefold.weights.elements import Array


class Model(NamedTuple):
    function: Callable[..., object]
    #: One line, with what the model assumes of how the kernel was built.
    description: str


class SignatureError(Exception):
    """A kernel has a stock name but another signature. The message says what the stock one takes."""


_Arguments = tuple[ValueType, ...]

_MATMUL_TYPES = "i8_i8|i8_i16|i8_i32|i16_i16|i16_i32|bf16_bf16|bf16_f32"
_VECTOR_BYTES = 64
#: The element-wise kernels have their length compiled in.
_ELEMENTWISE_LENGTH = 1024


def stock_model(signature: Signature, device: Device) -> Model | MatmulKernel | None:
    """None if no stock kernel has this name. Raises SignatureError if one has, with another signature.

    A matmul has no model until its build is known.
    """
    for pattern, choose in _STOCK:
        if match := re.fullmatch(pattern, signature.name):
            _require(not signature.results, "returns nothing")
            return choose(signature.arguments, device, *match.groups())
    return None


def _require(fits: bool, stock_kernel_does: str) -> None:
    if not fits:
        raise SignatureError(stock_kernel_does)


def _require_types(arguments: _Arguments, *wanted: str) -> None:
    """A memref is written "int16[]", and may have any static shape."""
    found = [
        value.dtype + {"scalar": "", "memref": "[]"}.get(value.kind, "?") + "?" * (-1 in value.shape)
        for value in arguments
    ]
    _require(found == list(wanted), f"takes ({', '.join(wanted)})")


def _sizes(arguments: _Arguments) -> list[int]:
    return [math.prod(value.shape) for value in arguments]


def _choose_zero(arguments: _Arguments, device: Device, element: str) -> Model:
    _require_types(arguments, f"{DTYPES[element]}[]")
    return Model(_zero, "stock zero, of the whole buffer")


def _zero(c: Array) -> None:
    c.fill(0)


def _choose_matmul(arguments: _Arguments, device: Device, scalar: str | None, types: str) -> MatmulKernel:
    source, result = types.split("_")
    _require_types(arguments, *(f"{DTYPES[element]}[]" for element in (source, source, result)))
    sides = matmul_sides(*_sizes(arguments))
    m, k, n = sides or (0, 0, 0)
    shapes = zip(arguments, ((m, k), (k, n), (m, n)), strict=True)
    is_product = sides is not None and all(len(value.shape) == 1 or value.shape == shape for value, shape in shapes)
    _require(is_product, "takes A[m, k], B[k, n] and C[m, n]")
    kernel = MatmulKernel(
        source=DTYPES[source], result=DTYPES[result], sides=(m, k, n), is_scalar=bool(scalar), device=device
    )
    _require_whole_tiles(kernel, MatmulBuild())
    return kernel


def _require_whole_tiles(kernel: MatmulKernel, build: MatmulBuild) -> None:
    multiples = kernel.preset(build).multiples
    _require(kernel.compiles(build), f"needs m, k and n to be multiples of {multiples} on {kernel.device.name}")


def matmul_model(kernel: MatmulKernel, build: MatmulBuild) -> Model:
    """Raises SignatureError if the kernel does not compile that way."""
    _require_whole_tiles(kernel, build)
    tile, is_emulated = kernel.preset(build).micro_tile, build.through_bfp16 and kernel.can_emulate
    b_order, c_order = (("row", "column")[each] + "-major" for each in (build.b_column_major, build.c_column_major))
    facts = [f"B and C {b_order}" if b_order == c_order else f"B {b_order}, C {c_order}"]
    if kernel.is_scalar:
        facts = ["stock scalar matmul", *facts] + ["each step rounded down"] * (kernel.source == "bfloat16")
    else:
        facts = [f"stock matmul, micro-tiles {'x'.join(map(str, tile))}", *facts]
        if kernel.can_emulate:
            facts.append(f"{'' if is_emulated else 'not '}emulated through bfp16")
        if kernel.result == "bfloat16":
            facts.append("rounded to nearest" if is_emulated else "rounded down")
    function = matmul(
        None if kernel.is_scalar else tile,
        b_column_major=build.b_column_major,
        c_column_major=build.c_column_major,
        through_bfp16=is_emulated,
    )
    return Model(function, ", ".join(facts))


def _choose_matmul_by_bfp16(arguments: _Arguments, device: Device) -> Model:
    _require_types(arguments, "bfloat16[]", "V9[]", "bfloat16[]")
    a_size, blocks, c_size = _sizes(arguments)
    m, k, n = matmul_sides(a_size, 8 * blocks, c_size) or (0, 0, 0)
    # The asymmetric-buffering kernel has this name too, and an A of fewer rows than C.
    is_product = m > 0 and arguments[0].shape in ((m, k), (a_size,)) and arguments[2].shape in ((m, n), (c_size,))
    _require(is_product, "takes A[m, k], the blocks of B[k, n] and C[m, n]")
    _require(not (m % 16 or k % 8 or n % 16), "needs m, k and n to be multiples of (16, 8, 16)")
    return Model(matmul_by_bfp16, "stock matmul by bfp16, micro-tiles 8x8x8, B not paired, A and C rounded down")


def _choose_matvec(arguments: _Arguments, device: Device, kind: str) -> Model:
    _require_types(arguments, "int16[]", "int16[]", "int32[]")
    _, k, m = _sizes(arguments)
    _require(arguments[0].shape in ((m, k), (m * k,)), "takes A[m, k], b[k] and c[m]")
    if kind == "scalar":
        return Model(matvec_scalar, "stock scalar matvec, A row-major")
    _require(m % 16 == 0 and k % 8 == 0, "needs m to be a multiple of 16, and k of 8")
    return Model(matvec_vectorized, "stock matvec, A stored [k/2][m][2]")


def _choose_pass_through(arguments: _Arguments, device: Device, extent: str) -> Model:
    element = arguments[0].dtype if arguments else ""
    bits = arguments[0].element_bits if arguments else 0
    _require(bits in (8, 16, 32), "copies elements of 8, 16 or 32 bits")
    _require_types(arguments, f"{element}[]", f"{element}[]", *["int32"] * (1 if extent == "Line" else 2))
    return Model(_pass_through, f"stock pass-through, built with BIT_WIDTH={bits}")


def _pass_through(source: Array, target: Array, *sides: int) -> None:
    lanes = _VECTOR_BYTES // source.itemsize
    count = -(-math.prod(sides) // lanes) * lanes
    _store(target, _first(count, f"pass-through, which copies whole {_VECTOR_BYTES}-byte vectors,", source, target))


def _choose_scale(arguments: _Arguments, device: Device, kind: str) -> Model:
    bits = 16 if arguments and arguments[0].dtype == "int16" else 32
    _require_types(arguments, f"int{bits}[]", f"int{bits}[]", "int32[]", "int32")
    lanes = 1 if kind == "scalar" else 8 * _VECTOR_BYTES // bits
    return Model(partial(_scale, lanes), f"stock scale, built with BIT_WIDTH={bits}")


def _scale(lanes: int, source: Array, target: Array, factor: Array, count: int) -> None:
    # The vector kernel leaves out a last, partial vector.
    values = _first(count // lanes * lanes, "scale", source, target)
    _store(target, values * factor.reshape(-1)[:1].astype(source.dtype))


def _first(count: int, kernel: str, source: Array, target: Array) -> Array:
    if count > (room := min(source.size, target.size)):
        raise AiefoldError(f"the stock {kernel} would touch {count} elements of a buffer that has {room}")
    return source.reshape(-1)[: max(count, 0)]


def _store(target: Array, values: Array) -> None:
    if values.size == target.size:
        target[...] = values.reshape(target.shape)
    else:
        target.flat[: values.size] = values


def _require_elementwise(arguments: _Arguments, count: int) -> None:
    _require_types(arguments, *["bfloat16[]"] * count)
    _require(set(_sizes(arguments)) == {_ELEMENTWISE_LENGTH}, f"works on exactly {_ELEMENTWISE_LENGTH} elements")


def _choose_binary(arguments: _Arguments, device: Device, operation: str) -> Model:
    _require_elementwise(arguments, 3)
    function = partial(_binary, np.add if operation == "add" else np.multiply)
    return Model(function, f"stock element-wise {operation}, rounded down")


def _binary(operation: np.ufunc, a: Array, b: Array, c: Array) -> None:
    with np.errstate(all="ignore"):
        wide = operation(a.reshape(-1).astype(np.float32), b.reshape(-1).astype(np.float32))
        _store(c, floor_to_bfloat16(wide))


def _choose_relu(arguments: _Arguments, device: Device) -> Model:
    _require_elementwise(arguments, 2)
    return Model(_relu, "stock relu")


def _relu(a: Array, c: Array) -> None:
    _store(c, np.maximum(a.astype(np.float32), 0))


_STOCK: tuple[tuple[str, Callable[..., Model | MatmulKernel]], ...] = (
    ("zero_(?:scalar_|vectorized_(?=i32))?(i8|i16|i32|bf16|f32)", _choose_zero),
    # IRON puts a hash of the build before the name.
    (f"(?:[0-9a-f]{{8}}_)?matmul_(scalar_)?({_MATMUL_TYPES})", _choose_matmul),
    ("zero_kernel_(bf16)", _choose_zero),
    ("matmul_vectorized_different_datatypes", _choose_matmul_by_bfp16),
    ("matvec_(scalar|vectorized)_i16_i32", _choose_matvec),
    ("passThrough(Line|Tile)", _choose_pass_through),
    ("vector_scalar_mul_(scalar|vector)", _choose_scale),
    ("eltwise_(add|mul)_bf16_(?:scalar|vector)", _choose_binary),
    ("bf16_relu", _choose_relu),
)

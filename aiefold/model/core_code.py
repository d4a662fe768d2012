"""The program of a core, as plain data."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import import_module
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from aiefold.model.bd import Origin
from aiefold.model.op_kinds import OpKind

if TYPE_CHECKING:
    import numpy as np

#: Designs spell "for ever" as 0xFFFFFF turns, or more.
ENDLESS_TURNS = 2**24 - 1
#: numpy's name for each of MLIR's element types.
DTYPES = {
    **{f"{sign}i{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
}


@cache
def _dtype_named(name: str) -> "np.dtype[Any]":
    # Folding needs no numpy, and most designs no ml_dtypes.
    import numpy as np

    return np.dtype(import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


class ValueType(NamedTuple):
    #: "scalar", "vector", "memref", or "other".
    kind: str
    #: The element's name in numpy or ml_dtypes. MLIR's `index` is int64, and a block of floats is "V9" or "V17".
    dtype: str = ""
    #: A side that is only known at run time is -1.
    shape: tuple[int, ...] = ()
    element_bits: int = 0

    @property
    def element(self) -> "np.dtype[Any]":
        return _dtype_named(self.dtype)

    @property
    def size_bytes(self) -> int:
        return prod(self.shape) * max(self.element_bits, 8) // 8

    @property
    def is_integer(self) -> bool:
        return "int" in self.dtype or self.dtype == "bool"

    def __str__(self) -> str:
        return self.dtype if self.kind == "scalar" else f"{self.dtype}{list(self.shape)}"


class Signature(NamedTuple):
    """Of an external kernel."""

    name: str
    arguments: tuple[ValueType, ...]
    results: tuple[ValueType, ...] = ()


class Block(NamedTuple):
    #: A value is its index in `Code.types`.
    arguments: tuple[int, ...]
    ops: tuple["Op", ...]


class Op(NamedTuple):
    kind: OpKind
    #: As the design spells it. Only messages use it.
    name: str
    origin: Origin
    operands: tuple[int, ...]
    results: tuple[int, ...]
    #: What the op's attributes and symbols come to, such as a constant's value or a lock's key.
    facts: dict[str, Any]
    regions: tuple[tuple[Block, ...], ...] = ()


def every_op(ops: Iterable[Op]) -> Iterator[Op]:
    pending = [iter(ops)]
    while pending:
        for op in pending[-1]:
            yield op
            if op.regions:
                pending.append(iter(inner_ops(op)))
                break
        else:
            pending.pop()


def inner_ops(op: Op) -> list[Op]:
    return [each for region in op.regions for block in region for each in block.ops]


def with_blocks(op: Op, change: Callable[[tuple[Op, ...]], Iterable[Op]]) -> Op:
    """With `change` made to the ops of each of its own blocks."""
    regions = (tuple(Block(each.arguments, tuple(change(each.ops))) for each in region) for region in op.regions)
    return op._replace(regions=tuple(regions)) if op.regions else op


class Code(NamedTuple):
    #: The ops that define what the core uses from outside, and then one whose region is the core's.
    ops: tuple[Op, ...]
    types: tuple[ValueType, ...]


class CoreProgram(NamedTuple):
    """Its ops name buffers, locks and ObjectFifos, which lowering looks up."""

    origin: Origin
    #: An index into the device's tiles.
    tile: int
    code: Code
    kernels: dict[str, Signature]
    #: Whether the program is in an ELF file, and the code is empty.
    is_external: bool

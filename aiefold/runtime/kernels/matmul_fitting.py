"""Which builds of the matmul kernel fit the way in which a design moves its operands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, Diagnostic
from aiefold.model.machine import Machine
from aiefold.runtime.kernels.matmul_builds import MatmulBuild, MatmulKernel
from aiefold.runtime.kernels.matmul_probing import TileSum, probe
from aiefold.runtime.kernels.products import untile
from aiefold.weights.elements import Array


class _MatrixBlock(NamedTuple):
    """A tile that is a block of a matrix in the host's memory. All in elements."""

    start: int
    #: From one row to the next, and from one column to the next.
    strides: tuple[int, int]
    #: Whether the matrix is wider than the block. If not, it may as well be tiles that are stored one after another.
    has_gaps: bool


class _Sum(NamedTuple):
    """A `TileSum` as one build reads it. An operand that is no block is None."""

    terms: list[tuple[_MatrixBlock | None, _MatrixBlock | None]]
    c: _MatrixBlock | None


def shown_build(
    machine: Machine, name: str, kernel: MatmulKernel, stock: Mapping[str, Callable[..., object]]
) -> MatmulBuild:
    """The one build that fits. `stock` has the other kernels' stock models."""
    fitting = _fitting_builds(kernel, probe(machine, name, stock, lambda sums: len(_fitting_builds(kernel, sums)) < 2))
    if len(fitting) != 1:
        why = f"{len(fitting)} builds fit" if fitting else "its operands are tiled for different builds"
    elif fitting[0].c_column_major and kernel.ignores_column_major_c:
        why = f"it takes C as column-major, but on {kernel.device.name} mlir-aie 1.4's kernel ignores -DC_COL_MAJ"
        fitting = [replace(fitting[0], c_column_major=False), *fitting]
    else:
        return fitting[0]
    choices = fitting or kernel.builds
    notes = tuple(Diagnostic(f"--matmul {each}, if built with {each.defines}", severity="note") for each in choices)
    advice = f'say which with --matmul, or in Python as in matmul="{choices[0]}"'
    raise AiefoldError(f"the design does not show how @{name} was built: {why}; {advice}", notes=notes)


def _fitting_builds(kernel: MatmulKernel, sums: Sequence[TileSum]) -> list[MatmulBuild]:
    """An operand that is a block under some builds rules out the others. One that is under none tells nothing."""
    read = {build: [_read(kernel, build, each) for each in sums] for build in kernel.builds}
    blocks = {build: _blocks_among(read[build]) for build in read}
    shown = set().union(*blocks.values())
    fitting = [build for build in read if blocks[build] == shown]
    # A square tile of square micro-tiles is a block both ways round. Only the next tile's place tells those apart.
    return [build for build in fitting if all(_steps_agree(read[build]))] or fitting


def _read(kernel: MatmulKernel, build: MatmulBuild, seen: TileSum) -> _Sum:
    (m, k, n), (r, s, t) = kernel.sides, kernel.preset(build).micro_tile
    terms = [(_block(a, m, k, r, s, False), _block(b, k, n, s, t, build.b_column_major)) for a, b in seen.terms]
    return _Sum(terms, _block(seen.c, m, n, r, t, build.c_column_major))


def _block(
    addresses: Array | None, rows: int, columns: int, height: int, width: int, by_column: bool
) -> _MatrixBlock | None:
    if addresses is None:
        return None
    first = int(addresses[0])
    block = _block_at_zero((addresses - first).tobytes(), rows, columns, height, width, by_column)
    return block and block._replace(start=first + block.start)


@lru_cache(maxsize=64)
def _block_at_zero(
    offsets: bytes, rows: int, columns: int, height: int, width: int, by_column: bool
) -> _MatrixBlock | None:
    """Most tiles of an operand differ only in where they start."""
    addresses = np.frombuffer(offsets, np.int64)
    # What no DMA has reordered may have been tiled beforehand, in any way.
    if (np.diff(addresses) == 1).all():
        return None
    matrix = untile(addresses, rows, columns, height, width, np.int64, by_column)
    start = int(matrix[0, 0])
    down, across = int(matrix[1 % rows, 0]) - start, int(matrix[0, 1 % columns]) - start
    if (matrix != start + np.add.outer(down * np.arange(rows), across * np.arange(columns))).any():
        return None
    return _MatrixBlock(start, (down, across), int(matrix[-1, -1]) - start >= matrix.size)


def _blocks_among(sums: list[_Sum]) -> set[int]:
    operands = (operand for terms, c in sums for operand in (*chain(*terms), c))
    return {index for index, operand in enumerate(operands) if operand}


def _steps_agree(sums: list[_Sum]) -> Iterator[bool]:
    """In one product of matrices, a step along K moves A and B alike, one along M moves A and C, and N, B and C."""
    first_with: dict[_MatrixBlock, _Sum] = {}
    for each in sums:
        (a, b), (next_a, next_b) = each.terms[0], each.terms[-1]
        yield _move_alike((a, next_a), 1, (b, next_b), 0)
        if a and b and each.c:
            same_a, same_b = first_with.setdefault(a, each), first_with.setdefault(b, each)
            yield _move_alike((same_b.terms[0][0], a), 0, (same_b.c, each.c), 0)
            yield _move_alike((same_a.terms[0][1], b), 1, (same_a.c, each.c), 1)


_Step = tuple[_MatrixBlock | None, _MatrixBlock | None]


def _move_alike(one: _Step, axis: int, other: _Step, other_axis: int) -> bool:
    """Whether both steps are as many places long, each along its axis. True where that cannot be told."""
    (old, new), (other_old, other_new) = one, other
    if not (old and new and other_old and other_new and old.has_gaps and other_old.has_gaps):
        return True
    distance, other_distance = new.start - old.start, other_new.start - other_old.start
    return distance * other_old.strides[other_axis] == other_distance * old.strides[axis]

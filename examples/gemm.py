"""C = A B on one core of an npu2, in IRON. `aiefold iron examples/gemm.py` runs it without an NPU."""

import sys
from pathlib import Path

import numpy as np
from aie import iron
from aie.iron.controlflow import range_
from aie.iron.device import NPU2, Tile

TILE = 32
#: The kernel multiplies micro-tiles of R x S by S x T.
R, S, T = 4, 4, 8


def matrix(size, element):
    return np.ndarray[(size, size), np.dtype[element]]


def micro_tiles(rows, columns):
    return [(TILE // rows, rows * TILE), (TILE // columns, columns), (rows, TILE), (columns, 1)]


@iron.jit
def gemm(a: iron.In, b: iron.In, c: iron.Out, *, size: iron.CompileTime[int]):
    tiles = size // TILE
    factor, product = matrix(TILE, np.int16), matrix(TILE, np.int32)
    source = str(Path(__file__).with_suffix(".cc"))
    matmul = iron.ExternalFunction("matmul_i16_i32", "mm.o", source_file=source, arg_types=[factor, factor, product])
    zero = iron.Kernel("zero_i32", "mm.o", [product])

    shim, mem = Tile(0, 0), Tile(0, 1)
    a_rows, b_rows = iron.ObjectFifo(factor, name="a_rows"), iron.ObjectFifo(factor, name="b_rows")
    a_tiled = a_rows.cons().forward(mem, name="a_tiled", dims_to_stream=micro_tiles(R, S))
    b_tiled = b_rows.cons().forward(mem, name="b_tiled", dims_to_stream=micro_tiles(S, T))
    c_tiled = iron.ObjectFifo(product, name="c_tiled")
    rows = [(TILE // R, R * TILE), (R, T), (TILE // T, R * T), (T, 1)]
    c_rows = c_tiled.cons().forward(mem, name="c_rows", dims_to_stream=rows)

    def core(a_tiled, b_tiled, c_tiled, zero, matmul):
        total = c_tiled.acquire(1)
        zero(total)
        for _ in range_(tiles):
            matmul(a_tiled.acquire(1), b_tiled.acquire(1), total)
            a_tiled.release(1)
            b_tiled.release(1)
        c_tiled.release(1)

    def sequence(a, b, c, a_rows, b_rows, c_rows):
        grid = [tiles, tiles, TILE, TILE]
        c_rows.drain(c, sizes=grid, strides=[TILE * size, TILE, size, 1], wait=True)
        for row in range(tiles):  # It meets every column of tiles of B.
            a_rows.fill(a, sizes=grid, strides=[0, TILE, size, 1], offset=row * TILE * size)
            b_rows.fill(b, sizes=grid, strides=[TILE, TILE * size, size, 1])

    worker = iron.Worker(core, [a_tiled.cons(), b_tiled.cons(), c_tiled.prod(), zero, matmul], tile=Tile(0, 2))
    buffers = [matrix(size, np.int16), matrix(size, np.int16), matrix(size, np.int32)]
    ends = [a_rows.prod(tile=shim), b_rows.prod(tile=shim), c_rows.cons(tile=shim)]
    return iron.Program(NPU2(), iron.Runtime(sequence, [*buffers, *ends]), [worker]).resolve_program()


def main(size=128):
    a, b = np.random.default_rng(0).integers(-99, 99, (2, size, size), dtype=np.int16)
    c = iron.zeros(size, size, dtype=np.int32)
    gemm(iron.tensor(a, dtype=np.int16), iron.tensor(b, dtype=np.int16), c, size=size)
    np.testing.assert_array_equal(c.numpy(), a.astype(np.int32) @ b)
    print("C equals numpy's")


if __name__ == "__main__":
    if sys.argv[1:] == ["--mlir"]:
        print(gemm.as_mlir(size=128))
    else:
        main()

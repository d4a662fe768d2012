"""Times `check` and `--aiefold-optimize` on a GEMM on 32 cores, and on the same text with ten times the trip counts."""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from harness import AIEFOLD, OPT, best_seconds, compile_package, floor_of

COLUMNS, ROWS, ROUNDS, TILES = range(8), range(4), range(32), 16
TILE, JOINED = "memref<1024xi32>", "memref<4096xi32>"


def fifos() -> Iterator[str]:
    def fifo(name: str, source: str, targets: list[str], type_: str = TILE) -> str:
        return f"aie.objectfifo @{name}({source}, {{{', '.join(targets)}}}, 2 : i32) : !aie.objectfifo<{type_}>"

    inputs = [(f"a{row}", row, [f"%t{column}_{row + 2}" for column in COLUMNS]) for row in ROWS]
    inputs += [(f"b{column}", column, [f"%t{column}_{row + 2}" for row in ROWS]) for column in COLUMNS]
    for name, column, cores in inputs:
        yield fifo(name.upper(), f"%t{column}_0", [f"%t{column}_1"])
        yield fifo(name, f"%t{column}_1", cores)
        yield f"aie.objectfifo.link [@{name.upper()}] -> [@{name}]([] [])"
    for column in COLUMNS:
        yield from (fifo(f"c{column}_{row}", f"%t{column}_{row + 2}", [f"%t{column}_1"]) for row in ROWS)
        yield fifo(f"C{column}", f"%t{column}_1", [f"%t{column}_0"], JOINED)
        parts = ", ".join(f"@c{column}_{row}" for row in ROWS)
        yield f"aie.objectfifo.link [{parts}] -> [@C{column}]([0, 1024, 2048, 3072] [])"


def core(column: int, row: int, depth: int) -> str:
    return f"""aie.core(%t{column}_{row + 2}) {{
      %0 = arith.constant 0 : index
      %1 = arith.constant 1 : index
      %depth = arith.constant {depth} : index
      %ever = arith.constant {2**63 - 1} : index
      scf.for %tile = %0 to %ever step %1 {{
        %c = aie.objectfifo.acquire @c{column}_{row}(Produce, 1) : {TILE}
        scf.for %k = %0 to %depth step %1 {{
          %a = aie.objectfifo.acquire @a{row}(Consume, 1) : {TILE}
          %b = aie.objectfifo.acquire @b{column}(Consume, 1) : {TILE}
          func.call @matmul(%a, %b, %c) : ({TILE}, {TILE}, {TILE}) -> ()
          aie.objectfifo.release @a{row}(Consume, 1)
          aie.objectfifo.release @b{column}(Consume, 1)
        }}
        aie.objectfifo.release @c{column}_{row}(Produce, 1)
      }}
      aie.end
    }}"""


def sequence(depth: int) -> Iterator[str]:
    words_in, words_out = TILES * depth * 1024, TILES * 4096
    types = {"ab": f"memref<{words_in}xf32>", "c": f"memref<{len(ROUNDS) * len(COLUMNS) * words_out}xi32>"}

    def task(fifo: str, turn: int, buffer: str, offset: int, length: int) -> str:
        return f"""%{fifo}_{turn} = aiex.dma_configure_task_for @{fifo} {{
          aie.dma_bd(%{buffer} : {types[buffer]} offset = {offset} len = {length})
          aie.end
        }} {{issue_token = {str(buffer == "c").lower()}}}
        aiex.dma_start_task(%{fifo}_{turn})"""

    inputs = [*(f"A{row}" for row in ROWS), *(f"B{column}" for column in COLUMNS)]
    yield f"aie.runtime_sequence(%ab: {types['ab']}, %c: {types['c']}) {{"
    for turn in ROUNDS:
        yield from (task(f"C{at}", turn, "c", (at * len(ROUNDS) + turn) * words_out, words_out) for at in COLUMNS)
        yield from (task(fifo, turn, "ab", 0, words_in) for fifo in inputs)
        yield from (f"aiex.dma_await_task(%C{column}_{turn})" for column in COLUMNS)
        yield from (f"aiex.dma_free_task(%{fifo}_{turn})" for fifo in inputs)
    yield "}"


def gemm(depth: int) -> str:
    """Each core multiplies `depth` pairs of tiles for each tile of the result."""
    tiles = (f"%t{column}_{row} = aie.tile({column}, {row})" for column, row in product(COLUMNS, range(6)))
    cores = (core(column, row, depth) for column, row in product(COLUMNS, ROWS))
    kernel = f"func.func private @matmul({TILE}, {TILE}, {TILE})"
    return "\n".join(["aie.device(npu2) {", *tiles, kernel, *fifos(), *cores, *sequence(depth), "}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    compile_package()
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.mlir"), Path(folder, "long.mlir")
        short.write_text(gemm(128))
        long.write_text(gemm(1280))
        commands = [floor_of(short), [AIEFOLD, "check", str(short)], [AIEFOLD, "check", str(long)]]
        floor, check, longer = best_seconds(commands, repeats)
        [optimize] = best_seconds([[OPT, "--aiefold-optimize", str(short)]], 1)
    print(f"check: {check:.2f} s, {check / floor:.1f} floors; with ten times the trips, {longer / check:.2f} times")
    print(f"--aiefold-optimize: {optimize:.2f} s, {optimize / floor:.0f} floors")


if __name__ == "__main__":
    main()

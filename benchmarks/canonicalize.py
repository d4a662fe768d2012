"""Times `aiefold-opt --canonicalize` beside the MLIR floor, as whole processes in one run.

The floor is a Python process that only parses and prints the same design in generic form.
"""

import argparse
import compileall
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import aiefold

OPT = str(Path(sys.executable).with_name("aiefold-opt"))
FLOOR = """
import sys
from mlir import ir
with ir.Context() as context:
    context.allow_unregistered_dialects = True
    module = ir.Module.parse(open(sys.argv[1]).read())
    sys.stdout.write(module.operation.get_asm(print_generic_op_form=True))
"""
BUFFER = "memref<1073741824xi32>"


def shape(index: int) -> tuple[int, int]:
    """Rows and columns: 2,000 different ones, and every transfer is one that folds."""
    return 2 + index % 40, 4 * (1 + index // 40 % 50)


def memcpy(index: int) -> str:
    rows, columns = shape(index)
    return (
        f"      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, {index * 1024}][1, 1, {rows}, {columns}][0, 0, {columns}, 1]) "
        f"{{id = {index % 16} : i64, issue_token = true, metadata = @in}} : {BUFFER}\n"
        "      aiex.npu.dma_wait {symbol = @in}\n"
    )


def task(index: int) -> str:
    rows, columns = shape(index)
    return (
        f"      %t{index} = aiex.dma_configure_task_for @in {{\n"
        f"        aie.dma_bd(%a : {BUFFER} offset = {index * 1024} len = {rows * columns} "
        f"sizes = [1, 1, {rows}, {columns}] strides = [0, 0, {columns}, 1])\n"
        "        aie.end\n"
        "      } {issue_token = true}\n"
        f"      aiex.dma_start_task(%t{index})\n"
        f"      aiex.dma_await_task(%t{index})\n"
    )


def design(transfer: Callable[[int], str], count: int) -> str:
    return (
        "module {\n  aie.device(npu2) {\n    %shim = aie.tile(0, 0)\n"
        "    aie.shim_dma_allocation @in(%shim, MM2S, 0)\n"
        f"    aie.runtime_sequence(%a: {BUFFER}) {{\n{''.join(map(transfer, range(count)))}    }}\n  }}\n}}\n"
    )


def best_seconds(commands: list[list[str]], repeats: int) -> list[float]:
    """The commands take turns, so that a change in the machine's load meets all of them."""
    best = [float("inf")] * len(commands)
    for _ in range(repeats):
        for index, command in enumerate(commands):
            start = time.perf_counter()
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    # An installed copy comes with its bytecode; a checkout may lack it.
    compileall.compile_dir(Path(aiefold.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        custom, generic = Path(folder, "design.mlir"), Path(folder, "generic.mlir")
        ours = [OPT, "--canonicalize", str(custom)]
        custom.write_text(design(memcpy, 4))
        small, imports = best_seconds([ours, [sys.executable, "-c", "import mlir.ir, numpy"]], 4 * options.repeats)
        print(f"small design: {small:.3f} s, importing MLIR and numpy: {imports:.3f} s, ratio {small / imports:.2f}\n")
        print("| Form | Transfers | Floor, s | aiefold-opt, s | Floors | µs a transfer |\n|---|--:|--:|--:|--:|--:|")
        for transfer in (memcpy, task):
            for count in options.transfers:
                custom.write_text(design(transfer, count))
                subprocess.run([OPT, "--mlir-print-op-generic", custom, "-o", generic], check=True)
                seconds, floor = best_seconds([ours, [sys.executable, "-c", FLOOR, str(generic)]], options.repeats)
                each = (seconds - small) / count * 1e6
                print(
                    f"| {transfer.__name__} | {count:,} | {floor:.2f} | {seconds:.2f} "
                    f"| {seconds / floor:.2f} | {each:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

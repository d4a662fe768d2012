"""What the benchmarks share: their designs, the MLIR floor, and the way to time a process.

The floor is a Python process that only parses and prints a design in generic form.
"""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import aiefold

OPT = str(Path(sys.executable).with_name("aiefold-opt"))
AIEFOLD = str(Path(sys.executable).with_name("aiefold"))
_FLOOR = """
import sys
from mlir import ir
with ir.Context() as context:
    context.allow_unregistered_dialects = True
    module = ir.Module.parse(open(sys.argv[1]).read())
    sys.stdout.write(module.operation.get_asm(print_generic_op_form=True))
"""
CORPUS = Path(os.environ.get("AIEFOLD_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))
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
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def floor_of(design_file: Path) -> list[str]:
    """The command that is the floor of this design."""
    generic = design_file.with_suffix(".generic.mlir")
    subprocess.run([OPT, "--mlir-print-op-generic", design_file, "-o", generic], check=True)
    # MLIR cannot find a callee inside an op that it does not know, so a call must be unknown too.
    generic.write_text(generic.read_text().replace('"func.call"', '"aie.call"'))
    return [sys.executable, "-c", _FLOOR, str(generic)]


def compile_package() -> None:
    # An installed copy comes with its bytecode; a checkout may lack it.
    compileall.compile_dir(Path(aiefold.__file__).parent, quiet=1)

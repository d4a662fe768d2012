"""What the benchmarks share: their designs, the MLIR floor, and the way to time a process.

The floor is a Python process that only parses and prints a design in generic form.
"""

import compileall
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from math import inf
from pathlib import Path
from typing import NamedTuple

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


class Cost(NamedTuple):
    seconds: float
    """CPU time, with that of the process's children; infinite if it was stopped."""
    peak_bytes: int


def cost_of(command: list[str], limit_seconds: int | None = None) -> Cost:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        if limit_seconds:
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (limit_seconds, limit_seconds))
        _, status, usage = os.wait4(process.pid, 0)
    code = os.waitstatus_to_exitcode(status)
    stopped = limit_seconds and code == -signal.SIGKILL
    if code and not stopped:
        raise subprocess.CalledProcessError(code, command)
    return Cost(inf if stopped else usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def best_costs(commands: list[list[str]], repeats: int, limit_seconds: int | None = None) -> list[Cost]:
    """The commands take turns, so that a change in the machine's load meets all of them."""
    best = [cost_of(command, limit_seconds) for command in commands]
    for _ in range(repeats - 1):
        for index, command in enumerate(commands):
            if best[index].seconds < inf:
                best[index] = min(best[index], cost_of(command, limit_seconds))
    return best


def best_seconds(commands: list[list[str]], repeats: int) -> list[float]:
    return [cost.seconds for cost in best_costs(commands, repeats)]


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

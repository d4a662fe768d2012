"""Times `aiefold check` beside the MLIR floor, and a run beside its kernels' models alone. Most need the corpus."""

import argparse
import shutil
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path

import numpy as np
from frames import LOOPS, frame_design
from harness import AIEFOLD, CORPUS, best_seconds, compile_package, floor_of
from large_designs import decode, gemm, gemv

import aiefold

DESIGNS = CORPUS / "designs"
SAMPLED_CALLS = 20_000


def time_check(design: Path, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(design, folder))
        seconds, floor = best_seconds([[AIEFOLD, "check", str(copy)], floor_of(copy)], repeats)
    print(
        f"check {design.parent.name}/{design.name}: {seconds:.2f} s, floor {floor:.2f} s, {seconds / floor:.2f} floors"
    )


def cpu_seconds(function: Callable[[], object]) -> float:
    return timeit.timeit(function, timer=time.process_time, number=1)


def time_run(name: str, text: str, repeats: int) -> None:
    """The calls alone are a sample, made again on the cores' buffers, and scaled to their number."""
    simulator, random = aiefold.load(text), np.random.default_rng(0)
    inputs = [
        random.integers(-9, 9, b.type.shape, np.int8).astype(b.type.dtype) for b in simulator.buffers if b.is_read
    ]
    calls: list[tuple[Callable[..., object], tuple[object, ...]]] = []

    def record(function: Callable[..., object], *arguments: object) -> None:
        calls.append((function, arguments))

    aiefold.load(text, kernels={key: partial(record, model.function) for key, model in simulator.models.items()})(
        *inputs
    )
    sample = calls[:SAMPLED_CALLS]
    models = first = later = inf
    for _ in range(repeats):
        seconds = cpu_seconds(lambda: [function(*arguments) for function, arguments in sample])
        models = min(models, seconds * len(calls) / len(sample))
        simulator.reset()
        launches = [cpu_seconds(partial(simulator, *inputs)) for _ in range(3)]
        first, later = min(first, launches[0]), min(later, launches[-1])
    with tempfile.TemporaryDirectory() as folder:
        design = Path(folder, "design.mlir")
        design.write_text(text)
        run = [AIEFOLD, "run", str(design)]
        for at, array in enumerate(inputs):
            np.save(file := Path(folder, f"input{at}.npy"), array)
            run += ["--input", str(file)]
        command, start_up = best_seconds([run, [AIEFOLD, "check", str(design)]], repeats)
    print(
        f"run {name}, beside its {len(calls):,} kernel calls alone of {models / len(calls) * 1e6:.1f} us each: "
        f"a first launch {first / models:.2f}, a third {later / models:.2f}, the command {command / models:.2f}, "
        f"or {(command - start_up) / models:.2f} beyond check"
    )


def time_scalar_loop(name: str, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        design, frame, result = (Path(folder, each) for each in ("design.mlir", "frame.npy", "result.npy"))
        design.write_text(frame_design(*LOOPS[name]))
        type_ = aiefold.load(design).buffers[0].type
        np.save(frame, np.random.default_rng(0).integers(-99, 99, type_.shape).astype(type_.dtype))
        run = [AIEFOLD, "run", str(design), "--input", str(frame), "--output", str(result)]
        seconds, floor = best_seconds([run, floor_of(design)], repeats)
    print(f"run a scalar loop over 1080p, {name}: {seconds:.2f} s, {seconds / floor:.1f} floors (at most 10)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    compile_package()
    for name in LOOPS:
        time_scalar_loop(name, repeats)
    for side in (1024, 2048):
        time_run(f"a GEMM of {side} cubed in tiles of 32", gemm(1, 1, side).text, min(repeats, 3))
    for make in (gemv, decode):
        time_run(make.__name__, make(1, 1).text, min(repeats, 3))
    if not DESIGNS.is_dir():
        print("skipped: set AIEFOLD_CORPUS to the corpus's folder")
        return
    for name in ("design-1.4.mlir", "physical-1.3.mlir"):
        time_check(DESIGNS / "gemm_allo_2048" / name, repeats)
        time_run(f"gemm_whole_array/{name}", (DESIGNS / "gemm_whole_array" / name).read_text(), repeats)


if __name__ == "__main__":
    main()

"""Times `aiefold check` beside the MLIR floor, and a run beside its kernels' models alone. Most need the corpus."""

import argparse
import shutil
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from frames import LOOPS, frame_design
from harness import AIEFOLD, CORPUS, best_seconds, compile_package, floor_of

import aiefold

DESIGNS = CORPUS / "designs"


def time_check(design: Path, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(design, folder))
        seconds, floor = best_seconds([[AIEFOLD, "check", str(copy)], floor_of(copy)], repeats)
    print(
        f"check {design.parent.name}/{design.name}: {seconds:.2f} s, floor {floor:.2f} s, {seconds / floor:.2f} floors"
    )


def time_run(design: Path, repeats: int) -> None:
    """Both sides leave out start-up: importing, and reading the design."""
    simulator = aiefold.load(design)
    random = np.random.default_rng(0)
    inputs = [random.integers(-9, 9, b.type.shape).astype(b.type.dtype) for b in simulator.buffers if b.is_read]
    calls: list[Callable[[], object]] = []

    def record(function: Callable[..., object], *arguments: object) -> None:
        calls.append(partial(function, *arguments))

    aiefold.load(design, kernels={name: partial(record, model.function) for name, model in simulator.models.items()})(
        *inputs
    )
    whole = models = float("inf")
    for _ in range(8 * repeats):
        whole = min(whole, timeit.timeit(lambda: simulator(*inputs), number=1))
        models = min(models, timeit.timeit(lambda: [call() for call in calls], number=1))
    print(
        f"run {design.parent.name}/{design.name}: {whole * 1e3:.1f} ms, "
        f"its {len(calls)} kernel calls alone {models * 1e3:.1f} ms, ratio {whole / models:.2f}"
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
    if not DESIGNS.is_dir():
        print("skipped: set AIEFOLD_CORPUS to the corpus's folder")
        return
    for name in ("design-1.4.mlir", "physical-1.3.mlir"):
        time_check(DESIGNS / "gemm_allo_2048" / name, repeats)
        time_run(DESIGNS / "gemm_whole_array" / name, repeats)


if __name__ == "__main__":
    main()

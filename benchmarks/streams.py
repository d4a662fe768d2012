"""Times `aiefold emit` beside the MLIR floor, and `verify` on a 4 GB transfer beside a 4 KB one, in one run."""

import argparse
import tempfile
import timeit
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process, and no pipe is timed.
from harness import AIEFOLD, BUFFER, best_seconds, compile_package, design, floor_of, memcpy, task

import aiefold


def tiled(side: int, depth: int, *, halves: bool) -> str:
    """One transposition of `side` by `side` runs of `depth` words, as one transfer or as two."""
    rows = side // 2 if halves else side

    def transfer(index: int) -> str:
        return (
            f"      aiex.npu.dma_memcpy_nd(%a[0, {index * rows}, 0, 0][1, {rows}, {side}, {depth}]"
            f"[0, {depth}, {side * depth}, 1]) {{id = {index} : i64, metadata = @in}} : {BUFFER}\n"
        )

    return design(transfer, side // rows)


def verify_seconds(side: int, depth: int, repeats: int) -> float:
    whole, split = tiled(side, depth, halves=False), tiled(side, depth, halves=True)
    if not aiefold.verify(whole, split, transfers_only=True):
        raise SystemExit("the two designs should be the same")
    return (
        min(timeit.repeat(lambda: aiefold.verify(whole, split, transfers_only=True), number=20, repeat=4 * repeats))
        / 20
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    compile_package()
    print("| Form | Transfers | Floor, s | aiefold emit, s | Floors |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "design.mlir")
        for transfer in (memcpy, task):
            source.write_text(design(transfer, options.transfers))
            seconds, floor = best_seconds([[AIEFOLD, "emit", str(source)], floor_of(source)], options.repeats)
            print(
                f"| {transfer.__name__} | {options.transfers:,} | {floor:.2f} | {seconds:.2f} | {seconds / floor:.2f} |"
            )
    small, large = verify_seconds(8, 16, options.repeats), verify_seconds(1024, 1024, options.repeats)
    print(f"\nverify: 4 KB in {small * 1e3:.2f} ms, 4 GB in {large * 1e3:.2f} ms, ratio {large / small:.2f}")


if __name__ == "__main__":
    main()

"""What `--aiefold-optimize` does to the corpus's streams, what a plan costs, and how its time grows."""

import contextlib
import io
import json
import lzma
import re
import statistics
import tempfile
import time
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
from harness import CORPUS, OPT, best_seconds, compile_package

import aiefold
from aiefold.access import DEVICES, BdLimits, Pattern, TileKind
from aiefold.access.planning import PlanLimits, plan
from aiefold.api.with_mlir.on_text import transform

PASSTHROUGH = Path(__file__).parents[1] / "examples" / "passthrough.mlir"


def hardware_designs() -> None:
    """Their channels are not allocated, so none can be emitted: what the pass saves is taken off aiecc's stream."""
    with lzma.open(CORPUS / "hardware-1.4.jsonl.xz", "rt") as lines:
        rows = [(row["text"], row["stream"]) for row in map(json.loads, lines)]
    ratios = []
    for text, stream in rows:
        _, remarks = transform(text, "design.mlir", "aiefold-optimize", "1.4", {})
        said = "\n".join(remark.message for remark in remarks).replace(",", "")
        if sizes := re.findall(r"stream bytes (\d+) -> (\d+)", said):
            before, after = (sum(map(int, column)) for column in zip(*sizes, strict=True))
            whole = len(stream) // 2 if stream else before
            ratios.append(whole / (whole - before + after) if before != after else 1)
    shorter = [ratio for ratio in ratios if ratio > 1]
    print(
        f"{len(rows)} hardware designs: {len(shorter)} get shorter, by {statistics.median(shorter):.2f} times "
        f"at the median and {max(shorter):.1f} at most; {sum(ratio < 1 for ratio in ratios)} get longer; "
        f"{len(rows) - len(ratios)} have no sequence that the pass can measure\n"
    )


def streams() -> None:
    print("| Design | Stream bytes | Optimized | Times shorter |\n|---|--:|--:|--:|")
    for path in sorted(CORPUS.glob("designs/*/physical-1.3.mlir")):
        with contextlib.redirect_stderr(io.StringIO()):
            before, after = len(aiefold.emit(path)), len(aiefold.emit(aiefold.optimize(path)))
        print(f"| {path.parent.name} | {before:,} | {after:,} | {before / after:.1f} |")


def planning() -> None:
    seconds = []
    for row in map(json.loads, (CORPUS / "patterns.jsonl").read_text().splitlines()):
        bits = int(row["element"].lstrip("ibf"))
        means = PlanLimits(BdLimits(DEVICES["npu2"].dmas[TileKind.SHIM], bits, 3, open_ended=True), most_chained=16)
        start = time.perf_counter()
        plan(Pattern.of(row["sizes"], row["strides"]), means)
        seconds.append(time.perf_counter() - start)
    median, most = statistics.median(seconds) * 1e3, max(seconds) * 1e3
    print(f"\nplanning {len(seconds)} patterns: median {median:.2f} ms, most {most:.0f} ms")


def line_by_line(lines: int, *, shuffled: bool) -> str:
    """The pass-through, with a round of two transfers and a wait for each line."""
    text, buffer = PASSTHROUGH.read_text(), f"memref<{256 * lines}xi32>"
    rounds = "".join(
        f"aiex.npu.dma_memcpy_nd(%{name}[0, 0, 0, {256 * at}][1, 1, 1, 256][0, 0, 0, 1]) "
        f"{{id = {bd_id} : i64, metadata = @{fifo}}} : {buffer}\n" + "aiex.npu.dma_wait {symbol = @out}\n" * bd_id
        for line in range(lines)
        for name, at, bd_id, fifo in (("a", line * line % lines if shuffled else line, 0, "in"), ("b", line, 1, "out"))
    )
    head = text[: text.index("aie.runtime_sequence")]
    return f"{head}aie.runtime_sequence(%a: {buffer}, %b: {buffer}) {{\n{rounds}}}}}}}"


def growth() -> None:
    print("\n| Input | Transfers | Seconds | µs a transfer |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "design.mlir")
        for shuffled in (False, True):
            seconds = []
            for lines in (4, 1_000, 4_000, 16_000):
                path.write_text(line_by_line(lines, shuffled=shuffled))
                seconds += best_seconds([[OPT, "--aiefold-optimize", str(path)]], 1 if lines > 4 else 3)
                if lines > 4:
                    each = (seconds[-1] - seconds[0]) / (2 * lines) * 1e6
                    print(
                        f"| {'shuffled' if shuffled else 'in order'} | {2 * lines:,} | {seconds[-1]:.1f} | {each:.0f} |"
                    )


if __name__ == "__main__":
    compile_package()
    if CORPUS.is_dir():
        hardware_designs()
        streams()
        planning()
    growth()

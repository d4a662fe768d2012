"""Times each command on designs and streams beside a Python process that calls its function, with its MLIR child."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import AIEFOLD, OPT, best_seconds, compile_package, design, memcpy
from large_designs import decode

import aiefold

GEMM = Path(__file__).parents[1] / "examples" / "gemm.mlir"
#: A command's name, its arguments, and the call.
Pair = tuple[str, list[str], str]


def on_a_design(path: Path) -> Iterator[Pair]:
    for name in ("check", "explain"):
        yield name, [AIEFOLD, name, str(path)], f"{name}({str(path)!r})"
    yield "optimize", [OPT, "--aiefold-optimize", str(path)], f"optimize({str(path)!r})"
    yield "verify", [AIEFOLD, "verify", str(path), str(path)], f"verify({str(path)!r}, {str(path)!r})"


def on_a_stream(path: Path, transfers: int) -> Iterator[Pair]:
    path.write_text(design(memcpy, transfers))
    stream = str(path.with_suffix(".bin"))
    emit = [AIEFOLD, "emit", str(path), "-o", stream]
    subprocess.run(emit, check=True)
    yield "emit", emit, f"emit({str(path)!r})"
    yield "disasm", [AIEFOLD, "disasm", stream], f"disassemble({stream!r})"
    yield "disasm --json", [AIEFOLD, "disasm", "--json", stream], f"disassemble({stream!r})"


def with_data(folder: Path) -> Iterator[Pair]:
    a, b, packed = (str(folder / name) for name in ("a.npy", "b.npy", "packed"))
    for path, buffer in zip((a, b), aiefold.load(GEMM).buffers, strict=False):
        np.save(path, np.ones(buffer.type.shape, buffer.type.dtype))
    call = f"load({str(GEMM)!r})(*map(__import__('numpy').load, {[a, b]}))"
    yield "run", [AIEFOLD, "run", str(GEMM), "--input", a, "--input", b], call
    call = f"pack({str(GEMM)!r}, {f'b={b}'!r}, {packed!r})"
    yield "pack", [AIEFOLD, "pack", str(GEMM), f"--weight=b={b}", "-o", packed], call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    compile_package()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (large := folder / "decode.mlir").write_text(decode(1, 1).text)
        sizes = {
            "small": [*on_a_design(GEMM), *on_a_stream(folder / "small.mlir", 4), *with_data(folder)],
            "large": [*on_a_design(large), *on_a_stream(folder / "large.mlir", 10_000)],
        }
        for size, pairs in sizes.items():
            for label, command, call in pairs:
                script = [sys.executable, "-c", f"import aiefold; aiefold.{call}"]
                seconds, function = best_seconds([command, script], repeats)
                print(f"{label}, {size}: {seconds:.2f} s, {seconds / function:.2f} times its function", flush=True)


if __name__ == "__main__":
    main()

"""Packing a 4096 x 4096 weight, beside a plain copy and the best numpy form. Exits 1 if a target is missed.

Re-tiling and its copy write to a buffer that exists; "new" is the same for a fresh array, against a fresh copy.
Encoders make a fresh array on both sides. numpy has one thread, so re-tiling is also shown on one.
Last, commands are timed beside a Python process that calls their function on the same files.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import numpy as np
from ml_dtypes import bfloat16

from aiefold import emit, save_array
from aiefold.api.layouts import pack_layout
from aiefold.lower.gathering import aligned_bytes, default_threads, gather
from aiefold.lower.layouts.dense import Dense
from aiefold.lower.layouts.naming import parse_layout
from aiefold.weights.elements import Array

SIDE, REPEATS = 4096, 11
MOST_COPIES = {"kn": 1.3, "nk": 3.0}
LEAST_SPEEDUP = 5


def best_seconds(*calls: Callable[[], object]) -> list[float]:
    """The calls take turns, so that a change in the machine's load meets all of them."""
    best = [float("inf")] * len(calls)
    for _ in range(REPEATS):
        for index, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def numpy_retile(matrix: Array, stored: str, out: Array) -> None:
    if stored == "kn":
        tiles = matrix.view(f"V{8 * matrix.itemsize}").reshape(64, 8, 8, 64, 8).transpose(3, 0, 1, 4, 2)
    else:
        tiles = matrix.view(f"u{matrix.itemsize}").reshape(64, 8, 8, 64, 8, 8).transpose(0, 3, 4, 1, 5, 2)
    np.copyto(out.view(tiles.dtype).reshape(tiles.shape), tiles)


def retile(matrix: Array, stored: str) -> bool:
    layout = parse_layout(f"aie2p-b:k=64,n=64,stored={stored}")
    assert isinstance(layout, Dense)
    patterns = [layout.pattern((SIDE, SIDE), matrix.dtype)]
    out = aligned_bytes(matrix.nbytes).view(matrix.dtype)
    numpy_retile(matrix, stored, out)
    assert gather(matrix, patterns).tobytes() == out.tobytes()
    source_bytes, out_bytes = matrix.reshape(-1).view(np.uint8), out.view(np.uint8)
    copy, ours, alone, numpy, new_copy, new = best_seconds(
        partial(np.copyto, out_bytes, source_bytes),
        partial(gather, matrix, patterns, out=out),
        partial(gather, matrix, patterns, out=out, threads=1),
        partial(numpy_retile, matrix, stored, out),
        source_bytes.copy,
        partial(gather, matrix, patterns),
    )
    name = f"{matrix.dtype} {'re-tile' if stored == 'kn' else 'with transpose'}"
    print(
        f"{name:24} copy {copy * 1e3:4.1f} ms  aiefold {ours / copy:4.2f}x (at most {MOST_COPIES[stored]})  "
        f"one thread {alone / copy:4.2f}x  new {new / new_copy:4.2f}x  numpy {numpy / copy:5.2f}x"
    )
    return ours / copy <= MOST_COPIES[stored]


def by_bands(encode: Callable[[Array], Array], matrix: Array) -> Array:
    """64 rows at a time, which keeps numpy's temporaries in the cache."""
    return np.concatenate([encode(matrix[row : row + 64]) for row in range(0, SIDE, 64)])


def numpy_bfp16(band: Array) -> Array:
    values = band.view("V16").reshape(8, 8, 64, 8).transpose(2, 0, 3, 1).copy().view(bfloat16).reshape(-1, 8)
    # numpy reduces a short axis slowly, so the maximum is taken column by column.
    fields = values.view(np.uint16) & 0x7F80
    largest = fields[:, 0].copy()
    for column in range(1, 8):
        np.maximum(largest, fields[:, column], out=largest)
    largest >>= 7
    scaled = values.astype(np.float32)
    scaled *= np.ldexp(np.float32(1), 133 - largest.astype(np.int32))[:, None]
    blocks = np.empty((len(values), 9), np.uint8)
    blocks[:, 0] = largest
    blocks[:, 1:].view("V8")[:] = np.minimum(np.rint(scaled, out=scaled), 127, out=scaled).astype(np.int8).view("V8")
    return blocks


def numpy_awq(band: Array) -> Array:
    values = band.astype(np.float32).reshape(-1, 128)
    low, high = np.minimum(values.min(axis=1), 0), np.maximum(values.max(axis=1), 0)
    scales = (high / 15 - low / 15).astype(bfloat16)
    zeros = np.rint(-low / scales.astype(np.float32))
    values /= scales.astype(np.float32)[:, None]
    np.rint(values, out=values)
    values += zeros[:, None]
    pairs = np.clip(values, 0, 15, out=values).astype(np.uint8).view(np.uint16)
    codes = (pairs | pairs >> 4).astype(np.uint8).reshape(8, 8, 2, 1024).swapaxes(1, 2).reshape(16, -1)
    groups = (
        field.reshape(8, 8, 2, 16).transpose(0, 2, 3, 1).reshape(16, -1) for field in (scales, zeros.astype("u1"))
    )
    return np.concatenate([codes, *(field.view(np.uint8) for field in groups)], axis=1)


def numpy_q4nx(band: Array) -> Array:
    # Outputs go innermost first, so that the minimum and maximum run over a long axis.
    values = band.view(np.uint16).T.copy().view(bfloat16).astype(np.float32).reshape(-1, 32, 64)
    low, high = values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
    scales = (high / 15 - low / 15).astype(bfloat16)
    values -= low
    values /= scales.astype(np.float32)
    pairs = np.clip(np.rint(values, out=values), 0, 15, out=values).astype(np.uint8).view(np.uint16)
    codes = (pairs | pairs >> 4).astype(np.uint8).view("V8").reshape(16, 256, 2, 2).transpose(2, 0, 3, 1)
    groups = (field.reshape(16, 8, 2, 32).transpose(2, 0, 1, 3) for field in (scales, low.astype(bfloat16)))
    return np.concatenate([part.copy().reshape(32, -1).view(np.uint8) for part in (*groups, codes)], axis=1)


def encode(matrix: Array, layout: str, in_numpy: Callable[[Array], Array]) -> bool:
    assert pack_layout(matrix, layout).tobytes() == by_bands(in_numpy, matrix).tobytes()
    ours, numpy = best_seconds(partial(pack_layout, matrix, layout), partial(by_bands, in_numpy, matrix))
    print(
        f"{layout:24} aiefold {ours * 1e3:4.1f} ms  numpy {numpy * 1e3:5.1f} ms  "
        f"{numpy / ours:4.1f} times as fast (at least {LEAST_SPEEDUP})"
    )
    return numpy / ours >= LEAST_SPEEDUP


def beside_its_function(label: str, arguments: list[str], call: str) -> None:
    commands = [[harness.AIEFOLD, *arguments], [sys.executable, "-c", f"from aiefold import {call}"]]
    command, function = harness.best_seconds(commands, 3)
    print(f"{label:52} command {command:4.2f} s  function {function:4.2f} s  {command / function:4.2f} times")


def commands(folder: Path, floats: Array, layouts: list[str]) -> None:
    source, output, stream, xclbin = (str(folder / name) for name in ("w.npy", "out.npy", "insts.bin", "a.xclbin"))
    for matrix in (floats[:64, :2048], np.tile(floats, (2, 2))):
        save_array(source, matrix)
        size, tensor = "{} x {}".format(*matrix.shape), f"open_tensors({source!r}).tensor('w')"
        for layout in layouts:
            call = f"open_tensors, pack_layout, save_array; save_array({output!r}, pack_layout({tensor}, {layout!r}))"
            beside_its_function(f"{layout}, {size}", ["pack", "--layout", layout, source, "-o", output], call)
        call = f"open_tensors, summarize_array; summarize_array({tensor}.read())"
        beside_its_function(f"tensor, {size}", ["tensor", source, "w"], call)
    for count in (4, 10_000):
        Path(stream).write_bytes(emit(harness.design(harness.memcpy, count)))
        call = f"disassemble; disassemble(open({stream!r}, 'rb').read())"
        for flags in ([], ["--json"]):
            beside_its_function(f"{' '.join(['disasm', *flags])}, {count} transfers", ["disasm", stream, *flags], call)
    subprocess.run([sys.executable, Path(__file__).parents[1] / "test/cli/Inputs/write_xclbin.py", xclbin], check=True)
    beside_its_function("info", ["info", xclbin], f"info; info(open({xclbin!r}, 'rb').read())")


def main() -> int:
    rng = np.random.default_rng(0)
    floats = rng.standard_normal((SIDE, SIDE), np.float32).astype(bfloat16)
    integers = rng.integers(-128, 128, (SIDE, SIDE), np.int8)
    print(f"{default_threads()} threads, best of {REPEATS}")
    met = [retile(matrix, stored) for stored in MOST_COPIES for matrix in (floats, integers)]
    encoders = {"bfp16ebs8:n=64,k=64": numpy_bfp16, "awq": numpy_awq, "q4nx:formula=min": numpy_q4nx}
    met += [encode(floats, layout, in_numpy) for layout, in_numpy in encoders.items()]
    harness.compile_package()
    with tempfile.TemporaryDirectory() as folder:
        commands(Path(folder), floats, [*encoders, "aie2p-b:k=64,n=64,stored=kn"])
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

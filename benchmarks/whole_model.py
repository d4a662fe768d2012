"""Packs a generated checkpoint of Llama-3-8B's shapes, against a copy of its files: time, CPU time and peak memory.

    python benchmarks/whole_model.py [--gigabytes 8] [--repeats 3] [--folder DIR]

The embedding is an eighth of the checkpoint. Each output is deleted before the next command, which finds the
checkpoint in the page cache if memory allows. The folder needs room for the checkpoint twice.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from math import prod
from pathlib import Path

import numpy as np
from harness import AIEFOLD, compile_package
from ml_dtypes import bfloat16

from aiefold.lower.packed.weights_file import header_of
from aiefold.wording import aligned

HIDDEN, INNER, KEYS = 4096, 14336, 1024
LAYER = {
    "input_layernorm": (HIDDEN,),
    **{
        f"self_attn.{name}_proj": (rows, HIDDEN)
        for name, rows in zip("qkvo", (HIDDEN, KEYS, KEYS, HIDDEN), strict=True)
    },
    "mlp.gate_proj": (INNER, HIDDEN),
    "mlp.up_proj": (INNER, HIDDEN),
    "mlp.down_proj": (HIDDEN, INNER),
}
LAYOUTS = {
    "re-tiling, column-major B": "aie2p-b-col-major:k=64,n=64,stored=nk",
    "re-tiling, transposed": "aie2p-b:k=64,n=64,stored=nk",
    "bfp16": "bfp16ebs8:n=64,k=64",
    "4-bit, AWQ": "awq",
    "4-bit, Q4NX": "q4nx:formula=min",
}


def write_checkpoint(folder: Path, size_bytes: int) -> int:
    """One shard for the embedding, and one for each layer. Returns the bytes of the tensors."""
    layers = max(1, round(size_bytes * 7 / 8 / (2 * sum(map(prod, LAYER.values())))))
    shards: list[dict[str, tuple[int, ...]]] = [
        {"model.embed_tokens.weight": (max(1, size_bytes // (16 * 64 * HIDDEN)) * 64, HIDDEN)}
    ]
    shards += [{f"model.layers.{layer}.{name}.weight": LAYER[name] for name in LAYER} for layer in range(layers)]
    values = np.random.default_rng(0).normal(0, 0.02, 2**22 + 1).astype(bfloat16).view(np.uint8)
    homes: dict[str, str] = {}
    total = 0
    for number, shapes in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        homes |= dict.fromkeys(shapes, name)
        shard_bytes = 2 * sum(map(prod, shapes.values()))
        total += shard_bytes
        with (folder / name).open("wb") as stream:
            stream.write(header_of({}, {key: (shape, np.dtype(bfloat16)) for key, shape in shapes.items()}))
            for start in range(0, shard_bytes, values.size):
                stream.write(values[: shard_bytes - start].data)
            os.fsync(stream.fileno())
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return total


def measure(command: list[str], output: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds and the peak of resident bytes, mapped pages included."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, status
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    shutil.rmtree(output)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    compile_package()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        model, output = Path(scratch, "model"), Path(scratch, "output")
        model.mkdir()
        size_bytes = write_checkpoint(model, int(arguments.gigabytes * 1e9))
        commands = {"cp": ["cp", "-r", "--reflink=never", str(model), str(output)]} | {
            name: [AIEFOLD, "pack", str(model), "--rule=*norm.weight=copy", f"--rule=*={layout}", "-o", str(output)]
            for name, layout in LAYOUTS.items()
        }
        # The commands take turns, so that a change in the machine's load meets all of them.
        runs = np.array([[measure(each, output) for each in commands.values()] for _ in range(arguments.repeats)])
    best = runs.min(axis=0)
    rows: list[tuple[str, ...]] = [(f"{size_bytes / 1e9:.2f} GB", "seconds", "x cp", "CPU seconds", "x cp", "peak MB")]
    for name, (seconds, cpu, _), peak in zip(commands, best, runs.max(axis=0)[:, 2], strict=True):
        figures = (seconds, seconds / best[0, 0], cpu, cpu / best[0, 1])
        rows.append((name, *(f"{each:.2f}" for each in figures), f"{peak / 1e6:.0f}"))
    print(aligned(rows, right=range(1, 6)))


if __name__ == "__main__":
    main()

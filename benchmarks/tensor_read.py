"""Does one tensor cost the same in a 10 GB file as in a file of its own?

Runs `aiefold tensor FILE w` on both, interleaved, and prints the ratios of time and of peak memory.
The large files are sparse. Needs Linux and the onnx and gguf extras.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gguf
import numpy as np
import onnx

FILLER_BYTES = 10**10
SHAPE = (4096, 4096)
RUNS = 5
# A child's ru_maxrss starts at its parent's size, so the child reports its own peak.
COMMAND = """
import re, sys
from aiefold.cli.main import main
main()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


def append_after_hole(path: Path, hole_bytes: int, data: bytes) -> None:
    os.truncate(path, path.stat().st_size + hole_bytes)
    with path.open("ab") as stream:
        stream.write(data)


def write_safetensors(path: Path, filler: int, data: bytes) -> None:
    header = json.dumps(
        {
            "filler": {"dtype": "U8", "shape": [filler], "data_offsets": [0, filler]},
            "w": {"dtype": "F16", "shape": SHAPE, "data_offsets": [filler, filler + len(data)]},
        }
    ).encode()
    header += b" " * (-len(header) % 8)
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    append_after_hole(path, filler, data)


def write_onnx(path: Path, filler: int, data: bytes) -> None:
    data_path = path.with_suffix(".data")
    data_path.touch()
    append_after_hole(data_path, filler, data)
    model = onnx.ModelProto()
    tensor = model.graph.initializer.add(name="w", dims=SHAPE, data_type=onnx.TensorProto.FLOAT16)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": data_path.name, "offset": filler, "length": len(data)}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())


def write_gguf(path: Path, filler: int, data: bytes) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor_info("filler", [filler], np.dtype(np.int8), filler)
    writer.add_tensor_info("w", SHAPE, np.dtype(np.float16), len(data))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    append_after_hole(path, -path.stat().st_size % writer.data_alignment + filler, data)


def measure(path: Path, expected_maximum: float) -> tuple[float, float]:
    """Seconds, and peak resident MiB."""
    started = time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "tensor", str(path), "w", "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - started
    if json.loads(result.stdout)["maximum"] != expected_maximum:
        raise SystemExit(f"{path.name} was misread")
    return seconds, int(result.stderr) / 1024


def main() -> None:
    values = np.random.default_rng(0).standard_normal(SHAPE, np.float32).astype(np.float16)
    writers: dict[str, Callable[[Path, int, bytes], None]] = {
        "safetensors": write_safetensors,
        "onnx": write_onnx,
        "gguf": write_gguf,
    }
    print(f"float16 {list(SHAPE)}, {values.nbytes >> 20} MiB; best of {RUNS}, start-up included")
    print(f"{'format':12} {'own file':>17} {'10 GB file':>17} {'time':>7} {'memory':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for suffix, write in writers.items():
            paths = [Path(folder, f"{name}.{suffix}") for name in ("small", "large")]
            for path, filler in zip(paths, (32, FILLER_BYTES), strict=True):
                write(path, filler, values.tobytes())
            small, large = np.min([[measure(p, float(values.max())) for p in paths] for _ in range(RUNS)], 0)
            cells = (f"{seconds:.2f} s {mebibytes:4.0f} MiB".rjust(17) for seconds, mebibytes in (small, large))
            print(f"{suffix:12}", *cells, *(f"{ratio:6.2f}x" for ratio in large / small))


if __name__ == "__main__":
    main()

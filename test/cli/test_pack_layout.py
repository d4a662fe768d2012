"""`aiefold pack --layout`, as a user runs it."""

import subprocess
import sys

import numpy as np
import pytest
from commands import aiefold
from ml_dtypes import bfloat16
from weights.samples import random_bits, write_safetensors

from aiefold import unpack_layout

WEIGHT = random_bits(np.int8, (32, 16), 0)
LAYOUT = "aie2p-b:k=16,n=32,stored=nk"


@pytest.mark.parametrize("name", ["packed.bin", "packed.npy"])
def test_there_and_back(tmp_path, name):
    model = write_safetensors(tmp_path / "model.safetensors", {"up": WEIGHT, "down": -WEIGHT})
    packed, plain = tmp_path / name, tmp_path / "plain.npy"
    result = aiefold("pack", "--layout", LAYOUT, f"{model}:up", "-o", packed)
    assert result.stdout.decode() == f"{packed}: packed int8 [32, 16] as int8 [1, 512], 512 bytes\n"
    data = packed.read_bytes() if name.endswith(".bin") else np.load(packed).tobytes()
    assert data == WEIGHT.T.reshape(2, 8, 4, 8).swapaxes(1, 2).tobytes()
    result = aiefold("pack", "--layout", f"{LAYOUT},shape=32x16,dtype=int8", "--unpack", packed, "-o", plain)
    assert result.returncode == 0
    assert np.array_equal(np.load(plain), WEIGHT)


@pytest.mark.parametrize(
    ("layout", "source", "output", "status", "message"),
    [
        ("bfp16ebs8:n=16,k=8", "nan.npy", "out.bin", 1, "cannot hold nan"),
        ("bfp16ebs8:n=16,k=8", "nan.npy", "out.txt", 2, ".npy or .bin"),
        ("bfp16ebs8:n=16,k=8", "absent.npy", "out.bin", 1, "absent.npy"),
        ("q4nx", "nan.npy", "out.bin", 2, "formula"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, layout, source, output, status, message):
    np.save(tmp_path / "nan.npy", np.full((16, 8), np.nan, np.float32))
    result = aiefold("pack", "--layout", layout, tmp_path / source, "-o", tmp_path / output)
    assert result.returncode == status
    assert message in result.stderr
    assert not (tmp_path / output).exists()


FLOATS = np.random.default_rng(0).normal(size=(30, 250)).astype(np.float32)


def reported_error(layout, source, output):
    result = aiefold("pack", "--layout", layout, source, "-o", output)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.decode().partition(", rounded by up to ")[2].strip()


def test_a_conversion_reports_its_largest_change(tmp_path):
    np.save(source := tmp_path / "w.npy", FLOATS)
    layout, output = "aie2p-b:k=16,n=32,stored=nk,pad,input=bfloat16", tmp_path / "out.bin"
    assert (
        reported_error(f"{layout},dtype=bfloat16", source, output)
        == f"{abs(FLOATS.astype(bfloat16) - FLOATS).max():.3g}"
    )
    assert reported_error(f"{layout},dtype=float64", source, output) == ""


@pytest.mark.parametrize("layout", ["bfp16ebs8:n=16,k=64,order=in-place", "awq:k=256,stored=kn", "q4nx:formula=signed"])
def test_a_block_format_reports_its_largest_change(layout, tmp_path):
    np.save(source := tmp_path / "w.npy", FLOATS)
    reported = reported_error(f"{layout},pad", source, tmp_path / "out.npy")
    held = unpack_layout(np.load(tmp_path / "out.npy"), f"{layout},pad", shape=FLOATS.shape)
    assert reported == f"{abs(held - FLOATS).max():.3g}"


def test_only_packing_loads_the_kernel():
    code = "import sys, aiefold.cli.run, aiefold.cli.pack; sys.exit('aiefold.lower.native._kernel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

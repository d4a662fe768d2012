import json
import os
import struct
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from weights import samples
from weights.samples import assert_same_bits, normal, run_python, write_safetensors

from aiefold.cli.main import main

WEIGHT = np.array([[1, 2, 3], [4, 5, np.inf]], ml_dtypes.bfloat16)
MAIN = "import sys; from aiefold.cli.main import main; sys.exit(main())"
# The cap is on address space, so it catches a map of the whole file as well as a copy.
CAPPED_MAIN = f"""
import resource, aiefold.cli.tensor, gguf, onnx
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, used + 2**26))
{MAIN}
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="measures memory through /proc")


@pytest.fixture
def tensor(capsys, tmp_path, monkeypatch):
    """Runs `aiefold tensor` beside m.safetensors, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    write_safetensors(tmp_path / "m.safetensors", {"norm": np.ones(4, np.float32), "w": WEIGHT})

    def run(*arguments):
        try:
            status = main(["tensor", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_a_listing(tensor):
    assert tensor("m.safetensors")[1].splitlines() == [
        "name  dtype     shape   bytes  shape from",
        "norm  float32   [4]        16  the header",
        "w     bfloat16  [2, 3]     12  the header",
        "2 readable, 28 bytes",
    ]
    listed = json.loads(tensor("m.safetensors", "--json", "n*")[1])["tensors"]
    assert [(item["name"], item["shape"]) for item in listed] == [("norm", [4])]


def test_one_tensor(tensor, tmp_path):
    size = (tmp_path / "m.safetensors").stat().st_size
    assert tensor("m.safetensors", "w")[1].splitlines() == [
        "name          w",
        "dtype         bfloat16",
        "shape         [2, 3], from the header",
        f"file          {tmp_path / 'm.safetensors'}",
        f"data section  starts at byte {size - 28}",
        f"bytes read    {size - 12} to {size - 1} inclusive (12 bytes of values)",
        "mean          3",
        "min           1",
        "max           5",
        "non-finite    1",
    ]
    report = json.loads(tensor("m.safetensors", "w", "--json")[1])
    assert (report["spans"][0]["start"], report["spans"][0]["end"]) == (size - 12, size)
    assert [report[key] for key in ("mean", "minimum", "maximum", "non_finite")] == [3, 1, 5, 1]


def test_a_saved_tensor_compares_equal(tensor):
    assert tensor("m.safetensors", "w", "--out", "w.npy")[0] == 0
    assert_same_bits(np.load("w.npy").view(ml_dtypes.bfloat16), WEIGHT)
    status, output, _ = tensor("w.npy", "--compare", "m.safetensors")
    assert status == 0
    assert "differing           0 of 6" in output


def test_a_difference_is_reported_and_fails(tensor):
    first = normal((3, 4))
    np.savez("pair.npz", first=first, second=(first * [[1], [2], [0.25]]).T)
    arguments = ("pair.npz", "first", "--compare", "pair.npz:second", "--transpose")
    status, output, _ = tensor(*arguments)
    assert status == 1
    assert "row norm ratio      median 1, from 0.5 (row 1) to 4 (row 2)" in output
    comparison = json.loads(tensor(*arguments, "--json")[1])["comparison"]
    assert comparison["differing"] == 8
    assert comparison["largest_difference"] == pytest.approx(max(*abs(first[1]), *abs(0.75 * first[2])))


def test_a_pack_lists_what_it_cannot_read_and_takes_hints(tensor, tmp_path):
    arrays = {"norm": normal(4), "up": normal((4, 8))}
    samples.write_onnx(tmp_path / "m.onnx", samples.zeroed(tmp_path, arrays))
    status, output, _ = tensor("m.onnx", "--sizes", "4,8")
    assert status == 0
    assert output.splitlines()[1:] == [
        "norm  float32          [4]       16  the length rule",
        "up    (shape unknown)",
        "1 readable, 16 bytes; 1 not readable (name one to see why)",
    ]
    assert "[4, 8] or [8, 4]" in tensor("m.onnx", "up", "--sizes", "4,8")[2]
    for shape in ("4,8", "4x8", "[4, 8]"):
        assert "[4, 8], from --shape" in tensor("m.onnx", "up", "--shape", shape)[1]


def test_untyped_names_what_numpy_lost(tensor):
    np.save("lost.npy", WEIGHT)
    assert "--untyped bfloat16" in tensor("lost.npy", "lost")[2]
    assert "mean          3" in tensor("lost.npy", "lost", "--untyped", "bfloat16")[1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["nrom"], 1, "no tensor is named 'nrom'; nearest: 'norm'"),
        (["w", "--compare", "m.safetensors:norm", "--out", "w.npy"], 1, "cannot compare the shapes"),
        (["w", "--out", "absent/w.npy"], 1, "cannot write the file"),
        (["--out", "w.npy"], 2, "there are 2 tensors; name one"),
        (["w", "--out", "m.safetensors"], 2, "--out writes a .npy file"),
        (["w", "--transpose"], 2, "--transpose needs --compare"),
        (["w", "--shape", "2,-3"], 2, "expected numbers"),
        (["--sizes", "0"], 2, "sizes must be positive"),
        (["--untyped", "object"], 2, "expected a type"),
    ],
)
def test_a_refusal_prints_and_writes_nothing_else(tensor, tmp_path, arguments, status, message):
    result = tensor("m.safetensors", *arguments)
    assert result[:2] == (status, "")
    assert message in result[2]
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


@pytest.mark.parametrize("name", ["a\x1b[2J\nb", "\ud800", "\u202eright"])
def test_names_stay_text(tensor, tmp_path, name):
    samples.write_header(tmp_path / "odd.safetensors", {name: samples.entry("U8", [], 0, 1)}, b"x")
    for arguments in ([], [name], ["other"]):
        printed = "".join(tensor("odd.safetensors", *arguments)[1:])
        assert repr(name) in printed
        assert printed.replace("\n", "").isprintable()
    assert json.loads(tensor("odd.safetensors", "--json")[1])["tensors"][0]["name"] == name


def test_a_closed_pipe_is_quiet(tensor):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", MAIN, "tensor", "m.safetensors"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_help_imports_no_command():
    result = run_python(f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {MAIN}")
    assert result.returncode == 2
    assert "tensor  " in result.stderr
    assert {"aiefold.cli.main", "aiefold.cli.tensor", "numpy"} & set(result.stdout.split()) == {"aiefold.cli.main"}


def sparse(path, size):
    os.truncate(path, size)
    return path


@linux_only
def test_one_tensor_of_a_10_gb_file_fits_under_a_memory_cap(tmp_path):
    values, gap = normal((1024, 1024)), 10**10
    header = {
        "rest": samples.entry("U8", [gap], 0, gap),
        "w": samples.entry("F32", values.shape, gap, gap + values.nbytes),
    }
    path = samples.write_header(tmp_path / "big.safetensors", header)
    with sparse(path, path.stat().st_size + gap).open("ab") as stream:
        stream.write(values.tobytes())
    result = run_python(CAPPED_MAIN, "tensor", path, "w", "--out", tmp_path / "w.npy")
    assert (result.returncode, result.stderr) == (0, "")
    assert_same_bits(np.load(tmp_path / "w.npy"), values)
    assert "Cannot allocate memory" in run_python(CAPPED_MAIN, "tensor", path, "rest").stderr


@linux_only
@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("a.safetensors", struct.pack("<Q", 2**60), "the limit is 100,000,000"),
        ("a.safetensors", struct.pack("<Q", 9 * 10**9), "the limit is 100,000,000"),
        ("a.safetensors.index.json", b"{", "over the limit of 100,000,000"),
        ("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "no valid .npy header"),
        ("a.gguf", struct.pack("<4sIQQ", b"GGUF", 3, 2**60, 0), "the limit is 50,000"),
        ("a.onnx", b"", "an ONNX file cannot be over 2 GiB"),
    ],
)
def test_a_huge_claim_is_refused_under_a_memory_cap(tmp_path, name, start, message):
    (tmp_path / name).write_bytes(start)
    result = run_python(CAPPED_MAIN, "tensor", sparse(tmp_path / name, 10**10))
    assert result.returncode == 1
    assert message in result.stderr

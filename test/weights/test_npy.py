import io
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from weights.samples import assert_same_bits, bytes_at, normal, random_bits, refusal_of

from aiefold import open_tensors, save_array

LAYOUTS = {
    "plain": normal((3, 5), 1),
    "fortran": np.asfortranarray(normal((3, 4, 5), 2)),
    "big_endian": normal((3, 5), 3).astype(">f4"),
    "both": np.asfortranarray(random_bits(">i2", (4, 6), 4)),
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3), np.int8),
    "flags": random_bits(bool, (9,), 5),
    "large": normal((1500, 1000), 6),
}


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


def assert_native_copy(values, expected):
    assert values.flags.c_contiguous
    assert_same_bits(values, expected.astype(expected.dtype.newbyteorder("=")))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_npy_reads_in_c_order_and_native_bytes(tmp_path, name, version):
    (tmp_path / f"{name}.npy").write_bytes(npy_bytes(LAYOUTS[name], version=version))
    tensor = open_tensors(tmp_path / f"{name}.npy").tensor()
    assert tensor.name == name
    assert_native_copy(tensor.read(), LAYOUTS[name])
    assert bytes_at(tensor.spans[0]) == LAYOUTS[name].tobytes("A")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_reads_every_member(tmp_path, save):
    save(tmp_path / "all.npz", **LAYOUTS)
    source = open_tensors(tmp_path / "all.npz")
    assert list(source) == list(LAYOUTS)
    for name, expected in LAYOUTS.items():
        assert_native_copy(source[name].read(), expected)
    assert (bytes_at(source["plain"].spans[0]) == LAYOUTS["plain"].tobytes()) == (save is np.savez)


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_types_that_numpy_forgets_survive_saving(tmp_path, dtype, shape):
    array = random_bits(dtype, shape, 0).T
    save_array(tmp_path / "a.npy", array)
    assert_same_bits(open_tensors(tmp_path / "a.npy").tensor().read(), array)
    assert_same_bits(np.load(tmp_path / "a.npy").view(dtype), array)


@pytest.mark.parametrize("name", LAYOUTS)
def test_numpy_loads_what_is_saved(tmp_path, name):
    save_array(tmp_path / "a.npy", LAYOUTS[name])
    assert_same_bits(np.load(tmp_path / "a.npy"), LAYOUTS[name])


def test_bfloat16_saved_by_numpy_needs_its_type_named(tmp_path):
    array = normal((2, 3), dtype=ml_dtypes.bfloat16)
    np.savez(tmp_path / "a.npz", lost=array, kept=normal(2, dtype=np.float16))
    source = open_tensors(tmp_path / "a.npz")
    assert "2-byte elements whose type numpy did not save; name it" in refusal_of(source.tensor, "lost")
    assert "float32 has another size" in refusal_of(source.tensor, "lost", untyped="float32")
    assert_same_bits(source.tensor("lost", untyped="bfloat16").read(), array)
    assert source.tensor("kept", untyped="bfloat16").dtype == "float16"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_bytes(np.array([{}], object)), "holds pickled objects"),
        (npy_bytes(np.array(["text"])), "not numbers"),
        (npy_bytes(np.zeros(2, [("bfloat16", "u2"), ("b", "u1")])), "not numbers"),
        (npy_bytes(normal(4))[:-1], "truncated: 'a' [4] takes 16 bytes and 15 follow"),
        (npy_bytes(normal(4)) * 2, "more than one array"),
        (npy_bytes(normal(4)).replace(b"(4,), ", b"(-4,),"), "invalid shape"),
        (b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**32 - 1), "no valid .npy header"),
        (b"1,2,3\n4,5,6\n", "magic string is not correct"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npy_is_refused(tmp_path, content, message):
    (tmp_path / "a.npy").write_bytes(content)
    assert message in refusal_of(lambda: open_tensors(tmp_path / "a.npy").tensor())


def test_a_damaged_npz_is_refused(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, a=np.frombuffer(b"payload", np.uint8))
    content = path.read_bytes()
    path.write_bytes(content.replace(b"payload", b"pAyload"))
    assert "fails the archive's checksum" in refusal_of(open_tensors(path)["a"].read)
    path.write_bytes(content[:-30])
    assert "cannot read the archive" in refusal_of(open_tensors, path)


def test_a_repeated_npz_member_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, pytest.warns(UserWarning, match="Duplicate"):
        for seed in range(2):
            archive.writestr("a.npy", npy_bytes(normal(2, seed)))
    assert "has 'a' more than once" in refusal_of(open_tensors, tmp_path / "a.npz")

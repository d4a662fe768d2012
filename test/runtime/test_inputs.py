"""Binding arrays and files to host buffers."""

import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aiefold.errors import AiefoldError
from aiefold.model.core_code import ValueType
from aiefold.runtime.inputs import HostBuffer, bind_arrays, bind_files, output_targets
from aiefold.weights.npy import save_array

PAIR = ValueType("memref", "int32", (2,), 32)
BUFFERS = [
    HostBuffer(0, "A", PAIR, True, False),
    HostBuffer(1, "C", PAIR, False, True),
    HostBuffer(2, "B", PAIR, True, False),
    HostBuffer(3, None, PAIR, True, True),
]
ONE, TWO, THREE = (np.full(2, value, np.int32) for value in (1, 2, 3))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def only(dtype, *shape):
    return [HostBuffer(0, "x", ValueType("memref", dtype, shape), True, False)]


def firsts(arrays):
    return {index: int(array[0]) for index, array in arrays.items()}


def assert_problems(bind, *expected):
    with pytest.raises(AiefoldError) as caught:
        bind()
    for note, text in zip(caught.value.notes, expected, strict=True):
        assert text in str(note)


@pytest.mark.parametrize("key", [0, "0", "A", "%A"])
def test_named_first_and_then_in_order(key):
    assert firsts(bind_arrays(BUFFERS, [ONE, TWO], {key: THREE}, cast=False)) == {0: 3, 2: 1, 3: 2}


def test_written_buffers_are_optional():
    assert firsts(bind_arrays(BUFFERS, [ONE, TWO], {}, cast=False)) == {0: 1, 2: 2}


@pytest.mark.parametrize(
    ("dtype", "shape", "given", "cast", "expected"),
    [
        ("int16", (2, 2), np.array([[1, 2], [3, 4]], ">i2", order="F"), False, [[1, 2], [3, 4]]),
        ("int16", (4,), np.array([[1, 2], [3, 4]], "i2", order="F"), False, [1, 2, 3, 4]),
        ("int16", (2, 1), np.int16([1, 2]), False, [[1], [2]]),
        ("int16", (), np.int16([7]), False, 7),
        ("int16", (1,), np.array([65535], ">u2"), False, [-1]),
        ("int16", (-1,), np.int16([[1], [2], [3]]), False, [1, 2, 3]),
        ("int16", (-1, 2), np.int16([1, 2, 3, 4]), False, [[1, 2], [3, 4]]),
        ("int8", (2,), [-128.0, 127.0], True, [-128, 127]),
        ("int64", (1,), np.int32([-5]), True, [-5]),
        ("bfloat16", (2,), [1.5, np.inf], True, [1.5, np.inf]),
        ("bfloat16", (1,), np.array([1.5], bfloat16).view("V2"), False, [1.5]),
        ("float32", (1,), np.array([1.5], bfloat16), True, [1.5]),
        ("V9", (2,), np.arange(18, dtype=np.uint8), False, [bytes(range(9)), bytes(range(9, 18))]),
    ],
)
def test_conversions(dtype, shape, given, cast, expected):
    array = bind_arrays(only(dtype, *shape), [given], {}, cast=cast)[0]
    assert (array.dtype, array.tolist(), array.flags.c_contiguous) == (np.dtype(dtype), expected, True)


@pytest.mark.parametrize(
    ("dtype", "shape", "given", "cast", "reason"),
    [
        ("int16", (2,), ONE, False, "(%x: int16[2]): it is int32[2]; convert it, or pass --cast"),
        ("uint8", (1,), np.int8([1]), False, "--cast"),
        ("bfloat16", (1,), np.float16([1]), False, "--cast"),
        ("int32", (3,), ONE, True, "2 elements, not 3"),
        ("int8", (2, 3), np.zeros((3, 2), np.int8), True, "transpose it"),
        ("int8", (-1, 3), np.zeros((3, 2), np.int8), True, "reshape it"),
        ("int8", (2,), [1, 128], True, "128 at [1] does not fit int8"),
        ("uint8", (1,), [-1], True, "-1 at [0]"),
        ("int32", (1,), [0.5], True, "0.5 at [0]"),
        ("int32", (1,), [np.nan], True, "nan at [0]"),
        ("int64", (1,), [2.0**63], True, "does not fit int64"),
        ("float16", (1,), [1e6], True, "does not fit float16"),
        ("float32", (1,), [1j], True, "only real numbers"),
        ("int32", (1,), ["1"], True, "only real numbers"),
        ("int32", (3,), [[1], [2, 3]], True, "not an array"),
    ],
)
def test_mismatches(dtype, shape, given, cast, reason):
    with pytest.raises(AiefoldError, match=re.escape(reason)):
        bind_arrays(only(dtype, *shape), [given], {}, cast=cast)


def test_all_problems_at_once():
    named = {"A": np.zeros(3), 0: ONE, "D": ONE}
    expected = ["both for argument 0", "'D', which is no argument", "--cast", "3 elements, not 2", "%B: int32[2]) is"]
    assert_problems(lambda: bind_arrays(BUFFERS, [], named, cast=False), *expected)
    assert_problems(lambda: bind_arrays(BUFFERS, [ONE] * 4, {}, cast=False), "input 3 is one too many")


@pytest.mark.parametrize(
    "specs",
    [
        ["one.npy", "two.npy"],
        ["two.npy", "A.npy"],
        ["2=A=2.npy", "%A=one.npy"],
        ["one.npy", "A=2.npy"],
        ["B=two.npy", "0=named.npz"],
        ["named.npz"],
        ["ordered.npz"],
        ["B.npz", "one.npy"],
    ],
)
def test_files(specs):
    for name, array in {"one": ONE, "two": TWO, "A": ONE, "A=2": TWO}.items():
        np.save(name, array)
    np.savez("named", B=TWO, A=ONE)
    np.savez_compressed("ordered", ONE, TWO)
    np.savez("B", TWO)
    assert firsts(bind_files(BUFFERS, specs, cast=False)) == {0: 1, 2: 2}


@pytest.mark.parametrize("save", [np.save, save_array])
def test_bfloat16_survives(save):
    save("x.npy", np.array([1.5, -3], bfloat16))
    assert bind_files(only("bfloat16", 2), ["x.npy"], cast=False)[0].tolist() == [1.5, -3]
    assert bind_arrays(only("bfloat16", 2), [np.load("x.npy")], {}, cast=False)[0].tolist() == [1.5, -3]
    assert_problems(lambda: bind_files(only("int16", 2), ["x.npy"], cast=False), "bfloat16")


def test_unreadable_files_keep_their_place():
    np.save("pickled", np.array([{}, {}]))
    np.save("floats", np.zeros(2))
    specs = ["absent.npy", "pickled.npy", "floats.npy", "C=c.txt"]
    expected = ["absent.npy", "must end in .npy or .npz", "pickled objects", "floats.npy does not fit argument 3"]
    assert_problems(lambda: bind_files(BUFFERS, specs, cast=False), *expected)


def test_outputs():
    assert output_targets(BUFFERS, ["x.npy", "y.npy"]) == {1: Path("x.npy"), 3: Path("y.npy")}
    assert output_targets(BUFFERS, ["x.npy", "C.npy"]) == {1: Path("C.npy"), 3: Path("x.npy")}
    assert output_targets(BUFFERS, ["3=C.npy"]) == {3: Path("C.npy")}


def test_output_problems():
    specs = ["C=x.npy", f"3={Path.cwd()}/x.npy", "A=no/a.npy", "y.txt"]
    expected = ["two outputs", "folder does not exist", "end in .npy", "one too many", "never writes argument 0"]
    assert_problems(lambda: output_targets(BUFFERS, specs), *expected)

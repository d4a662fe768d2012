"""Compiled kernels as Python functions: what they take, and that no fault of theirs reaches the caller."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import aiefold
from aiefold import AiefoldError, UsageError

SOURCE = Path(__file__).with_name("faults.cc")


@pytest.fixture(scope="module")
def kernels():
    return aiefold.compile_kernels(SOURCE)


def line_of(mark):
    return 1 + next(at for at, line in enumerate(SOURCE.read_text().splitlines()) if line.endswith(f"// {mark}"))


def numbers(count=32):
    return np.arange(count, dtype=np.int32)


@pytest.mark.parametrize(
    ("name", "last_good", "first_bad", "message"),
    [
        ("get", 31, 32, "reads out of bounds: 4 bytes at offset 128 of argument 0, which has 128 bytes"),
        ("get", 0, -1, "reads out of bounds: 4 bytes at offset -4 of argument 0"),
        ("get", 0, 2**30, "reads out of bounds"),
        ("clear", 32, 33, "writes out of bounds: 132 bytes at offset 0"),
        ("copy_16", 16, 17, "reads out of bounds: 64 bytes at offset 68"),
        ("std_copy", 16, 17, "reads out of bounds"),
        ("text", 30, 32, "goes out of bounds: to offset 1.. of argument 0"),
        ("load", 16, 32, "reads out of bounds: 64 bytes at offset 128"),
        ("load", 16, 8, "reads a misaligned vector of 64 bytes: its address is 32 past a multiple of 64"),
        ("store", 16, -16, "writes out of bounds: 64 bytes at offset -64"),
        ("store", 16, 1, "writes a misaligned vector"),
        ("load_unaligned", 15, 17, "reads out of bounds"),
        ("cast", 16, 1, "misaligned vector"),
        ("cast", 16, 32, "reads out of bounds"),
        ("change_constant", None, 1, "writes to a constant"),
        ("look_up", 3, 4, r"indexes out of bounds: 4 in an array of type .*\[4\]"),
        ("set_local", 0, -(2**30), "indexes out of bounds: -1073741824"),
        ("point_at_local", 3, 4, "(out of the bounds of a local or static array|traps)"),
        ("std_array", 3, 4, "fails the standard library's check"),
        ("store_static", 16, 32, "out of the bounds of a local or static array"),
        ("store_static", 0, -16, "out of (the )?bounds"),
        ("cast_scalar", 4, 6, "misaligned scalar: its address is 2 past a multiple of 4"),
        ("smash", 4, 8, "out of the bounds of a local array"),
        ("recurse", 0, 1, "overflows its stack"),
        ("huge_frame", None, 0, "overflows its stack"),
        ("no_result", 1, 0, "must return a value"),
        ("divide", 1, 0, "divides an integer by zero"),
        ("give_up", None, 0, "aborts"),
        ("leave", None, 3, r"calls exit\(3\)"),
        ("trap", None, 0, "traps"),
        ("jump", None, 16, "crashes at the address 0x10"),
        ("allocate", None, 4, "a core has no heap"),
        ("use_table", None, 2, "uses table, which none of its files defines"),
        ("call_elsewhere", None, 0, r"uses defined_elsewhere\(int\), which none"),
    ],
)
def test_a_fault_names_its_line_and_changes_nothing(kernels, name, last_good, first_bad, message):
    if last_good is not None:
        kernels[name](numbers(), last_good)
    with pytest.raises(AiefoldError, match=f"the kernel {name} .*{message}") as raised:
        kernels[name](array := numbers(), first_bad)
    assert raised.value.position[:2] == (str(SOURCE), line_of(name))
    assert array.tolist() == list(range(32))
    assert kernels.get(array, 5) == 5


@pytest.mark.parametrize("size", [1, 3, 4095, 4096, 4097])
def test_bounds_are_exact_at_any_size(kernels, size):
    array = np.full(size, -3, np.int8)
    assert (kernels.get_byte(array, 0), kernels.get_byte(array, size - 1)) == (-3, -3)
    for outside in (-1, size):
        with pytest.raises(AiefoldError, match=f"1 byte at offset {outside} of"):
            kernels.get_byte(array, outside)


@pytest.mark.parametrize(("at", "side"), [(-1, "before"), (2, "past")])
def test_the_c_library_cannot_write_beside_a_buffer_unseen(kernels, at, side):
    with pytest.raises(AiefoldError, match=f"writes out of bounds: {side} argument 0") as raised:
        kernels.text(array := numbers(3), at)
    assert raised.value.position.line == line_of("text")
    assert array.tolist() == [0, 1, 2]
    kernels.text(array, 1)
    assert array.tobytes()[4:] == b"0000001\0"


def test_an_overrun_into_the_next_argument_is_found(kernels):
    both = numbers(64)
    with pytest.raises(AiefoldError, match="offset 128 of argument 0"):
        kernels.set(both[:32], both[32:], 32)
    assert both.tolist() == list(range(64))


def test_a_wild_pointer_cannot_reach_the_callers_memory(kernels):
    other = np.ones(4, np.int32)
    with pytest.raises(AiefoldError, match="in none of its buffers"):
        kernels.poke(numbers(), other.ctypes.data)
    assert other.all()


def test_the_callers_of_a_helper_are_named(kernels):
    with pytest.raises(AiefoldError) as raised:
        kernels.through_helper(numbers(), 33)
    assert [each.position.line for each in raised.value.diagnostics] == [line_of("helper"), line_of("through_helper")]


def test_a_pointer_from_an_earlier_call_is_refused(kernels):
    kernels.keep(first := numbers())
    assert kernels.use_kept(first, 3) == 3
    with pytest.raises(AiefoldError, match="kept from an earlier call"):
        kernels.use_kept(numbers(), 3)


def test_a_call_that_never_returns_is_ended(monkeypatch):
    monkeypatch.setenv("AIEFOLD_KERNEL_SECONDS", "0.1")
    with pytest.raises(AiefoldError, match=r"has not returned after 0\.1 s") as raised:
        aiefold.compile_kernels(SOURCE).spin(numbers(), 0)
    assert raised.value.position.line == line_of("spin")


def test_ctrl_c_ends_a_call(kernels):
    kernels.get(numbers(), 0)
    with subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {os.getpid()}"]), pytest.raises(KeyboardInterrupt):
        kernels.spin(numbers(), 0)
    assert kernels.spin.owner.core.stop.text == b"is interrupted"
    assert kernels.get(numbers(), 9) == 9


def test_a_sum_that_is_never_cleared_is_wrong(kernels):
    assert kernels.never_cleared(numbers(), 4) != 0 + 1 + 2 + 3
    kernels.never_cleared_lanes(array := numbers(16))
    assert (array != numbers(16)).all()


def test_a_cascade_needs_a_design(kernels):
    with pytest.raises(AiefoldError, match="uses the cascade, which needs a design"):
        kernels.put(numbers(), 0)
    assert kernels.get(numbers(), 9) == 9


def test_scalars_and_results(kernels):
    assert kernels.mix(-3, 0.5, 65535, 0.25, 2, True, 5 << 40, 1, 2, np.int64(3)) == -3 + 0.75 + 65535 + 8 + 321
    assert kernels.same(ml_dtypes.bfloat16(-1.5)) == -1.5
    assert kernels.low_byte(-2) == 254
    assert kernels.nested(5, 7) == -2


def test_arrays_may_overlap_or_have_strides(kernels):
    array = numbers(8)
    kernels.add(array[:7], array[1:], array[1:], 7)
    assert array.tolist() == np.cumsum(range(8)).tolist()
    matrix = numbers(16).reshape(4, 4)
    kernels.add(matrix, matrix, (result := np.zeros((4, 4), np.uint32)).T, 16)
    assert (result == 2 * matrix.T).all()


def test_arrays_with_strides_that_overlap_lose_no_result(kernels):
    array = numbers(8)
    kernels.set(array[::2], array[::2], 1)
    assert array.tolist() == [7, 1, 7, 3, 4, 5, 6, 7]
    kernels.set(array[::2], array[1::2], 2)
    assert array.tolist() == [7, 7, 7, 3, 7, 5, 6, 7]
    with pytest.raises(UsageError, match=r"argument 1 .* has strides and overlaps another"):
        kernels.set(array, array[::2], 6)


def test_a_read_only_array_stays_so(kernels):
    fixed = np.frombuffer(bytes(16), np.int32)
    assert kernels.get(fixed, 3) == 0
    with pytest.raises(AiefoldError, match="writes to argument 2, which is a read-only array"):
        kernels.add(numbers(), numbers(), fixed, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([numbers()], r"int32_t get\(int32_t \*, int\) is called with 1 argument"),
        ([np.zeros(4, np.float32), 0], "argument 0 .* is of float32"),
        ([[1, 2], 0], "is list, and must be a numpy array"),
        ([numbers(), 0.0], "argument 1 .* must be an integer"),
        ([numbers(), 2**31], "does not fit"),
    ],
)
def test_wrong_arguments(kernels, arguments, message):
    with pytest.raises(UsageError, match=message):
        kernels.get(*arguments)


def test_what_cannot_be_passed_or_found_is_named(kernels):
    with pytest.raises(AiefoldError, match=r"passes vector.* by value"):
        kernels.by_value(numbers(16))
    with pytest.raises(AttributeError, match=r"faults\.cc does not define fill; it has .*get"):
        kernels.fill  # noqa: B018


def test_a_notice_is_given_once(kernels):
    with pytest.warns(aiefold.AiefoldWarning, match="aie::tanh has no public definition") as caught:
        kernels.approximate(), kernels.approximate()
    assert len(caught) == 1


def test_threads_have_their_own_faults(kernels):
    outcomes = []

    def work(at):
        for _ in range(200):
            outcomes.append(kernels.get(numbers(), at) == at)
        with pytest.raises(AiefoldError, match="overflows its stack"):
            kernels.recurse(numbers(), 1)
        outcomes.append(True)

    for thread in (threads := [threading.Thread(target=work, args=(at,)) for at in range(3)]):
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == [True] * 603


def test_other_crashes_still_reach_their_handler(kernels):
    script = f"""
import aiefold, ctypes, faulthandler, numpy, os
kernels = aiefold.compile_kernels({str(SOURCE)!r})
def crash():
    try:
        kernels.jump(numpy.zeros(4, "i4"), 16)
    except aiefold.AiefoldError:
        print("caught", flush=True)
for change in (faulthandler.disable, faulthandler.enable, faulthandler.disable, faulthandler.enable):
    change()
    crash()
if not os.fork():
    crash()
    os._exit(0)
os.wait()
ctypes.string_at(16)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ, timeout=60)
    assert (done.stdout, done.returncode) == ("caught\n" * 5, -11)
    assert done.stderr.count("Fatal Python error") == 1

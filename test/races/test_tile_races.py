"""Each fault is found at its op, and its twin has no finding. The comments in the designs mark those ops."""

import aie_opt
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest

from aiefold import check

T = "memref<16xi32>"
TAKE, GIVE = "aie.objectfifo.acquire", "aie.objectfifo.release"
KERNELS = {"use": T, "fill": T, "part": f"{T}, i32", "half": "memref<8xi32, strided<[1], offset: ?>>"}


def core(number, body):
    """It copies @in to @out, and does `body` before it releases the two, unless that releases them itself."""
    names = f"@in{number}(Consume, 1)", f"@out{number}(Produce, 1)"
    view = f"!aie.objectfifosubview<{T}>"
    lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 8, 16, 2**32)] + ["%one = arith.constant 1 : i32"]
    lines.append(f"scf.for %turn = %c0 to %c{2**32} step %c1 {{")
    for value, name in zip("xy", names, strict=True):
        lines += [
            f"%{value}s = {TAKE} {name} : {view}",
            f"%{value} = aie.objectfifo.subview.access %{value}s[0] : {view} -> {T}",
        ]
    lines += [f"memref.copy %x, %y : {T} to {T}", body, *(f"{GIVE} {name}" for name in names if name not in body)]
    return "\n".join([f"%core{number} = aie.core(%t{number}) {{", *lines, "}", "aie.end", "}"])


def transfers(*numbers, first=0):
    """Four objects through each of these cores, and then the waits."""
    pattern, lines = "[0, 0, 0, {}][1, 1, 1, 64][0, 0, 0, 1]", []
    for n in numbers:
        for at, (buffer, fifo) in enumerate([("a", "in"), ("b", "out")]):
            place = pattern.format(first + 64 * n)
            fields = f"id = {2 * n + at} : i64, metadata = @{fifo}{n}"
            lines.append(f"aiex.npu.dma_memcpy_nd(%{buffer}{place}) {{{fields}}} : memref<128xi32>")
    return "\n".join([*lines, *(f"aiex.npu.dma_wait {{symbol = @out{n}}}" for n in numbers)])


def design(*bodies, sequence=None, initial="", locks=""):
    lines = ["aie.device(npu2) {", "%shim = aie.tile(0, 0)", "%t0 = aie.tile(0, 2)", "%t1 = aie.tile(0, 3)", locks]
    lines.append(f'%shared = aie.buffer(%t0) {{sym_name = "shared"}} : {T} {initial}')
    lines += [f"func.func private @{name}({types})" for name, types in KERNELS.items()]
    for n, body in enumerate(bodies):
        lines.append(f"aie.objectfifo @in{n}(%shim, {{%t{n}}}, 2 : i32) : !aie.objectfifo<{T}>")
        lines += [f"aie.objectfifo @out{n}(%t{n}, {{%shim}}, 2 : i32) : !aie.objectfifo<{T}>", core(n, body)]
    sequence = sequence or (transfers(0, 1) if bodies[1:] else f"{transfers(0)}\n{transfers(0, first=64)}")
    return "\n".join([*lines, "aie.runtime_sequence(%a: memref<128xi32>, %b: memref<128xi32>) {", sequence, "}", "}"])


def call(kernel, operands="%shared"):
    return f"func.call @{kernel}({operands}) : ({KERNELS[kernel]}) -> ()"


def stores(start, end, step=1):
    return f"scf.for %i = %c{start} to %c{end} step %c{step} {{\nmemref.store %one, %shared[%i] : {T} // !\n}}"


def half(start):
    return f"%h = memref.subview %shared[%c{start}] [8] [1] : {T} to {KERNELS['half']}\n{call('half', '%h')} // !"


def lock(name, initial, tile=0, number=""):
    return f'%{name} = aie.lock(%t{tile}{number}) {{init = {initial} : i32, sym_name = "{name}"}}\n'


def under(acquired, body, released):
    return f"aie.use_lock(%{acquired}, AcquireGreaterEqual, %one)\n{body}\naie.use_lock(%{released}, Release, %one)"


def write(value):
    return f"%v{value} = arith.constant {value} : i32\naiex.npu.rtp_write(@shared, 0, %v{value}) : i32 // !"


def with_writes(*places):
    """Two rounds of transfers, with a write of a new value before each of these lines."""
    lines = f"{transfers(0)}\n{transfers(0, first=64)}".splitlines()
    for value, place in reversed(list(enumerate(places, 1))):
        lines.insert(place, write(value))
    return "\n".join(lines)


READ, SAVE = f"memref.copy %shared, %y : {T} to {T} // !", f"memref.copy %x, %shared : {T} to {T} // !"
LOAD = f"%p = memref.load %shared[%c0] : {T}\nmemref.store %p, %y[%c0] : {T}"
BY_DATA = f"%n = memref.load %x[%c0] : {T}\n%i = arith.index_cast %n : i32 to index\n"
BY_DATA += f"memref.store %one, %shared[%i] : {T} // !"
POLL = f"""scf.while : () -> () {{
%flag = memref.load %shared[%c0] : {T}
%waits = arith.cmpi ne, %flag, %one : i32
scf.condition(%waits)
}} do {{
scf.yield
}}"""
PAIR, TABLE = lock("free", 1) + lock("full", 0), f"= dense<{list(range(16))}>"
IN, OUT = f"{GIVE} @in0(Consume, 1)\n", f"{GIVE} @out0(Produce, 1)\n"
DEFAULT = f"memref.store %one, %shared[%c0] : {T}"
GATE = "aie.use_lock(%go, AcquireGreaterEqual, %one)"
ONE_OBJECT = "\n".join(transfers(0, first=16 * n).replace("1, 64]", "1, 16]") for n in range(8))
WARNING, REMARK = ("tile-race", "warning"), ("tile-race", "remark")
PARAMETER = ("host-race", "warning")

DESIGNS = {
    "kernel_after_release": (design(f"{IN}{call('use', '%x')} // !"), WARNING),
    "kernel_after_release_of_the_only_object": (
        design(f"{IN}{call('use', '%x')} // !").replace("2 : i32)", "1 : i32)"),
        WARNING,
    ),
    "kernel_after_release_of_output": (design(f"{OUT}{call('fill', '%y')} // !"), WARNING),
    "store_after_release": (design(f"{OUT}memref.store %one, %y[%c1] : {T} // !"), WARNING),
    "load_of_released_output": (design(f"{OUT}%p = memref.load %y[%c1] : {T}"), None),
    "after_release_but_awaited": (design(f"{IN}{call('use', '%x')} // !", sequence=ONE_OBJECT), REMARK),
    "two_cores": (design(SAVE, READ), WARNING),
    "two_cores_in_turn": (design(SAVE, READ, sequence=f"{transfers(0)}\n{transfers(1)}"), None),
    "two_cores_with_locks": (design(under("free", SAVE, "full"), under("full", READ, "free"), locks=PAIR), None),
    "lock_starts_too_high": (
        design(under("free", SAVE, "full"), under("full", READ, "free"), locks=lock("free", 2) + lock("full", 0)),
        WARNING,
    ),
    "mutex": (design(*[under("m", SAVE, "m")] * 2, locks=lock("m", 1)), ("arrival-order", "remark")),
    "halves": (design(stores(0, 8), stores(8, 16)), None),
    "interleaved": (design(stores(0, 16, 2), stores(1, 16, 2)), None),
    "one_element_in_common": (design(stores(0, 16, 8), stores(8, 16)), WARNING),
    "index_from_data": (design(stores(0, 8), BY_DATA), REMARK),
    "index_from_data_into_all": (design(stores(0, 16), BY_DATA), WARNING),
    "kernels_on_a_table": (design(call("use"), call("use"), initial=TABLE), None),
    "kernels_on_halves": (design(half(0), half(8)), None),
    "kernels_on_one_half": (design(half(8), half(8)), WARNING),
    "kernels_fill_and_use": (design(call("fill") + " // !", call("use") + " // !"), WARNING),
    "kernels_pick_a_part": (design(*[call("part", "%shared, %one") + " // !"] * 2), REMARK),
    "parameter_after_each_wait": (design(LOAD, sequence=with_writes(0, 3)), None),
    "parameter_before_the_wait": (design(LOAD, sequence=with_writes(0, 2)), PARAMETER),
    "parameter_after_its_input": (design(LOAD, sequence=with_writes(1)), PARAMETER),
    "parameter_of_a_kernel": (design(call("use"), sequence=with_writes(0, 2)), PARAMETER),
    "parameter_that_is_not_read": (
        design(LOAD.replace("%shared[%c0]", "%shared[%c1]"), sequence=with_writes(0, 2)),
        None,
    ),
    "parameter_with_its_old_value": (
        design(LOAD, sequence=with_writes(0, 2).replace("constant 2", "constant 1")),
        None,
    ),
    "parameter_that_is_polled": (design(POLL, sequence=with_writes(2)), ("undecided", "undecided")),
    "parameter_with_a_default": (
        design(LOAD, sequence=with_writes(0)).replace("scf.for %turn", f"{DEFAULT}\nscf.for %turn"),
        None,
    ),
    "parameter_late_in_launch_2": (
        design(LOAD, sequence=with_writes(1, 3).replace("constant 1", "constant 0")),
        PARAMETER,
    ),
}


def found(text):
    return [each for each in check(text).findings if each.code != "output-coverage"]


@pytest.mark.parametrize(("text", "expected"), DESIGNS.values(), ids=DESIGNS)
def test_as_written(text, expected):
    findings = found(text)
    assert [(each.code, each.severity) for each in findings] == [expected] * bool(expected)
    for finding in (each for each in findings if each.code != "arrival-order"):
        assert text.splitlines()[finding.position.line - 1].endswith("// !")
        assert finding.notes or finding.severity == "remark"


@pytest.mark.aie_opt
@pytest.mark.parametrize(("text", "expected"), DESIGNS.values(), ids=DESIGNS)
def test_as_lowered(text, expected):
    lowered = aie_opt.lower(text)
    assert not lowered.returncode, lowered.stderr
    if POLL in text and "scf.while" not in lowered.stdout:
        pytest.skip("MLIR has removed the loop, since it only loads")
    assert {(each.code, each.severity) for each in found(lowered.stdout)} == ({expected} - {None})


def gated(number, body, sequence=None):
    return found(design(body, locks=lock("go", 0, number=number), sequence=sequence))


def test_a_hang_is_certain_only_if_no_kernel_can_name_the_lock():
    body = f"{GATE}\n{call('use', '%x')}"
    assert [each.severity for each in gated("", body)] == ["error"]
    assert [each.severity for each in gated(", 9", GATE)] == ["error"]
    [finding] = gated(", 9", body)
    assert finding.severity == "undecided"
    assert "unless the kernel use" in finding.message


def test_a_kernel_may_use_a_lock_that_it_is_given():
    body = f"{GATE}\n%id = arith.index_cast %go : index to i32\n{call('part', '%x, %id')}"
    assert [each.severity for each in gated("", body)] == ["undecided"]


def test_a_race_is_undecided_where_kernels_may_take_locks():
    bodies = call("fill"), call("use")
    outcomes = [check(design(*bodies, locks=lock("free", 1, number=n))).outcome for n in ("", ", 9")]
    assert outcomes == ["risky", "undecided"]


@pytest.mark.parametrize(("place", "expected"), [(2, [PARAMETER]), (3, [])])
def test_a_lock_is_set_again_after_its_value_is_taken(place, expected):
    lines = f"{transfers(0)}\n{transfers(0, first=64)}".splitlines()
    for at in (place, 0):
        lines.insert(at, "aiex.set_lock(%go, 4)")
    findings = gated("", GATE, "\n".join(lines))
    assert [(each.code, each.severity) for each in findings] == expected

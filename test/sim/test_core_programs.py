"""What a core computes, against numpy and against MLIR's own constant folder."""

import itertools
import re

import ml_dtypes
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest

from aiefold import AiefoldError, UndecidedError, check, load, run_pipeline

DTYPES = {"i8": np.int8, "i32": np.int32, "f32": np.float32, "bf16": ml_dtypes.bfloat16}


def design(body, given="i32", made="i32", count=16, outside=""):
    """`body` makes %y of %x, each of `count` elements."""
    x, y = f"memref<{count}x{given}>", f"memref<{count}x{made}>"
    whole = f"[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]"
    return f"""
    aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %tile = aie.tile(0, 2)
      {outside}
      aie.objectfifo @in(%shim, {{%tile}}, 1 : i32) : !aie.objectfifo<{x}>
      aie.objectfifo @out(%tile, {{%shim}}, 1 : i32) : !aie.objectfifo<{y}>
      %core = aie.core(%tile) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %n = arith.constant {count} : index
        %x = aie.objectfifo.acquire @in(Consume, 1) : {x}
        %y = aie.objectfifo.acquire @out(Produce, 1) : {y}
        {body.replace("$X", x).replace("$Y", y)}
        aie.objectfifo.release @out(Produce, 1)
        aie.end
      }}
      aie.runtime_sequence(%a: {x}, %b: {y}) {{
        aiex.npu.dma_memcpy_nd(%a{whole}) {{id = 0 : i64, metadata = @in}} : {x}
        aiex.npu.dma_memcpy_nd(%b{whole}) {{id = 1 : i64, metadata = @out}} : {y}
        aiex.npu.dma_wait {{symbol = @out}}
      }}
    }}"""


def on_pairs(compute):
    """Sets y[i] from %p = x[i] and %q = x[n - 1 - i]."""
    return f"""
    scf.for %i = %c0 to %n step %c1 {{
      %last = arith.subi %n, %c1 : index
      %j = arith.subi %last, %i : index
      %p = memref.load %x[%i] : $X
      %q = memref.load %x[%j] : $X
      {compute}
      memref.store %r, %y[%i] : $Y
    }}"""


def folded(compute, type_, made, pairs):
    functions = "".join(
        f"func.func @f{index}() -> {made} {{ %p = arith.constant {p} : {type_}  %q = arith.constant {q} : {type_}\n"
        f"{compute}\n return %r : {made} }}\n"
        for index, (p, q) in enumerate(pairs)
    )
    return [int(value) for value in re.findall(r"arith.constant (-?\d+)", run_pipeline(functions, "canonicalize"))]


INTEGERS = np.array([-127, -77, -3, 2, 5, 100, 127, 9], np.int8)
BINARY = "addi subi muli divsi divui remsi remui ceildivsi floordivsi andi ori xori minsi maxsi minui maxui"
ORDERS = "eq ne slt sle sgt sge ult ule ugt uge"
FLOAT_ORDERS = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"


@pytest.mark.parametrize(
    "compute",
    [f"%r = arith.{name} %p, %q : i8" for name in BINARY.split()]
    + [f"%t = arith.cmpi {name}, %p, %q : i8\n %r = arith.extui %t : i1 to i8" for name in ORDERS.split()],
)
def test_integers_as_mlir_folds_them(compute):
    expected = folded(compute, "i8", "i8", zip(INTEGERS, INTEGERS[::-1], strict=True))
    assert load(design(on_pairs(compute), "i8", "i8", 8))(INTEGERS).tolist() == expected


@pytest.mark.parametrize("name", FLOAT_ORDERS.split())
def test_float_comparisons_as_mlir_folds_them(name):
    firsts, seconds = zip(*itertools.product([1.0, 2.0, np.nan], repeat=2), strict=True)
    values = np.array([*firsts, *reversed(seconds)], np.float32)
    compute = f"%t = arith.cmpf {name}, %p, %q : f32\n %r = arith.extui %t : i1 to i32"
    spelled = [f"0x{bits:08X}" for bits in values.view(np.uint32)]
    expected = folded(compute, "f32", "i32", zip(spelled, spelled[::-1], strict=True))
    assert load(design(on_pairs(compute), "f32", "i32", 18))(values).tolist() == expected


def test_bf16_rounds_after_each_op():
    x = np.random.default_rng(0).normal(size=16).astype(ml_dtypes.bfloat16)
    compute = "%k = arith.constant 0.3 : bf16\n %s = arith.mulf %p, %k : bf16\n %r = arith.addf %s, %q : bf16"
    expected = x * ml_dtypes.bfloat16(0.3) + x[::-1]
    assert load(design(on_pairs(compute), "bf16", "bf16"))(x).tobytes() == expected.tobytes()


X = np.arange(16, dtype=np.int32) ** 2 - 40
PROGRAMS = {
    "carried values": (
        """%z = arith.constant 0 : i32
        %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %z) -> i32 {
          %v = memref.load %x[%i] : $X
          %next = arith.addi %sum, %v : i32
          memref.store %next, %y[%i] : $Y
          scf.yield %next : i32
        }""",
        np.cumsum(X),
    ),
    "branches on data": (
        on_pairs("""%t = arith.cmpi slt, %p, %q : i32
        %r = scf.if %t -> i32 { scf.yield %p : i32 } else { scf.yield %q : i32 }"""),
        np.minimum(X, X[::-1]),
    ),
    "while": (
        """%end = scf.while (%i = %c0) : (index) -> index {
          %more = arith.cmpi ult, %i, %n : index
          scf.condition(%more) %i : index
        } do {
        ^body(%j: index):
          %v = arith.index_cast %j : index to i32
          memref.store %v, %y[%j] : $Y
          %next = arith.addi %j, %c1 : index
          scf.yield %next : index
        }""",
        np.arange(16),
    ),
    "blocks": (
        """cf.br ^head(%c0 : index)
        ^head(%i: index):
          %more = arith.cmpi ult, %i, %n : index
          cf.cond_br %more, ^body, ^exit
        ^body:
          %v = memref.load %x[%i] : $X
          %w = func.call @twice(%v) : (i32) -> i32
          memref.store %w, %y[%i] : $Y
          %next = arith.addi %i, %c1 : index
          cf.br ^head(%next : index)
        ^exit:""",
        2 * X,
    ),
    "switch": (
        on_pairs("""%r = scf.index_switch %i -> i32 case 3 { scf.yield %q : i32 } default { scf.yield %p : i32 }"""),
        np.where(np.arange(16) == 3, X[12], X),
    ),
    "vectors": (
        """%half = memref.subview %x[1] [8] [2] : $X to memref<8xi32, strided<[2], offset: 1>>
        %into = memref.alloca() : memref<8xi32>
        memref.copy %half, %into : memref<8xi32, strided<[2], offset: 1>> to memref<8xi32>
        %v = vector.load %into[%c0] : memref<8xi32>, vector<8xi32>
        %k = arith.constant dense<[1, 2, 3, 4, 5, 6, 7, 8]> : vector<8xi32>
        %w = arith.muli %v, %k : vector<8xi32>
        vector.transfer_write %w, %y[%c0] {in_bounds = [true]} : vector<8xi32>, $Y
        %sum = vector.reduction <add>, %v : vector<8xi32> into i32
        %all = vector.broadcast %sum : i32 to vector<8xi32>
        %low = arith.minsi %all, %w : vector<8xi32>
        %c8 = arith.constant 8 : index
        vector.store %low, %y[%c8] : $Y, vector<8xi32>""",
        np.concatenate([X[1::2] * np.arange(1, 9), np.minimum(X[1::2].sum(), X[1::2] * np.arange(1, 9))]),
    ),
    "affine and a table": (
        """%table = memref.get_global @table : memref<2xi32>
        affine.for %i = 0 to 16 {
          %v = affine.load %table[%i mod 2] : memref<2xi32>
          affine.store %v, %y[%i] : $Y
        }""",
        np.tile([7, -9], 8),
    ),
}
OUTSIDE = """
memref.global "private" constant @table : memref<2xi32> = dense<[7, -9]>
func.func @twice(%v: i32) -> i32 { %w = arith.addi %v, %v : i32  return %w : i32 }
func.func private @count(memref<16xi32>) -> i32
"""


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    body, expected = PROGRAMS[name]
    text = design(body, outside=OUTSIDE)
    assert check(text).outcome == "sound"
    np.testing.assert_array_equal(load(text)(X), expected)


@pytest.mark.parametrize("index", [-1, 16])
def test_an_index_outside_a_buffer_is_an_error_at_its_line(index):
    text = design(f"%i = arith.constant {index} : index\n %v = memref.load %x[%i] : $X")
    with pytest.raises(AiefoldError, match="out-of-bounds") as caught:
        load(text)(X)
    assert "memref.load" in text.splitlines()[caught.value.position.line - 1]


def test_an_op_without_a_model_stops_a_run_and_not_a_check():
    text = design("%v = memref.load %x[%c0] : $X\n %w = math.ctpop %v : i32")
    assert check(text)
    with pytest.raises(UndecidedError, match=r"no model of math\.ctpop"):
        load(text)(X)


def test_a_kernel_that_steers_the_core_is_undecided_until_it_runs():
    body = """%k = func.call @count(%x) : ($X) -> i32
    %t = arith.trunci %k : i32 to i1
    scf.if %t { %more = aie.objectfifo.acquire @in(Consume, 1) : $X }
    memref.store %k, %y[%c0] : $Y"""
    text = design(body, outside=OUTSIDE)
    [finding] = check(text).findings
    assert (finding.severity, "func.call" in text.splitlines()[finding.position.line - 1]) == ("undecided", True)
    assert load(text, kernels={"count": lambda x: (x > 0).sum()})(X)[0] == 9


def test_what_a_model_raises_is_told_with_the_call():
    text = design("%k = func.call @count(%x) : ($X) -> i32", outside=OUTSIDE)
    with pytest.raises(AiefoldError, match="count has raised ZeroDivisionError") as caught:
        load(text, kernels={"count": lambda x: 1 // 0})(X)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)

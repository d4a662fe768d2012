"""Loops that run as array operations, against the scalar run and against plain Python."""

import itertools
import os

import numpy as np
import pytest
from sim.random_loops import SIZE, RandomLoop
from sim.test_core_programs import design

from aiefold import AiefoldError, load
from aiefold.model.core_code import DTYPES, Op, ValueType
from aiefold.model.op_kinds import FloatOp, IntegerOp, MathOp
from aiefold.sim import core_compiler
from aiefold.sim.array_loops import loop
from aiefold.sim.core_ops import function_of, lane_function_of

DESIGNS = int(os.environ.get("AIEFOLD_DESIGNS", "150"))
INTEGERS, FLOATS = ("i8", "i16", "i32", "i64"), ("bf16", "f16", "f32", "f64")


def scalar(name):
    return ValueType("scalar", DTYPES.get(name, "bool"), (), int(name.lstrip("bfi")))


@pytest.fixture
def finished(monkeypatch):
    """For each loop that was reached, whether arrays took all its turns."""
    outcomes, run = [], loop.ArrayLoop.run

    def watched(self, start, end, *values):
        first, *carried = run(self, start, end, *values)
        outcomes.append(first >= end > start)
        return first, *carried

    monkeypatch.setattr(loop.ArrayLoop, "run", watched)
    return outcomes


def outcome(simulator, x):
    try:
        return simulator(x).tobytes()
    except AiefoldError as error:
        return str(error)


def scalar_outcome(simulator, x):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core_compiler, "array_loop", lambda *_: None)
        return outcome(simulator, x)


def test_random_loops(monkeypatch, finished):
    monkeypatch.setattr(loop, "FEWEST_TURNS", 1)
    as_arrays = faults = 0
    for seed in range(DESIGNS):
        random = np.random.default_rng(seed)
        monkeypatch.setattr(loop, "_TURNS_AT_ONCE", int(random.choice([5, 64])))
        monkeypatch.setattr(loop, "_ENOUGH_LANES", int(random.choice([2, 256])))
        name = str(random.choice([*INTEGERS, "bf16", "f32"]))
        dtype = scalar(name).element
        x = np.frombuffer(random.bytes(SIZE * dtype.itemsize), dtype)
        x = x if seed % 2 else (random.normal(size=SIZE) * 9).astype(dtype)
        program = RandomLoop(seed, name, dtype)
        text = design("\n".join(program.mlir), name, name, SIZE)
        finished.clear()
        found, expected = outcome(load(text), x), program.evaluate(x)
        assert found == scalar_outcome(load(text), x), seed
        if isinstance(expected, Exception):
            assert ("out of bounds" if isinstance(expected, IndexError) else "no defined result") in found, seed
            faults += 1
        else:
            with np.errstate(invalid="ignore"):
                assert np.array_equal(np.frombuffer(found, dtype), expected, equal_nan=True), seed
            as_arrays += finished == [True]
    assert as_arrays > DESIGNS / 4
    assert faults


def edge_values(type_):
    if type_.is_integer:
        half = 2 ** (type_.element_bits - 1)
        numbers = (-half, 1 - half, -77, -2, -1, 0, 1, 2, 7, 63, half // 3, half - 1)
        return np.array([each for each in numbers if -half <= each < half], np.int64)
    numbers = [0, 1, 0.5, 2, 1 / 3, 2.5, 100.7, 300, 1e-7, 1e-40, 3e9, 1e19, 3e38, np.inf, np.nan]
    values = np.array([*numbers, *(-each for each in map(float, numbers))]).astype(type_.element)
    return np.append(values, np.frombuffer(b"\xff" * values.itemsize, values.dtype))


def signatures(kind):
    """Of each form of the op: its operands' types, its result's, and its predicate."""
    name, integers = kind.name, ("i1", *INTEGERS)
    types = integers if isinstance(kind, IntegerOp) or name == "ABSI" else FLOATS
    if name.startswith("CMP"):
        return [([each] * 2, "i1", at) for each in types for at in range(10 if name == "CMPI" else 16)]
    if name == "BITCAST":
        pairs = [(a, b) for a in INTEGERS for b in FLOATS if a[-2:] == b[-2:]]
        return [([a], b, 0) for pair in pairs for a, b in (pair, pair[::-1])]
    if name.startswith(("EXT", "TRUNC", "INDEX", "FPTO")) or name.endswith("TOFP"):
        given, made = integers if name.endswith("TOFP") else types, integers if name.startswith("FPTO") else types
        return [([a], b, 0) for a in given for b in made]
    count = {"FMA": 3, "POWF": 2, "NEGF": 1}.get(name, 1 if isinstance(kind, MathOp) else 2)
    return [([each] * count, each, 0) for each in types]


@np.errstate(all="ignore")
@pytest.mark.parametrize("kind", [*IntegerOp, *FloatOp, *MathOp], ids=lambda kind: kind.name)
def test_an_op_gives_each_lane_the_bits_of_a_scalar(kind):
    for given, made, predicate in signatures(kind):
        types, count = list(map(scalar, (*given, made))), len(given)
        op = Op(kind, "", None, tuple(range(count)), (count,), {"predicate": predicate})
        one, many = function_of(op, types), lane_function_of(op, types)
        values = edge_values(types[0])
        values = values[::2] if count == 3 or kind is FloatOp.CMPF else values
        if count == 1 and not types[0].is_integer:
            values = np.append(values, (np.random.default_rng(0).normal(size=300) * 9).astype(values.dtype))
        rows = list(itertools.product(values.tolist() if types[0].is_integer else values, repeat=count))
        is_shift, divides = "SH" in kind.name, isinstance(kind, IntegerOp) and kind.name[-5:-2] in ("DIV", "REM")
        for row in [each for each in rows if (is_shift and not 0 <= each[1] < 64) or (divides and not each[1])]:
            rows.remove(row)
            with pytest.raises(ArithmeticError):
                many(*(np.array([each]) for each in row))
        dtype = np.int64 if types[-1].is_integer else types[-1].element
        results = [one(*row) for row in rows]
        assert {type(each) for each in results} == {int if types[-1].is_integer else dtype.type}
        expected = np.array(results, dtype)
        columns = [np.array(column, values.dtype) for column in zip(*rows, strict=True)]
        assert many(*columns).tobytes() == expected.tobytes(), (given, made, predicate)
        # Here the last operand is one value for all lanes.
        for at in range(len(values) if count == 2 and len(rows) == len(values) ** 2 else 0):
            found = many(columns[0][at :: len(values)].copy(), rows[at][1])
            assert found.tobytes() == expected[at :: len(values)].tobytes(), (given, rows[at])


def each_turn(body, head="", before="", after=""):
    return f"""%k = arith.constant 7 : i32  %c2 = arith.constant 2 : index  %c8 = arith.constant 8 : index
    %c7 = arith.constant 7 : index  %m = arith.subi %n, %c1 : index
    {before}
    {"%r = " * bool(head)}scf.for %i = %c0 to %m step %c1 {head} {{
      %j = arith.addi %i, %c1 : index
      %v = memref.load %x[%i] : $X
      {body}
    }}
    {after}"""


def reduction(body):
    return each_turn(body, "iter_args(%s = %k) -> i32", after="memref.store %r, %y[%c0] : $Y")


def padded(*values):
    return np.pad(np.hstack(values), (0, len(X) - len(np.hstack(values))))


X = np.random.default_rng(1).integers(-999, 999, 256, np.int32)
HEAD, COPY = X[:-1], "memref.copy %x, %y : $X to $Y"
SIDE_BY_SIDE = {
    "in place, from the next element": (
        each_turn("%w = memref.load %y[%j] : $Y  memref.store %w, %y[%i] : $Y", before=COPY),
        np.append(X[1:], X[-1]),
    ),
    "a histogram": (
        each_turn("""%u = arith.index_cast %v : i32 to index  %b = arith.andi %u, %c7 : index
        %h = memref.load %y[%b] : $Y  %g = arith.addi %h, %k : i32  memref.store %g, %y[%b] : $Y"""),
        padded(7 * np.bincount(HEAD & 7)),
    ),
    "a sum in memory, with a constant for each use as IRON prints it": (
        each_turn("""%a = arith.constant 0 : index  %h = memref.load %y[%a] : $Y  %g = arith.addi %h, %v : i32
        %b = arith.constant 0 : index  memref.store %g, %y[%b] : $Y"""),
        padded(HEAD.sum()),
    ),
    "a division under its guard": (
        each_turn("""%w = arith.andi %v, %k : i32  %z = arith.constant 0 : i32  %t = arith.cmpi ne, %w, %z : i32
        scf.if %t { %q = arith.divui %k, %w : i32  memref.store %q, %y[%i] : $Y }"""),
        padded([7 // (each & 7) if each & 7 else 0 for each in HEAD]),
    ),
    "a branch that reads what its turn has stored": (
        each_turn("""memref.store %v, %y[%i] : $Y  %t = arith.cmpi slt, %v, %k : i32
        scf.if %t { %w = memref.load %y[%i] : $Y  %u = arith.subi %k, %w : i32  memref.store %u, %y[%i] : $Y }"""),
        padded(np.where(HEAD < 7, 7 - HEAD, HEAD)),
    ),
    "a sum of some": (
        reduction("""%t = arith.cmpi sgt, %v, %k : i32
        %w = scf.if %t -> i32 { %u = arith.addi %s, %v : i32  scf.yield %u : i32 } else { scf.yield %s : i32 }
        scf.yield %w : i32"""),
        padded(7 + HEAD[HEAD > 7].sum()),
    ),
    "a minimum by select": (
        reduction("%t = arith.cmpi slt, %v, %s : i32  %w = arith.select %t, %v, %s : i32  scf.yield %w : i32"),
        padded(HEAD.min()),
    ),
    "a sum in a nest": (
        reduction("""%w = scf.for %l = %c0 to %c8 step %c1 iter_args(%p = %s) -> i32 {
          %u = arith.addi %p, %v : i32  scf.yield %u : i32 }
        scf.yield %w : i32"""),
        padded(7 + 8 * HEAD.sum()),
    ),
    "the element before": (
        each_turn(
            "%w = arith.subi %v, %s : i32  memref.store %w, %y[%i] : $Y  scf.yield %v : i32",
            "iter_args(%s = %k) -> i32",
        ),
        padded(np.diff(HEAD, prepend=7)),
    ),
}
IN_TURN = {
    "from the turn before": (
        each_turn("%w = memref.load %y[%i] : $Y  %u = arith.addi %w, %v : i32  memref.store %u, %y[%j] : $Y"),
        np.append(0, np.cumsum(HEAD)),
    ),
    "through a view of other elements": (
        each_turn(
            """%w = memref.load %low[%i] : memref<1024xi8>  %u = arith.extsi %w : i8 to i32
            %g = arith.addi %u, %k : i32  memref.store %g, %words[%i] : $Y""",
            before="""%low = memref.alloca() : memref<1024xi8>
            %words = memref.view %low[%c0][] : memref<1024xi8> to $Y""",
            after="%l = memref.load %words[%c8] : $Y  memref.store %l, %y[%c0] : $Y",
        ),
        padded(14),  # Turn 2 has stored the byte that turn 8 loads.
    ),
}


@pytest.mark.parametrize("name", [*SIDE_BY_SIDE, *IN_TURN])
def test_which_loops_run_as_arrays(name, finished):
    body, expected = (SIDE_BY_SIDE | IN_TURN)[name]
    np.testing.assert_array_equal(load(design(body, count=len(X)))(X), expected)
    assert finished == [name in SIDE_BY_SIDE]


def test_the_first_fault_is_that_of_the_earliest_turn():
    x = np.where(np.arange(256) == 200, 0, np.where(np.arange(256) == 100, -1, 5)).astype(np.int32)
    body = "%q = arith.divsi %k, %v : i32\n %u = arith.index_cast %v : i32 to index\n memref.store %q, %y[%u] : $Y"
    simulator = load(design(each_turn(body), count=256))
    assert "memref.store is out of bounds: [-1]" in outcome(simulator, x)
    assert "arith.divsi has no defined result" in outcome(simulator, x[::-1].copy())


def test_the_zero_of_a_maximum_is_positive():
    types, zeros = [scalar("f32")] * 3, np.array([0.0, -0.0], np.float32)
    for kind, is_negative in ((FloatOp.MAXIMUMF, False), (FloatOp.MINIMUMF, True)):
        function = function_of(Op(kind, "", None, (0, 1), (2,), {}), types)
        assert [np.signbit(function(*pair)) for pair in (zeros, zeros[::-1])] == [is_negative] * 2

"""A core's memref views and vector ops, against numpy."""

import numpy as np
import pytest
from sim.test_core_programs import X, design, on_pairs

from aiefold import AiefoldError, UndecidedError, check, load

ROWS = "%rows = memref.expand_shape %x [[0, 1]] output_shape [4, 4] : $X into memref<4x4xi32>\n"
MATRIX = """%v = vector.load %x[%c0] : $X, vector<16xi32>
%m = vector.shape_cast %v : vector<16xi32> to vector<4x4xi32>
"""
TAIL = "memref<8xi32, strided<[1], offset: 8>>"


def each_of(compute):
    """Sets y[i] to %r, where %hi and %lo are i // 4 and i % 4."""
    return f"""%c4 = arith.constant 4 : index
    scf.for %i = %c0 to %n step %c1 {{
      %hi = arith.divui %i, %c4 : index
      %lo = arith.remui %i, %c4 : index
      {compute}
      memref.store %r, %y[%i] : $Y
    }}"""


def of_the_tail(offset):
    """Four elements from `offset`, by way of a view of the last eight."""
    view = f"memref<4xi32, strided<[1], offset: {offset}>>"
    return f"""%tail = memref.subview %x[8][8][1] : $X to {TAIL}
    %t = memref.reinterpret_cast %tail to offset: [{offset}], sizes: [4], strides: [1] : {TAIL} to {view}
    """ + each_of(f"%r = memref.load %t[%lo] : {view}")


PROGRAMS = {
    "expand_shape": (ROWS + each_of("%r = memref.load %rows[%lo, %hi] : memref<4x4xi32>"), X.reshape(4, 4).T),
    "reinterpret_cast": (
        """%t = memref.reinterpret_cast %x to offset: [3], sizes: [4, 4], strides: [1, 2]
          : $X to memref<4x4xi32, strided<[1, 2], offset: 3>>
        """
        + each_of("%r = memref.load %t[%hi, %lo] : memref<4x4xi32, strided<[1, 2], offset: 3>>"),
        [X[3 + row + 2 * column] for row in range(4) for column in range(4)],
    ),
    # The offset counts from the start of the allocation, and replaces that of the view.
    "reinterpret_cast inside a subview": (of_the_tail(9), np.tile(X[9:13], 4)),
    "reinterpret_cast before a subview": (of_the_tail(2), np.tile(X[2:6], 4)),
    "cast and dim": (
        "%any = memref.cast %x : $X to memref<?xi32>\n%size = memref.dim %any, %c0 : memref<?xi32>\n"
        + each_of("""%last = arith.subi %size, %c1 : index
        %j = arith.subi %last, %i : index
        %r = memref.load %any[%j] : memref<?xi32>"""),
        X[::-1],
    ),
    "a view of bytes": (
        """%bytes = memref.alloc() : memref<68xi8>
        %shift = arith.constant 4 : index
        %words = memref.view %bytes[%shift][] : memref<68xi8> to $X
        memref.copy %x, %words : $X to $X
        """
        + each_of("%b = memref.load %bytes[%i] : memref<68xi8>\n%r = arith.extui %b : i8 to i32")
        + "\nmemref.dealloc %bytes : memref<68xi8>",
        [0, 0, 0, 0, *X[:3].tobytes()],
    ),
    "extract": (MATRIX + each_of("%r = vector.extract %m[2, %lo] : i32 from vector<4x4xi32>"), np.tile(X[8:12], 4)),
    "insert leaves its operand as it was": (
        MATRIX
        + """%row = vector.extract %m[3] : vector<4xi32> from vector<4x4xi32>
        %new = vector.insert %row, %m[%c1] : vector<4xi32> into vector<4x4xi32>
        %change = arith.subi %new, %m : vector<4x4xi32>
        %flat = vector.shape_cast %change : vector<4x4xi32> to vector<16xi32>
        vector.store %flat, %y[%c0] : $Y, vector<16xi32>""",
        X.reshape(4, 4)[[0, 3, 2, 3]] - X.reshape(4, 4),
    ),
    "uitofp and bitcast": (
        on_pairs("%f = arith.uitofp %p : i32 to f32\n%r = arith.bitcast %f : f32 to i32"),
        X.astype(np.uint32).astype(np.float32).view(np.int32),
    ),
    "shli": (on_pairs("%k = arith.constant 27 : i32\n%r = arith.shli %p, %k : i32"), X << 27),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs(name):
    body, expected = PROGRAMS[name]
    np.testing.assert_array_equal(load(design(body))(X), np.ravel(expected))


@pytest.mark.parametrize(
    "body",
    [
        "%v = vector.load %x[%c1] : $X, vector<16xi32>",
        "%v = memref.subview %x[%c1][16][1] : $X to memref<16xi32, strided<[1], offset: ?>>",
        of_the_tail(13),
    ],
    ids=["vector.load", "subview", "reinterpret_cast"],
)
def test_a_window_past_the_end_is_an_error(body):
    with pytest.raises(AiefoldError, match="out-of-bounds"):
        load(design(body))(X)


def test_reinterpreting_a_view_whose_allocation_is_not_known_stops_a_run_and_not_a_check():
    body = of_the_tail(2).replace("%t = memref.reinterpret_cast %tail", "%t = memref.reinterpret_cast %same")
    text = design(body.replace("%t =", f"%same = scf.execute_region -> {TAIL} {{ scf.yield %tail : {TAIL} }}\n%t ="))
    assert check(text)
    with pytest.raises(UndecidedError, match=r"no model of memref\.reinterpret_cast"):
        load(text)(X)

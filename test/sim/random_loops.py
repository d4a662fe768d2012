"""Random scalar loops of a core, each as MLIR and as plain Python that says what it computes."""

import math
import random
from fractions import Fraction

import numpy as np

SIZE = 96
INTEGER_OPS = {
    "addi": "{a} + {b}",
    "subi": "{a} - {b}",
    "muli": "{a} * {b}",
    "andi": "{a} & {b}",
    "ori": "{a} | {b}",
    "xori": "{a} ^ {b}",
    "maxsi": "max({a}, {b})",
    "minsi": "min({a}, {b})",
    "maxui": "max({ua}, {ub})",
    "minui": "min({ua}, {ub})",
    "divsi": "math.trunc(Fraction({a}, {b}))",
    "remsi": "{a} - {b} * math.trunc(Fraction({a}, {b}))",
    "ceildivsi": "math.ceil(Fraction({a}, {b}))",
    "floordivsi": "math.floor(Fraction({a}, {b}))",
    "divui": "math.floor(Fraction({ua}, {ub}))",
    "ceildivui": "math.ceil(Fraction({ua}, {ub}))",
    "remui": "{ua} % {ub}",
    "shli": "{a} * 2**{b}",
    "shrsi": "{a} // 2**{b}",
    "shrui": "{ua} // 2**{b}",
}
FLOAT_OPS = {"addf": "{a} + {b}", "subf": "{a} - {b}", "mulf": "{a} * {b}", "divf": "np.float64({a}) / {b}"}
INTEGER_TESTS = {"slt": "{a} < {b}", "sgt": "{a} > {b}", "ne": "{a} != {b}", "uge": "{ua} >= {ub}"}
FLOAT_TESTS = {"olt": "{a} < {b}", "ogt": "{a} > {b}", "uge": "not {a} < {b}"}


class RandomLoop:
    """Works on %x and %y, and on views of them."""

    def __init__(self, seed, type_, dtype):
        self.random, self.type, self.dtype = random.Random(seed), type_, np.dtype(dtype)
        self.is_float, self.bits = "f" in type_, 8 * self.dtype.itemsize
        self.mlir, self.python, self.depth = [], [], 0
        whole = f"memref<{SIZE}x{type_}>"
        self.memrefs = {"x": (whole, [SIZE]), "y": (whole, [SIZE])}
        for name, offset, sizes, strides in self.random.sample(
            [("x", 0, [8, 12], [12, 1]), ("y", 0, [8, 12], [12, 1]), ("y", 1, [47], [2]), ("y", 40, [56], [1])], 2
        ):
            viewed = f"memref<{'x'.join(map(str, sizes))}x{type_}, strided<{strides}, offset: {offset}>>"
            view = self.define(
                f"memref.reinterpret_cast %{name} to offset: [{offset}], sizes: {sizes}, strides: {strides} "
                f": {whole} to {viewed}",
                f"{name}[{offset}::{strides[-1]}][:{math.prod(sizes)}].reshape({sizes})",
            )
            self.memrefs[view] = viewed, sizes
        values = [self.constant()]
        self.loop(values, {})
        self.store(values[-1], "y", [self.index_constant(SIZE - 1)])

    def evaluate(self, x):
        """%y, or the exception that is the loop's fault."""

        def fit(value):
            if self.is_float:
                return float(self.dtype.type(value))
            return int.from_bytes((value % 2**self.bits).to_bytes(self.bits // 8, "little"), "little", signed=True)

        def at(memref, *indices):
            if not all(0 <= index < side for index, side in zip(indices, memref.shape, strict=True)):
                raise IndexError
            return indices

        names = {"x": x.copy(), "y": np.zeros_like(x), "np": np, "math": math, "Fraction": Fraction}
        try:
            with np.errstate(all="ignore"):
                exec("\n".join(self.python), names | {"fit": fit, "at": at})
        except (IndexError, ZeroDivisionError) as error:
            return error
        return names["y"]

    def line(self, mlir, python):
        self.mlir.append(mlir)
        self.python.append(" " * self.depth + python)

    def name(self):
        return f"v{len(self.mlir)}"

    def define(self, mlir, python):
        self.line(f"%{(name := self.name())} = {mlir}", f"{name} = {python}")
        return name

    def constant(self, number=None):
        number = self.random.choice([0, 1, 3, -1, -128, 127]) if number is None else number
        return self.define(f"arith.constant {number}{'.0' * self.is_float} : {self.type}", f"fit({number})")

    def index_constant(self, number):
        return self.define(f"arith.constant {number} : index", str(number))

    def spelled(self, template, a, b):
        return template.format(a=a, b=b, ua=f"({a} % 2**{self.bits})", ub=f"({b} % 2**{self.bits})")

    def binary(self, a, b, name=None):
        table = FLOAT_OPS if self.is_float else INTEGER_OPS
        name = name or self.random.choice(list(table))
        if name.startswith("sh"):
            b = self.binary(b, self.constant(self.bits - 1), "andi")
        elif ("div" in name or "rem" in name) and not self.is_float and self.random.random() < 0.9:
            b = self.binary(b, self.constant(1), "ori")
        return self.define(f"arith.{name} %{a}, %{b} : {self.type}", f"fit({self.spelled(table[name], a, b)})")

    def test(self, a, b):
        name, template = self.random.choice(list((FLOAT_TESTS if self.is_float else INTEGER_TESTS).items()))
        mlir = f"arith.cmp{'f' if self.is_float else 'i'} {name}, %{a}, %{b} : {self.type}"
        return self.define(mlir, self.spelled(template, a, b))

    def index(self, side, values, counters):
        """Nearly always within the side."""
        if not self.is_float and self.random.random() < 0.15:
            low = self.binary(self.random.choice(values), self.constant(7), "andi")
            return self.define(f"arith.index_cast %{low} : {self.type} to index", low)
        terms, low, high = [], 0, 0
        for counter, most in reversed(counters.items()):
            factor = self.random.choice([0, 1, 1, 1, 1, -1, 2, high - low + 1])
            if high - low + abs(factor) * most < side:
                terms.append((counter, factor))
                low, high = low + min(factor * most, 0), high + max(factor * most, 0)
        shift = self.random.choices([0, 1, 2, -1, side], [150, 30, 20, 1, 1])[0]
        total = self.index_constant(min(shift - low, side - 1 - high + (shift == side)))
        for counter, factor in terms:
            term = self.define(
                f"arith.muli %{counter}, %{self.index_constant(factor)} : index", f"{counter} * {factor}"
            )
            total = self.define(f"arith.addi %{total}, %{term} : index", f"{total} + {term}")
        return total

    def place(self, values, counters, likely):
        memref = likely if self.random.random() < 0.6 else self.random.choice(list(self.memrefs))
        return memref, [self.index(side, values, counters) for side in self.memrefs[memref][1]]

    def element(self, memref, indices):
        mlir = f"%{memref}[{', '.join('%' + each for each in indices)}] : {self.memrefs[memref][0]}"
        return mlir, f"{memref}[at({memref}, {', '.join(indices)})]"

    def load(self, memref, indices):
        mlir, python = self.element(memref, indices)
        return self.define(f"memref.load {mlir}", f"{'float' if self.is_float else 'int'}({python})")

    def store(self, value, memref, indices):
        mlir, python = self.element(memref, indices)
        self.line(f"memref.store %{value}, {mlir}", f"{python} = {value}")

    def block(self, values, counters, result, carried=None):
        self.depth += 1
        values = [*values, self.load(*self.place(values, counters, "x"))]
        for _ in range(self.random.randint(1, 4)):
            a, b = self.random.choice(values[-2:]), self.random.choice(values)
            match self.random.choice(["load", "op", "op", "select", "store", "store", "update", "if", "loop"]):
                case "load":
                    values.append(self.load(*self.place(values, counters, "x")))
                case "select":
                    test = self.test(a, b)
                    mlir = f"arith.select %{test}, %{a}, %{b} : {self.type}"
                    values.append(self.define(mlir, f"{a} if {test} else {b}"))
                case "store":
                    self.store(a, *self.place(values, counters, "y"))
                case "update":
                    place = self.place(values, counters, "y")
                    old = self.load(*self.random.choice([place, place, self.place(values, counters, place[0])]))
                    self.store(self.binary(old, a), *place)
                case "if" if self.depth < 3:
                    test, name = self.test(a, b), self.name()
                    self.line(f"%{name} = scf.if %{test} -> {self.type} {{", f"if {test}:")
                    self.block(values, counters, name)
                    self.line("} else {", "else:")
                    self.block(values, counters, name)
                    self.line("}", "pass")
                    values.append(name)
                case "loop" if self.depth < 3:
                    self.loop(values, counters)
                case _:
                    values.append(self.binary(a, b))
        if result:
            last = self.binary(carried, values[-1]) if carried and self.random.random() < 0.8 else values[-1]
            self.line(f"scf.yield %{last} : {self.type}", f"{result} = {last}")
        self.depth -= 1

    def loop(self, values, counters):
        start, step = self.random.choice([0, 0, 1]), self.random.choice([1, 1, 1, 2])
        end = self.random.choice([0, 3, 5] if counters else [4, 8, 12, 40])
        bounds = "%{} to %{} step %{}".format(*map(self.index_constant, (start, end, step)))
        name = self.name()
        counter, carried = f"{name}i", f"{name}c"
        head, counters = f"for {counter} in range({start}, {end}, {step}):", counters | {counter: max(end - 1, 0)}
        if self.random.random() < 0.6:
            self.line(f"scf.for %{counter} = {bounds} {{", head)
            self.block(values, counters, None)
            self.line("}", "pass")
            return
        self.line("", f"{carried} = {values[-1]}")
        self.line(
            f"%{name} = scf.for %{counter} = {bounds} iter_args(%{carried} = %{values[-1]}) -> {self.type} {{", head
        )
        self.block([*values, carried] if self.random.random() < 0.3 else values, counters, carried, carried)
        self.line("}", f"{name} = {carried}")
        values.append(name)

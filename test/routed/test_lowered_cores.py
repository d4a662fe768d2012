"""Cores made of blocks and branches, against a plain interpreter and against MLIR's own lowering of scf."""

import os
import random

import numpy as np
import pytest
from mlir import ir, passmanager
from sim.test_core_programs import design

from aiefold import check, load

SEEDS = range(int(os.environ.get("AIEFOLD_DESIGNS", "40")))
NUMBERS = "\n".join(f"%k{n} = arith.constant {n} : i32" for n in range(8))
CALL = "%seed = memref.load %x[%c0] : $X\n%r = func.call @f(%seed) : (i32) -> i32\nmemref.store %r, %y[%c0] : $Y"


def result(function, seed):
    return int(load(design(CALL, count=1, outside=function))(np.array([seed], np.int32))[0])


def sound_only_for(function, seed, expected):
    """The core hangs unless the function gives this, which a check must work out without data."""
    body = f"""%seed = arith.constant {seed} : i32
      %r = func.call @f(%seed) : (i32) -> i32
      %right = arith.constant {expected} : i32
      %differs = arith.cmpi ne, %r, %right : i32
      aie.objectfifo.release @in(Consume, 1)
      scf.if %differs {{ %more = aie.objectfifo.acquire @in(Consume, 1) : $X }}"""
    outcome = check(design(body, count=1, outside=function)).outcome
    assert outcome != "undecided"
    return outcome == "sound"


def random_graph(rng):
    """Each block's way out. Only a block that counts its turns may go back."""
    count, graph = rng.randint(2, 9), []
    for at in range(count):
        ahead = [rng.randint(at + 1, min(at + 3, count)) for _ in range(3)]
        kind = rng.choice(["br", "cond", "switch", "back", "until"])
        graph.append((kind, [rng.randint(0, at), *ahead[1:]] if kind in ("back", "until") else ahead))
    return graph


def as_function(graph):
    lines = ["func.func @f(%seed: i32) -> i32 {", NUMBERS, "cf.br ^b0(%seed, %k0 : i32, i32)"]
    for at, (kind, targets) in enumerate(graph):
        a, b, c = (f"^b{each}(%v{at}, %t{at} : i32, i32)" for each in targets)
        lines += [
            f"^b{at}(%x{at}: i32, %n{at}: i32):",
            f"%m{at} = arith.muli %x{at}, %k5 : i32\n%s{at} = arith.addi %m{at}, %k{at % 8} : i32",
            f"%v{at} = arith.andi %s{at}, %mask : i32\n%low{at} = arith.remui %v{at}, %k3 : i32",
            f"%t{at} = arith.addi %n{at}, %k{int(kind in ('back', 'until'))} : i32",
            {
                "br": f"cf.br {a}",
                "cond": f"%c{at} = arith.cmpi eq, %low{at}, %k1 : i32\ncf.cond_br %c{at}, {a}, {b}",
                "switch": f"cf.switch %low{at} : i32, [default: {a}, 2: {b}, 0: {c}]",
                "back": f"%c{at} = arith.cmpi slt, %t{at}, %k7 : i32\ncf.cond_br %c{at}, {a}, {b}",
                "until": f"%c{at} = arith.cmpi sge, %t{at}, %k7 : i32\ncf.cond_br %c{at}, {b}, {a}",
            }[kind],
        ]
    lines.insert(1, "%mask = arith.constant 65535 : i32")
    return "\n".join([*lines, f"^b{len(graph)}(%last: i32, %turns: i32):", "func.return %last : i32", "}"])


def interpreted(graph, value):
    at = turns = 0
    while at < len(graph):
        kind, (a, b, c) = graph[at]
        value, turns = (5 * value + at % 8) % 65536, turns + (kind in ("back", "until"))
        choices = {"br": a, "cond": a if value % 3 == 1 else b, "switch": (c, a, b)[value % 3]}
        at = choices.get(kind, a if turns < 7 else b)
    return value


@pytest.mark.parametrize("seed", SEEDS)
def test_any_graph_of_blocks(seed):
    graph = random_graph(random.Random(seed))
    function, expected = as_function(graph), interpreted(graph, seed)
    assert result(function, seed) == expected
    assert sound_only_for(function, seed, expected) and not sound_only_for(function, seed, expected + 1)


def random_nest(rng, value, depth):
    """MLIR that makes a new value of this one, that value's name, and the same as a Python function."""
    name, kind = f"%v{rng.getrandbits(40)}", rng.choice(["for", "if", "switch"] if depth else ["add"])
    if kind == "add":
        k = rng.randint(1, 7)
        return (
            f"{name}m = arith.muli {value}, %k3 : i32\n{name} = arith.xori {name}m, %k{k} : i32",
            name,
            lambda x: 3 * x % 2**32 ^ k,
        )
    inner = f"{name}s" if kind == "for" else value
    texts, results, functions = zip(*(random_nest(rng, inner, rng.randrange(depth)) for _ in range(3)), strict=True)
    first, second, third = (f"{text}\nscf.yield {each} : i32" for text, each in zip(texts, results, strict=True))
    if kind == "for":
        start, end, step = rng.randint(0, 2), rng.randint(0, 7), rng.randint(1, 3)

        def loop(x):
            for index in range(start, end, step):
                x = functions[0]((x + index) % 2**32)
            return x

        head = f"scf.for {name}i = %k{start} to %k{end} step %k{step} iter_args({name}a = {value}) -> i32 : i32"
        return f"{name} = {head} {{\n{inner} = arith.addi {name}a, {name}i : i32\n{first}\n}}", name, loop
    low = f"{name}l = arith.andi {value}, %k3 : i32\n{name}c ="
    if kind == "if":
        text = f"{low} arith.cmpi eq, {name}l, %k1 : i32\n{name} = scf.if {name}c -> i32 {{{first}}} else {{{second}}}"
        return text, name, lambda x: functions[x % 4 != 1](x)
    cases = f"case 0 {{{first}}} case 1 {{{second}}} default {{{third}}}"
    text = f"{low} arith.index_cast {name}l : i32 to index\n{name} = scf.index_switch {name}c -> i32 {cases}"
    return text, name, lambda x: functions[min(x % 4, 2)](x)


def lowered(function, passes):
    with ir.Context():
        module = ir.Module.parse(function)
        passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)
        return str(module.body.operations[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_what_mlir_makes_of_loops_and_choices(seed):
    text, name, python = random_nest(random.Random(seed), "%seed", 4)
    source = f"func.func @f(%seed: i32) -> i32 {{\n{NUMBERS}\n{text}\nfunc.return {name} : i32\n}}"
    function = lowered(source, "convert-scf-to-cf" + ",canonicalize" * (seed % 2))
    expected = int(np.uint32(python(seed)).view(np.int32))
    assert "scf." not in function and result(function, seed) == expected
    assert sound_only_for(function, seed, expected)


def test_a_check_skips_a_lowered_loop_that_only_computes():
    """It would give up long before this one ends, and cannot tell where the condition on data leads."""
    source = """func.func @f(%seed: i32) -> i32 {
      %k0 = arith.constant 0 : i32
      %k1 = arith.constant 1 : i32
      %long = arith.constant 2000000000 : i32
      %sum = scf.for %i = %k0 to %long step %k1 iter_args(%so_far = %k0) -> i32 : i32 {
        %is_less = arith.cmpi slt, %i, %seed : i32
        %next = scf.if %is_less -> i32 { scf.yield %i : i32 } else { scf.yield %so_far : i32 }
        scf.yield %next : i32
      }
      func.return %sum : i32
    }"""
    assert check(design(CALL, count=1, outside=lowered(source, "convert-scf-to-cf"))).outcome == "sound"

"""A BD's plain attributes, from MLIR through the passes to the registers, and back."""

import re

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from streams import simulator as sim
from streams.designs import BUFFER, design, memcpy

from aiefold import AiefoldError, emit, optimize, stream_as_mlir, verify

USUAL = {"burst": 3, "cache": 2}
#: An attribute, its type on a memcpy, and what it does to the simulator's fields.
HINTS = [
    ("burst_length = 128", "i64", {"burst": 1}),
    ("axcache = 0", "i32", {"cache": 0}),
    ("axcache = 11", "i32", {"cache": 11}),
]


def copy(attribute, dims=((8, 1),), **more):
    return memcpy(dims, **more).replace("{id", f"{{{attribute}, id" if attribute else "{id")


def task(attribute, on="_for @in", buffer="%a", offset=0):
    bd = f"aie.dma_bd({buffer} : {BUFFER} offset = {offset} len = 8) {{{attribute}}}"
    return f"%t{offset} = aiex.dma_configure_task{on} {{\n{bd}\naie.end\n}}\naiex.dma_start_task(%t{offset})"


def stream(**fields):
    return sim.stream(sim.bd(0, length=8, **USUAL | fields), sim.patch(0, 0, 0), sim.push(0))


@pytest.mark.parametrize(("attribute", "type_", "fields"), HINTS)
def test_a_hint_reaches_its_field_and_is_no_difference(attribute, type_, fields):
    expected = stream(**fields)
    assert emit(design(copy(f"{attribute} : {type_}"))) == expected
    assert emit(design(task(f"{attribute} : i32"))) == expected
    assert emit(stream_as_mlir(expected)) == expected
    assert verify(stream(), expected)


@pytest.mark.parametrize("field", ["out_of_order", "secure", "smid"])
def test_a_flag_is_a_difference(field):
    flagged = stream(**{field: 1})
    assert emit(stream_as_mlir(flagged)) == flagged
    assert verify(stream(), flagged).outcome == "different"


def test_a_flag_reaches_its_field():
    assert emit(design(task("out_of_order_id = 5 : i32"))) == stream(out_of_order=5)


@pytest.mark.parametrize(("attribute", "type_"), [hint[:2] for hint in HINTS])
@pytest.mark.parametrize("as_tasks", [False, True])
def test_only_transfers_with_the_same_hints_are_merged(attribute, type_, as_tasks):
    stated = f"{attribute} : {'i32' if as_tasks else type_}"
    fifo = "%core = aie.tile(0, 2)\naie.objectfifo @in(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>"
    takes = "aie.objectfifo.acquire @in(Consume, 1) : !aie.objectfifosubview<memref<8xi32>>"
    turns = "".join(f"%{name} = {takes}\naie.objectfifo.release @in(Consume, 1)\n" for name in "xy")

    def optimized(*stated):
        body = (
            task(each, offset=8 * at) if as_tasks else copy(each, offset=8 * at, bd=at)
            for at, each in enumerate(stated)
        )
        source = design(*body, definitions=f"{fifo}\naie.core(%core) {{\n{turns}aie.end\n}}")
        lines = optimize(re.sub("aie.shim_dma_allocation.*", "", source)).splitlines()
        return [each in line for line in lines if re.search("dma_bd|memcpy", line) for each in stated[:1]]

    assert optimized(stated, stated) == [True]
    assert optimized(stated, "") == [True, False]


def test_a_tile_without_the_field_refuses():
    definitions = f"%mem = aie.tile(0, 1)\n%b = aie.buffer(%mem) {{address = 0 : i32}} : {BUFFER}"
    # 64 bytes have the code 0, which no field would show.
    source = design(task("burst_length = 64 : i32", "(%mem, MM2S, 0)", "%b"), definitions=definitions)
    with pytest.raises(AiefoldError, match="burst_length is 64, but a mem tile has no such field"):
        emit(source)

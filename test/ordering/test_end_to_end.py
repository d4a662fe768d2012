"""`verify` on designs whose mem tiles are laid out differently, against what their runs give."""

import os
import random
import re
from collections import Counter
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from ordering.staged_designs import Job, Layout, design, kernel, random_job, random_layout
from sim.fifo_text import dims, fifo, link, numbers, streaming
from sim.test_object_fifo_data import core

import aiefold
from aiefold import AiefoldError, Weight, verify

TUNED = Path(__file__).parent / "Inputs"
PLAIN, RESIDENT = ((TUNED / f"gemm_{name}.mlir").read_text() for name in ("plain", "a_resident"))
STAGED = Layout("wk", "kw", True, "wk", "kw", depth=3)


def said(verdict):
    return "\n".join(map(str, (*verdict.differences, *verdict.undecided)))


def test_a_gemm_that_keeps_an_operand_in_the_mem_tiles():
    assert verify(PLAIN, RESIDENT).outcome == "same"


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        (
            "repeat_count = 4",
            "repeat_count = 2",
            "element 0 of object 32 of what the core of tile (0, 2) gets from @a0",
        ),
        ("repeat_count = 4", "repeat_count = 5", "element 0 of object 64 of"),
        ("offset = 65536 len = 65536)", "offset = 65538 len = 65536)", "argument 0, byte 131076"),
        ("offset = 262144 len = 65536)", "offset = 0 len = 65536)", "element 0 of object 64 of"),
        (
            "<size = 64, stride = 64>, <size = 16, stride = 4096>",
            "<size = 16, stride = 4096>, <size = 64, stride = 64>",
            "element 4 of object 0",
        ),
        (
            "<size = 16, stride = 4>, <size = 4, stride = 64>",
            "<size = 4, stride = 64>, <size = 16, stride = 4>",
            "element 4 of object 0",
        ),
        (
            "<size = 4, stride = 8>, <size = 8, stride = 32>",
            "<size = 8, stride = 32>, <size = 4, stride = 8>",
            "puts in @c0_0",
        ),
        ("[@c0_0, @c0_1,", "[@c0_1, @c0_0,", "puts in @c0_0"),
        (
            "(%a : memref<512x1024xi16> offset = 0 len = 65536)",
            "(%b : memref<1024x2048xi16> offset = 0 len = 65536)",
            "argument 1, byte 0",
        ),
        ("offset = 524416 len", "offset = 524420 len", "argument 2, byte 2097680"),
        ("offset = 458752 len = 65536)", "offset = 458752 len = 32768)", "a fault"),
    ],
)
def test_slips_in_it(old, new, says):
    verdict = verify(PLAIN, RESIDENT.replace(old, new, 1))
    assert verdict.outcome == "different"
    assert says in said(verdict)


def results(text):
    """Of two launches, with all that they leave in the host's buffers."""
    runner = aiefold.load(text, kernels={"kernel": kernel} if "@kernel" in text else {})
    found = []
    for launch in range(2):
        for each in runner.buffers:
            array = runner.array(each.index)
            array[...] = numbers(array.size) + launch + each.index
        runner.launch()
        found += [runner.array(each.index).tolist() for each in runner.buffers]
    return found


def mutant(text, rng):
    lines = text.split("\n")
    at = rng.choice(
        [at for at, line in enumerate(lines) if re.search(r"objectfifo( @|.link)|dma_bd|repeat_count", line)]
    )
    if spots := list(re.finditer(r"(?<=[ \[<])\d+(?=[,\] >x])", lines[at])):
        spot = rng.choice(spots)
        value = rng.choice([int(spot[0]) + 1, max(int(spot[0]) - 1, 0), 2 * int(spot[0]), rng.choice(spots)[0]])
        lines[at] = f"{lines[at][: spot.start()]}{value}{lines[at][spot.end() :]}"
    return "\n".join(lines)


def test_random_pairs_that_are_called_the_same_give_the_same():
    outcomes = Counter()
    for seed in range(int(os.environ.get("AIEFOLD_MUTANTS", "20"))):
        rng = random.Random(seed)
        job, layouts = random_job(rng), [random_layout(rng) for _ in range(2)]
        first, second = (design(job, each) for each in layouts)
        if job.buffers == "apart" and layouts[0].filled == layouts[1].filled:
            assert (verdict := verify(first, second)), (seed, said(verdict))
        for other in (second, mutant(second, rng), mutant(second, rng)):
            outcome = "refused"
            with suppress(AiefoldError):
                outcome = verify(first, other).outcome
            outcomes[outcome] += 1
            assert outcome != "same" or results(first) == results(other), seed
    assert min(outcomes[each] for each in ("same", "different", "undecided")) > 2


@pytest.mark.parametrize(
    "job", [Job(repeats=1, buffers="in place"), Job(buffers="chained"), Job(repeats=1, buffers="alike")]
)
def test_reads_that_stay_on_their_side_of_the_writes(job):
    assert verify(design(job, Layout()), design(job, STAGED))


def test_a_read_ahead_of_the_write_that_it_followed():
    job = Job(buffers="chained")
    verdict = verify(design(job, Layout()), design(job, STAGED._replace(reads_ahead=True)))
    assert not verdict
    assert "argument 0" in said(verdict)


def test_a_read_ahead_of_a_write_to_a_buffer_that_may_be_the_same():
    def pair(buffers):
        texts = (
            design(Job(repeats=1, buffers=buffers), each) for each in (Layout(), STAGED._replace(reads_ahead=True))
        )
        # The first block's result goes where the second block is read.
        return (re.sub(r"(%y : \S+ offset = )(\d+)", lambda at: f"{at[1]}{int(at[2]) + 16}", each) for each in texts)

    assert verify(*pair("apart"))
    assert "one buffer as both argument 0 and argument 1" in said(verify(*pair("alike")))


def test_a_core_can_tell_how_many_objects_it_fills():
    first, second = (design(Job(), Layout(filled=each)) for each in (1, 2))
    assert results(first) != results(second)
    assert "a core fills 2 objects of @out_p in turn and not 1" in said(verify(first, second))


def test_a_core_that_reads_an_object_after_its_release():
    def text(depth):
        call, release = (
            "func.call @kernel(%in_p, %out_p) : (memref<4xi32>, memref<4xui32>) -> ()",
            "aie.objectfifo.release @in_p(Consume, 1)",
        )
        own = design(Job(blocks=2, repeats=1, objects=1, cores=1), Layout(depth=depth))
        return own.replace(release, "").replace(call, f"{release}\n{call}")

    assert verify(text(1), text(2)).outcome == "undecided"


@pytest.mark.parametrize(
    "access",
    [
        "memref.load %in_p[%at] : memref<4xi32>",
        "vector.load %in_p[%j] : memref<4xi32>, vector<2xi32>",
        "memref.subview %in_p[%j] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: ?>>",
        "memref.reinterpret_cast %in_p to offset: [%j], sizes: [2], strides: [1] "
        ": memref<4xi32> to memref<2xi32, strided<[1], offset: ?>>",
    ],
)
def test_a_core_that_reads_past_its_object(access):
    def outcome(turns):
        loop = f"""%turns = arith.constant {turns} : index
        scf.for %j = %c0 to %turns step %c1 {{
          %at = arith.addi %j, %c1 : index
          %got = {access}
        }}
        func.call"""
        return verify(*(design(Job(), each).replace("func.call", loop, 1) for each in (Layout(), STAGED))).outcome

    assert (outcome(3), outcome(4)) == ("same", "undecided")


def test_a_core_that_takes_an_objects_address():
    taken = "%address = memref.extract_aligned_pointer_as_index %in_p : memref<4xi32> -> index\nfunc.call"
    texts = (design(Job(), each).replace("func.call", taken, 1) for each in (Layout(), STAGED))
    assert "may show an address" in said(verify(*texts))


def test_a_parameter_write_keeps_its_place_among_the_data():
    declared = '%rtp = aie.buffer(%far) {sym_name = "rtp"} : memref<4xi32>'

    def text(layout, value=1, where="between"):
        return design(Job(), layout, declared=declared, **{where: f"aiex.npu.rtp_write(@rtp, 0, {value})"})

    assert verify(text(Layout()), text(STAGED))
    assert verify(text(Layout()), text(STAGED, 2)).outcome == "different"
    for moved in (text(STAGED._replace(reads_ahead=True)), text(STAGED, where="opening")):
        assert "another side of a parameter write" in said(verify(text(Layout()), moved))
    assert "holds less than before" in said(verify(text(STAGED), text(Layout())))


def test_a_larger_object_between_cores_that_holds_one_back_past_a_parameter_write():
    first = (TUNED / "parameter_behind_a_link.mlir").read_text()
    second = first.replace("{%q}, 2 : i32) : ", "{%q}, 2 : i32) : !aie.objectfifo<memref<256xi32>> -> ")
    assert aiefold.check(first).outcome == aiefold.check(second).outcome == "sound"
    assert results(first) != results(second)
    assert "may hold a core back past a parameter write" in said(verify(first, second))


@pytest.mark.parametrize(("tile", "outcome"), [("(0, 3)", "undecided"), ("(0, 5)", "same")])
def test_a_kernel_can_name_a_buffer_only_if_all_its_cores_reach_that(tile, outcome):
    def text(layout):
        own = design(Job(), layout, declared='%sum = aie.buffer(%p) {sym_name = "sum"} : memref<4xi32>')
        return own.replace("@kernel(%in_p,", "@kernel(%sum,").replace("aie.tile(0, 3)", f"aie.tile{tile}")

    assert verify(text(Layout()), text(STAGED)).outcome == outcome


def test_a_packed_weight_against_a_staged_one(tmp_path):
    plain = design(Job(), Layout())
    aiefold.pack(design(Job(), STAGED), [Weight(0, numbers(96))], tmp_path)
    packed = (tmp_path / "design.mlir").read_text()
    assert verify(plain, packed)
    assert verify(plain.replace("offset = 32", "offset = 16", 1), packed).outcome == "different"


def through_a_core(*inward, size=16):
    parts = [*inward, fifo("out", "p", "%shim", 4), core("p", "negate", ("fed", "Consume", 4), ("out", "Produce", 4))]
    return streaming(parts, {"in": size}, {"out": size})


def test_a_mem_tile_on_the_way():
    direct = through_a_core(fifo("fed", "shim", "%p", 4)).replace("metadata = @in", "metadata = @fed")
    assert verify(
        direct, through_a_core(fifo("in", "shim", "%mem", 8), fifo("fed", "mem", "%p", 4), link("@in", "@fed"))
    )


def test_no_host_may_pass_one_buffer_twice_where_only_back_pressure_orders_its_uses():
    def text(size):
        parts = fifo("in", "shim", "%mem", size), fifo("fed", "mem", "%p", 4), link("@in", "@fed")
        own = through_a_core(*parts, size=2048).replace("memref<2048x", "memref<3072x")
        return own.replace("%out_data[0, 0, 0, 0]", "%out_data[0, 0, 0, 1024]")

    def in_one_buffer(size):
        return text(size).replace(", %out_data: memref<3072xi32>", "").replace("%out_data", "%in_data")

    assert verify(text(4), text(1024))
    assert "host-race" in {each.code for each in aiefold.check(in_one_buffer(4)).findings}
    assert verify(in_one_buffer(4), in_one_buffer(1024)).outcome == "undecided"


def test_an_object_that_the_next_launch_fills_up():
    first, second = (
        through_a_core(fifo("in", "shim", "%mem", size), fifo("fed", "mem", "%p", 4), link("@in", "@fed"), size=12)
        for size in (4, 8)
    )
    assert not verify(first, second)


@pytest.mark.parametrize(("order", "outcome"), [([(2, 1), (2, 2)], "same"), ([(2, 2), (2, 1)], "different")])
def test_a_link_between_two_cores(order, outcome):
    def text(stored="", sent=""):
        parts = [fifo("in", "shim", "%p", 4), fifo("up", "p", f"%mem{stored}", 4), fifo("out", "q", "%shim", 4)]
        parts += [fifo("down", f"mem{sent}", "%q", 4), link("@up", "@down")]
        parts += [core("p", "negate", ("in", "Consume", 4), ("up", "Produce", 4))]
        parts += [core("q", "total", ("down", "Consume", 4), ("out", "Produce", 4))]
        return streaming(parts, {"in": 16}, {"out": 16})

    assert verify(text(), text(dims("From", (2, 1), (2, 2)), dims("To", *order))).outcome == outcome


def relay(rng, inputs, outputs):
    """A link between shims, whose objects and dimensions are chosen at random from few."""
    size = rng.choice([4, 8])
    parts = max(len(inputs), len(outputs))
    offsets = str([size * at for at in range(parts)])

    def walk(way):
        return rng.choice(["", "", dims(way, (2, 1), (size // 2, 2)), dims(way, (size // 2, 1), (2, size // 2))])

    fifos = [fifo(name, "shim", "%mem" + walk("From"), size * parts // len(inputs)) for name in inputs]
    fifos += [fifo(name, "mem" + walk("To"), "%shim", size * parts // len(outputs)) for name in outputs]
    sides = (", ".join(f"@{name}" for name in side) for side in (inputs, outputs))
    fifos += [link(*sides, " ".join(offsets if len(side) > 1 else "[]" for side in (inputs, outputs)))]
    return streaming(fifos, *({name: 32 // len(side) for name in side} for side in (inputs, outputs)))


@pytest.mark.parametrize(("inputs", "outputs"), [("a", "y"), ("ab", "y"), ("a", "yz")])
def test_links_between_shims_are_the_same_just_if_their_results_are(inputs, outputs):
    rng = random.Random(0)
    texts = [relay(rng, inputs, outputs) for _ in range(6 + int(os.environ.get("AIEFOLD_MUTANTS", "0")) // 20)]
    for first, second in combinations([(text, results(text)) for text in texts], 2):
        verdict = verify(first[0], second[0])
        assert verdict.outcome == ("same" if first[1] == second[1] else "different"), said(verdict)

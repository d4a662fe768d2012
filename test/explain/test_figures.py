"""`aiefold.explain`: its figures against address lists, its advice, and its connections."""

import random

import corpus
import pytest
from brute_force import addresses
from explain.expanded import FIRST_LINE, LOGICAL, design, memcpy, runs_in

import aiefold


def figures_of(pushes, element_bytes):
    """Of one address list for each push."""
    runs = [length * element_bytes for push in pushes for length in runs_in(push)]
    typical = min(run for run in set(runs) if 2 * sum(each for each in runs if each <= run) >= sum(runs))
    return sum(runs), len(pushes), min(runs), typical


def stated(figures):
    return figures.bytes, figures.pushes, figures.shortest_run_bytes, figures.typical_run_bytes


@pytest.mark.parametrize("seed", range(20))
def test_memcpys(seed):
    chance, ops, pushes = random.Random(seed), [], {"@in": [], "@out": []}
    for fifo, buffer in [("@in", "%a"), ("@out", "%b")] * 3:
        sizes = [chance.randint(1, 5) for _ in range(4)]
        strides, offset = [*(chance.choice([0, 2, 3, 4, 8, 20]) for _ in range(3)), 1], chance.randrange(50)
        ops.append(memcpy(sizes, strides, offset, fifo, buffer))
        pushes[fifo].append(addresses(zip(sizes, strides, strict=True), offset))
    found = aiefold.explain(design(*ops))
    assert [(use.name, use.access, use.buffers) for use in found.channels] == [
        ("@in", "read", ("%a",)),
        ("@out", "write", ("%b",)),
    ]
    assert [stated(use.figures) for use in found.channels] == [figures_of(each, 2) for each in pushes.values()]
    assert stated(found.total) == figures_of(pushes["@in"] + pushes["@out"], 2)
    for order in found.orders:
        assert addresses(order.pattern.dims, order.pattern.offset) in pushes[order.users[0]]
    assert sum(order.count for order in found.orders) == 6


def test_a_repeated_chain_that_is_started_twice():
    task = """%t = aiex.dma_configure_task_for @in {
        aie.dma_bd(%a : memref<1048576xi16>, 0, 8)
        aie.next_bd ^next
      ^next:
        aie.dma_bd(%a : memref<1048576xi16>, 8, 12, [<size = 3, stride = 16>, <size = 4, stride = 1>])
        aie.end
      } {repeat_count = 2 : i32}"""
    found = aiefold.explain(design(task, *["aiex.dma_start_task(%t)"] * 2))
    push = [*range(8), *addresses([(3, 16), (4, 1)], 8)] * 3
    assert (stated(found.total), found.total.bds) == (figures_of([push, push], 2), 4)


def test_a_transfer_that_no_descriptor_holds_and_no_list_could():
    found = aiefold.explain(design(memcpy([10**6, 10**6, 10**4, 6], [0, 10**6, 8, 1])))
    assert stated(found.total) == (12 * 10**16, 1, 12, 12)
    assert len(aiefold.explanation_as_html(found)) < 50_000


def test_a_design_that_hangs():
    path = corpus.ROOT / "examples" / "hang.mlir"
    assert not aiefold.check(path)
    assert aiefold.explain(path).channels[0].figures.bytes == 15.625 * 1024


def test_a_parameter_that_has_no_address_yet():
    text = design("aiex.npu.rtp_write(@scale, 0, 3)", memcpy([1, 1, 1, 8], [0, 0, 0, 1]))
    buffer = '%scale = aie.buffer(%core) {sym_name = "scale"} : memref<4xi32>\n'
    assert aiefold.explain(text.replace("aie.runtime_sequence", f"{buffer}aie.runtime_sequence")).total.bytes == 16


def test_a_size_that_is_not_bound_is_said_to_be_left_out():
    text = design(memcpy([1, 1, 1, "%n"], [0, 0, 0, 1]), memcpy([1, 1, 1, 8], [0, 0, 0, 1]), arguments=", %n: i64")
    found = aiefold.explain(text)
    assert (found.total.bytes, found.total.pushes, found.total.uncounted_pushes) == (16, 2, 1)
    [warning] = found.warnings
    assert warning.position.line == FIRST_LINE
    assert "--bind n=VALUE" in warning.message
    bound = aiefold.explain(text, bind={"n": 100})
    assert (bound.total.bytes, bound.warnings) == (216, ())


@pytest.mark.parametrize(
    ("rows", "row_bytes", "stride_bytes", "codes"),
    [
        (64, 124, 1000, {"short-runs"}),
        (63, 124, 1000, set()),
        (64, 128, 1000, set()),
        (64, 64, 64, set()),
        (64, 512, 4096, {"page-stride"}),
        (64, 512, 12288, {"page-stride"}),
        (64, 516, 4096, set()),
        (64, 512, 4096 + 64, set()),
        (64, 512, 2048, set()),
        (64, 512, 0, set()),
        (64, 16, 8192, {"short-runs", "page-stride"}),
    ],
)
def test_advice(rows, row_bytes, stride_bytes, codes):
    long_run = memcpy([1, 1, 1, 4096], [0, 0, 0, 1])
    found = aiefold.explain(design(long_run, memcpy([1, 1, rows, row_bytes // 2], [0, 0, stride_bytes // 2, 1])))
    assert {each.code for each in found.advice} == codes
    for each in found.advice:
        assert each.position.line == FIRST_LINE + 1
        assert each.message.startswith(f"{rows * row_bytes:,} of the {rows * row_bytes + 8192:,} bytes read from %a")
        assert each.evidence.startswith("Not measured here")


def test_fifos_between_logical_tiles():
    found = aiefold.explain(LOGICAL)
    assert [
        (each.name, [found.tiles[end.tile].name for end in each.sources + each.targets], each.buffers)
        for each in found.connections
    ] == [
        ("@rows", ["%host", "%store"], ("%a",)),
        ("@columns", ["%store", "%left", "%right"], ("%a",)),
        ("@across", ["%left", "%right"], ()),
    ]
    assert [(each.sources[0].object_bytes, each.sources[0].dims) for each in found.connections] == [
        (256, ()),
        (256, ((8, 1), (8, 8))),
        (12, ()),
    ]


def test_flows_take_sizes_and_dimensions_from_static_dmas():
    found = aiefold.explain("""aie.device(npu2) {
      %shim = aie.tile(0, 0)
      %near = aie.tile(0, 2)
      %far = aie.tile(1, 3)
      %buffer = aie.buffer(%near) : memref<32xi32>
      aie.flow(%shim, DMA : 1, %near, DMA : 0)
      aie.flow(%shim, DMA : 1, %far, Core : 0)
      aie.shim_dma_allocation @in(%shim, MM2S, 1)
      aie.mem(%near) {
        aie.dma_start(S2MM, 0, ^bd, ^end)
      ^bd:
        aie.dma_bd(%buffer : memref<32xi32>, 0, 32, [<size = 4, stride = 1>, <size = 8, stride = 4>])
        aie.next_bd ^bd
      ^end:
        aie.end
      }
    }""")
    [flow] = found.connections
    assert (flow.name, found.sequence, found.channels) == ("@in", None, ())
    assert [(found.tiles[end.tile].name, end.port, end.object_bytes, end.dims) for end in flow.targets] == [
        ("(0, 2)", "S2MM 0", 128, ((4, 1), (8, 4))),
        ("(1, 3)", "Core 0", None, ()),
    ]

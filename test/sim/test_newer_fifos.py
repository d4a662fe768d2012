"""What the ObjectFifos, links and pools of mlir-aie 1.4.3 and later do to data, against plain numpy."""

from itertools import product

import numpy as np
import pytest
from sim.fifo_text import dims, fifo, link, memref, numbers, streaming

import aiefold

TURNS = "{mode = #aie.link_mode<time>}"


def core(tile, *uses, factor=1):
    """Each use is what an acquire names, and a type. It writes its first object, times `factor`, to its last."""
    types = ", ".join(type_ for _, type_ in uses)
    acquires = [f"%x{at} = aie.objectfifo.acquire {end}1) : {type_}" for at, (end, type_) in enumerate(uses)]
    call = f"func.call @times{factor}({', '.join(f'%x{at}' for at in range(len(uses)))}) : ({types}) -> ()"
    body = "\n".join([*acquires, call, *(f"aie.objectfifo.release {end}1)" for end, _ in uses)])
    loop = f"scf.while : () -> () {{ %true = arith.constant true scf.condition(%true) }} do {{ {body} scf.yield }}"
    return f"func.func private @times{factor}({types})\naie.core(%{tile}) {{ {loop} aie.end }}"


def relay(tile, source, target, size, factor):
    return core(tile, (f"@{source}(Consume, ", memref(size)), (f"@{target}(Produce, ", memref(size)), factor=factor)


def times(factor):
    return lambda source, target: np.multiply(source, factor, out=target)


def run(parts, inputs, outputs, codes=(), device="npu2"):
    """`inputs` has the array for each name, and `outputs` the size."""
    text = streaming(parts, {name: array.size for name, array in inputs.items()}, outputs, device)
    assert [each.code for each in aiefold.check(text).findings] == list(codes)
    kernels = {f"times{factor}": times(factor) for factor in (1, 2, 3) if f"@times{factor}" in text}
    return aiefold.load(text, kernels=kernels)(*(array.ravel() for array in inputs.values()))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_time_link_deals_whole_objects_in_the_order_of_its_outputs(depth):
    data = numbers(12, 4)
    parts = [
        fifo("in", "shim", "%mem", 4, f"{depth} : i32"),
        fifo("a", "mem", "%shim", 4),
        fifo("b", "mem", "%shim", 4),
    ]
    a, b = run([*parts, link("@in", "@b, @a") + TURNS], {"in": data}, {"a": 24, "b": 24})
    assert (b.tolist(), a.tolist()) == (data[::2].ravel().tolist(), data[1::2].ravel().tolist())


def test_a_merge_keeps_objects_whole_and_each_input_in_order():
    data = np.arange(1, 33, dtype=np.int32).reshape(8, 4)
    parts = [
        *(fifo("in", "shim", "%mem", 4), fifo("a", "mem", "%p", 4), fifo("b", "mem", "%q", 4)),
        *(fifo("c", "p", "%mem", 4), fifo("d", "q", "%mem", 4), fifo("out", "mem", "%shim", 4)),
        *(link("@in", "@a, @b") + TURNS, link("@c, @d", "@out") + TURNS),
        *(relay("p", "a", "c", 4, 2), relay("q", "b", "d", 4, 3)),
    ]
    objects = run(parts, {"in": data}, {"out": 32}, ["arrival-order"]).reshape(8, 4).tolist()
    for sent in ((2 * data[::2]).tolist(), (3 * data[1::2]).tolist()):
        assert [each for each in objects if each in sent] == sent


@pytest.mark.parametrize(
    ("advance", "span", "before", "after"),
    [each for each in product((1, 2, 4), (1, 3), (0, 2), (0, 1)) if max(each[2:]) < each[1]],
)
def test_windows_are_those_of_the_padded_stream(advance, span, before, after):
    outputs, row, passes = 4, 6, 3
    data = numbers(passes, (outputs - 1) * advance + span - before - after, row)
    padded = np.pad(data, [(0, 0), (before, after), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, axis=1)[:, ::advance]
    pads = ", ".join(f"<const_pad_before = {n}, const_pad_after = {m}>" for n, m in [(before, after), (0, 0), (0, 0)])
    # Each window is sent transposed, as numpy's view has it.
    walk = dims("To", (outputs, advance * row), (row, 1), (span, row))
    parts = [
        fifo("in", "shim", "%mem", row),
        fifo("out", f"mem{walk}", "%shim", span * row, attributes=f"padDimensions = #aie<bd_pad_layout_array[{pads}]>"),
        link("@in", "@out"),
    ]
    assert run(parts, {"in": data}, {"out": windows.size}, ["newer-form"]).tolist() == windows.ravel().tolist()


@pytest.mark.parametrize("tile", ["mem", "far"])
def test_a_join_repeats_each_part_by_itself(tile):
    a, b = numbers(2, 3, 4)
    parts = [
        *(fifo("a", "shim", f"%{tile}", 4), fifo("b", "shim", f"%{tile}", 4)),
        fifo("out", tile, "%shim", 8, attributes="repeat_count = 2 : i32"),
        link("@a, @b", "@out", "[0, 4] []"),
    ]
    result = run(parts, {"a": a, "b": b}, {"out": 48}, ["newer-form"])
    assert result.tolist() == np.hstack([a, a, b, b]).ravel().tolist()


def test_the_receiving_end_of_iter_count_takes_every_repeat():
    data = numbers(4, 8)
    parts = [fifo("in", "shim", "%p", 8), fifo("out", "mem", "%shim", 8), relay("p", "in", "mid", 8, 1)]
    parts += [
        fifo("mid", "p", "%mem", 8, attributes="iter_count = 2 : i32, repeat_count = 3 : i32"),
        link("@mid", "@out"),
    ]
    assert run(parts, {"in": data}, {"out": 96}, ["next-launch"]).tolist() == data.repeat(3, axis=0).ravel().tolist()


def test_a_link_through_shared_memory_has_one_set_of_objects():
    data = numbers(5, 4)
    parts = [fifo("in", "shim", "%p", 4), fifo("on", "p", "%q", 4), fifo("out", "q", "%shim", 4), link("@in", "@on")]
    parts += ["aie.objectfifo.allocate @on(%p)", relay("q", "on", "out", 4, 2)]
    assert run(parts, {"in": data}, {"out": 20}).tolist() == (2 * data).ravel().tolist()


def test_npu3_runs_with_a_dma_between_neighbours():
    data = numbers(6, 4)
    parts = [fifo("in", "shim", "%p", 4), fifo("on", "p", "%q", 4), fifo("out", "q", "%shim", 4)]
    parts += [relay("p", "in", "on", 4, 2), relay("q", "on", "out", 4, 3)]
    assert run(parts, {"in": data}, {"out": 24}, ["newer-form"], "npu3").tolist() == (6 * data).ravel().tolist()


class Pools:
    """Writes pools in the release's spelling, or in that of the branch before it."""

    def __init__(self, is_first):
        self.is_first = is_first

    def pool(self, name, tile, *sizes, attributes="depth = 2 : i32", locks=()):
        fields = [
            [f"offset = {sum(sizes[:at])} : i32", f"size = {size} : i32", *locks] for at, size in enumerate(sizes)
        ]
        head, type_ = f"aie.objectfifo.pool @{name}(%{tile}) {{{attributes}", memref(sum(sizes))
        if self.is_first:
            listed = ", ".join(f"#aie.objectfifo_segment<{', '.join(each).replace(' : i32', '')}>" for each in fields)
            return f"{head}, segments = [{listed}]}} : {type_}"
        segments = (f"aie.objectfifo.segment @s{at} {{{', '.join(each)}}}" for at, each in enumerate(fields))
        return f"{head}}} : {type_} {{ {' '.join(segments)} }}"

    def end(self, kind, name, tile, role, pool, *segments, attributes=()):
        listed = f"array<i32: {str(segments)[1:-1].rstrip(',')}>" if self.is_first else [f"@s{at}" for at in segments]
        stated = [*attributes, *([f"segments = {listed}".replace("'", "")] if segments else [])]
        return f"aie.objectfifo.{kind}_endpoint @{name}(%{tile}) {role} @{pool} {{{', '.join(stated)}}}"

    def shim(self, name):
        op = "objectfifo.dangling_endpoint" if self.is_first else "route_endpoint"
        return f'aie.{op} @{name}_end(%shim) DMA {{fifoName = "{name}"}}'

    def route(self, source, target):
        return f"aie.{'objectfifo.flow' if self.is_first else 'route'} from @{source} to [@{target}]"


@pytest.fixture(params=[True, False], ids=["branch", "release"])
def write(request):
    return Pools(request.param)


def test_a_pool_joins_with_dimensions_for_each_segment_and_repeats(write):
    a, b = numbers(3, 6), -numbers(3, 2)
    transposed = "dimensions = #aie<bd_dim_layout_array_array[[<size = 3, stride = 1>, <size = 2, stride = 3>], []]>"
    parts = [
        write.pool("pool", "mem", 6, 2, attributes="depth = 2 : i32, repeatCount = 2 : i32"),
        *(write.end("dma", f"{name}_dma", "mem", "fills", "pool", at) for at, name in enumerate("ab")),
        write.end("dma", "whole", "mem", "drains", "pool", 0, 1, attributes=[transposed]),
        *(write.shim(name) for name in ("a", "b", "out")),
        *(write.route("a_end", "a_dma"), write.route("b_end", "b_dma"), write.route("whole", "out_end")),
    ]
    turned = a.reshape(3, 2, 3).transpose(0, 2, 1).reshape(3, 6)
    assert run(parts, {"a": a, "b": b}, {"out": 48}).tolist() == np.hstack([turned, turned, b, b]).ravel().tolist()


def test_cores_take_one_segment_or_all_of_a_pool(write):
    """%p fills the second half of a pool, and a DMA the first. %q takes both."""
    a, b, half = numbers(5, 4), -numbers(5, 4), "memref<4xi32, strided<[1], offset: 4>>"
    parts = [
        *(f'aie.buffer(%p) {{sym_name = "b{at}"}} : {memref(4)}' for at in range(2)),
        *(f'aie.lock(%p) {{init = {count} : i32, sym_name = "{name}"}}' for name, count in (("free", 2), ("full", 0))),
        write.pool(
            "own",
            "p",
            4,
            attributes="depth = 2 : i32, buffers = [@b0, @b1]",
            locks=["produceLock = @free", "consumeLock = @full"],
        ),
        *(write.pool("joined", "p", 4, 4), write.pool("result", "q", 8)),
        *(write.end("dma", "b_dma", "p", "fills", "own"), write.end("core", "from", "p", "drains", "own")),
        *(write.end("dma", "a_dma", "p", "fills", "joined", 0), write.end("core", "to", "p", "fills", "joined", 1)),
        *(write.end("core", "both", "q", "drains", "joined", 0, 1), write.end("core", "made", "q", "fills", "result")),
        write.end("dma", "sent", "q", "drains", "result"),
        *(write.shim(name) for name in ("a", "b", "out")),
        *(write.route("a_end", "a_dma"), write.route("b_end", "b_dma"), write.route("sent", "out_end")),
        core("p", ("@from(", memref(4)), ("@to(", half), factor=2),
        core("q", ("@both(", memref(8)), ("@made(", memref(8)), factor=3),
    ]
    assert run(parts, {"a": a, "b": b}, {"out": 40}).tolist() == (3 * np.hstack([a, 2 * b])).ravel().tolist()


def test_an_endpoint_dispatches_in_the_order_that_it_lists():
    write, data = Pools(is_first=False), numbers(6, 4)
    parts = [
        *(write.pool("pool", "mem", 4), write.end("dma", "fill", "mem", "fills", "pool")),
        write.end("dma", "hub", "mem", "drains", "pool", attributes=["dispatch = [@a_end, @b_end, @a_end]"]),
        *(write.shim(name) for name in ("in", "a", "b")),
        write.route("in_end", "fill"),
        *(write.route("hub", f"{name}_end") + " {packet = #aie.packet_info<>}" for name in "ab"),
    ]
    a, b = run(parts, {"in": data}, {"a": 16, "b": 8})
    assert (a.tolist(), b.tolist()) == (data[[0, 2, 3, 5]].ravel().tolist(), data[1::3].ravel().tolist())


def test_allocated_endpoints_meet_flows_and_hand_written_dmas(write):
    data, locks = numbers(5, 4), ["produceLock = @free", "consumeLock = @full"]
    parts = [
        f'%b = aie.buffer(%mem) {{sym_name = "b"}} : {memref(4)}',
        *(
            f'%{name} = aie.lock(%mem) {{init = {n} : i32, sym_name = "{name}"}}'
            for name, n in (("free", 1), ("full", 0))
        ),
        write.pool("pool", "mem", 4, attributes="depth = 1 : i32, buffers = [@b]", locks=locks),
        write.end("dma", "fill", "mem", "fills", "pool", attributes=["channelIndex = 2 : i32"]),
        write.shim("in").replace("{", "{channelIndex = 0 : i32, "),
        "aie.flow(%shim, DMA : 0, %mem, DMA : 2) aie.shim_dma_allocation @in(%shim, MM2S, 0)",
        "aie.flow(%mem, DMA : 0, %shim, DMA : 0) aie.shim_dma_allocation @out(%shim, S2MM, 0)",
        "%one = arith.constant 1 : i32 aie.memtile_dma(%mem) { aie.dma_start(MM2S, 0, ^bd, ^end)",
        f"^bd: aie.use_lock(%full, AcquireGreaterEqual, %one) aie.dma_bd(%b : {memref(4)} offset = 0 len = 4)",
        "aie.use_lock(%free, Release, %one) aie.next_bd ^bd ^end: aie.end }",
    ]
    assert run(parts, {"in": data}, {"out": 20}, ["newer-form"]).tolist() == data.ravel().tolist()

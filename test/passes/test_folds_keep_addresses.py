"""Random transfers, before and after each pass, run on a model of the DMA that lists every address."""

import re
from math import prod

import numpy as np
from brute_force import address_array, dims_fit
from hypothesis import given
from hypothesis import strategies as st

from aiefold import run_pipeline

PIPELINES = st.sampled_from(["canonicalize", "aiefold-fold", "canonicalize,aiefold-fold"])
BITS = st.sampled_from([8, 16, 32, 32])
SHIM = {"wrap": 1023, "step": 2**20, "rank": 3, "open_ended": True}
STATIC = {1: {"wrap": 1023, "step": 2**17, "rank": 4}, 2: {"wrap": 255, "step": 2**13, "rank": 3}}


@st.composite
def loops(draw, ranks, most=200_000):
    """Mostly loops that continue the one inside them, with sizes on both sides of the limits."""
    dims = []
    for _ in range(draw(st.sampled_from(ranks))):
        continuing = prod(dims[0]) if dims else 1
        stride = draw(st.sampled_from([continuing] * 5 + [continuing + 4, 2 * continuing, 0, 3, 4096]))
        room = most // prod(size for size, _ in dims)
        sizes = [size for size in (1, 1, 2, 3, 4, 4, 8, 16, 64, 65, 256, 600, 1023, 1024) if size <= room]
        dims.insert(0, (draw(st.sampled_from(sizes)), stride))
    return dims


def lists(text):
    return [[int(n) for n in found.split(",")] for found in re.findall(r"\[([\d, ]+)\]", text)]


def real(dims):
    return sum(size > 1 for size, _ in dims)


def is_run(dims):
    sequence = address_array(dims)
    return np.array_equal(sequence, np.arange(len(sequence)))


def shim_holds(dims, bits):
    """Whether the last three loops are one descriptor: linear, or within the fields."""
    return (is_run(dims[-3:]) and prod(s for s, _ in dims[-3:]) * bits % 32 == 0) or dims_fit(dims[-3:], bits, **SHIM)


def transformed(design, pipeline):
    output = run_pipeline(design, pipeline)
    assert run_pipeline(output, pipeline) == output
    return output


def on_shim(bits, body):
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.runtime_sequence(%a: memref<99xi{bits}>) {{ {body} }}
    }}"""


@given(loops([4]), st.lists(st.integers(0, 3), min_size=4, max_size=4), BITS, PIPELINES)
def test_memcpy(dims, offsets, bits, pipeline):
    def moved(offsets, sizes, strides):
        return address_array(zip(sizes, strides, strict=True)) + np.dot(offsets, strides)

    sizes, strides = map(list, zip(*dims, strict=True))
    op = f"aiex.npu.dma_memcpy_nd(%a{offsets}{sizes}{strides}) {{id = 0 : i64, metadata = @in}} : memref<99xi{bits}>"
    after = lists(transformed(on_shim(bits, op), pipeline))
    new = list(zip(*after[1:], strict=True))
    assert np.array_equal(moved(*after), moved(offsets, sizes, strides))
    assert real(new) <= real(dims)
    assert shim_holds(new, bits) or not shim_holds(dims, bits)
    if pipeline != "canonicalize" and is_run(dims):
        assert after[1:] == [[1, 1, 1, prod(sizes)], [0, 0, 0, 1]]
    elif pipeline == "canonicalize" and is_run(dims[1:]):
        assert after[1:] == [[sizes[0], 1, 1, prod(sizes[1:])], [strides[0], 0, 0, 1]]
    elif pipeline == "canonicalize":
        assert after == [offsets, sizes, strides]


def descriptor_in(text):
    """The entries, length and runs of the one BD."""
    bd = re.search(r"aie\.dma_bd.*", text)[0]
    repeats = re.search(r"repeat_count = (\d+)", text)
    assert "offset = 8" in bd
    return (
        list(zip(*lists(bd), strict=True)),
        int(re.search(r"len = (\d+)", bd)[1]),
        int(repeats[1]) + 1 if repeats else 1,
    )


def task_moves(dims, length, runs):
    one_run = address_array(dims[-3:]) if dims else np.arange(length)
    assert len(one_run) == length
    turns, step = dims[0] if len(dims) == 4 else (1, 0)
    return np.concatenate([one_run + run % turns * step for run in range(runs)])


@given(
    loops([1, 2, 3, 4, 4, 4], 50_000),
    st.sampled_from([(1, 0), (1, 0), (2, 0), (1, 1), (0, 1)]),
    BITS,
    PIPELINES,
)
def test_task(dims, rounds_and_spare, bits, pipeline):
    sizes, strides = map(list, zip(*dims, strict=True))
    length, runs = prod(sizes[-3:]), prod(sizes[:-3]) * rounds_and_spare[0] + rounds_and_spare[1]
    task = f"""%t = aiex.dma_configure_task_for @in {{
        aie.dma_bd(%a : memref<99xi{bits}> offset = 8 len = {length} sizes = {sizes} strides = {strides})
        aie.end
      }} {{repeat_count = {runs - 1} : i32}}
      aiex.dma_start_task(%t)"""
    after = descriptor_in(transformed(on_shim(bits, task), pipeline))
    assert np.array_equal(task_moves(*after), task_moves(dims, length, runs))
    assert real(after[0]) <= real(dims)
    assert not after[0] or shim_holds(after[0], bits) or not shim_holds(dims, bits)
    if is_run(dims) and (length == prod(sizes) or (pipeline != "canonicalize" and not rounds_and_spare[1])):
        assert after[0] == []


def compiles_statically(dims, bits, row):
    """The hardware's limits, and those of the verifier in mlir-aie 1.3 and 1.4."""
    return dims_fit(dims, bits, **STATIC[row]) and all(size <= 512 and 0 < stride < 2**19 for size, stride in dims)


@given(loops([1, 2, 3, 4], 16_000), st.sampled_from([1, 2]), BITS, PIPELINES)
def test_static_descriptor(dims, row, bits, pipeline):
    sizes, strides = map(list, zip(*dims, strict=True))
    design = f"""aie.device(npu2) {{
      %tile = aie.tile(0, {row})
      %b = aie.buffer(%tile) : memref<99xi{bits}>
      {"aie.memtile_dma" if row == 1 else "aie.mem"}(%tile) {{
        aie.dma(MM2S, 0) [{{
          aie.dma_bd(%b : memref<99xi{bits}> offset = 8 len = {prod(sizes)} sizes = {sizes} strides = {strides})
        }}]
        aie.end
      }}
    }}"""
    new, length, _ = descriptor_in(transformed(design, pipeline))
    assert length == prod(sizes)
    assert np.array_equal(address_array(new or [(length, 1)]), address_array(dims))
    assert (not new) == is_run(dims)
    assert new == dims or compiles_statically(new, bits, row)


@st.composite
def orders(draw, factors):
    """A way to walk a whole object, with unit loops thrown in."""
    dims = [(size, prod(factors[index + 1 :])) for index, size in enumerate(factors)]
    dims = draw(st.just(dims) | st.permutations(dims))
    if draw(st.booleans()):
        dims = [*dims[:1], (1, draw(st.sampled_from([1, 8]))), *dims[1:]]
    return dims


def spelled(keyword, dims):
    return f" {keyword} [{', '.join(f'<size = {a}, stride = {b}>' for a, b in dims)}]" if dims else ""


@given(st.data(), st.lists(st.sampled_from([2, 4, 8, 16]), min_size=1, max_size=3), BITS, PIPELINES)
def test_object_fifo(data, factors, bits, pipeline):
    count = prod(factors)
    producer = data.draw(st.just([]) | orders(factors))
    consumers = data.draw(st.lists(st.sampled_from([producer, []]) | orders(factors), min_size=1, max_size=2))
    tiles = ", ".join(f"%c{index}{spelled('dimensionsFromStream', dims)}" for index, dims in enumerate(consumers))
    design = f"""aie.device(npu2) {{
      %p = aie.tile(0, 2) %c0 = aie.tile(0, 3) %c1 = aie.tile(1, 2)
      aie.objectfifo @f(%p{spelled("dimensionsToStream", producer)}, {{{tiles}}}, 2 : i32)
          : !aie.objectfifo<memref<{count}xi{bits}>>
    }}"""
    line = re.search(r"aie\.objectfifo @.*", transformed(design, pipeline))[0]
    after = [
        [(int(a), int(b)) for a, b in re.findall(r"size = (\d+), stride = (\d+)", end)] for end in line.split("%")[1:]
    ]

    def delivered(read, written):
        target = np.full(count, -1)
        target[address_array(written or [(count, 1)])] = address_array(read or [(count, 1)])
        return target

    for old, new in zip(consumers, after[1:], strict=True):
        assert np.array_equal(delivered(after[0], new), delivered(producer, old))
    for old, new in zip([producer, *consumers], after, strict=True):
        assert compiles_statically(new, bits, 2) or not compiles_statically(old, bits, 2)
        assert not (new and is_run(new))
    if len(consumers) == 1:
        assert (any(after) or "via_DMA = true" in line) == bool(producer or consumers[0])
    if pipeline != "canonicalize" and all(np.array_equal(delivered(producer, c), np.arange(count)) for c in consumers):
        assert not any(after)

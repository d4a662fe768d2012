"""What ObjectFifos do to data, against plain numpy."""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import numpy as np
import pytest
from sim.fifo_text import TILES, dims, fifo, flat, link, memref, numbers, streaming

import aiefold
from aiefold.errors import AiefoldError

pytestmark = pytest.mark.filterwarnings("error")

LOGICAL_TILES = "\n".join(
    f"%{name} = aie.logical_tile<{kind}Tile>(?, ?)"
    for name, kind in [("shim", "ShimNOC"), ("mem", "Mem"), ("p", "Core"), ("q", "Core")]
)


def core(tile, kernel, *uses):
    """Each use is a fifo, a port and a size, and may go on with how many objects to hold. It releases one a turn."""
    lines, operands, types = [], [], []
    for name, port, size, *more in uses:
        count, view = more[0] if more else 1, f"!aie.objectfifosubview<{memref(size)}>"
        lines.append(f"%{name} = aie.objectfifo.acquire @{name}({port}, {count}) : {view}")
        for at in range(count):
            lines.append(f"%{name}_{at} = aie.objectfifo.subview.access %{name}[{at}] : {view} -> {memref(size)}")
            operands.append(f"%{name}_{at}")
            types.append(memref(size))
    lines.append(f"func.call @{kernel}({', '.join(operands)}) : ({', '.join(types)}) -> ()")
    lines += [f"aie.objectfifo.release @{name}({port}, 1)" for name, port, *_ in uses]
    body = "\n".join(lines)
    return f"""func.func private @{kernel}({", ".join(types)})
    aie.core(%{tile}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %end = arith.constant 4294967295 : index
      scf.for %i = %c0 to %end step %c1 {{
        {body}
      }}
      aie.end
    }}"""


def total(*arrays):
    """Weighs its inputs, so that their order shows."""
    arrays[-1][...] = sum((at + 1) * array for at, array in enumerate(arrays[:-1]))


def negate(source, target):
    target[...] = -source


def run(parts, data, result_size, tiles=TILES):
    """Sends `data` to @in, and returns what comes from @out."""
    text = streaming(parts, {} if data is None else {"in": data.size}, {"out": result_size}, tiles=tiles)
    result = aiefold.load(text, kernels={"total": total, "negate": negate})(*([] if data is None else [data.ravel()]))
    assert {each.code for each in aiefold.check(text).findings} <= {"next-launch"}
    return result.tolist()


def relay(size_in, size_out, attributes="", depth="2 : i32", sent="", received=""):
    return [
        fifo("in", "shim", "%mem" + received, size_in, depth),
        fifo("out", "mem" + sent, "%shim", size_out, depth, attributes),
        link("@in", "@out"),
    ]


def test_dimensions_to_the_stream_gather():
    data = numbers(5, 4, 6)
    assert run(relay(24, 24, sent=dims("To", (6, 1), (4, 6))), data, 120) == flat(data.transpose(0, 2, 1))


def test_dimensions_from_the_stream_scatter():
    data = numbers(5, 6, 4)
    assert run(relay(24, 24, received=dims("From", (6, 1), (4, 6))), data, 120) == flat(data.transpose(0, 2, 1))


def test_dimensions_at_both_ends_of_one_fifo():
    data = numbers(3, 4, 6)
    parts = [
        fifo("in", "shim", "%mem", 24),
        fifo("mid", "mem" + dims("To", (6, 1), (4, 6)), "%p" + dims("From", (3, 1), (8, 3)), 24),
        link("@in", "@mid"),
        fifo("out", "p", "%shim", 24),
        core("p", "negate", ("mid", "Consume", 24), ("out", "Produce", 24)),
    ]
    assert run(parts, data, 72) == flat(-data.transpose(0, 2, 1).reshape(3, 3, 8).transpose(0, 2, 1))


@pytest.mark.parametrize("value", [None, 42, -3])
def test_padding(value):
    data = numbers(5, 3, 4)
    pads = "<const_pad_before = 1, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 3>"
    attributes = f"padDimensions = #aie<bd_pad_layout_array[{pads}]>" + (f", padValue = {value} : i32" if value else "")
    padded = np.pad(data, [(0, 0), (1, 0), (1, 3)], constant_values=value or 0)
    assert run(relay(12, 32, attributes, sent=dims("To", (3, 4), (4, 1))), data, 160) == flat(padded)


@pytest.mark.parametrize(("size_in", "size_out"), [(8, 24), (24, 8)])
def test_a_link_of_two_sizes_keeps_the_order(size_in, size_out):
    data = numbers(120)
    assert run(relay(size_in, size_out), data, 120) == flat(data)


@pytest.mark.parametrize("tiles", [TILES, LOGICAL_TILES], ids=["placed", "logical"])
def test_distribute_and_join_of_unequal_parts(tiles):
    data = numbers(5, 24)
    parts = [
        fifo("in", "shim", "%mem", 24),
        fifo("a", "mem", "%p", 8),
        fifo("b", "mem", "%q", 16),
        link("@in", "@a, @b", "[] [0, 8]"),
        fifo("c", "p", "%mem", 8),
        fifo("d", "q", "%mem", 16),
        fifo("out", "mem", "%shim", 24),
        link("@d, @c", "@out", "[0, 16] []"),
        core("p", "negate", ("a", "Consume", 8), ("c", "Produce", 8)),
        core("q", "total", ("b", "Consume", 16), ("d", "Produce", 16)),
    ]
    assert run(parts, data, 120, tiles) == flat(np.hstack([data[:, 8:], -data[:, :8]]))


@pytest.mark.parametrize("second", ["q", "far"], ids=["shared memory", "DMA"])
def test_each_consumer_of_a_broadcast_has_its_own_dimensions(second):
    data = numbers(5, 4, 4)
    parts = [
        fifo("in", "shim", f"%p{dims('From', (4, 1), (4, 4))}, %{second}", 16),
        fifo("mid", "p", f"%{second}", 16),
        fifo("out", second, "%shim", 16),
        core("p", "negate", ("in", "Consume", 16), ("mid", "Produce", 16)),
        core(second, "total", ("in", "Consume", 16), ("mid", "Consume", 16), ("out", "Produce", 16)),
    ]
    assert run(parts, data, 80) == flat(data - 2 * data.transpose(0, 2, 1))


@pytest.mark.parametrize("depth", [1, 2])
def test_a_link_repeats_each_object(depth):
    data = numbers(4, 8)
    assert run(relay(8, 8, "repeat_count = 3 : i32", f"{depth} : i32"), data, 96) == flat(data.repeat(3, axis=0))


def test_a_core_repeats_each_object():
    data = numbers(4, 8)
    parts = [
        fifo("in", "shim", "%p", 8),
        fifo("out", "p", "%shim", 8, attributes="repeat_count = 3 : i32"),
        core("p", "negate", ("in", "Consume", 8), ("out", "Produce", 8)),
    ]
    assert run(parts, data, 96) == flat(-data.repeat(3, axis=0))


def test_iter_count_counts_rounds_of_all_objects():
    parts, data = relay(8, 8, "iter_count = 3 : i32"), numbers(7, 8)
    assert run(parts, data[:6], 48) == flat(data[:6])
    with pytest.raises(AiefoldError, match="gets 6 objects"):
        run(parts, data, 56)


def initial(objects):
    return f" = [{', '.join(f'dense<{each.tolist()}> : {memref(each.size)}' for each in objects)}]"


def test_initial_values_come_before_what_the_producer_makes():
    data, first = numbers(5, 8), np.arange(16).reshape(2, 8)
    parts = [
        fifo("in", "shim", "%p", 8),
        fifo("out", "p", "%shim", 8) + initial(first),
        core("p", "negate", ("in", "Consume", 8), ("out", "Produce", 8)),
    ]
    assert run(parts, data, 56) == flat(np.vstack([first, -data]))


def test_initial_values_are_sent_again_in_each_round():
    table = numbers(2, 8)
    parts = [fifo("out", "mem", "%shim", 8, attributes="iter_count = 3 : i32") + initial(table)]
    assert run(parts, None, 48) == flat([table] * 3)


@pytest.mark.parametrize("depth", ["2 : i32", "[2, 3]", "[2, 5]"])
def test_a_sliding_window(depth):
    data = numbers(9, 8)
    parts = [
        fifo("in", "shim", "%p", 8, depth),
        fifo("out", "p", "%shim", 8),
        core("p", "total", ("in", "Consume", 8, 3), ("out", "Produce", 8)),
    ]
    assert run(parts, data, 56) == flat(data[:-2] + 2 * data[1:-1] + 3 * data[2:])


def test_a_consumer_with_smaller_objects():
    data = numbers(6, 2, 8)
    parts = [
        fifo("in", "shim", "%mem", 32),
        fifo("mid", "mem", "%p", 32) + f" -> !aie.objectfifo<{memref(8)}>",
        link("@in", "@mid"),
        fifo("out", "p", "%shim", 8),
        core("p", "total", ("mid", "Consume", 8, 2), ("out", "Produce", 8)),
    ]
    rows = data.reshape(12, 8)
    assert run(parts, data, 88) == flat(rows[:-1] + 2 * rows[1:])

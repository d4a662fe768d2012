"""Faults that users of mlir-aie have met on hardware, each beside a twin that works.

The line that a finding must name ends in a mark.
"""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from sim.fifo_text import fifo

import aiefold

HERE = " // here"
HOST = "memref<16384xi32>"


def acquire(name, port, shape="16xi32"):
    return f"%{name} = aie.objectfifo.acquire @{name}({port}, 1) : !aie.objectfifosubview<memref<{shape}>>"


def release(name, port):
    return f"aie.objectfifo.release @{name}({port}, 1)"


def stage(ins, out, shape="16xi32"):
    uses = [*((name, "Consume") for name in ins), (out, "Produce")]
    return [*(acquire(*use, shape) for use in uses), *(release(*use) for use in uses)]


def core(tile, body, turns=2**32 - 1):
    constants = [f"%{name} = arith.constant {n} : index" for name, n in [("c0", 0), ("c1", 1), ("end", turns)]]
    return "\n".join(
        [f"aie.core(%{tile}) {{", *constants, "scf.for %i = %c0 to %end step %c1 {", *body, "}\naie.end }"]
    )


def copy(name, bd, words, offset=0, token=False):
    view = f"%{'b' if name.startswith('out') else 'a'}[0, 0, 0, {offset}][1, 1, 1, {words}][0, 0, 0, 1]"
    fields = f"id = {bd} : i64, issue_token = {str(token).lower()}, metadata = @{name}"
    return f"aiex.npu.dma_memcpy_nd({view}) {{{fields}}} : {HOST}"


def wait(name="out"):
    return f"aiex.npu.dma_wait {{symbol = @{name}}}"


def design(array, steps):
    tiles = {"shim": (0, 0), "mem": (0, 1), "p": (0, 2), "q": (0, 4)}
    lines = ["aie.device(npu2) {", *(f"%{name} = aie.tile{place}" for name, place in tiles.items()), *array]
    return "\n".join([*lines, f"aie.runtime_sequence(%a: {HOST}, %b: {HOST}) {{", *steps, "}}"])


def assert_sound(array, steps):
    assert aiefold.check(design(array, steps)).findings == []


def assert_finds(code, severity, array, steps, says=""):
    text = design(array, steps)
    [line] = [number for number, each in enumerate(text.splitlines(), 1) if each.endswith(HERE)]
    [finding] = aiefold.check(text).findings
    assert (finding.code, finding.severity, finding.position.line) == (code, severity, line)
    assert says in str(finding)


def marked(steps, at):
    return [step + HERE * (index == at % len(steps)) for index, step in enumerate(steps)]


def pipe(shape="16xi32", turns=2**32 - 1):
    ends = [fifo("in", "shim", "%p", shape), fifo("out", "p", "%shim", shape)]
    return [*ends, core("p", stage(["in"], "out", shape), turns)]


def test_a_push_onto_a_full_queue_vanishes():
    drain, fills = copy("out", 15, 14 * 16), [copy("in", n, 16, 16 * n) for n in range(14)]
    assert_finds("queue-overflow", "warning", pipe(), [drain, *marked(fills, 4), wait()])
    # With nothing to drain them, tasks this small are still read ahead.
    assert_finds("queue-overflow", "warning", pipe(), [*marked(fills, 4), drain, wait()])
    # Of the report's size, the two objects of each fifo and the queue take eight.
    fills = [copy("in", n, 256, 256 * n) for n in range(14)]
    text = design(pipe("256xi32"), [*fills, copy("out", 15, 14 * 256), wait()])
    [error] = [each for each in aiefold.check(text).findings if each.severity == "error"]
    assert (error.code, text.splitlines()[error.position.line - 1]) == ("queue-overflow", fills[8])
    guarded = [step for n in range(14) for step in [wait("in")] * (n >= 4) + [copy("in", n, 16, 16 * n, token=True)]]
    assert_sound(pipe(), [drain, *guarded, wait()])


def test_all_tasks_of_one_input_come_before_those_of_the_other():
    shape, words = "2048xi32", 2048
    array = [fifo("x", "shim", "%p", shape), fifo("y", "shim", "%p", shape), fifo("out", "p", "%shim", shape)]
    array.append(core("p", stage(["x", "y"], "out", shape)))
    xs, ys = (
        [copy(name, first + n % 7, words, words * n, token=True) for n in range(8)]
        for name, first in [("x", 0), ("y", 7)]
    )
    drain = copy("out", 15, 8 * words)
    # The two waits are all that can end before @y starts.
    steps = [drain, *xs[:4], wait("x"), wait("x"), *marked(xs[4:], 2), *ys, wait()]
    assert_finds("queue-overflow", "error", array, steps)
    woven = [step for x, y in zip(xs, ys, strict=True) for step in (x, y, wait("x"), wait("y"))]
    assert_sound(array, [drain, *woven, wait()])


def test_one_wait_for_two_transfers_takes_one_token():
    def rounds(waits):
        pairs = ([copy("out", 2, 16, 32 * n), copy("out", 3, 16, 32 * n + 16), *[wait()] * waits] for n in range(2))
        return [copy("in", 0, 64), *(step for pair in pairs for step in pair)]

    assert_finds("descriptor-rewritten", "warning", pipe(), [*marked(rounds(1), 5), wait(), wait()], says="BD 3")
    assert_sound(pipe(), rounds(2))


def test_the_outermost_dimension_is_also_given_as_the_repeat():
    def drain(repeats):
        return f"""%t = aiex.dma_configure_task_for @out {{{HERE * bool(repeats)}
          aie.dma_bd(%b : {HOST} offset = 0 len = 128 sizes = [4, 2, 16] strides = [16, 64, 1])
          aie.end
        }} {{issue_token = true, repeat_count = {repeats} : i32}}
        aiex.dma_start_task(%t)
        aiex.dma_await_task(%t)"""

    assert_finds("starved", "error", pipe(), [copy("in", 8, 128), drain(3)], says="repeat_count = 0, not 3")
    assert_sound(pipe(), [copy("in", 8, 128), drain(0)])


def test_a_padded_link_receives_the_length_without_padding():
    pads = "<const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 0, const_pad_after = 4>"
    sender = "mem dimensionsToStream [<size = 4, stride = 4>, <size = 4, stride = 1>]"
    padded = fifo("out", sender, "%shim", "32xi32", attributes=f"padDimensions = #aie<bd_pad_layout_array[{pads}]>")

    def array(received):
        return [fifo("in", "shim", "%mem", received), padded, "aie.objectfifo.link [@in] -> [@out]([] [])"]

    steps = [copy("in", 0, 16), copy("out", 1, 32), wait()]
    assert_finds("partial-object", "error", array("32xi32"), marked(steps, 0), says="Padding is added")
    assert_sound(array("16xi32"), steps)


def test_a_transfer_is_shorter_than_an_object_in_bytes():
    steps = [copy("in", 0, 64), copy("out", 1, 64), wait()]
    assert_finds("partial-object", "error", pipe("512xi8"), marked(steps, 0), says="128 elements, not 64, and do")
    assert_sound(pipe("256xi8"), steps)


def test_a_fifo_is_never_filled():
    array = [fifo("x", "shim", "%p"), fifo("y", "shim", "%p"), fifo("out", "p", "%shim")]
    array.append(core("p", stage(["x", "y"], "out")))
    steps = [copy("x", 0, 32), copy("out", 2, 32), wait()]
    assert_finds("starved", "error", marked(array, 1), steps, says="nothing fills @y")
    assert_sound(array, [copy("y", 1, 32), *steps])


def test_a_mem_tile_is_expected_to_send_an_object_again():
    def array(attributes):
        fifos = [fifo("in", "shim", "%mem"), fifo("mid", "mem", "%p", attributes=attributes), fifo("out", "p", "%shim")]
        return [*fifos, "aie.objectfifo.link [@in] -> [@mid]([] [])", core("p", stage(["mid"], "out"))]

    steps = [copy("in", 0, 16), copy("out", 1, 48), wait()]
    assert_finds("starved", "error", array(""), marked(steps, 0), says="give @mid repeat_count = 3")
    assert_sound(array("repeat_count = 3 : i32"), steps)


@pytest.mark.parametrize(("depth", "works"), [(3, False), (4, True)])
def test_a_replayed_broadcast_runs_out_of_buffers(depth, works):
    """The second core takes nothing until the first has seen all four replays."""

    def four(body):
        return ["%c4 = arith.constant 4 : index", "scf.for %k = %c0 to %c4 step %c1 {", *body, "}"]

    use = four([acquire("all", "Consume"), release("all", "Consume")])
    array = [
        fifo("in", "shim", "%mem"),
        fifo("all", "mem", "%p, %q", depth=f"[2, 2, {depth}]", attributes="repeat_count = 4 : i32"),
        "aie.objectfifo.link [@in] -> [@all]([] [])",
        fifo("mid", "p", "%q"),
        fifo("out", "q", "%shim"),
        core("p", [*use, *stage([], "mid")]),
        core("q", [acquire("mid", "Consume"), *use, release("mid", "Consume"), *stage([], "out")]),
    ]
    steps = [copy("in", 0, 32), copy("out", 1, 32), wait()]
    if works:
        assert_sound(array, steps)
    else:
        assert_finds("deadlock", "error", marked(array, 1), steps, says="give @all depths [2, 2, 4]")


def test_the_last_block_never_reaches_the_host():
    steps = [copy("in", 0, 32), copy("out", 1, 32), wait()]
    array = [each.replace("step %c1 {", "step %c1 {" + HERE) for each in pipe(turns=1)]
    assert_finds("starved", "error", array, steps, says="2 objects from @out, and gets 1 object")
    assert_sound(pipe(), steps)


def test_a_missing_fifo_is_an_error():
    array = [each for each in pipe() if not each.startswith("aie.objectfifo @out")]
    report = aiefold.check(design(array, [copy("in", 0, 16), copy("out", 1, 16), wait()]))
    assert {(each.code, each.severity) for each in report.findings} == {("malformed", "error")}
    assert "declares no ObjectFifo @out" in report.findings[0].message


def test_a_part_of_an_object_is_told_exactly():
    steps = [copy("in", 0, 16) + HERE, copy("out", 1, 24), wait()]
    assert_finds("partial-object", "error", pipe("12xi32"), steps, says="@in was sent 1 and 1/3 objects")

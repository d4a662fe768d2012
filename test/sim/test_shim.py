"""Runs with data where a shim reads ahead, aiecc splits a transfer, or the host's buffer is larger than its type."""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import numpy as np
import pytest
from brute_force import addresses
from sim.fifo_text import fifo
from sim.test_field_reports import HOST, acquire, copy, core, design, release, wait

from aiefold import AiefoldError, check, load, run_pipeline, verify
from aiefold.errors import AiefoldWarning
from aiefold.sim import tile_array

pytestmark = pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")

LINK = [fifo("in", "shim", "%mem"), fifo("out", "mem", "%shim"), "aie.objectfifo.link [@in] -> [@out]([] [])"]
WORDS = np.arange(16384, dtype=np.int32)


def strided(step, sizes, strides):
    start, end = step.index("][") + 1, step.index(") {")
    return f"{step[:start]}{sizes}{strides}{step[end:]}"


def faults(text):
    return [(each.code, each.severity) for each in check(text).findings if each.severity != "remark"]


@pytest.mark.parametrize(("words", "found"), [(32, None), (1600, "stream-buffering"), (1648, "deadlock")])
def test_a_wait_for_an_input_ends_if_the_link_and_the_read_ahead_hold_it(words, found):
    text = design(LINK, [copy("in", 0, words, token=True), wait("in"), copy("out", 1, words), wait()])
    assert [code for code, _ in faults(text)] == [found] * bool(found)


def test_what_is_read_ahead_is_not_changed_by_a_later_write():
    """The output overwrites words of the input that have yet to enter the stream."""
    drain = strided(copy("out", 1, 256), [1, 1, 16, 16], [0, 0, 1, 16]).replace("%b", "%a")
    fills = [copy("in", 0, 128), copy("in", 2, 128, 128, token=True)]
    text = design(LINK, [*fills, wait("in"), drain, wait()])
    assert faults(text) == [("stream-buffering", "warning")]
    runner = load(text)
    for words in (WORDS, WORDS + 1):
        np.testing.assert_array_equal(runner(words)[:256], words[:256].reshape(16, 16).T.ravel())
    with pytest.warns(AiefoldWarning, match="left as it is"):
        assert faults(run_pipeline(text, "aiefold-legalize")) == faults(text)
    assert not verify(text, design(LINK, [*fills, drain, wait("in"), wait()]))


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([copy("in", 0, 256, token=True), wait("in"), copy("out", 1, 256), wait()], "stream-buffering"),
        ([copy("in", 0, 256), copy("out", 1, 128), copy("out", 2, 128, 128), wait()], "unawaited"),
        (
            [
                step
                for n in range(3)
                for step in (copy("out", 1 + n % 2, 128, 128 * n), copy("in", 0, 128, 128 * n, True), wait("in"))
            ]
            + [wait()] * 3,
            "descriptor-rewritten",
        ),
    ],
)
def test_legalizing_mends_what_a_wait_does_not_show(steps, found):
    text = design(LINK, steps)
    legal = run_pipeline(text, "aiefold-legalize")
    assert (faults(text), faults(legal)) == ([(found, "warning")], [])
    np.testing.assert_array_equal(load(legal)(WORDS)[:256], WORDS[:256])


def test_a_wait_that_orders_host_bytes_by_back_pressure_is_not_dropped():
    """The core takes @late only after it has written the first output, but a shim reads it as soon as it is pushed."""
    body = [acquire("out", "Produce"), release("out", "Produce"), acquire("in", "Consume"), release("in", "Consume")]
    turns = core("p", body, 256).replace(
        "aie.end", f"{acquire('late', 'Consume')}\n{release('late', 'Consume')}\naie.end"
    )
    array = [fifo("in", "shim", "%p"), fifo("late", "shim", "%p", depth="1 : i32"), fifo("out", "p", "%shim"), turns]
    start = [copy("late", 3, 16, 8192), copy("out", 0, 4096).replace("%b", "%a"), copy("in", 1, 4096, 8192, token=True)]
    late = copy("late", 2, 16)
    old, new = design(array, [*start, wait("in"), late, wait()]), design(array, [*start, late, wait("in"), wait()])
    assert not verify(old, new)


@pytest.mark.parametrize(("sizes", "strides"), [([1, 1, 2048, 2], [0, 0, 4, 1]), ([130, 1, 4, 4], [64, 0, 8, 1])])
def test_a_memcpy_that_aiecc_splits_moves_the_same_words(sizes, strides):
    places = addresses(list(zip(sizes, strides, strict=True)), 0)
    text = design(LINK, [copy("out", 15, len(places)), strided(copy("in", 0, 1), sizes, strides), wait()])
    assert faults(text) == [("field-range", "warning")]
    np.testing.assert_array_equal(load(text)(WORDS)[: len(places)], places)
    assert faults(text.replace("aie.runtime_sequence", "aiex.runtime_sequence")) == [("field-range", "error")]


def test_each_slice_of_an_output_sends_a_token():
    drain = strided(copy("out", 0, 1), [130, 1, 4, 4], [32, 0, 8, 1])
    assert ("unawaited", "warning") in faults(design(LINK, [drain, copy("in", 15, 130 * 16), wait()]))
    assert faults(design(LINK, [drain, copy("in", 15, 130 * 16), *[wait()] * 3])) == [("field-range", "warning")]


def test_a_buffer_may_be_larger_than_its_type_but_not_smaller_than_the_reach():
    text = design(LINK, [copy("in", 0, 64), copy("out", 1, 64), wait()]).replace("16384x", "4x4x")
    with pytest.warns(AiefoldWarning, match="reaches 256 bytes of %[ab], which is typed as int32.4, 4."):
        runner = load(text)
    np.testing.assert_array_equal(runner(WORDS[:100].reshape(10, 10)), WORDS[:64])
    with pytest.raises(AiefoldError, match="64 bytes, and the design uses 256"):
        runner(WORDS[:16].reshape(4, 4))


def test_a_run_warns_of_a_race_on_the_hosts_bytes():
    text = design(LINK, [copy("in", 0, 64), copy("out", 1, 64, 16).replace("%b", "%a"), wait()])
    with pytest.warns(AiefoldWarning, match="host-race"):
        load(text)(WORDS)


def test_a_long_loop_of_sums_runs_to_its_end(monkeypatch):
    monkeypatch.setattr(tile_array, "MAX_IDLE_ITERATIONS", 2000)
    count = """%y = aie.objectfifo.subview.access %out[0] : !aie.objectfifosubview<memref<16xi32>> -> memref<16xi32>
      %n = arith.constant 9000 : index
      scf.for %k = %c0 to %n step %c1 {
        %v = arith.index_cast %k : index to i32
        memref.store %v, %y[%c0] : memref<16xi32>
      }"""
    array = [fifo("out", "p", "%shim"), core("p", [acquire("out", "Produce"), count, release("out", "Produce")])]
    assert load(design(array, [copy("out", 0, 16), wait()]))()[0] == 8999


def test_a_sequence_that_needs_another_to_run_first_gets_the_same_checks():
    body = [acquire("in", "Consume"), acquire("out", "Produce"), release("in", "Consume"), release("out", "Produce")]
    turns = core("p", body).replace("scf.for", f"{acquire('weights', 'Consume')}\nscf.for")
    array = [fifo("weights", "shim", "%p"), fifo("in", "shim", "%p"), fifo("out", "p", "%shim"), turns]
    array.append(f"aie.runtime_sequence @first(%a: {HOST}) {{ {copy('weights', 5, 16)} }}")
    rounds = ((copy("out", 1 + n % 2, 128, 128 * n), copy("in", 0, 128, token=True), wait("in")) for n in range(3))
    steps = [step for each in rounds for step in each] + [wait()] * 3
    assert faults(design(array, steps)) == [("descriptor-rewritten", "warning")]
    for offset, found in [(0, []), (16, [("host-race", "warning")])]:
        in_place = [copy("in", 0, 64), copy("out", 1, 64, offset).replace("%b", "%a"), wait()]
        assert faults(design(array, in_place)) == found


@pytest.mark.parametrize("sound_rounds", [0, 1, 9])
def test_a_repeating_task_that_is_freed_before_it_starts_is_lost_in_any_round(sound_rounds):
    def task(name, channel, buffer, runs, *, token=True):
        return f"""%{name} = aiex.dma_configure_task_for @{channel} {{
              aie.dma_bd(%{buffer} : {HOST} offset = 0 len = {4096 // runs})
              aie.end
            }} {{issue_token = {str(token).lower()}, repeat_count = {runs - 1} : i32}}
            aiex.dma_start_task(%{name})"""

    steps = []
    for at in range(sound_rounds):
        steps += [task(f"i{at}", "in", "a", 2), task(f"o{at}", "out", "b", 1)]
        steps += [f"aiex.dma_await_task(%o{at})", f"aiex.dma_await_task(%i{at})"]
    steps += [task("x", "in", "a", 2, token=False), "aiex.dma_free_task(%x)", task("y", "out", "b", 1)]
    assert faults(design(LINK, [*steps, "aiex.dma_await_task(%y)"])) == [("descriptor-rewritten", "error")]

import re
import warnings
from math import prod

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from passes.sequence_text import BITS, design, play, words_of

from aiefold import AiefoldError, AiefoldWarning, check, emit, load, run_pipeline, verify

PASSTHROUGH = (corpus.ROOT / "examples" / "passthrough.mlir").read_text()


def legalized(form, element, offset, sizes, strides, direction="MM2S", syntax=None):
    source = design(form, element, offset, sizes, strides, direction)
    with warnings.catch_warnings(action="error"):
        output = run_pipeline(source, "aiefold-legalize", syntax=syntax)
    played = play(output, element, direction)
    expected = words_of(list(zip(sizes, strides, strict=True)), offset, BITS[element])
    assert np.array_equal(played.words, expected)
    assert verify(source, emit(output))
    return output, played


@corpus.needed
@pytest.mark.parametrize(("form", "syntax"), [("memcpy", None), ("memcpy", "1.3"), ("1.4", None)])
@pytest.mark.parametrize("row", corpus.rows("patterns"), ids=lambda row: f"{row['family']}{row['sizes']}")
def test_patterns_of_llm_designs(row, form, syntax):
    output, played = legalized(form, row["element"], row["offset"], row["sizes"], row["strides"], syntax=syntax)
    for upstream in (row["upstream_1.3"], row["upstream_1.4"]):
        assert upstream["outcome"] != "right" or played.descriptors <= upstream["bds"]
    if (form, syntax) == ("memcpy", None):
        assert "dma_bd" not in output  # It may be for either release.
    else:
        assert played.waits == 1
        assert syntax is None or "len =" not in output


@settings(max_examples=150)
@given(
    st.data(), st.sampled_from(["memcpy", "1.3", "1.4"]), st.sampled_from(list(BITS)), st.sampled_from(["MM2S", "S2MM"])
)
def test_any_rank_in_either_direction(data, form, element, direction):
    rank, each = 4 if form == "memcpy" else data.draw(st.integers(1, 6)), 32 // BITS[element]
    sizes = [data.draw(st.sampled_from([1, 1, 2, 3, 7, 64, 65, 257, 1024, 1031])) for _ in range(rank)]
    strides = [each * data.draw(st.sampled_from([0, 1, 3, 2048, 2**20, 2**20 + 1])) for _ in range(rank)]
    sizes[-1], strides[-1] = sizes[-1] * each, 1
    assume(prod(sizes[:-1]) < 600 and np.dot(sizes, strides) < 2**31)
    legalized(form, element, 8 * each, sizes, strides, direction)


def test_what_is_legal_stays_as_it_is():
    source = design("1.4", "i32", 0, [2, 2, 4, 8], [64, 32, 8, 1])
    assert run_pipeline(source, "aiefold-legalize") == run_pipeline(source, "")


def with_sequence(body, source="memref<4096xi32>"):
    start, end = PASSTHROUGH.index("aie.runtime_sequence"), PASSTHROUGH.index("aiex.npu.dma_wait")
    return (
        f"{PASSTHROUGH[:start]}aie.runtime_sequence(%a: {source}, %b: memref<4096xi32>) {{\n{body}\n{PASSTHROUGH[end:]}"
    )


def memcpy(buffer, offset, length, bd_id, name):
    return (
        f"aiex.npu.dma_memcpy_nd({buffer}[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1]) "
        f"{{id = {bd_id} : i64, metadata = @{name}}} : memref<4096xi32>\n"
    )


ORDER = [5, 0, 9, 3, 14, 1, 8, 2, 13, 4, 7, 15, 6, 10, 12, 11]
SHUFFLED = "".join(memcpy("%a", 256 * line, 256, 1 + index % 2, "in") for index, line in enumerate(ORDER))
X = np.arange(4096, dtype=np.int32)


@pytest.mark.parametrize(
    "drains",
    [
        memcpy("%b", 0, 4096, 0, "out"),
        # The input cannot all be pushed before the first of these is awaited.
        memcpy("%b", 0, 512, 0, "out") + "aiex.npu.dma_wait {symbol = @out}\n" + memcpy("%b", 512, 3584, 0, "out"),
    ],
)
def test_a_full_queue_and_rewritten_descriptors_are_mended(drains):
    source = with_sequence(SHUFFLED + drains)
    assert check(source).outcome == "faulty"
    output = run_pipeline(source, "aiefold-legalize")
    assert check(output).findings == []
    np.testing.assert_array_equal(load(output)(X), X.reshape(16, 256)[ORDER].ravel())


def test_a_new_wait_that_cannot_be_shown_to_end_is_refused():
    # With no core and no flow, nothing shows which channel may be awaited first.
    source = design("1.4", "i32", 0, [1, 100, 2, 8], [0, 2**21, 16, 1]).replace("aiex.dma_await_task(%t)", "")
    with pytest.raises(AiefoldError, match="needs a new wait, since a queue holds 4 tasks"):
        run_pipeline(source, "aiefold-legalize")


def test_tasks_for_an_unknown_release_come_with_a_warning():
    source = design("memcpy", "i32", 0, [1, 8, 2, 8], [0, 2**21, 16, 1]).replace("aiex.npu.dma_wait {symbol = @io}", "")
    with pytest.warns(AiefoldWarning, match="--syntax"):
        assert run_pipeline(source, "aiefold-legalize").count("aie.dma_bd") == 8


def test_a_sequence_that_cannot_be_read_is_left_with_a_warning():
    source = with_sequence(memcpy("%b", 0, "%n", 0, "out"), "memref<4096xi32>, %n: i64")
    with pytest.warns(AiefoldWarning, match="--aiefold-bind=n=VALUE"):
        assert run_pipeline(source, "aiefold-legalize") == run_pipeline(source, "")


def test_a_channel_may_be_named_by_its_tile_and_by_a_symbol():
    source = design("1.4", "i32", 0, [2, 8], [0, 1]).replace("_for @io", "(%shim, MM2S, 0)")
    legal = memcpy("%a", 0, 8, 3, "io").replace("4096", "11").replace("metadata", "issue_token = true, metadata")
    source = source.replace("await_task(%t)", f"await_task(%t)\n{legal}aiex.npu.dma_wait {{symbol = @io}}")
    output = run_pipeline(source, "aiefold-legalize")
    assert "dma_wait {symbol = @io}" in output and verify(source, emit(output))


def test_a_task_that_is_used_where_nothing_runs_is_left_with_a_warning():
    unreached = "%no = arith.constant false\nscf.if %no { aiex.dma_free_task(%t) }"
    source = design("1.4", "i32", 0, [2, 8], [0, 1]).replace("await_task(%t)", f"await_task(%t)\n{unreached}")
    with pytest.warns(AiefoldWarning, match="this scf.if uses a task"):
        assert run_pipeline(source, "aiefold-legalize") == run_pipeline(source, "")


def test_a_field_that_no_schedule_mends_is_not_blamed_on_a_wait():
    source = design("memcpy", "i32", 0, [1, 1, 1, 2048], [0, 0, 0, 1]).replace(
        "id = 0", "burst_length = 510 : i64, id = 0"
    )
    with pytest.raises(AiefoldError, match="error: this transfer does not fit a descriptor: the burst length is 510"):
        run_pipeline(source.replace("aiex.npu.dma_wait {symbol = @io}", ""), "aiefold-legalize")
    with pytest.warns(AiefoldWarning, match="left as it is: .* the burst length is 510"):
        run_pipeline(source, "aiefold-legalize")


def stated_ids(source):
    output = run_pipeline(source, "aiefold-legalize")
    return [int(each) for each in re.findall(r"bd_id = (\d+)", output[output.index("runtime_sequence") :])]


def test_a_new_chain_keeps_off_the_ids_of_static_descriptors():
    static = """%outside = aie.external_buffer : memref<64xi32>
    aie.shim_dma(%shim) {
      aie.dma_start(S2MM, 1, ^bd, ^end)
    ^bd:
      aie.dma_bd(%outside : memref<64xi32> offset = 0 len = 64) {bd_id = 1 : i32}
      aie.next_bd ^bd
    ^end:
      aie.end
    }
    aie.runtime_sequence"""
    source = design("1.4", "i32", 0, [2, 8], [2**21, 1])
    assert stated_ids(source) == []
    assert stated_ids(source.replace("aie.runtime_sequence", static)) == [0, 2]


def test_an_odd_channel_of_a_mem_tile_gets_ids_that_it_can_use():
    buffer = (
        "%mem = aie.tile(0, 1)\n%held = aie.buffer(%mem) {address = 0 : i32} : memref<11xi32>\naie.runtime_sequence"
    )
    source = design("1.4", "i32", 0, [2, 8], [0, 1]).replace("aie.runtime_sequence", buffer)
    [bd_id] = stated_ids(source.replace("_for @io", "(%mem, MM2S, 1)").replace("dma_bd(%a", "dma_bd(%held"))
    assert bd_id >= 24


@pytest.mark.parametrize("form", ["memcpy", "1.4"])
def test_elements_smaller_than_a_byte_are_not_split(form):
    with pytest.raises(AiefoldError, match="misplaces 4-bit elements"):
        run_pipeline(design(form, "i4", 0, [1, 1, 2, 8], [0, 0, 2**24, 1]), "aiefold-legalize")

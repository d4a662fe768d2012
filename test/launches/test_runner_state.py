"""What outlasts a launch on the simulator, and what the load of a PDI resets."""

import gc
import tracemalloc
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from corpus import CHECK_CASES

from aiefold import AiefoldError, UsageError, check, load

CASES = Path(__file__).parent / "cases"
COUNTER = (CASES / "counter_across_launches.mlir").read_text()


def test_a_counter_goes_on_until_it_is_reset():
    counter = load(COUNTER)
    assert [counter()[0] for _ in range(3)] == [0, 1, 2]
    counter.reset()
    assert counter()[0] == 0


def test_an_accumulator_is_seeded_once():
    maximum = load(CASES / "accumulator_kept_between_runs.mlir")
    assert [maximum(np.full(256, value, np.int32))[0] for value in (9, 2)] == [9, 9]


def test_the_launch_after_a_cores_end_fails_and_the_next_starts_afresh():
    counter = load(COUNTER)
    assert [counter()[0] for _ in range(1000)] == list(range(1000))
    with pytest.raises(AiefoldError, match="call reset"):
        counter()
    assert counter()[0] == 0


def test_launches_leave_nothing_behind_in_memory():
    counter = load(COUNTER.replace("1000", "100000"))
    counter()
    tracemalloc.start()
    for _ in range(2000):
        counter()
    gc.collect()  # It empties the lists of free tuples.
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 30_000


def test_two_sequences_share_the_array():
    loader = load(CHECK_CASES / "weights_then_inference.mlir", sequence="load")
    infer, line = loader.sequence("infer"), np.arange(1024, dtype=np.int32)
    with pytest.raises(AiefoldError, match="@wts"):
        infer(line)
    loader(line[:256])
    assert [infer(line + shift).tolist() for shift in (0, 5)] == [(line + shift).tolist() for shift in (0, 5)]
    with pytest.raises(UsageError, match="load, infer"):
        loader.sequence("train")


def calling(body):
    """Two counters, and a sequence with this body. Each call fetches one count into its element."""
    device = COUNTER[COUNTER.index("aie.device") : COUNTER.rindex("}")]
    devices = [device.replace("(npu2)", f"(npu2) @{name}") for name in "ab"]
    views = "".join(
        f"""%s{at} = memref.subview %o[{at}] [1] [1] : memref<3xi32> to memref<1xi32, strided<[1], offset: {at}>>
        %v{at} = memref.reinterpret_cast %s{at} to offset: [0], sizes: [1], strides: [1]
          : memref<1xi32, strided<[1], offset: {at}>> to memref<1xi32>
        """
        for at in range(3)
    )
    calls = [f"aiex.run @sequence(%v{at}) : (memref<1xi32>)\n" for at in range(3)]
    main = f"aie.device(npu2) @main {{ aie.runtime_sequence(%o: memref<3xi32>) {{ {views} {body.format(*calls)} }} }}"
    return f"module {{ {' '.join(devices)} {main} }}"


@pytest.mark.parametrize(
    ("body", "first", "second"),
    [
        ("aiex.configure @a {{ {} {} {} }}", [0, 1, 2], [3, 4, 5]),
        ("aiex.configure @a {{ {} }} aiex.configure @a {{ {} {} }}", [0, 1, 2], [3, 4, 5]),
        ("aiex.configure @a {{ {} {} }} aiex.configure @b {{ {} }}", [0, 1, 0], [0, 1, 0]),
        ("aiex.configure @a {{ {} }} aiex.configure @b {{ {} }} aiex.configure @a {{ {} }}", [0, 0, 0], [1, 0, 0]),
        ("aiex.npu.load_pdi {{device_ref = @b}} aiex.configure @a {{ {} {} {} }}", [0, 1, 2], [0, 1, 2]),
    ],
)
def test_only_the_pdi_of_another_device_resets_the_array(body, first, second):
    runner = load(calling(body), sequence="main")
    assert [runner().tolist(), runner().tolist()] == [first, second]
    assert check(calling(body)).outcome == "sound"


def test_the_one_sequence_that_nothing_calls_needs_no_name():
    line = np.arange(4096, dtype=np.int32)
    assert [each.tolist() for each in load(CHECK_CASES / "sound_two_devices.mlir")(x=line)] == [line.tolist()] * 2


def test_a_fault_in_a_callee_is_found_through_its_caller():
    text = calling("aiex.configure @a {{ {} {} {} }}").replace("constant 1000", "constant 2")
    assert [(each.code, each.severity) for each in check(text, sequence="main").findings] == [("starved", "error")]
    assert check(text, sequence="a")


def test_a_call_of_what_is_not_there_is_a_fault_and_a_cycle_is_not_followed():
    text = calling("aiex.configure @a {{ {} {} {} }}")
    assert check(text.replace("@sequence", "@other"), sequence="main").outcome == "faulty"
    again = "aiex.configure @main {{ aiex.run @sequence(%o) : (memref<3xi32>) }}"
    assert "calls itself" in check(calling(again), sequence="main").findings[0].message


def calls_that_free_nothing(count):
    memcpy = COUNTER[COUNTER.index("aiex.npu.dma_memcpy_nd") : COUNTER.index("aiex.npu.dma_wait")]
    task = """%task = aiex.dma_configure_task_for @out {
        aie.dma_bd(%c : memref<1xi32> offset = 0 len = 1)
        aie.end
      } {issue_token = true}
      aiex.dma_start_task(%task)
    """
    body = "".join(f"aiex.configure @{'ab'[turn % 2]} {{{{ {{0}} }}}}\n" for turn in range(count))
    return calling(body).replace(memcpy, task)


@pytest.mark.parametrize("count", [16, 17])
def test_a_task_keeps_its_id_across_the_load_of_a_pdi(count):
    """mlir-aie 1.4 says "Too many simultaneously active buffer descriptors" of the seventeenth."""
    findings = check(calls_that_free_nothing(count)).findings
    assert [each.code for each in findings if each.severity == "error"] == ["field-range"] * (count > 16)

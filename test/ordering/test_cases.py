"""Designs whose waits order more than their channels show. Each file's first comment says what is right."""

import re
from pathlib import Path

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import numpy as np
import pytest
from corpus import CHECK_CASES

from aiefold import check, load, optimize, run_pipeline, verify

pytestmark = pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")


def case(name):
    return (Path(__file__).parent / "cases" / f"{name}.mlir").read_text()


def sequence_of(text):
    return text[text.rindex("aie.runtime_sequence") :]


def with_sequence(text, other):
    return text.removesuffix(sequence_of(text)) + sequence_of(other)


def test_a_buffer_that_only_the_waits_guard():
    text = case("waits_order_a_shared_buffer")
    a = np.arange(1024, dtype=np.int32)
    *_, c = load(optimize(text, syntax="1.4"))(a)
    np.testing.assert_array_equal(c, a)


def test_a_cascade_that_only_the_kernels_use():
    optimized = optimize(case("cascade_inside_kernels"), syntax="1.4")
    written_out = run_pipeline(case("cascade_written_out"), "canonicalize", syntax="1.4")
    assert check(with_sequence(written_out, optimized)).outcome == "sound"


@pytest.mark.parametrize("has_caller", [True, False])
def test_one_buffer_passed_twice(has_caller):
    text = case("one_buffer_passed_twice")
    if not has_caller:
        text = text[: text.index("aie.device")] + text[text.index("aie.device(npu2) @op") :]
    assert sequence_of(optimize(text, syntax="1.4")).count("dma_wait") == 4


def test_buffers_of_two_element_types_are_never_one():
    text = case("one_buffer_passed_twice")
    text = text[: text.index("aie.device")] + text[text.index("aie.device(npu2) @op") :]
    text = re.sub(r"(%dst.*?memref<1280x)i32", r"\1f32", text)
    assert sequence_of(optimize(text, syntax="1.4")).count("dma_wait") == 1


def test_a_caller_may_pass_overlapping_views():
    """In place the steps are independent. With the output a step further on, each reads what the last one wrote."""
    text = re.sub(
        r"%dst\[0, 0, 0, (\d+)\]", lambda m: f"%dst[0, 0, 0, {int(m[1]) - 256}]", case("one_buffer_passed_twice")
    )
    assert sequence_of(optimize(text, syntax="1.4")).count("dma_wait") == 1
    view = "memref<1280xi32, strided<[1], offset: 256>>"
    call = f"""%later = memref.subview %x[256] [1280] [1] : memref<2048xi32> to {view}
        %first = memref.subview %x[0] [1280] [1] : memref<2048xi32> to memref<1280xi32, strided<[1]>>
        aiex.run @step(%first, %later) : (memref<1280xi32, strided<[1]>>, {view})"""
    text = re.sub(r"aiex.run .*", call, text).replace("%x: memref<1280xi32>", "%x: memref<2048xi32>")
    assert sequence_of(optimize(text, syntax="1.4")).count("dma_wait") == 4
    between = """aie.device(npu2) @between {
      aie.runtime_sequence @layer(%a: memref<1280xi32>, %c: memref<1280xi32>) {
        aiex.configure @op { aiex.run @step(%a, %c) : (memref<1280xi32>, memref<1280xi32>) }
      }
    }
    aie.device(npu2) @op"""
    text = text.replace("configure @op", "configure @between").replace("run @step", "run @layer")
    assert sequence_of(optimize(text.replace("aie.device(npu2) @op", between), syntax="1.4")).count("dma_wait") == 4


def test_a_buffer_that_a_kernel_may_read_by_its_name():
    text = case("waits_order_a_shared_buffer").replace(
        "%shared =", "func.func private @read(memref<256xi32>)\n%shared ="
    )
    text = re.sub(r"memref.copy %shared, %y.*", "func.call @read(%y) : (memref<256xi32>) -> ()", text)
    assert sequence_of(optimize(text, syntax="1.4")).count("dma_wait") == 8


def test_a_call_of_llvms_is_a_kernel_too():
    text = re.sub(r"func.func private @(put|get).*", r"llvm.func @\1()", case("cascade_inside_kernels"))
    text = re.sub(r"func.call @(put|get).*", r"llvm.call @\1() : () -> ()", text)
    written_out = run_pipeline(case("cascade_written_out"), "canonicalize", syntax="1.4")
    assert check(with_sequence(written_out, optimize(text, syntax="1.4"))).outcome == "sound"


def test_a_bd_that_another_sequence_leaves_running():
    text = case("bd_left_running")
    assert re.findall(r"id = (\d+)", sequence_of(optimize(text))) == ["1", "1"]
    assert not verify(text.replace("{id = 0", "{id = 5"), text.replace("{id = 0", "{id = 1"))


def test_an_array_that_another_sequence_has_primed():
    text = case("primed_by_another_sequence")
    assert sequence_of(optimize(text)).count("dma_wait") == 8
    drain = """aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 256][1, 1, 1, 256][0, 0, 0, 1])
      {id = 6 : i64, metadata = @out} : memref<1024xi32>
      aiex.npu.dma_wait {symbol = @out}"""
    assert sequence_of(optimize(text.replace("aiex.npu.dma_wait {symbol = @in}", drain, 1))).count("dma_wait") < 8


def test_a_bd_id_that_aiecc_will_give_to_a_link():
    text = case("task_beside_a_link")
    assert verify(text, text.replace("bd_id = 20", "bd_id = 21"))
    assert not verify(text, text.replace("bd_id = 20", "bd_id = 0"))


@pytest.mark.parametrize(("bd_id", "is_clear"), [(0, False), (3, False), (4, True), (20, True)])
def test_check_refuses_a_task_on_the_bds_of_a_link(bd_id, is_clear):
    """aie-opt gives the link's two rings the ids 0 to 3."""
    report = check(case("task_beside_a_link").replace("bd_id = 20", f"bd_id = {bd_id}"))
    assert [each.code for each in report.findings if each.severity != "remark"] == ["descriptor-rewritten"] * (
        not is_clear
    )


@pytest.mark.parametrize("transfers_only", [False, True])
def test_transfers_that_cannot_be_read_are_the_same_only_if_written_alike(transfers_only):
    text = case("parameter_without_address").replace("{id = 0 : i64,", "{id = 0 : i64, length_parameter = @p,")
    assert verify(text, text, transfers_only=transfers_only)
    assert not verify(text, text.replace("(%a[0, 0, 0, 0]", "(%c[0, 0, 0, 0]"), transfers_only=transfers_only)


def test_the_contents_of_a_resource_count():
    text = case("parameter_without_address").replace(
        '"rtp"} : memref<4xi32>', '"rtp"} : memref<4xi32> = dense_resource<blob>'
    )
    one, other = (
        text + f'{{-# dialect_resources: {{ builtin: {{ blob: "0x04000000{each * 16}" }} }} #-}}'
        for each in ("01", "02")
    )
    assert verify(one, one) and not verify(one, other)


def test_each_of_two_unnamed_devices_is_compared():
    device = case("task_beside_a_link").partition("module {")[2].rpartition("}")[0]
    turned = device.replace(
        "@out(%m,", "@out(%m dimensionsToStream [<size = 16, stride = 1>, <size = 16, stride = 16>],"
    )
    assert verify(device + device, device + turned).outcome == "different"


def test_a_read_after_a_write_behind_set_lock():
    sequence = sequence_of(optimize(case("read_after_write_behind_set_lock"), syntax="1.4"))
    _, read = (match.start() for match in re.finditer(r"dma_bd\(%tmp", sequence))
    assert "dma_await_task" in sequence[:read]


def test_a_parameter_between_two_waits():
    text = case("parameter_between_two_waits")
    optimized = optimize(text, syntax="1.4")
    assert re.findall(r"rtp_write|dma_wait", optimized) == ["rtp_write", "dma_wait"] * 2
    assert optimized.count("dma_memcpy_nd") == 3
    assert verify(text, optimized)


def test_a_parameter_without_an_address():
    text = case("parameter_without_address")
    assert verify(text, text)
    assert verify(text, run_pipeline(text, "canonicalize", syntax="1.4"))
    [found] = verify(text, text.replace("rtp_write(@rtp, 0, 2)", "rtp_write(@rtp, 0, 3)")).differences
    assert (found.first.has, found.second.has) == ("a write of 2 to @rtp[0]", "a write of 3 to @rtp[0]")


@pytest.mark.parametrize(
    "name", ["waits_order_a_shared_buffer", "parameter_without_address", "one_buffer_passed_twice"]
)
def test_a_wait_that_moves_to_the_end_is_not_the_same_either_way(name):
    text = case(name)
    wait = re.search(r".*aiex.npu.dma_wait.*\n", text)[0]
    head, last, tail = text.replace(wait, "", 1).rpartition(wait)
    moved = head + last + wait + tail
    assert not verify(text, moved) and not verify(moved, text)
    assert verify(text, moved, sequence="step" if "@step" in text else None, transfers_only=True)


def test_depths_that_decide_whether_it_hangs():
    shallow = (CHECK_CASES / "skip_connection_too_shallow.mlir").read_text()
    deep = shallow.replace("{%gate, %late}, 2 : i32", "{%gate, %late}, [2 : i32, 5 : i32, 5 : i32]")
    assert [check(each).outcome for each in (shallow, deep)] == ["faulty", "sound"]
    assert verify(deep, shallow).outcome == verify(shallow, deep).outcome == "different"
    assert verify(deep, deep.replace("5 : i32]", "6 : i32]")).outcome == "same"

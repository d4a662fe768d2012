"""A design that moves the same data cannot replace another if it no longer builds, or takes other buffers."""

import corpus
import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest

from aiefold import run_pipeline, verify

COPY = (corpus.ROOT / "examples" / "passthrough.mlir").read_text()
ROWS = (corpus.ROOT / "examples" / "rows.mlir").read_text()
#: 256 elements in their order, in two dimensions more than a core tile has.
FIVE = "[" + ", ".join(f"<size = 2, stride = {each}>" for each in (128, 64, 32, 16)) + ", <size = 16, stride = 1>]"
STATIC = """aie.device(npu2) {
  %tile = aie.tile(0, 2)
  %a = aie.buffer(%tile) {sym_name = "a"} : memref<256xi32>
  aie.mem(%tile) {
    aie.dma_start(MM2S, 0, ^bd, ^end)
  ^bd:
    aie.dma_bd(%a : memref<256xi32>, 0, 256)
    aie.next_bd ^end
  ^end:
    aie.end
  }
}"""
WHOLE, TOO_MANY_ITERATIONS = "[1, 1, 1, 4096][0, 0, 0, 1]", "[128, 1, 1, 32][32, 0, 0, 1]"
MEMCPY = f"aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0]{WHOLE}) {{id = 1 : i64, metadata = @in}} : memref<4096xi32>"
UNBOUND = ROWS.replace("aiex.npu.dma_wait", f"{MEMCPY}\naiex.npu.dma_wait")


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (COPY, WHOLE, TOO_MANY_ITERATIONS),
        (UNBOUND, WHOLE, TOO_MANY_ITERATIONS),
        (COPY, "@out(%tile,", f"@out(%tile dimensionsToStream {FIVE},"),
        (STATIC, "0, 256)", f"0, 256, {FIVE})"),
    ],
    ids=["memcpy", "beside an unbound size", "fifo", "static BD"],
)
def test_what_no_bd_holds_can_be_replaced_and_cannot_replace(text, old, new):
    overfull = text.replace(old, new)
    assert not verify(text, overfull)
    assert verify(overfull, text)
    assert verify(overfull, overfull)


@pytest.mark.parametrize("passes", ["--canonicalize", "--aiefold-fold", "--canonicalize --aiefold-fold"])
def test_a_sequence_that_cannot_be_followed_can_be_replaced_by_its_folded_form(passes):
    text = UNBOUND.replace(WHOLE, "[1, 1, 64, 64][0, 0, 64, 1]")
    assert verify(text, run_pipeline(text, passes))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("%copy: memref<4096xi32>", "%copy: memref<4096xi32>, %more: memref<4xi32>"),
        ("memref<4096xi32>", "memref<16xi32>"),
        ("memref<4096xi32>", "memref<4096xf32>"),
    ],
)
def test_the_buffers_that_the_host_passes_count(old, new):
    other = COPY.replace(old, new)
    assert not verify(COPY, other) and not verify(other, COPY)
    assert verify(COPY, other, transfers_only=True)


def test_the_name_of_an_argument_does_not_count():
    assert verify(COPY, COPY.replace("%copy", "%result"))

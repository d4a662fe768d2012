"""One design in the spellings of 1.4 to 1.4.5, before `check`, `--syntax` and the passes."""

import re

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import numpy as np
import pytest

import aiefold
from aiefold.errors import AiefoldError

DESIGN = """module {
  aiex.scratchpad_parameter @runs : i32
  aie.device(npu2) {
    %shim = aie.tile(0, 0)
    %mem = aie.tile(0, 1)
    %core = aie.tile(0, 2)
    aie.objectfifo @in(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
    aie.objectfifo @mid(%core, {%mem}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
    aie.objectfifo @out(%mem, {%shim}, 2 : i32) : !aie.objectfifo<memref<4xi32>>
    aie.objectfifo.link [@mid] -> [@out]([] [])
    aie.core(%core) {
      scf.while : () -> () {
        %true = arith.constant true
        scf.condition(%true)
      } do {
        %x = aie.objectfifo.acquire @in(Consume, 1) : memref<4xi32>
        %y = aie.objectfifo.acquire @mid(Produce, 1) : memref<4xi32>
        memref.copy %x, %y : memref<4xi32> to memref<4xi32>
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @mid(Produce, 1)
        scf.yield
      }
      aie.end
    }
    aie.runtime_sequence(%a: memref<16xi32>, %c: memref<16xi32>, %n: i32) {
      %task = aiex.dma_configure_task_for @in {
        aie.dma_bd(%a : memref<16xi32> offset = 0 len = 4 sizes = [4, 1, 1, 4] strides = [4, 0, 0, 1])
        aie.end
      } {repeat_count = 3 : i32}
      aiex.dma_start_task(%task)
      aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 16][0, 0, 0, 1]) {id = 1 : i64, metadata = @out} : memref<16xi32>
      aiex.npu.dma_wait {symbol = @out}
      aiex.dma_free_task(%task)
    }
  }
}"""
DMA = "transport = #aie.transport<dma>"


def stating(text=DESIGN, **attributes):
    for name, stated in attributes.items():
        text = re.sub(rf"(objectfifo @{name.rstrip('_')}\(.*\)) :", rf"\1 {{{stated}}} :", text)
    return text


def converted(text, release):
    return str(aiefold.run_pipeline(text, "", syntax=release))


def said(text, **options):
    return " | ".join(f"{each.severity}: {each.message}" for each in aiefold.check(text, **options).findings)


OLDER = converted(DESIGN, "1.4")
WIDE = DESIGN.replace("%x = ", "%x, %w, %v = ").replace("Consume, 1) :", "Consume, 3) : memref<4xi32>, memref<4xi32>,")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (stating(in_=f"{DMA}, cons_ports = [#aie.end_port<DMA : 1>]"), "^$"),
        (stating(in_="cons_ports = [#aie.end_port<DMA : 2>]"), "error: .* S2MM channel 2, and its tile has 2"),
        (stating(in_="cons_ports = [#aie.end_port<DMA>, #aie.end_port<DMA>]"), "error: this has 2 cons_ports"),
        (stating(in_="cons_ports = [#aie.end_port<Core : 0>]"), "error: this end of @in is a stream port"),
        (stating(in_="prod_port = #aie.end_port<Core : 0>"), "error: @in can have a stream port only on a core"),
        (stating(in_="transport = #aie.transport<shared_mem>"), "error: @in asks for shared memory"),
        (stating(in_="transport = #aie.transport<pigeon>"), "undecided: .* 'transport'"),
        (stating(in_=DMA, mid="via_DMA = true"), "error: no release has both 'via_DMA' and 'transport'"),
        (stating(in_="iter_count = 2 : i32"), "^warning: launch 2 "),
        (stating(in_="iter_count = 1 : i32"), "^error: the DMA of @in stops"),
        (stating(OLDER, in_="iter_count = 2 : i32"), "error: up to mlir-aie 1.4, @in must have an end on a mem tile"),
        (WIDE, "error: from mlir-aie 1.4.3 on, a core cannot acquire 3 objects of @in"),
        (DESIGN.replace("{%core}", "{%core, %mem}"), "error: .* must drain @in at each consumer"),
        (DESIGN.replace("[4, 0, 0, 1])", "[4, 0, 0, 1]) {task_id = 0 : i32, air.note}"), "^$"),
    ],
)
def test_what_each_release_accepts(text, message):
    assert re.search(message, said(text))


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        (DMA, "via_DMA = true"),
        ("transport = #aie.transport<auto, packet = #aie.packet_info<pkt_id = 3>>", "packet, packet_id = 3 : i8"),
        ("transport = #aie.transport<dma, packet = #aie.packet_info<>>", "packet, via_DMA = true"),
    ],
)
def test_a_transport_converts_both_ways(newer, older):
    assert f"{{{older}}}" in converted(stating(mid=newer), "1.4.4")
    assert f"{{{newer}}}" in converted(stating(mid=older), "1.4.5")
    assert aiefold.verify(stating(mid=newer), stating(mid=older))
    assert not aiefold.verify(stating(mid=newer), stating(mid="transport = #aie.transport<shared_mem>"))


def test_ports_are_kept_or_converted_and_never_introduced():
    ports = "cons_ports = [#aie.end_port<DMA : 0>], prod_port = #aie.end_port<DMA : 1>"
    pins = "cons_dma_channels = array<i32: 0>, prod_dma_channel = 1 : i32"
    assert ports in converted(stating(mid=ports), "1.4.5")
    assert pins in converted(stating(mid=ports), "1.4")
    assert pins in converted(stating(mid=pins), "1.4.5")
    stream = converted(stating(in_="cons_ports = [#aie.end_port<Core : 1>]"), "1.4.4")
    assert "{aie_stream = 1 : i32, aie_stream_port = 1 : i32}" in stream


@pytest.mark.parametrize(
    ("text", "release", "why"),
    [
        (stating(in_="iter_count = 2 : i32"), "1.4", "must have an end on a mem tile"),
        (stating(OLDER.replace("{%mem}, 2", "{%mem}, 4"), mid="iter_count = 1 : i32"), "1.4.3", "bounds a core's end"),
        (OLDER.replace("@in(Consume, 1) :", "@in(Consume, 3) :"), "1.4.5", "cannot acquire 3"),
        (stating(mid="transport = #aie.transport<shared_mem>"), "1.4.4", "no way to ask for shared memory"),
        (stating(in_="aie_stream = 1 : i32, aie_stream_port = 0 : i32"), "1.4.5", "refuses 'aie_stream'"),
        (OLDER.replace("@mid(%core,", "@mid(%core dimensionsToStream [<size = 4, stride = 2>],"), "1.4.3", "leave"),
        (DESIGN.replace("npu2", "npu3"), "1.4.4", "no device npu3"),
    ],
)
def test_what_a_release_refuses_or_means_otherwise_is_not_written(text, release, why):
    with pytest.raises(AiefoldError, match=why):
        converted(text, release)


@pytest.mark.parametrize(("release", "left"), [("1.4.4", "via_DMA"), ("1.4.5", DMA), (None, "dimensionsToStream")])
def test_folding_keeps_neighbours_on_a_dma_as_the_release_spells_that(release, left):
    ends = "%core dimensionsToStream [<size = 4, stride = 1>], {%core}"
    near = f"aie.objectfifo @near({ends}, 2 : i32) : !aie.objectfifo<memref<4xi32>>"
    folded = aiefold.run_pipeline(DESIGN.replace("aie.core(", f"{near}\naie.core("), "canonicalize", syntax=release)
    assert re.findall("via_DMA|transport = .*dma>|dimensionsToStream", str(folded)) == [left]


def test_the_host_sets_a_repeat_parameter():
    text = DESIGN.replace("start_task(%task)", "start_task(%task) {repeat_parameter = @runs}").replace(
        "1, 16]", "1, 8]"
    )
    assert "--bind runs=VALUE" in said(text)
    assert "allows 0 to 3" in said(text, bind={"runs": 4})
    assert [each.code for each in aiefold.check(text, bind={"runs": 0}).findings] == ["starved"]
    data = np.arange(1, 17, dtype=np.int32)
    assert aiefold.load(text, bind={"runs": 1})(data).tolist() == [*data[:8], *[0] * 8]
    with pytest.warns(match="left as it is"):
        assert "{repeat_parameter = @runs}" in str(aiefold.optimize(text))


@pytest.mark.parametrize("op", ['cf.assert %ok, "n is small"', 'aiex.npu.require(%ok) {message = "n is small"} : i1'])
def test_an_assertion_never_blocks_and_must_hold(op):
    test = f"%most = arith.constant 4 : i32\n%ok = arith.cmpi slt, %n, %most : i32\n{op}\n%task = "
    text = DESIGN.replace("%task = ", test)
    assert said(text) == said(text, bind={"n": 3}) == ""
    assert re.fullmatch("error: .* does not hold: n is small", said(text, bind={"n": 4}))
    assert "n is small" in str(aiefold.run_pipeline(text, "aiefold-legalize,aiefold-coalesce"))


def test_nothing_takes_npu2s_registers_for_npu3s():
    text = DESIGN.replace("npu2", "npu3")
    assert aiefold.check(text).outcome == "sound"
    write = "aiex.npu.write32(%n, %n) : i32, i32\n%task = "
    assert "does not know the registers of npu3" in said(text.replace("%task = ", write), bind={"n": 0})
    assert aiefold.check(text.replace("[1, 1, 1, 16][0, 0, 0, 1]", "[1, 1, 2, 8][0, 0, 1, 2]")).outcome == "faulty"
    with pytest.raises(AiefoldError, match="device of a kind whose DMAs"):
        aiefold.emit(text)


def test_a_cores_push_is_checked_and_not_followed():
    def pushing(channel):
        return DESIGN.replace("scf.yield", f"aie.dma_push_queue(S2MM : {channel}) bd_id 3\nscf.yield")

    assert said(pushing(1)).startswith("undecided: aiefold does not follow a core that works")
    assert said(pushing(2)).startswith("error: this does not fit a core's DMA")


def test_an_alignment_keeps_its_keyword_only_where_that_may_be_read():
    text = DESIGN.replace("scf.yield", "%s = memref.alloca() alignment = 32 : memref<8xi32>\nscf.yield")
    assert "alloca() alignment = 32 :" in converted(text, "1.4.5")
    assert "alloca() {alignment = 32 : i64} :" in converted(text, "1.4.4")
    assert "alloca() {alignment = 32 : i64} :" in converted(converted(text, "1.4.4"), "1.4.5")


SYMBOLS = """aie.device(npu2) {
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.buffer @data(%core) : memref<2xi32> = dense<[5, 6]>
  aie.lock @go(%core, 0)
  aie.lock @full(%core, 1)
  aie.flow(%core, DMA : 0, %shim, DMA : 0)
  aie.shim_dma_allocation @out(%shim, S2MM, 0)
  %one = arith.constant 1 : i32
  aie.core(%core) {
    %first = arith.constant 0 : index
    %data = aie.get_buffer @data : memref<2xi32>
    aie.use_lock(@go, AcquireGreaterEqual, %one)
    memref.store %one, %data[%first] : memref<2xi32>
    aie.use_lock(@full, Release, %one)
    aie.end
  }
  aie.mem(%core) {
    aie.dma_start(MM2S, 0, ^bd, ^end)
  ^bd:
    aie.use_lock(@full, AcquireGreaterEqual, %one)
    %data = aie.get_buffer @data : memref<2xi32>
    aie.dma_bd(%data : memref<2xi32> offset = 0 len = 2)
    aie.next_bd ^bd
  ^end:
    aie.end
  }
  aie.runtime_sequence(%c: memref<2xi32>) {
    aiex.set_lock(@go, %one)
    aiex.npu.dma_memcpy_nd(%c[0, 0, 0, 0][1, 1, 1, 2][0, 0, 0, 1]) {id = 0 : i64, metadata = @out} : memref<2xi32>
    aiex.npu.dma_wait {symbol = @out}
  }
}"""


def test_symbols_run_and_convert_as_the_values_that_they_stand_for():
    values = converted(SYMBOLS, "1.4")
    assert not re.search(r"get_buffer|lock\(@|aiefold", values)
    assert aiefold.load(SYMBOLS)().tolist() == aiefold.load(values)().tolist() == [1, 6]
    assert aiefold.verify(SYMBOLS, values)
    assert not aiefold.verify(SYMBOLS, SYMBOLS.replace("(@full, Acq", "(@go, Acq"))

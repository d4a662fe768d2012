"""Emitted streams, run by the simulator."""

from itertools import count

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from brute_force import addresses
from hypothesis import given
from hypothesis import strategies as st
from streams import simulator as sim
from streams.designs import BUFFER, IN, OUT, design, memcpy, words

from aiefold import AiefoldError, disassemble, emit, stream_as_mlir, verify
from aiefold.access import BdLimits

SEVEN = ", ".join(f"%b{index}: {BUFFER}" for index in range(7))
DYNAMIC = design(memcpy([("%rows", 64), (8, 1)]), arguments=f"%a: {BUFFER}, %rows: i64")


def patches(stream):
    return [(op[8], op[10], op[11]) for op in sim.ops_of(stream) if op[0] == 0x81]


def task(name, *descriptors, attributes="", channel="@in", type_=BUFFER):
    blocks = [f"aie.dma_bd(%a : {type_}, {each})" for each in descriptors]
    links = [f"aie.next_bd ^bd{index}\n^bd{index}:" for index in range(1, len(blocks))] + ["aie.end"]
    body = "\n".join(line for pair in zip(blocks, links, strict=True) for line in pair)
    return f"{name} = aiex.dma_configure_task_for {channel} {{\n{body}\n}} {{{attributes}}}"


def test_offsets_past_4_gib():
    huge = f"memref<{2**33}xi32>"
    source = design(memcpy([(8, 1)], 3 * 2**30 + 5, type_=huge), arguments=f"%a: {huge}")
    stream = emit(source)
    assert patches(stream) == [(0, 20, 3)]
    assert verify(source, stream)
    assert emit(stream_as_mlir(stream)) == stream
    [found] = verify(source, sim.stream(sim.bd(0, length=8), sim.patch(0, 0, 20), sim.push(0))).differences
    assert (found.first.byte, found.second.byte) == (3 * 2**32 + 20, 20)


@pytest.mark.parametrize(("flow", "added"), [(None, 2**31), ("xclbin", 2**31), ("elf", 0)])
def test_sixth_and_later_buffers(flow, added):
    source = design(*(memcpy([(8, 1)], 2, buffer=f"%b{index}", bd=index) for index in (4, 5, 6)), arguments=SEVEN)
    stream = emit(source, flow=flow)
    assert patches(stream) == [(4, 8, 0), (5, 8 + added, 0), (6, 8 + added, 0)]
    assert [each["least_bytes"] for each in disassemble(stream)["arguments"]] == [40, 40, 40]
    assert emit(stream_as_mlir(stream)) == stream
    assert verify(source, stream, flow=flow)
    assert verify(source, stream, flow="xclbin" if flow == "elf" else "elf").outcome == "different"


def test_the_xclbin_addition_carries_into_the_high_word():
    huge = f"memref<{2**31}xi32>"
    source = design(memcpy([(8, 1)], 2**29, buffer="%b5", type_=huge), arguments=SEVEN.replace(BUFFER, huge))
    assert patches(emit(source)) == [(5, 0, 1)]
    for flow in ("xclbin", "elf"):
        assert verify(source, emit(source, flow=flow), flow=flow)


def test_a_design_with_only_fifos_is_told_which_file_to_give():
    fifo = "%core = aie.tile(1, 2) aie.objectfifo @fifo(%shim, {%core}, 2 : i32) : !aie.objectfifo<memref<8xi32>>"
    with pytest.raises(AiefoldError, match=r"@fifo.*input_with_addresses\.mlir") as caught:
        emit(design(memcpy([(8, 1)], channel="@fifo"), definitions=fifo))
    assert caught.value.position.line == 7


def stated(number):
    return f"{{controller_id = #aie.packet_info<pkt_type = 0, pkt_id = {number}>}}"


@pytest.mark.parametrize(
    ("device", "row", "tiles", "expected"),
    [
        *(("npu2", row, [f"aie.tile(1, {row})"], [number]) for row, number in enumerate((15, 26, 27, 29, 30, 31))),
        ("xcve2802", 3, ["aie.tile(1, 3)"], [3]),
        ("npu2", 0, [f"aie.tile(1, 0) {stated(4)}"], [4]),
        ("npu2", 0, [f"aie.logical_tile<ShimNOCTile>(1, 0) {stated(4)}"], [15]),
        ("npu2", 0, [f"aie.tile(1, 0) {stated(4)}", "aie.logical_tile<ShimNOCTile>(1, 0)"], [4]),
        ("npu2", 0, ["aie.tile(1, 2)"], []),
    ],
)
def test_a_token_goes_out_under_the_controller_id_that_aiecc_gives(device, row, tiles, expected):
    pushes = "\n".join(
        f"aiex.npu.push_queue(1, {row}, MM2S : 0) {{bd_id = 0 : i32, issue_token = {token}, repeat_count = 0 : i32}}"
        for token in ("false", "true")
    )
    declared = "\n".join(f"%tile{index} = {tile}" for index, tile in enumerate(tiles))
    stream = emit(f"aie.device({device}) {{ {declared}\n aie.runtime_sequence() {{ {pushes} }} }}")
    silent, *writes, with_token = sim.ops_of(stream)
    assert writes == [[3, 0, with_token[2] - 4, 0, number << 8, 0x1F00, 28] for number in expected]
    assert (silent[4], with_token[4]) == (0, 2**31)
    assert emit(stream_as_mlir(stream)) == stream


def test_a_trace_that_aiecc_has_not_lowered_is_refused():
    with pytest.raises(AiefoldError, match=r"aie\.trace\.host_config.*input_with_addresses\.mlir") as caught:
        emit(design(memcpy([(8, 1)]), "aie.trace.host_config buffer_size = 8192"))
    assert caught.value.position.line == 8


def padded(dims, padding, length, element="i32", direction="MM2S"):
    type_ = f"memref<256x{element}>"
    spelled = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
    pads = ", ".join(f"<const_pad_before = {before}, const_pad_after = {after}>" for before, after in padding)
    return design(
        f"%t = aiex.dma_configure_task(%mem, {direction}, 0) {{",
        f"aie.dma_bd(%b : {type_}, 0, {length}, [{spelled}], [{pads}]) aie.end }}",
        definitions=f"%mem = aie.tile(0, 1) %b = aie.buffer(%mem) {{address = 0 : i32}} : {type_}",
    )


def test_a_padded_task():
    [written, _] = sim.ops_of(emit(padded([(2, 16), (8, 1)], [(1, 2), (3, 4)], 16)))
    expected = sim.bd(0, row=sim.MEM, length=16, wrap0=8, wrap1=2, step1=15)
    for word, bits in ((1, 3 << 26), (3, 1 << 27), (5, 2 << 23 | 4 << 17)):
        expected[4 + word] |= bits
    assert written == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (padded([(2, 16), (8, 1)], [(0, 0), (4, 4)], 16, "i8"), "in words, and not in these 8-bit elements"),
        (padded([(2, 64), (2, 16), (8, 1)], [(1, 0), (0, 0), (0, 0)], 32), "third dimension's size"),
        (padded([(8, 1)], [(2, 1)], 8), "size of a single run"),
        (padded([(1, 0), (8, 1)], [(1, 0), (0, 0)], 8), "size of a single run"),
        (padded([(2, 16), (8, 1)], [(0, 0), (1, 1)], 20), "a length that counts the padding"),
        (padded([(2, 16), (8, 1)], [(0, 0), (1, 1)], 16, direction="S2MM"), "only a channel that sends"),
    ],
    ids=["bytes", "third dimension", "one dimension", "one row", "length", "receiver"],
)
def test_a_padded_task_that_aiecc_gets_wrong_is_refused(source, cause):
    with pytest.raises(AiefoldError, match=cause) as caught:
        emit(source)
    assert caught.value.position.line == 8


def test_an_unbound_size_is_named():
    with pytest.raises(AiefoldError, match="--bind rows="):
        emit(DYNAMIC)
    verdict = verify(DYNAMIC, emit(DYNAMIC, bind={"rows": 3}))
    assert verdict.outcome == "undecided"
    assert "rows" in verdict.undecided[0].message


@pytest.mark.parametrize("label", ["rows", 1])
def test_binding(label):
    stream = emit(DYNAMIC, bind={label: 3})
    assert sim.run(stream).moved == {IN: words([(3, 64), (8, 1)])}
    assert verify(DYNAMIC, stream, bind={label: 3})
    assert verify(DYNAMIC, stream, bind={label: 4}).differences[0].byte == 96


@pytest.mark.parametrize("bind", [{"cols": 3}, {"a": 3}, {"rows": 2**64}, {"rows": -1}, {"rows": 3, 1: 3}])
def test_wrong_bindings(bind):
    with pytest.raises(AiefoldError):
        emit(DYNAMIC, bind=bind)


def test_constant_loops():
    source = design(
        *(f"%c{value} = arith.constant {value} : index" for value in (0, 1, 2, 7)),
        "%c100 = arith.constant 100 : index",
        "scf.for %i = %c0 to %c2 step %c1 {",
        "scf.for %j = %c1 to %c7 step %c2 {",
        "%row = arith.muli %i, %c100 : index",
        "%sum = arith.addi %row, %j : index",
        "%at = arith.index_cast %sum : index to i64",
        memcpy([(4, 1)], "%at", channel="@out"),
        "aiex.npu.dma_wait {symbol = @out}",
        "}}",
    )
    stream = emit(source)
    assert sim.run(stream).moved == {OUT: words([(2, 100), (3, 2), (4, 1)], 1)}
    assert [op for op in sim.ops_of(stream) if op[0] == 0x80] == [sim.wait(direction=sim.S2MM)] * 6
    assert verify(source, design(memcpy([(2, 100), (3, 2), (4, 1)], 1, channel="@out")), transfers_only=True)


def test_a_repeated_chain_runs_as_a_whole():
    source = design(task("%t", "0, 4", "64, 2", attributes="repeat_count = 2 : i32"), "aiex.dma_start_task(%t)")
    stream = emit(source)
    assert sim.run(stream).moved == {IN: (words([(4, 1)]) + words([(2, 1)], 64)) * 3}
    assert verify(source, stream)
    one_by_one = design(memcpy([(3, 0), (1, 0), (1, 0), (4, 1)]), memcpy([(3, 0), (1, 0), (1, 0), (2, 1)], 64, bd=1))
    assert verify(source, one_by_one).differences[0].byte == 16


def test_a_named_chain():
    chain = (
        f"aie.bd_chain @both(%x: {BUFFER}, %y: {BUFFER}) {{ aie.dma_bd(%x : {BUFFER}, 8, 4) aie.next_bd ^second "
        f"^second: aie.dma_bd(%y : {BUFFER}, 0, 2) aie.end }}"
    )
    start = f"%t = aiex.dma_start_bd_chain_for @both(%b2, %b0) : ({BUFFER}, {BUFFER}) for @in"
    stream = emit(design(start, arguments=SEVEN, definitions=chain))
    assert sim.run(stream).moved == {IN: words([(4, 1)], 8, argument=2) + words([(2, 1)])}


def test_ids_are_used_again_only_once_freed():
    def tasks(*ending):
        lines = (line for n in range(17) for line in (task(f"%t{n}", f"{n}, 1"), *(f"{op}(%t{n})" for op in ending)))
        return design(*lines)

    stream = emit(tasks("aiex.dma_start_task", "aiex.dma_free_task"))
    assert sim.run(stream).moved == {IN: words([(17, 1)])}
    with pytest.raises(AiefoldError, match="all 16 BD ids"):
        emit(tasks("aiex.dma_start_task"))


def test_a_memcpy_does_not_take_the_id_of_a_task_that_starts_later():
    source = design(task("%t", "64, 4"), memcpy([(8, 1)]), "aiex.dma_start_task(%t)")
    assert sim.run(emit(source)).moved == {IN: words([(8, 1)]) + words([(4, 1)], 64)}


SIZES = st.sampled_from([1, 1, 2, 3, 4, 64, 65, 1023, 1024, 1031, 2048])
STRIDES = st.sampled_from([0, 1, 1, 2, 4, 8, 1024, 4096, 2**20, 2**20 + 1, 2**21])


@st.composite
def edge_dims(draw):
    dims = [(draw(st.integers(1, 4)), draw(STRIDES)) for _ in range(3)] + [(draw(st.sampled_from([2, 4, 8])), 1)]
    dims[draw(st.integers(0, 3))] = draw(SIZES), draw(STRIDES)
    return dims


@given(edge_dims(), st.sampled_from([1, 2, 4]), st.booleans())
def test_what_is_emitted_is_right(dims, element_bytes, as_task):
    type_ = f"memref<{2**34}xi{8 * element_bytes}>"
    if as_task:
        spelled = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
        bd = f"0, {dims[1][0] * dims[2][0] * dims[3][0]}, [{spelled}]"
        body = [task("%t", bd, attributes=f"repeat_count = {dims[0][0] - 1} : i32", type_=type_)]
        body += ["aiex.dma_start_task(%t)"]
    else:
        body = [memcpy(dims, type_=type_)]
    source = design(*body, arguments=f"%a: {type_}")
    try:
        stream = emit(source)
    except AiefoldError as error:
        assert error.position.line
        return
    moved = [byte + part for _, byte in sim.run(stream).moved[IN] for part in range(4)]
    assert moved == addresses([*((size, stride * element_bytes) for size, stride in dims), (element_bytes, 1)])
    assert verify(source, stream)


def test_the_search_for_a_split_ends(monkeypatch):
    """735,134,400 has 1344 divisors, and no factoring of it fits."""
    calls, fit = count(), BdLimits.fit

    def counted(*arguments):
        assert next(calls) < 100_000
        return fit(*arguments)

    monkeypatch.setattr(BdLimits, "fit", counted)
    huge = f"memref<{2**34}xi32>"
    with pytest.raises(AiefoldError, match="735134400"):
        emit(design(memcpy([(735134400, 2)], type_=huge), arguments=f"%a: {huge}"))


@pytest.mark.parametrize(
    "op",
    [
        "load_pdi {id = 1 : i32, size = -1 : i32}",
        "create_scratchpad {size = 4294967296 : i64}",
        "update_from_scratchpad {address = 118788 : ui32, func_arg = -1 : i32, state_table_idx = 0 : ui8}",
    ],
)
def test_a_value_that_no_word_holds_is_refused(op):
    with pytest.raises(AiefoldError) as caught:
        emit(design(f"aiex.npu.{op}"))
    assert caught.value.position.line == 7

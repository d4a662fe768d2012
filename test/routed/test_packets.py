"""Packet headers that are in the data, and control packets."""

import numpy as np
import pytest
from sim.test_physical import (
    DATA,
    TYPE,
    WAIT,
    bd,
    copy,
    core,
    design,
    dma,
    flow,
    locked,
    packet,
    packet_flow,
    slot,
    verdict,
)

import aiefold

LONGER = "memref<17xi32>"
TURNED = f"{TYPE} offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]"
UNDECIDED, IDS = [("undecided", "undecided")], [2, 1, 1, 2]


def echo(tile, name, reply, view=f"{TYPE} offset = 0 len = 16"):
    rings = dma(tile, S2MM=[bd(name, True)], MM2S=[bd(name, False, view, packet(reply))])
    return [slot(name, tile), packet_flow(reply, tile, "shim"), rings]


def in_turn(ids, words=16):
    steps = []
    for at, number in enumerate(ids):
        steps += [copy("in", "a", 0, words, 16 * at, number), copy("out", "b", 1, 16, 16 * at), WAIT]
    return steps


def forwarding(ids):
    """The mem tile keeps each header, and sends it on with the data."""
    whole = f"{LONGER} offset = 0 len = 17"
    parts = [
        *(packet_flow(number, "shim", "mem", "{keep_pkt_header = true}") for number in (1, 2, 7)),
        *(packet_flow(number, "mem", tile) for number, tile in ((1, "p"), (2, "q"))),
        slot("m", "mem", LONGER),
        dma("mem", S2MM=[bd("m", True, whole)], MM2S=[bd("m", False, whole)]),
    ]
    return design(*parts, *echo("p", "x", 3), *echo("q", "y", 4, TURNED), steps=in_turn(ids))


def test_a_kept_header_routes_the_packet_again():
    expected = [row.reshape(4, 4).T.ravel() if number == 2 else row for row, number in zip(DATA, IDS, strict=True)]
    assert aiefold.load(forwarding(IDS))(DATA.ravel()).tolist() == np.ravel(expected).tolist()
    assert verdict(forwarding(IDS)) == []
    [hang] = aiefold.check(forwarding([2, 7])).findings
    assert hang.severity == "error" and "packet id 7" in hang.message


def test_a_header_from_the_host_needs_a_run_unless_there_is_one_flow():
    one = [packet_flow(1, "shim", "p"), *echo("p", "x", 3)]
    two = [*one, packet_flow(2, "shim", "q"), *echo("q", "y", 4, TURNED)]
    steps = in_turn([None], words=17)
    assert verdict(design(*one, steps=steps)) == []
    assert verdict(design(*two, steps=steps)) == UNDECIDED
    for number, expected in ((1, DATA[0]), (2, DATA[0].reshape(4, 4).T.ravel())):
        given = np.concatenate([[number], DATA[0], np.zeros(47)]).astype(np.int32)
        assert aiefold.load(design(*two, steps=steps))(given)[:16].tolist() == expected.tolist()


def from_core(writes, initial=None):
    """Packets with id 1 reach the host, those with id 2 a tile that takes none, and the others nothing."""
    buffer = slot("h", "p", LONGER)
    if initial is not None:
        buffer = buffer.replace(f": {LONGER}", f": {LONGER} = dense<{initial}>")
    parts = [
        packet_flow(1, "p", "shim"),
        packet_flow(2, "p", "q"),
        f"func.func private @kernel({LONGER})",
        buffer,
        dma("p", MM2S=[bd("h", False, f"{LONGER} offset = 0 len = 17")]),
        core("p", locked("h", True, writes)),
    ]
    return design(*parts, steps=[copy("out", "b", 1, 32), WAIT])


def store(value, index="%c0"):
    return f"memref.store {value}, %h[{index}] : {LONGER}"


KERNEL = f"func.call @kernel(%h) : ({LONGER}) -> ()"
LOADED = f"%word = memref.load %h[%c1] : {LONGER}"
COUNTED = "%count = arith.index_cast %turn : index to i32\n%id = arith.addi %count, %n1 : i32"


@pytest.mark.parametrize(
    ("writes", "initial", "outcome"),
    [
        (store("%n1"), None, "sound"),
        (store("%n2"), None, "faulty"),
        ("", 1, "sound"),
        ("", 2, "faulty"),
        ("", None, "undecided"),
        (f"{KERNEL}\n{store('%n1')}", None, "sound"),
        (f"{store('%n1')}\n{KERNEL}", None, "undecided"),
        (f"{KERNEL}\n{store('%n1')}\n{LOADED}\n{store('%word', '%c16')}", None, "sound"),
        (f"{KERNEL}\n{store('%n1')}\n{LOADED}\n{store('%word')}", None, "undecided"),
        (f"{COUNTED}\n{store('%id')}", None, "faulty"),
    ],
)
def test_a_check_knows_a_header_that_no_data_decides(writes, initial, outcome):
    assert aiefold.check(from_core(writes, initial)).outcome == outcome


def control_packet(address, *words, reads=0, reply=0):
    return [reply << 24 | bool(reads) << 22 | (reads or len(words)) - 1 << 20 | address, *words]


def test_a_run_follows_control_packets():
    """They write a word and set a lock. The core then doubles the word, and a third packet reads it."""
    word = "memref<1xi32>"
    double = f"""aie.use_lock(%go, AcquireGreaterEqual, %n1)
      %old = memref.load %w[%c0] : {word}
      %new = arith.addi %old, %old : i32
      memref.store %new, %w[%c0] : {word}"""
    parts = [
        packet_flow(1, "shim", "p").replace("%p, DMA", "%p, TileControl"),
        packet_flow(2, "p", "shim").replace("%p, DMA", "%p, TileControl"),
        f"%w = aie.buffer(%p) {{address = 2048 : i32}} : {word}",
        "%go = aie.lock(%p, 3) {init = 0 : i32}",
        core("p", double),
    ]
    sends = [copy("in", "a", bd_id, size, at, 1) for bd_id, size, at in ((0, 2, 0), (2, 2, 2), (3, 1, 4))]
    text = design(*parts, steps=[*sends, copy("out", "b", 1, 1), WAIT])
    packets = [*control_packet(2048, 21), *control_packet(0x1F030, 2), *control_packet(2048, reads=1, reply=2)]
    assert aiefold.load(text)(np.array(packets + [0] * 59, np.int32))[0] == 84
    assert verdict(text) == UNDECIDED
    with pytest.raises(aiefold.UndecidedError, match="0x0003f000"):
        aiefold.load(text)(np.array([0x3F000] + [0] * 63, np.int32))


def test_a_core_gets_the_header_of_its_packet():
    take = "%{} = aie.get_stream(%n0 : i32) : i32"
    body = f"{take.format('header')}\n{take.format('word')}\naie.put_stream(%n0 : i32, %word : i32)"
    parts = [packet_flow(1, "shim", "p").replace("%p, DMA", "%p, Core"), flow("p", "shim", ("Core", "DMA"))]
    text = design(*parts, core("p", body), steps=[copy("in", "a", 0, 1, 0, 1), copy("out", "b", 1, 1), WAIT])
    assert aiefold.load(text)(DATA.ravel())[0] == DATA[0, 0]

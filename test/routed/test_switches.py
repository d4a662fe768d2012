"""Designs with switch settings in the place of flows."""

import itertools
import re
import subprocess

import numpy as np
import pytest
from sim.fifo_text import flat
from sim.test_physical import DATA, TYPE, WAIT, bd, copy, design, dma, flow, packet, result, slot, verdict

import aiefold
from aiefold.access import DEVICES
from aiefold.model.switch_ports import connection_fault

MUX = "aie.shim_mux(%shim) {\naie.connect<DMA : 0, North : 3>\naie.connect<North : 2, DMA : 0>\n}"
ECHO = (slot("x", "q"), dma("q", S2MM=[bd("x", True)], MM2S=[bd("x", False)]))
UP = {"shim": ["South : 3, North : 1"], "mem": ["South : 1, North : 1"], "q": ["South : 1, DMA : 0"]}
DOWN = {"shim": ["North : 0, South : 2"], "mem": ["North : 0, South : 0"], "q": ["DMA : 0, South : 0"]}


def switches(*ways):
    """A line that is no op is a connection."""
    boxes = []
    for tile in dict.fromkeys(tile for way in ways for tile in way):
        lines = [line if "aie." in line else f"aie.connect<{line}>" for way in ways for line in way.get(tile, ())]
        boxes += [f"aie.switchbox(%{tile}) {{", *lines, "}"]
    return "\n".join(boxes)


def rules(source, *entries):
    lines = "\n".join(f"aie.rule({mask}, {value}, %{amsel})" for mask, value, amsel in entries)
    return f"aie.packet_rules({source}) {{\n{lines}\n}}"


def exit_of(name, arbiter, master, attributes=""):
    return f"%{name} = aie.amsel<{arbiter}> (0)\naie.masterset({master}, %{name}) {attributes}"


def test_circuits_and_flows_mix():
    assert result(design(MUX, switches(UP, DOWN), *ECHO)) == flat(DATA)
    assert result(design(MUX, switches(UP), flow("q", "shim"), *ECHO)) == flat(DATA)


def test_a_flow_that_is_routed_already_counts_once():
    assert result(design(MUX, switches(UP, DOWN), flow("shim", "q"), *ECHO)) == flat(DATA)


@pytest.mark.parametrize("tile", ["shim", "mem", "q"])
@pytest.mark.parametrize("way", [UP, DOWN])
def test_any_missing_connection_hangs(way, tile):
    text = design(MUX, switches(UP if way is DOWN else DOWN, way | {tile: []}), *ECHO)
    assert aiefold.check(text).outcome == "faulty"


def test_a_branch_that_leads_nowhere_stalls_its_broadcast():
    assert aiefold.check(design(MUX, switches(UP, DOWN, {"q": ["South : 1, North : 2"]}), *ECHO)).outcome == "faulty"


def split(*entries, attributes=""):
    """Tile %q keeps the packets of amsel %here, and passes those of %on to %p, which transposes them."""
    turned = f"{TYPE} offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]"
    into = {
        "q": [exit_of("here", 0, "DMA : 0", attributes), exit_of("on", 1, "North : 0"), rules("South : 1", *entries)],
        "p": [exit_of("here", 0, "DMA : 0"), rules("South : 0", (0, 0, "here"))],
    }
    back = {
        "p": ["DMA : 0, South : 0"],
        "q": [exit_of("down", 2, "South : 0"), *(rules(each, (0, 0, "down")) for each in ("DMA : 0", "North : 0"))],
        "mem": DOWN["mem"],
        "shim": [exit_of("out", 0, "South : 2"), rules("North : 0", (31, 9, "out"))],
    }
    rings = [
        dma("q", S2MM=[bd("x", True)], MM2S=[bd("x", False, attributes=packet(9))]),
        dma("p", S2MM=[bd("y", True)], MM2S=[bd("y", False, turned, packet(9))]),
    ]
    steps = []
    for number in range(4):
        steps += [copy("in", "a", 0, 16, 16 * number, number), copy("out", "b", 1, 16, 16 * number), WAIT]
    return design(MUX, switches(UP | into, back), slot("x", "q"), slot("y", "p"), *rings, steps=steps)


@pytest.mark.parametrize(
    ("entries", "passed_on"),
    [
        ([(1, 1, "on"), (1, 0, "here")], {1, 3}),
        ([(31, 2, "here"), (0, 0, "on")], {0, 1, 3}),
        ([(0, 0, "on"), (31, 2, "here")], {0, 1, 2, 3}),
    ],
)
def test_the_first_rule_that_matches_takes_a_packet(entries, passed_on):
    expected = [row.reshape(4, 4).T if at in passed_on else row for at, row in enumerate(DATA)]
    assert result(split(*entries)) == np.concatenate(expected, axis=None).tolist()


def test_a_packet_that_no_rule_matches_never_arrives():
    assert aiefold.check(split((31, 0, "here"), (31, 1, "on"))).outcome == "faulty"


def test_a_masterset_may_keep_the_header():
    text = split((0, 0, "here"), attributes="{keep_pkt_header = true}")
    first = re.sub(r"(aiex.npu.dma_wait[^\n]*)(.|\n)*aiex.npu.dma_wait[^\n]*", r"\1", text).replace(
        "1, 16][0, 0, 0, 1], packet", "1, 15][0, 0, 0, 1], packet"
    )
    assert aiefold.load(first)(DATA.ravel())[:16].tolist() == [-(2**31), *DATA[0, :15]]


@pytest.mark.parametrize(
    "wrong",
    [
        {"mem": ["South : 2, North : 3"]},
        {"mem": ["DMA : 0, North : 1"]},
        {"q": ["DMA : 1, West : 0"]},
        {"q": [exit_of("a", 0, "East : 0"), rules("South : 1", (0, 0, "a"))]},
        {"q": [exit_of("a", 0, "East : 0"), rules("DMA : 1", *((31, each, "a") for each in range(5)))]},
    ],
)
def test_a_setting_that_the_switch_cannot_make_does_not_build(wrong):
    assert set(verdict(design(MUX, switches(UP, DOWN, wrong), *ECHO))) == {("unroutable", "error")}


@pytest.mark.aie_opt
@pytest.mark.parametrize("tile", [(0, 0), (1, 0), (1, 1), (1, 2), (7, 5)])
def test_the_same_connections_are_legal_as_for_mlir_aie(tile):
    bundles = ("Core", "DMA", "FIFO", "South", "West", "North", "East", "Trace", "TileControl")
    pairs = list(itertools.product(itertools.product(bundles, (0, 1, 5)), repeat=2))
    boxes = (f"aie.switchbox(%t) {{ aie.connect<{a} : {m}, {b} : {n}> }}" for (a, m), (b, n) in pairs)
    text = "\n// -----\n".join(
        f"aie.device(npu2) {{ %t = aie.tile{tile} {box} }} // case {at}" for at, box in enumerate(boxes)
    )
    errors = subprocess.run(["aie-opt", "-split-input-file"], input=text, capture_output=True, text=True).stderr
    refused = {pairs[int(at)] for at in re.findall(r"// case (\d+)", errors)}
    assert refused == {pair for pair in pairs if connection_fault(DEVICES["npu2"], tile, *pair)}

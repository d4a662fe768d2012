"""Sequences that reset a core or a channel, push BDs that the configuration has set, or use the scratchpad."""

import pytest
from sim.fifo_text import flat
from sim.test_physical import (
    CONSTANTS,
    DATA,
    THROUGH_MEM,
    TYPE,
    WAIT,
    bd,
    copy,
    design,
    dma,
    flow,
    locked,
    slot,
    steered,
    verdict,
)

import aiefold

ENABLE = """%cc = arith.constant 204800 : i32
  aiex.npu.maskwrite32(%cc, %n1, %n1) {column = 0 : i32, row = 3 : i32} : i32, i32, i32"""


def counting(*between):
    """A core that sends the number of its starts, and ends."""
    count = f"""%old = memref.load %y[%c0] : {TYPE}
      %new = arith.addi %old, %n1 : i32
      memref.store %new, %y[%c0] : {TYPE}"""
    core = f"aie.core(%p) {{\n{CONSTANTS}\n{locked('y', True, count)}\naie.end\n}}"
    steps = [copy("out", "b", 0, 16), WAIT, *between, copy("out", "b", 0, 16, 16), WAIT]
    return design(flow("p", "shim"), slot("y", "p"), dma("p", MM2S=[bd("y", False)]), core, steps=steps)


def test_a_core_starts_again_and_its_memory_stays():
    text = counting("aiex.core_reset(%p)", ENABLE)
    assert aiefold.load(text)()[:32:16].tolist() == [1, 2]
    assert aiefold.check(text).outcome == "sound"


@pytest.mark.parametrize("half", ["aiex.core_reset(%p)", ENABLE])
def test_a_core_that_has_ended_needs_both_the_reset_and_the_enable(half):
    assert verdict(counting(half)) == [("starved", "error")]


def rearmed(*before):
    """The ring that fills would go on with %y, and the one that drains takes only %x."""
    fills = [bd(name, True, attributes=f"{{bd_id = {at} : i32}}") for at, name in enumerate("xy")]
    parts = [*THROUGH_MEM, slot("x", "mem"), slot("y", "mem"), dma("mem", S2MM=fills, MM2S=[bd("x", False)])]
    steps = []
    for at in range(4):
        steps += [*before, copy("in", "a", 0, 16, 16 * at), copy("out", "b", 1, 16, 16 * at), WAIT]
    return design(*parts, steps=steps)


RESET = "aiex.dma_channel_reset(%mem, S2MM, 0)"
PUSH = "aiex.npu.push_queue(0, 1, S2MM : 0) bd_id %n0 repeat %n0 {issue_token = false} : i32, i32"
FREE = ("aiex.set_lock(%x_free, 1)", "aiex.set_lock(%y_free, 1)")


def test_a_channel_starts_again_at_the_bd_that_is_pushed():
    assert aiefold.load(rearmed(RESET, *FREE, PUSH))(DATA.ravel()).tolist() == flat(DATA)
    assert aiefold.check(rearmed(RESET, *FREE, PUSH)).outcome == "sound"


@pytest.mark.parametrize("steps", [(), (RESET, *FREE), (RESET, PUSH)])
def test_it_needs_the_reset_the_locks_and_the_push(steps):
    """The ring has taken its next lock when the reset comes."""
    assert aiefold.check(rearmed(*steps)).outcome == "faulty"


def test_a_reset_within_a_transfer_is_undecided():
    assert verdict(rearmed(copy("in", "a", 2, 8), RESET, *FREE, PUSH)) == [("undecided", "undecided")]


def test_a_count_from_the_scratchpad_is_undecided():
    """Its twin, with a word that the core does not read, has no doubt but that of a run's data."""
    parts, [_, opens] = steered(4)
    parts = [part.replace('{sym_name = "rtp"}', '{address = 8192 : i32, sym_name = "rtp"}') for part in parts]
    for address, outcome in ((8196, "undecided"), (60000, "sound")):
        update = f"aiex.npu.update_from_scratchpad {{address = {3 << 20 | address} : ui32, state_table_idx = 0 : ui8}}"
        steps = ["aiex.npu.rtp_write(@rtp, 1, %n4) : i32", update, opens, copy("in", "a", 0), copy("out", "b", 1), WAIT]
        text = design(*parts, steps=steps)
        assert aiefold.check(text).outcome == outcome
        with pytest.raises(aiefold.UndecidedError, match="scratchpad"):
            aiefold.load(text)(DATA.ravel())

"""Ops of a sequence that work on registers, against the register reference and the word-by-word simulator."""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from streams import simulator as sim
from streams.designs import BUFFER, IN, design, memcpy, words

from aiefold import AiefoldError, emit, run_pipeline, verify

TILES = """%mem = aie.tile(1, 1) %core = aie.tile(1, 3) %lock = aie.lock(%core, 5) {init = 2 : i32}
aie.objectfifo_rearm_binding @binding channels(%core : index) locks(%lock : index) {channel_dirs = array<i32: 1>,
  channel_indices = array<i32: 1>, lock_inits = array<i32: 2>, head_bd_ids = array<i32: 7>,
  repeat_counts = array<i32: 3>}"""
MEM, CORE = 1 << 25 | 1 << 20, 1 << 25 | 3 << 20


def constants(type_="i32", **values):
    return "\n".join(f"%{name} = arith.constant {value} : {type_}" for name, value in values.items())


def write(address, value):
    return [0, 0, address, 0, value, 24]


def reset_pulse(address):
    """Sets and clears bit 1 of a control register, and no other."""
    return [[3, 0, address, 0, value, 2, 28] for value in (2, 0)]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("aiex.core_reset(%core)", reset_pulse(CORE | 0x32000)),
        ("aiex.dma_channel_reset(%core, S2MM, 1)", reset_pulse(CORE | 0x1DE08)),
        ("aiex.dma_channel_reset(%mem, MM2S, 2)", reset_pulse(MEM | 0xA0640)),
        (
            "aiex.dma_channel_reset_for(@binding)",
            [*reset_pulse(CORE | 0x1DE18), write(CORE | 0x1F050, 2), write(CORE | 0x1DE1C, 3 << 16 | 7)],
        ),
        (
            constants(at=0x400, x=5, y=-1) + "\naiex.npu.blockwrite_values(%at : i32) values %x, %y : i32, i32",
            [[1, 0, 0x400, 24, 5, 2**32 - 1]],
        ),
    ],
)
def test_the_words_of_an_op(op, expected):
    assert sim.ops_of(emit(design(op, definitions=TILES))) == expected


@pytest.mark.parametrize(
    ("guard", "allowed"),
    [
        ("assert_bd_field(%v) {max = 3 : i32}", {0, 1, 2, 3}),
        ("assert_bd_divisible(%v) {divisor = 4 : i32}", {0, 4}),
        ("assert_bd_divisible(%v) {divisor = 4 : i32, allow_unit}", {0, 1, 4}),
    ],
)
def test_a_guard_refuses_just_the_values_that_it_names(guard, allowed):
    for value in range(6):
        text = design(constants(v=value), f"aiex.npu.{guard} : i32")
        if value in allowed:
            assert sim.ops_of(emit(text)) == []
        else:
            with pytest.raises(AiefoldError, match=f"the value is {value}"):
                emit(text)


def test_a_write_into_the_bd_of_a_task_changes_what_the_task_moves():
    def with_length(length_words):
        return design(
            "%t = aiex.dma_configure_task_for @in {",
            f"  aie.dma_bd(%a : {BUFFER}, 8, 16) {{bd_id = 2 : i32}}",
            "  aie.end",
            "}",
            f"aiex.npu.write32 {{address = {0x1D040} : ui32, value = {length_words} : ui32}}",
            "aiex.dma_start_task(%t)",
        )

    assert sim.run(emit(with_length(4))).moved == {IN: words([(4, 1)], 8)}
    assert verify(with_length(4), design(memcpy([(4, 1)], 8)))
    assert verify(with_length(5), design(memcpy([(4, 1)], 8))).outcome == "different"


def test_while_and_index_switch_are_unrolled():
    text = design(
        constants("index", zero=0, one=1, four=4),
        f"""scf.while (%i = %zero) : (index) -> index {{
          %more = arith.cmpi ult, %i, %four : index
          scf.condition(%more) %i : index
        }} do {{
        ^body(%j: index):
          scf.index_switch %j
          case 2 {{ {memcpy([(2, 1)], 20, bd=1)} scf.yield }}
          case 0 {{ {memcpy([(3, 1)], 10, bd=2)} scf.yield }}
          default {{ {memcpy([(1, 1)], 30, bd=3)} scf.yield }}
          %next = arith.addi %j, %one : index
          scf.yield %next : index
        }}""",
    )
    assert sim.run(emit(text)).moved == {IN: [(0, 4 * word) for word in (10, 11, 12, 30, 20, 21, 30)]}


def test_values_that_are_known_only_at_run_time_are_compared_as_terms():
    def writing(op, operands):
        body = constants(at=0x400), f"%v = arith.{op} {operands} : i32", "aiex.npu.write32(%at, %v) : i32, i32"
        return design(*body, arguments="%m: i32, %n: i32")

    first = writing("subi", "%m, %n")
    assert verify(first, first.replace("%v", "%renamed"))
    assert not verify(first, writing("subi", "%n, %m"))
    assert not verify(first, writing("addi", "%m, %n"))


@pytest.mark.parametrize(("bd_id", "is_folded"), [(2, False), (3, True)])
def test_no_fold_changes_a_bd_that_a_write_reaches(bd_id, is_folded):
    """The write is to a word of BD 2 that holds a dimension."""
    text = design(
        memcpy([(2, 64), (4, 16), (8, 1)], bd=bd_id),
        f"aiex.npu.write32 {{address = {0x1D050} : ui32, value = {0x2400009} : ui32}}",
    )
    assert ("[1, 2, 4, 8]" not in run_pipeline(text, "aiefold-fold")) == is_folded

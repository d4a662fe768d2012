"""`check` on what aiecc leaves: its project folder, an xclbin with its stream, and a full ELF."""

import os

import corpus
import pytest
from npu import containers
from npu.compiling import ON, shim_route
from npu.containers import at, block, masked, write
from npu.test_preflight import load_pdi, set_register, stream, transfer, wait

from aiefold import AiefoldError, UsageError, check, load

WORDS = 16


def connect(row, slave, master):
    first = 0xB0000 if row == 1 else 0x3F000
    return write(at(0, row, first + 4 * master), ON | slave) + write(at(0, row, first + 0x100 + 4 * slave), ON)


def mem_tile_bd(number, takes, gives):
    """On the first words of its own memory, for ever. Its own locks count from 64."""
    locks = ON | 1 << 24 | 64 + gives << 16 | 1 << 15 | 0x7F << 8 | 64 + takes
    return block(at(0, 1, 0xA0000 + 32 * number), WORDS, number << 20 | 1 << 19 | 0x20000, 0, 0, 0, 0, 0, locks)


def core_tile_bd(number, takes, gives):
    locks = 1 << 26 | number << 27 | 1 << 25 | 1 << 18 | gives << 13 | 1 << 12 | 0x7F << 5 | takes
    return block(at(0, 2, 0x1D000 + 32 * number), 256 * (number + 1) << 14 | WORDS, 0, 0, 0, 0, locks)


SHIM = shim_route(0, True, 0) + shim_route(0, False, 0)
#: One buffer of the mem tile, which S2MM 0 fills and MM2S 0 drains.
ECHO = [
    SHIM + connect(1, 7, 0) + connect(1, 0, 7),
    write(at(0, 1, 0xC0000), 1) + mem_tile_bd(0, 0, 1) + mem_tile_bd(1, 1, 0),
    write(at(0, 1, 0xA0604), 0) + write(at(0, 1, 0xA0634), 1),
]
#: A core between an input buffer and an output buffer.
COMPUTE = [
    SHIM + connect(1, 7, 11) + connect(1, 13, 7) + connect(2, 5, 1) + connect(2, 1, 5),
    write(at(0, 2, 0x1F000), 1) + write(at(0, 2, 0x1F020), 1) + core_tile_bd(0, 0, 1) + core_tile_bd(1, 3, 2),
    write(at(0, 2, 0x1DE04), 0) + write(at(0, 2, 0x1DE14), 1),
    masked(at(0, 2, 0x32000), 1, 1),
]


def second_bd(ops):
    """The same transfer with BD 1."""
    old = [containers.words(at(0, 0, 0x1D000 + offset)) for offset in (0, 4)]
    new = [containers.words(at(0, 0, 0x1D020 + offset)) for offset in (0, 4)]
    push = ops[2][:16] + bytes([1]) + ops[2][17:]
    return ops[0].replace(old[0], new[0]), ops[1].replace(old[1], new[1]), push


def copying(words_in=64, words_out=64):
    output = second_bd(transfer(False, argument=1, token=True, length=words_out))
    return *transfer(True, length=words_in), *output, wait(False)


def findings(commands, ops):
    report = check(containers.xclbin(containers.pdi(*commands)), insts=stream(*ops))
    return [f"{each.severity} {each.code}" for each in report.findings]


@pytest.mark.parametrize(
    ("ops", "expected"),
    [
        (copying(), []),
        (copying(words_in=48), ["error starved"]),
        (copying(words_in=56), ["error partial-object"]),
        (copying()[:-1], ["warning unawaited"]),
        ((*copying(), wait(False)), ["error wait-without-token"]),
        ((*transfer(True, channel=1), *copying()), ["error stream-mismatch"]),
    ],
)
def test_an_array_without_cores_is_decided(ops, expected):
    assert findings(ECHO, ops) == expected


def test_a_channel_in_another_mode_is_undecided():
    register, out_of_order = at(0, 1, 0xA0600), 1 << 3
    assert findings([*ECHO, write(register, out_of_order)], copying()) == ["undecided undecided"]
    assert findings(ECHO, [set_register(register, out_of_order), *copying()]) == ["undecided undecided"]


def test_with_a_core_it_says_what_was_checked():
    """How much a core makes of its input is in its code."""
    [doubt] = check(containers.xclbin(containers.pdi(*COMPUTE)), insts=stream(*copying(words_in=16))).findings
    assert doubt.severity == "undecided" and "each wait ends" in doubt.notes[0].message
    assert findings(COMPUTE[:-1], copying()) == ["error starved"]


def test_what_no_core_can_mend_is_an_error():
    assert findings(COMPUTE, copying(words_in=24)) == ["error partial-object"]
    unrouted = [COMPUTE[0].replace(connect(1, 13, 7), b""), *COMPUTE[1:]]
    assert findings(unrouted, copying()) == ["error starved"]


def full_elf(commands, ops):
    data = stream(load_pdi(1), *ops)
    starts = [start for start in range(16, len(data), 4) if data.startswith(containers.words(0x81, 48), start)]
    patches = [(start - 32, str(data[start + 32]), 0) for start in starts]
    return containers.elf(data, patches, pdi=containers.pdi(*commands))


def test_a_full_elf_has_its_own_stream():
    assert check(full_elf(ECHO, copying())).outcome == "sound"
    assert check(full_elf(ECHO, copying(words_in=48))).outcome == "faulty"


def test_a_stream_may_do_the_work_of_its_pdi():
    """As aiecc orders it: the DMAs start before their routes are made."""
    starts = [set_register(at(0, 1, queue), number) for number, queue in enumerate((0xA0604, 0xA0634))]
    registers = {0xB0000: ON | 7, 0xB011C: ON, 0xB001C: ON, 0xB0100: ON}
    routes = [set_register(at(0, 1, offset), value) for offset, value in registers.items()]
    assert check(full_elf([SHIM, ECHO[1]], [*starts, *routes, *copying()])).outcome == "sound"


def test_options_go_with_their_kind_of_file():
    xclbin = containers.xclbin(containers.pdi(*ECHO))
    for source, options in (
        (xclbin, {}),
        (xclbin, {"insts": stream(), "bind": {"n": 1}}),
        ("module {}", {"entry": "a"}),
    ):
        with pytest.raises(UsageError):
            check(source, **options)
    with pytest.raises(AiefoldError, match="give an instruction stream to --insts"):
        check(stream(*copying()))


def test_a_project_folder_stands_for_its_newest_stage(tmp_path):
    with pytest.raises(AiefoldError, match="project folder"):
        check(tmp_path)
    examples = corpus.ROOT / "examples"
    (tmp_path / "input_physical.mlir").write_text((examples / "hang.mlir").read_text())
    assert check(tmp_path).outcome == "faulty"
    (tmp_path / "input_with_addresses.mlir").write_text((examples / "passthrough.mlir").read_text())
    os.utime(tmp_path / "input_physical.mlir", (0, 0))
    assert check(tmp_path) and load(tmp_path).buffers

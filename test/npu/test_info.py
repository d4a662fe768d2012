"""Reading xclbins and ELFs."""

import json
import random
import uuid
from contextlib import suppress

import corpus
import pytest
from commands import aiefold
from npu import containers
from npu.compiling import ON, compiled
from npu.containers import at, block, masked, words, write

from aiefold import AiefoldError, info, load

PACKET = 3 << 30


def connect(column, row, slave, *masters):
    switch = at(column, row, 0xB0000 if row == 1 else 0x3F000)
    return b"".join(
        [write(switch + 0x100 + 4 * slave, ON), *(write(switch + 4 * each, ON | slave) for each in masters)]
    )


def rule(packet_id, mask, select, arbiter):
    return packet_id << 24 | mask << 16 | 1 << 8 | select << 4 | arbiter


PDI = containers.pdi(
    # Shim MM2S 1 is South 7. It goes up North 2 to the mem tile's S2MM 5, and on to a core and its east neighbour.
    masked(at(0, 0, 0x1F000), 3 << 14, 1 << 14),
    connect(0, 0, 9, 14),
    connect(0, 1, 9, 5, 11),
    connect(0, 2, 5, 2, 22),
    connect(1, 2, 14, 0),
    # A core's MM2S 0 sends packet 3 to its S2MM 0, and 2 to its control port: the first rule takes 3 away.
    write(at(1, 3, 0x3F104), PACKET),
    block(at(1, 3, 0x3F210), rule(3, 31, 0, 1), rule(2, 30, 2, 1)),
    write(at(1, 3, 0x3F004), PACKET | 1 << 3 | 1),
    write(at(1, 3, 0x3F00C), PACKET | 4 << 3 | 1),
    # Mem tile BD 24: 32 words at its own byte 64, as 4 rows of 8 that are 16 apart, for ever.
    block(at(0, 1, 0xA0300), 32, 24 << 20 | 1 << 19 | 0x20010, 8 << 17, 15, 0, 0, 0, 1 << 31),
    write(at(0, 1, 0xA062C), 24),
    write(at(0, 1, 0xC0020), 9),
    write(at(0, 1, 0xC0020), 2),
    write(at(0, 1, 0xC0030), 0),
    words(0x10111, 0),
    block(at(0, 2, 0x20000), *range(300)),
    masked(at(0, 2, 0x32000), 1, 1),
    masked(at(0, 2, 0x32000), 2, 0),
)
XCLBIN = containers.xclbin(PDI, columns=2, starts=(1, 2, 3))
FULL_ELF = containers.elf(b"", [], pdi=PDI)


def with_the_first_pdi_twice():
    data = containers.xclbin(PDI, b"")
    first = data.index(words(len(PDI), 192))
    return data[: first + 96] + data[first : first + 8] + data[first + 104 :]


def test_an_xclbin():
    report = info(XCLBIN)
    assert (report["uuid"], report["columns"], report["start_columns"]) == (
        str(uuid.UUID(bytes=XCLBIN[416:432])),
        2,
        [1, 2, 3],
    )
    [kernel], [pdi] = report["kernels"], report["pdis"]
    assert kernel["name"] == "MLIR_AIE"
    assert [(each["name"], each["is_buffer"]) for each in kernel["arguments"]] == list(containers.signature())
    assert [tuple(each.values()) for each in pdi["routes"]] == [
        ("(0, 0) MM2S 1", "(0, 1) S2MM 5", None),
        ("(0, 0) MM2S 1", "(0, 2) S2MM 1", None),
        ("(0, 0) MM2S 1", "(1, 2) Core 0", None),
        ("(1, 3) MM2S 0", "(1, 3) S2MM 0", [3]),
        ("(1, 3) MM2S 0", "(1, 3) TileControl 0", [2]),
    ]
    assert (pdi["cores"], pdi["locks"], pdi["doubt"]) == ([[0, 2]], [{"tile": [0, 1], "lock": 2, "value": 2}], None)
    [dma] = pdi["dmas"]
    assert (dma["channel"], dma["loops_to"]) == ("(0, 1) S2MM 5", 0)
    found = [dma["descriptors"][0][key] for key in ("bd_id", "memory", "offset_bytes", "sizes", "strides")]
    assert found == [24, "tile (0, 1)", 64, [4, 8], [16, 1]]


def test_elfs(tmp_path):
    built = compiled(corpus.ROOT / "examples" / "gemm.mlir")
    sizes = [("in", 32768), ("in", 32768), ("out", 65536)]
    for full, expected in ((True, ("full ELF", 8, "main:sequence", 1)), (False, ("instruction ELF", None, "", 0))):
        report = info(built.elf(tmp_path / "aie.elf", full=full))
        [kernel] = report["kernels"]
        assert (report["format"], report["columns"], kernel["name"], len(report["pdis"])) == expected
        assert [(each["direction"], each["least_bytes"]) for each in kernel["buffers"]] == sizes


def test_the_command():
    assert json.loads(aiefold("info", "-", "--json", stdin=XCLBIN).stdout) == info(XCLBIN)
    assert b"kernel a?2J()" in aiefold("info", "-", stdin=containers.xclbin(PDI, kernels={"a\x9b2J": ()})).stdout
    text = aiefold("info", "-", stdin=XCLBIN).stdout.decode()
    for part in ("2 columns, starting at 1, 2, 3", "(1, 3) MM2S 0 -> (1, 3) S2MM 0  packets [3]", "(0, 1) lock 2 = 2"):
        assert part in text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty or cut off"),
        (XCLBIN[:300], "the header ends at byte 456 of the file, which has 300"),
        (XCLBIN[:-1], "cut off or damaged"),
        (XCLBIN[:480] + words(2**31, 7) + XCLBIN[488:], "section AIE_PARTITION ends at byte"),
        (containers.xclbin(PDI, without=[32]), "not for a Ryzen AI NPU"),
        (containers.xclbin(PDI[:-8]), "the CDO ends at byte"),
        (containers.xclbin(PDI[:352] + words(0) + PDI[356:]), "wrong checksum"),
        (with_the_first_pdi_twice(), "its PDIs overlap"),
        (FULL_ELF[:-64] + words(0, len(FULL_ELF)) + FULL_ELF[-56:], "its sections overlap"),
        (containers.elf(b"", [], pdi=PDI, more=[(".group.1", 17, 3, words(1, 1))]), "has the stream of another"),
        (XCLBIN.replace(b"</core>", b"</cone>"), "XML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (words(0x06040100, 0x108, 0, 16), "aiefold disasm"),
        (b"\x7fELF\2\1\1".ljust(64, b"\0"), "not for npu1 or npu2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, data, message):
    (path := tmp_path / "final.xclbin").write_bytes(data)
    for read in (info, lambda path: load(path, insts=words(0x06040100, 0x108, 0, 16))):
        with pytest.raises(AiefoldError, match=message):
            read(path)


@pytest.mark.filterwarnings("ignore::aiefold.AiefoldWarning")
@pytest.mark.parametrize("kind", ["xclbin", "elf"])
def test_fuzzed_files_are_read_or_refused(npu, tmp_path, kind):
    built, path, generator = (
        compiled(corpus.ROOT / "examples" / "gemm.mlir")._replace(text=""),
        tmp_path / "f",
        random.Random(0),
    )
    whole = (built.xclbin(path) if kind == "xclbin" else built.elf(path, full=True)).read_bytes()
    # The stand-in is no careful reader, so the device is kept out of it.
    npu.name, insts, refused = "other", built.stream() if kind == "xclbin" else None, 0
    for _ in range(1000):
        data = bytearray(whole)
        for _ in range(generator.randint(1, 4)):
            place = generator.randrange(len(data) - 4) & -generator.choice((1, 4))
            edge = words(generator.choice((0, 1, 255, 2**16 - 1, 2**31, 2**32 - 1, len(data))))
            change = generator.choice((edge, generator.randbytes(1), generator.randbytes(4)))
            data[place : place + len(change)] = change
        path.write_bytes(data[: generator.randrange(len(data))] if generator.random() < 0.05 else data)
        try:
            json.dumps(info(path))
        except AiefoldError:
            refused += 1
        with suppress(AiefoldError):
            load(path.rename(path.with_suffix(f".{kind}")), insts=insts)
    assert 100 < refused < 900

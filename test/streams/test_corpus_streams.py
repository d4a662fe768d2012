"""Our streams against aiecc's, and against those of mlir-aie's single passes."""

import re

import corpus
import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from brute_force import addresses
from streams import simulator as sim
from streams.designs import IN

from aiefold import AiefoldError, emit, stream_as_mlir, verify

pytestmark = [corpus.needed, pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")]

RELEASES = ("1.3", "1.4")
CASES = {
    f"{release} {row['name']}": (row["text"], bytes.fromhex(row["stream"]))
    for release in RELEASES
    for row in corpus.rows(f"streams-{release}")
} | {
    f"design {path.parent.name}": (
        path.read_text(),
        sim.pack([int(word, 16) for word in path.with_name("insts.hex").read_text().split()]),
    )
    for path in corpus.files("designs/*/physical-1.3.mlir")
}
#: mlir-aie compiles each of these, by rounding, by writing to another register, or by dropping what is dynamic.
REFUSED = {
    "dma_to_npu_core_tile.mlir#0": r"aiex\.npu\.writebd.* 291 bytes",
    "buffers_xclbin.mlir#0": r"aiex\.npu\.dma_memcpy_nd.* no channel 2",
    "good-7.mlir#0": r"aie\.dma_bd.* padding is 2 bytes",
    "good-8.mlir#0": r"aie\.dma_bd.* padding is 1 byte",
    "good-9.mlir#0": r"aie\.dma_bd.* padding is 1 byte",
    "runtime-len.mlir#0": r"aie\.dma_bd.* --bind arg1",
    "good-await-after-if.mlir#0": r"scf\.if.* --bind arg1",
}
#: The register of a shim's S2MM 2 would be that of MM2S 0, so mlir-aie's stream really moves other data.
NOT_PROVED = {"buffers_xclbin.mlir#0": "different", "good-await-after-if.mlir#0": "undecided"}
# These have trace ops that their streams leave out, or padding that mlir-aie encodes as another.
NOT_PROVED_ENDINGS = (
    *("vec_mul_event_trace/aie.mlir#0", "vec_mul_trace_distribute_lateral/aie.mlir#0"),
    *(f"dma-tasks-to-npu/good-{number}.mlir#0" for number in (7, 8, 9)),
)


def short(name):
    return name.rpartition("/")[2]


def without_controller_writes(stream):
    ops = [op for op in sim.ops_of(stream) if not (op[0] == 3 and op[5] == 0x1F00)]
    return stream[:8], ops


@pytest.mark.parametrize("name", CASES)
def test_emit_gives_the_same_bytes(name):
    """The single passes give no tile a controller id, and drop a trace. aiecc does neither."""
    text, stream = CASES[name]
    try:
        emitted = emit(text)
    except AiefoldError as error:
        assert re.search("aie.trace.host_config" if "aie.trace." in text else REFUSED[short(name)], error.message)
        assert error.position.line
        return
    if emitted != stream:
        assert any("controller_id" not in tile for tile in re.findall(r"aie\.tile\(.*", text))
        assert without_controller_writes(emitted) == without_controller_writes(stream)


#: All that may keep a design that passes on hardware from being emitted.
_AFTER_AIECC = r"aiex\.configure|as another device|several sequences|--bind"
_BEFORE_AIECC = rf"{_AFTER_AIECC}|has no (shim channel|address|id) yet|aie\.trace\.host_config"


@pytest.mark.parametrize(
    ("level", "causes", "least"),
    [("text", _BEFORE_AIECC, 73), ("lowered", _AFTER_AIECC, 388)],
    ids=["text", "lowered"],
)
def test_emit_gives_the_bytes_of_aiecc_or_refuses(level, causes, least):
    same = 0
    for row in corpus.hardware():
        try:
            assert emit(row[level]).hex() == row["stream"], row["name"]
            same += 1
        except AiefoldError as error:
            assert re.search(causes, error.message), row["name"]
    assert same >= least


@pytest.mark.parametrize("release", RELEASES)
def test_few_are_refused(release):
    names = [short(name) for name in CASES if name.startswith(release)]
    assert sum(name in REFUSED for name in names) <= 0.05 * len(names)


@pytest.mark.parametrize("name", CASES)
def test_stream_survives_as_mlir(name):
    stream = CASES[name][1]
    assert emit(stream_as_mlir(stream)) == stream


@pytest.mark.parametrize("name", CASES)
def test_stream_verifies_against_its_source(name):
    if short(name) == "dma_to_npu_core_tile.mlir#0":
        with pytest.raises(AiefoldError, match=REFUSED[short(name)]):
            verify(*CASES[name])
    elif name.endswith(NOT_PROVED_ENDINGS):
        assert verify(*CASES[name]).outcome == "undecided"
    else:
        assert verify(*CASES[name]).outcome == NOT_PROVED.get(short(name), "same")


def expand(text):
    """The words that a row of limits.jsonl asks for. All its rows use one channel, one buffer and 32-bit elements."""
    moved = []
    for op in re.finditer(
        r"memcpy_nd\(%a\[0, 0, 0, 0\]\[(.*?)\]\[(.*?)\]|task_for(?s:(.*?))repeat_count = (\d+)", text
    ):
        if op[1]:
            moved += addresses(zip(*(map(int, each.split(",")) for each in op.group(1, 2)), strict=True))
            continue
        for run in range(int(op[4]) + 1):
            for offset, dims in re.findall(r"dma_bd\(.*?>, (\d+), \d+, \[(.*)\]", op[3]):
                (turns, step), *inner = [tuple(map(int, dim)) for dim in re.findall(r"(\d+), stride = (\d+)", dims)]
                moved += addresses(inner, int(offset) + run % turns * step)
    assert moved
    return [(0, 4 * word) for word in moved]


@pytest.mark.parametrize("row", corpus.rows("limits"), ids=lambda row: row["name"])
def test_right_or_refused_at_the_limits(row):
    try:
        stream = emit(row["text"])
    except AiefoldError as error:
        assert "right" not in (row["upstream_1.3"], row["upstream_1.4"])
        assert error.position.line
        return
    assert sim.run(stream) == ({IN: expand(row["text"])}, False)
    assert verify(row["text"], stream)
    # No row waits before its end, so a descriptor that is written twice is written while in use.
    written = [op[2] for op in sim.ops_of(stream) if op[0] == 1]
    assert len(written) == len(set(written))

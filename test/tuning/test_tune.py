import re
from dataclasses import replace
from pathlib import Path

import aie_opt
import numpy as np
import pytest
from tuning.copy_designs import CopyDesign, Walk
from tuning.test_restaging import SEEDS, opened, random_design, two_launches

import aiefold
from aiefold.access.devices import DEVICES
from aiefold.lower.tuning.depths import fitted
from aiefold.passes.tuning import search
from aiefold.sim.timing.profile import default_profile

PAIR = Path(__file__).parents[1] / "ordering" / "Inputs"
_DEFAULT = default_profile(DEVICES["npu2"])
#: So that small designs are bound by their data, and not by the launch or by their cores' copies.
SLOW_STREAMS = replace(_DEFAULT, parameters=_DEFAULT.parameters._replace(dispatch_us=0.1, stream_bytes_per_cycle=1))
SLOW_DRAM = replace(_DEFAULT, parameters=_DEFAULT.parameters._replace(dispatch_us=0.1, dram_gb_per_s=2))
#: 64 x 512 in tiles of 64 x 8, eight times over.
STRIPS = CopyDesign([(Walk([8, 64, 64, 8], [0, 8, 512, 1]), Walk([1, 1, 1, 8 * 32768], [0, 0, 0, 1]))], 512)


def row(length, offset=0):
    return Walk([1, 1, 1, length], [0, 0, 0, 1], offset)


def time_of(design, **options):
    return aiefold.explain(design, timeline=False, **options).prediction.time_us


def tuned(text, **options):
    """It must be faster and sound, and give the same."""
    new = aiefold.tune(text, **options)
    assert time_of(new, **options) < 0.95 * time_of(text, **options)
    assert aiefold.check(new).outcome == "sound"
    assert two_launches(new) == two_launches(text)
    return new


def is_unchanged(text, **options):
    return aiefold.tune(text, **options) == aiefold.run_pipeline(text, "")


def with_depth(text, fifo, depth):
    return re.sub(rf"(objectfifo @{fifo}\(.*), 2 : i32\)", rf"\1, {depth} : i32)", text)


def test_a_gemm_gets_as_fast_as_the_one_tuned_by_hand_and_the_report_adds_up(capsys):
    plain = PAIR / "gemm_plain.mlir"
    new = aiefold.tune(plain)
    old, ours, theirs = (aiefold.explain(each, timeline=False) for each in (plain, new, PAIR / "gemm_a_resident.mlir"))
    assert ours.prediction.time_us <= theirs.prediction.time_us * 1.002
    assert ours.total.bytes <= theirs.total.bytes
    report = capsys.readouterr().err
    assert f"host bytes {old.total.bytes:,} -> {ours.total.bytes:,}" in report
    saved = sum(map(float, re.findall(r"predicted to save ([\d.]+) us", report)))
    assert saved == pytest.approx(old.prediction.time_us - ours.prediction.time_us, abs=2)
    assert "in IRON, A0.cons(" in report and "repeat_count=4" in report


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_what_comes_out_gives_the_same_and_is_no_slower(seed):
    text = random_design(seed).text()
    new = aiefold.tune(text, profile=SLOW_DRAM, least_gain=0)
    assert time_of(new, profile=SLOW_DRAM) <= time_of(text, profile=SLOW_DRAM)
    assert two_launches(new) == two_launches(text)
    assert aiefold.verify(text, new)


def test_data_that_is_sent_again_is_read_once():
    assert aiefold.explain(tuned(STRIPS.text(), profile=SLOW_DRAM)).channels[0].figures.bytes == 64 * 512 * 2


def test_a_second_tuning_changes_nothing():
    assert is_unchanged(aiefold.tune(STRIPS.text(), profile=SLOW_DRAM), profile=SLOW_DRAM)


@pytest.mark.aie_opt
def test_mlir_aie_lowers_it():
    assert aie_opt.lower(aiefold.tune(STRIPS.text(), profile=SLOW_DRAM, syntax=aie_opt.release())).returncode == 0


def test_short_bursts_go():
    text = CopyDesign([(row(1 << 18), row(1 << 18))], 4096).text().replace("1])\n", "1]) {burst_length = 64 : i32}\n")
    assert text.count("burst_length") == 2
    assert "burst_length" not in tuned(text, profile=SLOW_STREAMS)


def rounds(count, **options):
    walks = [(row(4096, 4096 * turn), row(4096, 4096 * (turn + 1))) for turn in range(count)]
    return CopyDesign(walks, 4096, **options).text()


@pytest.mark.parametrize("uses_tasks", [False, True])
def test_the_next_round_starts_before_the_wait(uses_tasks, capsys):
    text = rounds(12, uses_tasks=uses_tasks).replace("%b: memref<53248xi16>", "%b: memref<53248xf16>")
    text = re.sub(r"(%b\b[^%]*?)memref<53248xi16>", r"\1memref<53248xf16>", text)
    new = aiefold.tune(text, profile=SLOW_STREAMS)
    before_a_wait = re.split("dma_wait|dma_await_task", new)[0]
    assert len(re.findall("dma_start_task|dma_memcpy_nd", before_a_wait)) > 2
    assert time_of(new, profile=SLOW_STREAMS) < 0.7 * time_of(text, profile=SLOW_STREAMS)
    assert two_launches(new) == two_launches(text)
    assert "finish a task group" in capsys.readouterr().err


def test_a_round_that_reads_the_last_ones_output_keeps_its_wait():
    assert is_unchanged(rounds(12, in_place=True), profile=SLOW_STREAMS)


def test_single_buffers_in_a_mem_tile_are_doubled(capsys):
    text = CopyDesign([(row(1 << 18), row(1 << 18))], 4096).text()
    tuned(with_depth(text, "in", 1), profile=SLOW_STREAMS)
    assert "give @in depth 2\n  in IRON, @in: ObjectFifo(depth=2)" in capsys.readouterr().err


def test_the_objects_that_a_core_fills_keep_their_number():
    text = CopyDesign([(row(1 << 18), row(1 << 18))], 4096, parts=0).text()
    new = aiefold.tune(with_depth(with_depth(text, "in0", 1), "out0", 1), profile=SLOW_STREAMS, least_gain=0)
    assert re.search(r"@out0\(.*, 1 : i32\)", new)


@pytest.mark.parametrize(("length", "fits"), [(4096, True), (8000, False)])
def test_a_deeper_fifo_leaves_room_for_a_kernels_static_data(length, fits):
    text = with_depth(CopyDesign([(row(length), row(length))], length, parts=0).text(), "in0", 1)
    held = f"memref<{length}xi16>"
    text = re.sub("memref.copy.*", f"func.call @kernel(%x, %y) : ({held}, {held}) -> ()", text)
    text = text.replace("aie.core(", f"func.func private @kernel({held}, {held})\naie.core(")
    with opened(text) as version:
        assert bool(fitted(version.program, version.program.device, {("@in0", 1): 2}, ())) == fits


def test_a_deep_fifo_gives_up_objects_to_make_room(capsys):
    walks = Walk([8, 64, 64, 32], [0, 32, 2048, 1]), row(1 << 20)
    text = CopyDesign([walks], 2048, device="npu2_1col").text()
    text = re.sub(r"(@out\(.*)2 : i32(.*)2048", r"\g<1>7 : i32\g<2>32768", text)
    tuned(text, profile=SLOW_DRAM)
    assert "to make room, give @out depth 2" in capsys.readouterr().err


def test_a_gain_within_the_models_error_is_not_taken(capsys):
    text = CopyDesign([(Walk([3, 8, 8, 8], [0, 8, 64, 1]), row(1536))], 64).text()
    slow_launch = replace(SLOW_DRAM, parameters=SLOW_DRAM.parameters._replace(dispatch_us=400))
    assert is_unchanged(text, profile=slow_launch)
    assert is_unchanged(text, profile=SLOW_DRAM, least_gain=0.9)
    assert "within the model's error" in capsys.readouterr().err
    assert not is_unchanged(text, profile=SLOW_DRAM)


def test_slow_kernels_leave_nothing_to_gain():
    assert is_unchanged(PAIR / "gemm_plain.mlir", kernel_cycles={"matmul_i16_i32": 1e6})


def test_a_change_that_is_not_proved_is_left_out(monkeypatch, capsys):
    def with_a_slip(version, chosen):
        return restage(version, [replace(each, starts=(replace(each.starts[0], offset=2),)) for each in chosen])

    restage = search.restage
    monkeypatch.setattr(search, "restage", with_a_slip)
    assert is_unchanged(STRIPS.text().replace("memref<32768xi16>", "memref<32770xi16>"))
    assert "not proved, and so left out" in capsys.readouterr().err


def test_a_design_that_hangs_is_left_with_a_warning():
    with pytest.warns(aiefold.AiefoldWarning, match="left as it is: it has no predicted time"):
        assert is_unchanged(CopyDesign([(row(64), row(128))], 64).text())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel_cycles": {"nothing": 5}}, "no kernel nothing"),
        ({"least_gain": 5}, "a share of the time"),
        ({"profile": default_profile(DEVICES["npu1"])}, "the profile for npu1"),
        ({"profile": "no such 'file'.json"}, "no such 'file'.json"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(aiefold.AiefoldError, match=message):
        aiefold.tune(STRIPS.text(), **options)


def test_a_packed_weight_is_kept_in_the_mem_tile(tmp_path):
    weight = np.random.default_rng(0).integers(-999, 999, (64, 512), dtype=np.int16)
    np.save(tmp_path / "w.npy", weight)
    for name, tune in (("packed", False), ("tuned", {"profile": SLOW_DRAM})):
        aiefold.pack(STRIPS.text(), f"a={tmp_path / 'w.npy'}", tmp_path / name, tune=tune)
    packed, both = (aiefold.explain(tmp_path / name).total.bytes for name in ("packed", "tuned"))
    assert both < packed
    assert (aiefold.load(tmp_path / "tuned")() == aiefold.load(STRIPS.text())(weight.ravel())).all()
    assert aiefold.verify(STRIPS.text(), tmp_path / "tuned")
    with pytest.raises(aiefold.UsageError, match="changes the xclbin"):
        aiefold.pack(STRIPS.text(), f"a={tmp_path / 'w.npy'}", tmp_path / "kept", tune=True, keep_xclbin=True)

"""Costs against hand calculations, and a calibration against the profile that made its times."""

import json
from dataclasses import replace

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from commands import aiefold as command

import aiefold
from aiefold.access import DEVICES, TileKind
from aiefold.api.checking import machine_of
from aiefold.model.core_code import Signature, ValueType
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.costs import cost, costs, kernel_cost
from aiefold.sim.timing.fitting import planes_of, predicted
from aiefold.sim.timing.profile import UNFITTED, Parameters, default_profile
from aiefold.sim.timing.recording import record
from aiefold.sim.timing.work import Move, Walk

START = UNFITTED["npu2"]


def design(rows, run=256, stride=256, device="npu2"):
    """One core copies `rows` runs of `run` words, by a kernel."""
    tile, host = f"memref<{run}xi32>", f"memref<{rows * stride}xi32>"
    return f"""
aie.device({device}) {{
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {{%core}}, 2 : i32) : !aie.objectfifo<{tile}>
  aie.objectfifo @out(%core, {{%shim}}, 2 : i32) : !aie.objectfifo<{tile}>
  func.func private @copy({tile}, {tile})
  aie.core(%core) {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %end = arith.constant 9223372036854775807 : index
    scf.for %i = %c0 to %end step %c1 {{
      %a = aie.objectfifo.acquire @in(Consume, 1) : {tile}
      %b = aie.objectfifo.acquire @out(Produce, 1) : {tile}
      func.call @copy(%a, %b) : ({tile}, {tile}) -> ()
      aie.objectfifo.release @in(Consume, 1)
      aie.objectfifo.release @out(Produce, 1)
    }}
    aie.end
  }} {{link_with = "copy.o"}}
  aie.runtime_sequence(%x: {host}, %y: {host}) {{
    aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, {rows}, {run}][0, 0, {stride}, 1])
      {{id = 0 : i64, metadata = @in}} : {host}
    aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, {rows * run}][0, 0, 0, 1]) {{id = 1 : i64, metadata = @out}} : {host}
    aiex.npu.dma_wait {{symbol = @out}}
  }}
}}"""


def log_of(text):
    return record(machine_of((text.encode(), "design"), None, None))


def time_of(text, profile=START, **cycles):
    log = log_of(text)
    return total_time(log, costs(log, profile, cycles))


def test_the_slowest_part_sets_the_time():
    assert time_of(design(1000), copy=17900) == pytest.approx(150 + 1000 * 10, rel=0.002)
    assert time_of(design(1000, 2048, 2048), copy=0) == pytest.approx(150 + 8192e3 / (7.7 * 1.8e3), rel=0.03)
    slow_dram = replace(START, parameters=START.parameters._replace(dram_gb_per_s=0.1))
    assert time_of(design(1000), slow_dram) == pytest.approx(150 + 2 * 1024e3 / 100, rel=0.01)


def test_short_runs_cost_more_and_most_at_a_stride_of_whole_pages():
    profile = replace(START, parameters=START.parameters._replace(call_cycles=1, dram_conflict_ns=40))
    linear, strided, paged = (time_of(design(1000, 16, stride), profile) for stride in (16, 48, 1024))
    assert linear + 2 < strided < paged - 20


def test_short_bursts_cost_more():
    long, short = (Move(1 << 20, (Walk(TileKind.SHIM, False, 1 << 20, 0, (("burst_length", n),)),)) for n in (256, 64))
    assert cost(long, START) / cost(short, START) == pytest.approx(0.84, abs=0.005)


@pytest.mark.parametrize(
    ("name", "buffers", "cycles"),
    [
        ("f", [("int8", 8, 2048), ("int8", 8, 1024), ("int32", 32, 2048)], 64 * 32 * 32 / 270 + 8192 / 64),
        ("matmul", [("bfloat16", 16, 1024)] * 3, 32**3 / 26 + 2048 / 64),
        ("add", [("bfloat16", 16, 1024)] * 3, 2048 / 64),
        ("scale", [("int16", 16, 1024), ("int16", 16, 1024), ("int32", 32, 1)], 2048 / 64),
        ("nothing", [], 0),
    ],
)
def test_a_kernel_costs_what_is_given_or_stored_or_estimated(name, buffers, cycles):
    kernel = Signature(name, tuple(ValueType("memref", dtype, (size,), bits) for dtype, bits, size in buffers))
    assert kernel_cost(kernel, START) == (pytest.approx(cycles, abs=0.001), "estimate")
    assert kernel_cost(kernel, stored := replace(START, kernel_cycles={name: 7})) == (7, "profile")
    assert kernel_cost(kernel, stored, {name: 9}) == (9, "given")


def test_stored_cycles_hold_for_any_build_with_those_types():
    stored = replace(START, kernel_cycles={"f(8xint8)": 7})
    same, other = (Signature("0a1b2c3d_f", (ValueType("memref", "int8", (size,), 8),)) for size in (8, 64))
    assert (kernel_cost(same, stored), kernel_cost(other, stored)) == ((7, "profile"), (1, "estimate"))


def test_planes_give_the_time_that_clocking_does():
    log = log_of(design(600, 32, 1024))
    planes = planes_of(log, START, {})[None]
    for factors in np.exp(np.random.default_rng(5).normal(0, 0.7, (30, len(START.parameters)))):
        profile = replace(START, parameters=Parameters(*(START.parameters * factors)))
        assert predicted(planes, profile.parameters)[0] == pytest.approx(total_time(log, costs(log, profile)), rel=0.01)


def table(folder, rows):
    for index, (text, *_) in enumerate(rows):
        (folder / f"{index}.mlir").write_text(text)
    lines = (",".join(map(str, [f"{index}.mlir", *cells])) for index, (_, *cells) in enumerate(rows))
    (folder / "times.csv").write_text("\n".join(["design,time_us,kernel_cycles,machine", *lines]))
    return folder / "times.csv"


def test_a_calibration_finds_the_machine_that_made_the_times(tmp_path):
    machine = replace(START, parameters=START.parameters._replace(dispatch_us=400, clock_ghz=0.9))
    cases = [(design(rows, run, run), n) for rows in (4, 300, 1000) for run in (512, 2048) for n in (50, 9000)]
    rows = [(text, time_of(text, machine, copy=cycles), cycles) for text, cycles in cases]
    found = aiefold.calibrate(table(tmp_path, rows), start=START)
    assert found.error_at(90) < 0.03
    assert found.profile.parameters == pytest.approx(machine.parameters, rel=0.03)
    assert found.profile.parameters.bf16_macs_per_cycle == START.parameters.bf16_macs_per_cycle
    assert "page_miss_ns" not in found.fitted
    assert found.profile.kernel_cycles["copy(512xint32, 512xint32)"] == (50 + 9000) / 2


def test_a_design_is_left_out_with_its_copies(tmp_path):
    rows = [(design(rows), 100) for rows in (1, 2)] + [(f"// run {n}{design(3)}", 900) for n in range(3)]
    found = aiefold.calibrate(table(tmp_path, rows), start=START)
    assert [each.predicted_us for each in found.predictions[2:]] == pytest.approx([100] * 3, rel=0.02)
    assert found.designs == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(design(1), 90), (design(1, device="npu1"), 90)], "csv:3:1: .* for npu1, and the profile for npu2"),
        ([(design(1), 90, "cpy=4")], "cycles for cpy, but its design calls copy"),
        ([(design(1), 90, "", "a"), (design(2), 90, "", "b")], "has a and b; pick one with --machine"),
        ([(design(1).replace("1, 1, 1, 256][0, 0, 256", "1, 1, 1, 128][0, 0, 256"), 90)], "cannot time 0.mlir"),
        ([(design(1), 0.15), (design(900), 0.3), (design(2), 150)], "are they milliseconds"),
        ([(design(1), 150_000)], "csv:2:1: .* is 150000, where about 1\\d\\d is expected.* nanoseconds"),
    ],
    ids=range(6),
)
def test_refused_tables(tmp_path, rows, message):
    with pytest.raises(aiefold.AiefoldError, match=message):
        aiefold.calibrate(table(tmp_path, rows))


def test_the_command(tmp_path):
    path = table(tmp_path, [(design(1), 700, "", "a"), (design(2), 700, "", "a"), (design(2), 70, "", "b")])
    result = command("calibrate", path, "--machine", "a", "-o", tmp_path / "a.json", "--json")
    assert json.loads(result.stdout)["median_error"] < 0.02
    profile = aiefold.read_profile(tmp_path / "a.json")
    assert time_of(design(1), profile) == pytest.approx(700, rel=0.02)
    assert profile.error == default_profile(DEVICES["npu2"]).error
    assert command("calibrate", path, "--machine", "a", "-o", tmp_path / "0.mlir").returncode == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2, and this release reads format 1"),
        ('"clock_ghz": 1.8', '"clock_ghz": 0', '"clock_ghz" is 0'),
        ('"clock_ghz": 1.8', '"clock_ghz": NaN', '"clock_ghz" is NaN'),
        ('"clock_ghz"', '"clock"', 'lacks "clock_ghz"'),
        ('"npu2"', "[]", "must be"),
        ("{", "", "not JSON"),
    ],
)
def test_stored_profiles(tmp_path, old, new, message):
    START.save(path := tmp_path / "profile.json")
    assert aiefold.read_profile(path) == START
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(aiefold.AiefoldError, match=message):
        aiefold.read_profile(path)

"""What `explain` says of time. A change must give what the design gives when it is really changed."""

import json
from dataclasses import replace
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest
from sim.random_designs import with_object_fifos
from sim.reference import Wait
from sim.test_clocking import pipeline, with_kernel

import aiefold
from aiefold.access import DEVICES
from aiefold.api.checking import sequences_of
from aiefold.cli.main import main
from aiefold.errors import AiefoldError, UsageError
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.sim.timing.launch import predicted_time
from aiefold.sim.timing.profile import default_profile

PASSTHROUGH = (Path(__file__).parents[2] / "examples" / "passthrough.mlir").read_text()
STOCK = default_profile(DEVICES["npu2"])
#: The launch would hide all else in designs this small.
QUICK = replace(STOCK, parameters=STOCK.parameters._replace(dispatch_us=0.01))


def text_of(spec, scale=1):
    text = with_kernel(with_object_fifos(spec))
    return text.replace("memref<16xi32>", f"memref<{16 * scale}xi32>")


def predicted(text, cycles=0, **options):
    return aiefold.explain(text.encode(), profile=QUICK, kernel_cycles={"kernel": cycles}, **options).prediction


def change(prediction, code):
    return next((each for each in prediction.changes if each.code == code), None)


def test_a_slow_kernel_bounds_the_time():
    text = text_of(pipeline(400, 2))
    found = predicted(text, 50_000)
    assert found.time_us == pytest.approx(800 * 50_000 / found.clock_ghz / 1e3, rel=0.02)
    assert found.low_us < found.time_us < found.high_us
    assert (found.bound, found.critical_path[0].label) == ("compute", "kernel")
    assert sum(each.time_us for each in found.critical_path) == pytest.approx(found.time_us)
    assert [(each.calls, each.source) for each in found.kernels] == [(800, "given")]
    assert [each.busy_share for each in found.actors if each.kind == "core"] == [pytest.approx(1, abs=0.01)]
    assert all(0 <= each.busy_share <= each.busy_share + each.stalled_share <= 1 + 1e-9 for each in found.actors)
    assert found.changes[0].time_us == pytest.approx(predicted(text, 25_000).time_us, rel=0.01)
    program = sequences_of((text.encode(), "design"), None, None)[0].stages[0].program
    assert predicted_time(program, QUICK, {"kernel": 50_000}) == found.time_us


def test_a_call_outside_any_loop_counts():
    text = text_of(pipeline(8, 2)).replace("aie.end", "func.call @kernel() : () -> ()\naie.end")
    text = text.replace(str(2**32 - 1), "8").replace("%c0 = ", "func.call @kernel() : () -> ()\n%c0 = ")
    assert predicted(text).kernels[0].calls == 17


def test_a_core_that_never_waits_adds_nothing():
    idle = "%far = aie.tile(3, 5)\naie.core(%far) { func.call @kernel() : () -> ()\naie.end }\naie.runtime_sequence"
    text = text_of(pipeline(8, 2))
    assert predicted(text.replace("aie.runtime_sequence", idle), 90).time_us == predicted(text, 90).time_us


@pytest.mark.parametrize(
    ("body", "cycles"),
    [
        ("COPY", 16 * 256),
        ("%first = arith.cmpi eq, %line, %zero : index\nscf.if %first { COPY }", 16 + 256),
    ],
)
def test_a_copy_takes_a_cycle_for_each_word_when_it_runs(body, cycles):
    copy = "memref.copy %from, %to : memref<256xi32> to memref<256xi32>"
    found = aiefold.explain(PASSTHROUGH.replace(copy, body.replace("COPY", copy)).encode()).prediction
    [core] = (each for each in found.actors if each.kind == "core")
    assert core.busy_share * found.time_us * found.clock_ghz * 1e3 == pytest.approx(cycles)


def test_the_shares_of_a_design_without_cores():
    actors = through_mem_tiles(4096).actors
    assert [each.busy_share + each.stalled_share for each in actors if each.tile == (0, 1)] == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("", "", []),
        ("aiex.npu.dma_wait {symbol = @out}", "", ["the sequence does not wait for all of @out"]),
        (
            "%core = aie.core(%tile) {",
            "%next = aie.tile(1, 2)\naie.cascade_flow(%tile, %next)\nfunc.func private @put()\n"
            "aie.core(%tile) {\nfunc.call @put() : () -> ()",
            ["a kernel on the core of tile (0, 2) may use its core's cascade"],
        ),
        (
            "aiex.npu.dma_memcpy_nd(%source[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]) {id = 0 : i64,",
            "aiex.npu.dma_memcpy_nd(%source[0, 0, 0, 0][1, 1, 1, 1536][0, 0, 0, 1])"
            "{id = 2 : i64, issue_token = true, metadata = @in} : memref<4096xi32>\naiex.npu.dma_wait {symbol = @in}\n"
            "aiex.npu.dma_memcpy_nd(%source[0, 0, 0, 0][1, 1, 1, 2560][0, 0, 0, 1]) {id = 0 : i64,",
            ["the design may hang here"],
        ),
    ],
    ids=["nothing", "unawaited", "cascade", "narrow"],
)
def test_a_time_says_what_it_leaves_out(old, new, said):
    found = aiefold.explain(PASSTHROUGH.replace(old, new).encode()).prediction
    assert all(each.message.startswith(start) for each, start in zip(found.assumptions, said, strict=True))


def test_a_core_that_only_calls_a_kernel_is_followed():
    found = aiefold.explain(Path(__file__).parents[1] / "check/cases/kernel_takes_locks.mlir")
    assert "unless the kernel produce gives that" in found.untimed.message


def test_a_faster_kernel_still_pays_for_its_calls():
    text = text_of(pipeline(400, 2))
    assert change(predicted(text, 100), "faster-kernel").time_us == pytest.approx(predicted(text, 50).time_us)


def through_mem_tiles(*lengths):
    """Each column copies so many words."""
    fifos, pushes, waits = "", "", ""
    for at, length in enumerate(lengths):
        objects = f"2 : i32) : !aie.objectfifo<memref<{min(length, 1024)}xi32>>"
        fifos += f"""%s{at} = aie.tile({at}, 0)
            %m{at} = aie.tile({at}, 1)
            aie.objectfifo @a{at}(%s{at}, {{%m{at}}}, {objects}
            aie.objectfifo @b{at}(%m{at}, {{%s{at}}}, {objects}
            aie.objectfifo.link [@a{at}] -> [@b{at}]([] [])\n"""
        for bd, name in enumerate("ab"):
            pushes += f"""aiex.npu.dma_memcpy_nd(%{name}[0, 0, 0, {sum(lengths[:at])}][1, 1, 1, {length}][0, 0, 0, 1])
                {{id = {bd} : i64, metadata = @{name}{at}}} : memref<9999999xi32>\n"""
        waits += f"aiex.npu.dma_wait {{symbol = @b{at}}}\n"
    sequence = f"aie.runtime_sequence(%a: memref<9999999xi32>, %b: memref<9999999xi32>) {{ {pushes}{waits} }}"
    return aiefold.explain(f"aie.device(npu2) {{ {fifos}{sequence} }}".encode()).prediction


def test_more_channels_gain_what_is_said_and_idle_ones_nothing():
    two = through_mem_tiles(2**21, 2**21).time_us
    assert change(through_mem_tiles(2**22), "more-channels").time_us == pytest.approx(two, rel=0.01)
    assert through_mem_tiles(2**21, 2**21, *[16] * 6).time_us >= two


def test_a_deeper_fifo_gains_what_is_said_and_must_fit():
    found = change(predicted(text_of(pipeline(512, 1), 16), 20), "deeper-fifo")
    assert found.message == "give @in depths [1, 2]; @out depths [2, 1]"
    assert found.time_us == pytest.approx(predicted(text_of(pipeline(512, 2), 16), 20).time_us, rel=1e-3)
    for object_bytes, fits in ((8192, True), (24_576, False)):
        text = text_of(pipeline(512, 1), object_bytes // 64).replace("8192]", f"{object_bytes * 4}]")
        text = text.replace("memref<8192xi32>", "memref<1000000xi32>")
        assert (change(predicted(text, object_bytes // 32), "deeper-fifo") is not None) == fits


def test_a_later_wait_gains_what_is_said_unless_the_rounds_share_a_buffer():
    text = text_of(pipeline(512, 2, rounds=32), 4)
    later = predicted(text_of(pipeline(512, 2, rounds=32, lag=1), 4), 500)
    assert change(predicted(text, 500), "later-waits").time_us == pytest.approx(later.time_us, rel=0.02)
    assert not change(later, "later-waits")
    assert not change(predicted(text.replace("(%b1[", "(%b0["), 500), "later-waits")


def test_longer_runs_gain_what_is_said():
    long = text_of(pipeline(512, 2), 32).replace("memref<8192xi32>", "memref<1000000xi32>")
    short = long.replace("[1, 1, 1, 8192][0, 0, 0, 1]", "[1, 2, 1024, 4][0, 32768, 24, 1]", 1)
    found = change(predicted(short), "longer-runs")
    assert found.message == "move %b0 in runs of 1,024 bytes or more, not 16"
    changed = long.replace("[1, 1, 1, 8192][0, 0, 0, 1]", "[1, 1, 32, 256][0, 0, 264, 1]", 1)
    assert found.time_us == pytest.approx(predicted(changed).time_us, rel=0.05)


def test_the_stages_of_a_full_elf_add_up():
    def device(name, objects):
        return text_of(pipeline(objects, 2)).replace("(npu2)", f"(npu2) @{name}")

    types = "memref<8192xi32>, memref<8192xi32>"
    calls = "".join(f"aiex.configure @{name} {{ aiex.run @sequence(%a, %b) : ({types}) }}\n" for name in "xy" * 5)
    host = (
        f"aie.device(npu2) @main {{ aie.runtime_sequence(%a: memref<8192xi32>, %b: memref<8192xi32>) {{ {calls} }} }}"
    )
    text = device("x", 100) + device("y", 300) + host
    whole, (x, y) = predicted(text, 900), (predicted(text, 900, sequence=name) for name in "xy")
    loads_us = sum(each.time_us for each in whole.critical_path if each.kind == "load")
    assert loads_us > 0
    assert whole.time_us - loads_us == pytest.approx(5 * (x.time_us + y.time_us), rel=0.01)
    assert whole.kernels[0].calls == 5 * 2 * 400
    assert max(each.end_us for actor in whole.actors for each in actor.activities) == pytest.approx(whole.time_us)


def test_a_design_that_hangs_gets_the_rest_and_the_reason(tmp_path, capsys):
    spec = pipeline(8, 2)
    spec.steps.append(Wait(spec.fifos[1]))
    (path := tmp_path / "hangs.mlir").write_text(text_of(spec))
    found = aiefold.explain(path)
    assert (found.time_us, found.total.bytes) == (None, 1024)
    assert main(["explain", str(path)]) == 0
    assert f"no time is predicted: {found.untimed.message}" in capsys.readouterr().out


def test_the_command(tmp_path, capsys):
    (path := tmp_path / "design.mlir").write_text(text_of(pipeline(8, 2)))
    assert main(["explain", str(path)]) == 0
    said = capsys.readouterr().out
    assert "Predicted time: " in said
    assert "estimated from its signature" in said
    assert main(["explain", str(path), "--json", "--kernel-cycles", "@kernel=1e6"]) == 0
    assert json.loads(capsys.readouterr().out)["time_us"] > 16e3 / STOCK.parameters.clock_ghz


def test_wrong_options_are_refused():
    text = text_of(pipeline(8, 2)).encode()
    with pytest.raises(UsageError, match="no kernel colonel; it has kernel"):
        aiefold.explain(text, kernel_cycles={"colonel": 1})
    with pytest.raises(UsageError, match="cannot take nan"):
        aiefold.explain(text, kernel_cycles={"kernel": float("nan")})
    with pytest.raises(AiefoldError, match="the profile for npu1"):
        aiefold.explain(text, profile=default_profile(DEVICES["npu1"]))


@pytest.mark.parametrize("is_slower", [False, True])
def test_optimize_takes_no_rewrite_that_is_predicted_slower(is_slower, monkeypatch):
    text = text_of(pipeline(64, 2, rounds=8))
    if is_slower:
        monkeypatch.setattr(SequenceVersion, "time_us", property(lambda self: 1000 / self.read.cost.pushes))
    assert str(aiefold.optimize(text.encode())).count("dma_memcpy_nd") == (16 if is_slower else 2)

"""`check` and legalizing, on designs whose logical tiles come to share BDs or memory."""

import re
import subprocess
from collections import Counter
from itertools import combinations
from pathlib import Path

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest
from corpus import CHECK_CASES

from aiefold import check, run_pipeline

ONE_TILE = (Path(__file__).parent / "cases" / "logical_shims_share_one_tile.mlir").read_text()
CLASH = (CHECK_CASES / "ids_clash_once_placed.mlir").read_text()
LOWERING = [
    "--aie-place-tiles",
    "--aie-objectFifo-stateful-transform",
    "--aie-substitute-shim-dma-allocations",
    "--aie-assign-runtime-sequence-bd-ids",
    "--aie-dma-tasks-to-npu",
    "--aie-dma-to-npu",
]


def copies(count, device="npu2"):
    """Each goes from one logical shim to another, and takes nine BDs to send. Two of them fit on a tile."""
    fifo = "2 : i32) : !aie.objectfifo<memref<64xi32>>"
    tiles, fifos, starts, waits = [], [], [], []
    for n in range(count):
        tiles += [f"%{name}{n} = aie.logical_tile<ShimNOCTile>(?, ?)" for name in "ab"]
        tiles += [f"%m{n} = aie.logical_tile<MemTile>(?, ?)"]
        fifos += [
            f"""aie.objectfifo @in{n}(%a{n}, {{%m{n}}}, {fifo}
            aie.objectfifo @out{n}(%m{n}, {{%b{n}}}, {fifo}
            aie.objectfifo.link [@in{n}] -> [@out{n}]([] [])"""
        ]
        starts += [
            f"""%out{n} = aiex.dma_configure_task_for @out{n} {{
              aie.dma_bd(%y : memref<9216xi32> offset = {576 * n} len = 576)
              aie.end
            }} {{issue_token = true}}
            aiex.dma_start_task(%out{n})
            %in{n} = aiex.dma_configure_task_for @in{n} {{
              aie.dma_bd(%x : memref<10485760xi32> offset = 0 len = 576 sizes = [9, 64] strides = [1049600, 1])
              aie.end
            }}
            aiex.dma_start_task(%in{n})"""
        ]
        waits += [f"aiex.dma_await_task(%out{n})"]
    sequence = ["aie.runtime_sequence(%x: memref<10485760xi32>, %y: memref<9216xi32>) {", *starts, *waits, "}"]
    return "\n".join([f"aie.device({device}) {{", *tiles, *fifos, *sequence, "}"])


def most_live_bds(text, fifos):
    """A task holds its BDs from where it is configured until it is awaited or freed."""
    live, most = Counter(), 0
    ops = r"(%\w+) = aiex.dma_configure_task_for @(\w+)(.*?)aie.end|dma_(?:await|free)_task\((%\w+)\)"
    for task, fifo, body, ended in re.findall(ops, text, re.DOTALL):
        live[task or ended] = body.count("aie.dma_bd") * (fifo in fifos)
        most = max(most, live.total())
    return most


def ends(*numbers):
    return {f"{way}{n}" for way in ("in", "out") for n in numbers}


def test_four_logical_shims_share_the_bds_of_one_tile():
    output = run_pipeline(ONE_TILE, "aiefold-legalize")
    assert output.count("aie.dma_bd") > 16
    assert 9 < most_live_bds(output, {"k", "v", "k_fwd", "v_fwd"}) <= 16
    assert check(output).findings == []


def test_logical_shims_on_different_tiles_do_not_share():
    output = run_pipeline(copies(4), "aiefold-legalize")
    assert max(most_live_bds(output, ends(0, 1)), most_live_bds(output, ends(2, 3))) <= 16
    assert most_live_bds(output, ends(0, 1, 2, 3)) > 16


@pytest.mark.parametrize("count", [2, 3, 16])
def test_any_channels_may_share_where_the_placement_is_not_known(count):
    output = run_pipeline(copies(count, "xcve2802"), "aiefold-legalize")
    assert "1049600, 1]" not in output
    for pair in combinations(range(count), 2):
        assert most_live_bds(output, ends(*pair)) <= 16


@pytest.mark.aie_opt
@pytest.mark.parametrize("text", [ONE_TILE, copies(4), copies(16)], ids=["one tile", "two tiles", "eight tiles"])
def test_mlir_aie_builds_the_legalized_design(text):
    output = run_pipeline(text, "aiefold-legalize")
    done = subprocess.run(["aie-opt", *LOWERING], input=output, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("aiex.npu.address_patch") == output.count("aie.dma_bd")


def test_what_a_placement_breaks_is_sound_with_their_tiles_apart():
    clash = CLASH
    assert check(clash.replace("<ShimNOCTile>(?, ?)", "<ShimNOCTile>(1, ?)", 1)).findings == []
    deadlock = (CHECK_CASES / "deadlock_once_placed.mlir").read_text()
    assert check(deadlock.replace("<CoreTile>(?, ?)", "<CoreTile>(?, 5)", 1)).findings == []


def test_legalizing_gives_logical_shims_ids_of_their_own():
    output = run_pipeline(CLASH, "aiefold-legalize")
    assert sorted(re.findall(r"\bid = (\d+)", output)) == ["0", "1"]


def test_ids_of_a_static_dma_on_the_same_tile_are_kept_free():
    static = """%other = aie.logical_tile<ShimNOCTile>(?, ?)
    %far = aie.external_buffer : memref<16xi32>
    aie.shim_dma(%other) {
      aie.dma_start(MM2S, 1, ^bd, ^end)
    ^bd:
      aie.dma_bd(%far : memref<16xi32> offset = 0 len = 16) {bd_id = 1 : i32}
      aie.next_bd ^end
    ^end:
      aie.end
    }
    aie.runtime_sequence"""
    text = CLASH.replace("aie.runtime_sequence", static)
    assert sorted(re.findall(r"\bid = (\d+)", run_pipeline(text, "aiefold-legalize"))) == ["0", "2"]


def test_no_message_has_a_place_that_is_not_known():
    text = CLASH.replace("npu2", "xcve2802").replace("{%out}", "{%in}")
    remark, error = check(text).findings
    assert "BD 0 of %in " in error.message
    assert (remark.code, remark.severity) == ("placement", "remark")


def merged_mem_tiles(words, attributes):
    """Two logical mem tiles, which the placer makes one."""
    fifo = f"1 : i32) {attributes} : !aie.objectfifo<memref<4xi32>>"
    kinds = {"s": "ShimNOC", "a": "Mem", "b": "Mem"}
    tiles = [f"%{name} = aie.logical_tile<{kind}Tile>(?, ?)" for name, kind in kinds.items()]
    fifos = [f"aie.objectfifo @{name}(%s, {{%{name}}}, {fifo}" for name in "ab"]
    buffers = [f"aie.buffer(%{name}) : memref<{words}xi32>" for name in "ab"]
    return "\n".join(["aie.device(npu2) {", *tiles, *fifos, *buffers, "}"])


@pytest.mark.parametrize(
    ("words", "attributes", "severity"),
    [
        (70_000, "", "error"),
        (70_000, "{transport = #aie.transport<dma>}", "warning"),
        (140_000, "{transport = #aie.transport<dma>}", "error"),
    ],
)
def test_a_fault_of_an_assumed_placement_is_a_warning_unless_any_has_it(words, attributes, severity):
    findings = check(merged_mem_tiles(words, attributes)).findings
    assert {each.severity for each in findings if each.code == "out-of-memory"} == {severity}


def test_tasks_that_run_out_of_bds_are_listed_by_their_channels():
    task = """%t{0} = aiex.dma_configure_task_for @{1} {{
      aie.dma_bd(%x : memref<256xi32> offset = 0 len = 16)
      aie.end
    }}"""
    tasks = "\n".join(task.format(at, name) for at, name in enumerate("a" * 10 + "b" * 7))
    text = CLASH.partition("aiex.npu")[0]
    [finding] = check(f"{text}{tasks} }} }} }}").findings
    assert "all 16 BD ids of the tile of @b" in finding.message
    assert re.findall(r"tasks on (@\w) +(\d+)", finding.notes[0].message) == [("@a", "10"), ("@b", "6")]

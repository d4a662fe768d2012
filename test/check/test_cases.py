"""Small designs that each have one fault, or none. A file's first comment says what is right.

The verdicts are model-labelled, from public bug reports and mlir-aie's source. None was tried on an NPU.
"""

import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest
from corpus import CHECK_CASES, ROOT

from aiefold import check
from aiefold.model.findings import Fault

OUTCOMES = {"error": "faulty", "undecided": "undecided", "warning": "risky", "remark": "sound"}
#: For the first of the gravest findings: its severity and code, a part of its message, and a part of its line, and
#: then of its last note's line. A case that is not listed has no finding.
EXPECTED = {
    "bd_acquires_two_locks": ("error malformed", "second acquire", "use_lock(%permit"),
    "cascade_inside_kernels_hangs": ("undecided undecided", "use the cascade", "dma_wait {symbol = @a0}"),
    "cascade_runs_north": ("error out-of-reach", "south or the east", "cascade_flow"),
    "core_ends_after_one_run": ("remark next-launch", "launch 2 fails", "aie.core"),
    "core_out_of_step_with_bd_ring": ("warning tile-race", "out of step", "memref.copy %slot0"),
    "core_reads_a_far_tile": ("error out-of-reach", "cannot reach @table", "memref.load %table"),
    "deadlock_once_placed": ("warning stream-buffering", "%t02 and %t03 neighbours", "objectfifo @mid"),
    "fifo_deeper_than_bds": ("error out-of-bds", "needs 22 BDs", "objectfifo @in"),
    "fifo_never_filled": ("error starved", "nothing fills @in", "objectfifo @in", "dma_wait"),
    "fill_awaited_before_drain": ("error deadlock", "@out starts only after", "metadata = @out", "objectfifo @out"),
    "five_tasks_on_a_channel": ("warning queue-overflow", "holds 4 tasks", "id = 5 "),
    "ids_clash_once_placed": ("warning descriptor-rewritten", "BD 0 of %in (one tile with %out)", "metadata = @b"),
    "input_fits_read_ahead": ("warning stream-buffering", "@out starts only after", "metadata = @out"),
    "input_never_released": ("warning undrained", "never releases", "acquire @in"),
    "input_token_comes_early": ("warning descriptor-rewritten", "BD 1", "%c[0, 0, 0, 256]"),
    "iter_count_on_core": ("error starved", "the DMA of @in stops", "iter_count = 1"),
    "iteration_65": ("error field-range", "iteration count is 65", "[65,"),
    "iteration_without_repeat": ("error starved", "@in was sent 1 object", "sizes = [14", "task_for @in"),
    "join_offsets_from_wrong_size": ("error link-offsets", "[0, 1024]", "[0, 512]"),
    "join_shares_one_lock_pair": ("warning tile-race", "@both", "dma_bd(%both"),
    "kept_header_shifts_payload": ("warning kept-header", "no room for the packet header", "dma_bd(%stage"),
    "kernel_takes_locks": ("undecided undecided", "unless the kernel produce", "dma_wait"),
    "l1_overflow": ("error out-of-memory", "needs 68,096 bytes", "objectfifo @a"),
    "l2_overflow": ("error out-of-memory", "needs 786,432 bytes", "objectfifo @in"),
    "last_object_half_filled": ("error partial-object", "13.5 objects", "metadata = @in", "metadata = @in"),
    "no_such_tile": ("error no-such-tile", "(5, 9)", "aie.tile(5, 9)"),
    "object_used_after_release": ("warning tile-race", "an object of @in", "memref.copy"),
    "objects_left_for_next_run": ("warning next-launch", "launch 2 gets stale data", "metadata = @out"),
    "one_wait_for_two_drains": ("warning descriptor-rewritten", "BD 3", "%b[0, 0, 0, 384]"),
    "output_has_a_hole": ("warning output-coverage", "2,048 of the 4,096", "metadata = @out"),
    "output_written_before_its_lock": ("warning tile-race", "writes @y", "memref.copy %x, %y"),
    "parameter_rewritten_too_early": ("warning host-race", "too early", "rtp_write(@rtp, 0, 2)"),
    "pattern_that_aiecc_splits": ("warning field-range", "aiecc splits it", "sizes = [1, 1, 2048, 2]"),
    "queue_overflows": ("error queue-overflow", "holds 4 tasks", "id = 9 ", "metadata = @out"),
    "queued_bd_rewritten": ("error descriptor-rewritten", "BD 2", "3328]", "metadata = @out"),
    "reads_past_host_buffer": ("error out-of-bounds", "which has 3584", "metadata = @in"),
    "skip_connection_too_shallow": ("error deadlock", "tile (0, 4) needs a depth of 4", "objectfifo @h"),
    "sound_air_task_id": ("remark next-launch", "launch 2 fails", "aie.core"),
    "stack_overflows_into_buffer": ("warning stack-overflow", "1,216 bytes", "memref.alloca"),
    "task_and_static_bd_ids_left_to_compiler": ("error descriptor-rewritten", "BD 0 of tile (0, 1)", "%send ="),
    "three_inputs_to_one_core": ("error out-of-channels", "needs 3 S2MM channels", "objectfifo @c"),
    "tile_declared_after_core": ("warning tile-order", "does not dominate", "%later ="),
    "time_link": ("remark arrival-order", "as they arrive", "[@from_p, @from_q]"),
    "trace_past_end_of_output": ("warning out-of-bounds", "8,192 bytes past", "bd_id = 13"),
    "unawaited_output_gets_no_data": ("warning starved", "no core produces into @spare", "objectfifo @spare"),
    "wait_without_token": ("error wait-without-token", "@in", "metadata = @in", "metadata = @in"),
    "weights_then_inference": ("remark launch-order", "launch @load before it", "runtime_sequence @infer"),
    "window_link": ("remark newer-form", "4 windows", "objectfifo @out"),
}
#: The others have one finding.
SEVERAL = {
    "cascade_inside_kernels_hangs",
    "kept_header_shifts_payload",
    "one_wait_for_two_drains",
    "tile_declared_after_core",
}


@pytest.mark.parametrize("name", sorted({*EXPECTED, *(path.stem for path in CHECK_CASES.glob("*.mlir"))}))
def test_each_case_gets_its_verdict_at_its_line(name):
    report = check(path := CHECK_CASES / f"{name}.mlir")
    if name not in EXPECTED:
        assert name.startswith("sound_") and report.findings == []
        return
    kind, message, *marks = EXPECTED[name]
    severity, code = kind.split()
    assert report.outcome == OUTCOMES[severity]
    assert len(report.findings) == 1 or name in SEVERAL
    finding = next(each for each in report.findings if each.severity == severity)
    assert finding.code == code
    assert message in finding.message
    lines = path.read_text().splitlines()
    for item, mark in zip([finding, *finding.notes[-1:]][: len(marks)], marks, strict=True):
        assert mark in lines[item.position.line - 1]


def test_every_code_is_in_the_manual():
    manual = (ROOT / "docs" / "check.md").read_text()
    assert [code for code in Fault if f"| `{code}` |" not in manual] == []

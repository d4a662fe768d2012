"""`run --repeat --table` writes what `calibrate` reads."""

import re

import numpy as np
import pytest
from npu.test_running import GEMM, A, B, command, compiled

import aiefold


def test_runs_append_to_a_table(tmp_path):
    aiefold.pack(GEMM, aiefold.Weight("b", B), tmp_path / "packed")
    compiled(tmp_path / "packed/design.mlir").files(tmp_path)
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "times").mkdir()
    words = "run final.xclbin --insts final.bin --design packed --input a.npy --table times/t.tsv".split()  # noqa: SIM905
    assert command(tmp_path, *words).returncode == 2
    shown = [re.search(r"median (\S+) ms", command(tmp_path, *words, "--repeat=3").stdout)[1] for _ in range(2)]
    rows = aiefold.calibrate(tmp_path / "times/t.tsv").predictions
    assert [each.design for each in rows] == ["../packed"] * 2
    assert [each.measured_us for each in rows] == pytest.approx([1000 * float(each) for each in shown], abs=0.6)

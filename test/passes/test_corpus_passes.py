import re
import subprocess

import aie_opt
import corpus
import pytest
from commands import BIN, opt

from aiefold import run_pipeline

PIPELINE = "canonicalize,aiefold-fold"
DESIGNS = corpus.files("designs/*/*.mlir")


@corpus.needed
@pytest.mark.parametrize("path", corpus.files("lit/*.mlir"), ids=corpus.name_of)
def test_mlir_aies_own_canonicalization_tests(path):
    flags, checks = re.search(r"RUN: aie-opt (--canonicalize.*) %s \| FileCheck %s(.*)", path.read_text()).groups()
    output = opt(*flags.split(), path)
    assert (output.returncode, output.stderr) == (0, "")
    subprocess.run([BIN / "filecheck", path, *checks.split()], input=output.stdout, text=True, check=True)


@corpus.needed
@pytest.mark.parametrize("path", DESIGNS, ids=corpus.name_of)
def test_a_second_run_changes_nothing(path):
    once = run_pipeline(path, PIPELINE)
    assert run_pipeline(once, PIPELINE) == once
    for op in ("aie.dma_bd(", "dma_memcpy_nd(", "aie.objectfifo @", "aie.use_lock("):
        assert once.count(op) == path.read_text().count(op)


@pytest.mark.aie_opt
@pytest.mark.parametrize("path", [corpus.ROOT / "examples" / "frames.mlir", *DESIGNS], ids=corpus.name_of)
def test_aie_opt_lowers_our_output_if_it_lowers_the_input(path):
    if aie_opt.lower(run_pipeline(path, "", syntax=aie_opt.release())).returncode:
        pytest.skip("this release of mlir-aie does not lower the design as it is")
    lowered = aie_opt.lower(run_pipeline(path, PIPELINE, syntax=aie_opt.release()))
    assert lowered.returncode == 0, lowered.stderr

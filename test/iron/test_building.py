"""IRON's real builds, with an aiecc that copies its input to its outputs."""

import sys
from pathlib import Path

import pytest

import aiefold


def aiecc_calls():
    return Path("aiecc.calls").read_text().count("\n") if Path("aiecc.calls").exists() else 0


def test_aiecc_never_gets_a_faulty_design(scaling):
    with aiefold.hook_iron(), pytest.raises(aiefold.AiefoldError, match=r"\[partial-object\]"):
        scaling.copy.specialize(sent="[1, 1, 1, 60][0, 0, 0, 1]").compile()
    assert aiecc_calls() == 0


def test_each_kind_of_build_has_its_own_cache(scaling, real_cache):
    design = scaling.copy.specialize(sent="[1, 1, 4, 16][0, 0, 16, 1]")
    plain = design.compile()[0].read_text()
    for _ in range(2):
        with aiefold.hook_iron():
            assert design.compile()[0].read_text() == plain
        with aiefold.hook_iron(optimize=True):
            xclbin = design.compile()[0]
            assert xclbin.is_relative_to(real_cache)
            assert "[1, 1, 4, 16]" not in xclbin.read_text() and aiefold.verify(plain, xclbin.read_text())
        assert design.compile()[0].read_text() == plain
    assert aiecc_calls() == 3


def test_each_design_gets_a_page_in_spite_of_the_cache(scaling):
    for _ in range(2):
        with aiefold.hook_iron(html="page.html"):
            scaling.copy.compile()
            scaling.copy.specialize(sent="[1, 1, 8, 8][0, 0, 1, 8]").compile()
        pages = [Path("page.html"), Path("page-2.html")]
        assert len({page.read_text() for page in pages if "@in" in page.read_text()}) == 2
        for page in pages:
            page.unlink()


def test_a_script_with_the_hook_still_runs_on_the_simulator(scaling, real_cache):
    build = sys.modules["aie.utils.compile.utils"]
    before = build.compile_mlir_module
    with aiefold.simulate_iron():
        aiefold.hook_iron(optimize=True)
        a, b = scaling.tensors()
        scaling.copy(a, b)
    assert (b.numpy()[:64] == a.numpy()).all()
    assert build.compile_mlir_module is before and not real_cache.exists() and aiecc_calls() == 0

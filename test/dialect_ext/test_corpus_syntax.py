"""What aiefold prints, against what aie-opt printed."""

import re

import corpus
import pytest
from mlir_text import tokens

from aiefold import AiefoldError, run_pipeline
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design

pytestmark = corpus.needed
RELEASES = ["1.3", "1.4"]


def differing(rows, ours, theirs):
    assert rows
    return [row["name"] for row in rows if tokens(ours(row)) != tokens(row[theirs])]


@pytest.mark.parametrize("given", ["text", "generic", "printed"])
@pytest.mark.parametrize("release", RELEASES)
def test_prints_as_aie_opt(release, given):
    rows = corpus.rows(f"syntax-{release}")
    assert differing(rows, lambda row: print_design(read_design(row[given])), "printed") == []


@pytest.mark.parametrize("given", ["text", "generic"])
@pytest.mark.parametrize("release", RELEASES)
def test_generic_form_is_that_of_aie_opt(release, given):
    def generic(row):
        design = read_design(row[given])
        assert release in design.spelling.releases, row["name"]
        design.spelling.narrow(frozenset({release}))
        return print_design(design, PrintOptions(generic=True))

    assert differing(corpus.rows(f"syntax-{release}"), generic, "generic") == []


@pytest.mark.parametrize("release", RELEASES)
def test_what_aie_opt_refuses_still_parses(release):
    for row in corpus.rows(f"refused-{release}"):
        assert run_pipeline(row["text"], "").count("aie.dma_bd") == row["text"].count("aie.dma_bd"), row["name"]


@pytest.mark.parametrize("newer", corpus.files("designs/*/design-1.4.mlir"), ids=lambda path: path.parent.name)
def test_conversion_gives_the_design_as_the_other_release_printed_it(newer):
    older = newer.with_name("design-1.3.mlir")
    assert tokens(run_pipeline(older, "", syntax="1.4")) == tokens(newer.read_text())
    # 1.3 prints a default that 1.4 leaves out.
    expected = older.read_text().replace(" {burst_length = 0 : i32}", "")
    assert tokens(run_pipeline(newer, "", syntax="1.3")) == tokens(expected)


@pytest.mark.parametrize("target", ["1.3", "1.4", "1.4.3", "1.4.4", "1.4.5"])
def test_every_case_converts_to_the_target_or_is_refused(target):
    converted = 0
    for row in corpus.rows("syntax-1.3")[::3] + corpus.rows("syntax-1.4")[::3]:
        try:
            output = run_pipeline(row["text"], "", syntax=target)
        except AiefoldError as error:
            assert f"mlir-aie {target} cannot say" in error.message
        else:
            converted += 1
            assert not re.search(r'"aiex?\.', output), row["name"]
            assert target in read_design(output).spelling.releases, row["name"]
    assert converted > 350


def test_the_comparison_sees_a_swapped_operand():
    flow = "%a = aie.tile(0, 2) %b = aie.tile(0, 3) aie.cascade_flow({}, {})"
    assert tokens(flow.format("%a", "%b")) != tokens(flow.format("%b", "%a"))
    assert tokens(flow.format("%a", "%b")) == tokens(flow.format("%a", "%b").replace("%a", "%z"))

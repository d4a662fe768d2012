"""The counts, held against what mlir-aie builds of random designs and has built of real ones."""

import os
import re
import subprocess
from collections import Counter

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest
from resources.near_limits import KINDS, kind_of, near_a_limit

from aiefold import check, explain
from aiefold.api.checking import machine_of

#: `AIEFOLD_SEEDS=1000:1300` tries others.
SEEDS = range(*map(int, os.environ.get("AIEFOLD_SEEDS", "0:98").split(":")))
#: aiecc's, as far as routing.
PIPELINE = """builtin.module(aie.device(aie-place-tiles), canonicalize, cse, aie.device(
    aie-objectFifo-stateful-transform, aie-assign-lock-ids, aie-assign-bd-ids, aie-lower-cascade-flows,
    aie-assign-buffer-addresses, aie-create-pathfinder-flows))"""


def built_by_aie_opt(texts):
    """By its index, each design that builds, as it is lowered."""
    named = [text.replace(") {", f") @d{at} {{", 1) for at, text in enumerate(texts)]
    command = ["aie-opt", "--split-input-file", "--mlir-disable-threading", f"--pass-pipeline={PIPELINE}"]
    done = subprocess.run(command, input="\n// -----\n".join(named), capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr[-2000:]
    parts = done.stdout.split("// -----")
    return {int(name[1]): part for part in parts if (name := re.search(r"aie.device\(\w+\) @d(\d+)", part))}


def errors(text):
    return [each for each in check(text).findings if each.severity == "error"]


def ids_in(lowered):
    tiles = {name: (int(x), int(y)) for name, x, y in re.findall(r"(%\w+) = aie.tile\((\d+), (\d+)\)", lowered)}
    dmas = re.findall(r"aie\.(?:mem|memtile_dma|shim_dma)\((%\w+)\) \{\n(.*?)\n    \}", lowered, re.DOTALL)
    return {(*tiles[tile], int(each)) for tile, body in dmas for each in re.findall(r"\bbd_id = (\d+)", body)}


def predicted_ids(text):
    return set(machine_of((text.encode(), "design"), None, None).static_bds)


@pytest.fixture(scope="module")
def designs():
    texts = list(map(near_a_limit, SEEDS))
    built = built_by_aie_opt(texts)
    return [(seed, texts[at], built.get(at)) for at, seed in enumerate(SEEDS)]


@pytest.mark.aie_opt
def test_check_has_an_error_for_just_those_that_do_not_build(designs):
    assert [seed for seed, text, lowered in designs if bool(errors(text)) == bool(lowered)] == []
    outcomes = Counter((kind_of(seed), bool(lowered)) for seed, _, lowered in designs)
    assert 0.4 < sum(outcomes[kind, True] for kind in KINDS) / len(designs) < 0.6
    assert all(outcomes[kind, True] and outcomes[kind, False] for kind in KINDS), outcomes


@pytest.mark.aie_opt
def test_bds_get_the_ids_of_mlir_aie(designs):
    assert [seed for seed, text, lowered in designs if lowered and predicted_ids(text) != ids_in(lowered)] == []


def with_depths(text, note):
    """The design with the depths that a note offers, or None."""
    offers = re.findall(r"depths? (\d+|\[[\d, ]+\]) for (@\w+)", note)
    for depths, name in offers:
        typed = re.sub(r"\d+", r"\g<0> : i32", depths)
        text = re.sub(rf"(objectfifo {name}\(.*?\}}, )[^)]*", rf"\g<1>{typed}", text)
    return text if offers else None


@pytest.mark.aie_opt
def test_the_depths_that_are_offered_build(designs):
    lone = [(text, found[0]) for _, text, lowered in designs if not lowered and len(found := errors(text)) == 1]
    lone = [(text, error) for text, error in lone if "the same holds" not in str(error)]
    mended = [each for text, error in lone for note in error.notes if (each := with_depths(text, note.message))]
    assert len(mended) > len(designs) // 20
    assert built_by_aie_opt(mended).keys() == set(range(len(mended)))


@corpus.needed
def test_real_designs_take_what_aiecc_gave_them():
    # The scripts of some give aiecc --cores-per-col.
    rows = [row for row in corpus.hardware()[::4] if row["text"].count("aie.device") == 1]
    rows = [row for row in rows if row["text"].count("runtime_sequence") == 1 and "col_wise" not in row["name"]]
    assert len(rows) > 90
    for row in rows:
        assert predicted_ids(row["text"]) == ids_in(row["lowered"]), row["name"]


def test_explain_counts_spilled_objects_on_the_neighbour():
    text = """aie.device(npu2_2col) {
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      aie.objectfifo @in(%shim, {%mem}, 3 : i32) : !aie.objectfifo<memref<50000xi32>>
    }"""
    used = {each.name: [usage.used for usage in each.usages] for each in explain(text).budgets}
    assert used == {"(0, 0)": [0, 0, 1, 0, 2], "(0, 1)": [400_000, 1, 0, 3, 2], "(1, 1)": [200_000, 0, 0, 0, 0]}

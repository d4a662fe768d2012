"""A finding names the line of the generator's Python that an op's location has, and the line of the MLIR beside it."""

import json

import corpus
import pytest
from commands import aiefold

DESIGN = (corpus.ROOT / "examples" / "passthrough.mlir").read_text().replace("1, 4096][0", "1, 4100][0", 1)
LINE = DESIGN[: DESIGN.index("4100]")].count("\n") + 1
IRON = '"fill"("/venv/lib/python3.12/site-packages/mlir_aie/python/aie/iron/runtime/runtime.py":90:8 to :30)'
EXIT = '"__exit__"("/usr/lib/python3.12/contextlib.py":144:12)'


def checked(tmp_path, location, aliases="", *options):
    lines = DESIGN.splitlines()
    lines[LINE - 1] += f" loc({location})"
    (tmp_path / "gen.py").write_text("def design():\n    rt.fill(of_in.prod(), a)\n")
    (tmp_path / "a.mlir").write_text("\n".join([*lines, aliases]).replace("GEN", str(tmp_path / "gen.py")))
    return aiefold("check", *options, tmp_path / "a.mlir")


@pytest.mark.parametrize(
    ("location", "aliases"),
    [
        ('"GEN":2:4', ""),
        (f'callsite({IRON} at callsite({EXIT} at callsite("design"("GEN":2:4 to :28) at "main.py":9:0)))', ""),
        ("#both", f'#one = loc("name"("GEN":2:4))\n#both = loc(fused<"pass">[unknown, {IRON}, #one])'),
    ],
    ids=["plain", "traceback", "aliases"],
)
def test_the_users_own_frame_is_shown(tmp_path, location, aliases):
    first, quoted, *_ = checked(tmp_path, location, aliases).stderr.splitlines()
    assert first.startswith(f"{tmp_path}/gen.py:2:4: ") and first.endswith(f"(in {tmp_path}/a.mlir:{LINE}:7)")
    assert quoted == "    2 | rt.fill(of_in.prod(), a)"


@pytest.mark.parametrize("location", ["unknown", IRON], ids=["unknown", "library"])
def test_without_such_a_frame_it_is_the_line_of_the_mlir(tmp_path, location):
    assert checked(tmp_path, location).stderr.startswith(f"{tmp_path}/a.mlir:{LINE}:7: ")


def test_json_has_both(tmp_path):
    finding = json.loads(checked(tmp_path, '"gone.py":7:1', "", "--json").stdout)["findings"][0]
    assert (finding["file"], finding["line"], finding["in_mlir"]["line"]) == ("gone.py", 7, LINE)

"""What the passes must not change: an unknown device, and dimensions that say more than an order of addresses."""

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process and sees the patches.
import pytest

from aiefold import AiefoldError, run_pipeline, verify
from aiefold.dialect_ext.views import fifo
from aiefold.errors import AiefoldWarning, InternalError

FOLDER = corpus.ROOT / "test" / "passes"
UNKNOWN = (FOLDER / "illegal_pattern_on_unknown_device.mlir").read_text()
WINDOWS = (FOLDER / "window_link_keeps_its_dimensions.mlir").read_text().split("// -----")[0]
WALK = "[<size = 4, stride = 8>, <size = 3, stride = 8>, <size = 8, stride = 1>]"
MERGED = "[<size = 4, stride = 8>, <size = 24, stride = 1>]"


@pytest.mark.parametrize(
    "name",
    ["canonicalize", *(f"aiefold-{each}" for each in ("fold", "legalize", "coalesce", "optimize", "pack-weights"))],
)
@pytest.mark.parametrize("pipeline", ["{}", "builtin.module(aie.device({}))"])
def test_each_pass_says_once_that_it_left_an_unknown_device_alone(name, pipeline):
    with pytest.warns(AiefoldWarning, match=f"'{name}' left .* alone.* npu3") as caught:
        assert run_pipeline(UNKNOWN, pipeline.format(name)) == run_pipeline(UNKNOWN, "cse")
    assert len(caught) == 1


@pytest.mark.parametrize("pipeline", ["aiefold-bind{n=1}", "aiefold-pack-weights{weights=source}"])
def test_a_pass_that_refuses_names_the_unknown_device(pipeline):
    with pytest.raises(AiefoldError, match=r"left .* alone.* npu3"):
        run_pipeline(UNKNOWN.replace("%copy: memref<65536xi32>", "%copy: memref<65536xi32>, %n: i32"), pipeline)


def test_a_known_device_beside_an_unknown_one_is_rewritten():
    identity = "dimensionsToStream [<size = 8, stride = 1>]"
    body = (
        "%a = aie.tile(0, 2) %b = aie.tile(3, 5) "
        f"aie.objectfifo @f(%a {identity}, {{%b}}, 2 : i32) : !aie.objectfifo<memref<8xi32>>"
    )
    source = f"aie.device(npu2) @known {{ {body} }}\naie.device(xcvc1902) @other {{ {body} }}"
    with pytest.warns(AiefoldWarning, match=r":2:1: .* xcvc1902"):
        known, other = run_pipeline(source, "aiefold-fold").split("@other")
    assert identity in other and identity not in known


def test_the_proof_stops_a_fold_of_windows_that_the_view_lets_through(monkeypatch):
    monkeypatch.setattr(fifo, "_may_cut_windows", lambda *_: False)
    with pytest.raises(InternalError, match="may cut windows"):
        run_pipeline(WINDOWS, "aiefold-fold")


@pytest.mark.parametrize(
    "other", [MERGED, WALK.replace("size = 4", "size = 2"), WALK.replace("4, stride = 8", "4, stride = 16")]
)
def test_other_windows_are_not_the_same(other):
    assert verify(WINDOWS, WINDOWS.replace(WALK, other)).outcome != "same"


def test_an_unknown_attribute_is_compared_and_pins_the_dimensions():
    inside = WINDOWS.replace("memref<8xi32>", "memref<96xi32>")
    assert verify(inside, inside.replace(WALK, MERGED))
    novel = inside.replace(": !aie.objectfifo<memref<24xi32>>", "{novel} : !aie.objectfifo<memref<24xi32>>")
    assert verify(novel, novel.replace(WALK, MERGED)).outcome == "undecided"
    modes = (inside.replace("([] [])", f"([] []) {{mode = #aie.link_mode<{mode}>}}") for mode in ("time", "space"))
    assert verify(*modes).outcome != "same"


@pytest.mark.parametrize(("outer", "moves_to_the_host"), [("", True), ("<size = 1, stride = 8>, ", False)])
def test_packing_takes_over_the_order_of_gathered_rows_and_not_of_a_window(outer, moves_to_the_host):
    columns = f"[{outer}<size = 8, stride = 1>, <size = 3, stride = 8>]"
    source = WINDOWS.replace(WALK, columns).replace("len = 96", "len = 48")
    packed = run_pipeline(source, "aiefold-pack-weights{weights=a}")
    assert (columns not in packed) == moves_to_the_host

"""A plugin's mistake is refused in words, and its harmless twin runs."""

import corpus
import pytest

import aiefold

EXAMPLES = corpus.ROOT / "examples"
PLUGIN = """
from dataclasses import dataclass
from mlir import ir
from aiefold.plugin import *

def first(op, name):
    found = []
    op.walk(lambda each: (found.append(each), ir.WalkResult.ADVANCE)[1])
    return next(each for each in found if each.name.endswith(name))

{decorator}
class Mine(Pass):
    name = {name!r}
    {field}
    def {method}(self, op, design):
        {body}

def register(registry):
    registry.add_pass(Mine)
    {pattern}
"""
USUAL = {"decorator": "@dataclass(frozen=True)", "name": "mine", "method": "run", "body": "pass"}


@pytest.fixture
def run(tmp_path):
    def run(flags="--mine", design="passthrough", **parts):
        (plugin := tmp_path / "plugin.py").write_text(PLUGIN.format(**{**USUAL, "field": "", "pattern": "", **parts}))
        return aiefold.run_pipeline(EXAMPLES / f"{design}.mlir", f"--load-pass-plugin={plugin} {flags}")

    return run


def setting(op, name, value):
    return f"first(op, {op!r}).attributes[{name!r}] = ir.Attribute.parse({value!r})"


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (setting("memcpy_nd", "id", '"x"'), "'id' must be an i64, not \"x\""),
        (setting("memcpy_nd", "id", "1 : i32"), "'id' must be an i64"),
        (setting("memcpy_nd", "issue_token", "1"), "'issue_token' must be true or false"),
        (setting("memcpy_nd", "static_sizes", "array<i64: 16, 256>"), "of four entries"),
        (setting("objectfifo", "elemType", "i32"), "must be an !aie.objectfifo type"),
        (setting("module", "aie.device", "{device = 99 : i32}"), "'aie.device' op has the wrong"),
        (setting("module", "aie.device", "{}"), "'aie.device' op requires attribute 'device'"),
        (setting("module", "aie.device", "3"), "'aie.device' must be a dictionary"),
        ("del first(op, 'module').attributes['aie.device']", "must be inside aie.device"),
    ],
)
def test_invalid_ir_fails(run, body, fault):
    with pytest.raises(aiefold.AiefoldError, match=f"the pass 'mine' left invalid IR: .*{fault}"):
        run(body=body)


def test_a_bd_needs_a_stride_for_each_size(run):
    with pytest.raises(aiefold.AiefoldError, match="as many sizes as strides"):
        run(design="frames", body=setting("dma_bd", "static_sizes", "array<i64: 16>"))


def test_valid_attributes_pass(run):
    assert "id = 7" in run(body=setting("memcpy_nd", "id", "7"))
    assert 'bd_id = "x"' in run(body=setting("memcpy_nd", "bd_id", '"x"'))  # Not one of this op's own.


def test_respell_pads_a_memcpy(run):
    pattern = "registry.add_pattern(MemcpyView, lambda v, r: v.respell(r, [0, 0], [16, 256], [512, 1]))"
    assert "[0, 0, 0, 0][1, 1, 16, 256][0, 0, 512, 1]" in run("--canonicalize", pattern=pattern)


def test_respell_takes_plain_pairs(run):
    pattern = "registry.add_pattern(BdView, lambda v, r: v.respell(r, [(2, 64), (8, 1)], 16))"
    assert "sizes = [2, 8] strides = [64, 1]" in run("--canonicalize", "frames", pattern=pattern)


@pytest.mark.parametrize(
    ("type_", "option", "value"),
    [
        ("tuple[int, ...]", "x=16,32", (16, 32)),
        ("list[str]", "x=ab", ["ab"]),
        ("tuple[int, ...] | None", "x=", ()),
        ("int | None", "x=3", 3),
        ("bool | None", "x", True),
    ],
)
def test_an_option_has_its_type(run, type_, option, value):
    run(f"--mine={option}", field=f"x: {type_}", body=f"assert self.x == {value!r}")


@pytest.mark.parametrize(
    ("flags", "parts", "error"),
    [
        ("--mine=x=1", {"field": "x: tuple"}, "the option 'x' has the type tuple"),
        ("--mine=x=1", {"field": "x: int | str"}, r"the option 'x' has the type int \| str"),
        ("--mine=x", {"field": "x: str"}, "the option 'x' needs a value"),
        ("--mine=x=1", {"field": "x: int = 0", "decorator": ""}, "'x' is no field: .* @dataclass"),
        ("--mine=x=1", {"field": "x = 0"}, "'x' is no field: it needs a type"),
        ("--mine", {"method": "apply"}, "the pass 'mine' must define run"),
        ("--cse", {"name": "cse"}, "there is already a pass named 'cse'"),
        ("--cse", {"name": "symbol-dce"}, "there is already a pass named 'symbol-dce'"),
        ("--cse", {"name": "my pass"}, "a pipeline cannot name the pass 'my pass'"),
    ],
)
def test_a_pass_that_is_wrongly_declared_is_refused(run, flags, parts, error):
    with pytest.raises(aiefold.AiefoldError, match=error):
        run(flags, **parts)


def test_a_pipeline_is_one_string():
    with pytest.raises(aiefold.UsageError, match="as one string"):
        aiefold.run_pipeline(EXAMPLES / "rows.mlir", ["--cse"])
    with pytest.raises(aiefold.UsageError, match="as one string"):
        aiefold.as_pass(["--cse"])

"""Only `dialect_ext` and `passes` name an op, so that a new spelling of one is handled in one place."""

import ast
import re
from pathlib import Path

import pytest
from mlir import ir

import aiefold
from aiefold.dialect_ext.to_model.op_kinds import KINDS
from aiefold.model.op_kinds import Kind

PACKAGE = Path(aiefold.__file__).parent
#: A whole name, or the start of one, as in `startswith("scf.")` and `f"math.{name}"`.
OP_NAME = re.compile(r"(aiex?|affine|arith|builtin|cf|func|linalg|math|memref|scf|vector)\.[\w.]*")


def op_names(folder):
    return [
        f"{path.relative_to(PACKAGE)}:{node.lineno}: {node.value}"
        for path in (PACKAGE / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and OP_NAME.fullmatch(node.value)
    ]


@pytest.mark.parametrize(
    "folder", ["access", "analysis", "api", "cli", "lower", "model", "report", "runtime", "sim", "weights"]
)
def test_no_string_is_an_op_name(folder):
    assert (PACKAGE / folder).is_dir()
    assert op_names(folder) == []


def test_the_search_finds_the_names_in_the_passes():
    assert op_names("passes")


def test_each_upstream_name_in_the_table_of_kinds_is_an_op_of_mlir():
    context = ir.Context()
    context.load_all_available_dialects()
    assert [name for name in KINDS if not name.startswith("aie.") and not context.is_registered_operation(name)] == []


def test_each_kind_has_a_name():
    assert set(Kind) - set(KINDS.values()) == {Kind.UNKNOWN_EFFECT, Kind.OTHER}

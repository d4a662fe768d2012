"""A class name is used once, so that a search for it, or a traceback, leads to one file."""

import ast
from collections import defaultdict
from pathlib import Path

import aiefold

PACKAGE = Path(aiefold.__file__).parent


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{path.relative_to(PACKAGE)}:{node.lineno}")
    assert "AiefoldError" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}

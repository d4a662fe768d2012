"""The corpus of what mlir-aie does. It is read in place, and tests skip where it is absent."""

import functools
import json
import lzma
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
#: The project's own small designs, each with one fault or none.
CHECK_CASES = ROOT / "test" / "check" / "cases"
FOLDER = Path(os.environ.get("AIEFOLD_CORPUS", ROOT.parent / "shared" / "corpus"))

needed = pytest.mark.skipif(not FOLDER.is_dir(), reason="no corpus: set AIEFOLD_CORPUS to its folder")


def rows(name):
    path = FOLDER / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if FOLDER.is_dir() else []


@functools.cache
def hardware():
    """The designs of mlir-aie's hardware CI: `text`, that `lowered` and `routed`, and aiecc's `stream` or None."""
    if not FOLDER.is_dir():
        return []
    with lzma.open(FOLDER / "hardware-1.4.jsonl.xz", "rt") as lines:
        return [json.loads(line) for line in lines]


def name_of(path):
    return f"{path.parent.name}/{path.name}"


def files(pattern):
    return sorted(FOLDER.glob(pattern))

"""Builds that are kept for as long as every file that went into them is the same."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from aiefold.errors import AiefoldError, Position
from aiefold.files import replacing


class Made(NamedTuple):
    #: The files to keep, which are named after their content. The first is the library.
    files: list[Path]
    #: The files that were read, and those that would have been if they were there.
    inputs: Iterable[str]
    facts: Any = None


def folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("AIEFOLD_CACHE") or home / "aiefold").absolute() / "kernels"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def cached(recipe: object, make: Callable[[Path], Made]) -> tuple[Path, Any]:
    """The library and its facts. Files appear whole and never change, so any number of processes may build at once."""
    records = folder() / digest(json.dumps(recipe).encode())
    for path in records.glob("*.json"):
        if (found := _if_current(path)) is not None:
            return found
    _make_folder(records)
    with tempfile.TemporaryDirectory(dir=records) as scratch:
        started = Path(scratch).stat().st_mtime_ns
        made = make(Path(scratch))
        names = [each.replace(folder() / each.name).name for each in made.files]
    inputs = {name: _content(name) for name in made.inputs}
    # The compiler may have read a file before its last change.
    if all(Path(name).stat().st_mtime_ns <= started for name in inputs if inputs[name]):
        record = json.dumps({"files": names, "inputs": inputs, "facts": made.facts}).encode()
        with replacing(records / f"{digest(record)}.json") as stream:
            stream.write(record)
    return folder() / names[0], made.facts


def as_file(text: str) -> Path:
    """A source that was given as text, where a debugger can find it."""
    path = folder() / digest(data := text.encode()) / "kernel.cc"
    if _content(str(path)) != digest(data):
        _make_folder(path.parent)
        with replacing(path) as stream:
            stream.write(data)
    return path


def _make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        message = f"cannot keep compiled kernels here: {error.strerror}; set AIEFOLD_CACHE to another folder"
        raise AiefoldError(message, Position(str(folder()))) from None


def _if_current(path: Path) -> tuple[Path, Any] | None:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    files = [folder() / name for name in record["files"]]
    if all(_content(name) == then for name, then in record["inputs"].items()) and all(
        _content(str(each)) == each.stem for each in files
    ):
        return files[0], record["facts"]
    return None


def named_by_content(path: Path) -> Path:
    return path.replace(path.with_stem(digest(path.read_bytes())))


def _content(name: str) -> str | None:
    try:
        return digest(Path(name).read_bytes())
    except OSError:
        return None

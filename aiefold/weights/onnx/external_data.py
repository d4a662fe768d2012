"""References from a model to the files beside it."""

import os
import re
import reprlib
from pathlib import Path
from typing import NamedTuple

import onnx

from aiefold.errors import AiefoldError
from aiefold.weights.storage import LocalFile, LocalFolder, refusal, stays_inside

_KEYS = ("location", "offset", "length")
_short = reprlib.Repr()
_short.maxstring = 200


class FileExtent(NamedTuple):
    file: LocalFile
    start: int
    length: int


class ExternalData:
    def __init__(self, model: LocalFile) -> None:
        self._model = model
        self._folder = LocalFolder(model.path.parent)
        self._files: dict[Path, LocalFile] = {}

    def extent(self, name: str, tensor: onnx.TensorProto) -> FileExtent:
        values: dict[str, str] = {}
        for entry in tensor.external_data:
            if entry.key not in _KEYS:
                continue
            if entry.key in values:
                first, second = _short.repr(values[entry.key]), _short.repr(entry.value)
                raise self._refusal(name, f"has the key {entry.key!r} twice: {first} and {second}")
            if not entry.value or not isinstance(entry.value, str):
                raise self._refusal(name, f"has the key {entry.key!r} without a value")
            values[entry.key] = entry.value
        # To onnx, no length means the rest of the file; in a pack that is every later tensor as well.
        for key in ("location", "length"):
            if key not in values:
                raise self._refusal(name, f"has no {key!r}, only {_short.repr(values)}")
        start, length = (self._number(name, key, values.get(key, "0")) for key in ("offset", "length"))
        file = self.file(name, values["location"])
        if start + length > file.size:
            raise self._refusal(
                name,
                f"has 'offset' {start} and 'length' {length}, which run past the end of "
                f"{values['location']!r} ({file.size} bytes)",
            )
        return FileExtent(file, start, length)

    def _number(self, name: str, key: str, value: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}", value):
            raise self._refusal(name, f"has {key!r} {_short.repr(value)}, which is not an unsigned number")
        return int(value)

    def file(self, name: str, location: str) -> LocalFile:
        if Path(location) not in self._files:
            stated = f"has 'location' {_short.repr(location)}"
            if not stays_inside(location):
                raise self._refusal(name, f"{stated}, which leaves the model's folder")
            if not _leads_inside(self._folder.path, location):
                raise self._refusal(name, f"{stated}, which leaves the model's folder through a symlink")
            file = self._folder.find(location)
            if file is None:
                raise self._refusal(name, f"{stated}, and that file is missing")
            self._files[Path(location)] = file
        return self._files[Path(location)]

    def _refusal(self, name: str, fault: str) -> AiefoldError:
        return refusal(self._model, f"the external_data of {name!r} {fault}")


def _leads_inside(folder: Path, location: str) -> bool:
    folder, path = _real(folder), folder / location
    if _real(path).is_relative_to(folder):
        return True
    # A Hugging Face cache links REPO/snapshots/COMMIT/FILE to REPO/blobs/HASH.
    blobs = {_real(above.parent / "blobs") for above in folder.parents if above.name == "snapshots"}
    return path.is_symlink() and _real((path.parent / path.readlink()).parent) in blobs


def _real(path: Path) -> Path:
    # Path.resolve raises on a symlink loop.
    return Path(os.path.realpath(path))

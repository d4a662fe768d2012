"""From what the user typed to the reader of that format."""

import glob
import os
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePosixPath

from aiefold.errors import AiefoldError, UsageError
from aiefold.weights.architectures import configured_attention, q4nx_attention
from aiefold.weights.checkpoint import Q4NX_SUFFIX, weights_by_value
from aiefold.weights.npy import npz_describers, open_npy
from aiefold.weights.q4nx import q4nx_describers
from aiefold.weights.safetensors import (
    INDEX_FILE,
    SINGLE_FILE,
    SafetensorsFile,
    folder_describers,
    other_shards,
    read_index,
    sharded_describers,
)
from aiefold.weights.schemes.settings import read_settings
from aiefold.weights.source import Describe, FindRemainder, TensorSource
from aiefold.weights.split_gguf import first_parts
from aiefold.weights.storage import File, Folder, LocalFile, LocalFolder, refusal

_HUB_SCHEME = "hf://"
_INDEX_SUFFIX = ".index.json"
# FastFlowLM's model.q4nx is a safetensors file.
_SAFETENSORS_SUFFIXES = (".safetensors", Q4NX_SUFFIX, _INDEX_SUFFIX)
_SUFFIXES = (*_SAFETENSORS_SUFFIXES, ".onnx", ".gguf", ".npy", ".npz")


def open_tensors(source: str | PathLike[str], *, sizes: Sequence[int] | None = None, raw: bool = False) -> TensorSource:
    """Opens a file, a model's folder or hf://owner/repo[@revision][/path], reading only headers.

    `sizes` are the model's declared sizes, for ONNX tensors whose shape only a length is left of.
    `raw` gives the arrays as they are stored, in place of quantized tensors: codes come without their scales.
    """
    source = os.fspath(source)
    if not source:
        raise UsageError("the name of the tensor source is empty")
    if sizes is not None and min(sizes, default=0) <= 0:
        raise UsageError(f"sizes must be positive, not {list(sizes)}")
    if source.startswith(_HUB_SCHEME):
        return _open_hub(source, raw)
    # Data is read later, perhaps from another working directory.
    path = Path(source).absolute()
    if os.path.isdir(path):
        folder = LocalFolder(path)
        if (stored := folder_describers(folder)) is not None:
            return _checkpoint(folder.name, folder, stored, raw)
        path = _only_model_in(folder)
    elif not os.path.lexists(path) and path.suffix == ".gguf":
        # People name the parts of a split model as NAME-*.gguf.
        models = first_parts(sorted(glob.glob(glob.escape(str(path.parent)) + os.sep + path.name)))  # noqa: PTH207
        path = Path(models[0]) if len(models) == 1 else path
    return _open_file(LocalFile(path), sizes, raw)


def split_tensor_reference(reference: str) -> tuple[str, str | None]:
    """SOURCE[:NAME] as its two parts. Both may hold colons, so a path that exists decides."""
    if reference.startswith(_HUB_SCHEME):
        address, colon, name = reference.removeprefix(_HUB_SCHEME).partition(":")
        return _HUB_SCHEME + address, name if colon else None
    colons = [place for place, character in enumerate(reference) if character == ":"]
    if not colons or os.path.lexists(reference):
        return reference, None
    split = next((place for place in reversed(colons) if os.path.lexists(reference[:place])), colons[0])
    return reference[:split], reference[split + 1 :]


def _open_file(file: LocalFile, sizes: Sequence[int] | None, raw: bool) -> TensorSource:
    if file.name.lower().endswith(_SAFETENSORS_SUFFIXES):
        return _open_safetensors(LocalFolder(file.path.parent), file, raw)
    match file.path.suffix.lower():
        case ".npy":
            return open_npy(file)
        case ".npz":
            stored = npz_describers(file)
            # No configuration describes a numpy file.
            return TensorSource(file.name, stored) if raw else weights_by_value(file.name, stored, dict, lambda: None)
        case ".onnx":
            _require_extra("onnx", "onnx", "reading ONNX")
            from aiefold.weights.onnx.model import open_onnx

            return open_onnx(file, sizes, raw)
        case ".gguf":
            _require_extra("gguf", "gguf", "reading GGUF")
            from aiefold.weights.gguf import open_gguf

            return open_gguf(file, raw)
    raise refusal(file, f"unknown format: the name must end in one of {', '.join(_SUFFIXES)}")


def _open_hub(address: str, raw: bool) -> TensorSource:
    _require_extra("hub", "huggingface_hub", "reading from the Hub")
    from aiefold.weights.hub import HubFolder, parse_address

    repo, revision, path = parse_address(address)
    if path.lower().endswith(_SAFETENSORS_SUFFIXES):
        folder = HubFolder(address, repo, revision, path.rpartition("/")[0])
        file = folder.find(PurePosixPath(path).name)
        if file is None:
            raise refusal(folder, "the file was not found")
        return _open_safetensors(folder, file, raw)
    folder = HubFolder(address, repo, revision, path)
    if path.lower().endswith(_SUFFIXES):
        raise refusal(folder, "only safetensors is read from the Hub; fetch this file with `hf download`")
    stored = folder_describers(folder)
    if stored is None and (file := folder.find(f"model{Q4NX_SUFFIX}")):
        return _open_safetensors(folder, file, raw)
    if stored is None:
        raise refusal(folder, f"neither {SINGLE_FILE} nor {INDEX_FILE} was found; add the path of a file")
    return _checkpoint(address, folder, stored, raw)


def _open_safetensors(folder: Folder, file: File, raw: bool) -> TensorSource:
    if file.name.lower().endswith(_INDEX_SUFFIX):
        return _checkpoint(file.name, folder, sharded_describers(folder, file, read_index(file)), raw)
    remainder = cache(partial(other_shards, folder, PurePosixPath(file.name).name))
    return _checkpoint(file.name, folder, SafetensorsFile(file), raw, remainder)


def _checkpoint(
    name: str,
    folder: Folder,
    held: SafetensorsFile | dict[str, Describe],
    raw: bool,
    remainder: FindRemainder = lambda: None,
) -> TensorSource:
    stored, metadata = (held.describers(), held.metadata) if isinstance(held, SafetensorsFile) else (held, {})
    attention = configured_attention
    if isinstance(held, SafetensorsFile) and name.lower().endswith(Q4NX_SUFFIX):
        source, attention = TensorSource(name, q4nx_describers(held, folder, raw)), q4nx_attention
    elif raw:
        source = TensorSource(name, stored, remainder=remainder)
    else:
        source = weights_by_value(name, stored, partial(read_settings, folder), remainder)
    source.folder, source.metadata = folder, metadata
    return source.with_attention(partial(attention, folder))


def _only_model_in(folder: LocalFolder) -> Path:
    try:
        # macOS leaves a ._NAME beside each file that it copies.
        names = sorted(path.name for path in folder.path.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise refusal(folder, f"cannot read the folder: {error.strerror}") from None
    models = first_parts(name for name in names if name.lower().endswith(_SUFFIXES))
    if indexes := [name for name in models if name.endswith(".safetensors" + _INDEX_SUFFIX)]:
        models = indexes + [name for name in models if not name.endswith((".safetensors", _INDEX_SUFFIX))]
    if not models:
        raise refusal(folder, f"no file in the folder ends in one of {', '.join(_SUFFIXES)}")
    if len(models) > 1:
        shown = ", ".join(map(repr, models[:5])) + (", ..." if len(models) > 5 else "")
        raise refusal(folder, f"the folder has {len(models)} model files and no one index; name one: {shown}")
    return folder.path / models[0]


def _require_extra(extra: str, package: str, purpose: str) -> None:
    try:
        import_module(package)
    except ImportError as error:
        raise AiefoldError(
            f"{purpose} needs the {package} package ({error}); run: pip install 'aiefold[{extra}]'"
        ) from None

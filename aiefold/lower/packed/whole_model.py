"""Writes a packed model, one tensor at a time."""

import os
import re
import stat
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import gcd, prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from aiefold import files
from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.lower.gathering import default_threads
from aiefold.lower.layouts.layout import about
from aiefold.lower.layouts.naming import check_takes_inputs_first, parse_layout, spelled_out
from aiefold.lower.layouts.q4nx import Q4nx
from aiefold.lower.layouts.streaming import gather_in_bands, pack_in_bands, packed_form
from aiefold.lower.packed.assembling import assembled, target_shape
from aiefold.lower.packed.model_file import DesignArgument, ModelEntry, metadata_of
from aiefold.lower.packed.opening import MODEL_VERSION_KEY
from aiefold.lower.packed.rules import Assignment, Rule
from aiefold.lower.packed.selecting import Selected
from aiefold.lower.packed.swapping import replacing_together
from aiefold.lower.packed.weights_file import ALIGNMENT_BYTES, argument_form, header_of
from aiefold.model.packing import Packing
from aiefold.weights.checkpoint import Q4NX_SUFFIX
from aiefold.weights.elements import Bytes, DType, Shape, dtype_named
from aiefold.weights.safetensors import INDEX_FILE, SINGLE_FILE, SafetensorsFile, type_code
from aiefold.weights.storage import MAX_HEADER_BYTES, LocalFile
from aiefold.weights.tensor import Tensor

FILE_SUFFIXES = (".safetensors", Q4NX_SUFFIX)
_LAYER = re.compile(r"(?<![^./])[0-9]{1,18}(?![^./])")


class Planned(NamedTuple):
    name: str
    tensor: Tensor
    rule: Rule
    entry: ModelEntry
    #: As it is stored.
    shape: Shape
    dtype: DType

    @property
    def size_bytes(self) -> int:
        return 0 if self.entry.same_as else prod(self.shape) * self.dtype.itemsize


def plan(
    assigned: Sequence[Assignment], tensors: Mapping[Assignment, Tensor], packings: Mapping[Rule, Packing], output: Path
) -> list[Planned]:
    """Reads no data, so that a rule which does not fit is refused at once."""
    planned = []
    first: dict[tuple[str, object], Assignment] = {}
    for each in assigned:
        tensor, request = tensors[each], each.rule.design
        with about(each.matched):
            if request is None:
                text, design, layout = each.rule.how, None, parse_layout(each.rule.how)
                shape, dtype = packed_form(layout, tensor.shape, dtype_named(tensor.dtype) or np.dtype("float32"))
                if isinstance(layout, Q4nx) and output.suffix.lower() == Q4NX_SUFFIX:
                    dtype = np.dtype("int8")
            else:
                text, packing = request.layout or "", packings[each.rule]
                own = (*tensor.shape[:-2], *tensor.shape[:-3:-1]) if request.transpose else tensor.shape
                whole = request.shape or own if text else target_shape(request.shape, packing, f"%{request.argument}")
                design = DesignArgument(
                    file=Path(request.source).name,
                    packing=packing,
                    transpose=request.transpose,
                    shape=own if prod(own) == prod(whole) else whole,
                )
                shape, dtype = argument_form(packing)
            if text and tensor.inputs_first and not (request and request.transpose):
                check_takes_inputs_first(text)
            if type_code(dtype.name) is None or dtype.name.startswith("float4"):
                raise AiefoldError(f"aiefold cannot store {dtype} in safetensors")
        number = _LAYER.search(each.matched)
        entry = ModelEntry(
            source=each.source,
            shape=tensor.shape,
            dtype=tensor.dtype,
            layer=int(number[0]) if number else None,
            layout=spelled_out(text) if text else None,
            design=design,
            rotary=tensor.rotary,
            inputs_first=tensor.inputs_first,
        )
        # Two rules for one name ask for two arrays. Only a tie shares its bytes.
        twin = first.setdefault((each.source, (entry.layout, design)), each)
        entry = replace(entry, same_as=twin.name if twin.matched != each.matched else None)
        planned.append(Planned(each.name, tensor, each.rule, entry, shape, dtype))
    return planned


def write_model(
    output: Path, planned: Sequence[Planned], designs: Mapping[str, str], progress: Callable[[int, int], None] | None
) -> None:
    """`designs` has each packed design's text by its file's name."""
    # safetensors allows no gaps, so a tensor of an odd size goes last, where it misaligns no other.
    stored = sorted(
        (each for each in planned if not each.entry.same_as), key=lambda each: -gcd(each.size_bytes, ALIGNMENT_BYTES)
    )
    header = header_of(
        metadata_of({each.name: each.entry for each in planned}),
        {each.name: (each.shape, each.dtype) for each in stored},
    )
    if len(header) > MAX_HEADER_BYTES:
        raise AiefoldError(f"the header would be over safetensors' limit of {MAX_HEADER_BYTES:,} bytes; pack in parts")
    starts = list(accumulate((each.size_bytes for each in stored), initial=len(header)))
    with _replacing(output, designs) as stream, ThreadPoolExecutor(default_threads()) as pool:
        try:
            handle, turn = stream.fileno(), threading.Lock()
            if stat.S_ISREG(os.fstat(handle).st_mode):
                # A full disk shows at once, and writing takes a third less time.
                os.posix_fallocate(handle, 0, starts[-1])
            _write(handle, turn, 0, 0, np.frombuffer(header, np.uint8))
            for each, start in zip(stored, starts, strict=False):
                _write_tensor(each, partial(_write, handle, turn, start), pool)
                if progress:
                    progress(start + each.size_bytes - starts[0], starts[-1] - starts[0])
        finally:
            pool.shutdown(cancel_futures=True)


def _write_tensor(each: Planned, write: Callable[[int, Bytes], None], pool: ThreadPoolExecutor) -> None:
    if each.rule.design and each.entry.design:
        part = Selected(each.entry.source, each.tensor.load, each.rule.design)
        argument = f"%{part.request.argument} of {part.request.source}"
        plain, order, *_ = assembled([part], each.entry.design.packing, argument, measures=False)
        gather_in_bands(plain, order, write, pool)
        return
    weight = each.tensor.load()
    with about(each.entry.source):
        pack_in_bands(parse_layout(each.rule.how), weight, each.size_bytes, write, pool)


def _write(handle: int, turn: threading.Lock, start: int, offset: int, data: Bytes) -> None:
    # The kernel lets one thread write a file at a time, and has the others spin.
    with turn:
        while data.size:
            count = os.pwrite(handle, data.data, start + offset)
            data, offset = data[count:], offset + count


def check_replaceable(output: Path) -> None:
    """A packed model has a checkpoint's file names, and must not take the place of one, or of an unread shard."""
    path = output if output.suffix.lower() in FILE_SUFFIXES else output / SINGLE_FILE
    files.check_not_input(path)
    is_checkpoint = path.name == SINGLE_FILE and os.path.lexists(path.with_name(INDEX_FILE))
    with suppress(AiefoldError):  # What is absent or damaged is no model to lose.
        # In a context of its own, the file does not count as an input.
        is_checkpoint |= MODEL_VERSION_KEY not in SafetensorsFile(Context().run(LocalFile, path)).metadata
    if is_checkpoint:
        raise UsageError(
            "the output would replace a checkpoint that aiefold did not pack; write it elsewhere", Position(str(path))
        )


@contextmanager
def _replacing(output: Path, designs: Mapping[str, str]) -> Iterator[BinaryIO]:
    if output.suffix.lower() in FILE_SUFFIXES:
        if designs:
            raise UsageError("a packed design goes beside its weights, so give -o a folder")
        with files.replacing(output) as stream:
            yield stream
        return
    if output.suffix.lower() in (".bin", ".gguf", ".npy", ".npz", ".onnx") and not output.is_dir():
        raise UsageError(
            f"a model is written as {' or '.join(FILE_SUFFIXES)}, or into a folder; not as {output.suffix}"
        )
    with replacing_together(output, [SINGLE_FILE, *designs], syncs=False) as (stream, *others):
        for other, text in zip(others, designs.values(), strict=True):
            other.write(text.encode())
        yield stream

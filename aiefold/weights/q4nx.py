"""FastFlowLM's model.q4nx: a safetensors file whose quantized weights are blocks, mostly without their shapes."""

from functools import cached_property, partial

import numpy as np

from aiefold.weights.block_scales import grid_of
from aiefold.weights.elements import Shape, can_hold_codes
from aiefold.weights.json_objects import member, read_config
from aiefold.weights.model_sizes import ModelSizes, read_sizes
from aiefold.weights.q4nx_blocks import (
    BLOCK_BYTES,
    GROUP,
    INPUTS,
    OUTPUTS,
    UnknownFormulaError,
    interpreted,
    is_eight_bit,
    split_blocks,
)
from aiefold.weights.quantized import QuantizedTensor
from aiefold.weights.safetensors import SafetensorsFile
from aiefold.weights.source import Describe, Hints
from aiefold.weights.storage import Folder, refusal
from aiefold.weights.tensor import Tensor, UnavailableTensorError, plain_tensor, unsupported_quantization

# Older bundles have this type, with the weight's own shape and zero points. Later ones have I8.
_OWN_TYPE = "Q4NX"
_BLOCK = (OUTPUTS, INPUTS)
# For some families the converter pads the intermediate size to this.
_WIDE_PADDING = 512
_OTHER_BLOCKS = {2560: "gpt-oss's", 4736: "Q4_K", 8704: "8-bit"}
# Their layers differ from the sizes at the top of config.json.
_UNEVEN_MODELS = ("gemma4", "qwen3_5")
_AS_WIDE_AS_THE_MODEL = ("model.norm.weight", "model.embed_tokens.weight")


def q4nx_describers(held: SafetensorsFile, folder: Folder, raw: bool) -> dict[str, Describe]:
    bundle = _Bundle(held, folder)
    return {name: partial(bundle.stored if raw else bundle.by_value, name) for name in held.entries}


class _Bundle:
    def __init__(self, held: SafetensorsFile, folder: Folder) -> None:
        self._held = held
        self._file = held.file
        self._folder = folder

    def stored(self, name: str, hints: Hints) -> Tensor:
        code, shape, start, end = self._held.entries[name]
        if code != _OWN_TYPE:
            return self._held.describe(name, hints)
        grid = grid_of(shape, _BLOCK) if len(shape) == 2 else (0, 0)
        if grid[0] * grid[1] * BLOCK_BYTES != end - start:
            raise refusal(self._file, f"{name!r} is Q4NX {list(shape)}, and no such blocks take {end - start:,} bytes")
        blocks = (*grid, BLOCK_BYTES)
        return plain_tensor(name, np.dtype("int8"), blocks, "the header", self._file, self._held.data_start, start)

    def by_value(self, name: str, hints: Hints) -> Tensor:
        stored, entry = self.stored(name, hints), self._held.entries[name]
        if len(stored.shape) < 2 or not can_hold_codes(stored.dtype):
            return stored
        self._check_blocks(stored, entry.start)
        if has_zero_points := entry.type_code == _OWN_TYPE:
            grid, shape, origin = stored.shape[:2], entry.shape, "the header"
        else:
            grid, shape, origin = self._shape(stored, hints.shape)

        def load() -> QuantizedTensor:
            codes, scales, offsets = split_blocks(stored.read().view(np.uint8).reshape(*grid, BLOCK_BYTES))
            rows, groups = grid_of(shape, (1, GROUP))
            if any(field[rows:].any() or field[:, shape[1] // GROUP :].any() for field in (scales, offsets)):
                raise refusal(self._file, f"{name!r} has values outside {list(shape)}, its shape from {origin}")
            fields = codes[:rows, : shape[1]], scales[:rows, :groups], offsets[:rows, :groups]
            codes, scales, offsets = map(np.ascontiguousarray, fields)
            try:
                return interpreted(codes, scales, offsets, has_zero_points)
            except UnknownFormulaError as reason:
                way_out = "`aiefold pack --layout q4nx:formula=...,shape=... --unpack` decodes it by a given formula"
                raise self._unsupported(name, f"its formula is not certain: {reason}; {way_out}") from None

        return Tensor(name, f"Q4NX 4-bit/{GROUP}", shape, origin, stored.spans, load, has_codes=True)

    def _check_blocks(self, stored: Tensor, start: int) -> None:
        size = stored.shape[-1]
        if stored.dtype not in ("int8", "uint8") or size != BLOCK_BYTES or len(stored.shape) > 3 or 0 in stored.shape:
            kind = _OTHER_BLOCKS.get(size, "unknown")
            raise self._unsupported(stored.name, f"aiefold cannot read {kind} blocks, {list(stored.shape)}")
        # The converter keeps the grid of all 8-bit tensors.
        if len(stored.shape) == 3 and is_eight_bit(self._file.read(start, BLOCK_BYTES)):
            raise self._unsupported(stored.name, "aiefold cannot read 8-bit blocks")

    def _shape(self, stored: Tensor, given: Shape | None) -> tuple[Shape, Shape, str]:
        """The grid of blocks, the shape without padding, and where that came from."""
        name, blocks = stored.name, stored.shape[:-1]
        # The hidden size is padded only to a whole block, so it fixes the grid.
        declared, axis = self._sizes.projection(name) or ((None, None), 1)
        sides, origin = list(declared), "config.json" if self._config else "the file's hidden size"
        if given is not None and len(given) == 2 and min(given) > 0 and (None in sides or self._is_uneven):
            sides[axis], sides[1 - axis], origin = sides[axis] or given[axis], given[1 - axis], "--shape"
        if hidden := sides[axis]:
            grid = [-(-hidden // _BLOCK[axis])] * 2
            grid[1 - axis], spare = divmod(stored.size_bytes // BLOCK_BYTES, grid[axis])
            fits = not spare and (len(blocks) == 1 or list(blocks) == grid)
        elif len(blocks) == 2:
            return blocks, (blocks[0] * OUTPUTS, blocks[1] * INPUTS), "the grid of blocks (with any padding)"
        else:
            cause = (
                "no config.json beside it has a hidden_size" if self._sizes.hidden is None else "its name is unknown"
            )
            message = f"{name!r} is {blocks[0]:,} of FastFlowLM's blocks, and {cause}; give its shape with --shape"
            raise UnavailableTensorError("shape unknown", message, self._file.name)
        other, step = sides[1 - axis], _BLOCK[1 - axis]
        padded = grid[1 - axis] * step
        if other is None or padded not in (other + -other % step, other + -other % _WIDE_PADDING):
            fits &= other is None or self._is_uneven
            other, origin = padded, f"{origin} (with any padding)"
        if not fits:
            stated = f"{sides} from {origin.partition(' (')[0]}".replace("None", "?")
            raise refusal(
                self._file, f"sources disagree on the shape of {name!r}: {stated}, but its blocks are {list(blocks)}"
            )
        return tuple(grid), (other, hidden) if axis else (hidden, other), origin

    @cached_property
    def _sizes(self) -> ModelSizes:
        """The file's own tensors are a second witness to the hidden size."""
        sizes = read_sizes(self._folder)
        for name in _AS_WIDE_AS_THE_MODEL:
            if (entry := self._held.entries.get(name)) and entry.type_code.startswith(("BF", "F")) and entry.shape:
                if sizes.hidden not in (None, width := entry.shape[-1]):
                    stated = f"{sizes.hidden} in config.json, {width} in {name!r}"
                    raise refusal(self._file, f"sources disagree on the hidden size: {stated}")
                return sizes._replace(hidden=width)
        return sizes

    @cached_property
    def _config(self) -> object:
        return (file := self._folder.find("config.json")) and read_config(file)

    @property
    def _is_uneven(self) -> bool:
        return str(member(self._config, "model_type")).startswith(_UNEVEN_MODELS)

    def _unsupported(self, name: str, reason: str) -> UnavailableTensorError:
        return unsupported_quantization(f"{name!r} is quantized (FastFlowLM's Q4NX), and {reason}", self._file.name)

"""Opens any tensor source, a packed model too. That one needs the layouts, which `weights` cannot import."""

from collections.abc import Sequence
from os import PathLike

from aiefold.weights import opening
from aiefold.weights.source import TensorSource

MODEL_VERSION_KEY = "aiefold.model_format"


def open_tensors(source: str | PathLike[str], *, sizes: Sequence[int] | None = None, raw: bool = False) -> TensorSource:
    """Opens a file, a model's folder or hf://owner/repo[@revision][/path], reading only headers.

    `sizes` are the model's declared sizes, for ONNX tensors whose shape only a length is left of.
    `raw` gives the arrays as they are stored, in place of quantized or packed tensors: codes come without their scales.
    """
    opened = opening.open_tensors(source, sizes=sizes, raw=raw)
    if MODEL_VERSION_KEY not in opened.metadata:
        return opened
    from aiefold.lower.packed.model_file import PackedModel  # Loads the native kernel.

    return PackedModel(opened if raw else opening.open_tensors(source, raw=True), raw)

"""aiefold makes the data movement of AMD Ryzen AI NPU designs legal, fast and provably right."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from aiefold.errors import AiefoldError, AiefoldWarning, UndecidedError, UsageError

if TYPE_CHECKING:
    from aiefold.analysis.verify.verdict import Verdict
    from aiefold.api.checking import check
    from aiefold.api.explaining import explain
    from aiefold.api.inspecting import info
    from aiefold.api.layouts import pack_layout, unpack_layout
    from aiefold.api.loading import load
    from aiefold.api.packing import pack
    from aiefold.api.pipelines import as_pass, optimize, run_pipeline
    from aiefold.api.streams import disassemble, emit, stream_as_mlir, verify
    from aiefold.lower.packed.requests import Weight
    from aiefold.model.findings import Finding, Report
    from aiefold.report.explanation import Explanation
    from aiefold.report.page.document import explanation_as_html
    from aiefold.runtime.npu.doctor import doctor
    from aiefold.runtime.npu.running import Npu
    from aiefold.runtime.runner import Runner
    from aiefold.runtime.simulator import Simulator
    from aiefold.runtime.token_picker import Picker
    from aiefold.weights.npy import save_array
    from aiefold.weights.opening import open_tensors, split_tensor_reference
    from aiefold.weights.quantized import QuantizedTensor
    from aiefold.weights.source import TensorSource
    from aiefold.weights.statistics import Comparison, Summary, compare_arrays, summarize_array
    from aiefold.weights.tensor import Span, Tensor, UnavailableTensorError

__all__ = [
    "AiefoldError",
    "AiefoldWarning",
    "Comparison",
    "Explanation",
    "Finding",
    "Npu",
    "Picker",
    "QuantizedTensor",
    "Report",
    "Runner",
    "Simulator",
    "Span",
    "Summary",
    "Tensor",
    "TensorSource",
    "UnavailableTensorError",
    "UndecidedError",
    "UsageError",
    "Verdict",
    "Weight",
    "as_pass",
    "check",
    "compare_arrays",
    "disassemble",
    "doctor",
    "emit",
    "explain",
    "explanation_as_html",
    "info",
    "load",
    "open_tensors",
    "optimize",
    "pack",
    "pack_layout",
    "run_pipeline",
    "save_array",
    "split_tensor_reference",
    "stream_as_mlir",
    "summarize_array",
    "unpack_layout",
    "verify",
]

# Imported on first use, so that each command starts with only what it needs.
_HOME = {
    "as_pass": "aiefold.api.pipelines",
    "pack_layout": "aiefold.api.layouts",
    "unpack_layout": "aiefold.api.layouts",
    "pack": "aiefold.api.packing",
    "Weight": "aiefold.lower.packed.requests",
    "optimize": "aiefold.api.pipelines",
    "run_pipeline": "aiefold.api.pipelines",
    "disassemble": "aiefold.api.streams",
    "emit": "aiefold.api.streams",
    "stream_as_mlir": "aiefold.api.streams",
    "verify": "aiefold.api.streams",
    "check": "aiefold.api.checking",
    "load": "aiefold.api.loading",
    "info": "aiefold.api.inspecting",
    "doctor": "aiefold.runtime.npu.doctor",
    "Npu": "aiefold.runtime.npu.running",
    "Runner": "aiefold.runtime.runner",
    "explain": "aiefold.api.explaining",
    "explanation_as_html": "aiefold.report.page.document",
    "Explanation": "aiefold.report.explanation",
    "Finding": "aiefold.model.findings",
    "Report": "aiefold.model.findings",
    "Picker": "aiefold.runtime.token_picker",
    "Simulator": "aiefold.runtime.simulator",
    "Verdict": "aiefold.analysis.verify.verdict",
    "save_array": "aiefold.weights.npy",
    "open_tensors": "aiefold.weights.opening",
    "split_tensor_reference": "aiefold.weights.opening",
    "QuantizedTensor": "aiefold.weights.quantized",
    "TensorSource": "aiefold.weights.source",
    "Comparison": "aiefold.weights.statistics",
    "Summary": "aiefold.weights.statistics",
    "compare_arrays": "aiefold.weights.statistics",
    "summarize_array": "aiefold.weights.statistics",
    "Span": "aiefold.weights.tensor",
    "Tensor": "aiefold.weights.tensor",
    "UnavailableTensorError": "aiefold.weights.tensor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'aiefold' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)

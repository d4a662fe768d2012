"""aiefold makes the data movement of AMD Ryzen AI NPU designs legal, fast and provably right."""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiefold.analysis.verify.verdict import Verdict as Verdict
    from aiefold.api.calibrating import calibrate as calibrate
    from aiefold.api.checking import check as check
    from aiefold.api.comparing import compare_models as compare_models
    from aiefold.api.comparing import compare_tensors as compare_tensors
    from aiefold.api.explaining import explain as explain
    from aiefold.api.inspecting import info as info
    from aiefold.api.iron.building import hook_iron as hook_iron
    from aiefold.api.iron.simulating import simulate_iron as simulate_iron
    from aiefold.api.layouts import pack_layout as pack_layout
    from aiefold.api.layouts import unpack_layout as unpack_layout
    from aiefold.api.loading import load as load
    from aiefold.api.packing import pack as pack
    from aiefold.api.pipelines import as_pass as as_pass
    from aiefold.api.pipelines import optimize as optimize
    from aiefold.api.pipelines import run_pipeline as run_pipeline
    from aiefold.api.streams import disassemble as disassemble
    from aiefold.api.streams import emit as emit
    from aiefold.api.streams import stream_as_mlir as stream_as_mlir
    from aiefold.api.streams import verify as verify
    from aiefold.api.tuning import tune as tune
    from aiefold.api.whole_models import pack_model as pack_model
    from aiefold.errors import AiefoldError as AiefoldError
    from aiefold.errors import AiefoldWarning as AiefoldWarning
    from aiefold.errors import UndecidedError as UndecidedError
    from aiefold.errors import UsageError as UsageError
    from aiefold.lower.packed.opening import open_tensors as open_tensors
    from aiefold.lower.packed.requests import Weight as Weight
    from aiefold.lower.packed.rules import Rule as Rule
    from aiefold.model.findings import Finding as Finding
    from aiefold.model.findings import Report as Report
    from aiefold.report.chrome_trace import explanation_as_trace as explanation_as_trace
    from aiefold.report.explanation import Explanation as Explanation
    from aiefold.report.page.document import explanation_as_html as explanation_as_html
    from aiefold.runtime.cpp.compiler import get_include as get_include
    from aiefold.runtime.cpp.kernels import CompiledKernel as CompiledKernel
    from aiefold.runtime.cpp.kernels import CompiledKernels as CompiledKernels
    from aiefold.runtime.cpp.kernels import compile_kernels as compile_kernels
    from aiefold.runtime.kernels.given import KernelFile as KernelFile
    from aiefold.runtime.npu.doctor import doctor as doctor
    from aiefold.runtime.npu.running import Npu as Npu
    from aiefold.runtime.runner import Runner as Runner
    from aiefold.runtime.simulator import Simulator as Simulator
    from aiefold.runtime.token_picker import Picker as Picker
    from aiefold.sim.timing.calibration import Calibration as Calibration
    from aiefold.sim.timing.profile import Profile as Profile
    from aiefold.sim.timing.profile import read_profile as read_profile
    from aiefold.weights.comparing.models import ModelComparison as ModelComparison
    from aiefold.weights.comparing.tensors import TensorComparison as TensorComparison
    from aiefold.weights.npy import save_array as save_array
    from aiefold.weights.opening import split_tensor_reference as split_tensor_reference
    from aiefold.weights.quantized import QuantizedTensor as QuantizedTensor
    from aiefold.weights.rotary import Rotary as Rotary
    from aiefold.weights.source import TensorSource as TensorSource
    from aiefold.weights.statistics import Comparison as Comparison
    from aiefold.weights.statistics import Summary as Summary
    from aiefold.weights.statistics import compare_arrays as compare_arrays
    from aiefold.weights.statistics import summarize_array as summarize_array
    from aiefold.weights.tensor import Span as Span
    from aiefold.weights.tensor import Tensor as Tensor
    from aiefold.weights.tensor import UnavailableTensorError as UnavailableTensorError
else:
    # The imports above are the one list of exports. Each runs on first use, so a command loads only what it needs.
    _HOME = {
        alias.asname: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname
    }
    __all__ = sorted(_HOME)

    def __getattr__(name: str) -> object:
        if name not in _HOME:
            raise AttributeError(f"module 'aiefold' has no attribute {name!r}")
        return getattr(import_module(_HOME[name]), name)

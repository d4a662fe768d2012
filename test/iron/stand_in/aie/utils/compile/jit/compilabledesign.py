"""As the real one does, this imports the cache and the compilers by name, and keys a build on its arguments alone."""

import hashlib
import inspect
from pathlib import Path

from aie.iron.kernel import ExternalFunction
from aie.utils import get_current_device
from aie.utils.compile import NPU_CACHE_HOME, compile_external_kernel, compile_mlir_module
from aie.utils.compile.utils import _cleanup_failed_compilation


class CompilableDesign:
    def __init__(self, mlir_generator, *, compile_kwargs=None):
        self.mlir_generator, self.compile_kwargs = mlir_generator, compile_kwargs or {}
        parameters = inspect.signature(mlir_generator).parameters
        self.compile_params = [name for name, each in parameters.items() if each.kind == each.KEYWORD_ONLY]
        self._tensors = [None] * (len(parameters) - len(self.compile_params))

    def specialize(self, **overrides):
        return CompilableDesign(self.mlir_generator, compile_kwargs=self.compile_kwargs | overrides)

    def generate_mlir(self):
        ExternalFunction._instances.clear()
        return self.mlir_generator(*self._tensors, **self.compile_kwargs)

    def compile(self, xclbin_path=None, inst_path=None):
        if xclbin_path:
            folder = Path(xclbin_path).with_suffix(".prj")
        else:
            folder = NPU_CACHE_HOME / hashlib.sha256(repr(self.compile_kwargs).encode()).hexdigest()[:24]
            xclbin_path, inst_path = folder / "final.xclbin", folder / "insts.bin"
            if xclbin_path.exists():
                return xclbin_path, inst_path
        folder.mkdir(parents=True, exist_ok=True)
        module, device = self.generate_mlir(), get_current_device()
        for func in list(ExternalFunction._instances):
            compile_external_kernel(func, folder, "aie2p" if device and device.name == "npu2" else "aie2")
        try:
            compile_mlir_module(mlir_module=module, insts_path=inst_path, xclbin_path=xclbin_path, work_dir=folder)
        except Exception:
            _cleanup_failed_compilation(folder)
            raise
        return xclbin_path, inst_path

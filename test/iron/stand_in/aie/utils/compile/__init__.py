import os
from pathlib import Path

from aie.utils.compile.utils import compile_cxx_core_function as compile_cxx_core_function
from aie.utils.compile.utils import compile_external_kernel as compile_external_kernel
from aie.utils.compile.utils import compile_mlir_module as compile_mlir_module

NPU_CACHE_HOME = Path(os.environ["NPU_CACHE_HOME"])

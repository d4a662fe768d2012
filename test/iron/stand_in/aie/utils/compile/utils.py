import shutil
import subprocess
from pathlib import Path


def compile_cxx_core_function(source_path, target_arch, output_path, include_dirs=None, compile_args=None, cwd=None):
    raise RuntimeError("Peano compiler not found")


def compile_external_kernel(func, kernel_dir, target_arch):
    raise RuntimeError("Peano compiler not found")


def compile_mlir_module(mlir_module, insts_path=None, xclbin_path=None, work_dir=None):
    (design := Path(work_dir, "aie.mlir")).write_text(str(mlir_module))
    subprocess.run(["aiecc", design, f"--npu-insts-name={insts_path}", f"--xclbin-name={xclbin_path}"], check=True)


def _cleanup_failed_compilation(cache_dir):
    shutil.rmtree(cache_dir)

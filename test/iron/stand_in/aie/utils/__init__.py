from aie.utils import hostruntime
from aie.utils.hostruntime import set_current_device as set_current_device
from aie.utils.hostruntime.tensor_class import CPUOnlyTensor

_DefaultNPURuntime = None
DEFAULT_TENSOR_CLASS = CPUOnlyTensor


def set_tensor_class(cls):
    global DEFAULT_TENSOR_CLASS
    DEFAULT_TENSOR_CLASS = cls


def tensor(*args, **kwargs):
    return DEFAULT_TENSOR_CLASS(*args, **kwargs)


def get_current_device():
    return hostruntime._CURRENT_DEVICE or (_DefaultNPURuntime and _DefaultNPURuntime.device())


def cleanup_npu_runtime():
    _DefaultNPURuntime.cleanup()


class NPUKernel:
    def __init__(self, xclbin_path=None, insts_path=None):
        self.xclbin_path, self.insts_path, self.kernel_name, self.trace_config = (
            xclbin_path,
            insts_path,
            "MLIR_AIE",
            None,
        )

    def __call__(self, *args):
        return _DefaultNPURuntime.load_and_run(self, list(args))

from aie.iron.kernel import ExternalFunction as ExternalFunction
from aie.utils import NPUKernel
from aie.utils import get_current_device as get_current_device
from aie.utils import set_current_device as set_current_device
from aie.utils import tensor as tensor
from aie.utils.compile.jit.compilabledesign import CompilableDesign

In = Out = object
CompileTime = list


class Program:
    """A test gives it a `module`, where the real one has workers."""

    def resolve_program(self, device_name="main"):
        if "module" not in vars(self):
            raise ValueError("Cannot change operation once it is set.")
        return vars(self).pop("module")


class CallableDesign:
    def __init__(self, mlir_generator, *, compile_kwargs=None):
        self.compilable = CompilableDesign(mlir_generator, compile_kwargs=compile_kwargs)

    def specialize(self, **overrides):
        return CallableDesign(self.compilable.mlir_generator, compile_kwargs=self.compilable.compile_kwargs | overrides)

    def compile(self, xclbin_path=None, inst_path=None):
        return self.compilable.compile(xclbin_path, inst_path)

    def __call__(self, *runtime_args, **runtime_kwargs):
        return NPUKernel(*self.specialize(**runtime_kwargs).compile())(*runtime_args)


def jit(mlir_generator):
    return CallableDesign(mlir_generator)

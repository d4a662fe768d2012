class KernelResult:
    def __init__(self, npu_time, trace_config=None):
        self.npu_time = npu_time


class HostRuntime:
    def load_and_run(self, npu_kernel, run_args):
        handle = self.load(npu_kernel)
        return handle, self.run(handle, run_args, trace_config=None)

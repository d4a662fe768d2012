"""A host runtime and tensors for IRON. Their base classes exist only once that is imported."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from aiefold.api.iron.seams import RUNTIME, seam
from aiefold.errors import AiefoldError, warn
from aiefold.runtime.simulator import Simulator
from aiefold.weights.elements import Bytes

if TYPE_CHECKING:
    from aiefold.api.iron.simulating import IronSimulation


def simulated_tensor() -> type:
    base: Any = seam("utils.hostruntime.tensor_class", "CPUOnlyTensor")

    class SimulatedTensor(base):  # type: ignore[misc]
        DEVICES = ["cpu", "npu"]  # noqa: RUF012
        DEFAULT_DEVICE = "npu"

        def __init__(self, shape_or_data: Any, dtype: Any = np.uint32, device: str = "npu") -> None:
            super().__init__(shape_or_data, dtype=dtype, device=device)

    return SimulatedTensor


def simulated_runtime(simulation: "IronSimulation") -> object:
    runtime: Any = seam(RUNTIME, "HostRuntime")
    result: Any = seam(RUNTIME, "KernelResult")
    device_named = seam("iron.device", "from_name")

    class SimulatedResult(result):  # type: ignore[misc]
        def is_success(self) -> bool:
            return True

    class SimulatedRuntime(runtime):  # type: ignore[misc]
        #: Scripts ask XRT's runtime for this.
        npu_str = simulation.device

        def device(self) -> Any:
            return device_named(simulation.device, n_cols=None)

        def load(self, npu_kernel: Any, **_: Any) -> Simulator:
            if npu_kernel.trace_config:
                warn(f"the simulator records no trace, so {npu_kernel.trace_config.trace_file} is empty")
            with simulation.citing():
                return simulation.runner_of(npu_kernel)

        def run(self, kernel_handle: Simulator, args: list[Any], trace_config: Any = None, *_: Any, **__: Any) -> Any:
            with simulation.citing():
                kernel_handle.launch_on(_memories(kernel_handle, [each for each in args if not callable(each)]))
            simulation.launches += 1
            return SimulatedResult(max(1, round(kernel_handle.seconds * 1e9)), trace_config)

        def cleanup(self) -> None:
            simulation.unload()

    return SimulatedRuntime()


def _memories(runner: Simulator, tensors: list[Any]) -> dict[int, Bytes]:
    """The tensors' own bytes, so that one may be given twice and what a launch does not write stays."""
    memories = {}
    for buffer in runner.buffers:
        if buffer.index >= len(tensors):
            if buffer.is_read or buffer.is_written:
                raise AiefoldError(f"the launch gives no tensor for {buffer}")
            continue
        tensor = tensors[buffer.index]
        if not isinstance(getattr(tensor, "data", None), np.ndarray):
            raise AiefoldError(f"{buffer} takes one of IRON's tensors, and not {type(tensor).__name__}")
        memory = tensor.to("npu").data.reshape(-1).view(np.uint8)
        if len(memory) < buffer.least_bytes:
            raise AiefoldError(
                f"the design uses {buffer.least_bytes:,} bytes of {buffer}, whose tensor has {len(memory):,}"
            )
        memories[buffer.index] = memory[: buffer.size_bytes]
    for first, second in combinations((runner.buffers[index] for index in memories), 2):
        if (first.is_written or second.is_written) and np.may_share_memory(
            memories[first.index], memories[second.index]
        ):
            warn(f"{first} and {second} share memory; a race between their transfers would not be found")
    return memories

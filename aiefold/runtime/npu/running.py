"""A compiled design, resident on the NPU."""

import math
import weakref
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from aiefold.access.registers import WORD_BYTES
from aiefold.errors import AiefoldError, Diagnostic, Position, UsageError
from aiefold.model.machine import Machine
from aiefold.runtime.inputs import HostBuffer
from aiefold.runtime.npu import matching, preflight, readiness, xrt
from aiefold.runtime.npu.buffers import buffers_of
from aiefold.runtime.npu.launch import Launch
from aiefold.runtime.packed_weights import packed_weights
from aiefold.runtime.runner import Runner
from aiefold.sim.host import Watcher, simulate
from aiefold.weights.elements import Bytes

#: The driver's own watchdog ends a hang after about four seconds.
DEFAULT_TIMEOUT_SECONDS = 10.0
_LONGEST_TIMEOUT_SECONDS = 86_400


class Npu(Runner):
    """A `Runner` on the device. Its context, its buffers and the array's state stay from one call to the next."""

    def __init__(
        self,
        launch: Launch,
        machine: Machine | None,
        *,
        types: Mapping[str | int, str],
        timeout: float | None,
        cast: bool,
        weights: Path | None,
        layer: int | None,
    ) -> None:
        self._timeout_seconds = DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout
        if not 0 < self._timeout_seconds <= _LONGEST_TIMEOUT_SECONDS:
            raise UsageError(f"the timeout is {timeout}; it must be above 0, and at most {_LONGEST_TIMEOUT_SECONDS} s")
        if machine is None and (weights, layer) != (None, None):
            raise UsageError("packed weights need their design: give the folder that `aiefold pack` wrote to --design")
        preflight.refuse(preflight.obstacles(launch))
        if machine:
            preflight.refuse(matching.differences(launch, machine))
        packed = packed_weights(machine, weights, layer) if machine else {}
        buffers = buffers_of(launch, machine, types)
        self._machine, numbers = machine, {each.number for each in buffers}
        device = xrt.XrtDevice()
        preflight.refuse(_misfits(launch, device))
        self.device = device.name
        self._kernel = xrt.LoadedKernel(device, launch)
        self._release = weakref.finalize(self, self._kernel.close)
        try:
            # Buffers go by position, so one stands in for each scalar of the design.
            for number in set(range(max(numbers, default=0))) - numbers:
                self._kernel.allocate(number, WORD_BYTES)
            super().__init__(buffers, packed, cast=cast)
        except BaseException:
            self._release()
            raise

    def close(self) -> None:
        with self._lock:
            super().close()
            self._release()

    def _check_usable(self) -> None:
        super()._check_usable()
        if self._kernel.is_lost:
            raise AiefoldError(
                "an earlier run failed, and left the array in an unknown state; call reset(), or load the design again"
            )

    def _reset(self) -> None:
        self._kernel.reset()

    def _allocate(self, buffer: HostBuffer) -> Bytes:
        size_bytes = max(buffer.size_bytes, buffer.least_bytes, WORD_BYTES)
        memory = self._kernel.allocate(buffer.number, size_bytes)
        memory.fill(0)
        return memory

    def _execute(self, memories: Mapping[int, Bytes], changed: Collection[int], watcher: Watcher | None) -> float:
        # Outputs too: a line that is still dirty in the cache would later overwrite the result.
        for index in changed:
            self._kernel.to_device(self.buffers[index].number)
        state, seconds = self._kernel.run(math.ceil(self._timeout_seconds * 1000))
        if state == xrt.TIMEOUT:
            message = (
                f"the NPU did not finish: it timed out after {seconds:.3g} s, with {self._timeout_seconds:g} s allowed"
            )
            raise AiefoldError(message, None, tuple(self._causes_of_hang(seconds, watcher)))
        if state != xrt.COMPLETED:
            note = Diagnostic("`dmesg` has the driver's side", None, "note")
            raise AiefoldError(f"the run ended in the state {state}, so its outputs are not valid", None, (note,))
        for buffer in self.buffers:
            if buffer.is_written:
                self._kernel.from_device(buffer.number)
        return seconds

    def _causes_of_hang(self, seconds: float, watcher: Watcher | None) -> Iterator[Diagnostic]:
        if seconds < self._timeout_seconds:
            message = f"the driver's watchdog ended it, so --timeout does not help; {readiness.WATCHDOG} sets that"
            yield Diagnostic(message, None, "note")
        if self._kernel.has_run_before:
            message = (
                "an earlier run has left its state in the array: a core that has ended starts again only after reset()"
            )
            yield Diagnostic(message, None, "note")
        if self._machine is None:
            yield Diagnostic("give --design to have the design checked for the cause", None, "note")
            return
        findings = simulate(self._machine, watcher=watcher).findings
        for finding in findings:
            yield from finding.diagnostics
        if not findings:
            message = "`check` finds no fault in the design, so look for a kernel that never returns or is too slow"
            yield Diagnostic(message, self._machine.locate(None), "note")


def _misfits(launch: Launch, device: xrt.XrtDevice) -> Iterator[Diagnostic]:
    generation, wanted = device.generation, "npu2" if launch.sequence.device.is_aie2p else "npu1"
    remedy = f"compile the design for {generation.name}"
    if wanted != generation.name:
        message = f"this stream is for {wanted}, and {device.name} is an {generation.name}; {remedy}"
        yield Diagnostic(message, Position(launch.sequence.name))
    elif (columns := launch.container.columns or 0) > generation.columns:
        message = f"it is {columns} columns wide, and {device.name} has {generation.columns}; {remedy}"
        yield Diagnostic(message, Position(launch.container.file))

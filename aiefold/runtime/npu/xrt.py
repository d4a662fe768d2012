"""Every call to pyxrt."""

import atexit
import ctypes
import re
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, Diagnostic
from aiefold.runtime.npu import readiness
from aiefold.runtime.npu.launch import Launch
from aiefold.weights.elements import Bytes

COMPLETED, TIMEOUT = "COMPLETED", "TIMEOUT"

#: What pybind11 makes of XRT's exceptions.
_XRT_ERRORS = (RuntimeError, ValueError, IndexError, MemoryError)
_STREAM_OPCODE, _STREAM_ARGUMENT = 3, 1
_ENDED = (COMPLETED, TIMEOUT, "ERROR", "ABORT", "NORESPONSE", "SKERROR", "SKCRASHED")
#: Opening the device can fail for a moment after another program has let go of it.
_PAUSES_SECONDS = (0.1, 0.4)
_MEMLOCK_REMEDY = "the NPU's buffers are locked memory, and `aiefold doctor` checks its limit"


class Generation(NamedTuple):
    name: str
    #: Whole words of the device's name: npu10 and npu11 are other hardware.
    names: str
    columns: int
    contexts: int


_GENERATIONS = (
    Generation("npu1", r"\b(npu1|Phoenix)\b", 5, 6),
    Generation("npu2", r"\b(npu[456]|Strix|Krackan|Gorgon)\b", 8, 16),
)


class XrtDevice:
    def __init__(self) -> None:
        try:
            self.pyxrt = import_module("pyxrt")
        except ImportError as error:
            check = readiness.missing_pyxrt(error)
            raise _refusal(f"the NPU cannot be used, because {check.found}", check.remedy) from None
        if not hasattr(self.pyxrt, "hw_context"):
            raise _refusal(f"{self.pyxrt!r} is too old for the NPU, or is not XRT's", readiness.INSTALL)
        self.handle = self._open()
        with _translated("ask the NPU for its name", "run `aiefold doctor`"):
            self.name = str(self.handle.get_info(self.pyxrt.xrt_info_device.name))
        generation = next((each for each in _GENERATIONS if re.search(each.names, self.name)), None)
        if generation is None:
            raise _refusal(f"XRT's first device is {self.name!r}", "aiefold runs designs on npu1 and npu2 only")
        self.generation = generation

    def _open(self) -> Any:
        for pause in _PAUSES_SECONDS:
            with suppress(*_XRT_ERRORS):
                return self.pyxrt.device(0)
            time.sleep(pause)
        causes = [f"{each.found}: {each.remedy}" for each in readiness.check_system() if each.status == "failed"]
        with _translated("open the NPU", *(causes or ["it may be busy or resetting: stop other programs that use it"])):
            return self.pyxrt.device(0)


class _Context:
    """The NPU has few, so all who load one file share one."""

    def __init__(self, device: XrtDevice, launch: Launch) -> None:
        pyxrt, path = device.pyxrt, launch.container.file
        busy = (
            f"the NPU may be busy: all programs together get {device.generation.contexts} contexts, so close a loaded "
            "design or stop another program; `xrt-smi examine -r aie-partitions` lists them"
        )
        self.is_lost = False
        self.completed_runs = 0
        with _translated(f"load {path}", "build it again, or update XRT"):
            if launch.instructions is None:
                self._file = source = pyxrt.elf(path)
            else:
                self._file = pyxrt.xclbin(path)
                device.handle.register_xclbin(self._file)
                source = self._file.get_uuid()
        with _translated(f"get a context for {path}", busy):
            self.handle = pyxrt.hw_context(device.handle, source)


class _Mapping:
    """As the base of an array, this keeps the buffer alive, which its map does not."""

    def __init__(self, buffer: Any) -> None:
        self._buffer, self._view = buffer, np.frombuffer(buffer.map(), np.uint8)
        self.__array_interface__ = self._view.__array_interface__


_contexts: weakref.WeakValueDictionary[bytes, _Context] = weakref.WeakValueDictionary()
#: Each run from before its start until its end, with all that it uses. A wait that runs out cancels nothing, and XRT
#: aborts the process if a run is freed before it has ended.
_unfinished: dict[Any, tuple[Any, ...]] = {}


def _release_ended() -> None:
    for run in filter(_has_ended, list(_unfinished)):
        _unfinished.pop(run, None)


@atexit.register
def _leave_unfinished() -> None:
    """One reference too many keeps Python from freeing them as it exits. The driver then ends them."""
    _release_ended()
    if _unfinished:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(_unfinished))


class LoadedKernel:
    """One kernel on the device, with its instructions and buffers."""

    def __init__(self, device: XrtDevice, launch: Launch) -> None:
        self._device, self._pyxrt, self._launch = device, device.pyxrt, launch
        self._buffers: dict[int, Any] = {}
        self._stream = self._kernel = None
        self._context: _Context | None = None
        self._open(_contexts.get(launch.digest))
        if isinstance(launch.instructions, bytes):
            self._stream = self._new(len(launch.instructions), self._pyxrt.bo.cacheable, _STREAM_ARGUMENT)
            with _translated("hand over the instructions"):
                self._stream.write(launch.instructions, 0)
            self._sync(self._stream, "TO")

    def reset(self) -> None:
        """A new context loads the PDI anew. The old one goes first, as the NPU has few."""
        self._kernel = self._context = None
        self._open(None)

    def _open(self, context: _Context | None) -> None:
        launch = self._launch
        _release_ended()
        with _newer_xrt_for(launch):
            if context is None or context.is_lost:
                context = _contexts[launch.digest] = _Context(self._device, launch)
            with _translated(f"open the kernel {launch.kernel.name}", "build the design again, or update XRT"):
                self._kernel = self._open_kernel(context.handle)
            self._context = context

    def _open_kernel(self, context: Any) -> Any:
        pyxrt, name, instructions = self._pyxrt, self._launch.kernel.name, self._launch.instructions
        if isinstance(instructions, bytes):
            return pyxrt.kernel(context, name)
        if instructions is None:
            return pyxrt.ext.kernel(context, name)
        return pyxrt.ext.kernel(context, pyxrt.module(pyxrt.elf(instructions)), name)

    @property
    def is_lost(self) -> bool:
        """After a run that failed, nobody knows what state the array is in."""
        return self._context is None or self._context.is_lost

    @property
    def has_run_before(self) -> bool:
        """Whether any run, of this kernel or of one that shares its context, has left its state in the array."""
        return self._context is not None and self._context.completed_runs > 0

    def allocate(self, number: int, size_bytes: int) -> Bytes:
        self._buffers[number] = self._new(size_bytes, self._pyxrt.bo.host_only, self._launch.first_buffer + number)
        with _translated(f"map a buffer of {size_bytes:,} bytes", _MEMLOCK_REMEDY):
            return np.asarray(_Mapping(self._buffers[number]))

    def to_device(self, number: int) -> None:
        self._sync(self._buffers[number], "TO")

    def from_device(self, number: int) -> None:
        self._sync(self._buffers[number], "FROM")

    def run(self, timeout_ms: int) -> tuple[str, float]:
        """The state in which it ended, such as COMPLETED, and the seconds since its start."""
        assert self._context is not None
        state = ""
        try:
            with _translated("run the design", "load it again; `dmesg` has the driver's side"):
                run = self._prepared_run()
                start = time.perf_counter()
                self._start(run)
                state = _name_of(run.wait(timeout_ms))
                return state, time.perf_counter() - start
        finally:
            self._context.is_lost |= state != COMPLETED
            self._context.completed_runs += state == COMPLETED
            _release_ended()

    def close(self) -> None:
        _release_ended()
        # XRT has no close. It frees each object with its last reference, which must go in this order.
        self._buffers.clear()
        self._stream = None
        self._kernel = None
        self._context = None

    def _prepared_run(self) -> Any:
        """Calling the kernel would do the same, but it hides the errors of setting an argument."""
        arguments = [self._buffers[number] for number in range(len(self._buffers))]
        if isinstance(instructions := self._launch.instructions, bytes):
            arguments[:0] = _STREAM_OPCODE, self._stream, len(instructions)
        elif instructions is not None:
            arguments[:0] = _STREAM_OPCODE, 0, 0
        run = self._pyxrt.run(self._kernel)
        for index, argument in enumerate(arguments):
            run.set_arg(index, argument)
        return run

    def _start(self, run: Any) -> None:
        # Held first, as Ctrl-C may come at any moment.
        _unfinished[run] = (*self._buffers.values(), self._stream, self._kernel, self._context)
        try:
            run.start()
        except _XRT_ERRORS:
            del _unfinished[run]
            raise

    def _new(self, size_bytes: int, flags: Any, argument: int) -> Any:
        assert self._kernel is not None
        with _translated(f"allocate a buffer of {size_bytes:,} bytes", _MEMLOCK_REMEDY):
            # Only an xclbin has memory groups to ask for. The host's is 0.
            group = 0 if self._launch.instructions is None else self._kernel.group_id(argument)
            return self._pyxrt.bo(self._device.handle, size_bytes, flags, group)

    def _sync(self, buffer: Any, way: str) -> None:
        with _translated(f"sync a buffer {way.lower()} the NPU"):
            buffer.sync(getattr(self._pyxrt.xclBOSyncDirection, f"XCL_BO_SYNC_BO_{way}_DEVICE"))


def _name_of(state: Any) -> str:
    return str(state.name).removeprefix("ERT_CMD_STATE_")


def _has_ended(run: Any) -> bool:
    with suppress(*_XRT_ERRORS):
        return _name_of(run.state()) in _ENDED
    return False


def _refusal(message: str, *remedies: str) -> AiefoldError:
    return AiefoldError(message, None, tuple(Diagnostic(each, None, "note") for each in remedies))


@contextmanager
def _translated(doing: str, *remedies: str) -> Iterator[None]:
    try:
        yield
    except _XRT_ERRORS as error:
        raise _refusal(f"XRT cannot {doing}: {error}", *remedies) from None


@contextmanager
def _newer_xrt_for(launch: Launch) -> Iterator[None]:
    """An older pyxrt lacks a class or a constructor of the ELF flows."""
    try:
        yield
    except (AttributeError, TypeError):
        if isinstance(launch.instructions, bytes):
            raise
        raise _refusal(
            "this XRT is too old to run ELFs", f"update it ({readiness.XRT_VERSIONS}), or run an xclbin with insts.bin"
        ) from None

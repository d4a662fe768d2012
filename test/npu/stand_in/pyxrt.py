"""A strict stand-in for pyxrt. Its signatures and rules are those of XRT's pyxrt.cpp and xrt_kernel.cpp.

What XRT refuses, or crashes on, raises MisuseError here. A run plays the submitted stream on the dataflow engine,
against the design whose text the tests put into their xclbins and ELFs. Tests steer it through `npu`.
"""

import os
import struct
import weakref
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

from aiefold.api.checking import machine_of
from aiefold.errors import Position
from aiefold.lower.stream.container import read_stream
from aiefold.model.replay import replay_with_ids
from aiefold.runtime.kernels import choose_models
from aiefold.runtime.kernels.matmul_builds import MatmulBuild
from aiefold.sim.host import simulate

DESIGN_SECTION = 15  # USER_METADATA
_HOST_BANK, _SRAM_BANK = 0, 1

_STATES = "NEW QUEUED RUNNING COMPLETED ERROR ABORT SUBMITTED TIMEOUT NORESPONSE SKERROR SKCRASHED"
ert_cmd_state = Enum("ert_cmd_state", [f"ERT_CMD_STATE_{name}" for name in _STATES.split()])
xclBOSyncDirection = Enum("xclBOSyncDirection", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
xrt_info_device = Enum("xrt_info_device", "bdf name")
_Flags = Enum("flags", "normal cacheable device_only host_only p2p svm")


class MisuseError(BaseException):
    """No `except` of the back end's can swallow it."""


def _require(condition, rule):
    if not condition:
        raise MisuseError(rule)


@dataclass
class Npu:
    name: str = "NPU Strix"
    context_limit: int = 16
    locked_limit_bytes: float = float("inf")
    #: How many more times opening the device fails.
    failing_opens: int = 0
    #: The state in which the next run ends, in the place of running. With "HUNG" it never ends, with
    #: "REJECTED" it never starts, and with "INTERRUPTED" Ctrl-C ends the wait.
    next_state: str | None = None
    #: The sync with this number does nothing.
    dropped_sync: int | None = None
    syncs: list = field(default_factory=list)
    runs: int = 0
    #: The kind of each object, as Python lets go of it.
    freed: list = field(default_factory=list)
    contexts: weakref.WeakSet = field(default_factory=weakref.WeakSet)
    buffers: weakref.WeakSet = field(default_factory=weakref.WeakSet)
    #: For each run that has not ended: its state, and weak references to what it uses.
    pending: list = field(default_factory=list)


npu = Npu()


class _Logged:
    def __del__(self):
        if npu:
            npu.freed.append(getattr(self, "kind", type(self).__name__))


class device:
    def __init__(self, index, /):
        _require(index == 0, "there is one device")
        if npu.failing_opens:
            npu.failing_opens -= 1
            raise RuntimeError("Open /dev/accel/accel0 failed (err=-16): Device or resource busy")
        self.registered = {}

    def register_xclbin(self, file, /):
        self.registered[file.get_uuid()] = file
        return file.get_uuid()

    def get_info(self, key, /):
        return {xrt_info_device.name: npu.name, xrt_info_device.bdf: "0000:c5:00.1"}[key]


class xclbin:
    def __init__(self, path, /):
        _require(type(path) is str, "the path is a str")
        data = Path(path).read_bytes()
        rows = [struct.unpack_from("<I20xQQ", data, 456 + 40 * n) for n in range(data[448])]
        sections = {kind: data[at : at + size] for kind, at, size in rows}
        self._uuid, self.design = data[416:432], sections.get(DESIGN_SECTION)
        kernels = ElementTree.fromstring(sections[2]).iter("kernel")
        self.kernels = {each.get("name"): len(each.findall("arg")) for each in kernels}

    def get_uuid(self):
        return self._uuid


class elf:
    def __init__(self, path, /):
        _require(type(path) is str, "the path is a str")
        data = Path(path).read_bytes()
        table, count, names = struct.unpack_from("<I12xHH", data, 32)
        rows = [struct.unpack_from("<I12xII", data, table + 40 * n) for n in range(count)]
        sections = {data[rows[names][1] + name :].split(b"\0")[0]: data[at : at + size] for name, at, size in rows}
        self.is_full, self.design = b".note.xrt.configuration" in sections, sections.get(b".design")
        self.stream = sections[b".ctrltext.0" if self.is_full else b".ctrltext"]
        self.kernels = {"main:sequence": sections[b".strtab"].count(b"Pc")} if self.is_full else {}


class module:
    def __init__(self, file, /):
        _require(isinstance(file, elf) and not file.is_full, "a module holds an instruction ELF")
        self.stream = file.stream


class _Slot:
    """XRT counts references, so a context lives while a kernel or a run has it."""


class hw_context(_Logged):
    def __init__(self, owner, source, /):
        if isinstance(source, elf):
            _require(source.is_full, "only a full ELF makes a context")
        else:
            _require(source in owner.registered, "the xclbin is not registered")
        if len(npu.contexts) >= npu.context_limit:
            raise RuntimeError("DRM_IOCTL_AMDXDNA_CREATE_HWCTX IOCTL failed (err=-22): Invalid argument")
        self.file, self.slot = owner.registered.get(source, source), _Slot()
        npu.contexts.add(self.slot)


class kernel(_Logged):
    kind = "kernel"

    def __init__(self, context, name, /):
        _require(isinstance(context.file, xclbin), "this constructor is for xclbins")
        self._open(context, name, None)

    def _open(self, context, name, stream):
        if name not in context.file.kernels:
            raise RuntimeError(f"No such kernel '{name}'")
        self.file, self.slot, self.stream, self.count = context.file, context.slot, stream, context.file.kernels[name]
        self.first_buffer = 3 if isinstance(self.file, xclbin) else 0

    def group_id(self, index, /):
        _require(self.first_buffer and index in (1, *range(3, self.count)), "this argument has no memory group")
        return _SRAM_BANK if index == 1 else _HOST_BANK


class _ExtendedKernel(kernel):
    def __init__(self, context, /, *rest):
        *modules, name = rest
        _require(len(modules) == isinstance(context.file, xclbin), "an xclbin needs a module, and a full ELF none")
        self._open(context, name, (*modules, context.file)[0].stream)


ext = SimpleNamespace(kernel=_ExtendedKernel)


class bo(_Logged):
    """The host sees its cache, and the NPU the memory. Only a sync makes them agree."""

    flags, cacheable, host_only = _Flags, _Flags.cacheable, _Flags.host_only

    def __init__(self, owner, size, flags, group, /):
        _require(isinstance(owner, device) and type(size) is int and size > 0, "a buffer has a device and a size")
        _require((flags, group) in ((bo.cacheable, _SRAM_BANK), (bo.host_only, _HOST_BANK)), "wrong flags or group")
        self.kind = "instructions" if flags is bo.cacheable else "buffer"
        if size + sum(each.size() for each in npu.buffers) > npu.locked_limit_bytes:
            raise RuntimeError("mmap failed (err=-11): Resource temporarily unavailable")
        self.cache, self.clean, self.memory = (np.full(size, junk, np.uint8) for junk in (0xA5, 0xA5, 0x5A))
        npu.buffers.add(self)

    def __del__(self):
        super().__del__()
        getattr(self, "cache", np.zeros(0)).fill(0xDD)  # A map outlives its buffer as garbage.

    def size(self):
        return len(self.cache)

    def map(self):
        return memoryview(self.cache)

    def write(self, data, offset, /):
        _require(memoryview(data).c_contiguous, "write ignores strides")
        data = np.frombuffer(data, np.uint8)
        _require(offset + len(data) <= self.size(), "the write is past the end")
        self.cache[offset : offset + len(data)] = data

    def sync(self, direction, /):
        _require(isinstance(direction, xclBOSyncDirection), "a sync has a direction")
        npu.syncs.append((self.kind, self.size(), direction.name.split("_")[4]))
        if len(npu.syncs) - 1 != npu.dropped_sync:
            if direction is xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE:
                self.memory[:] = self.cache
            self.cache[:] = self.clean[:] = self.memory

    def evict(self):
        """A line that is dirty may be written back at any time, and so at the worst."""
        np.copyto(self.memory, self.cache, where=self.cache != self.clean)


class run(_Logged):
    def __init__(self, owner, /):
        self._file, self._slot, self._stream = owner.file, owner.slot, owner.stream
        self._count, self._first_buffer = owner.count, owner.first_buffer
        # XRT keeps a buffer's address, not the buffer.
        self._arguments = {}
        self._status = SimpleNamespace(state="NEW", uses=[])

    def __del__(self, write=os.write):
        if self._status.state in ("SUBMITTED", "HUNG"):
            write(2, b"xrt::run destructed while command is still in progress\n")  # And then XRT aborts.
        super().__del__()

    def set_arg(self, index, value, /):
        _require(index < self._count, "more arguments than the kernel has crash the process")
        if index < self._first_buffer and (index != 1 or self._stream):
            _require(type(value) is int and -(2**31) <= value < 2**31, "a scalar is a C int")
            self._arguments[index] = lambda: value
        else:
            _require(isinstance(value, bo), "a buffer is a bo")
            _require((value.kind == "buffer") == (index >= self._first_buffer), "the buffer has the wrong flags")
            self._arguments[index] = weakref.ref(value)

    def start(self):
        _require(self._status.state not in ("SUBMITTED", "HUNG"), "the run has not ended")
        _require(not self._first_buffer or self._arguments[0]() == 3, "the opcode of a stream is 3")
        if npu.next_state == "REJECTED":
            npu.next_state = None
            raise RuntimeError("DRM_IOCTL_AMDXDNA_EXEC_CMD IOCTL failed (err=-2): No such file or directory")
        self._status.state, self._status.uses = "SUBMITTED", list(self._arguments.values())

    def state(self):
        return ert_cmd_state[f"ERT_CMD_STATE_{self._status.state.replace('HUNG', 'SUBMITTED')}"]

    def wait(self, timeout_ms=0, /):
        _require(type(timeout_ms) is int and 0 < timeout_ms < 2**32, "without a timeout a hang blocks for ever")
        _require(self._status.state == "SUBMITTED", "the run has not started")
        npu.runs += 1
        if npu.next_state == "INTERRUPTED":
            raise KeyboardInterrupt
        self._status.state, npu.next_state = npu.next_state or self._execute(), None
        if self._status.state == "HUNG":
            npu.pending.append(self._status)
            return ert_cmd_state.ERT_CMD_STATE_TIMEOUT
        return self.state()

    def _execute(self):
        arguments = {index: value() for index, value in self._arguments.items()}
        _require(None not in arguments.values(), "a buffer was freed before the run")
        stream = self._stream
        if stream is None:
            stream = arguments[1].memory.tobytes()
            _require(arguments[2] in (len(stream), len(stream) // 4), "the count is the stream's, in bytes or words")
            if stream[:2] != b"\0\1":
                return "ERROR"
        steps = replay_with_ids(read_stream(stream, "stream", "elf" if self._stream else "xclbin"), {})
        buffers = {index - self._first_buffer: each for index, each in arguments.items() if index >= self._first_buffer}
        _require(sorted(buffers) == list(range(len(buffers))), "a buffer is skipped")
        machine = machine_of((self._file.design, "xclbin"), None, None)
        machine = replace(machine, steps=steps, findings=[], locate=lambda _: Position("device"))
        models = choose_models(machine, {}, MatmulBuild())
        memories = {number: each.memory for number, each in buffers.items()}
        report = simulate(machine, memories, {name: model.function for name, model in models.items()})
        for each in buffers.values():
            each.evict()
        return "COMPLETED" if report else "TIMEOUT"

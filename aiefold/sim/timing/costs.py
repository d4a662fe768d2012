"""The microseconds that each work of an event log takes.

Each cost is a sum of rates, or the larger of two such sums. So a launch's time is convex in the rates, which the
calibration relies on.
"""

import re
from collections.abc import Mapping
from functools import reduce
from math import gcd, isqrt, prod
from typing import Any, NamedTuple

import numpy as np

from aiefold.access import TileKind
from aiefold.model.core_code import Signature, ValueType
from aiefold.sim.timing.event_log import EventLog
from aiefold.sim.timing.profile import Parameters, Profile
from aiefold.sim.timing.work import CoreOps, Dispatch, DramUse, Instruction, KernelCalls, Move, TaskStart, Walk, Work

#: Published figures that no table can tell from the parameters. docs/timing.md has their sources.
_PUSHES = {"write": 0.44, "bd": 0.53, "push": 1, "wait": 2}
_PUSHES_PER_FURTHER_WORD = 0.065
_SHIM_TASK_CYCLES, _OBJECT_CYCLES = 250, 20
_SLOWED_BY = {("burst_length", 64): 1.19, ("axcache", 0): 2.0}
_LINE_BYTES, _PAGE_BYTES = 64, 4096
#: Not published, but chosen for the measured times.
_CONFLICT_BYTES, _CACHED_PAGES = 2048, 256
#: DRAM idles while too few requests are in flight: this share of a channel's own time, divided among the channels.
_UNHIDDEN = 0.5
#: The least side of a matrix that the vector unit multiplies.
_LEAST_SIDE = 4


class Rates(NamedTuple):
    """The microseconds of one of each thing. A float, or an array with one for each of several variants."""

    dispatch: Any
    push: Any
    cycle: Any
    stream_byte: Any
    shim_run: Any
    page_miss: Any
    dram_byte: Any
    dram_conflict: Any
    call: Any
    int8_mac: Any
    bf16_mac: Any
    vector_byte: Any


def rates_of(given: Parameters) -> Rates:
    cycle = 1e-3 / given.clock_ghz
    return Rates(
        dispatch=given.dispatch_us,
        push=given.push_us,
        cycle=cycle,
        stream_byte=cycle / given.stream_bytes_per_cycle,
        shim_run=1e-3 * given.shim_run_ns,
        page_miss=1e-3 * given.page_miss_ns,
        dram_byte=1e-3 / given.dram_gb_per_s,
        dram_conflict=1e-3 * given.dram_conflict_ns,
        call=cycle * given.call_cycles,
        int8_mac=cycle / given.int8_macs_per_cycle,
        bf16_mac=cycle / given.bf16_macs_per_cycle,
        vector_byte=cycle / given.vector_bytes_per_cycle,
    )


class KernelCost(NamedTuple):
    #: Of one call.
    cycles: float
    #: "given", "profile" or "estimate".
    source: str


def costs(log: EventLog, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> list[float]:
    return [cost(work, profile, kernel_cycles) for work in log.works]


def cost(work: Work, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> float:
    return float(cost_at(work, rates_of(profile.parameters), kernel_cycles, profile.kernel_cycles))


def kernel_cost(kernel: Signature, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> KernelCost:
    rates = rates_of(profile.parameters)
    time, source = _kernel_time(kernel, rates, kernel_cycles, profile.kernel_cycles)
    return KernelCost(round(time / rates.cycle, 3), source)


def cost_at(work: Work, rates: Rates, given: Mapping[str, float], stored: Mapping[str, float]) -> Any:
    """`given` and `stored` are the kernels' cycles from the user and from the profile."""
    match work:
        case Dispatch():
            return rates.dispatch
        case Instruction():
            return rates.push * (_PUSHES[work.kind] + _PUSHES_PER_FURTHER_WORD * (work.count - 1))
        case TaskStart():
            return rates.cycle * (_SHIM_TASK_CYCLES if work.tile is TileKind.SHIM else 1)
        case Move():
            on_shims = [_shim_byte_time(end, rates) for end in work.ends if end.tile is TileKind.SHIM]
            return rates.cycle * _OBJECT_CYCLES + work.bytes * reduce(np.maximum, on_shims, rates.stream_byte)
        case DramUse(walk=walk):
            transfer = rates.dram_byte * max(walk.run_bytes, _LINE_BYTES) * _slowdown(walk)
            busy = np.maximum(transfer, rates.dram_conflict * _conflict_share(walk)) / walk.run_bytes
            return work.bytes * (busy + _UNHIDDEN / work.channels * _shim_byte_time(walk, rates))
        case KernelCalls():
            return work.count * (rates.call + _kernel_time(work.kernel, rates, given, stored)[0])
        case CoreOps():
            return work.count * rates.cycle


def _shim_byte_time(walk: Walk, rates: Rates) -> Any:
    pages_per_run = min(1, walk.stride_bytes / _PAGE_BYTES)
    misses = pages_per_run if pages_per_run * walk.sweep_runs > _CACHED_PAGES else 0
    return rates.stream_byte * _slowdown(walk) + (rates.shim_run + misses * rates.page_miss) / walk.run_bytes


def _conflict_share(walk: Walk) -> float:
    """Runs at a stride of 2 KiB all meet the same part of DRAM, those at 1 KiB one of two parts, and so on."""
    return gcd(walk.stride_bytes, _CONFLICT_BYTES) / _CONFLICT_BYTES if walk.stride_bytes else 0


def _slowdown(walk: Walk) -> float:
    return prod(_SLOWED_BY.get(hint, 1) for hint in walk.hints)


def name_with_types(kernel: Signature) -> str:
    """Builds of one kernel for other sizes share its name, but not its cycles."""
    types = ("x".join([*map(str, each.shape), each.dtype or each.kind]) for each in kernel.arguments)
    return f"{kernel.name}({', '.join(types)})"


def _kernel_time(
    kernel: Signature, rates: Rates, given: Mapping[str, float], stored: Mapping[str, float]
) -> tuple[Any, str]:
    typed = name_with_types(kernel)
    for source, known in (("given", given), ("profile", stored)):
        # IRON puts a hash of the build before a kernel's name.
        for key in (typed, kernel.name, re.sub("^[0-9a-f]{8}_", "", typed)):
            if key in known:
                return known[key] * rates.cycle, source
    buffers = [each for each in kernel.arguments if each.kind == "memref"]
    # Loads and stores overlap, so the largest buffer sets the time of one pass.
    time = rates.vector_byte * max((_elements(each) * each.element_bits / 8 for each in buffers), default=0)
    if macs := _matmul_macs(kernel.name, buffers):
        time = time + macs * _mac_time(buffers[0], rates)
    return time, "estimate"


def _elements(buffer: ValueType) -> int:
    return abs(prod(buffer.shape))


def _matmul_macs(name: str, buffers: list[ValueType]) -> int:
    """m x k x n, if there are three buffers of m x k, k x n and m x n elements."""
    if len(buffers) != 3 or len({len(each.shape) for each in buffers}) > 1:
        return 0
    if len(set(buffers)) == 1 and not re.search("matmul|gemm", name, re.IGNORECASE):
        return 0  # Elementwise kernels have three like buffers too.
    # Such an element is a block of 8 floats.
    sizes = [_elements(each) * (8 if each.dtype.startswith("V") else 1) for each in buffers]
    macs = isqrt(prod(sizes))
    is_product = macs and macs**2 == prod(sizes) and all(macs % n == 0 and macs >= _LEAST_SIDE * n for n in sizes)
    return macs if is_product else 0


def _mac_time(factor: ValueType, rates: Rates) -> Any:
    if factor.dtype.startswith("V"):
        return rates.int8_mac
    # A multiplier of twice the width is made of four.
    if "float" in factor.dtype:
        return rates.bf16_mac * (factor.element_bits / 16) ** 2
    return rates.int8_mac * max(1, factor.element_bits / 8) ** 2

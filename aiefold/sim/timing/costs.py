"""The microseconds that each work of an event log takes."""

from collections.abc import Mapping
from math import prod, sqrt
from typing import NamedTuple

from aiefold.model.core_code import Signature
from aiefold.sim.timing.event_log import EventLog
from aiefold.sim.timing.profile import Profile
from aiefold.sim.timing.work import CoreOps, Dispatch, DramUse, Instruction, KernelCalls, Move, TaskStart, Work


class KernelCost(NamedTuple):
    #: Of one call.
    cycles: float
    #: "given", "profile" or "estimate".
    source: str


def costs(log: EventLog, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> list[float]:
    return [cost(work, profile, kernel_cycles) for work in log.works]


def kernel_cost(kernel: Signature, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> KernelCost:
    for source, known in (("given", kernel_cycles), ("profile", profile.kernel_cycles)):
        if kernel.name in known:
            return KernelCost(known[kernel.name], source)
    sizes = [prod(each.shape) for each in kernel.arguments if each.kind == "memref"]
    if len(kernel.arguments) == len(sizes) == 3 and "matmul" in kernel.name:
        return KernelCost(sqrt(abs(prod(sizes))) / profile.parameters.macs_per_cycle, "estimate")
    return KernelCost(2 * max([0, *sizes]) / profile.parameters.vector_bytes_per_cycle, "estimate")


def cost(work: Work, profile: Profile, kernel_cycles: Mapping[str, float] = {}) -> float:
    p = profile.parameters
    cycle_us = 1e-3 / p.clock_ghz
    match work:
        case Dispatch():
            return p.dispatch_us
        case Instruction():
            return p.instruction_us
        case TaskStart():
            return 250 * cycle_us
        case Move():
            return work.bytes / p.stream_bytes_per_cycle * cycle_us
        case DramUse():
            return work.bytes * (1 / p.dram_gb_per_s + p.dram_run_ns / work.walk.run_bytes) / 1e3
        case KernelCalls():
            return work.count * (kernel_cost(work.kernel, profile, kernel_cycles).cycles + p.call_cycles) * cycle_us
        case CoreOps():
            return work.count * cycle_us

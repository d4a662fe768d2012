"""`--aiefold-bind`."""

import shlex
from dataclasses import dataclass
from typing import Self

from mlir import ir, rewrite

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, check_all_bind
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.sequences import sequence_name
from aiefold.dialect_ext.views import dma_bd, memcpy
from aiefold.dialect_ext.views.device import DeviceView, children, devices_at
from aiefold.dialect_ext.views.dma_bd import with_constants_inline
from aiefold.dialect_ext.views.memcpy import MemcpyView
from aiefold.dialect_ext.views.values import symbol_name
from aiefold.errors import UsageError
from aiefold.passes.base import Pass, Schedule
from aiefold.passes.bindings import parse_bindings
from aiefold.passes.proof import whole_run_proved


@dataclass(frozen=True)
class Bind(Pass):
    """Gives a sequence's scalar arguments values, and folds them in: --aiefold-bind=N=512, or N=FILE.npy."""

    name = "aiefold-bind"
    values: tuple[tuple[str, int], ...] = ()

    @classmethod
    def from_options(cls, options: str) -> Self:
        try:
            specs = [spec for word in shlex.split(options) for spec in word.split(",")]
        except ValueError as error:
            raise UsageError(f"wrong options for the pass '{cls.name}': {error}") from None
        if not specs:
            raise UsageError("--aiefold-bind needs values, as in --aiefold-bind=N=512")
        return cls(tuple(parse_bindings(specs).items()))

    def add_to(self, schedule: Schedule) -> None:
        # MLIR aborts if a running pass loads a dialect.
        _ = schedule.design.context.dialects["arith"]
        schedule.add_function(lambda op: self.run(op, schedule.design), self.name)
        schedule.add_mlir_pass("canonicalize")
        schedule.add_device_patterns({memcpy.NAME: _inline_in_memcpy, dma_bd.NAME: _inline_in_descriptor}, self.name)
        schedule.add_mlir_pass("canonicalize")

    def run(self, op: ir.Operation, design: Design) -> None:
        bindings = dict(self.values)
        check_all_bind([sequence for _, sequence in _entry_points(design.module, design)], bindings)
        for device, sequence in _entry_points(op, design):
            arguments = arguments_of(sequence)
            bound = bound_values(design, arguments, bindings)
            if not bound:
                continue
            block = sequence.regions[0].blocks[0]
            with whole_run_proved(EntryPoint(design, device, sequence), bindings, self.name):
                for index in sorted(bound, reverse=True):
                    argument = arguments[index]
                    value = {"value": ir.Attribute.parse(f"{bound[index]} : {argument.type}")}
                    where = ir.InsertionPoint.at_block_begin(block)
                    made = ir.Operation.create(
                        "arith.constant", [argument.type], [], value, loc=argument.location, ip=where
                    )
                    argument.replace_all_uses_with(made.result)
                    block.erase_argument(index)


def _entry_points(op: ir.Operation, design: Design) -> list[tuple[DeviceView, ir.Operation]]:
    """The sequences that the host starts. One that another sequence runs gets its arguments from there."""
    releases = design.releases
    run_by_others = {
        (symbol_name(configure.attributes.get("symbol")), symbol_name(run.attributes.get("runtime_sequence_symbol")))
        for device, _ in devices_at(design.module, releases)
        for sequence in device.sequences
        for configure in children(sequence)
        if configure.name == "aiex.configure"
        for run in children(configure)
    }
    return [
        (device, sequence)
        for device, part in devices_at(op, releases)
        for sequence in (device.sequences if part == device.op else ())
        if (device.name, sequence_name(sequence)) not in run_by_others
    ]


def _inline_in_memcpy(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    transfer = MemcpyView.of(op, device) if len(op.operands) > 1 else None
    return transfer is not None and transfer.respell(
        rewriter, [*transfer.offsets], [*transfer.sizes], [*transfer.strides]
    )


def _inline_in_descriptor(op: ir.Operation, rewriter: rewrite.PatternRewriter, device: DeviceView) -> bool:
    if len(op.operands) == 1 or with_constants_inline(op, rewriter.ip) is None:
        return False
    rewriter.erase_op(op)
    return True

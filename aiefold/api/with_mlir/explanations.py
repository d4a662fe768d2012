"""`explain` from bytes to plain data."""

from mlir import ir

from aiefold.api.with_mlir.on_text import design_in
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers, check_all_bind
from aiefold.dialect_ext.to_model.entry_points import EntryPoint, only_sequence
from aiefold.model.bd import Memory
from aiefold.model.replay import replay
from aiefold.model.sequence import Task
from aiefold.report.connections import Overview, named_buffer
from aiefold.report.explanation import Explanation, NamedBuffer
from aiefold.report.traffic import Traffic


def read(data: bytes, name: str, bindings: dict[str, int], wanted: str | None) -> Explanation:
    entry = only_sequence(design_in(data, name), wanted)
    design, device, op = entry
    check_all_bind([op] if op else [], bindings)
    overview = Overview(design, device)
    traffic = Traffic(design.locate, _host_buffers(entry, bindings), overview.names)
    if op:
        _drop_parameter_writes(op)
    for step in replay(entry.sequence(bindings)) if op else ():
        if isinstance(step, Task):
            traffic.add(step)
    channels = traffic.channels()
    return Explanation(
        file=name,
        device=device.model.name,
        sequence=entry.name if op else None,
        channels=tuple(channels),
        total=traffic.total(),
        advice=tuple(traffic.advice()),
        tiles=tuple(overview.tiles),
        connections=tuple(overview.connections(channels)),
        orders=(*traffic.orders(), *overview.orders),
        warnings=(*traffic.warnings(), *overview.warnings),
    )


def _drop_parameter_writes(sequence: ir.Operation) -> None:
    """They use no DMA, and cannot be read until aiecc has given their buffers a tile and an address."""

    def drop(op: ir.Operation) -> ir.WalkResult:
        if op.name == "aiex.npu.rtp_write":
            op.erase()
        return ir.WalkResult.ADVANCE

    sequence.walk(drop, ir.WalkOrder.POST_ORDER)


def _host_buffers(entry: EntryPoint, bindings: dict[str, int]) -> dict[Memory, NamedBuffer]:
    arguments = arguments_of(entry.op) if entry.op else []
    bound, buffers = bound_values(entry.design, arguments, bindings), {}
    for index, number in buffer_numbers(arguments, bound, entry.device.releases).items():
        location = arguments[index].location
        name = f"%{location.name_str}" if location.is_a_name() else f"argument {index}"
        if buffer := named_buffer(name, arguments[index].type):
            buffers[Memory("argument", number)] = buffer
    return buffers

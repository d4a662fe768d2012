"""Writes a schedule as a runtime sequence."""

from collections.abc import Sequence

from mlir import ir

from aiefold.access import Dim, Pattern
from aiefold.access.planning import PlannedTask
from aiefold.dialect_ext.syntax.op_syntax import ONLY_SYMBOL
from aiefold.dialect_ext.to_model.arguments import arguments_of
from aiefold.dialect_ext.views import dma_bd, memcpy
from aiefold.dialect_ext.views.device import children
from aiefold.dialect_ext.views.dma_bd import MAX_LENGTH_ELEMENTS, i32
from aiefold.dialect_ext.views.values import defining_op
from aiefold.lower.schedule.items import Action, Free, KeptOp, MergeKey, ScheduledPush, WaitFor
from aiefold.lower.schedule.split_transfers import PlanError, memcpy_offsets
from aiefold.model.bd_attributes import BD_ATTRIBUTES
from aiefold.passes.rescheduling.read_items import SequenceSpelling

_UNIT = Dim(1, 0)


def write_sequence(old: ir.Operation, actions: Sequence[Action], spelling: SequenceSpelling) -> ir.Operation:
    """A copy of the sequence, behind it, that does these actions."""
    for push in (each for each in actions if isinstance(each, ScheduledPush) and not each.item.is_memcpy):
        task = push.item.source
        if (
            isinstance(task, PlannedTask)
            and (offset := max(pattern.offset for pattern in task.chain)) > MAX_LENGTH_ELEMENTS
        ):
            message = f"this transfer needs a task at element {offset}, and a task's offset holds {MAX_LENGTH_ELEMENTS}"
            raise PlanError(message, push.item.origin)
    new = old.clone(ip=ir.InsertionPoint.after(old)).operation
    writer = _SequenceWriter(old, new, spelling)
    kept = {action.place for action in actions if isinstance(action, KeptOp)}
    for action in actions:
        writer.write(action)
    if writer.ops and writer.ops[-1].name == "aie.end":
        new.regions[0].blocks[0].append(writer.ops.pop())
    for place in reversed(range(len(writer.ops))):
        if place not in kept:
            writer.ops[place].erase()
    return new


def _integer(value: int, bits: int) -> ir.IntegerAttr:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)


def _entries(outermost: Dim, pattern: Pattern) -> list[Dim]:
    return [outermost, *(_UNIT,) * (3 - len(pattern.dims)), *pattern.dims]


class _SequenceWriter:
    def __init__(self, old: ir.Operation, new: ir.Operation, spelling: SequenceSpelling) -> None:
        self.ops = children(new)
        self._block = new.regions[0].blocks[0]
        self._end = ir.InsertionPoint(self._block)
        self._spelling = spelling
        self._tasks: dict[ScheduledPush, ir.Value] = {}
        #: A channel that was first named by its tile has no symbol of its own.
        self._symbols: dict[ScheduledPush, ir.Attribute] = {}
        copies = dict(zip(arguments_of(old), arguments_of(new), strict=True))
        for before, after in zip(children(old), self.ops, strict=True):
            if before.name.startswith("memref."):
                copies.update(zip(before.results, after.results, strict=True))
        self._buffers = {number: copies.get(value, value) for value, number in spelling.buffers.items()}

    def write(self, action: Action) -> None:
        match action:
            case KeptOp(place):
                self._block.append(self.ops[place])
            case ScheduledPush():
                self._push(action)
            case WaitFor(origin, push) if push.item.is_memcpy:
                self._create("aiex.npu.dma_wait", origin, attributes={"symbol": self._symbols[push]})
            case WaitFor(origin, push):
                self._create("aiex.dma_await_task", origin, operands=[self._tasks[push]])
            case Free(push):
                self._create("aiex.dma_free_task", push.item.origin, operands=[self._tasks[push]])

    def _create(self, name: str, origin: object, **parts: object) -> ir.Operation:
        return ir.Operation.create(name, loc=origin, ip=self._end, **parts).operation

    def _push(self, push: ScheduledPush) -> None:
        item, source = push.item, push.item.source
        if isinstance(source, int):
            op = self.ops[source].clone(ip=self._end).operation
        else:
            assert source is not None and item.data is not None
            op = (self._memcpy if item.is_memcpy else self._task)(push, source, item.data)
        attributes = op.attributes
        if not push.token and "issue_token" in attributes:
            del attributes["issue_token"]
        elif push.token and (item.queue.sends or not item.is_memcpy):
            attributes["issue_token"] = ir.BoolAttr.get(True)
        if item.is_memcpy:
            attributes["id"] = _integer(push.ids[0], 64)
            self._symbols[push] = attributes["metadata"]
            return
        if self._spelling.has_ids:
            for each, bd_id in zip((each for each in children(op) if each.name == dma_bd.NAME), push.ids, strict=True):
                each.attributes["bd_id"] = i32(bd_id)
        self._tasks[push] = op.result
        self._create("aiex.dma_start_task", item.origin, operands=[op.result])

    def _memcpy(self, push: ScheduledPush, task: PlannedTask, data: MergeKey) -> ir.Operation:
        naming, place = self._spelling.channels[push.item.queue.channel], memcpy_offsets(task)
        assert place is not None
        sizes, strides = map(list, zip(*_entries(Dim(task.runs, task.iteration.stride), task.chain[0]), strict=True))
        offsets = [0, 0, 0, 0]
        strides[place[0]], offsets[place[0]] = place[1:]
        attributes = dict(zip(memcpy.LISTS, map(ir.DenseI64ArrayAttr.get, (offsets, sizes, strides)), strict=True))
        attributes |= {name: _integer(value, BD_ATTRIBUTES[name].memcpy_bits) for name, value in data.hints}
        attributes |= {"metadata": naming.symbol} | dict.fromkeys("xy" * naming.has_coordinates, _integer(0, 64))
        buffer = self._buffers[data.buffer]
        buffer = _in_reach(buffer, push.item.origin, self._end)
        return self._create(memcpy.NAME, push.item.origin, operands=[buffer], attributes=attributes)

    def _task(self, push: ScheduledPush, task: PlannedTask, data: MergeKey) -> ir.Operation:
        queue, origin = push.item.queue, push.item.origin
        naming = self._spelling.channels[queue.channel]
        attributes = {"repeat_count": i32(task.runs - 1)} if task.runs > 1 else {}
        if naming.symbol is not None:
            name, operands = "aiex.dma_configure_task_for", []
            attributes["alloc"] = naming.symbol
        else:
            name, operands = "aiex.dma_configure_task", [naming.tile]
            attributes |= {"direction": i32(int(queue.sends)), "channel": i32(naming.number)}
        # The second region is how an op with regions is held.
        op = self._create(
            name, origin, results=[ir.IndexType.get()], operands=operands, attributes=attributes, regions=2
        )
        blocks = [op.regions[0].blocks.append() for _ in task.chain]
        buffer = self._buffers[data.buffer]
        for index, (pattern, block) in enumerate(zip(task.chain, blocks, strict=True)):
            fields = {"static_offset": pattern.offset, "static_len": pattern.length} | dict(data.hints)
            own: dict[str, ir.Attribute] = {key: i32(value) for key, value in fields.items()}
            if task.iteration.size > 1 or not pattern.is_contiguous:
                lists = map(ir.DenseI64ArrayAttr.get, map(list, zip(*_entries(task.iteration, pattern), strict=True)))
                own |= zip(("static_sizes", "static_strides"), lists, strict=True)
            where, following = ir.InsertionPoint(block), blocks[index + 1 : index + 2]
            ir.Operation.create(
                dma_bd.NAME, operands=[_in_reach(buffer, origin, where)], attributes=own, loc=origin, ip=where
            )
            ir.Operation.create("aie.next_bd" if following else "aie.end", successors=following, loc=origin, ip=where)
        return op


def _in_reach(buffer: ir.Value, origin: ir.Location, where: ir.InsertionPoint) -> ir.Value:
    """A buffer that is only a symbol has no value that a BD may use."""
    if (owner := defining_op(buffer)) is None or ONLY_SYMBOL not in owner.attributes:
        return buffer
    name = {"buffer": ir.FlatSymbolRefAttr.get(owner.attributes["sym_name"].value)}
    return ir.Operation.create("aie.get_buffer", [buffer.type], [], name, loc=origin, ip=where).result

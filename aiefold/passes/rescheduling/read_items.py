"""Reads a runtime sequence into the scheduler's items."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import NamedTuple

from mlir import ir

from aiefold.access import WORD_BITS, BdLimits, TileKind
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.chains import static_ids
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.to_model.sequences import read_by_op
from aiefold.dialect_ext.views import dma_bd as bd_view
from aiefold.dialect_ext.views.channels import runs_are_invisible
from aiefold.dialect_ext.views.device import DeviceView, TileView, children
from aiefold.dialect_ext.views.values import defining_op, symbol_name
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Cost, Item, KeptOp, MergeKey, PushItem
from aiefold.model.bd import PLAIN, Bd, Origin, Shape
from aiefold.model.bd_ids import TRACE_ID, usable_ids
from aiefold.model.pieces import in_elements
from aiefold.model.queues import Tokens, match_tokens
from aiefold.model.sequence import AnyChannel, Channel, Configure, Push, Task, Wait
from aiefold.passes.rescheduling.bd_tables import BdTables

#: These work on queues or BDs behind the scheduler's back, or on another design's.
_IN_THE_WAY = (
    *(f"aiex.npu.{name}" for name in ("sync", "push_queue", "writebd", "address_patch", "maskpoll")),
    *("aiex.dma_channel_reset", "aiex.dma_start_bd_chain", "aiex.dma_bd_pool", "aiex.configure", "aiex.run"),
)


class ChannelNaming(NamedTuple):
    """A symbol, or a tile and a channel of it."""

    symbol: ir.Attribute | None
    tile: ir.Value | None
    number: int
    #: Whether its memcpys have the two coordinates of 2025.
    has_coordinates: bool


@dataclass
class Spelling:
    """How the sequence says in MLIR what its items hold as plain data."""

    channels: dict[AnyChannel, ChannelNaming] = field(default_factory=dict)
    #: Each memref, with its number in a `MergeKey`.
    buffers: dict[ir.Value, int] = field(default_factory=dict)
    #: Whether BD ids are stated. If not, mlir-aie gives them.
    has_ids: bool = False


class ItemSequence(NamedTuple):
    items: list[Item]
    cost: Cost
    spelling: Spelling


def read_items(design: Design, device: DeviceView, sequence: ir.Operation) -> ItemSequence:
    """Raises UndecidedError for a sequence that cannot be written anew."""
    if len(sequence.regions[0].blocks) > 1 or device.has_raw_descriptors:
        raise UndecidedError("it branches, or works on descriptors' registers", design.locate(sequence.location))
    ops = read_by_op(design, device, sequence)
    events = [event for _, effects in ops for _, own in effects for event in own]
    reader, steps = _ItemReader(design, device, sequence, match_tokens(events)), count()
    kept, replaced = set(), []
    for place, (op, effects) in enumerate(ops):
        for inner, _ in effects:
            if inner.name.startswith(_IN_THE_WAY):
                raise reader.refusal(inner.location, f"it has {inner.name}")
        if op.name == "aie.end":
            continue
        moves = [bool(own) for _, own in effects]
        if not any(moves):
            reader.items.append(KeptOp(place, has_effect=bool(effects)))
            kept.add(op)
            continue
        replaced.append(op)
        is_nested = effects[0][0] != op
        if is_nested and (not all(moves) or any(True for result in op.results for _ in result.uses)):
            raise reader.refusal(op.location, f"this {op.name} does more than make transfers")
        for inner, own in effects:
            for event in own:
                reader.take(next(steps), inner, event, None if is_nested else place)
    for use in (use for op in replaced for result in op.results for use in result.uses):
        user = use.owner.operation
        while user.parent != sequence:
            user = user.parent
        if user in kept:
            raise reader.refusal(user.location, f"this {user.name} uses a task, but neither starts nor awaits it")
    reader.tables.settle([item for item in reader.items if isinstance(item, PushItem)], has_ids=reader.spelling.has_ids)
    return ItemSequence(reader.items, Cost.of(events), reader.spelling)


class _ItemReader:
    def __init__(self, design: Design, device: DeviceView, sequence: ir.Operation, tokens: Tokens) -> None:
        self._design = design
        self._device = device
        self._sequence = sequence
        self.tables = BdTables(design, device)
        self._static_ids = static_ids(Evaluator(design, self.tables))
        self._configured: dict[Task, tuple[ir.Operation, int | None]] = {}
        self._started: set[Task] = set()
        self._tokens = tokens
        #: Where each push to a channel starts, and where the last ends.
        self._cuts_bytes: dict[AnyChannel, list[int]] = defaultdict(lambda: [0])
        self._invisible: dict[ChannelQueue, bool] = {}
        self.queues: dict[AnyChannel, ChannelQueue] = {}
        self.items: list[Item] = []
        self.spelling = Spelling()

    def refusal(self, origin: Origin, why: str) -> UndecidedError:
        return UndecidedError(why, self._design.locate(origin))

    def take(self, step: int, op: ir.Operation, event: object, place: int | None) -> None:
        if isinstance(event, Configure):
            self._configured[event.task] = op, place
        elif isinstance(event, Push) and isinstance(event.first, Task):
            item = self._push_item(
                event, event.first, is_restated=not event.first.is_memcpy and len(op.attributes) + len(op.operands) > 1
            )
            cuts = self._cuts_bytes[event.channel]
            cuts.append(cuts[-1] + item.length_bytes)
            self.items.append(item)
        elif isinstance(event, Wait):
            [(channel, _, task)] = self._tokens.taken[step]
            if task is None:
                raise self.refusal(event.origin, "this wait has no token to come")
            self.items.append(AwaitItem(event.origin, self.queues[channel], self._cuts_bytes[channel][task + 1]))

    def _push_item(self, push: Push, task: Task, *, is_restated: bool) -> PushItem:
        op, place = self._configured[task]
        chain = [each for each in task.chain if isinstance(each, Bd)]
        for each in task.chain:
            if not isinstance(each, Bd) or each.memory.kind == "unknown":
                raise self.refusal(each.origin, str(each.memory.which) if isinstance(each, Bd) else each.why)
        goes_on = task in self._started and any(push.runs % each.shape.iteration.size for each in chain)
        bits = push.runs * sum(each.length_bits for each in chain)
        if not bits or goes_on or task.loops_to is not None or any(each.next_bd_id is not None for each in chain):
            raise self.refusal(push.origin, "this task is empty, never ends, or goes on where another ended")
        self._started.add(task)
        queue = self.queues.get(task.channel) or self._new_queue(task.channel, op)
        holders = [op] if task.is_memcpy else [each for each in children(op) if each.name == bd_view.NAME]
        ids = tuple(each.bd_id for each in chain if each.bd_id is not None)
        self.spelling.has_ids |= bool(ids)
        item = PushItem(queue, op.location, task.is_memcpy, len(chain), bits // 8, wished_ids=ids)
        # A start that has its own count says more than a copy of the task would.
        item.source = None if is_restated else place
        tile = self.spelling.channels[task.channel].tile
        kind = TileKind.SHIM if tile is None else self._tile(tile).kind
        item.fault = next(
            filter(None, (self._fault(*pair, kind, push.runs) for pair in zip(chain, holders, strict=False))), None
        )
        item.data = self._data(chain, holders, kind) if self._invisible[queue] else None
        if item.data:
            pieces = push.starting(chain, None).pieces
            size, base = item.data.fields.element_bits, item.data.base_bits
            item.patterns = [in_elements(each, size, base) for each in pieces]
            item.data = item.data if all(each.source == item.data.memory for each in pieces) else None
        if item.source is None and item.data is None:
            raise self.refusal(op.location, "this transfer is in a loop, and has locks, packets or padding")
        return item

    def _fault(self, bd: Bd, op: ir.Operation, kind: TileKind, runs: int) -> str | None:
        fields = self._device.runtime_fields(kind, bd.shape.element_bits)
        sizes = op.attributes.get("static_sizes")
        if sizes is not None and len(sizes) > 4:
            return f"it has {len(sizes)} dimensions"
        # mlir-aie holds the first of four entries against the iteration's field, even with a stride of 0.
        first = runs if op.name != bd_view.NAME else sizes[0] if sizes is not None and len(sizes) == 4 else 1
        if runs > fields.limits.runs_per_push or first > fields.limits.iterations:
            return f"it runs {runs} times"
        return "it starts inside a word" if bd.offset_bits % WORD_BITS else _shape_fault(bd.shape, fields)

    def _data(self, chain: list[Bd], holders: list[ir.Operation], kind: TileKind) -> MergeKey | None:
        found = set()
        for each, op in zip(chain, holders, strict=False):
            buffer, shape = op.operands[0], each.shape
            owner = defining_op(buffer)
            holder = buffer.owner.owner.operation if owner is None else owner.parent
            is_plain = each.locks_and_packet == PLAIN and not (
                shape.padding or each.first_iteration or each.memory.shifted_by
            )
            if not is_plain or holder not in (self._sequence, self._device.op):
                return None
            fields = self._device.runtime_fields(kind, shape.element_bits)
            # A BD's `len` is a signed 32-bit count of elements.
            most_words = min(fields.limits.length_words, bd_view.MAX_LENGTH_ELEMENTS * shape.element_bits // WORD_BITS)
            fields = fields._replace(limits=fields.limits._replace(length_words=most_words))
            number = self.spelling.buffers.setdefault(buffer, len(self.spelling.buffers))
            found.add(MergeKey(number, each.memory, each.base_bits, fields, each.hints))
        return found.pop() if len(found) == 1 else None

    def _tile(self, value: ir.Value) -> TileView:
        tile = self._device.tile(value)
        if tile is None:
            raise self.refusal(value.location, "this is no tile")
        return tile

    def _new_queue(self, channel: AnyChannel, op: ir.Operation) -> ChannelQueue:
        device, attributes = self._device, op.attributes
        symbol = attributes.get("metadata") or attributes.get("alloc")
        value, sends = (
            (op.operands[0], str(attributes["direction"]).startswith("1")) if symbol is None else self._end(op, symbol)
        )
        tile = (
            TileView(TileKind.SHIM, channel.column, 0)
            if value is None and isinstance(channel, Channel)
            else self._tile(value)
        )
        number = channel.number if isinstance(channel, Channel) else 0 if symbol else attributes["channel"].value
        table = (value is not None and self.tables.tile(value)) or tile
        reserved = self._static_ids.get((table.column or 0, table.row or 0), set())
        # mlir-aie counts up from 0, whatever static BDs and a mem tile's parity leave.
        self.spelling.has_ids |= bool(reserved) or tile.kind is not TileKind.SHIM
        if any(each.name.startswith("aie.trace") for each in device.children):
            reserved = reserved | {TRACE_ID}
        ids = [each for each in usable_ids(tile.kind, number) if each not in reserved]
        self.spelling.channels[channel] = ChannelNaming(
            symbol, value if symbol is None or tile.kind is not TileKind.SHIM else None, number, "x" in attributes
        )
        # Static BDs that have no ids yet will get the lowest.
        ids = ids if tile.kind is TileKind.SHIM else ids[::-1]
        takes_memcpys = symbol is not None and tile.kind is TileKind.SHIM
        queue = self.queues[channel] = ChannelQueue(
            channel, sends, table, ids, device.model.dmas[tile.kind].queue_depth, takes_memcpys
        )
        is_invisible = tile.kind not in device.packet_senders if symbol is None else runs_are_invisible(device, symbol)
        self._invisible[queue] = is_invisible or not sends
        return queue

    def _end(self, op: ir.Operation, symbol: ir.Attribute) -> tuple[ir.Value | None, bool]:
        """The tile that a symbol's channel is on, and whether it sends."""
        target = self._device.symbols.get(symbol_name(symbol) or "")
        if target is not None and target.name == "aie.shim_dma_allocation":
            return next(iter(target.operands), None), target.attributes["channel_dir"].value == 1
        for index, value in enumerate(
            target.operands if target is not None and target.name == "aie.objectfifo" else ()
        ):
            if self._tile(value).kind is TileKind.SHIM:
                return value, index == 0
        raise self.refusal(op.location, f"{symbol} is no shim allocation, and no ObjectFifo with a shim end")


@lru_cache(maxsize=4096)
def _shape_fault(shape: Shape, fields: BdLimits) -> str | None:
    """Stricter than the hardware, since mlir-aie also looks at the strides of unit dimensions."""
    bits, dims = shape.element_bits, shape.dims
    if shape.length * bits % WORD_BITS or not fields.limits.holds_length(shape.length, bits):
        return f"its length is {shape.length * bits / 8:.12g} bytes"
    if shape.iteration.size > 1 and not fields.holds_iteration(shape.iteration):
        return f"it iterates {shape.iteration.size} times with a stride of {shape.iteration.stride}"
    is_linear = len(dims) <= 3 and all(dim.size == 1 for dim in dims[:-1]) and (not dims or dims[-1].stride == 1)
    if (is_linear or fields.fit(dims)) and not any(dim.stride * bits % WORD_BITS for dim in dims[:-1]):
        return None
    return f"it has the sizes {[dim.size for dim in dims]} and strides {[dim.stride for dim in dims]}"

"""Reads a runtime sequence into the scheduler's items."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple

from mlir import ir

from aiefold.access import WORD_BITS, BdLimits, TileKind
from aiefold.dialect_ext.syntax.op_syntax import ONLY_SYMBOL
from aiefold.dialect_ext.to_model.sequences import OpEvents
from aiefold.dialect_ext.views import dma_bd as bd_view
from aiefold.dialect_ext.views.device import DeviceView, children
from aiefold.dialect_ext.views.values import defining_op
from aiefold.errors import UndecidedError
from aiefold.lower.schedule.channel_queues import queues_of
from aiefold.lower.schedule.items import AwaitItem, ChannelQueue, Cost, Item, KeptOp, MergeKey, PushItem
from aiefold.model.bd import PLAIN, Bd, Origin, Shape
from aiefold.model.pieces import in_elements
from aiefold.model.program import Program
from aiefold.model.queues import Tokens, match_tokens
from aiefold.model.sequence import AnyChannel, Configure, Push, Release, Task, Wait

#: These work on queues or BDs behind the scheduler's back, or on another design's.
_IN_THE_WAY = (
    *(f"aiex.npu.{name}" for name in ("sync", "push_queue", "writebd", "address_patch", "maskpoll")),
    *("aiex.dma_channel_reset", "aiex.dma_start_bd_chain", "aiex.dma_bd_pool", "aiex.configure", "aiex.run"),
)
_OF_TRANSFERS = (Configure, Push, Wait, Release)


class ChannelNaming(NamedTuple):
    """A symbol, or a tile and a channel of it."""

    symbol: ir.Attribute | None
    tile: ir.Value | None
    number: int
    #: Whether its memcpys have the two coordinates of 2025.
    has_coordinates: bool


@dataclass
class SequenceSpelling:
    """How the sequence says in MLIR what its items hold as plain data."""

    channels: dict[AnyChannel, ChannelNaming] = field(default_factory=dict)
    #: Each memref, with its number in a `MergeKey`.
    buffers: dict[ir.Value, int] = field(default_factory=dict)
    #: Whether BD ids are stated. If not, mlir-aie gives them.
    has_ids: bool = False


class ItemSequence(NamedTuple):
    items: list[Item]
    cost: Cost
    spelling: SequenceSpelling
    program: Program


def read_items(program: Program, log: list[OpEvents], device: DeviceView, sequence: ir.Operation) -> ItemSequence:
    """`log` is from reading the program. Raises UndecidedError for a sequence that cannot be written anew."""
    by_place: dict[int, list[OpEvents]] = defaultdict(list)
    for each in log:
        by_place[each.place].append(each)
        if each.op.name.startswith(_IN_THE_WAY):
            raise UndecidedError(f"it has {each.op.name}", program.locate(each.op.location))
    events = [event for each in log for event in each.events if isinstance(event, _OF_TRANSFERS)]
    reader, steps = _ItemReader(program, device, sequence, match_tokens(events)), count()
    kept, replaced = set(), []
    for place, op in enumerate(children(sequence)):
        effects = by_place.get(place, [])
        moves = [any(isinstance(event, _OF_TRANSFERS) for event in each.events) for each in effects]
        if not any(moves):
            if (name := op.name) != "aie.end":
                reader.items.append(KeptOp(place, has_effect=bool(effects)))
            if name not in ("aie.end", "arith.constant"):
                kept.add(op)
            continue
        replaced.append(op)
        is_nested = effects[0].op != op
        if is_nested and (not all(moves) or any(True for result in op.results for _ in result.uses)):
            raise reader.refusal(op.location, f"this {op.name} does more than make transfers")
        for inner, _, own in effects:
            for event in own:
                reader.take(next(steps), inner, event, None if is_nested else place)
    for use in (use for op in replaced if kept for result in op.results for use in result.uses):
        user = use.owner.operation
        while user.parent != sequence:
            user = user.parent
        if user in kept:
            raise reader.refusal(user.location, f"this {user.name} uses a task, but neither starts nor awaits it")
    return ItemSequence(reader.items, Cost.of(events), reader.spelling, program)


class _ItemReader:
    def __init__(self, program: Program, device: DeviceView, sequence: ir.Operation, tokens: Tokens) -> None:
        self._program = program
        self._device = device
        self._sequence = sequence
        self._configured: dict[Task, tuple[ir.Operation, int | None]] = {}
        self._started: set[Task] = set()
        self._tokens = tokens
        # Thousands of transfers have a few buffers.
        self._buffer_in_reach, self._limits = cache(self._buffer_in_reach_of), cache(self._limits_of)
        #: Where each push to a channel starts, and where the last ends.
        self._cuts_bytes: dict[AnyChannel, list[int]] = defaultdict(lambda: [0])
        self.queues, has_ids = queues_of(program)
        self.items: list[Item] = []
        self.spelling = SequenceSpelling(has_ids=has_ids)

    def refusal(self, origin: Origin, why: str) -> UndecidedError:
        return UndecidedError(why, self._program.locate(origin))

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
        chain = task.bds
        for each in task.chain:
            if not isinstance(each, Bd) or each.memory.kind == "unknown":
                raise self.refusal(each.origin, str(each.memory.which) if isinstance(each, Bd) else each.why)
        goes_on = task in self._started and any(push.runs % each.shape.iteration.size for each in chain)
        bits = push.runs * sum(each.length_bits for each in chain)
        if not bits or goes_on or task.loops_to is not None or any(each.next_bd_id is not None for each in chain):
            raise self.refusal(push.origin, "this task is empty, never ends, or goes on where another ended")
        self._started.add(task)
        queue, surroundings = self.queues[task.channel], self._program.surroundings
        if task.channel not in self.spelling.channels:
            self._name(queue, op)
        holders = [op] if task.is_memcpy else [each for each in children(op) if each.name == bd_view.NAME]
        ids = tuple(each.bd_id for each in chain if each.bd_id is not None)
        item = PushItem(queue, op.location, task.is_memcpy, len(chain), bits // 8, wished_ids=ids)
        # A start that has its own count says more than a copy of the task would.
        item.source = None if is_restated else place
        kind, ends_packets = queue.kind, surroundings is None or task.channel in surroundings.packet_senders
        item.fault = next(
            filter(None, (self._fault(*pair, kind, push.runs) for pair in zip(chain, holders, strict=False))), None
        )
        item.data = None if ends_packets else self._data(chain, holders, kind)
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
        found = []
        for each, op in zip(chain, holders, strict=False):
            buffer, shape = self._buffer_in_reach(op.operands[0]), each.shape
            is_plain = each.locks_and_packet == PLAIN and not (
                shape.padding or each.first_iteration or each.memory.shifted_by
            )
            if not is_plain or buffer is None:
                return None
            number = self.spelling.buffers.setdefault(buffer, len(self.spelling.buffers))
            found.append(
                MergeKey(number, each.memory, each.base_bits, self._limits(kind, shape.element_bits), each.hints)
            )
        return found[0] if found and found.count(found[0]) == len(found) else None

    def _buffer_in_reach_of(self, buffer: ir.Value) -> ir.Value | None:
        """None for one that a new op in the sequence's own block cannot use."""
        if (declared := self._device.declaration(defining_op(buffer))) and ONLY_SYMBOL in declared.attributes:
            buffer = declared.result
        owner = defining_op(buffer)
        holder = buffer.owner.owner.operation if owner is None else owner.parent
        return buffer if holder in (self._sequence, self._device.op) else None

    def _limits_of(self, kind: TileKind, element_bits: int) -> BdLimits:
        fields = self._device.runtime_fields(kind, element_bits)
        # A BD's `len` is a signed 32-bit count of elements.
        most_words = min(fields.limits.length_words, bd_view.MAX_LENGTH_ELEMENTS * element_bits // WORD_BITS)
        return fields._replace(limits=fields.limits._replace(length_words=most_words))

    def _name(self, queue: ChannelQueue, op: ir.Operation) -> None:
        """As the first op that uses it does."""
        attributes = op.attributes
        symbol = attributes.get("metadata") or attributes.get("alloc")
        tile, number = (None, 0) if symbol else (op.operands[0], attributes["channel"].value)
        self.spelling.channels[queue.channel] = ChannelNaming(symbol, tile, number, "x" in attributes)
        queue.takes_memcpys = symbol is not None and queue.kind is TileKind.SHIM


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

"""Reads the ops of a sequence that work on registers, in the spelling of any release."""

from collections.abc import Callable, Iterator

from mlir import ir

from aiefold.access import TileKind
from aiefold.access.registers import (
    CORE_CONTROL,
    REGISTERS,
    RESET_BIT,
    TILE_BYTES,
    WORD_BYTES,
    FieldError,
    Registers,
    address_of,
    lock_address,
)
from aiefold.dialect_ext.syntax.op_syntax import SEGMENTS
from aiefold.dialect_ext.to_model.bds import packet_of
from aiefold.dialect_ext.to_model.evaluator import Evaluator, View
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.bd_attributes import BD_ATTRIBUTES, to_fields
from aiefold.model.bd_registers import in_words, lock_field
from aiefold.model.sequence import (
    BlockWrite,
    Channel,
    CreateScratchpad,
    Event,
    LoadPdi,
    Other,
    Patch,
    Poll,
    Preempt,
    Push,
    UpdateRegister,
    Wait,
    Write,
)

#: An op of ours for an instruction that mlir-aie has none for, and an attribute for one that has spare bits set.
WORDS = "aiefold.words"
#: A precondition on scalars, with the attribute that is its message.
ASSERTIONS = {"cf.assert": "msg", "aiex.npu.require": "message"}

_WORD = 2**32
#: Of `writebd`'s attributes, these are not fields as they stand. mlir-aie never writes `d2_size`.
_NOT_FIELDS = frozenset({"column", "row", "bd_id", "buffer_offset", "d2_size", "ddr_id"})


def words_in(attribute: ir.Attribute) -> tuple[int, ...]:
    return tuple(word % _WORD for word in attribute) if isinstance(attribute, ir.DenseI32ArrayAttr) else ()


class InstructionReader:
    """Each method gives the events of one op. They raise FieldError and UndecidedError."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._device = evaluator.device
        self._globals: dict[str, tuple[int, ...]] = {}
        self.by_op: dict[str, Callable[[ir.Operation], Iterator[Event]]] = {
            "aiex.npu.write32": self._write,
            "aiex.npu.maskwrite32": self._masked,
            "aiex.npu.maskpoll": self._masked,
            "aiex.npu.blockwrite": self._block_write,
            "aiex.npu.blockwrite_values": self._block_write_values,
            "aiex.npu.rtp_write": self._parameter_write,
            "aiex.npu.writebd": self._write_bd,
            "aiex.npu.push_queue": self._push,
            "aiex.npu.sync": self._sync,
            "aiex.npu.address_patch": self._patch,
            "aiex.npu.preempt": self._preempt,
            "aiex.npu.load_pdi": self._load_pdi,
            "aiex.npu.create_scratchpad": self._create_scratchpad,
            "aiex.npu.update_from_scratchpad": self._update,
            "aiex.npu.assert_bd_field": self._assert_range,
            "aiex.npu.assert_bd_divisible": self._assert_divisible,
            **dict.fromkeys(ASSERTIONS, self._assert),
            "aiex.set_lock": self._set_lock,
            "aiex.core_reset": self._reset_core,
            "aiex.dma_channel_reset": self._reset_channel,
            "aiex.dma_channel_reset_for": self._rearm,
            WORDS: self._other,
        }

    def controller(self, channel: Channel) -> int | None:
        """aiecc gives an id to each tile that is declared without one, and placing drops a logical tile's own."""
        tile, model = self._device.placed_tiles.get(channel.tile), self._device.model
        if tile is None or not 0 <= channel.row < model.rows:
            return None
        packet = packet_of(tile.attributes.get("controller_id")) if tile.name == "aie.tile" else None
        return packet[1] if packet else model.default_controller_id(channel.row)

    def _stated(self, op: ir.Operation, name: str, default: int | None = None) -> int:
        attribute = op.attributes.get(name)
        value = default if attribute is None else integer(attribute)
        if value is None:
            raise self._evaluator.undecided(op, f"it has no integer '{name}'")
        return value

    def _numbers(self, op: ir.Operation, *names: str) -> list[int]:
        """Unsigned words that are attributes up to 1.3, and since then the last operands."""
        if names[0] in op.attributes or len(op.operands) < len(names):
            return [_word(self._stated(op, name), name) for name in names]
        operands = list(op.operands)[-len(names) :]
        pairs = zip(operands, names, strict=True)
        return [_word(self._evaluator.number(op, value, f"its {name}"), name) for value, name in pairs]

    def _address(self, op: ir.Operation, offset: int) -> int:
        attributes = op.attributes
        if "buffer" in attributes:
            return self._in_buffer(op, offset)
        if "column" in attributes and "row" in attributes:
            # With a tile given, only the offset within the tile counts.
            return address_of(self._stated(op, "column"), self._stated(op, "row"), offset % TILE_BYTES)
        return offset

    def _in_buffer(self, op: ir.Operation, index: int) -> int:
        buffer = self._symbol(op, "buffer", "aie.buffer")
        memory, offset_bits = self._evaluator.buffer(buffer)
        if not isinstance(memory.which, tuple):
            raise self._evaluator.undecided(op, f"{memory} has no address yet")
        return address_of(*memory.which, offset_bits // 8 + index * WORD_BYTES)  # type: ignore[call-arg]

    def _symbol(self, op: ir.Operation, attribute: str, kind: str) -> ir.Operation:
        name = symbol_name(op.attributes.get(attribute))
        target = self._device.all_symbols.get(name or "")
        if target is None or target.name != kind:
            raise self._evaluator.undecided(op, f"the device has no {kind} named @{name}")
        return target

    def _tile(self, op: ir.Operation, value: ir.Value | None) -> tuple[int, int]:
        tile = None if value is None else self._device.tile(value)
        if tile is None or tile.column is None or tile.row is None:
            raise self._evaluator.undecided(op, "its tile has no place yet")
        return tile.column, tile.row

    def _registers(self, row: int) -> Registers:
        return REGISTERS[self._device.model.kind_of_row(row)]

    def _write(self, op: ir.Operation) -> Iterator[Event]:
        address, value = self._numbers(op, "address", "value")
        yield Write(op.location, self._address(op, address), value)

    def _masked(self, op: ir.Operation) -> Iterator[Event]:
        address, value, mask = self._numbers(op, "address", "value", "mask")
        yield (Poll if op.name.endswith("poll") else Write)(op.location, self._address(op, address), value, mask)

    def _block_write(self, op: ir.Operation) -> Iterator[Event]:
        source = defining_op(op.operands[0]) if len(op.operands) else None
        if source is None or source.name != "memref.get_global":
            raise self._evaluator.undecided(op, "its data is not a memref.global")
        name = symbol_name(source.attributes["name"]) or ""
        if name not in self._globals:
            data = self._symbol(source, "name", "memref.global").attributes.get("initial_value")
            if not isinstance(data, ir.DenseIntElementsAttr) or data.type.element_type.width != 32:
                raise self._evaluator.undecided(op, f"@{name} has no initial value of 32-bit integers")
            self._globals[name] = tuple(data[index] % _WORD for index in range(len(data)))
        names_tile = "buffer" not in op.attributes and "column" in op.attributes and "row" in op.attributes
        address = self._address(op, _word(self._stated(op, "address"), "address"))
        yield BlockWrite(op.location, address, self._globals[name], names_tile)

    def _block_write_values(self, op: ir.Operation) -> Iterator[Event]:
        address, *words = self._numbers(op, "address", *["value"] * (len(op.operands) - 1))
        yield BlockWrite(op.location, address, tuple(words))

    def _parameter_write(self, op: ir.Operation) -> Iterator[Event]:
        yield Write(op.location, self._in_buffer(op, self._stated(op, "index")), *self._numbers(op, "value"))

    def _write_bd(self, op: ir.Operation) -> Iterator[Event]:
        column, row, bd_id = (self._stated(op, name) for name in ("column", "row", "bd_id"))
        registers = self._registers(row)
        kind = registers.descriptor.kind
        names = op.attributes.keys()
        values = {name: self._stated(op, name) for name in names if name not in _NOT_FIELDS and "." not in name}
        for name in ("lock_acq_val", "lock_rel_val"):
            values[name] = lock_field(values[name]) if values.get(name, 0) < 0 else values.get(name, 0)
        values["buffer_length"] %= _WORD
        offset = self._stated(op, "buffer_offset") % _WORD
        values["address"] = in_words(offset, 8, "buffer_offset") if kind is TileKind.CORE else offset
        values |= to_fields(
            {name: values.pop(name) for name in BD_ATTRIBUTES if name in values}, self._device.model, kind
        )
        if kind is TileKind.SHIM:
            values["d2_size"] = self._stated(op, "d2_size", 0)  # For `pack` to refuse, as mlir-aie does.
        if not 0 <= bd_id < registers.descriptors:
            raise FieldError(f"bd_id is {bd_id}, but a {kind.value} tile has {registers.descriptors} descriptors")
        address = address_of(column, row, registers.descriptor_at(bd_id))
        yield BlockWrite(op.location, address, registers.descriptor.pack(values))

    def _push(self, op: ir.Operation) -> Iterator[Event]:
        channel = Channel(*(self._stated(op, name) for name in ("column", "row", "direction", "channel")))
        repeats, bd_id = self._numbers(op, "repeat_count", "bd_id")
        token = str(op.attributes.get("issue_token")) == "true"
        yield Push(op.location, channel, bd_id, repeats + 1, token, self.controller(channel))

    def _sync(self, op: ir.Operation) -> Iterator[Event]:
        *place, columns, rows = self._numbers(op, "column", "row", "direction", "channel", "column_num", "row_num")
        if place[2] > 1:
            raise FieldError(f"the direction is {place[2]}, and must be 0 for S2MM or 1 for MM2S")
        yield Wait(op.location, Channel(*place), columns, rows)

    def _patch(self, op: ir.Operation) -> Iterator[Event]:
        operands, address = list(op.operands), _word(self._stated(op, "addr"), "addr")
        has_address, _, has_buffer = list(op.attributes[SEGMENTS]) if SEGMENTS in op.attributes else (0, 1, 0)
        view = self._evaluator.get(operands.pop()) if has_buffer else None
        if has_address:
            address = _word(self._evaluator.number(op, operands.pop(0), "its register"), "addr")
        offset = self._evaluator.number(op, operands[0], "its offset") if operands else self._stated(op, "arg_plus")
        offset %= 2**64 if operands and str(operands[0].type) == "i64" else _WORD
        if not has_buffer:
            yield Patch(op.location, address, self._stated(op, "arg_idx") % _WORD, offset)
        elif isinstance(view, View) and isinstance(view.memory.which, int):
            yield Patch(op.location, address, view.memory.which, offset + view.offset_bits // 8)
        else:
            raise self._evaluator.undecided(op, "its buffer is not an argument of the sequence")

    def _preempt(self, op: ir.Operation) -> Iterator[Event]:
        yield Preempt(op.location, self._stated(op, "level"))

    def _load_pdi(self, op: ir.Operation) -> Iterator[Event]:
        if "device_ref" in op.attributes and "id" not in op.attributes:
            if symbol_name(op.attributes["device_ref"]) != self._device.name:
                raise self._evaluator.undecided(op, "this configures the array as another device")
            yield LoadPdi(op.location, None, 0, 0)
        else:
            yield LoadPdi(op.location, *(self._stated(op, name, 0) for name in ("id", "size", "address")))

    def _create_scratchpad(self, op: ir.Operation) -> Iterator[Event]:
        yield CreateScratchpad(op.location, self._stated(op, "usage_type", 0), self._stated(op, "size"))

    def _update(self, op: ir.Operation) -> Iterator[Event]:
        address, entry = self._address(op, self._stated(op, "address")), self._stated(op, "state_table_idx")
        yield UpdateRegister(op.location, address, entry, self._stated(op, "func", 1), self._stated(op, "func_arg", 0))

    def _assert(self, op: ir.Operation) -> Iterator[Event]:
        if not self._evaluator.number(op, op.operands[0], "its condition"):
            raise FieldError(f"this does not hold: {symbol_name(op.attributes.get(ASSERTIONS[op.name]))}")
        yield from ()

    def _assert_range(self, op: ir.Operation) -> Iterator[Event]:
        [value], least, most = self._numbers(op, "value"), self._stated(op, "min", 0), self._stated(op, "max")
        if not least <= value <= most:
            raise FieldError(f"the value is {value}, but its field holds {least} to {most}")
        yield from ()

    def _assert_divisible(self, op: ir.Operation) -> Iterator[Event]:
        [value], divisor = self._numbers(op, "value"), self._stated(op, "divisor")
        if divisor and value % divisor and not (value == 1 and "allow_unit" in op.attributes):
            raise FieldError(f"the value is {value}, which is no multiple of {divisor}")
        yield from ()

    def _set_lock(self, op: ir.Operation) -> Iterator[Event]:
        yield self._lock_write(op, self._device.lock_of(op)[0], *self._numbers(op, "value"))

    def _lock_write(self, op: ir.Operation, lock: ir.Operation | None, value: int) -> Write:
        if lock is None or lock.name != "aie.lock" or (number := integer(lock.attributes.get("lockID"))) is None:
            raise self._evaluator.undecided(op, "its lock has no id yet")
        tile = self._tile(op, lock.operands[0] if len(lock.operands) else None)
        return Write(op.location, lock_address(tile, self._device.model.kind_of_row(tile[1]), number, value), value)

    def _reset_core(self, op: ir.Operation) -> Iterator[Event]:
        yield from _pulse(op, address_of(*self._tile(op, op.operands[0]), CORE_CONTROL))

    def _reset_channel(self, op: ir.Operation) -> Iterator[Event]:
        place = (*self._tile(op, op.operands[0]), self._stated(op, "direction"), self._stated(op, "channel"))
        yield from self._pulse_channel(op, Channel(*place))

    def _pulse_channel(self, op: ir.Operation, channel: Channel) -> Iterator[Event]:
        control = self._registers(channel.row).control_at(channel.direction, channel.number)
        yield from _pulse(op, address_of(*channel.tile, control))

    def _rearm(self, op: ir.Operation) -> Iterator[Event]:
        """Resets an ObjectFifo's channels, sets its locks as at the start, and starts the channels again."""
        binding = self._symbol(op, "objfifo", "aie.objectfifo_rearm_binding")
        lists = ("channel_dirs", "channel_indices", "head_bd_ids", "repeat_counts", "lock_inits")
        directions, numbers, heads, repeats, initial = (words_in(binding.attributes.get(name)) for name in lists)
        tiles, locks = list(binding.operands)[: len(directions)], list(binding.operands)[len(directions) :]
        if {len(tiles), len(numbers), len(heads), len(repeats)} != {len(directions)} or len(locks) != len(initial):
            raise self._evaluator.undecided(op, "its binding does not have a BD id and a repeat count for each channel")
        channels = [
            Channel(*self._tile(op, tile), *rest) for tile, *rest in zip(tiles, directions, numbers, strict=True)
        ]
        for channel in channels:
            yield from self._pulse_channel(op, channel)
        for lock, value in zip(locks, initial, strict=True):
            yield self._lock_write(op, defining_op(lock), value)
        for channel, head, repeat in zip(channels, heads, repeats, strict=True):
            token = channel.row == 0 and not channel.direction
            yield Push(op.location, channel, head, repeat + 1, token, self.controller(channel))

    def _other(self, op: ir.Operation) -> Iterator[Event]:
        yield Other(op.location, words_in(op.attributes.get("words")))


def _pulse(op: ir.Operation, address: int) -> Iterator[Event]:
    yield Write(op.location, address, RESET_BIT, RESET_BIT)
    yield Write(op.location, address, 0, RESET_BIT)


def _word(value: int, name: str) -> int:
    if not -_WORD // 2 <= value < _WORD:
        raise FieldError(f"its {name} is {value}, which needs more than 32 bits")
    return value % _WORD

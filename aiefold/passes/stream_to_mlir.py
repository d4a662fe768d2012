"""A stream as a runtime sequence that `emit` turns back into the same bytes. The spelling is 1.4's."""

from aiefold.access import TileKind
from aiefold.access.registers import REGISTERS, WORD_BITS, WORD_BYTES, split_address
from aiefold.dialect_ext.syntax.releases import between
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.lower.stream import container
from aiefold.model.bd_attributes import BD_ATTRIBUTES, from_fields
from aiefold.model.buffer_uses import patched_uses
from aiefold.model.integers import signed
from aiefold.model.replay import replay
from aiefold.model.sequence import (
    DIRECTIONS,
    BlockWrite,
    Channel,
    CreateScratchpad,
    Event,
    LoadPdi,
    Other,
    Patch,
    Poll,
    Preempt,
    RuntimeSequence,
    UpdateRegister,
    Wait,
    Write,
)

#: aiecc declares no more.
_MOST_ARGUMENTS = 16
_PADDING = [f"d{axis}_zero_{side}" for axis in range(3) for side in ("before", "after")]
#: mlir-aie does not write the field of `d2_size`.
_IN_WRITEBD = attributes_of("aiex.npu.writebd", between("1.4", "1.4")) - {"d2_size"}


def as_mlir(sequence: RuntimeSequence) -> str:
    printer = _Printer(sequence)
    body = [printer.op(index, event) for index, event in enumerate(sequence.events)]
    uses = patched_uses(sequence, replay(sequence))
    least = {index: use.least_bytes for index, use in uses.items() if index < _MOST_ARGUMENTS}
    sizes = (min(max(1, least.get(index, 0) // WORD_BYTES), 2**62) for index in range(max(least, default=-1) + 1))
    signature = ", ".join(f"%arg{index}: memref<{size}xi32>" for index, size in enumerate(sizes))
    attributes = [f'aiefold.flow = "{sequence.flow}"'] if sequence.flow == container.ELF else []
    attributes += [f"aiefold.header = {_array(sequence.header)}"] if sequence.header else []
    lines = [
        "module {",
        f"  aie.device({sequence.device.name}) {{",
        *(
            f'    memref.global "private" constant @{name} : memref<{len(words)}xi32> = dense<{_dense(words)}>'
            for words, name in printer.globals.items()
        ),
        f"    aie.runtime_sequence({signature}){_dictionary(attributes, ' attributes')} {{",
        *(f"      {name} = {definition}" for definition, name in printer.values.items()),
        *(f"      {line}" for line in body),
        "    }",
        "  }",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _array(words: tuple[int, ...]) -> str:
    return f"array<i32: {', '.join(str(signed(word, WORD_BITS)) for word in words)}>"


def _dense(words: tuple[int, ...]) -> str:
    return f"[{', '.join(str(signed(word, WORD_BITS)) for word in words)}]" if words else ""


def _dictionary(entries: list[str], keyword: str = "") -> str:
    return f"{keyword} {{{', '.join(sorted(entries))}}}" if entries else ""


class _Printer:
    def __init__(self, sequence: RuntimeSequence) -> None:
        self._sequence = sequence
        #: The name of each value, by the op that defines it, and of each block of data.
        self.values: dict[str, str] = {}
        self.globals: dict[tuple[int, ...], str] = {}

    def op(self, index: int, event: Event) -> str:
        exact = self._sequence.exact_words.get(index)
        head, attributes, types = self._parts(event, plain=exact is None)
        attributes += [f"aiefold.words = {_array(exact)}"] if exact else []
        return f"{head}{_dictionary(attributes)}{types and ' : '}{types}"

    def _constant(self, value: int, bits: int = 32) -> str:
        name = f"%c{value}" if value < 0x1000 else f"%x{value:X}"
        return self.values.setdefault(f"arith.constant {signed(value, bits)} : i{bits}", name)

    def _call(self, name: str, *values: int) -> tuple[str, list[str], str]:
        return f"aiex.npu.{name}({', '.join(map(self._constant, values))})", [], ", ".join(["i32"] * len(values))

    def _parts(self, event: Event, *, plain: bool) -> tuple[str, list[str], str]:
        match event:
            case Write(_, address, value, None):
                return (plain and self._push(address, value)) or self._call("write32", address, value)
            case Write(_, address, value, int(mask)):
                return self._call("maskwrite32", address, value, mask)
            case Poll(_, address, value, mask):
                return self._call("maskpoll", address, value, mask)
            case Wait(_, Channel() as channel, columns, rows):
                return self._call("sync", *channel, columns, rows)
            case BlockWrite():
                return self._bd(event) or self._block(event)
            case Patch(_, address, argument, offset):
                bits = 32 if offset < 2**32 else 64
                attributes = [f"addr = {address} : ui32", f"arg_idx = {signed(argument, WORD_BITS)} : i32"]
                return f"aiex.npu.address_patch({self._constant(offset, bits)} : i{bits})", attributes, ""
            case Preempt(_, level):
                return "aiex.npu.preempt", [f"level = {level} : ui8"], ""
            case LoadPdi(_, pdi_id, size, address):
                bits = 32 if size < 2**31 else 64
                fields = [f"address = {address} : ui64", f"id = {pdi_id} : i32", f"size = {size} : i{bits}"]
                return "aiex.npu.load_pdi", fields, ""
            case CreateScratchpad(_, usage, size):
                return "aiex.npu.create_scratchpad", [f"size = {size} : ui32", f"usage_type = {usage} : ui8"], ""
            case UpdateRegister(_, address, entry, function, argument):
                fields = [
                    f"address = {address} : ui32",
                    f"func_arg = {argument} : ui32",
                    f"state_table_idx = {entry} : ui8",
                ]
                return "aiex.npu.update_from_scratchpad", [*fields, f"func = {function} : i32"], ""
            case Other(_, words):
                return '"aiefold.words"()', [f"words = {_array(words)}"], "() -> ()"
        raise AssertionError(event)

    def _push(self, address: int, value: int) -> tuple[str, list[str], str] | None:
        device = self._sequence.device
        column, row, offset = split_address(address)
        registers = REGISTERS[device.kind_of_row(row)]
        channel, entry = registers.channel_register(offset), registers.queue.unpack([value])
        if not channel or offset != registers.queue_at(*channel[:2]) or registers.queue.pack(entry) != (value,):
            return None
        if column >= device.columns or row >= device.rows:
            return None
        bd_id, repeat = self._constant(entry["bd_id"]), self._constant(entry["repeat_count"])
        target = f"{column}, {row}, {DIRECTIONS[channel[0]]} : {channel[1]}"
        head = f"aiex.npu.push_queue({target}) bd_id {bd_id} repeat {repeat}"
        return head, [f"issue_token = {'true' if entry['issue_token'] else 'false'}"], "i32, i32"

    def _bd(self, write: BlockWrite) -> tuple[str, list[str], str] | None:
        """As `writebd`, if that op can say every bit of it."""
        device = self._sequence.device
        column, row, offset = split_address(write.address)
        kind = device.kind_of_row(row)
        layout, place = REGISTERS[kind].descriptor, REGISTERS[kind].descriptor_word(offset)
        if not place or offset != REGISTERS[kind].descriptor_at(place[0]) or len(write.words) != layout.words:
            return None
        fields = layout.unpack(write.words)
        if write.names_tile or layout.pack(fields) != write.words:
            return None
        values = {"buffer_offset": fields.pop("address") * (WORD_BYTES if kind is TileKind.CORE else 1)}
        for name, value in from_fields(fields, device).items():
            attribute = BD_ATTRIBUTES[name]
            del fields[attribute.field]
            if value is not None and name in _IN_WRITEBD:
                values[name] = value
            elif value != attribute.default:
                return None
        if any(value for name, value in fields.items() if name not in _IN_WRITEBD):
            return None
        values |= {name: value for name, value in fields.items() if name in _IN_WRITEBD}
        values = dict.fromkeys(_PADDING, 0) | values | {"column": column, "row": row, "bd_id": place[0], "d2_size": 0}
        return "aiex.npu.writebd", [f"{name} = {signed(value, WORD_BITS)} : i32" for name, value in values.items()], ""

    def _block(self, write: BlockWrite) -> tuple[str, list[str], str]:
        name = self.globals.setdefault(write.words, f"data{len(self.globals)}")
        type_ = f"memref<{len(write.words)}xi32>"
        data = self.values.setdefault(f"memref.get_global @{name} : {type_}", f"%{name}")
        column, row, offset = split_address(write.address)
        attributes = [f"address = {offset if write.names_tile else write.address} : ui32"]
        attributes += [f"column = {column} : i32", f"row = {row} : i32"] if write.names_tile else []
        return f"aiex.npu.blockwrite({data})", attributes, type_

"""Builds streams and runs them word by word, from the register reference. Shares nothing with aiefold."""

import struct
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

SHIM, MEM, CORE = 0, 1, 2
S2MM, MM2S = 0, 1


def _layout(text):
    """Each field is `name=word:high:low`."""
    return {name: tuple(map(int, bits.split(":"))) for name, bits in (field.split("=") for field in text.split())}


FIELDS = {
    SHIM: _layout("""
        length=0:31:0 address=1:31:2 address_high=2:15:0 packet=2:30:30 packet_id=2:23:19 packet_type=2:18:16
        out_of_order=2:29:24 step0=3:19:0 wrap0=3:29:20 secure=3:30:30 step1=4:19:0 wrap1=4:29:20 burst=4:31:30
        step2=5:19:0 smid=5:31:28 cache=5:27:24 qos=5:23:20 turn_step=6:19:0 turn_wrap=6:25:20 turn=6:31:26
        next=7:30:27 use_next=7:26:26 valid=7:25:25 acquire=7:12:12 acquire_value=7:11:5 acquire_lock=7:3:0
        release_value=7:24:18 release_lock=7:16:13 no_tlast=7:31:31"""),
    MEM: _layout("""
        length=0:16:0 address=1:18:0 packet=0:31:31 packet_id=0:27:23 packet_type=0:30:28 out_of_order=0:22:17
        step0=2:16:0 wrap0=2:26:17 step1=3:16:0 wrap1=3:26:17 step2=4:16:0 wrap2=4:26:17 step3=5:16:0
        turn_step=6:16:0 turn_wrap=6:22:17 turn=6:28:23 next=1:25:20 use_next=1:19:19 valid=7:31:31
        acquire=7:15:15 acquire_value=7:14:8 acquire_lock=7:7:0 release_value=7:30:24 release_lock=7:23:16
        no_tlast=2:31:31"""),
    CORE: _layout("""
        length=0:13:0 address=0:27:14 packet=1:30:30 packet_id=1:23:19 packet_type=1:18:16 out_of_order=1:29:24
        step0=2:12:0 wrap0=3:20:13 step1=2:25:13 wrap1=3:28:21 step2=3:12:0 turn_step=4:12:0 turn_wrap=4:18:13
        turn=4:24:19 next=5:30:27 use_next=5:26:26 valid=5:25:25 acquire=5:12:12 acquire_value=5:11:5
        acquire_lock=5:3:0 release_value=5:24:18 release_lock=5:16:13 no_tlast=5:31:31"""),
}
_FIRST_BD = {SHIM: 0x1D000, MEM: 0xA0000, CORE: 0x1D000}
_FIRST_QUEUE = {SHIM: (0x1D204, 0x1D214), MEM: (0xA0604, 0xA0634), CORE: (0x1DE04, 0x1DE14)}
_MOST_LINKS = 200


def width(row, name):
    _, high, low = FIELDS[row][name]
    return high - low + 1


def _bd_at(column, row, bd):
    return column << 25 | row << 20 | _FIRST_BD[row] + 0x20 * bd


def _queue_at(column, row, direction, number):
    return column << 25 | row << 20 | _FIRST_QUEUE[row][direction] + 8 * number


def bd(number, column=0, row=SHIM, **fields):
    words = [0] * (6 if row == CORE else 8)
    for name, value in ({"valid": 1} | fields).items():
        word, _, low = FIELDS[row][name]
        assert 0 <= value < 1 << width(row, name)
        words[word] |= value << low
    return [1, 0, _bd_at(column, row, number), 16 + 4 * len(words), *words]


def patch(number, argument, offset, column=0):
    return [0x81, 48, 0, 0, 0, 0, _bd_at(column, SHIM, number) + 4, 0, argument, 0, offset % 2**32, offset >> 32]


def push(number, column=0, row=SHIM, direction=MM2S, channel=0, repeat=0, token=0):
    return [0, 0, _queue_at(column, row, direction, channel), 0, token << 31 | repeat << 16 | number, 24]


def wait(column=0, direction=MM2S, channel=0):
    return [0x80, 16, column << 16 | direction, channel << 24 | 0x10100]


def pack(words):
    return struct.pack(f"<{len(words)}I", *words)


def unpack(data):
    return list(struct.unpack(f"<{len(data) // 4}I", data))


def as_hex(data):
    return "".join(f"{word:08X}\n" for word in unpack(data)).encode()


def stream(*ops):
    """For npu2."""
    body = [word for op in ops for word in op]
    return pack([0x06040100, 0x108, len(ops), 16 + 4 * len(body), *body])


def ops_of(data):
    words, at, ops = unpack(data), 4, []
    while at < len(words):
        length = words[at + {0: 5, 1: 3, 3: 6, 0x80: 1, 0x81: 1}[words[at] & 0xFF]] // 4
        ops.append(words[at : at + length])
        at += length
    assert (len(ops), 4 * at) == (words[2], words[3])
    return ops


class Run(NamedTuple):
    #: By (column, row, direction, number): each word's argument, None if it has none, and its byte.
    moved: dict
    #: Whether the reference leaves some of it open, or it never ends.
    in_doubt: bool


_QUEUES = {
    _queue_at(column, row, direction, number): (column, row, direction, number)
    for column in range(8)
    for row in (SHIM, MEM, CORE)
    for direction in (S2MM, MM2S)
    for number in range(6 if row == MEM else 2)
}


class _Machine:
    def __init__(self):
        self.registers, self.patches = {}, {}
        self.moved, self.halted, self.in_doubt = defaultdict(list), set(), False

    def write(self, address, value):
        self.registers[address] = value
        self.patches.pop(address, None)
        if channel := _QUEUES.get(address):
            for _ in range((value >> 16 & 0xFF) + 1):
                self.chain(channel, value & (0x3F if channel[1] == MEM else 0xF))

    def chain(self, channel, number):
        for _ in range(_MOST_LINKS):
            if number is None:
                return
            if channel in self.halted:
                self.in_doubt = True  # Whether a channel goes on after an error is not documented.
                return
            number = self.execute(channel, number)
        self.halted.add(channel)
        self.in_doubt = True

    def execute(self, channel, number):
        column, row = channel[:2]
        base = _bd_at(column, row, number)
        self.in_doubt |= base not in self.registers
        field = {
            name: self.registers.get(base + 4 * word, 0) % (2 << high) >> low
            for name, (word, high, low) in FIELDS[row].items()
        }
        if not field["valid"]:
            self.halted.add(channel)
            return None
        self.in_doubt |= field["turn"] > field["turn_wrap"]
        argument, start = self.patches.get(base + 4, (None, field.get("address_high", 0) << 32 | 4 * field["address"]))
        start = start // 4 + field["turn"] * (field["turn_step"] + 1)
        for position in range(field["length"]):
            word, rest = start, position
            for axis in range(4):
                wrap = field.get(f"wrap{axis}", 0)
                rest, index = divmod(rest, wrap) if wrap else (0, rest)
                word += index * (field.get(f"step{axis}", 0) + 1)
            self.moved[channel].append((argument, 4 * word))
        word, _, low = FIELDS[row]["turn"]
        self.registers[base + 4 * word] ^= (field["turn"] ^ (field["turn"] + 1) % (field["turn_wrap"] + 1)) << low
        return field["next"] if field["use_next"] else None


def run(data, flow="xclbin"):
    machine = _Machine()
    for op in ops_of(data):
        match op[0] & 0xFF:
            case 0:
                machine.write(op[2], op[4])
            case 1:
                for index, value in enumerate(op[4:]):
                    machine.write(op[2] + 4 * index, value)
            case 3:
                machine.write(op[2], machine.registers.get(op[2], 0) & ~op[5] | op[4] & op[5])
            case 0x81:
                added = 2**31 if flow == "xclbin" and op[8] >= 5 else 0
                machine.patches[op[6]] = op[8], (op[11] << 32 | op[10]) - added
    return Run(dict(machine.moved), machine.in_doubt)


def first_differences(first, second):
    """For each channel that differs: the byte of the channel's data, and what each side has there."""
    found = {}
    for channel in first.keys() | second.keys():
        for position, (one, other) in enumerate(zip_longest(first.get(channel, []), second.get(channel, []))):
            if one != other:
                found[channel] = 4 * position, one, other
                break
    return found

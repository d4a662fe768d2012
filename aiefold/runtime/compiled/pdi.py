"""From a PDI to the register writes with which it configures the array."""

from collections.abc import Callable
from typing import NamedTuple

from aiefold.access import DEVICES
from aiefold.access.registers import WORD_BYTES
from aiefold.errors import Position
from aiefold.model.sequence import BlockWrite, Event, RuntimeSequence, Write
from aiefold.runtime.compiled.region import Region

_MAGIC = (0xDD, 0x11223344, 0x55667788, 0x99AABBCC)
_CDO_MAGIC = (4, int.from_bytes(b"CDO\0", "little"))
_CDO_HEADER_BYTES = 20
_MASKED_WRITE, _WRITE, _BLOCK_WRITE, _PADDING = 0x102, 0x103, 0x105, 0x111
_LONG_COMMAND = 255


class PdiConfiguration(NamedTuple):
    writes: RuntimeSequence
    #: Why the writes may not be all that it does, if so.
    doubt: str | None = None


def unknown_configuration(why: str) -> PdiConfiguration:
    return PdiConfiguration(_sequence("", [], lambda _: Position("")), why)


def read_pdi(pdi: Region) -> PdiConfiguration:
    *magic, partitions, header_at = pdi.read("the PDI's header", "4I 12x I I")
    if tuple(magic) != _MAGIC:
        raise pdi.damaged("the PDI does not start as one")
    [data_at] = pdi.read("the PDI's partition header", "32x I", header_at * WORD_BYTES)
    *start, version, length, checksum = pdi.read("the CDO's header", "5I", data_at := data_at * WORD_BYTES)
    events: list[Event] = []
    doubt: str | None
    if partitions != 1 or tuple(start) != _CDO_MAGIC:
        doubt = "its PDI is compressed, encrypted or in several parts"
    elif (sum(start) + version + length + checksum + 1) % 2**32:
        raise pdi.damaged("the CDO's header has a wrong checksum", data_at)
    else:
        events, doubt = _commands(pdi.part("the CDO", data_at + _CDO_HEADER_BYTES, length * WORD_BYTES))

    def locate(origin: object) -> Position:
        return pdi.position(origin - pdi.start if isinstance(origin, int) else 0)

    return PdiConfiguration(_sequence(pdi.file, events, locate), doubt)


def _sequence(file: str, events: list[Event], locate: Callable[[object], Position]) -> RuntimeSequence:
    # A PDI does not give its generation, and both have the same registers, so its device is the widest.
    return RuntimeSequence(file, DEVICES["npu2"], events, locate, {}, None, {})


def _commands(cdo: Region) -> tuple[list[Event], str | None]:
    events: list[Event] = []
    at, doubt = 0, None
    while at < len(cdo.data):
        origin = cdo.start + at
        command, count = cdo.read("a command", "H B x", at)
        if count == _LONG_COMMAND:
            [count] = cdo.read("a command's length", "I", at := at + WORD_BYTES)
        payload = cdo.read("a command", f"{count}I", at + WORD_BYTES)
        at += (1 + count) * WORD_BYTES
        if command == _WRITE and count == 2:
            events.append(Write(origin, *payload))
        elif command == _MASKED_WRITE and count == 3:
            events.append(Write(origin, payload[0], value=payload[2], mask=payload[1]))
        elif command == _BLOCK_WRITE and count >= 2 and not payload[0]:
            events.append(BlockWrite(origin, payload[1], payload[2:]))
        elif command != _PADDING:
            doubt = doubt or f"its PDI has the command {command:#x}, which aiefold does not know"
    return events, doubt

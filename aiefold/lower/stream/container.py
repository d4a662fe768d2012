"""A stream as a file: its header, binary or hex text, and the two flows."""

import re
import struct
from collections.abc import Callable, Sequence

from aiefold import files
from aiefold.access import DEVICES, Device
from aiefold.access.registers import WORD_BYTES
from aiefold.errors import AiefoldError, Position, UsageError
from aiefold.lower.stream import codec
from aiefold.model.sequence import Event, Instruction, Patch, RuntimeSequence

HEADER_WORDS = 4
XCLBIN, ELF = FLOWS = ("xclbin", "elf")

#: With an xclbin, firmware translates the addresses of five buffers. For the others the stream adds the difference.
_TRANSLATED_BUFFERS = 5
_TRANSLATION_BYTES = 0x80000000
_VERSION = (0, 1)
_AIE2, _NPU1, _NPU2 = 2, 3, 4
_BEFORE_2024 = 0x11
_HEX_LINE = re.compile(r"[ \t]*(?:(?:0[xX])?([0-9a-fA-F]{8})[ \t]*)?")
_STARTS_AS_HEX = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:0[xX])?[0-9a-fA-F]{8}\b")


def check_flow(flow: str | None) -> None:
    if flow is not None and flow not in FLOWS:
        raise UsageError(f"unknown flow '{flow}'; choose from {', '.join(FLOWS)}")


def added_to_patch(argument: int, flow: str) -> int:
    return _TRANSLATION_BYTES if flow == XCLBIN and argument >= _TRANSLATED_BUFFERS else 0


def is_stream(data: bytes) -> bool:
    """Whether these bytes are meant as a stream, sound or not, rather than as MLIR text."""
    return not data.strip() or _is_binary(data) or bool(_STARTS_AS_HEX.match(data))


def _is_binary(data: bytes) -> bool:
    # UTF-16 text has zero bytes too, and is refused as text.
    return b"\0" in data[:16] and not data.startswith((b"\xff\xfe", b"\xfe\xff"))


def header_of(device: Device) -> tuple[int, int]:
    generation = _NPU2 if device.is_aie2p else _NPU1
    first = int.from_bytes(bytes((*_VERSION, generation, device.rows)), "little")
    return first, device.mem_tile_rows << 8 | device.columns


def pack(header: tuple[int, int], count: int, body: Sequence[int]) -> bytes:
    total = HEADER_WORDS + len(body)
    return struct.pack(f"<{total}I", *header, count, total * WORD_BYTES, *body)


def as_hex(stream: bytes) -> str:
    return "".join([f"{word:08X}\n" for (word,) in struct.iter_unpack("<I", stream)])


def as_binary(data: bytes, name: str) -> bytes:
    """From binary or hex."""
    words, _ = _words(data, name)
    return struct.pack(f"<{len(words)}I", *words)


def read_stream(data: bytes, name: str, flow: str | None = None) -> RuntimeSequence:
    """Binary or hex. Without a `flow`, it is the xclbin's unless the patches show otherwise."""
    check_flow(flow)
    words, locate = _words(data, name)
    device = _device(words, locate)
    instructions: list[Instruction] = []
    exact_words: dict[int, tuple[int, ...]] = {}
    at = HEADER_WORDS
    try:
        while at < len(words):
            own = words[at : at + codec.length_at(words, at)]
            instruction = codec.decode(own, at * WORD_BYTES)
            if codec.encode(instruction) != own:
                exact_words[len(instructions)] = own
            instructions.append(instruction)
            at += len(own)
    except codec.MalformedError as error:
        raise AiefoldError(str(error), locate(at * WORD_BYTES)) from None
    _check_totals(words, len(instructions), locate)
    patches = [each for each in instructions if isinstance(each, Patch)]
    if flow != ELF:
        flow = ELF if any(each.offset_bytes < added_to_patch(each.argument, XCLBIN) for each in patches) else XCLBIN
    events: list[Event] = [
        each._replace(offset_bytes=each.offset_bytes - added)
        if isinstance(each, Patch) and (added := added_to_patch(each.argument, flow))
        else each
        for each in instructions
    ]
    header = (words[0], words[1])
    return RuntimeSequence(
        name, device, events, locate, {}, None if header == header_of(device) else header, exact_words, flow
    )


def _words(data: bytes, name: str) -> tuple[tuple[int, ...], Callable[[object], Position]]:
    lines: list[int] = []

    def locate(byte: object) -> Position:
        if not isinstance(byte, int):
            return Position(name)
        return Position(name, lines[min(byte // WORD_BYTES, len(lines) - 1)] if lines else 0, byte=byte)

    if not data.strip():
        raise AiefoldError("the file is empty", locate(0))
    if data.startswith(b"xclbin2"):
        raise AiefoldError("this is an xclbin, not an instruction stream", locate(0))
    if data.startswith(b"\x7fELF"):
        raise AiefoldError("this is an ELF file; its stream is the section .ctrltext", locate(0))
    if _is_binary(data):
        count, spare = divmod(len(data), WORD_BYTES)
        if spare:
            raise AiefoldError("the stream is cut off inside a word", locate(count * WORD_BYTES))
        return struct.unpack(f"<{count}I", data), locate
    words: list[int] = []
    for number, line in enumerate(files.as_text(data, name).split("\n"), 1):
        if not (word := _HEX_LINE.fullmatch(line)):
            where = Position(name, number, byte=len(words) * WORD_BYTES)
            raise AiefoldError(f"expected a word of 8 hex digits, not {line.strip()[:40]!r}", where)
        if word[1]:
            words.append(int(word[1], 16))
            lines.append(number)
    return tuple(words), locate


def _device(words: Sequence[int], locate: Callable[[object], Position]) -> Device:
    if words and words[0] == _BEFORE_2024:
        raise AiefoldError("this is the format from before mid-2024; compile the design again", locate(0))
    if len(words) < HEADER_WORDS:
        raise AiefoldError("the stream ends inside its header of 16 bytes", locate(len(words) * WORD_BYTES))
    major, minor, generation, rows = words[0].to_bytes(WORD_BYTES, "little")
    if (major, minor) != _VERSION:
        raise AiefoldError(f"the header gives version {major}.{minor}, and aiefold reads 0.1", locate(0))
    if generation not in (_AIE2, _NPU1, _NPU2):
        raise AiefoldError(f"the header gives generation {generation}; npu1 is 3 and npu2 is 4", locate(2))
    columns, mem_tile_rows, _, _ = words[1].to_bytes(WORD_BYTES, "little")
    kin = [
        each
        for each in DEVICES.values()
        if each.is_aie2p == (generation == _NPU2) and each.mem_tile_rows == mem_tile_rows
    ]
    if not kin:
        raise AiefoldError(f"the header gives {mem_tile_rows} rows of mem tiles, which no such device has", locate(5))
    # Streams from 2024 say 5 columns whatever the design.
    return next((each for each in kin if (each.columns, each.rows) == (columns, rows)), kin[0])


def _check_totals(words: Sequence[int], count: int, locate: Callable[[object], Position]) -> None:
    size = len(words) * WORD_BYTES
    if words[3] > size:
        raise AiefoldError(f"the stream ends here, but its header gives a size of {words[3]} bytes", locate(size))
    if words[3] < size:
        raise AiefoldError(f"the header gives a size of {words[3]} bytes, but the stream has {size}", locate(12))
    if words[2] != count:
        raise AiefoldError(f"the header counts {words[2]} instructions, but the stream has {count}", locate(8))

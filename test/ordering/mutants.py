"""Single changes to a design's text, or to a stream. Each function lists all changes of its kind."""

import itertools
import re

from streams import simulator as sim

_WAIT = r"dma_wait|dma_await_task|npu\.sync"


def _near(number):
    return [number - 1] if number > 2**20 else [each for each in (number - 1, number + 1) if each > 0]


def _numbers(text, pattern, others=_near):
    """An edit is (start, end, new text). The pattern's last group to match is a number."""
    for found in re.finditer(pattern, text):
        for other in others(int(found[found.lastindex], 0)):
            yield *found.span(found.lastindex), str(other)


def _lines(text, pattern):
    return re.finditer(rf"(?m)^(?!\s*//).*(?:{pattern}).*\n", text)


def operands(text):
    for call in re.finditer(r"func\.call @\S+?\((.+?)\) : \((.+?)\)", text):
        names, types = call[1].split(", "), call[2].split(", ")
        for i, j in itertools.combinations(range(len(names)), 2):
            if types[i : i + 1] == types[j : j + 1]:
                swapped = list(names)
                swapped[i], swapped[j] = names[j], names[i]
                yield *call.span(1), ", ".join(swapped)
    for op in re.finditer(r"(?:arith\.(?:sub|add|mul)[if]|memref\.copy) ((%\w+), (%\w+))", text):
        yield *op.span(1), f"{op[3]}, {op[2]}"
    if sequence := re.search(r"aie\.runtime_sequence.*", text):
        for use in re.compile(r"(?:dma_bd|dma_memcpy_nd) ?\((%\w+).*?(memref<.*?>)").finditer(text, sequence.end()):
            for other in re.findall(rf"(%\w+) ?: {re.escape(use[2])}", sequence[0])[:3]:
                yield *use.span(1), other


def constants(text):
    return _numbers(text.partition("aie.runtime_sequence")[0], r"arith\.constant (\d+) : i")


def depths(text):
    for fifo in _lines(text, r"aie\.objectfifo @"):
        for start, end, new in _numbers(fifo[0], r"[,\[] ?(\d+)(?: : i32)?(?=\)|\]\)|(?:, \d+(?: : i32)?)+\]\))"):
            yield fifo.start() + start, fifo.start() + end, new


def dropped_waits(text):
    return ((*wait.span(), "") for wait in _lines(text, _WAIT))


def moved_waits(text):
    """A wait goes behind one of the next few ops that do something, or before the last."""
    ops = list(_lines(text, rf"{_WAIT}|dma_memcpy_nd|dma_start_task|rtp_write|set_lock"))
    for at, wait in enumerate(ops):
        if re.search(_WAIT, wait[0]):
            for op in ops[at + 1 : at + 5]:
                yield wait.start(), op.end(), text[wait.end() : op.end()] + wait[0]
            for op in ops[max(at - 1, 0) : at]:
                yield op.start(), wait.end(), wait[0] + text[op.start() : wait.start()]


def locks(text):
    yield from ((*use.span(), "") for use in _lines(text, r"aie\.use_lock|aiex\.set_lock"))
    yield from _numbers(text, r"aie\.lock\(.*init = (\d+)|set_lock\(%\w+, (\d+)", lambda n: [n + 1, max(n - 1, 0)])
    for use in re.finditer(r"(?:use|set)_lock\((%\w+)", text):
        if tile := re.search(rf"{use[1]} = aie\.lock\((%\w+)", text):
            for other in re.findall(rf"(%\w+) = aie\.lock\({tile[1]}\b", text[: use.start()])[:3]:
                yield *use.span(1), other


def offsets(text):
    """Four elements are whole words, whatever their type."""
    places = [
        r"dma_bd\(.*?offset = (\d+)",
        r"dma_bd\(%\w+ : memref<[^,]*>, (\d+)",
        r"dma_memcpy_nd ?\(%\w+\[\w+, \w+, \w+, (\d+)",
        r"objectfifo\.link.*\[0, (\d+)",
        r"stride = (\d\d+)",
    ]
    return _numbers(text, "|".join(places), lambda number: [number + 4, max(number - 4, 0)])


def parameters(text):
    yield from _numbers(text, r"rtp_write\(@\w+, \d+, (\d+)")
    yield from _numbers(text, r"(%\w+) = arith\.constant (\d+) : i32\n.*rtp_write\(@\w+, \d+, \1\)")
    yield from _numbers(text, r"rtp_write\(@\w+, (\d+)", lambda index: [index ^ 1])


def packet_ids(text):
    places = r"dma_bd.*pkt_id = (\d+)|memcpy_nd.*pkt_id = (\d+)|dma_bd_packet\(\d+, (\d+)|packet_flow\((\w+)"
    return _numbers(text, places, lambda number: [number ^ 1, number ^ 2])


TEXT_KINDS = (operands, constants, depths, dropped_waits, moved_waits, locks, offsets, parameters, packet_ids)


def text_mutant(rng, kind, text):
    """The new text and a description, or None if the design has nothing of that kind."""
    edits = [(start, end, new) for start, end, new in kind(text) if text[start:end] != new]
    if not edits:
        return None
    start, end, new = rng.choice(edits)
    line = text.count("\n", 0, start) + 1
    return text[:start] + new + text[end:], f"line {line}, {text[start:end].strip()[:50]!r} to {new.strip()[:50]!r}"


# In a stream, an edit is (start, end, new ops).


def _flipped(ops, at, word, bit):
    return at, at + 1, [[*ops[at][:word], ops[at][word] ^ 1 << bit, *ops[at][word + 1 :]]]


def is_shim_bd(op):
    return op[0] == 1 and op[2] & 0x1FFFE1F == 0x1D000 and len(op) == 12


def is_lock_or_memory(op):
    """Whether it is a write to those."""
    row, offset = op[2] >> 20 & 0x1F, op[2] & 0xFFFFF
    memory_bytes, first_lock = {sim.SHIM: (0, 0x14000), sim.MEM: (0x80000, 0xC0000)}.get(row, (0x10000, 0x1F000))
    return op[0] == 0 and (offset < memory_bytes or first_lock <= offset < first_lock + 0x400)


def stream_patches(ops):
    for at, op in enumerate(ops):
        if op[0] == 0x81:
            yield from (_flipped(ops, at, 8, 0), _flipped(ops, at, 10, 2))


def stream_bd_fields(ops):
    for at in (at for at, op in enumerate(ops) if is_shim_bd(op)):
        for name in ("length", "step0", "wrap0", "step1", "turn_step", "acquire", "release_value"):
            word, _, low = sim.FIELDS[sim.SHIM][name]
            yield _flipped(ops, at, 4 + word, low)


def stream_packet_ids(ops):
    word, _, low = sim.FIELDS[sim.SHIM]["packet_id"]
    for at, op in enumerate(ops):
        if is_shim_bd(op) and op[4 + word] >> sim.FIELDS[sim.SHIM]["packet"][2] & 1:
            yield _flipped(ops, at, 4 + word, low)


def stream_waits(ops):
    for at, op in enumerate(ops):
        if op[0] == 0x80:
            yield at, at + 1, []
            yield _flipped(ops, at, 2, 0)
            yield at - 1, at + 1, [op, ops[at - 1]]
            yield at, at + 6, [*ops[at + 1 : at + 6], op]


def stream_locks_and_parameters(ops):
    for at, op in enumerate(ops):
        if is_lock_or_memory(op):
            yield from (_flipped(ops, at, 4, 0), (at, at + 1, []))


STREAM_KINDS = (stream_patches, stream_bd_fields, stream_packet_ids, stream_waits, stream_locks_and_parameters)


def stream_mutant(rng, kind, stream):
    ops = sim.ops_of(stream)
    edits = [(start, end, new) for start, end, new in kind(ops) if ops[start:end] != new]
    if not edits:
        return None
    start, end, new = rng.choice(edits)
    ops[start:end] = new
    body = [word for op in ops for word in op]
    return sim.pack([*sim.unpack(stream[:8]), len(ops), 16 + 4 * len(body), *body]), f"instruction {start}"

"""A stream for people to read: as transfers, or as registers."""

from collections.abc import Iterator
from math import prod
from typing import Any

from aiefold.access.registers import CONTROLLER_MASK, REGISTERS, WORD_BYTES, split_address
from aiefold.model.bd import AnyBd, Unreadable
from aiefold.model.buffer_uses import patched_uses
from aiefold.model.replay import Step, replay
from aiefold.model.sequence import (
    DIRECTIONS,
    BlockWrite,
    Other,
    Patch,
    Poll,
    RuntimeSequence,
    Task,
    UpdateRegister,
    Wait,
    Write,
)

Record = dict[str, Any]

_NAMES = {Write: "write", BlockWrite: "block write", UpdateRegister: "update register", Other: "other"}
_SHOWN_WORDS = 8
_DIRECTIONS = {(True, False): "in", (False, True): "out", (True, True): "in/out", (False, False): "unused"}


def buffers_of(sequence: RuntimeSequence, steps: list[Step]) -> list[Record]:
    return [
        {"index": index, "direction": _DIRECTIONS[use[:2]], "least_bytes": use.least_bytes}
        for index, use in patched_uses(sequence, steps).items()
    ]


def describe(sequence: RuntimeSequence, *, raw: bool) -> Record:
    """Plain data, as `--json` prints it. Sizes and strides count words, outermost first."""
    steps = replay(sequence)
    # Who gets the tokens is part of a push.
    shown = sequence.events if raw else [s for s in steps if not (isinstance(s, Write) and s.mask == CONTROLLER_MASK)]
    return {
        "device": sequence.device.name,
        "flow": sequence.flow,
        "instructions": len(sequence.events),
        "steps": [_step(step, sequence) for step in shown],
        "arguments": buffers_of(sequence, steps),
    }


def transfers_of(sequence: RuntimeSequence) -> list[Record]:
    return [_step(step, sequence) for step in replay(sequence) if isinstance(step, Task)]


def _step(step: Step, sequence: RuntimeSequence) -> Record:
    record: Record = {"at": step.origin}
    if isinstance(step, Task):
        bds = [_bd(each) for each in step.chain]
        record |= {"kind": "transfer", "channel": str(step.channel), "runs": step.runs, "token": step.token}
        return record | {"descriptors": bds, "loops_to": step.loops_to}
    if isinstance(step, Wait):
        return record | {"kind": "wait", "channel": str(step.channel), "columns": step.columns, "rows": step.rows}
    name = _NAMES.get(type(step)) or "".join(f" {c}" if c.isupper() else c for c in type(step).__name__).strip().lower()
    record |= {"kind": name} | {
        key: value for key, value in step._asdict().items() if key not in ("origin", "names_tile")
    }
    if isinstance(step, Write | BlockWrite | Patch | Poll | UpdateRegister):
        record |= _register(step, sequence)
    return record


def _bd(bd: AnyBd) -> Record:
    if isinstance(bd, Unreadable):
        return {"unknown": bd.why}
    shape, memory, locks_and_packet = bd.shape, bd.memory, bd.locks_and_packet
    dims = shape.dims or ((shape.length, 1),)
    return {
        "bd_id": bd.bd_id,
        "memory": str(memory),
        "argument": memory.which if memory.kind == "argument" else None,
        "offset_bytes": bd.offset_bits // 8,
        "length_words": shape.length,
        "sizes": [size for size, _ in dims],
        "strides": [stride for _, stride in dims],
        "iteration": {**shape.iteration._asdict(), "first": bd.first_iteration}
        if shape.iteration.size > 1 or bd.first_iteration
        else None,
        "padding": [list(pair) for pair in shape.padding] or None,
        "packet": locks_and_packet.packet and dict(zip(("type", "id"), locks_and_packet.packet, strict=True)),
        "acquire": locks_and_packet.acquire and locks_and_packet.acquire._asdict(),
        "release": locks_and_packet.release and locks_and_packet.release._asdict(),
    }


def _register(step: Write | BlockWrite | Patch | Poll | UpdateRegister, sequence: RuntimeSequence) -> Record:
    column, row, offset = split_address(step.address)
    registers = REGISTERS[sequence.device.kind_of_row(row)]
    name, fields = f"{offset:#07x}", None
    if place := registers.descriptor_word(offset):
        name = f"BD {place[0]} word {place[1]}"
        if isinstance(step, BlockWrite) and not place[1] and len(step.words) == registers.descriptor.words:
            name, fields = f"BD {place[0]}", registers.descriptor.unpack(step.words)
    elif channel := registers.channel_register(offset):
        name = f"{DIRECTIONS[channel[0]]} {channel[1]} {'queue' if channel[2] else 'control'}"
        fields = registers.queue.unpack([step.value]) if channel[2] and isinstance(step, Write) else None
    elif (lock := registers.lock_register(offset)) is not None:
        name = f"lock {lock}"
    return {"register": f"({column}, {row}) {name}", "fields": fields and {k: v for k, v in fields.items() if v}}


def as_text(report: Record) -> str:
    title = (
        f"{report['device']}, {report['instructions']} instructions. Sizes and strides count {WORD_BYTES}-byte words."
    )
    steps = (line for step in report["steps"] for line in _lines(step))
    arguments = map(argument_line, report["arguments"])
    flow = ["Its patches are for the full-ELF flow."] if report["flow"] == "elf" else []
    return "\n".join([title, *flow, "", *steps, "", *arguments]).rstrip() + "\n"


def argument_line(argument: Record) -> str:
    return "argument {index}: {direction}, at least {least_bytes} bytes".format(**argument)


def transfer_lines(step: Record, start: str = "") -> Iterator[str]:
    ending = (f"  runs {step['runs']}" if step["runs"] > 1 else "") + ("  token" if step["token"] else "")
    texts = [_bd_text(each) for each in step["descriptors"]] or ["nothing: its BD is not valid"]
    if step["loops_to"] is not None:
        texts.append(f"BD {step['descriptors'][step['loops_to']].get('bd_id')} again, for ever")
    yield f"{start}{step['channel']}  {texts[0]}{ending}"
    yield from (f"{'then':>{len(start) + len(step['channel'])}}  {text}" for text in texts[1:])


def _lines(step: Record) -> Iterator[str]:
    start = f"{step['at']:>7}  "
    if step["kind"] == "transfer":
        yield from transfer_lines(step, f"{start}push  ")
    elif step["kind"] == "wait":
        area = f"  on {step['columns']} by {step['rows']} tiles" if (step["columns"], step["rows"]) != (1, 1) else ""
        yield f"{start}wait  {step['channel']}{area}"
    else:
        hidden = ("at", "kind", "register", "fields", "address" if "register" in step else "")
        parts = [_part(key, value) for key, value in step.items() if key not in hidden and value is not None]
        yield start + "  ".join([step["kind"], *([step["register"]] if "register" in step else []), *parts])
        if step.get("fields"):
            yield " " * (len(start) + 4) + " ".join(f"{name}={value}" for name, value in step["fields"].items())


def _part(key: str, value: Any) -> str:
    if key == "words":
        more = f" ... ({len(value)} words)" if len(value) > _SHOWN_WORDS else ""
        return " ".join(f"{word:08X}" for word in value[:_SHOWN_WORDS]) + more
    return f"{key} {value:#010x}" if key in ("value", "mask", "address") else f"{key.replace('_', ' ')} {value}"


def _bd_text(bd: Record) -> str:
    if "unknown" in bd:
        return f"unknown: {bd['unknown']}"
    text = "BD {bd_id}  {memory}  offset {offset_bytes} bytes  sizes {sizes}  strides {strides}".format(**bd)
    if bd["length_words"] != prod(bd["sizes"]):
        text += f"  length {bd['length_words']}"
    for key in ("iteration", "padding", "packet", "acquire", "release"):
        if detail := bd[key]:
            shown = (
                ", ".join(f"{name} {value}" for name, value in detail.items()) if isinstance(detail, dict) else detail
            )
            text += f"  {key} ({shown})"
    return text

"""`verify` from bytes to verdict: reads both sides, and pairs their sequences."""

from aiefold import files
from aiefold.analysis.equivalence import compare
from aiefold.analysis.events import Patch, RuntimeSequence
from aiefold.analysis.program import Program
from aiefold.analysis.reading.arguments import check_all_bind
from aiefold.analysis.reading.programs import Entry, entries_of, only_sequence
from aiefold.analysis.reading.weights.records import buffer_indices, read_packings
from aiefold.analysis.reading.weights.unpacking import as_consumed
from aiefold.analysis.verdict import Difference, Side, Verdict
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.reader import read_design
from aiefold.errors import UndecidedError
from aiefold.lower.stream import container

_Side = Entry | RuntimeSequence


def verify(sides: list[tuple[bytes, str]], bindings: dict[str, int], wanted: str | None, flow: str | None) -> Verdict:
    container.check_flow(flow)
    first, second = (_read(data, name, flow) for data, name in sides)
    verdict = Verdict()
    pairs: list[tuple[_Side, _Side]]
    if isinstance(first, Design) and isinstance(second, Design):
        pairs = _paired(first, second, wanted, verdict)
    else:
        pairs = [(_only(first, wanted), _only(second, wanted))]
        _check_flows(*pairs[0], flow, verdict)
    check_all_bind([side.op for pair in pairs for side in pair if isinstance(side, Entry) and side.op], bindings)
    configured: set[str] = set()
    for pair in pairs:
        device = pair[0].device.name if all(isinstance(side, Entry) for side in pair) else None
        try:
            found = compare(*_programs(pair, bindings, configured=device not in {None, *configured}))
        except UndecidedError as error:
            found = Verdict(undecided=list(error.diagnostics))
        configured.add(device or "")
        verdict.add(found, f"{pair[0].name}: " if len(pairs) > 1 else "")
    return verdict


def _read(data: bytes, name: str, flow: str | None) -> Design | RuntimeSequence:
    if container.is_stream(data):
        return container.read_stream(data, name, flow)
    return read_design(files.as_text(data, name), name)


def _only(read: Design | RuntimeSequence, wanted: str | None) -> _Side:
    return only_sequence(read, wanted) if isinstance(read, Design) else read


def _programs(pair: tuple[_Side, _Side], bindings: dict[str, int], *, configured: bool) -> list[Program]:
    entries = [side for side in pair if isinstance(side, Entry) and side.op]
    packings = [read_packings(entry.design, entry.op) for entry in entries]
    if len(entries) == 2 and packings[0] != packings[1]:
        # One side may have lost its scalars to --bind, so the same index can be another buffer.
        buffers = [buffer_indices(entry.op) for entry in entries]
        packed = {own.index(index) for own, found in zip(buffers, packings, strict=True) for index in found}
        weights = [{index for place, index in enumerate(own) if place in packed} for own in buffers]
        return [
            as_consumed(entry, own, bindings, is_alone=len(entry.device.sequences) == 1)
            for entry, own in zip(entries, weights, strict=True)
        ]
    return [
        side.program(bindings, configured=configured) if isinstance(side, Entry) else Program(side.locate, side, None)
        for side in pair
    ]


def _paired(first: Design, second: Design, wanted: str | None, verdict: Verdict) -> list[tuple[_Side, _Side]]:
    """By name, unless each design has just one."""
    entries = [entries_of(design, wanted) for design in (first, second)]
    if len(entries[0]) == len(entries[1]) == 1:
        return [(entries[0][0], entries[1][0])]
    by_name = [_named(each) for each in entries]
    for name in sorted(by_name[0].keys() ^ by_name[1].keys()):
        sides = (
            Side("it" if name in named else "none of that name", design.locate(None))
            for design, named in zip((first, second), by_name, strict=True)
        )
        verdict.differences.append(Difference(f"the sequence {name}", None, *sides))
    return [(entry, by_name[1][name]) for name, entry in by_name[0].items() if name in by_name[1]]


def _named(entries: list[Entry]) -> dict[str, Entry]:
    named: dict[str, Entry] = {}
    for entry in entries:
        # Before 1.3, devices and sequences needed no names.
        named[f"{entry.name} (number {len(named) + 1})" if entry.name in named else entry.name] = entry
    return named


def _check_flows(first: _Side, second: _Side, flow: str | None, verdict: Verdict) -> None:
    """A stream for the wrong flow moves its sixth and later buffers 2 GiB off."""
    flows = []
    for side in (first, second):
        stated = side.op.attributes.get("aiefold.flow") if isinstance(side, Entry) and side.op else None
        flows.append(
            side.flow if isinstance(side, RuntimeSequence) else flow or (stated and stated.value) or container.XCLBIN
        )
    late = [
        side.locate(event.origin)
        for side in (first, second)
        if isinstance(side, RuntimeSequence)
        for event in side.events
        if isinstance(event, Patch) and container.added_to_patch(event.argument, container.XCLBIN)
    ]
    if flows[0] != flows[1] and late:
        texts = {
            container.XCLBIN: "patches for an xclbin, which add 0x80000000",
            container.ELF: "patches that are 2 GiB off with an xclbin; for the full-ELF flow, give --flow=elf",
        }
        places = [
            side.design.locate(None) if isinstance(side, Entry) else late[-index]
            for index, side in enumerate((first, second))
        ]
        sides = (Side(texts.get(str(each), str(each)), place) for each, place in zip(flows, places, strict=True))
        verdict.differences.append(Difference("the address of the sixth or a later buffer", None, *sides))

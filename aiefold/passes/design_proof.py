"""Whether one design can replace another: what `aiefold verify` asks, and what a plugin's pass can be held to."""

from collections.abc import Sequence
from itertools import chain, islice

from aiefold.analysis.verify.new_faults import new_faults
from aiefold.analysis.verify.packed_weights import as_consumed
from aiefold.analysis.verify.replacement import can_replace, move_the_same
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import check_all_bind
from aiefold.dialect_ext.to_model.entry_points import EntryPoint, entries_of
from aiefold.dialect_ext.to_model.packings import buffer_indices, read_packings
from aiefold.dialect_ext.to_model.program import read_program
from aiefold.errors import UndecidedError
from aiefold.model.device import DeviceModel
from aiefold.model.program import Program
from aiefold.model.sequence import RuntimeSequence
from aiefold.passes.whole_designs import departure, difference_in_ending, new_findings

Compared = EntryPoint | RuntimeSequence


def compare_designs(
    first: Design, second: Design, bindings: dict[str, int], wanted: str | None = None, *, transfers_only: bool = False
) -> Verdict:
    verdict = Verdict()
    pairs = _paired(first, second, wanted, verdict)
    verdicts = compare_pairs(pairs, bindings, transfers_only)
    if pairs and verdict:
        _compare_the_rest(pairs, verdicts, bindings, transfers_only)
        if not (transfers_only or all(verdicts)):
            verdicts = _end_to_end(pairs, verdicts, bindings)
            _compare_endings(pairs, verdicts, bindings)
    for pair, found in zip(pairs, verdicts, strict=True):
        verdict.add(found, f"{pair[0].name}: " if len(pairs) > 1 else "")
    return verdict


def compare_pairs(
    pairs: Sequence[tuple[Compared, Compared]], bindings: dict[str, int], transfers_only: bool
) -> list[Verdict]:
    """A device's configuration is compared with the first of its sequences."""
    check_all_bind([side.op for pair in pairs for side in pair if isinstance(side, EntryPoint) and side.op], bindings)
    configured: set[object] = set()
    verdicts = []
    for pair in pairs:
        device = pair[0].device.op if isinstance(pair[0], EntryPoint) else None
        verdicts.append(_compare(pair, bindings, device not in configured, transfers_only))
        configured.add(device)
    return verdicts


def _paired(first: Design, second: Design, wanted: str | None, verdict: Verdict) -> list[tuple[EntryPoint, EntryPoint]]:
    """By name, unless each design has just one."""
    entries = [entries_of(design, wanted) for design in (first, second)]
    if len(entries[0]) == len(entries[1]) == 1:
        return [(entries[0][0], entries[1][0])]
    by_name = [_named(each) for each in entries]
    for name in sorted(by_name[0].keys() ^ by_name[1].keys()):
        sides = (
            Side("one of that name" if name in named else "none of that name", design.locate(None))
            for design, named in zip((first, second), by_name, strict=True)
        )
        verdict.differences.append(Difference(f"the sequence {name}", None, *sides))
    return [(entry, by_name[1][name]) for name, entry in by_name[0].items() if name in by_name[1]]


def _named(entries: list[EntryPoint]) -> dict[str, EntryPoint]:
    named: dict[str, EntryPoint] = {}
    for entry in entries:
        # Before 1.3, devices and sequences needed no names.
        named[f"{entry.name} (number {len(named) + 1})" if entry.name in named else entry.name] = entry
    return named


def _compare(
    pair: tuple[Compared, Compared], bindings: dict[str, int], configured: bool, transfers_only: bool
) -> Verdict:
    try:
        programs = _programs(pair, bindings)
        if not configured and all(each.device for each in programs):
            programs[1] = programs[1]._replace(device=programs[0].device)
        elif (first := programs[0].device) and (second := programs[1].device):
            # Both meet the release that the second is written for, and so its placer.
            programs[0] = programs[0]._replace(device=first._replace(placer_release=second.placer_release))
        for program in programs:
            program.require_understood()
        found = move_the_same(*programs) if transfers_only else can_replace(*programs)
        are_designs = all(each.device for each in programs)
        for program in programs if found and are_designs else ():
            program.require_readable()
        if found and not transfers_only:
            found.undecided += islice(new_faults(*programs), 1)
    except UndecidedError as error:
        return Verdict(undecided=list(error.diagnostics))
    if not are_designs:
        found.warnings[:0] = [warning for each in programs if each.sequence for warning in each.sequence.warnings]
    return found


def _programs(pair: tuple[Compared, Compared], bindings: dict[str, int]) -> list[Program]:
    entries = [side for side in pair if isinstance(side, EntryPoint) and side.op]
    packings = [read_packings(entry.design, entry.op) for entry in entries]
    if len(entries) == 2 and packings[0] != packings[1]:
        # One side may have lost its scalars to --bind, so the same index can be another buffer.
        buffers = [buffer_indices(entry.op) for entry in entries]
        packed = {own.index(index) for own, found in zip(buffers, packings, strict=True) for index in found}
        weights = [{index for place, index in enumerate(own) if place in packed} for own in buffers]
        return [
            as_consumed(read_program(entry, bindings), own, is_alone=len(entry.device.sequences) == 1)
            for entry, own in zip(entries, weights, strict=True)
        ]
    return [
        read_program(side, bindings) if isinstance(side, EntryPoint) else Program(side.locate, side) for side in pair
    ]


def _compare_the_rest(
    pairs: Sequence[tuple[EntryPoint, EntryPoint]],
    verdicts: list[Verdict],
    bindings: dict[str, int],
    transfers_only: bool,
) -> None:
    """Changes the verdicts. Sequences that cannot be followed are the same if they are written alike, or folded."""
    if any(found.differences for found in verdicts):
        return
    designs, sides = [entry.design for entry in pairs[0]], list(zip(*pairs, strict=True))
    if not all(verdicts):
        decided = [[entry for entry, found in zip(side, verdicts, strict=True) if found] for side in sides]
        if departure(designs, decided, literal=True) is None:
            for found in verdicts:
                found.undecided.clear()
            return
    if transfers_only:
        return
    if objection := departure(designs, [entries_of(design) for design in designs], literal=False):
        verdicts[0].note(objection)


def _end_to_end(
    pairs: Sequence[tuple[EntryPoint, EntryPoint]], verdicts: list[Verdict], bindings: dict[str, int]
) -> list[Verdict]:
    """For two that differ part by part. One part may make up for another, so this has the last word where it can."""
    try:
        programs = [[read_program(entry, bindings) for entry in pair] for pair in pairs]
        for program in (program for own in programs for program in own):
            program.require_understood()
    except UndecidedError:
        return verdicts
    devices = [[each.device for each in own if each.device] for own in programs]
    if not all(entry.op for pair in pairs for entry in pair) or not any(
        own[0].fifos and own[1].fifos for own in devices
    ):
        return verdicts
    differences = [each for found in verdicts for each in found.differences]
    if all(each.byte is None for each in differences) and all(_fifos(own[0]) == _fifos(own[1]) for own in devices):
        return verdicts
    from aiefold.analysis.verify.end_to_end import compare_end_to_end  # Most comparisons start sooner without it.

    designs = [entry.design for entry in pairs[0]]
    found = [Verdict() for _ in pairs]
    if objection := departure(designs, [entries_of(design) for design in designs], literal=True, with_fifos=False):
        found[0].note(objection)
    else:
        found = [compare_end_to_end(*own) for own in programs]
    if all(found):
        faults = chain(*(new_faults(*own) for own in programs), new_findings(pairs, bindings))
        found[0].undecided += islice(faults, 1)
    is_relinked = any(_fifos(own[0], linked=True) != _fifos(own[1], linked=True) for own in devices)
    if is_relinked or all(each.proved for each in found) or not (differences or objection):
        return found
    return verdicts


def _fifos(device: DeviceModel, *, linked: bool = False) -> list[object]:
    """Without their places in the text. Or only those that are `linked`, and without their depths."""
    fifos = (
        (fifo[4:], name, [end._replace(tile=0, depth=0) if linked else end for end in fifo.ends], linked or fifo[3])
        for name, fifo in sorted(device.fifos.items())
        if not linked or device.links_of(fifo)
    )
    return [*fifos, *(link[1:] for link in device.links)]


def _compare_endings(
    pairs: Sequence[tuple[EntryPoint, EntryPoint]], verdicts: list[Verdict], bindings: dict[str, int]
) -> None:
    if any(found.differences for found in verdicts):
        return
    for pair, found in zip(pairs, verdicts, strict=True):
        if (
            found.outcome == "undecided"
            and pair[0].op
            and pair[1].op
            and (ending := difference_in_ending(pair, bindings))
        ):
            found.note(ending)

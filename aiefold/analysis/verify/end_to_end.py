"""Whether two designs with the same cores compute the same, however their ObjectFifos and transfers are laid out.

Where no two parts contend, what a core makes depends only on what it gets. So it is enough that each core gets the
same elements, that each host byte gets the same core's element, and that each access follows the same writes.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from math import lcm

import numpy as np

from aiefold.access import Pattern
from aiefold.access.composing import IrregularError, gathered
from aiefold.access.listing import TooLargeError
from aiefold.access.nesting import nested
from aiefold.analysis.verify.addresses import in_bytes
from aiefold.analysis.verify.fifo_paths import End, Path, Stream, length_of, run
from aiefold.analysis.verify.first_mismatch import first_mismatch
from aiefold.analysis.verify.host_versions import versions_by_case
from aiefold.analysis.verify.locks_and_packets import compare_locks_and_packets
from aiefold.analysis.verify.lowered_design import LoweredDesign, StreamBase, StreamBases, Versions
from aiefold.analysis.verify.ordering import other_effects
from aiefold.analysis.verify.stray_accesses import stray_accesses
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.errors import UndecidedError
from aiefold.model.bd import Memory, Origin
from aiefold.model.machine import Port
from aiefold.model.pieces import Piece
from aiefold.model.program import Program


def compare_end_to_end(first: Program, second: Program) -> Verdict:
    """Takes for granted that all but ObjectFifos, links and sequences is alike, and that the second is sound.

    Something is `proved` only if all data goes the same way.
    """
    verdict = Verdict()
    try:
        _EndToEndProof(first, second, verdict).run()
    except UndecidedError as error:
        verdict.undecided += error.diagnostics
    except IrregularError as error:
        verdict.undecided += UndecidedError(f"cannot follow a stream: {error}", second.locate(None)).diagnostics
    return verdict


class _EndToEndProof:
    def __init__(self, first: Program, second: Program, verdict: Verdict) -> None:
        self._sources, self._verdict = StreamBases(), verdict
        self._designs = [LoweredDesign(each, self._sources) for each in (first, second)]
        self._pairs = list(self._paired())
        #: The channels that no ObjectFifo has.
        self._others = {
            port
            for design in self._designs
            for port in design.tasks.keys() - {port for path in design.paths for port in path.shims.values()}
        }

    def run(self) -> None:
        verdict, (old, new) = self._verdict, self._designs
        verdict.differences += self._differences((None, None))
        if verdict.differences:
            return
        verdict.proved += [f"the path of {path.name}" for path, _ in self._pairs]
        verdict.proved += sorted(f"channel {port}" for port in self._others)
        if objection := next(other_effects(old.written, new.written), None):
            verdict.note(objection)
            return
        self._require_same_objects()
        for op in (op for core in new.machine.cores for op in stray_accesses(core.code)):
            message = f"this {op.name} may show an address, or leave its memref, and objects may lie elsewhere now"
            raise UndecidedError(message, new.machine.locate(op.origin))
        self._require_settled_effects()
        for design in self._designs:
            design.require_finished()
        try:
            for when, versions in versions_by_case(old, new):
                if found := next(self._differences(versions), None):
                    verdict.differences.append(found._replace(subject=f"{when}{found.subject}"))
                    return
        except TooLargeError:
            message = "channels may share host bytes, and aiefold cannot list those to compare their order"
            raise UndecidedError(message, new.machine.locate(None)) from None

    def _paired(self) -> Iterator[tuple[Path, Path]]:
        """By the ends that cores have, or else by those on shims."""

        def key(path: Path) -> frozenset[End]:
            return frozenset(end for end in path.ends if end.core is not None) or frozenset(path.ends)

        old, new = ({key(path): path for path in design.paths} for design in self._designs)
        for ends, path in (old | new).items():
            if ends not in old or ends not in new:
                raise path.doubt("the other design has no ObjectFifo or link with just these cores' ends")
            yield old[ends], new[ends]

    def _differences(self, versions: Sequence[Versions | None]) -> Iterator[Difference]:
        sides = list(zip(self._designs, versions, strict=True))
        for paths in self._pairs:
            hosts = [
                {end: design.stream(port, own) for end, port in path.shims.items()}
                for path, (design, own) in zip(paths, sides, strict=True)
            ]
            if paths[0].outline(with_depths=False) != paths[1].outline(with_depths=False) or any(
                _mismatch([own.get(end, []) for own in hosts]) for end in hosts[0] | hosts[1]
            ):
                yield from self._followed(paths, hosts)
            else:
                for end in hosts[0].keys() & hosts[1].keys():
                    ports = [path.shims[end] for path in paths]
                    self._require_same_marks(ports, each_run=any(fifo.is_packet for fifo in paths[0].fifos))
        for port in self._others:
            self._require_same_marks((port, port), each_run=True)
            origins = [design.tasks[port][0].origin for design in self._designs]
            yield from self._compare(f"channel {port}", [design.stream(port, own) for design, own in sides], origins)

    def _require_same_marks(self, ports: Sequence[Port], *, each_run: bool) -> None:
        tasks = [design.tasks.get(port, []) for design, port in zip(self._designs, ports, strict=True)]
        programs = [design.program for design in self._designs]
        if any(compare_locks_and_packets("", programs, tasks, each_run=each_run)):
            message = f"the tasks of {self._designs[1].machine.port_name(ports[1])} have other runs, locks or packets"
            raise UndecidedError(message, programs[1].locate(tasks[1][0].origin if tasks[1] else None))

    def _followed(self, paths: Sequence[Path], hosts: Sequence[Mapping[End, Stream]]) -> Iterator[Difference]:
        for design, path in zip(self._designs, paths, strict=True):
            path.require_plain()
            if any(task.locks_and_packets for port in path.shims.values() for task in design.tasks.get(port, ())):
                raise path.doubt("its transfers have locks or packets")
        turns = list(map(self._turns, paths, hosts))
        if all(path.is_reversible for path in paths):
            for end in (end for end in paths[0].ends if end.sends):
                streams = [path.sent(end, *own.values()) for path, own in zip(paths, hosts, strict=True)]
                yield from self._at_core(paths, end, streams)
            return
        for end in (end for end in paths[0].ends if not end.sends and end.core is not None):
            if not (hosts[0] or hosts[1]):
                # Two periodic streams that agree for two common periods agree for ever.
                common = 2 * lcm(*(path.turn_bits[end] for path in paths))
                turns = [common // path.turn_bits[end] for path in paths]
            streams = list(map(self._received, paths, (end, end), hosts, turns))
            yield from self._at_core(paths, end, streams)
        written = ([end for end in own if not end.sends] for own in hosts)
        for ends in zip_longest(*written):
            if not all(ends):
                raise paths[1].doubt("it has another number of outputs to the host")
            places = [own[end] for own, end in zip(hosts, ends, strict=True)]
            streams = list(map(self._received, paths, ends, hosts, turns))
            if _mismatch(places):
                places, streams = map(list, zip(*map(_by_address, places, streams), strict=True))
            if _mismatch(places):
                raise paths[1].doubt("it writes other host bytes, or in an order that aiefold cannot sort")
            if (found := _mismatch(streams)) is not None:
                source, bit = self._sources.at(gathered(places[0], [run(1, found[0])])[0].offset)
                origins = [path.fifos[-1].origin for path in paths]
                for each in self._compare(self._describe(source, bit), streams, origins):
                    yield each._replace(byte=None)
        for end in (end for end in paths[0].ends if end.sends and end.core is not None and (hosts[0] or hosts[1])):
            made = {
                count * path.turn_bits[end] // path.ends[end][0].repeat
                for path, count in zip(paths, turns, strict=True)
            }
            if len(made) > 1 or 0 in made:
                raise paths[1].doubt(f"a launch takes none of a core's objects from {end.fifo}, or not as many")

    def _turns(self, path: Path, host: Mapping[End, Stream]) -> int:
        counts = {divmod(length_of(stream), path.turn_bits[end]) for end, stream in host.items()} or {(0, 0)}
        (turns, spare), *others = counts
        if spare or others:
            raise path.doubt("the sequence leaves a part of an object, or of its repeats, for the next launch")
        return turns

    def _received(self, path: Path, sink: End, host: Mapping[End, Stream], turns: int) -> Stream:
        """Of what the host sends, and what the cores make meanwhile."""
        fed = dict(host)
        for end, (fifo, _) in path.ends.items():
            if end.sends and end not in host:
                length = turns * path.turn_bits[end] // fifo.repeat
                fed[end] = [self._sources.placed(StreamBase(end), run(length))] if length else []
        return path.received(sink, fed)

    def _at_core(self, paths: Sequence[Path], end: End, streams: Sequence[Stream]) -> Iterator[Difference]:
        assert end.core is not None
        fifo, at = paths[0].ends[end]
        subject = f"what {paths[0].machine.cores[end.core].name} {'puts in' if end.sends else 'gets from'} {end.fifo}"
        for found in self._compare(subject, streams, [path.ends[end][0].origin for path in paths]):
            number, place = divmod(int(8 * (found.byte or 0)) // fifo.ends[at].element_bits, fifo.ends[at].elements)
            yield found._replace(subject=f"element {place} of object {number} of {subject}", byte=None)

    def _compare(self, subject: str, streams: Sequence[Stream], origins: Sequence[Origin]) -> Iterator[Difference]:
        if (found := _mismatch(streams)) is None:
            return
        places = [None if address is None else self._sources.at(address) for address in found[1]]
        positions = [design.machine.locate(origin) for design, origin in zip(self._designs, origins, strict=True)]
        if len({place and (place[0][:2], place[1]) for place in places}) == 1:
            message = f"{subject} moves on another side of a parameter write, or of another op that is no transfer"
            raise UndecidedError(message, positions[1])
        sides = (
            Side(self._describe(*place), position, in_bytes(place[1])) if place else Side("nothing more", position)
            for place, position in zip(places, positions, strict=True)
        )
        yield Difference(subject, in_bytes(found[0]), *sides)

    def _describe(self, source: StreamBase, bit: int) -> str:
        if isinstance(end := source.memory, End):
            core = self._designs[0].machine.cores[end.core or 0].name
            return f"byte {in_bytes(bit)} of what {core} puts in {end.fifo}"
        return f"{end}, byte {in_bytes(bit)}" + (f", after write {source.version} to it" if source.version else "")

    def _require_same_objects(self) -> None:
        for old, new in self._pairs:
            for end in (end for end in old.ends if end.core is not None):
                (had, old_count), (has, count) = old.objects_at(end), new.objects_at(end)
                if had != has:
                    raise new.doubt(f"a core's objects of {end.fifo} have another type, or are shared in only one")
                if old_count != count:
                    why = "it can tell if it reads one before it writes it, or leaves a part as it was"
                    raise new.doubt(
                        f"a core fills {count} objects of {end.fifo} in turn and not {old_count}, and {why}"
                    )
            if old.outline(with_depths=True) != new.outline(with_depths=True):
                old.require_whole_objects()
                new.require_whole_objects()

    def _require_settled_effects(self) -> None:
        """An effect must mean the same in both, and between transfers it must find the cores as far on."""
        for design in self._designs:
            design.require_declared_targets()
        for old, new in self._pairs if self._designs[0].order.effects else ():
            if old.outline(with_depths=True) == new.outline(with_depths=True):
                continue
            is_between_cores = len({end.sends for end in old.ends if end.core is not None}) == 2
            if is_between_cores and old.outline(with_depths=False) != new.outline(with_depths=False):
                raise new.doubt("its other objects may hold a core back past a parameter write")
            for design, path in zip(self._designs, (old, new), strict=True):
                order = design.order
                steps = order.effect_steps[order.pushed[order.effect_steps].any(axis=1)]
                if len(steps) and old.room_bytes - new.room_bytes:
                    raise path.doubt("it holds less than before, which may hold a core back past a parameter write")
                for end, port in (each for each in path.shims.items() if each[1] in design.columns):
                    moved = [each[steps, design.columns[port]] for each in (order.pushed, order.awaited)]
                    if np.any(8 * np.array(moved[: 1 if end.sends else 2]) % path.turn_bits[end]):
                        what = "a parameter write, or another op that is no transfer,"
                        raise path.doubt(f"{what} finds an object half used")


def _mismatch(streams: Sequence[Stream]) -> tuple[int, list[int | None]] | None:
    """The first position at which two differ, and the address that each has there."""
    found = first_mismatch(*([Piece(Memory("any"), 0, each.normalized(), None) for each in own] for own in streams))
    return found and (found.position_bits, [place and place.address_bits for place in (found.first, found.second)])


def _by_address(places: Stream, stream: Stream) -> tuple[Stream, Stream]:
    """Both in the order of the places, if those are one nest of loops that leaves no gap."""
    (whole, _), *others = nested(places) or [(run(1), range(0))]
    if others or not places or (inverse := Pattern(whole.dims).inverse()) is None:
        return places, stream
    return [run(whole.length, whole.offset)], gathered(stream, [inverse])

"""Do two programs move the same data? Channel by channel, and ObjectFifo by ObjectFifo."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from aiefold.analysis.verify import fifo_elements
from aiefold.analysis.verify.fifo_elements import order_at
from aiefold.analysis.verify.first_mismatch import PlaceInPiece, first_mismatch, pieces_of
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.errors import Diagnostic
from aiefold.model.device import DeviceModel, Fifo
from aiefold.model.pieces import Piece
from aiefold.model.program import Program
from aiefold.model.replay import replay
from aiefold.model.sequence import AnyChannel, Channel, RuntimeSequence, Task, Unallocated


def compare_addresses(first: Program, second: Program) -> Verdict:
    comparer = Comparer(first, second)
    if first.sequence and second.sequence:
        comparer.sequences(first.sequence, second.sequence)
    elif first.sequence or second.sequence:
        sides = (Side("one" if each.sequence else "none", each.locate(None)) for each in (first, second))
        comparer.verdict.differences.append(Difference("the runtime sequence", None, *sides))
    if first.device and second.device and first.device is not second.device:
        comparer.devices(first.device, second.device)
    return comparer.verdict


def in_bytes(bits: int) -> int | float:
    return bits / 8 if bits % 8 else bits // 8


class Comparer:
    def __init__(self, first: Program, second: Program) -> None:
        self.verdict = Verdict()
        self._programs = (first, second)

    def transfers(self, subject: str, first: Sequence[Task], second: Sequence[Task]) -> bool:
        """Whether they surely move the same. If not, the verdict says why."""
        sides = (first, second)
        mismatch = first_mismatch(*map(_as_seen, sides, self._programs))
        if mismatch is None:
            return True
        places = mismatch[1:]
        if doubt := mismatch.doubt:
            place = places[doubt[0]]
            assert place is not None
            self._undecided(doubt[0], place.piece.origin, f"cannot compare {subject}: {doubt[1]}")
        else:
            both = (self._side(index, places[index], sides[index]) for index in (0, 1))
            self.verdict.differences.append(Difference(subject, in_bytes(mismatch.position_bits), *both))
        return False

    def channel(self, subject: str, first: Sequence[Task], second: Sequence[Task]) -> None:
        if self.transfers(subject, first, second):
            self.verdict.proved.append(subject)

    def sequences(self, first: RuntimeSequence, second: RuntimeSequence) -> None:
        steps = [replay(first), replay(second)]
        by_channel: list[dict[AnyChannel, list[Task]]] = [defaultdict(list), defaultdict(list)]
        for side in (0, 1):
            for step in steps[side]:
                if isinstance(step, Task):
                    by_channel[side][self._shared(side, step.channel)].append(step)
        if self._cannot_match(by_channel):
            return
        for channel in sorted(by_channel[0].keys() | by_channel[1].keys(), key=str):
            self.channel(f"channel {channel}", by_channel[0][channel], by_channel[1][channel])

    def devices(self, first: DeviceModel, second: DeviceModel) -> None:
        if bool(first.fifos) != bool(second.fifos) and (second if first.fifos else first).dmas:
            side = 0 if first.fifos else 1
            origin = next(iter((first.fifos or second.fifos).values())).origin
            self._undecided(side, origin, "cannot compare ObjectFifos with the DMAs that they were lowered to")
            return
        for name in self._in_both("", first.fifos, second.fifos):
            self._fifo(name, first, second)
        tasks = first.static_tasks, second.static_tasks
        for name in self._in_both("static DMA ", *tasks):
            self.channel(f"static DMA {name}", [tasks[0][name]], [tasks[1][name]])

    def _fifo(self, name: str, *devices: DeviceModel) -> None:
        first, second = (device.fifos[name] for device in devices)

        def differ(subject: str, byte: int | float | None, *sides: tuple[str, int | float | None]) -> None:
            places = (
                program.locate(fifo.origin) for program, fifo in zip(self._programs, (first, second), strict=True)
            )
            both = (Side(has, place, at) for (has, at), place in zip(sides, places, strict=True))
            self.verdict.differences.append(Difference(subject, byte, *both))

        settings = [fifo_elements.settings_of(device, device.fifos[name]) for device in devices]
        if key := next((key for key in settings[0] if settings[0][key] != settings[1][key]), None):
            differ(name, None, *((f"{key} {'none' if each[key] is None else each[key]}", None) for each in settings))
            return
        if first.unknown != second.unknown:
            key = min(dict(first.unknown.items() ^ second.unknown.items()))
            self._undecided(0, first.origin, f"cannot compare {name}: aiefold does not know its attribute '{key}'")
            return
        for index in range(1, len(first.ends)):
            subject = f"{name}, consumer {index - 1}"
            ends = [(order_at(each, each.fifos[name], 0), order_at(each, each.fifos[name], index)) for each in devices]
            if sizes := fifo_elements.other_sizes(*ends):
                differ(subject, None, *((f"objects of {in_bytes(bits)} bytes", None) for bits in sizes))
                continue
            found = fifo_elements.compare(*ends)
            if found is None:
                self.verdict.proved.append(subject)
            elif isinstance(found, str):
                self._undecided(0, first.origin, f"cannot compare {subject}: {found}")
            else:
                sources = (None if bits is None else in_bytes(bits) for bits in found[1:])
                sides = (("nothing" if at is None else f"the producer's byte {at}", at) for at in sources)
                differ(subject, in_bytes(found.place_bits), *sides)

    def _in_both(self, kind: str, *sides: Mapping[str, Task | Fifo]) -> Iterable[str]:
        for name in dict.fromkeys(key for side in sides for key in side):
            found = [side.get(name) for side in sides]
            if all(found):
                yield name
                continue
            both = (
                Side("one of that name" if each else "none of that name", program.locate(each.origin if each else None))
                for each, program in zip(found, self._programs, strict=True)
            )
            self.verdict.differences.append(Difference(f"{kind}{name}", None, *both))

    def _shared(self, side: int, channel: AnyChannel) -> AnyChannel:
        """An ObjectFifo's shim end is the channel that the other side, if it is lowered, allocates for it."""
        other = self._programs[1 - side].device
        if isinstance(channel, Channel) or other is None:
            return channel
        allocation = other.allocations.get(f"{channel}_shim_alloc") or other.allocations.get(str(channel))
        return (allocation and allocation.channel) or channel

    def _cannot_match(self, by_channel: list[dict[AnyChannel, list[Task]]]) -> bool:
        for side in (0, 1):
            other = by_channel[1 - side]
            for channel, transfers in by_channel[side].items():
                if (
                    isinstance(channel, Unallocated)
                    and channel not in other
                    and any(isinstance(c, Channel) for c in other)
                ):
                    self._undecided(side, transfers[0].origin, unallocated(channel))
                    return True
        return False

    def _side(self, index: int, place: PlaceInPiece | None, transfers: Sequence[Task]) -> Side:
        locate = self._programs[index].locate
        if place is None:
            return Side("nothing more", locate(transfers[-1].origin if transfers else None))
        byte = in_bytes(place.address_bits)
        return Side(f"{place.piece.source}, byte {byte}", locate(place.piece.origin), byte)

    def _undecided(self, side: int, origin: object, message: str) -> None:
        self.verdict.undecided.append(Diagnostic(message, self._programs[side].locate(origin)))


def unallocated(channel: Unallocated) -> str:
    return (
        f"{channel} has no shim channel yet, and a guess would not match the xclbin; give the file that aiecc "
        "writes once channels are allocated, input_with_addresses.mlir in its .prj folder"
    )


def _as_seen(transfers: Sequence[Task], program: Program) -> list[Piece]:
    pieces = pieces_of(transfers)
    return program.seen_through(transfers[0].channel, pieces) if program.seen_through and transfers else pieces

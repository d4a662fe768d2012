"""A sequence as aiecc will lower it: on placed channels, and with the BD ids that it will give."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby

from aiefold.access.registers import FieldError
from aiefold.errors import AiefoldError
from aiefold.model.bd_ids import assign_ids
from aiefold.model.bd_splitting import split_oversized
from aiefold.model.placement import Placement
from aiefold.model.program import Program, Surroundings
from aiefold.model.replay import BdWrite, Slot, Step, controller_write, replay_with_ids
from aiefold.model.sequence import (
    AnyChannel,
    Channel,
    Event,
    Opaque,
    Push,
    RuntimeSequence,
    Task,
    on_channels,
)


class PlacedRun:
    def __init__(self, program: Program, static_ids: dict[tuple[int, int], set[int]], *, in_a_stream: bool) -> None:
        assert program.sequence is not None
        device, surroundings = program.device, program.surroundings
        homes = Placement(device, crowded=True).homes(surroundings.ports) if device and surroundings else {}
        events = list(_placed(program.sequence, homes, in_a_stream))
        self.sequence = split_oversized(program.sequence._replace(events=events, static_ids=static_ids))
        self.error: AiefoldError | None = None
        try:
            self._ids = assign_ids(self.sequence, spare_memcpys=False)
        except AiefoldError as error:
            self._ids, self.error = {}, error
        self.steps: Sequence[Step] = replay_with_ids(self.sequence, self._ids)
        self.transfers: dict[AnyChannel, list[Task]] = {}
        for step in self.steps:
            if isinstance(step, Task):
                self.transfers.setdefault(step.channel, []).append(step)
        pushed = (event.channel for event in program.sequence.events if isinstance(event, Push))
        names = {homes.get(name, name): name for name in pushed}
        self.channels = {channel: names.get(channel, channel) for channel in self.transfers}
        self.has_raw_writes = any(isinstance(step, BdWrite) and not step.bd for step in self.steps)

    def turns(self, designs: Sequence[Surroundings]) -> list[AnyChannel]:
        """The order of the pushes that may contend with each other."""
        channels = (
            step.channel
            for step in self.steps
            if isinstance(step, Task)
            if step.locks_and_packets or any(self.channels[step.channel] in each.packet_senders for each in designs)
        )
        return [channel for channel, _ in groupby(channels)]

    def watch_stray_bds(self, *, on_shims_too: bool) -> None:
        """One that the sequence sets and never starts may be there for a static DMA, or for its tile's core."""
        written = {(*step.tile, step.bd_id) for step in self.steps if isinstance(step, BdWrite)}
        started = {
            (*channel.tile, bd_id)
            for channel, transfers in self.transfers.items()
            if isinstance(channel, Channel)
            for transfer in transfers
            for bd_id in transfer.ids
        }
        static: Container[Slot] = {(*tile, each) for tile, ids in self.sequence.static_ids.items() for each in ids}
        if stray := {slot for slot in written if slot in static or (slot not in started and (slot[1] or on_shims_too))}:
            self.steps = replay_with_ids(self.sequence, self._ids, stray)


def _placed(sequence: RuntimeSequence, homes: Mapping[AnyChannel, Channel], in_a_stream: bool) -> Iterator[Event]:
    for event in on_channels(sequence.events, lambda channel, _: homes.get(channel, channel)):
        if isinstance(event, Push):
            with suppress(FieldError):
                yield from filter(None, [controller_write(event, sequence.device)])
        if not (in_a_stream and isinstance(event, Opaque) and not event.why_unread):
            yield event

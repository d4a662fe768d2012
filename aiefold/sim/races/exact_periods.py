"""What an exact run keeps besides a quick one's clocks, for its periods to be skipped."""

from itertools import takewhile
from typing import TYPE_CHECKING, cast

from aiefold.sim.dma_channel import DmaChannel
from aiefold.sim.ordering.access_log import Site
from aiefold.sim.ordering.shared_buffers import SharedBuffer
from aiefold.sim.ordering.vector_clocks import Actor
from aiefold.sim.periods import Snapshot
from aiefold.sim.races.clocked_periods import ClockedPeriods, Kept, Uses, user_of
from aiefold.sim.races.exact_semaphores import ExactLock, ExactStream, TaskEnds

if TYPE_CHECKING:
    from aiefold.sim.races.exact_run import ExactRun


class ExactPeriods(ClockedPeriods):
    _array: "ExactRun"

    def _kept(self) -> Kept:
        run, kept = self._array, super()._kept()
        sequence = len(run.actors) - 1
        kept.place.extend((len(run.races), dict(run.awaiting_data), self._beyond_the_stream()))
        for sink in self._sinks if not run.has_slack else ():
            cast(ExactStream, sink.data).join_later_clocks()
        for buffer, (count, readers) in run.unaware.items():
            kept.place.append((buffer, set(readers)))
            kept.add_count(sequence, count)
        for at, lock in enumerate(self._locks):
            if isinstance(lock, ExactLock) and lock.setting is not None:
                kept.place.append((at, lock.taker and lock.taker[0]))
                kept.clocks.append(lock.setting)
                if lock.taker:
                    kept.add_count(lock.taker[0].index, lock.taker[1])
        for channel in self._channels:
            ends = cast(TaskEnds, channel.finished)
            ends.prune()
            for clocks in (ends.pushes, ends.clocks) if ends.pushes or ends.clocks else ():
                kept.place.append((channel, [index - ends.level for index in clocks]))
                kept.clocks.extend(clocks.values())
        return kept

    def _uses(self, buffer: SharedBuffer, actor: Actor, uses: Uses, kept: Kept) -> None:
        """Each write of the sequence is a site of its own. Those that all users know of can be in no race."""
        run = self._array
        if actor.index != len(run.actors) - 1:
            return super()._uses(buffer, actor, uses, kept)
        users = [each for each in self.compared if user_of(each.process) in buffer.users]
        known = min(each.clock[actor.index] for each in users)
        live = list(takewhile(lambda each: uses[each] > known, reversed(uses)))
        kept.place.append([mask for _, mask in live])
        kept.writes.append({site for site, _ in live})
        for each in live:
            kept.add_count(actor.index, uses[each])
        return None

    def _carries(self, then: Snapshot, now: Snapshot) -> bool:
        """The period that is played after skipped rounds must replace the sites that they would have."""
        pairs: zip[tuple[set[Site], set[Site]]] = zip(then.carried.writes, now.carried.writes, strict=True)
        return all(old == new or old.isdisjoint(new) for old, new in pairs) and super()._carries(then, now)

    def _skip(self, then: Snapshot, now: Snapshot, count: int) -> None:
        before = self._beyond_the_stream()
        super()._skip(then, now, count)
        for actor, left in self._beyond_the_stream().items():
            self._array.sends_until[actor] += before[actor] - left

    def _beyond_the_stream(self) -> dict[Actor, int]:
        """For each sender, the bytes of its BD that it has not begun to send."""
        ends = ((actor, cast(DmaChannel, actor.process), end) for actor, end in self._array.sends_until.items())
        return {actor: end - channel.moved - channel.unsent for actor, channel, end in ends}

"""The host of a run with data. A launch that finds the array as the one before did only plays its tape again."""

from aiefold.model.replay import Step
from aiefold.sim.host import Host
from aiefold.sim.periods import Periods, Snapshot
from aiefold.sim.semaphores import Semaphore
from aiefold.sim.taped.array import TapedArray


class TapedHost(Host):
    """It plays the tape before it draws any conclusion, so that a fault in the data comes in its turn."""

    _array: TapedArray

    def fraction_done(self) -> float:
        return super().fraction_done() * (self._array.tape.fraction_played if self._array.periods else 1)

    def _play(self) -> None:
        array = self._array
        array.forget_idling()
        if not (array.periods and self._repeats_last_launch(array.periods)):
            array.tape.clear()
            super()._play()
        for chunks in (sink.taped_chunks for sink in array.sinks):
            # What is left in a stream may be lent from the host's buffers, which are the caller's again.
            for _ in range(len(chunks)):
                chunks.append(bytes(chunks.popleft()))

    def _repeats_last_launch(self, periods: Periods) -> bool:
        """If so it has done that, and the findings are those of the last."""
        array, now = self._array, self._snapshot(periods)
        then, array.last_launch = array.last_launch, now
        periods.forget()
        if not (then and then.place == now.place and periods.periods_left(then, now) >= 1):
            return False
        periods.skip(then._replace(carried=now.carried), now, 1)
        for channel in self.channels:
            for task in channel.tasks[self._earlier[channel] :]:
                assert channel.taped
                channel.taped.push(task)
        array.tape.rewind()
        array.tape.play()
        return True

    def _snapshot(self, periods: Periods) -> Snapshot:
        queues = [(list(map(id, each.tasks)), each.finished.level, each.tokens.level) for each in self.channels]
        return periods.between_steps(self.channels, (self, queues, len(self._array.unguarded)))

    def _do(self, step: Step) -> None:
        self._array.tape.play()
        try:
            super()._do(step)
        finally:
            self._array.tape.play()

    def _pull(self, semaphore: Semaphore, level: int) -> bool:
        try:
            return super()._pull(semaphore, level)
        finally:
            self._array.tape.play()

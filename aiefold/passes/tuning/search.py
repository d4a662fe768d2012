"""The search: one kind of rewrite after another, each screened cheaply and then simulated."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice, pairwise
from math import inf

from aiefold.errors import UndecidedError
from aiefold.lower.schedule.split_transfers import PlanError
from aiefold.lower.tuning import screening
from aiefold.lower.tuning.depths import deeper, fitted
from aiefold.lower.tuning.restaged_sequence import restaged
from aiefold.lower.tuning.restaging import restagings
from aiefold.lower.tuning.screening import Twins
from aiefold.model.device import Fifo
from aiefold.model.lowering.program import lower
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.passes.tuning import rewrites
from aiefold.passes.tuning.restage import restage, with_detours
from aiefold.passes.tuning.trial import Saving, Trial, Tweak, timed
from aiefold.sim.timing.costs import cost
from aiefold.sim.timing.launch import predicted_time
from aiefold.sim.timing.profile import Profile
from aiefold.wording import listed

#: One change must gain this share of the time, and is not looked for unless it could gain the second.
_LEAST_STEP, _LEAST_HOPE = 0.005, 0.02
#: The choices of restagings that are simulated.
_MOST_SIMULATED = 3

#: Gives a faster design, if it finds one.
Step = Callable[[Trial], Trial | None]


class Search:
    def __init__(self, profile: Profile, kernel_cycles: Mapping[str, float], pass_name: str) -> None:
        self._profile, self._kernel_cycles, self._pass_name = profile, kernel_cycles, pass_name
        #: In their order. Deeper fifos may move the stall to others.
        self.steps: list[Step] = [self._bursts, self._restagings, self._waits, self._depths, self._depths]

    def path(self, trial: Trial, first_step: int) -> list[tuple[int, Trial]]:
        """Each step that gains, with the design after it."""
        found: list[tuple[int, Trial]] = []
        failed = None
        for at, step in islice(enumerate(self.steps), first_step, None):
            if step != failed and (faster := step(trial)):
                found.append((at, trial := faster))
            else:
                failed = step
        return found

    def _if_faster(self, old: Trial, sequence: SequenceVersion, last: Tweak, *earlier: Saving) -> Trial | None:
        """The last change is credited with what the earlier ones leave."""
        new = timed(sequence, self._profile, self._kernel_cycles)
        if not isinstance(new, Trial) or new.time_us >= old.time_us * (1 - _LEAST_STEP):
            return None
        rest_us = old.time_us - new.time_us - sum(each.time_us for each in earlier)
        return replace(new, savings=(*old.savings, *earlier, Saving(last, rest_us)))

    def _bursts(self, trial: Trial) -> Trial | None:
        if not any(True for _ in rewrites.short_bursts(trial.sequence)):
            return None
        return self._if_faster(trial, copy := trial.copy(), rewrites.lengthen_bursts(copy))

    def _restagings(self, trial: Trial) -> Trial | None:
        """The choices are simulated as models. Only the fastest is scheduled and written."""
        offered = restagings(trial.program)
        choices = screening.ranked(trial.program, trial.stage, offered, partial(cost, profile=self._profile))
        best_us, best = trial.time_us * (1 - _LEAST_STEP), None
        hopeful = (each for each in choices if each.least_us < best_us * (1 - _LEAST_HOPE * bool(best)))
        with suppress(PlanError, UndecidedError):
            for choice, room in islice(screening.those_that_fit(trial.program, hopeful), _MOST_SIMULATED):
                if (time_us := self._time_with(trial, choice.groups, room)) < best_us:
                    best_us, best = time_us, (choice.groups, room)
            if best:
                groups, room = best
                # For the report, the winner is built up one change at a time.
                tweaks = [*([rewrites.depths_told(room, "to make room, ")] if room else ()), *map(_told, groups)]
                times = [self._time_with(trial, groups[:count], room) for count in range(not room, len(groups))]
                times = list(accumulate(times, lambda last, new: new if new < inf else last, initial=trial.time_us))
                earlier = map(Saving, tweaks, (old - new for old, new in pairwise(times)))
                written = restage(trial.copy(), [each for twins in groups for each in twins])
                return self._if_faster(trial, rewrites.set_depths(written, room), tweaks[-1], *earlier)
        return None

    def _time_with(self, trial: Trial, groups: Sequence[Twins], room: Sequence[Fifo]) -> float:
        """Infinite if it hangs."""
        chosen, sequence, program = [each for twins in groups for each in twins], trial.sequence, trial.program
        if any(each.is_detour for each in chosen):
            program = (sequence := with_detours(trial.copy(), chosen)).program
        _, program = restaged(sequence.read.items, program, chosen)
        assert program.device is not None
        machine = lower(program._replace(device=program.device.with_fifos(room)), unlimited=True, may_assume=True)
        time_us = predicted_time(machine, self._profile, self._kernel_cycles)
        return time_us if isinstance(time_us, float) else inf

    def _waits(self, trial: Trial) -> Trial | None:
        """As far as BDs and queues allow, and if that is refused, by one round."""
        if screening.time_with_later_waits(trial.stage) >= trial.time_us * (1 - _LEAST_HOPE):
            return None
        proof = SequenceProof(trial.sequence.design, trial.program, self._pass_name, trial.sequence.trace)
        moved = (rewrites.put_off_waits(trial.copy(), proof, by_one_round=each) for each in (False, True))
        return next((self._if_faster(trial, *each) for each in moved if each), None)

    def _depths(self, trial: Trial) -> Trial | None:
        assert trial.program.device is not None
        device, most_us = trial.program.device, trial.time_us * (1 - _LEAST_HOPE)
        for depths in deeper(trial.stage, device, most_us):
            if fitting := fitted(trial.program, device, depths, ()):
                fifos = [*fitting.deeper, *fitting.shallower]
                return self._if_faster(trial, rewrites.set_depths(trial.copy(), fifos), rewrites.depths_told(fifos))
        return None


def _told(twins: Twins) -> Tweak:
    first, *others = twins
    likewise = f"; likewise {listed((each.fifo for each in others), 4)}" if others else ""
    return Tweak(first.summary + likewise, first.iron, first.fifos[0].origin)

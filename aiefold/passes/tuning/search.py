"""The search: one kind of rewrite after another, each screened cheaply and then simulated."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from aiefold.errors import UndecidedError
from aiefold.lower.schedule.split_transfers import PlanError
from aiefold.lower.tuning import screening
from aiefold.lower.tuning.depths import deeper, fitted
from aiefold.lower.tuning.restaged_sequence import restaged
from aiefold.lower.tuning.restaging import restagings
from aiefold.lower.tuning.screening import Choice, Twins
from aiefold.model.device import Fifo
from aiefold.model.lowering.program import lower
from aiefold.passes.rescheduling.proof import SequenceProof
from aiefold.passes.rescheduling.version import SequenceVersion
from aiefold.passes.tuning import rewrites
from aiefold.passes.tuning.restage import restage, with_detours
from aiefold.passes.tuning.trial import Saving, Trial, Tweak, timed
from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.costs import cost
from aiefold.sim.timing.launch import TimedStage, timed_stages
from aiefold.sim.timing.profile import Profile
from aiefold.wording import listed

#: One change must gain this share of the time, and is not looked for unless it could gain the second.
_LEAST_STEP, _LEAST_HOPE = 0.005, 0.02
#: The choices of restagings that are simulated.
_MOST_SIMULATED = 3

#: Gives the most promising change of one kind.
Step = Callable[[Trial], Trial | None]


class _Simulated(NamedTuple):
    choice: Choice
    #: The fifos that get shallower for it.
    room: list[Fifo]
    time_us: float
    #: If every wait could be put off.
    later_us: float

    def weighed(self, time_us: float) -> float:
        return self.choice.weight * time_us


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
            if step != failed and (faster := step(trial)) and _gains(faster, trial):
                found.append((at, trial := faster))
            else:
                failed = step
        return found

    def _changed(self, old: Trial, sequence: SequenceVersion, last: Tweak, *earlier: Saving) -> Trial | None:
        """None if it hangs. The last change is credited with what the earlier ones leave."""
        if not isinstance(new := timed(sequence, self._profile, self._kernel_cycles), Trial):
            return None
        rest_us = old.time_us - new.time_us - sum(each.time_us for each in earlier)
        return replace(new, savings=(*old.savings, *earlier, Saving(last, rest_us)))

    def _bursts(self, trial: Trial) -> Trial | None:
        if not any(True for _ in rewrites.short_bursts(trial.sequence)):
            return None
        return self._changed(trial, copy := trial.copy(), rewrites.lengthen_bursts(copy))

    def _restagings(self, trial: Trial) -> Trial | None:
        """A large object may gain only if it is fetched before a wait, so one choice is also tried with later waits."""
        with suppress(PlanError, UndecidedError):
            tried = list(islice(self._simulated(trial), _MOST_SIMULATED))
            most_us = trial.time_us * (1 - _LEAST_HOPE)
            best = min((e for e in tried if e.time_us < most_us), key=lambda e: e.weighed(e.time_us), default=None)
            if best:
                most_us = best.weighed(best.later_us) * (1 - _LEAST_HOPE)
            late = min(tried, key=lambda each: each.weighed(each.later_us), default=None)
            if late and late.weighed(late.later_us) < most_us and (written := self._written(trial, late)):
                both = self._waits(written)
                if (
                    both
                    and _gains(both, trial)
                    and (not best or late.weighed(both.time_us) < best.weighed(best.time_us))
                ):
                    return both
            return best and self._written(trial, best)
        return None

    def _simulated(self, trial: Trial) -> Iterator[_Simulated]:
        """The choices that fit, as long as their roofline is better than what has been found."""
        offered, best_us = restagings(trial.program), trial.time_us
        choices = screening.ranked(trial.program, trial.stage, offered, partial(cost, profile=self._profile))
        hopeful = (each for each in choices if each.weight * each.least_us < best_us * (1 - _LEAST_HOPE))
        for choice, room in screening.those_that_fit(trial.program, hopeful):
            if stage := self._model_with(trial, choice.groups, room):
                time_us = total_time(stage.log, stage.costs)
                best_us = min(best_us, choice.weight * time_us)
                yield _Simulated(choice, room, time_us, screening.time_with_later_waits(stage))

    def _model_with(self, trial: Trial, groups: Sequence[Twins], room: Sequence[Fifo]) -> TimedStage | None:
        """With transfers that are not yet fitted to BDs, which spares a schedule and its proof. None if it hangs."""
        chosen, sequence, program = [each for twins in groups for each in twins], trial.sequence, trial.program
        if any(each.is_detour for each in chosen):
            program = (sequence := with_detours(trial.copy(), chosen)).program
        _, program = restaged(sequence.read.items, program, chosen)
        assert program.device is not None
        machine = lower(program._replace(device=program.device.with_fifos(room)), unlimited=True, may_assume=True)
        stages = timed_stages([machine], self._profile, self._kernel_cycles)
        return stages[0] if isinstance(stages, list) else None

    def _written(self, trial: Trial, found: _Simulated) -> Trial | None:
        groups = sorted(
            found.choice.groups, key=lambda twins: (-twins[0].repeat, -twins[0].old_host_bytes * len(twins))
        )
        room, times = found.room, [trial.time_us]
        # For the report, it is built up one change at a time. The last ones go if they gain nothing.
        for count in range(not room, len(groups)):
            stage = self._model_with(trial, groups[:count], room)
            times.append(total_time(stage.log, stage.costs) if stage else times[-1])
        while groups[1:] and groups[-1][0].repeat == 1 and times[-1] * (1 - _LEAST_STEP) <= found.time_us:
            del groups[-1], times[-1]
        tweaks = [*([rewrites.depths_told(room, "to make room, ")] if room else ()), *map(_told, groups)]
        earlier = map(Saving, tweaks, (old - new for old, new in pairwise(times)))
        sequence = restage(trial.copy(), [each for twins in groups for each in twins])
        return self._changed(trial, rewrites.set_depths(sequence, room), tweaks[-1], *earlier)

    def _waits(self, trial: Trial) -> Trial | None:
        """As far as BDs and queues allow, and if that is refused, by one round."""
        if screening.time_with_later_waits(trial.stage) >= trial.time_us * (1 - _LEAST_HOPE):
            return None
        proof = SequenceProof(trial.sequence.design, trial.program, self._pass_name, trial.sequence.trace)
        moved = (rewrites.put_off_waits(trial.copy(), proof, by_one_round=each) for each in (False, True))
        return next((self._changed(trial, *each) for each in moved if each), None)

    def _depths(self, trial: Trial) -> Trial | None:
        assert trial.program.device is not None
        device, most_us = trial.program.device, trial.time_us * (1 - _LEAST_HOPE)
        for depths in deeper(trial.stage, device, most_us):
            if fitting := fitted(trial.program, device, depths, ()):
                fifos = [*fitting.deeper, *fitting.shallower]
                return self._changed(trial, rewrites.set_depths(trial.copy(), fifos), rewrites.depths_told(fifos))
        return None


def _gains(new: Trial, old: Trial) -> bool:
    return new.time_us < old.time_us * (1 - _LEAST_STEP)


def _told(twins: Twins) -> Tweak:
    first, *others = twins
    likewise = f"; likewise {listed((each.fifo for each in others), 4)}" if others else ""
    return Tweak(first.summary + likewise, first.iron, first.fifos[0].origin)

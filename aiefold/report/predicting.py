"""From the stages of a launch to its `Prediction`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from aiefold.errors import Diagnostic, Position
from aiefold.model.findings import Finding
from aiefold.model.machine import Machine
from aiefold.model.program import Program
from aiefold.report.changes import Proposer, StageFacts, Variant, best_changes, times_of
from aiefold.report.prediction import Activity, ActorTime, KernelTime, PathPart, Prediction
from aiefold.report.work_names import StageNames
from aiefold.sim.timing.breakdown import Breakdown
from aiefold.sim.timing.clocking import breakdown
from aiefold.sim.timing.costs import cost, kernel_cost
from aiefold.sim.timing.event_log import REPEAT, SEQUENCE, WORK
from aiefold.sim.timing.launch import TimedStage, timed_stages
from aiefold.sim.timing.profile import Profile
from aiefold.sim.timing.work import KernelCalls, Work

#: The range allows for an estimated kernel, or the load of a PDI, that is off by this factor.
_DOUBT = 2
_LONGEST_PERIOD_STAGES = 64
#: By the kind of work: what it is a part of.
_BOUNDS = {"instruction": "sequence", "task": "sequence", "move": "stream", "kernel": "compute", "ops": "compute"}
_BOUND_NAMES = {
    "launch": "the launch, which only more work in each launch makes up for",
    "load": "loading other devices",
    "sequence": "the sequence's instructions and the starts of its tasks",
    "dram": "data movement, in DRAM",
    "stream": "data movement, in the streams",
    "compute": "compute",
}


class Predicted(NamedTuple):
    prediction: Prediction
    #: What it would gain if host memory had no short runs.
    long_runs_gain_us: float
    #: The device that takes the most time.
    slowest: str


def predict(
    programs: Sequence[Program],
    machines: Sequence[Machine],
    profile: Profile,
    kernel_cycles: Mapping[str, float],
    *,
    with_activities: bool,
) -> Predicted | Finding:
    """There is a program and a machine for each stage. A finding says why there is no time."""
    if isinstance(order := timed_stages(machines, profile, kernel_cycles), Finding):
        return order
    program_of = {id(machine): program for machine, program in zip(machines, programs, strict=True)}
    clocked = {each: breakdown(each.log, each.costs, with_intervals=with_activities) for each in dict.fromkeys(order)}
    stages = [
        StageFacts(each, times, program_of[id(each.machine)], StageNames(each), clocked[each].critical_path())
        for each, times in Counter(order).items()
    ]
    time_us = sum(clocked[each].total for each in order)
    kernels = _kernels(stages, profile, kernel_cycles)
    estimated = {each.name for each in kernels if each.source == "estimated"}

    def scaled(factor: float, work: Work, us: float) -> float:
        return us * factor if isinstance(work, KernelCalls) and work.kernel.name in estimated else us

    proposer = Proposer(stages, partial(cost, profile=profile, kernel_cycles=kernel_cycles))
    trials, doubts = proposer.trials(), [Variant(partial(scaled, each)) for each in (1 / _DOUBT, _DOUBT)]
    plain, *times = times_of(stages, [Variant(), *doubts, proposer.with_long_runs(), *(t.variant for t in trials)])
    if_quick, if_slow, with_long_runs, *gains = (plain - each for each in times)
    path = _critical_path(stages)
    shares: dict[str, float] = defaultdict(float)
    for part in path:
        shares[_BOUNDS.get(part.kind, part.kind)] += part.time_us
    bound, loads_us = max(shares, key=shares.__getitem__), shares.get("load", 0)
    prediction = Prediction(
        time_us=time_us,
        low_us=profile.range_of(time_us - if_quick - loads_us * (1 - 1 / _DOUBT))[0],
        high_us=profile.range_of(time_us - if_slow + loads_us * (_DOUBT - 1))[1],
        profile=profile.source or profile.device,
        clock_ghz=profile.parameters.clock_ghz,
        bound=bound,
        bound_message=f"{shares[bound] / time_us:.0%} of it is bound by {_BOUND_NAMES[bound]}",
        critical_path=tuple(path),
        actors=tuple(_actors(stages, order, clocked, time_us)),
        kernels=tuple(kernels),
        changes=tuple(best_changes(trials, gains, time_us)),
        assumptions=tuple(dict.fromkeys(_assumptions(stages, path, profile))),
    )
    by_device: dict[str, float] = defaultdict(float)
    for stage in order[len(order) > 1 :]:
        by_device[stage.machine.configuration] += clocked[stage].total
    return Predicted(prediction, with_long_runs, max(by_device, key=by_device.__getitem__))


def _kernels(stages: Sequence[StageFacts], profile: Profile, kernel_cycles: Mapping[str, float]) -> list[KernelTime]:
    calls = Counter[tuple[str, float, str]]()
    for stage, times, *_ in stages:
        for (kind, _, what, _), count in stage.log.counts.items():
            if kind == WORK and isinstance(work := stage.log.works[what], KernelCalls):
                cycles, source = kernel_cost(work.kernel, profile, kernel_cycles)
                known = source if source in ("given", "profile") else "estimated"
                calls[work.kernel.name, cycles, known] += times * count * work.count
    return [KernelTime(*key, count) for key, count in sorted(calls.items(), key=lambda each: -each[0][1] * each[1])]


def _critical_path(stages: Sequence[StageFacts]) -> list[PathPart]:
    spent: dict[tuple[str, str, str], float] = defaultdict(float)
    places: dict[tuple[str, str, str], Position] = {}
    for stage, times, _, names, path in stages:
        for (kind, actor, what), count in path.items():
            if kind == WORK and stage.costs[what]:
                work = names.works[what]
                spent[key := (names.actors[actor], work.kind, work.label)] += times * count * stage.costs[what]
                places.setdefault(key, work.position or stage.log.tracks[actor].position)
    return sorted((PathPart(*key, us, places[key]) for key, us in spent.items()), key=lambda each: -each.time_us)


def _assumptions(stages: Sequence[StageFacts], path: Sequence[PathPart], profile: Profile) -> Iterator[Diagnostic]:
    machine = stages[0].stage.machine
    if not machine.device.name.startswith(profile.device):
        message = f"no times are published for {machine.device.name}, so this is predicted as for {profile.device}"
        yield Diagnostic(message, machine.locate(None), "warning")
    yield from (each for facts in stages for each in facts.stage.log.assumptions)
    for part in [each for each in path if each.kind == "load"][:1]:
        yield Diagnostic("the time to load a device is a guess, as none is published", part.position, "warning")


def _actors(
    stages: Sequence[StageFacts], order: Sequence[TimedStage], clocked: Mapping[TimedStage, Breakdown], time_us: float
) -> Iterator[ActorTime]:
    """Those of one name in several stages are one."""
    actors: dict[str, ActorTime] = {}
    for stage, times, _, names, _ in stages:
        spent, total = clocked[stage].spent, clocked[stage].total
        for at, (name, track) in enumerate(zip(names.actors, stage.log.tracks, strict=True)):
            busy = min(spent.get((at, "work"), 0), total)
            stalled = sum(spent.get((at, kind), 0) for kind in ("lock", "data", "room", "token", "dram"))
            kind = track.tile and stage.machine.device.kind_of_row(track.tile[1]).name.lower()
            if kind == "shim" and busy:
                stalled += spent.get((SEQUENCE, "dram"), 0)
            elif track.tile and kind != "shim" and (at, "queue") not in spent:
                stalled = total  # It is there all the time.
            if name not in actors:
                direction = ("S2MM", "MM2S")[track.sends] if track.kind == "channel" else None
                number = track.number if isinstance(track.number, int) else None
                actors[name] = ActorTime(name, track.kind, 0, 0, track.position, track.tile, kind, direction, number)
            actors[name] = replace(
                actors[name],
                busy_share=actors[name].busy_share + times * busy / time_us,
                stalled_share=actors[name].stalled_share + times * min(stalled, total - busy) / time_us,
            )
    activities = _activities({each.stage: each.names for each in stages}, order, clocked)
    return (replace(actor, activities=tuple(activities[name])) for name, actor in actors.items())


def _activities(
    names: Mapping[TimedStage, StageNames], order: Sequence[TimedStage], clocked: Mapping[TimedStage, Breakdown]
) -> dict[str, list[Activity]]:
    found: dict[str, list[Activity]] = defaultdict(list)
    at, now = 0, 0.0
    while at < len(order):
        period, turns = _repeats_at(order, at)
        if turns:
            turn_us = sum(clocked[each].total for each in order[at : at + period])
            folded = Activity(now, now + turns * turn_us, "repeat", "repeats", turn_us=turn_us)
            for name in {name for each in order[at : at + period] for name in names[each].actors}:
                found[name] += [folded] * bool(found[name])
            at, now = at + period * turns, folded.end_us
            continue
        stage, total = order[at], clocked[order[at]].total
        works, signals = names[stage].works, stage.log.signals
        for name, intervals in zip(names[stage].actors, clocked[stage].intervals, strict=True):
            for start, end, kind, what in (each for each in intervals if each[0] < total):
                span = now + start, now + min(end, total)
                if kind == WORK:
                    found[name].append(Activity(*span, works[what].kind, works[what].label, calls=works[what].calls))
                elif kind == REPEAT:
                    found[name].append(Activity(*span, "repeat", "repeats", turn_us=what))
                elif signals[what].kind != "queue":
                    found[name].append(Activity(*span, "stall", signals[what].name, signals[what].kind))
        at, now = at + 1, now + total
    return found


def _repeats_at(order: Sequence[TimedStage], at: int) -> tuple[int, int]:
    """The number of stages before this place that come again, and how often, to cover the most."""

    def turns(period: int) -> int:
        alike = next(
            (n for n in range(len(order) - at) if order[at + n] is not order[at + n - period]), len(order) - at
        )
        return alike // period

    options = ((period, turns(period)) for period in range(1, min(at, _LONGEST_PERIOD_STAGES) + 1))
    return max(options, key=lambda each: each[0] * each[1], default=(0, 0))

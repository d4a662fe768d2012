"""Fits a profile's parameters to measured times.

A launch's time is the longest path through its log, so it is the largest of a few linear functions of the rates. One
clocking at many rates finds those planes. The fit then needs no log, which makes cross-validation cheap.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from aiefold.sim.timing.clocking import total_time
from aiefold.sim.timing.costs import Rates, cost_at, rates_of
from aiefold.sim.timing.event_log import EventLog
from aiefold.sim.timing.profile import Parameters, Profile

Floats = NDArray[np.float64]

#: How far, as a logarithm, each may be expected to differ from machine to machine.
_SPREADS = np.array(Parameters(1, 0.5, 0.5, 0.15, 1, 1, 0.7, 1, 0.25, 0.4, 0.4, 0.4))
#: The loss is the sum of the absolute log errors, rounded off below `_NOISE`, and `_PULL` for each spread squared.
_NOISE, _PULL = 0.03, 0.03
#: A parameter that gains less than this is not determined.
_LEAST_GAIN = 0.01
_SAMPLES, _STARTS, _STEPS, _NUDGE = 48, 6, 40, 1e-5
_COUNT = len(_SPREADS)
_NUDGES = np.vstack([np.zeros(_COUNT), _NUDGE * np.eye(_COUNT)])


def planes_of(log: EventLog, start: Profile, kernel_cycles: Mapping[str, float]) -> Floats:
    """Rows with how often each rate is paid on the longest path, for rates around those of `start`."""
    widths = np.linspace(0.1, 1.5, _SAMPLES)[:, None]
    offsets = widths * np.random.default_rng(0).normal(size=(_SAMPLES, _COUNT))
    points = np.array(rates_of(start.parameters)) * np.exp(offsets)
    variants = Rates(*(points[:, None] * (1 + _NUDGES)).reshape(-1, _COUNT).T.copy())
    costs = [cost_at(work, variants, kernel_cycles, start.kernel_cycles) for work in log.works]
    times = total_time(log, costs).reshape(_SAMPLES, -1)
    planes: Floats = (times[:, 1:] - times[:, :1]) / (_NUDGE * points)
    # A nudge across a kink gives a plane that is too high somewhere.
    excess = (planes @ points.T / times[:, 0]).max(axis=1)
    planes[excess > excess.min() + 0.01] = 0
    return planes


def predicted(planes: Floats, parameters: Parameters) -> Floats:
    """The time of each design, from the stack of their planes."""
    times: Floats = (planes @ np.array(rates_of(parameters))).max(axis=1)
    return times


def fit(planes: Floats, times_us: Sequence[float] | Floats, weights: Floats, start: Parameters) -> Parameters:
    """The parameters of least error. Those that the times do not determine stay as in `start`."""
    problem = _Fit(planes, np.log(times_us), weights, start)
    # Each start may make another resource the bound, and so has a minimum of its own.
    starts = np.random.default_rng(0).normal(0, 0.7, (_STARTS, _COUNT)) * np.sign(np.arange(_STARTS))[:, None]
    is_free = np.ones(_COUNT, bool)
    best = min((problem.descended(each, is_free) for each in starts), key=lambda each: problem.loss(each[None])[0])
    for index in np.argsort(abs(best)):
        without = np.where(np.arange(_COUNT) == index, 0, best)
        if np.diff(problem.loss(np.array([best, without])))[0] < _LEAST_GAIN:
            best, is_free[index] = without, False
    fitted = start * np.exp(problem.descended(best, is_free) * _SPREADS)
    return Parameters(
        *(float(f"{new:.4g}") if free else old for old, new, free in zip(start, fitted, is_free, strict=True))
    )


class _Fit:
    """A point has, for each parameter, its distance from the start in spreads. Points come as rows."""

    def __init__(self, planes: Floats, log_times: Floats, weights: Floats, start: Parameters) -> None:
        self._planes, self._log_times, self._weights, self._start = planes, log_times, weights, np.array(start)

    def _errors(self, points: Floats) -> Floats:
        parameters = Parameters(*(self._start * np.exp(points * _SPREADS)).T)
        errors: Floats = np.log(predicted(self._planes, parameters)).T - self._log_times
        return errors

    def loss(self, points: Floats) -> Floats:
        loss: Floats = np.hypot(self._errors(points), _NOISE) @ self._weights + _PULL * (points**2).sum(axis=1)
        return loss

    def descended(self, point: Floats, is_free: NDArray[np.bool_]) -> Floats:
        """Gauss-Newton steps on reweighted least squares."""
        for _ in range(_STEPS):
            errors = self._errors(point + _NUDGES)
            slopes = (errors[1:] - errors[0]) / _NUDGE * is_free[:, None]
            weighted = slopes * self._weights / np.hypot(errors[0], _NOISE)
            curvature = weighted @ slopes.T + 2 * _PULL * np.eye(_COUNT)
            step = np.linalg.solve(curvature, weighted @ errors[0] + 2 * _PULL * point).clip(-3, 3)
            tried = point - np.outer([0, 0.03, 0.1, 0.3, 1, 2], step)
            losses = self.loss(tried)
            point = tried[losses.argmin()]
            if losses[0] - losses.min() < 1e-4:
                break
        return point

"""Makes a profile from measured launches, and finds its error on launches that it has not seen."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from aiefold.errors import AiefoldError
from aiefold.sim.timing.costs import kernel_cost, name_with_types
from aiefold.sim.timing.event_log import WORK, EventLog
from aiefold.sim.timing.fitting import Floats, fit, planes_of, predicted
from aiefold.sim.timing.profile import Parameters, Profile
from aiefold.sim.timing.time_table import Measurement
from aiefold.sim.timing.work import KernelCalls
from aiefold.wording import listed, printable

#: Past this many, designs are left out in groups.
MOST_FOLDS = 64
#: Fewer designs say too little about the error to narrow the range.
ENOUGH_DESIGNS = 10
#: Times that contradict each other must still give a profile that can be read.
_WIDEST_RANGE = 1e6
#: A table this far from the starting profile is in another unit. Kernels can be far slower than their estimates.
_MOST_FASTER, _MOST_SLOWER = 30, 300


class Sample(NamedTuple):
    """All that the fit needs of a measured launch."""

    measurement: Measurement
    #: Equal for the rows of one design.
    design: Hashable
    #: The table's cycles, by the kernel's name and types.
    kernel_cycles: Mapping[str, float]
    planes: Floats


class RowPrediction(NamedTuple):
    design: str
    measured_us: float
    predicted_us: float

    @property
    def error(self) -> float:
        return self.predicted_us / self.measured_us - 1


class Calibration(NamedTuple):
    profile: Profile
    #: The names of the parameters that the table determines.
    fitted: tuple[str, ...]
    #: For each row, by a fit that has not seen its design.
    predictions: tuple[RowPrediction, ...]
    designs: int

    def error_at(self, percentile: float) -> float:
        return float(np.percentile([abs(each.error) for each in self.predictions], percentile))


def sample_of(measurement: Measurement, log: EventLog, start: Profile) -> Sample:
    # Files that differ only in comments or layout must be left out together, or each would predict the other.
    design = hash((*log.works, *(each.initial for each in log.signals), frozenset(log.counts.items())))
    cycles = _cycles_by_kernel(measurement, log, start) if measurement.kernel_cycles else {}
    return Sample(measurement, design, cycles, planes_of(log, start, cycles))


def _cycles_by_kernel(measurement: Measurement, log: EventLog, start: Profile) -> dict[str, float]:
    """Cycles without a name are those of the kernel that does the most."""
    totals: dict[str, float] = defaultdict(float)
    for (kind, _, what, _), count in log.counts.items():
        if kind == WORK and isinstance(work := log.works[what], KernelCalls):
            totals[name_with_types(work.kernel)] += count * work.count * kernel_cost(work.kernel, start).cycles
    keys: dict[str | None, str] = {key.rpartition("(")[0]: key for key in totals}
    if totals:
        keys[None] = max(totals, key=totals.__getitem__)
    for name in measurement.kernel_cycles.keys() - keys.keys():
        called = listed((printable(each) for each in keys if each), 8) if keys else "no kernel"
        message = f"this row has cycles for {printable(name or 'a kernel')}, but its design calls {called}"
        raise AiefoldError(message, measurement.position)
    return {keys[name]: cycles for name, cycles in measurement.kernel_cycles.items()}


def fitted_to(samples: Sequence[Sample], start: Parameters) -> Parameters:
    if not samples:
        return start
    rows = Counter(each.design for each in samples)
    weights = np.array([1 / rows[each.design] for each in samples])
    times = [each.measurement.time_us for each in samples]
    return fit(np.array([each.planes for each in samples]), times, weights, start)


def held_out(samples: Sequence[Sample], groups: Sequence[Hashable], start: Parameters) -> list[Parameters]:
    """For each sample, the fit to all that are not in its group."""
    fold_of = {group: index % MOST_FOLDS for index, group in enumerate(dict.fromkeys(groups))}
    folds = [fold_of[group] for group in groups]
    fits = {
        fold: fitted_to([each for each, own in zip(samples, folds, strict=True) if own != fold], start)
        for fold in set(folds)
    }
    return [fits[fold] for fold in folds]


def prediction_of(sample: Sample, parameters: Parameters) -> RowPrediction:
    row = sample.measurement
    return RowPrediction(row.design, row.time_us, float(predicted(sample.planes[None], parameters)[0]))


def range_error(predictions: Sequence[RowPrediction]) -> float:
    """A profile's `error`."""
    distances = [abs(np.log(each.predicted_us / each.measured_us)) for each in predictions]
    return min(round(float(np.expm1(np.percentile(distances, 90))), 3), _WIDEST_RANGE)


def cycles_in(samples: Sequence[Sample]) -> dict[str, float]:
    cycles = defaultdict(list)
    for sample in samples:
        for key, count in sample.kernel_cycles.items():
            cycles[key].append(count)
    return {key: median(counts) for key, counts in sorted(cycles.items())}


def _require_microseconds(samples: Sequence[Sample], start: Parameters) -> None:
    rows = sorted(samples, key=lambda each: prediction_of(each, start).error)
    typical = rows[len(rows) // 2]
    _, measured_us, predicted_us = prediction_of(typical, start)
    if not 1 / _MOST_FASTER < measured_us / predicted_us < _MOST_SLOWER:
        units = "milliseconds or seconds" if measured_us < predicted_us else "nanoseconds or cycles"
        message = (
            f"time_us is {measured_us:g}, where about {predicted_us:,.0f} is expected, and most rows are as far off"
        )
        raise AiefoldError(f"{message}; are they {units}? Write microseconds", typical.measurement.position)


def calibrated(samples: Sequence[Sample], start: Profile, source: str) -> Calibration:
    _require_microseconds(samples, start.parameters)
    designs = [each.design for each in samples]
    predictions = tuple(map(prediction_of, samples, held_out(samples, designs, start.parameters)))
    error = max(range_error(predictions), start.error if len(set(designs)) < ENOUGH_DESIGNS else 0)
    parameters = fitted_to(samples, start.parameters)
    profile = Profile(start.device, parameters, error, source, {**start.kernel_cycles, **cycles_in(samples)})
    changes = zip(Parameters._fields, start.parameters, parameters, strict=True)
    return Calibration(profile, tuple(name for name, old, new in changes if new != old), predictions, len(set(designs)))

"""A prediction as a Chrome trace, laid out as mlir-aie's `parse_trace` lays out one from the device."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count, groupby, pairwise
from operator import itemgetter
from typing import Any

from aiefold.errors import AiefoldError, UsageError
from aiefold.report.activities import Crowd, RunningTotal, length_us, unrolled
from aiefold.report.explanation import Explanation
from aiefold.report.prediction import Activity, ActorTime, Prediction

#: A longer run keeps a third of these at its start, in its middle and at its end.
MOST_ACTIVITIES = 12_000
#: What lies between two of those windows is summed up in so many parts.
_FOLDED_PARTS = 4

_Event = dict[str, Any]
#: The names of a process and of one of its threads.
_Track = tuple[str, str]
_Window = tuple[float, float]
_Kind = tuple[str, str | None]


def explanation_as_trace(explanation: Explanation) -> str:
    """JSON of bounded size for Perfetto. Its times are cycles, as in a trace from the device."""
    if (prediction := explanation.prediction) is None:
        raise AiefoldError(f"there is no trace, as no time was predicted: {explanation.untimed}")
    if not any(each.activities for each in prediction.actors):
        raise UsageError("there is no trace, as the explanation was made without a timeline")
    crowd = Crowd([each.activities for each in prediction.actors], prediction.time_us)
    windows = [(0.0, prediction.time_us)]
    if crowd.total > MOST_ACTIVITIES:
        windows = [crowd.window(place, MOST_ACTIVITIES // 3) for place in (0, 0.5, 1)]
    trace = _TraceWriter(prediction)
    for actor, number in _numbered(prediction.actors):
        trace.add(actor, number, windows)
    return "[\n" + ",\n".join(map(json.JSONEncoder(separators=(",", ":")).encode, trace.events())) + "\n]\n"


def _numbered(actors: Sequence[ActorTime]) -> Iterator[tuple[ActorTime, int]]:
    """A channel that aiecc has yet to choose gets the lowest free number."""
    taken = {(each.tile, each.direction, each.number) for each in actors}
    for each in actors:
        if (number := each.number) is None:
            number = next(free for free in count() if (each.tile, each.direction, free) not in taken)
            taken.add((each.tile, each.direction, number))
        yield each, number


def _track(actor: ActorTime, number: int, kind: str, waits_for: str | None) -> _Track:
    """The process is left empty for what belongs to no tile."""
    if actor.tile is None:
        return "", "DRAM" if actor.kind == "dram" else "sequence waits" if kind == "stall" else "sequence"
    tile, sends = f"_trace for tile{actor.tile[1]},{actor.tile[0]}", actor.direction == "MM2S"
    if actor.kind == "core":
        return f"core{tile}", "program" if kind != "stall" else "LOCK_STALL" if waits_for == "lock" else "STREAM_STALL"
    is_mem = actor.tile_kind == "mem"
    unit, channel = "memtile" if is_mem else actor.tile_kind, f"DMA_{actor.direction}_{'SEL' * is_mem}{number}"
    if kind == "move":
        # The slots of mlir-aie's defaults. A trace unit has eight, and a mem tile twelve channels.
        slot = number + 4 * sends if is_mem else 2 * number + sends
        return f"{unit}{tile}", f"PORT_RUNNING_{slot}" if number < 4 else f"{channel}_RUNNING"
    events = {None: "START_TASK", "lock": "STALLED_LOCK", "data": "STREAM_STARVATION", "room": "STREAM_BACKPRESSURE"}
    return f"{'mem' if unit == 'core' else unit}{tile}", f"{channel}_{events.get(waits_for, 'WAITING')}"


class _TraceWriter:
    def __init__(self, prediction: Prediction) -> None:
        self._cycles_per_us = prediction.clock_ghz * 1000
        self._host = f"predicted, in cycles of {prediction.clock_ghz:.3g} GHz"
        self._tracks: dict[_Track, list[_Event]] = defaultdict(list)

    def add(self, actor: ActorTime, number: int, windows: Sequence[_Window]) -> None:
        kinds = dict.fromkeys((each.kind, each.waits_for) for each in actor.activities if each.kind != "repeat")
        tracks = {kind: _track(actor, number, *kind) for kind in kinds}
        for window in windows:
            for each in unrolled(actor.activities, *window):
                self._add_activity(actor, each, tracks[each.kind, each.waits_for])
        for track in dict.fromkeys(tracks.values()):
            if len(windows) > 1:
                total = RunningTotal(
                    actor.activities, partial(_length_if, {kind for kind in tracks if tracks[kind] == track})
                )
                for (_, start), (end, _) in pairwise(windows):
                    self._fold(self._tracks[track], total, start, end)

    def _cycle(self, time_us: float) -> int:
        return round(time_us * self._cycles_per_us)

    def _add_activity(self, actor: ActorTime, activity: Activity, track: _Track) -> None:
        start, end, events = self._cycle(activity.start_us), self._cycle(activity.end_us), self._tracks[track]
        # Rounding must not make two overlap, or Perfetto drops one.
        start = max(start, events[-1]["ts"]) if events else start
        if start >= end:
            return
        if not track[1].isupper() or actor.tile is None:
            events += _pair(activity.label, start, end, {"kind": activity.kind})
        else:
            events += _pair(track[1], start, end, {"for": activity.label if activity.waits_for else actor.name})
        if activity.kind == "kernel" and activity.calls:
            for name, cycle in (("INSTR_EVENT_0", start), ("INSTR_EVENT_1", end)):
                self._tracks[track[0], name] += _pair(name, cycle, cycle + 1, {})

    def _fold(self, events: list[_Event], total: RunningTotal, start_us: float, end_us: float) -> None:
        """Adds no B and E pairs, so that no script takes these for events of the hardware."""
        start, end = self._cycle(start_us), self._cycle(end_us)
        edges = sorted({start + (end - start) * part // _FOLDED_PARTS for part in range(_FOLDED_PARTS + 1)})
        shares = total.shares([each / self._cycles_per_us for each in edges]) if start < end else []
        for share, group in groupby(zip(map(_percent, shares), pairwise(edges), strict=False), itemgetter(0)):
            first, *_, last = (cycle for _, part in group for cycle in part)
            if share:
                events.append({"name": f"folded: {share} of the time", "ph": "X", "ts": first, "dur": last - first})

    def events(self) -> Iterator[_Event]:
        """mlir-aie's summary needs the processes numbered from 0, and each call's two events in the order of time."""
        threads = count(len(self._tracks) + 1)
        for pid, (process, tracks) in enumerate(groupby(sorted(self._tracks), lambda each: each[0])):
            yield {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": process or self._host}}
            events = []
            for track, tid in zip(tracks, threads, strict=False):
                yield {"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": track[1]}}
                events += [{**each, "pid": pid, "tid": tid} for each in self._tracks[track]]
            yield from sorted(events, key=lambda each: (each["ts"], each["ph"] != "E", each["name"] != "INSTR_EVENT_1"))


def _length_if(kinds: set[_Kind], activity: Activity) -> float:
    return length_us(activity) if (activity.kind, activity.waits_for) in kinds else 0


def _percent(share: float) -> str:
    return f"{share:.0%}" if share > 0.005 else "<1%" * (share > 1e-9)


def _pair(name: str, start: int, end: int, args: dict[str, str]) -> tuple[_Event, _Event]:
    return {"name": name, "ph": "B", "ts": start, "args": args}, {"name": name, "ph": "E", "ts": end}

"""The tables of an explanation as text, for the terminal and for the page."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aiefold.access import Dims
from aiefold.report.explanation import Advice, Connection, ConnectionEnd, Explanation, Figures, Taker, Usage
from aiefold.report.prediction import Prediction
from aiefold.wording import counted, microseconds

_MOST_PATH_ROWS = 8
_SOURCES = {"given": "as given", "profile": "from the profile", "estimated": "estimated from its signature"}


class Table(NamedTuple):
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    #: The columns that hold numbers.
    numeric: range


def channel_table(explanation: Explanation) -> Table:
    """Its last row is the total."""
    rows = [
        (
            use.name if use.place in (None, use.name) else f"{use.name} {use.place}",
            " ".join(filter(None, (use.access and f"{use.access}s", ", ".join(use.buffers)))),
            *_cells(use.figures),
        )
        for use in explanation.channels
    ]
    headings = ("channel", "buffer", "bytes", "pushes", "BDs", "shortest run", "typical run")
    return Table(headings, [*rows, ("total", "", *_cells(explanation.total))], range(2, 7))


def _cells(figures: Figures) -> tuple[str, ...]:
    moved = f"{'at least ' * bool(figures.uncounted_pushes)}{figures.bytes:,}"
    runs = ("-" if each is None else f"{each:,} B" for each in (figures.shortest_run_bytes, figures.typical_run_bytes))
    return (moved, f"{figures.pushes:,}", f"{figures.bds:,}", *runs)


def connection_table(explanation: Explanation) -> Table:
    rows: list[tuple[str, ...]] = [
        (each.name, *(ends_text(explanation, ends) for ends in (each.sources, each.targets)), *_objects(each))
        for each in explanation.connections
    ]
    return Table(("connection", "from", "to", "object", "dimensions (size:stride)"), rows, range(3, 4))


def budget_table(explanation: Explanation) -> Table:
    def cell(usage: Usage) -> str:
        return f"{'!' * (usage.used > usage.available)}{usage.used:,}/{usage.available:,}" if usage.available else "-"

    rows: list[tuple[str, ...]] = [
        (f"{each.kind} {each.name}", *map(cell, each.usages), _largest(each.memory_bytes.takers))
        for each in explanation.budgets
    ]
    return Table(("tile", "bytes", "S2MM", "MM2S", "BDs", "locks", "most bytes"), rows, range(1, 6))


def time_lines(prediction: Prediction) -> list[str]:
    time, low, high = map(microseconds, (prediction.time_us, prediction.low_us, prediction.high_us))
    return [
        f"Predicted time: {time} ({low} to {high}). {prediction.bound_message}.",
        f"Profile: {prediction.profile}",
        *(
            f"Kernel {each.name}: {counted(each.calls, 'call')} of {each.cycles:,.0f} cycles, {_SOURCES[each.source]}"
            for each in prediction.kernels
        ),
    ]


def path_table(prediction: Prediction) -> Table:
    parts = [(each.actor, each.label, each.time_us) for each in prediction.critical_path]
    if rest := parts[_MOST_PATH_ROWS:]:
        parts[_MOST_PATH_ROWS:] = [(counted(len(rest), "other part"), "", sum(each[2] for each in rest))]
    rows: list[tuple[str, ...]] = [(*names, microseconds(us), f"{us / prediction.time_us:.0%}") for *names, us in parts]
    return Table(("critical path", "work", "predicted", "share"), rows, range(2, 4))


def actor_table(prediction: Prediction) -> Table:
    rows: list[tuple[str, ...]] = [
        (each.name, f"{each.busy_share:.0%}", f"{each.stalled_share:.0%}") for each in prediction.actors
    ]
    return Table(("predicted use", "busy", "stalled"), rows, range(1, 3))


def change_table(prediction: Prediction) -> Table:
    rows: list[tuple[str, ...]] = [
        (microseconds(each.time_us), f"{each.gain_us / prediction.time_us:.0%}", str(each.position.line), each.message)
        for each in prediction.changes
    ]
    return Table(("predicted", "saves", "line", "with this change alone"), rows, range(3))


def _largest(takers: Sequence[Taker]) -> str:
    return ", ".join(f"{each.name} {each.amount:,}" for each in takers[:2])


def ends_text(explanation: Explanation, ends: Iterable[ConnectionEnd]) -> str:
    return ", ".join(" ".join(filter(None, (explanation.tiles[end.tile].name, end.port))) for end in ends)


def _objects(connection: Connection) -> tuple[str, str]:
    sides = {"out": connection.sources, "in": connection.targets}
    sizes = dict.fromkeys(f"{end.object_bytes:,} B" for ends in sides.values() for end in ends if end.object_bytes)
    lists = dict.fromkeys(f"{side} {dims_text(end.dims)}" for side, ends in sides.items() for end in ends if end.dims)
    return " to ".join(sizes) or "-", ", ".join(lists)


def dims_text(dims: Dims) -> str:
    return f"[{', '.join(f'{size}:{stride}' for size, stride in dims)}]"


def grouped_advice(advice: Iterable[Advice]) -> dict[str, dict[str, list[Advice]]]:
    """By evidence and then by remedy, so that each of those is told once."""
    groups: dict[str, dict[str, list[Advice]]] = {}
    for each in advice:
        groups.setdefault(each.evidence, {}).setdefault(each.remedy, []).append(each)
    return groups

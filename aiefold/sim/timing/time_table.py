"""A table of measured times, as people and spreadsheets save it."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aiefold import files
from aiefold.errors import AiefoldError, Position

MOST_ROWS = 10_000
_NEEDED = ("design", "time_us")
_CYCLES = ("kernel_cycles", "measured_cycles", "cycles")
_READ = (*_NEEDED, *_CYCLES, "params", "machine", "sequence", "bind")
_NO_VALUE = ("", "-", "\N{EN DASH}", "\N{EM DASH}", "n/a", "na", "#n/a", "nan", "none", "null")
_LEAST_US, _MOST = 1e-3, 1e12


class Measurement(NamedTuple):
    #: A path, from the table's folder.
    design: str
    time_us: float
    #: Of one call, by the kernel's name. None stands for the design's main kernel.
    kernel_cycles: Mapping[str | None, float]
    #: All of the row, by column.
    cells: Mapping[str, str]
    position: Position


class _Sheet(NamedTuple):
    delimiter: str
    columns: list[str]
    rows: list[tuple[Position, dict[str, str]]]


def read_measurements(path: Path) -> list[Measurement]:
    table = _parsed(files.read_text(path), str(path))
    if not table.rows:
        raise AiefoldError("the table has no rows", Position(str(path)))
    times = [cells["time_us"] for _, cells in table.rows]
    marks = {mark for time in times for mark in _decimal_marks(time)}
    # Decimal commas come with semicolons, or show in some time. No launch takes 1.234 us, so that is in doubt.
    has_points = table.delimiter == "," or (
        table.delimiter == "\t" and not any(re.match(r"\d\.|.*,", t) for t in times)
    )
    mark = marks.pop() if len(marks) == 1 else "." if has_points else None
    return [_measurement(cells, mark, position) for position, cells in table.rows]


def append_row(path: Path, cells: Mapping[str, str]) -> None:
    text = with_row(path, cells)
    with files.replacing(path) as stream:
        stream.write(text.encode())


def with_row(path: Path, cells: Mapping[str, str]) -> str:
    """The table's text with one more row, in its own columns. A new table gets a column for each cell."""
    text = files.read_text(path, may_be_rewritten=True) if os.path.exists(path) else ""  # noqa: PTH110
    if not text.strip():
        text = ("," if path.suffix.lower() == ".csv" else "\t").join(cells)
    table = _parsed(text, str(path))
    for column in (column for column, cell in cells.items() if cell and column not in table.columns):
        raise AiefoldError(f"the table has no column {column}, which this row needs; add it", Position(str(path)))
    if any("," in _decimal_marks(each["time_us"]) for _, each in table.rows):
        cells = {**cells, "time_us": cells["time_us"].replace(".", ",")}
    row = io.StringIO()
    csv.writer(row, delimiter=table.delimiter, lineterminator="\n").writerow(cells.get(at) for at in table.columns)
    return text.rstrip("\n") + "\n" + row.getvalue()


def _parsed(text: str, name: str) -> _Sheet:
    message = "no line names the columns design and time_us, with tabs, commas or semicolons between them"
    for delimiter in "\t,;|":
        records = _records(text, delimiter, name)
        for _, header in records:
            columns = list(map(_column, header))
            if all(each in columns for each in _NEEDED):
                return _Sheet(delimiter, columns, list(_rows(records, columns, name)))
            if "design" in columns and (times := [each for each in columns if each.startswith("time")]):
                message = f"the table has a column {times[0]}, and needs time_us, in microseconds"
    raise AiefoldError(message, Position(name))


def _records(text: str, delimiter: str, name: str) -> Iterator[tuple[Position, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield Position(name, reader.line_num, 1), [each.strip() for each in cells]
    except csv.Error as error:
        raise AiefoldError(f"cannot read the table: {error}", Position(name, reader.line_num, 1)) from None


def _column(title: str) -> str:
    """As in "Time (µs)"."""
    return "_".join(re.findall(r"[^\W_]+", title.casefold().replace("\N{GREEK SMALL LETTER MU}", "u")))


def _rows(
    records: Iterator[tuple[Position, list[str]]], columns: list[str], name: str
) -> Iterator[tuple[Position, dict[str, str]]]:
    for column in (each for each in _READ if columns.count(each) > 1):
        raise AiefoldError(f"the table has two columns {column}", Position(name))
    filled = ((position, cells) for position, cells in records if any(cells) and not cells[0].startswith("#"))
    for count, (position, cells) in enumerate(filled):
        if count == MOST_ROWS:
            raise AiefoldError(f"the table is over the limit of {MOST_ROWS:,} rows", position)
        if any(cells[len(columns) :]):
            raise AiefoldError("this row has more cells than the header; quote a cell with a separator", position)
        row = dict(zip(columns, cells + [""] * len(columns), strict=False))
        if any(_column(row[each]) != each for each in _NEEDED):  # Joined tables repeat their header.
            yield position, row


def _measurement(cells: dict[str, str], mark: str | None, position: Position) -> Measurement:
    for column in (each for each in _NEEDED if cells[each].casefold() in _NO_VALUE):
        raise AiefoldError(f"this row has no {column}; fill it in, or start the row with #", position)
    time_us = _number(re.sub(r"(?i)\s*[uµ]s$", "", cells["time_us"]), "time_us", _LEAST_US, mark, position)
    stated = [cells[each] for each in _CYCLES if cells.get(each, "").casefold() not in _NO_VALUE]
    stated += re.findall(r"\bmeasured_cycles=(\S+)", cells.get("params", ""))
    cycles: dict[str | None, float] = {}
    for cell in stated[:1]:
        for item in re.split(r"[,;]?\s+|[,;](?=\D)", re.sub(r"\s*=\s*", "=", cell)) if "=" in cell else [cell]:
            kernel, _, count = item.rpartition("=")
            cycles[kernel or None] = _number(count, "kernel_cycles", 0, mark, position)
    return Measurement(cells["design"], time_us, cycles, cells, position)


def _decimal_marks(text: str) -> list[str]:
    """That of a number, unless it has none or may as well be a separator of thousands."""
    return [] if re.match(r"[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?![\d.,])", text) else re.findall("[.,]", text)[-1:]


def _number(text: str, column: str, least: float, mark: str | None, position: Position) -> float:
    digits = re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)
    [mark, *_] = [*_decimal_marks(digits), mark]
    if mark is None and (doubt := re.search("[.,]", digits)):
        message = f"{column} is {text!r}, whose {doubt[0]!r} may mark decimals or thousands; write it as 1234.5"
        raise AiefoldError(message, position)
    thousands = "." if mark == "," else ","
    plain = re.sub(rf"(?<=\d)[{thousands}](?=\d{{3}}(?!\d))", "", digits).replace(mark or ".", ".")
    with suppress(ValueError):
        if least <= float(plain) <= _MOST:
            return float(plain)
    raise AiefoldError(f"{column} is {text!r}, and must be a number from {least:g} to {_MOST:g}", position)

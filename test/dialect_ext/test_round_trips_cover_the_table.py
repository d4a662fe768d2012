"""A new row of the syntax table needs a line in one of the lit tests under round_trip/."""

from pathlib import Path

from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.syntax.table import BY_SPELLING


def test_every_spelling_of_every_op_has_a_round_trip_test():
    tested = set()
    for path in Path(__file__).parent.glob("round_trip/*/*.mlir"):
        release, spelling = path.parent.name, read_design(path.read_text()).spelling
        assert release in spelling.releases, path
        tested |= {row for rows in spelling.rows.values() for row in rows if release in row.releases}
    assert [
        (row.name, sorted(row.releases)) for rows in BY_SPELLING.values() for row in rows if row not in tested
    ] == []

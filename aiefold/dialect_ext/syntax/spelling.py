"""What an input shows about the release that it was written for."""

from collections.abc import Sequence

from aiefold.dialect_ext.syntax.op_syntax import OpSyntax
from aiefold.dialect_ext.syntax.releases import ALL, Releases, preferred
from aiefold.dialect_ext.syntax.table import BY_HELD_NAME


class Spelling:
    def __init__(self, releases: Releases = ALL) -> None:
        #: The releases that the input suits. One that mixes spellings suits the first that it uses.
        self.releases = releases
        #: For each op that the input has, the rows that can spell it as the input does.
        self.rows: dict[str, Sequence[OpSyntax]] = {}

    def narrow(self, releases: Releases) -> None:
        self.releases = self.releases & releases or self.releases

    def saw(self, name: str, rows: Sequence[OpSyntax]) -> None:
        self.rows[name] = rows
        self.narrow(frozenset().union(*(row.releases for row in rows)))

    def within(self, release: str) -> "Spelling":
        """For a release that may have several spellings of an op: the input's stays."""
        narrowed = Spelling(frozenset({release}))
        narrowed.rows = {name: [row for row in rows if release in row.releases] for name, rows in self.rows.items()}
        return narrowed

    def release_for(self, row: OpSyntax) -> str:
        return preferred(row.releases & self.releases or row.releases)

    def choices(self, held_name: str) -> list[OpSyntax]:
        """An op's rows, best first: those that the input used, then those of its release."""
        release = preferred(self.releases)
        return sorted(
            BY_HELD_NAME.get(held_name, ()),
            key=lambda row: (row not in self.rows.get(row.name, ()), release not in row.releases),
        )

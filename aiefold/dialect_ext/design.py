"""A design in memory: stock MLIR, with what is needed to speak of it in the user's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mlir import ir

from aiefold.dialect_ext.source import Source
from aiefold.dialect_ext.syntax.releases import Releases
from aiefold.dialect_ext.syntax.spelling import Spelling
from aiefold.dialect_ext.syntax.stand_ins import restore_types
from aiefold.errors import AiefoldError, Diagnostic, Position

#: These show how aiefold holds a design, not what the user wrote.
_INTERNAL_NOTES = ("see current operation", "Available dialects", "Registered dialects")
#: The frames of mlir-aie's and MLIR's Python packages, of our hooks in them and of Python's own library; and "-",
#: which is MLIR's name for a text that it has parsed from a string.
_LIBRARY = re.compile(
    r"""(^|[/\\])(aie|mlir)[/\\]((iron|dialects|helpers|extras|utils|compiler)[/\\]|ir\.py$)
    | [/\\]lib[/\\]python3[.\d]*[/\\](?!(site|dist)-packages)
    | /aiefold/api/iron/
    | ^-$
    | ^<frozen""",
    re.VERBOSE,
)


@dataclass
class Design:
    module: ir.Operation
    spelling: Spelling
    source: Source
    #: The warnings and remarks that passes have given so far.
    remarks: list[Diagnostic] = field(default_factory=list)
    #: The release that it will be converted to, if any.
    target: str | None = None

    @property
    def releases(self) -> Releases:
        """The releases that the output may be given to."""
        return frozenset({self.target}) if self.target else self.spelling.releases

    @property
    def context(self) -> ir.Context:
        return self.module.context

    def locate(self, location: ir.Location | None) -> Position:
        return Position(self.source.name) if location is None else position_of(location, self.source)

    def error(self, location: ir.Location, message: str) -> AiefoldError:
        return AiefoldError(message, self.locate(location))

    @contextmanager
    def collecting_diagnostics(self) -> Iterator[None]:
        """Inside, MLIR's errors are raised as ours, and the rest of what it says goes to `remarks`."""

        def keep(diagnostic: ir.Diagnostic) -> bool:
            severity = diagnostic.severity.name.lower()
            self.remarks.append(Diagnostic(diagnostic.message, position_of(diagnostic.location, self.source), severity))
            return True

        with self.context.attach_diagnostic_handler(keep), in_users_terms(self.source):
            yield


def position_of(location: ir.Location, source: Source) -> Position:
    """The innermost place of the user's that a location names; the whole input if it names none."""
    outside, inside = None, None
    for place in _file_locations(location):
        if place.filename == source.name:
            inside = inside or source.position(place.start_line, place.start_col)
        elif outside is None and not _LIBRARY.search(place.filename):
            outside = Position(place.filename, place.start_line, place.start_col)
    return outside._replace(in_mlir=inside) if outside else inside or Position(source.name)


def _file_locations(location: ir.Location) -> Iterator[ir.Location]:
    """A callee comes before its caller."""
    pending = [location]
    while pending:
        location = pending.pop()
        if location.is_a_file():
            yield location
        elif location.is_a_name():
            pending.append(location.child_loc)
        elif location.is_a_callsite():
            pending += [location.caller, location.callee]
        elif location.is_a_fused():
            pending += reversed(location.locations)


@contextmanager
def in_users_terms(source: Source) -> Iterator[None]:
    """Turns MLIR's first error, with its notes, into one that points into the user's file."""
    try:
        yield
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise AiefoldError(error.message, Position(source.name)) from None
        first = error.error_diagnostics[0]
        notes = tuple(
            Diagnostic(restore_types(note.message), position_of(note.location, source), "note")
            for note in first.notes
            if not note.message.startswith(_INTERNAL_NOTES)
        )
        raise AiefoldError(restore_types(first.message), position_of(first.location, source), notes) from None

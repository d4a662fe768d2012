"""What a design moves where, and in how long runs. Importing this loads no MLIR."""

from aiefold.api.isolation import call_with_mlir
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.report.explanation import Explanation


def explain(design: Source, *, bind: Bindings | None = None, sequence: str | None = None) -> Explanation:
    """The traffic of one runtime sequence, with advice, and the design's connections.

    Nothing is run, so the design may hang, and its transfers need not fit their fields.
    """
    found: Explanation = call_with_mlir("explanations:read", *contents(design), by_label(bind), sequence)
    return found

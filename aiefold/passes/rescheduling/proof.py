"""Holds a new sequence against the old one, as `aiefold verify` would."""

from aiefold.analysis.dataflow.trace import Trace
from aiefold.analysis.equivalence import compare_addresses
from aiefold.analysis.program import Program
from aiefold.analysis.verify.ordering import Objection
from aiefold.analysis.verify.replacement import first_objection
from aiefold.dialect_ext.design import Design
from aiefold.passes.proof import require


def trace_of(program: Program) -> Trace | None:
    trace = program.surroundings.trace() if program.surroundings else None
    return trace if isinstance(trace, Trace) else None


def objection_to(design: Design, old: Program, new: Program, pass_name: str) -> Objection | None:
    """A pass only proposes an order, and may have it turned down. To move other data is a fault of the pass."""
    require(compare_addresses(old, new), design, pass_name)
    return first_objection(old, new, is_rewrite=True)

"""Holds new sequences against an old one, as `aiefold verify` would."""

from aiefold.analysis.verify.addresses import compare_addresses
from aiefold.analysis.verify.ordering import Objection, StarvedWait
from aiefold.analysis.verify.replacement import lazy_trace, objections
from aiefold.dialect_ext.design import Design
from aiefold.model.program import Program
from aiefold.model.sequence import Push
from aiefold.passes.proof import require
from aiefold.sim.ordering.trace import Trace


class SequenceProof:
    def __init__(self, design: Design, old: Program, pass_name: str, trace: Trace | None = None) -> None:
        """`trace` is that of another schedule of the same transfers, if there is one already."""
        self._design = design
        self._old = old
        self._pass_name = pass_name
        #: Whether it has made an objection that the trace of another schedule might not give.
        self.depends_on_times = False
        # Its columns follow the order of the first pushes.
        pushed = [event.channel for event in old.events if isinstance(event, Push)]
        self._trace = (
            (lambda: trace) if trace and list(trace.columns) == list(dict.fromkeys(pushed)) else lazy_trace(old)
        )

    @property
    def trace(self) -> Trace | None:
        return trace if isinstance(trace := self._trace(), Trace) else None

    def objection_to(self, new: Program) -> Objection | None:
        """A pass only proposes an order, and may have it turned down. To move other data is a fault of the pass."""
        require(compare_addresses(self._old, new), self._design, self._pass_name)
        objection = next(objections(self._old, new, self._trace, is_rewrite=True), None)
        self.depends_on_times |= objection is not None and not isinstance(objection, StarvedWait)
        return objection

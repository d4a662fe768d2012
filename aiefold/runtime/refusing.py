"""Findings that keep a design from running, as an error."""

from collections.abc import Sequence

from aiefold.analysis.dataflow.findings import Finding, Report
from aiefold.errors import AiefoldError, UndecidedError


def refuse(findings: Sequence[Finding]) -> None:
    """Raises UndecidedError unless one of them is a fault."""
    if findings:
        kind = AiefoldError if Report(list(findings)).outcome == "faulty" else UndecidedError
        raise kind.listing(diagnostic for finding in findings for diagnostic in finding.diagnostics)

"""Findings that keep a design from running, as an error."""

from collections.abc import Sequence

from aiefold.errors import AiefoldError, UndecidedError
from aiefold.model.findings import Finding, Report


def refuse(findings: Sequence[Finding]) -> None:
    """Raises UndecidedError unless one of them is a fault."""
    if findings:
        kind = AiefoldError if Report(list(findings)).outcome == "faulty" else UndecidedError
        raise kind.listing(diagnostic for finding in findings for diagnostic in finding.diagnostics)

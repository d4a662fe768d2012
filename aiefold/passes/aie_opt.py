"""Hands mlir-aie's own passes to its `aie-opt`."""

import re
import shutil
import subprocess
from collections.abc import Sequence

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.errors import AiefoldError, Diagnostic, Position
from aiefold.passes.pipeline import Step

_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(\d+): (error|warning|note|remark): (.*)$", re.MULTILINE)


def is_upstream_pass(name: str) -> bool:
    return name.startswith(("aie-", "aiex-", "aievec-", "convert-aie", "cert-"))


def find(pass_name: str) -> str:
    program = shutil.which("aie-opt")
    if program is None:
        raise AiefoldError(
            f"'{pass_name}' is a pass of mlir-aie, and needs its aie-opt, which is not on PATH; "
            "install mlir-aie, or set up its environment"
        )
    return program


def run(design: Design, steps: Sequence[Step]) -> Design:
    """The design after these passes, which must be all flags or all from a `--pass-pipeline`."""
    if steps[0].nesting is None:
        flags = [f"--{step.name}={step.options}" if step.options else f"--{step.name}" for step in steps]
    else:
        nested = ["(".join([*(s.nesting or ()), s.spelling]) + ")" * len(s.nesting or ()) for s in steps]
        flags = [f"--pass-pipeline=builtin.module({','.join(nested)})"]
    # Locations go there and come back, and with them the user's positions and value names.
    command = [find(steps[0].name), *flags, "--mlir-print-debuginfo", "--mlir-use-nameloc-as-prefix"]
    text = print_design(design, PrintOptions(debug_info=True))
    try:
        done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as cause:
        raise AiefoldError(f"cannot run {command[0]}: {cause.strerror}") from None
    said = [
        Diagnostic(match[5], Position(match[1], int(match[2]), int(match[3])), match[4])
        for match in _DIAGNOSTIC.finditer(done.stderr)
        if not match[5].startswith("see current operation")
    ]
    if done.returncode:
        error = next((diagnostic for diagnostic in said if diagnostic.severity == "error"), None)
        if error is None:
            message = f"aie-opt ended with status {done.returncode}: {done.stderr.strip()}"
            raise AiefoldError(message, Position(design.source.name))
        raise AiefoldError(error.message, error.position, tuple(other for other in said if other is not error))
    result = read_design(done.stdout, "<aie-opt output>")
    result.spelling.narrow(design.spelling.releases)
    return Design(result.module, result.spelling, design.source, design.remarks + said)

"""The work of `aiefold-opt`, which needs MLIR: reads the input, runs the pipeline, and reports."""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from aiefold import files
from aiefold.cli import expected_diagnostics
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.value_names import number_scalar_arguments
from aiefold.errors import LONGEST_QUOTED_LINE, AiefoldError, Diagnostic, UsageError
from aiefold.passes.driver import Pipeline
from aiefold.passes.pipeline import Step

_SPLIT_MARKER = "// -----"
_SPLIT_LINE = re.compile(rf"^[ \t]*{_SPLIT_MARKER}(?!-)", re.MULTILINE)
_ONLY_COMMENTS = re.compile(r"(?:\s++|//[^\n]*+)*+")


def _parts(text: str) -> Iterator[str]:
    """Each part behind as many blank lines as stood before it, so that positions stay true."""
    lines = 0
    for index, part in enumerate(_SPLIT_LINE.split(text)):
        # What follows the marker on its line is still a comment.
        yield "\n" * lines + ("//" if index else "") + part
        lines += part.count("\n")


class OptJob:
    """One call of the command."""

    def __init__(self, options: argparse.Namespace, steps: list[Step]) -> None:
        self._options = options
        self._pipeline = Pipeline(steps, options.syntax)
        self._path = None if options.file == "-" else Path(options.file)
        self._name = files.STDIN_NAME if self._path is None else options.file
        self._printing = PrintOptions(generic=options.mlir_print_op_generic, debug_info=options.mlir_print_debuginfo)
        self._seconds: dict[str, float] = {}

    def run(self) -> int:
        text = files.read_text(self._path, may_be_rewritten=True)
        # A test may have a part with nothing but comments, though not such parts alone.
        is_split = self._options.split_input_file and not _ONLY_COMMENTS.fullmatch(text)
        outputs, failed = [], False
        for part in _parts(text) if is_split else [text]:
            output, diagnostics = self._transform(part, may_be_empty=is_split)
            if self._options.verify_diagnostics:
                diagnostics = expected_diagnostics.mismatches(part, self._name, diagnostics)
            self._report(diagnostics, part)
            failed |= any(diagnostic.severity == "error" for diagnostic in diagnostics)
            outputs.append(output)
        result = f"{_SPLIT_MARKER}\n".join(outputs).encode()
        if self._options.output == "-":
            sys.stdout.buffer.write(result)
            sys.stdout.flush()
        elif not failed:
            with files.replacing(Path(self._options.output)) as stream:
                stream.write(result)
        if self._options.mlir_timing:
            self._report_timing()
        return int(failed)

    def _transform(self, text: str, *, may_be_empty: bool) -> tuple[str, list[Diagnostic]]:
        remarks: list[Diagnostic] = []
        try:
            start = time.perf_counter()
            design = read_design(text, self._name, may_be_empty=may_be_empty)
            remarks = design.remarks
            self._count("Parser", time.perf_counter() - start)
            design = self._pipeline.run(design, self)
            start = time.perf_counter()
            if self._options.split_input_file:
                # Such a file is a FileCheck test, and mlir-aie's tests match run-time sizes by number.
                number_scalar_arguments(design.module)
            output = print_design(design, self._printing)
            self._count("Output", time.perf_counter() - start)
        except UsageError:
            raise
        except AiefoldError as error:
            return "", [*remarks, *error.diagnostics]
        return output + "\n", design.remarks

    def before_pass(self, name: str, design: Design) -> None:
        if self._options.mlir_print_ir_before_all:
            self._dump(f"Before {name}", design)

    def after_pass(self, name: str, design: Design, seconds: float) -> None:
        self._count(name, seconds)
        if self._options.mlir_print_ir_after_all:
            self._dump(f"After {name}", design)

    def _dump(self, title: str, design: Design) -> None:
        print(f"// -----// IR Dump {title} //----- //", file=sys.stderr)
        print(print_design(design, self._printing), file=sys.stderr)

    def _count(self, stage: str, seconds: float) -> None:
        self._seconds[stage] = self._seconds.get(stage, 0) + seconds

    def _report(self, diagnostics: list[Diagnostic], text: str) -> None:
        lines = text.split("\n") if diagnostics else []
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)
            at = diagnostic.position
            if at and diagnostic.severity != "remark" and at.file == self._name and 0 < at.line <= len(lines):
                line = lines[at.line - 1].replace("\t", " ")
                if 0 < len(line) <= LONGEST_QUOTED_LINE and line.isprintable():
                    print(f"{line}\n{'^':>{max(at.column, 1)}}", file=sys.stderr)

    def _report_timing(self) -> None:
        total = sum(self._seconds.values())
        rule = f"==={'-' * 73}==="
        print(f"{rule}\n{'... Execution time report ...':^79}\n{rule}", file=sys.stderr)
        print(
            f"  Total Execution Time: {total:.4f} seconds\n\n  ----Wall Time----  ----Name----",
            file=sys.stderr,
        )
        for stage, seconds in (*self._seconds.items(), ("Total", total)):
            print(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {stage}", file=sys.stderr)

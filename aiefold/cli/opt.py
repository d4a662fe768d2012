"""`aiefold-opt`: reads a design, runs passes on it, and prints it, as `aie-opt` does."""

import argparse
import gc
import os
import re
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from aiefold import files
from aiefold.cli import expected_diagnostics
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.syntax.releases import TARGETS
from aiefold.dialect_ext.value_names import number_scalar_arguments
from aiefold.errors import AiefoldError, Diagnostic, UsageError
from aiefold.passes import registry
from aiefold.passes.driver import Finished, Pipeline
from aiefold.passes.pipeline import Step, parse_flags, parse_pipeline

_SPLIT_MARKER = "// -----"
_SPLIT_LINE = re.compile(rf"^[ \t]*{_SPLIT_MARKER}(?!-)", re.MULTILINE)
_LONGEST_QUOTED_LINE = 300

_SWITCHES = {
    "split-input-file": f"treat each part between '{_SPLIT_MARKER}' lines as a file of its own",
    "verify-diagnostics": "check the diagnostics against the input's expected-* comments",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-debuginfo": "print each op's location",
    "mlir-print-ir-after-all": "print the design on stderr after each pass",
    "mlir-timing": "print the time of each stage on stderr",
    "help": "show this, and the passes",
    "version": "show the version",
}
#: Flags of `aie-opt` that ask for what `aiefold-opt` always does.
_ALWAYS_ON = (
    "allow-unregistered-dialect",
    "mlir-disable-threading",
    "mlir-use-nameloc-as-prefix",
    "verify-each",
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="aiefold-opt",
        usage="aiefold-opt [FILE|-] [-o OUT] [--PASS[=OPTIONS]]... [options]",
        description="Read an mlir-aie design, run passes on it, and print it.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="the design; standard input by default")
    parser.add_argument("-o", "--o", dest="output", default="-", metavar="OUT", help="standard output by default")
    parser.add_argument(
        "--pass-pipeline", metavar="PIPELINE", help="such as 'builtin.module(aie.device(canonicalize))'"
    )
    parser.add_argument("--syntax", choices=TARGETS, help="print for this mlir-aie release, not for the input's")
    for name, help_ in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=help_)
    for name in _ALWAYS_ON:
        parser.add_argument(f"--{name}", action="store_true", help=argparse.SUPPRESS)
    return parser


def _pass_list() -> str:
    entries = [(f"--{name}", pass_.summary()) for name, pass_ in registry.installed().passes.items()]
    entries += [
        ("--cse, --inline, ...", "Any of MLIR's own passes."),
        ("--aie-*", "Any of mlir-aie's passes, through the aie-opt on PATH."),
    ]
    rows = (textwrap.fill(f"  {flag:<21} {text}", 79, subsequent_indent=" " * 24) for flag, text in entries)
    return "\n".join(["passes, which run in the order given:", *rows])


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    # LLVM's tools take a long option with one dash too, and options that hold spaces.
    own = {"o", "pass-pipeline", "syntax", *_SWITCHES, *_ALWAYS_ON}
    ours, flags = [], []
    for argument in argv:
        name = argument.lstrip("-").partition("=")[0]
        if argument == "-h":
            ours.append("--help")
        elif argument == "-" or not argument.startswith("-"):
            ours.append(argument)
        elif name in own:
            ours.append("--" + argument.lstrip("-"))
        else:
            flags.append(argument)
    options = parser.parse_args(ours)
    if options.pass_pipeline is None:
        return options, parse_flags(flags)
    if flags:
        raise UsageError(f"'{flags[0]}' cannot be given beside --pass-pipeline; put it in the pipeline")
    return options, parse_pipeline(options.pass_pipeline)


def _parts(text: str) -> Iterator[str]:
    """Each part behind as many blank lines as stood before it, so that positions stay true."""
    lines = 0
    for index, part in enumerate(_SPLIT_LINE.split(text)):
        # What follows the marker on its line is still a comment.
        yield "\n" * lines + ("//" if index else "") + part
        lines += part.count("\n")


class _Job:
    """One call of the command."""

    def __init__(self, options: argparse.Namespace, steps: list[Step]) -> None:
        self._options = options
        self._pipeline = Pipeline(steps, options.syntax)
        self._path = None if options.file == "-" else Path(options.file)
        self._name = files.STDIN_NAME if self._path is None else options.file
        self._printing = PrintOptions(generic=options.mlir_print_op_generic, debug_info=options.mlir_print_debuginfo)
        self._seconds: dict[str, float] = {}

    def run(self) -> int:
        text = files.read_text(self._path)
        outputs, failed = [], False
        for part in _parts(text) if self._options.split_input_file else [text]:
            output, diagnostics = self._transform(part)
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

    def _transform(self, text: str) -> tuple[str, list[Diagnostic]]:
        remarks: list[Diagnostic] = []
        try:
            start = time.perf_counter()
            design = read_design(text, self._name)
            remarks = design.remarks
            self._count("Parser", time.perf_counter() - start)
            design = self._pipeline.run(design, self._after_pass)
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

    def _after_pass(self, finished: Finished) -> None:
        self._count(finished.name, finished.seconds)
        if self._options.mlir_print_ir_after_all:
            print(f"// -----// IR Dump After {finished.name} //----- //", file=sys.stderr)
            print(print_design(finished.design, self._printing), file=sys.stderr)

    def _count(self, stage: str, seconds: float) -> None:
        self._seconds[stage] = self._seconds.get(stage, 0) + seconds

    def _report(self, diagnostics: list[Diagnostic], text: str) -> None:
        lines = text.split("\n") if diagnostics else []
        for diagnostic in diagnostics:
            print(diagnostic, file=sys.stderr)
            at = diagnostic.position
            if at and diagnostic.severity != "remark" and at.file == self._name and 0 < at.line <= len(lines):
                line = lines[at.line - 1].replace("\t", " ")
                if 0 < len(line) <= _LONGEST_QUOTED_LINE and line.isprintable():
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


def run(argv: Sequence[str]) -> int:
    parser = _parser()
    try:
        options, steps = _parse(parser, argv)
        if options.help:
            parser.epilog = _pass_list()
            parser.print_help()
            return 0
        if options.version:
            print(f"aiefold-opt {version('aiefold')}")
            return 0
        return _Job(options, steps).run()
    except AiefoldError as error:
        print(error if error.position else f"aiefold-opt: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def main() -> int:
    # Translation makes millions of short-lived objects and no cycles worth collecting.
    gc.disable()
    try:
        return run(sys.argv[1:])
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        return 130

"""`aiefold-opt`: reads a design, runs passes on it, and prints it, as `aie-opt` does."""

import argparse
import faulthandler
import sys
import textwrap
from collections.abc import Sequence
from importlib.metadata import version

from aiefold.api.mlir_libraries import load_mlir
from aiefold.cli.exit_status import collect_at_exit, exit_status_of, stop_collecting
from aiefold.dialect_ext.syntax.releases import TARGETS
from aiefold.errors import UsageError
from aiefold.passes.pipeline import LOAD_PLUGIN, Step, parse_flags, parse_pipeline

_SWITCHES = {
    "split-input-file": "treat each part between '// -----' lines as a file of its own",
    "verify-diagnostics": "check the diagnostics against the input's expected-* comments",
    "mlir-print-op-generic": "print every op in generic form",
    "mlir-print-debuginfo": "print each op's location",
    "mlir-print-ir-before-all": "print the design on stderr before each pass",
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
    parser.add_argument(
        f"--{LOAD_PLUGIN}",
        dest="plugins",
        metavar="FILE.py",
        action="append",
        default=[],
        help="add the passes and patterns that the file's register(registry) names",
    )
    parser.add_argument("--syntax", choices=TARGETS, help="print for this mlir-aie release, not for the input's")
    for name, help_ in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=help_)
    for name in _ALWAYS_ON:
        parser.add_argument(f"--{name}", action="store_true", help=argparse.SUPPRESS)
    return parser


def _pass_list(plugins: list[str]) -> str:
    from aiefold.passes import registry

    entries = [(f"--{name}", pass_.summary()) for name, pass_ in registry.with_plugins(plugins).passes.items()]
    entries += [
        ("--cse, --inline, ...", "Any of MLIR's own passes."),
        ("--aie-*", "Any of mlir-aie's passes, through the aie-opt on PATH."),
    ]
    rows = (textwrap.fill(f"  {flag:<21} {text}", 79, subsequent_indent=" " * 24) for flag, text in entries)
    return "\n".join(["passes, which run in the order given:", *rows])


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, list[Step]]:
    # LLVM's tools take a long option with one dash too, and options that hold spaces.
    own = {"o", "pass-pipeline", "syntax", LOAD_PLUGIN, *_SWITCHES, *_ALWAYS_ON}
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


def _run(argv: Sequence[str]) -> int:
    parser = _parser()
    options, steps = _parse(parser, argv)
    if options.version:
        print(f"aiefold-opt {version('aiefold')}")
        return 0
    # No module that imports MLIR may be imported before this.
    load_mlir()
    from aiefold.cli.opt_job import OptJob

    if options.help:
        parser.epilog = _pass_list(options.plugins)
        parser.print_help()
        return 0
    steps = [*(Step(LOAD_PLUGIN, file) for file in options.plugins), *steps]
    if any(step.name == LOAD_PLUGIN for step in steps):
        # MLIR aborts if a pass erases an op that is still used. This shows the line that did.
        faulthandler.enable()
        collect_at_exit()
    return OptJob(options, steps).run()


def main() -> int:
    # Translation makes millions of short-lived objects and no cycles worth collecting.
    stop_collecting()
    return exit_status_of(lambda: _run(sys.argv[1:]), "aiefold-opt: ")

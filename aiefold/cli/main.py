"""The `aiefold` command: hands over to one subcommand, and turns refusals into exit statuses.

The subcommand NAME is the module aiefold.cli.NAME, with `add_arguments(parser)` and `run(arguments)`,
which returns the exit status.
"""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from aiefold.cli.exit_status import exit_status_of
from aiefold.wording import aligned

COMMANDS = {
    "check": "find a design's faults and hangs, without hardware",
    "explain": "show what a design moves where, and what makes that slow",
    "calibrate": "fit the times that explain predicts to those measured on a machine",
    "run": "run a design on the simulator, or an xclbin on the NPU",
    "iron": "run an IRON script as it is, with each design checked and simulated",
    "pack": "store weights in the order that a design or a kernel wants",
    "emit": "compile a design's runtime sequence to an instruction stream",
    "disasm": "print an instruction stream as transfers, registers or MLIR",
    "verify": "decide whether two designs or streams move the same data",
    "tensor": "list, read and compare the tensors of a model",
    "info": "show the kernels, routes and DMAs of an xclbin or an ELF",
    "doctor": "check that this machine is ready for the NPU",
}


def main(argv: Sequence[str] | None = None) -> int:
    warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
    return exit_status_of(lambda: _dispatch(list(sys.argv[1:] if argv is None else argv)))


def _dispatch(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="aiefold",
        usage="%(prog)s [-h] [--version] COMMAND ...",
        description="commands:\n" + aligned(("", *command) for command in COMMANDS.items()),
        epilog="`aiefold COMMAND --help` describes a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("command", metavar="COMMAND", nargs="?", choices=COMMANDS, help=argparse.SUPPRESS)
    chosen = parser.parse_args(argv[:1])
    if chosen.version:
        print("aiefold", import_module("importlib.metadata").version("aiefold"))
        return 0
    if chosen.command is None:
        parser.print_help(sys.stderr)
        return 2
    command = import_module(f"aiefold.cli.{chosen.command}")
    parser = argparse.ArgumentParser(prog=f"aiefold {chosen.command}", description=command.__doc__)
    command.add_arguments(parser)
    # What follows a script is the script's.
    parse = parser.parse_args if chosen.command == "iron" else parser.parse_intermixed_args
    status: int = command.run(parse(argv[1:]))
    return status

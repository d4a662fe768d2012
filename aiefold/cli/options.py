"""The options that the commands on designs and streams share."""

import argparse
from pathlib import Path
from typing import Any

from aiefold import files
from aiefold.api.isolation import stay_in_process
from aiefold.cli.exit_status import stop_collecting
from aiefold.lower.stream.container import FLOWS
from aiefold.passes.bindings import parse_bindings


def add_flow(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--flow", choices=FLOWS, help="how the stream is run, which matters from the sixth buffer on")


def add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bind",
        metavar="ARG=VALUE",
        action="append",
        default=[],
        help="give a scalar argument, by name or index, an integer or that of a .npy file",
    )
    parser.add_argument("--sequence", metavar="[DEVICE:]NAME", help="the runtime sequence, where there are several")


def common(arguments: argparse.Namespace) -> dict[str, Any]:
    # This process is ours alone and ends soon, and reading a design makes no cycles worth collecting.
    stay_in_process()
    stop_collecting()
    return {"bind": parse_bindings(arguments.bind), "sequence": arguments.sequence}


def source(name: str) -> bytes | Path:
    return files.read_bytes(None) if name == "-" else Path(name)

"""Runs an IRON script as it is. Each design is checked, and each launch is simulated with the script's C++ kernels."""

import argparse
import builtins
import sys
import threading
import traceback
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from aiefold import files, hook_iron, simulate_iron
from aiefold.api.checking import refuse_options
from aiefold.api.iron.simulating import DEVICES, IronSimulation
from aiefold.cli.run import add_kernel_options, given_kernels
from aiefold.errors import AiefoldError, AiefoldWarning, UndecidedError, UsageError
from aiefold.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument("script", metavar="SCRIPT", nargs=argparse.PARSER, help="a Python file, and its own arguments")
    parser.add_argument("--optimize", action="store_true", help="apply --aiefold-optimize to each design")
    parser.add_argument("--strict", action="store_true", help="stop at a warning too, and where the check is undecided")
    parser.add_argument("--html", metavar="OUT", type=Path, help="write explain's page; further designs get OUT-2, ...")
    parser.add_argument("--on-npu", action="store_true", help="after the check, build with aiecc and run on the NPU")
    simulator = parser.add_argument_group("on the simulator")
    simulator.add_argument("--device", choices=DEVICES, help="the NPU that IRON finds; npu2 by default")
    add_kernel_options(simulator)


def run(arguments: argparse.Namespace) -> int:
    if arguments.script[0] == "--" and arguments.script[1:]:
        del arguments.script[0]
    source = files.read_bytes(Path(arguments.script[0]))
    options = {name: getattr(arguments, name) for name in ("optimize", "strict", "html")}
    if arguments.on_npu:
        refuse_options("is for the simulator, and not for --on-npu", device=arguments.device, kernels=arguments.kernels)
        hook = hook_iron(**options)
    else:
        given = given_kernels(arguments.kernels) if arguments.kernels else []
        kernels = [each._replace(path=Path(each.path).absolute()) for each in given]  # The script may change folder.
        hook = simulate_iron(device=arguments.device or "npu2", kernels=kernels, **options)
    _show_each_warning_once()
    # The hook stays until the process ends, for the script's threads and its exit handlers.
    in_threads = _uncaught_in_threads()
    if status := _status_of(source, arguments.script) or max(map(_status_for, in_threads), default=0):
        return status
    if hook.errors:
        print(*dict.fromkeys(hook.errors), "aiefold: the script has caught that", sep="\n", file=sys.stderr)
        return int(arguments.strict)
    if isinstance(hook, IronSimulation):
        done = f"checked {counted(hook.designs, 'design')} and simulated {counted(hook.launches, 'launch', 'launches')}"
        print(f"aiefold: {done}" + "; no time that was printed is an NPU's" * bool(hook.launches), file=sys.stderr)
    return 0


def _status_for(error: AiefoldError) -> int:
    return {UsageError: 2, UndecidedError: 3}.get(type(error), 1)


def _uncaught_in_threads() -> list[AiefoldError]:
    """Fills as threads end. Python prints these, and would exit with 0."""
    errors, show = [], threading.excepthook

    def note(ending: threading.ExceptHookArgs) -> None:
        if isinstance(ending.exc_value, AiefoldError):
            errors.append(ending.exc_value)
        show(ending)

    threading.excepthook = note
    return errors


def _status_of(source: bytes, command: list[str]) -> int:
    """Runs it as `python` would."""
    sys.argv[:] = command
    sys.path[:1] = [str(Path(command[0]).resolve().parent), *sys.path[: sys.flags.safe_path]]
    script = str(Path(command[0]).absolute())
    sys.modules["__main__"] = module = ModuleType("__main__")
    vars(module).update(__file__=script, __builtins__=builtins)
    try:
        exec(compile(source, script, "exec", dont_inherit=True), vars(module))
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except AiefoldError as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == script]
        print(
            error, *(f"{script}:{each.lineno}: note: in this call" for each in frames[-1:]), sep="\n", file=sys.stderr
        )
        return _status_for(error)
    except Exception as error:
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code.co_filename != script:
            frame = frame.tb_next
        traceback.print_exception(type(error), error, frame)
        return 1
    return 0


def _show_each_warning_once() -> None:
    """The check and each launch may find the same. The script's own warnings look as they always do."""
    shown: set[str] = set()

    def show(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: Any, **__: Any) -> None:
        if not issubclass(category, AiefoldWarning):
            sys.stderr.write(warnings.formatwarning(message, category, filename, lineno))
        elif (first_line := str(message).partition("\n")[0]) not in shown:
            shown.add(first_line)
            print(message, file=sys.stderr)

    warnings.showwarning = show

"""Keeps our MLIR out of the caller's process.

Two MLIR builds in one process can fail at import, since both ship a `libnanobind-mlir.so`, and a
script may well import mlir-aie after its first call to us. So unless the caller has itself imported
our `mlir` and no other, the work goes to a child process, which stays for later calls.
"""

import atexit
import contextlib
import gc
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

from aiefold.api.mlir_libraries import load_mlir
from aiefold.errors import AiefoldError, AiefoldWarning

_START = "import sys; sys.path[:] = sys.argv[1:]; from aiefold.api.isolation import serve; serve()"


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._surroundings: object = None

    def call(self, function: str, arguments: tuple[object, ...]) -> Any:
        with self._lock:
            process = self._running()
            assert process.stdin is not None and process.stdout is not None
            try:
                pickle.dump((function, arguments), process.stdin)
                process.stdin.flush()
                error, result = pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.stop()
                raise AiefoldError(f"aiefold's MLIR process ended with status {process.returncode}") from None
            except BaseException:
                self.stop()  # Its answer would be taken for that of the next call.
                raise
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()  # First, so that a tool such as coverage.py can save its data.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=5)
            self._process.kill()
            self._process.communicate()
            self._process = None

    def _running(self) -> subprocess.Popen[bytes]:
        # The child must find the plugins and the aie-opt that the caller would find now.
        surroundings = (os.getcwd(), dict(os.environ), list(sys.path))  # noqa: PTH109
        if self._process is None or self._process.poll() is not None or surroundings != self._surroundings:
            self.stop()
            command = [sys.executable, "-c", _START, *map(str, sys.path)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._surroundings = surroundings
        return self._process


_worker = _Worker()
atexit.register(_worker.stop)
os.register_at_fork(after_in_child=lambda: _Worker.__init__(_worker))


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Nearly all that is made of a design lives until the work ends, so a search for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def stay_in_process() -> None:
    """For a program that will load no other MLIR, and would rather not wait for a child."""
    load_mlir()


def is_in_process() -> bool:
    return [name for name in list(sys.modules) if name.endswith("._mlir_libs")] == ["mlir._mlir_libs"]


def call_with_mlir(function: str, *arguments: object) -> Any:
    """Calls `module:function` of `with_mlir` where our MLIR can be loaded."""
    function = f"aiefold.api.with_mlir.{function}"
    if is_in_process():
        with collector_paused():
            return pkgutil.resolve_name(function)(*arguments)
    return _worker.call(function, arguments)


def call_on_text(function: str, *arguments: object) -> Any:
    """The result of a function in `on_text`. Its remarks are printed, and its warnings become Python's."""
    result, remarks = call_with_mlir(f"on_text:{function}", *arguments)
    for remark in remarks:
        if remark.severity == "remark":
            print(remark, file=sys.stderr)
        else:
            warnings.warn(str(remark), AiefoldWarning, stacklevel=3)
    return result


def serve() -> None:
    """The child's loop, which ends when the caller does."""
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a pass prints must not get into an answer.
    while True:
        answer: tuple[Exception | None, object]
        try:
            function, arguments = pickle.load(requests)
        except (EOFError, KeyboardInterrupt):
            return
        try:
            with collector_paused():
                load_mlir()
                answer = (None, pkgutil.resolve_name(function)(*arguments))
        except AiefoldError as error:
            answer = (error, None)
        except Exception:
            answer = (RuntimeError(f"in aiefold's MLIR process:\n{traceback.format_exc()}"), None)
        pickle.dump(answer, answers)
        answers.flush()

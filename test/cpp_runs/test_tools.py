"""Kernels under a sanitizer and a debugger."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import aiefold

SOURCE = """static volatile int table[4], after[64];
extern "C" int look_up(int *a, int in_table, int in_a) {
  return table[in_table] + a[in_a] + after[0];
}
extern "C" int shift(int by) { return 1 << by; }
"""
SCRIPT = f"""
import aiefold, numpy, sys
kernels = aiefold.compile_kernels({SOURCE!r}, sys.argv[1])
print("gives", kernels.look_up(numpy.int32([7, 8]), 3, 1), flush=True)
kernels.look_up(numpy.int32([7, 8]), *map(int, sys.argv[2:]))
"""


def test_undefined_behaviour_is_reported(capfd):
    aiefold.compile_kernels(SOURCE, "-fsanitize=undefined").shift(40)
    assert re.search(r"kernel\.cc:5:\d+: runtime error: shift exponent 40", capfd.readouterr().err)


@pytest.mark.parametrize(("indices", "report"), [("4 0", "global-buffer-overflow"), ("0 2", "use-after-poison")])
def test_address_sanitizer_starts_as_the_error_says(indices, report):
    with pytest.raises(aiefold.AiefoldError, match="must be loaded before Python") as raised:
        aiefold.compile_kernels(SOURCE, "-fsanitize=address")
    variables = dict(each.split("=", 1) for each in shlex.split(raised.value.message.partition("command with")[2]))
    command = [sys.executable, "-c", SCRIPT, "-fsanitize=address", *indices.split()]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (done.stdout, done.returncode) == ("gives 8\n", 1), done.stderr
    assert re.search(rf"(?s)AddressSanitizer: {report}.*kernel\.cc:3:1: error: the kernel look_up aborts", done.stderr)


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not on PATH")
def test_a_debugger_stops_at_a_fault():
    steps = ("set breakpoint pending on", "break aiefold::fault", "run", "backtrace")
    gdb = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off", *(w for s in steps for w in ("-ex", s))]
    done = subprocess.run(
        [*gdb, "--args", sys.executable, "-c", SCRIPT, "-O0", "0", "2"], capture_output=True, text=True
    )
    assert re.search(r"look_up \(a=0x\w+, in_table=0, in_a=2\) at .*kernel\.cc:3", done.stdout), done.stderr

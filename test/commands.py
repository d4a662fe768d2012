"""Running the installed commands as a user does."""

import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def opt(*arguments, stdin="", **environment):
    return subprocess.run(
        [BIN / "aiefold-opt", *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )


def aiefold(*arguments, stdin=b""):
    """Input and output may be binary, so they are bytes. Messages are text."""
    result = subprocess.run([BIN / "aiefold", *arguments], input=stdin, capture_output=True, check=False)
    result.stderr = result.stderr.decode()
    return result

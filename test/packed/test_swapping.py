"""Two files change at one stroke, wherever the process is killed."""

import errno
import itertools
import os
import signal
import subprocess
import sys

import pytest

from aiefold.lower.packed.swapping import replacing_together

NAMES = ("one", "two")
# Every change to a folder raises an audit event first.
KILLED_AT_A_STEP = """
import itertools, os, pathlib, signal, sys
from aiefold.lower.packed.swapping import replacing_together

folder, last, steps = pathlib.Path(sys.argv[1]), int(sys.argv[2]), itertools.count()
changes = {"open", *(f"os.{each}" for each in ("mkdir", "link", "symlink", "rename", "chmod", "remove", "rmdir"))}
sys.addaudithook(lambda event, _: event in changes and next(steps) == last and os.kill(os.getpid(), signal.SIGKILL))
with replacing_together(folder, ["one", "two"]) as streams:
    for stream in streams:
        stream.write(b"new")
"""


def write(folder, data):
    with replacing_together(folder, NAMES) as streams:
        for stream in streams:
            stream.write(data)


def held(folder):
    return {(folder / name).read_bytes() if (folder / name).exists() else None for name in NAMES}


@pytest.mark.parametrize("earlier", [b"old", None])
def test_a_kill_at_any_step_leaves_one_whole_result(earlier, tmp_path):
    seen = set()
    for step in itertools.count():
        (folder := tmp_path / str(step)).mkdir()
        (folder / "notes").write_text("mine")
        if earlier:
            write(folder, earlier)
        status = subprocess.run([sys.executable, "-c", KILLED_AT_A_STEP, folder, str(step)], check=False).returncode
        left = held(folder)
        assert left in ({earlier}, {b"new"})
        # Even a write that fails clears up, and keeps what the kill has left.
        with pytest.raises(TypeError):
            write(folder, None)
        assert held(folder) == left
        assert {path.name for path in folder.iterdir()} == {"notes", *(NAMES if left != {None} else ())}
        assert not any(path.is_symlink() for path in folder.iterdir())
        if status != -signal.SIGKILL:
            break
        seen |= left
    assert (status, left, seen) == (0, {b"new"}, {earlier, b"new"})


def test_modes_and_the_users_own_links_stay(tmp_path):
    write(tmp_path, b"old")
    (tmp_path / "one").chmod(0o600)
    write(tmp_path, b"new")
    assert (tmp_path / "one").stat().st_mode & 0o777 == 0o600
    (tmp_path / "two").rename(tmp_path / "elsewhere")
    (tmp_path / "two").symlink_to("elsewhere")
    write(tmp_path, b"newer")
    assert held(tmp_path) == {(tmp_path / "elsewhere").read_bytes()} == {b"newer"}


def test_a_file_system_without_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(os, "symlink", refuse)
    for data in (b"old", b"new"):
        write(tmp_path, data)
        assert (held(tmp_path), len(list(tmp_path.iterdir()))) == ({data}, 2)

"""These tests run on a stand-in for IRON. test_real_iron.py runs them again on the real one."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

from aiefold.api.isolation import stay_in_process

HERE = Path(__file__).parent
IS_REAL = "AIEFOLD_TEST_ON_REAL_IRON" in os.environ


@pytest.fixture(scope="session")
def kernel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.fixture
def real_cache(tmp_path, monkeypatch, kernel_cache):
    """The folder that real builds use. With it, this process and its children find IRON, and an aiecc that copies."""
    (aiecc := tmp_path / "aiecc").write_text(
        '#!/bin/sh\necho >> "$0.calls"\nfor each; do case $each in --*-name=*) cp "$1" "${each#*=}";; esac; done\n'
    )
    aiecc.chmod(0o755)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)
    monkeypatch.setenv("PEANO_INSTALL_DIR", str(tmp_path))
    monkeypatch.setenv("NPU_CACHE_HOME", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("AIEFOLD_CACHE", str(kernel_cache))
    for folder in [HERE] if IS_REAL else [HERE, HERE / "stand_in"]:
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), os.pathsep)
    monkeypatch.chdir(tmp_path)
    return cache


@pytest.fixture
def scaling(real_cache, monkeypatch):
    """The script, as a module."""
    if not IS_REAL:
        stay_in_process()
    script = importlib.import_module("scaling")
    for name in ("aie.utils.compile", "aie.utils.compile.jit.compilabledesign"):
        monkeypatch.setattr(sys.modules[name], "NPU_CACHE_HOME", real_cache)
    monkeypatch.setattr(importlib.import_module("aie.utils.config"), "peano_install_dir", os.getcwd, raising=False)
    yield script
    for name in [name for name in sys.modules if name == "scaling" or (name.split(".")[0] == "aie" and not IS_REAL)]:
        del sys.modules[name]

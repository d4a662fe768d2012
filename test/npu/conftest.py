import gc
import sys
from importlib import import_module

import pytest

from aiefold.runtime.npu import xrt


@pytest.fixture
def npu(monkeypatch):
    """The stand-in as pyxrt, with a fresh NPU."""
    pyxrt = import_module("npu.stand_in.pyxrt")
    gc.collect()
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    monkeypatch.setattr(pyxrt, "npu", pyxrt.Npu())
    monkeypatch.setattr(xrt, "_unfinished", {})
    monkeypatch.setattr(xrt, "_contexts", type(xrt._contexts)())
    return pyxrt.npu

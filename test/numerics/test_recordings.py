"""The kernels of FIM43-Redeye/xdna-emu give what an NPU1 gave, bit for bit. The checkout is read in place."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from numerics.operations import dtype

import aiefold

CHECKOUT = Path(os.environ.get("AIEFOLD_XDNA_EMU", "/nonexistent"))
KERNELS = CHECKOUT / "tests" / "vector-verify"
pytestmark = pytest.mark.skipif(not CHECKOUT.is_dir(), reason="AIEFOLD_XDNA_EMU is not set")


def arrays(name):
    found = re.findall(
        r"static const (\w+)_t (\w+)\[\d+\] = \{(.*?)\};", (KERNELS / name / "test.cpp").read_text(), re.DOTALL
    )
    return {
        label: np.array([int(each, 0) for each in re.findall(r"-?(?:0x[\da-fA-F]+|\d+)", body)]).astype(element)
        for element, label, body in found
    }


def result_of(name, inputs, like):
    (source,) = (KERNELS / name).glob("*.cc")
    (kernel,) = aiefold.compile_kernels(source, device="npu1").values()
    out = np.zeros_like(like)
    types = [each.dtype for each in kernel.function.parameters]
    kernel(*(array.view(dtype(element)) for array, element in zip([*inputs, out], types, strict=True)))
    return out.tolist()


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("tools/golden/silicon_edge/*.json")), ids=lambda path: path.stem)
def test_recording_from_silicon(path):
    recording, typed = json.loads(path.read_text()), arrays(path.stem)
    names = {"input": "IN", "input_a": "INA", "input_b": "INB"}
    inputs = [np.array(recording[key], typed[label].dtype) for key, label in names.items() if key in recording]
    assert result_of(path.stem, inputs, typed["EXP"]) == recording["silicon"]


# The kernels with an EMU array hold the emulator's own guesses at NaN payloads, which vary between runs on silicon.
@pytest.mark.parametrize(
    "name", sorted(path.parent.name for path in KERNELS.glob("*/test.cpp") if " EXP[" in path.read_text())
)
def test_expected_array_of_amds_model(name):
    found = arrays(name)
    inputs = [found[label] for label in ("IN", "INA", "INB") if label in found]
    assert result_of(name, inputs, found["EXP"]) == found["EXP"].tolist()

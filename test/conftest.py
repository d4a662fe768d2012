import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("AIEFOLD_CACHE", str(Path(__file__).parents[1] / "build" / "cache"))
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=300, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("aie_opt") and not shutil.which("aie-opt"):
        pytest.skip("aie-opt is not on PATH")
    if item.get_closest_marker("iron") and not os.environ.get("AIEFOLD_IRON"):
        pytest.skip("AIEFOLD_IRON is not set")

"""Runs this folder's tests on the build of the kernel in the folder given. `make sanitize` makes one."""

import importlib.util
import sys
from pathlib import Path

import pytest

import aiefold.lower.native

(library,) = Path(sys.argv[1]).rglob("_kernel*.so")
assert b"__asan_report" in library.read_bytes(), "this build has no sanitizer"
spec = importlib.util.spec_from_file_location("aiefold.lower.native._kernel", library)
sys.modules[spec.name] = aiefold.lower.native._kernel = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
# A sanitizer ends the process, and would lose a report that pytest had captured.
sys.exit(pytest.main(["-q", "--capture=sys", str(Path(__file__).parent)]))

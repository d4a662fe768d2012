"""No message has coordinates that the design does not."""

import re

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import pytest
from resources.near_limits import near_a_limit

from aiefold import check

FOLDERS = ("test/check/cases", "test/placement/cases", "test/check", "test/resources")
PATHS = [path for folder in FOLDERS for path in sorted((corpus.ROOT / folder).glob("*.mlir"))]
#: Those that hold a design, and may have a finding.
FILES = [path for path in PATHS if "aie.device" in path.read_text() and not path.name.startswith("sound_")]


def with_logical_tiles(text):
    def logical(match):
        return f"aie.logical_tile<{({'0': 'ShimNOC', '1': 'Mem'}).get(match[1], 'Core')}Tile>(?, ?)"

    return re.sub(r"aie\.tile\(\d+, (\d+)\)", logical, text)


def coordinates_in_messages(text):
    messages = (each.message for finding in check(text).findings for each in finding.diagnostics)
    return [message for message in messages if re.search(r"\((\d+|\?), (\d+|\?)\)", message)]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_in_the_findings_of_each_case(path):
    text = re.sub(r"//.*", "", path.read_text())
    if re.search(r"aiex\.npu\.(write|sync|push|mask)|aie\.switchbox", text):
        pytest.skip("it addresses tiles by their coordinates")
    assert coordinates_in_messages(with_logical_tiles(text)) == []


def test_in_the_findings_on_resources():
    assert [
        found for seed in range(70) if (found := coordinates_in_messages(with_logical_tiles(near_a_limit(seed))))
    ] == []

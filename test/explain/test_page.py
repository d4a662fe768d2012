"""The command, and the page that it writes."""

import json
from html.parser import HTMLParser
from itertools import pairwise, product

import commands
import corpus
from explain.expanded import LOGICAL, design, memcpy

import aiefold
from aiefold.report.page.wires import Arrow, Grid, lead

GEMM = corpus.ROOT / "examples" / "gemm.mlir"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def page_of(source):
    return Page(aiefold.explanation_as_html(aiefold.explain(source)))


def test_names_stay_text(tmp_path):
    name, path = "@\"<script>' onload='x&amp;\"", tmp_path / '<img src="x">.mlir'
    path.write_text(design(memcpy([1, 1, 64, 2], [0, 0, 8, 1], fifo=name), name=name))
    page, plain = page_of(path), page_of(design(memcpy([1, 1, 64, 2], [0, 0, 8, 1])))
    assert (page.tags, page.attributes) == (plain.tags, plain.attributes)
    assert {name.replace('"', ""), path.name} <= set(page.texts)


def test_it_needs_no_network_and_no_script():
    page = page_of(GEMM)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert not any("url(" in text or "@import" in text for text in page.texts)


def test_logical_tiles_are_drawn_with_an_arrow_for_each_consumer():
    page = page_of(LOGICAL)
    assert page.tags.count("polygon") == 4
    assert "@columns: %store to %left, %right" in page.texts


def test_arrows_join_their_tiles_and_cross_none():
    grid, cells = Grid(4, 140, 92, 86, 32), list(product(range(3), range(4)))
    arrows = [Arrow(index, *pair) for index, pair in enumerate(product(cells, cells))]
    for arrow, path in zip(arrows, lead(arrows, grid), strict=True):
        for (x, y), cell in ((path[0], arrow.source), (path[-1], arrow.target)):
            assert abs(x - grid.centre(cell)[0]) < 43
            assert abs(y - grid.centre(cell)[1]) == 16
        for ((x0, y0), (x1, y1)), (x, y) in product(pairwise(path), map(grid.centre, cells)):
            assert max(x0, x1) <= x - 43 or min(x0, x1) >= x + 43 or max(y0, y1) <= y - 16 or min(y0, y1) >= y + 16


def test_the_size_is_bounded():
    found = aiefold.explain(design(*(memcpy([1, 300, 2, 2], [0, 900, 4 + 2 * each, 1]) for each in range(400))))
    text = aiefold.explanation_as_html(found)
    assert len(text) < 1_000_000
    assert "Left out: 364 patterns" in text


def test_the_command(tmp_path):
    result = commands.aiefold("explain", GEMM, "--html", tmp_path / "page.html")
    lines = [line.split() for line in result.stdout.decode().splitlines()]
    # A and B are each sent four times, in rows of 32 elements.
    assert ["@a_rows", "reads", "%a", f"{4 * 128 * 128 * 2:,}", "4", "4", "64", "B", "64", "B"] in lines
    assert [line[0] for line in lines if line[1:2] == ["advice:"]] == [f"{GEMM}:49:7:", f"{GEMM}:50:7:"]
    assert Page((tmp_path / "page.html").read_text()).tags.count("figure") == 6


def test_json_from_standard_input():
    text = design(memcpy([1, 1, "%n", 4], [0, 0, 8, 1]), arguments=", %n: i64")
    found = json.loads(commands.aiefold("explain", "-", "--json", "--bind", "n=5", stdin=text.encode()).stdout)
    assert found["total"]["bytes"] == 40
    assert found["orders"][0]["pattern"]["dims"] == [{"size": 5, "stride": 8}, {"size": 4, "stride": 1}]


def test_a_refusal_writes_nothing(tmp_path):
    path = tmp_path / "design.mlir"
    path.write_text(LOGICAL)
    assert commands.aiefold("explain", path, "--html", path).returncode == 2
    assert commands.aiefold("explain", path, "--sequence", "other", "--html", tmp_path / "page.html").returncode == 1
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], LOGICAL)

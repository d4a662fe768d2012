"""The manual's Python examples run, and its links lead somewhere."""

import re

import corpus
import pytest

PAGES = sorted((corpus.ROOT / "docs").glob("*.md"))


def test_python_examples(monkeypatch):
    monkeypatch.chdir(corpus.ROOT)
    examples = re.findall(r"```python\n(.*?)```", (corpus.ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": "__main__"})


@pytest.mark.parametrize("page", [corpus.ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]

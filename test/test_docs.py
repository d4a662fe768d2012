"""The manual's examples run and print what it shows, its links lead somewhere, and its reference is complete."""

import argparse
import os
import re
import subprocess
from importlib import import_module

import aie_opt
import corpus
import pytest
from commands import BIN

import aiefold
from aiefold.cli.main import COMMANDS
from aiefold.passes.registry import Registry

PAGES = [corpus.ROOT / "README.md", *sorted((corpus.ROOT / "docs").glob("*.md"))]
REFERENCE = (corpus.ROOT / "docs" / "commands.md").read_text()


def examples_of(page):
    """Blocks marked `py` or `sh` need what a test does not have, such as mlir-aie, an NPU or a file of the reader's."""
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def check_console(transcript):
    """In what it shows, three dots stand for anything."""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        result = subprocess.run(f"exec 2>&1; {command}", shell=True, capture_output=True, text=True, env=environment)
        if "hf://" in command and result.returncode:
            pytest.skip(f"the model cannot be fetched: {result.stdout}")
        pattern = ".*".join(map(re.escape, shown.replace("...\n", "...").split("...")))
        assert re.fullmatch(pattern, result.stdout, re.DOTALL), f"{command}\n{result.stdout}"
        assert bool(result.returncode) == (": error: " in shown), f"{command}\n{result.stdout}"


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(corpus.ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for language, text in examples_of(page):
        if saved_as := re.match(r"# (\w+\.py)\n", text):
            (tmp_path / saved_as[1]).write_text(text)
        elif language == "python":
            exec(text, {"__name__": "__main__", "KERNELS": {}})
        else:
            check_console(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_each_option(command):
    import_module(f"aiefold.cli.{command}").add_arguments(parser := argparse.ArgumentParser(command, add_help=False))
    rows = "".join(re.findall(rf"^\| \[`aiefold {command}\b.*", REFERENCE, re.MULTILINE))
    assert set(re.findall(r"`(--?[\w-]+)`", rows)) == set(
        re.findall(r"(?<=[\[ ])--?[a-z][\w-]*", parser.format_usage())
    )


def test_the_reference_has_each_pass():
    assert set(re.findall(r"^\| \[`--([\w-]+)`", REFERENCE, re.MULTILINE)) == set(Registry().passes)


@pytest.mark.aie_opt
def test_mlir_aie_refuses_the_readmes_transfer_and_takes_it_optimized():
    design, syntax = corpus.ROOT / "examples" / "heads.mlir", aie_opt.release()
    assert "must be a positive integer" in aie_opt.lower(aiefold.run_pipeline(design, "", syntax=syntax)).stderr
    assert aie_opt.lower(aiefold.optimize(design, syntax=syntax)).returncode == 0

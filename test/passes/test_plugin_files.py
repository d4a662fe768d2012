import corpus
import pytest

import aiefold

DESIGN = corpus.ROOT / "examples" / "rows.mlir"
BURSTS = corpus.ROOT / "examples" / "plugin" / "aiefold_bursts.py"


def test_a_plugin_file_serves_only_the_pipeline_that_names_it():
    assert "burst_length = 256" in aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={BURSTS} --set-bursts")
    with pytest.raises(aiefold.UsageError, match="unknown option or pass 'set-bursts'"):
        aiefold.run_pipeline(DESIGN, "--set-bursts")


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("absent.py", None, ": error: cannot read the file: No such file"),
        ("libPlugin.so", "", ": error: a plugin is a Python file"),
        ("plugin.py", "", ": error: a plugin must define register(registry)"),
        ("plugin.py", "\ndef register(registry)", ":2:23: error: SyntaxError"),
        ("plugin.py", "\nimport absent", ":2:1: error: ModuleNotFoundError"),
        ("plugin.py", "def register(r):\n  r.add_pass(print)", ":2:3: error: TypeError: add_pass takes a subclass"),
        ("plugin.py", "def register(r):\n  r.add_pass(r.passes['canonicalize'])", ":2:3: error: ValueError: there is"),
        ("plugin.py", "def register(r):\n  r.add_pattern('aie.device', print)", ":2:3: error: ValueError: the pattern"),
        ("plugin.py", "def register(r):\n  r.add_pattern('aie.tiles', print)", ":2:3: error: ValueError: the pattern"),
    ],
)
def test_a_file_that_does_not_load_is_refused_at_its_line(name, text, error, tmp_path):
    plugin = tmp_path / name
    if text is not None:
        plugin.write_text(text)
    with pytest.raises(aiefold.AiefoldError) as refusal:
        aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={plugin}")
    assert str(refusal.value).startswith(f"{plugin}{error}")


def test_a_pattern_that_leaves_invalid_ir_fails_the_pass_that_runs_it(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        "def register(r): r.add_pattern('aie.shim_dma_allocation', lambda op, rewriter: [rewriter.erase_op(op)])"
    )
    for name in ("canonicalize", "aiefold-optimize"):
        with pytest.raises(aiefold.AiefoldError, match=f"the pass '{name}' left invalid IR: .* refers to @in"):
            aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={plugin} --{name}")


def test_an_unbound_sequence_fails_the_proof_only_if_it_was_changed(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        BURSTS.read_text().replace("    name =", "    proved = True\n    name =")
    )
    with pytest.raises(aiefold.AiefoldError, match=r"pass 'set-bursts' cannot be proved: .* --aiefold-bind=rows=VALUE"):
        aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={plugin} --set-bursts")
    assert "burst_length" in aiefold.run_pipeline(
        DESIGN, f"--load-pass-plugin={plugin} --aiefold-bind=rows=8 --set-bursts"
    )
    done = aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={BURSTS} --set-bursts")
    assert aiefold.run_pipeline(done, f"--load-pass-plugin={plugin} --set-bursts") == done


def test_a_transfer_of_an_unbound_size_is_refused_and_given_no_length(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(
        "from aiefold.plugin import Pass, devices_of, transfers_of\n"
        "from dataclasses import dataclass\n"
        "@dataclass(frozen=True)\n"
        "class Measure(Pass):\n"
        "    name = 'measure'\n"
        "    def run(self, op, design):\n"
        "        [task] = transfers_of(devices_of(op, design)[0].sequences[0], design)\n"
        "        assert task.length_bytes == 8 * 16 * 4\n"
        "def register(registry): registry.add_pass(Measure)\n"
    )
    aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={plugin} --aiefold-bind=rows=8 --measure")
    with pytest.raises(aiefold.AiefoldError, match="--aiefold-bind=rows=VALUE"):
        aiefold.run_pipeline(DESIGN, f"--load-pass-plugin={plugin} --measure")

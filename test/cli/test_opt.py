import os
import re
import sys
import tomllib

import corpus
import pytest
from commands import opt

from aiefold import AiefoldError, files

EXAMPLE = corpus.ROOT / "examples" / "frames.mlir"
LINEAR = "[0, 0, 0, 0][1, 1, 1, 2073600][0, 0, 0, 1]"


def test_standard_input_to_standard_output_or_a_file(tmp_path):
    piped = opt("--canonicalize", stdin=EXAMPLE.read_text())
    assert LINEAR in piped.stdout
    assert opt(EXAMPLE, "-canonicalize", "-o", tmp_path / "out.mlir").stdout == ""
    assert (tmp_path / "out.mlir").read_text() == piped.stdout


def test_output_over_the_input_through_a_link(tmp_path):
    (tmp_path / "real.mlir").write_text(EXAMPLE.read_text())
    (tmp_path / "link.mlir").symlink_to("real.mlir")
    assert opt("--canonicalize", tmp_path / "link.mlir", "-o", tmp_path / "link.mlir").returncode == 0
    assert LINEAR in (tmp_path / "real.mlir").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.mlir", "real.mlir"]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (None, ": error: cannot read the file: No such file"),
        (b"module {\n  aie.tile(0 0)\n}", ":2:14: error: expected ','"),
        (b"// ok\nmodule \xff {}", ":2:8: error: byte 0xFF is not UTF-8 text"),
        ("module {}".encode("utf-16"), ":1:1: error: byte 0xFF is not UTF-8 text"),
        ("// é\nmodule\xa0{}".encode(), ":2:7: error: unexpected character U+00A0 NO-BREAK SPACE\n"),
        (b"\x1b[1mmodule {}", ":1:1: error: unexpected character U+001B\n"),
        (b"ML\xefR\r", ":1:3: error: byte 0xEF is not UTF-8 text"),
    ],
)
def test_bad_input_gives_one_error_and_leaves_the_output_alone(tmp_path, content, error):
    source, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
    output.write_text("precious")
    if content is not None:
        source.write_bytes(content)
    done = opt("--canonicalize", source, "-o", output)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{source}{error}")
    assert done.stderr.count(" error: ") == 1
    assert output.read_text() == "precious"


def test_a_file_over_the_size_limit(tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as stream:
        stream.truncate(2**40)
    with pytest.raises(AiefoldError, match="over the limit of 256 MiB"):
        files.read_text(tmp_path / "huge.mlir")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--no-such-pass"], "unknown option or pass 'no-such-pass'"),
        (["--aiefold-fold=hard=1"], "no option 'hard'"),
        (["--canonicalize=hard=1"], "cannot add the pass"),
        (["--pass-pipeline=builtin.module(cse"], "never closed"),
        (["--pass-pipeline=builtin.module(cse)", "--cse"], "beside --pass-pipeline"),
        (["--pass-pipeline=builtin.module(aie.device(aie.core(cse)))"], "not isolated"),
        (["--syntax=9"], "invalid choice"),
    ],
)
def test_wrong_calls(arguments, message):
    done = opt(*arguments, EXAMPLE)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_help_lists_the_passes():
    assert {"--canonicalize", "--aiefold-fold", "--split-input-file"} <= set(opt("--help").stdout.split())


def test_timing_and_dumps_go_to_stderr():
    done = opt("--canonicalize", "--cse", "--mlir-timing", "--mlir-print-ir-after-all", EXAMPLE)
    assert re.findall(r"IR Dump After (\S+)", done.stderr) == ["canonicalize", "cse"]
    assert re.findall(r"%\)  (\S+)", done.stderr) == ["Parser", "canonicalize", "cse", "Output", "Total"]
    assert done.stdout.strip() in done.stderr


def test_one_bad_part_fails_a_split_file_but_not_the_other_parts():
    done = opt("--split-input-file", stdin="aie.tile(0, 1)\n// -----\naie.tile(0)\n// -----\naie.tile(0, 3)\n")
    assert done.returncode == 1
    assert done.stderr.startswith("<stdin>:3:11: error")
    assert re.findall(r"tile\(.*\)|// -----", done.stdout) == [
        "tile(0, 1)",
        "// -----",
        "// -----",
        "tile(0, 3)",
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("aie.tile(0)", "unexpected error: expected ','"),
        ("aie.tile(0, 0) // expected-error {{oops}}", 'expected error "oops" was not produced'),
        ("// expected-error@+2 {{expected}}\naie.tile(0)\n", "was not produced"),
    ],
)
def test_verify_diagnostics_fails_on_a_mismatch(text, complaint):
    done = opt("--verify-diagnostics", stdin=text)
    assert done.returncode == 1
    assert complaint in done.stderr


def fake_aie_opt(folder, body):
    (folder / "aie-opt").write_text(f"#!{sys.executable}\nimport sys\n{body}\n")
    (folder / "aie-opt").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_a_run_of_aie_passes_goes_to_aie_opt_in_one_call(tmp_path):
    log = tmp_path / "calls"
    body = f"""text = sys.stdin.read()
print([a for a in sys.argv[1:] if "mlir-" not in a], {LINEAR!r} in text, file=open({str(log)!r}, "a"))
print(text.replace("(npu2)", "(npu2_1col)"))"""
    path = fake_aie_opt(tmp_path, body)
    done = opt("--aie-one", "--aie-two=x=1 y=2", "--canonicalize", "--aie-three", EXAMPLE, PATH=path)
    assert done.stdout == opt("--canonicalize", EXAMPLE).stdout.replace("(npu2)", "(npu2_1col)")
    opt("--pass-pipeline=any(aie.device(canonicalize,aie-one{x=1}),aie-two)", EXAMPLE, PATH=path)
    assert log.read_text().splitlines() == [
        "['--aie-one', '--aie-two=x=1 y=2'] False",
        "['--aie-three'] True",
        "['--pass-pipeline=builtin.module(aie.device(aie-one{x=1}),aie-two)'] True",
    ]


def test_aie_opt_that_fails_or_is_missing(tmp_path):
    missing = opt("--aie-one", EXAMPLE, PATH=str(tmp_path))
    assert missing.returncode == 1
    assert "needs its aie-opt, which is not on PATH" in missing.stderr
    failed = opt("--aie-one", EXAMPLE, PATH=fake_aie_opt(tmp_path, "sys.exit('a.mlir:3:4: error: no room')"))
    assert (failed.returncode, failed.stdout, failed.stderr) == (1, "", "a.mlir:3:4: error: no room\n")


@pytest.fixture
def plugin_path(tmp_path):
    """The example plugin, as pip would install it."""
    example = corpus.ROOT / "examples" / "plugin"
    [(group, entries)] = tomllib.loads((example / "pyproject.toml").read_text())["project"]["entry-points"].items()
    record = tmp_path / "aiefold_bursts-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: aiefold-bursts\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
    return f"{tmp_path}{os.pathsep}{example}"


def test_a_plugins_pass_and_pattern(plugin_path):
    def run(*arguments):
        return opt(*arguments, EXAMPLE, PYTHONPATH=plugin_path).stdout

    assert "--set-bursts" in run("--help")
    assert "burst_length = 256" in run("--set-bursts", "--canonicalize")
    assert "burst_length = 64" in run("--pass-pipeline=builtin.module(aie.device(set-bursts{length-bytes=64}))")
    assert run("--set-bursts=length-bytes=64", "--canonicalize") == run("--canonicalize")


def test_a_plugin_that_does_not_load_is_named(plugin_path):
    done = opt("--canonicalize", EXAMPLE, PYTHONPATH=plugin_path.split(os.pathsep)[0])
    assert done.returncode == 1
    assert "the plugin 'bursts'" in done.stderr

"""`aiefold emit`, `disasm` and `verify` as a user runs them."""

import json
import subprocess
import sys

import corpus
import numpy as np
import pytest
from commands import BIN, aiefold
from streams import simulator as sim
from streams.designs import BUFFER, IN, design, memcpy, words

DYNAMIC = design(memcpy([("%rows", 64), (8, 1)]), arguments=f"%a: {BUFFER}, %rows: i64")
OPS = [
    sim.bd(3, length=24, wrap0=4, wrap1=2, step1=15, step2=63),
    sim.patch(3, 0, 8),
    sim.push(3, repeat=1),
    sim.bd(4, column=1, length=10),
    sim.patch(4, 2, 0, column=1),
    sim.push(4, column=1, direction=sim.S2MM, channel=1, token=1),
    sim.wait(column=1, direction=sim.S2MM, channel=1),
]
STREAM = sim.stream(*OPS)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dynamic.mlir").write_text(DYNAMIC)
    (tmp_path / "given.bin").write_bytes(STREAM)


def with_word(index, value):
    changed = sim.unpack(STREAM)
    changed[index] = value
    return sim.pack(changed)


@pytest.mark.parametrize("binding", ["rows=3", "1=3", "rows=three.npy"])
def test_emit_with_a_binding(binding, tmp_path):
    np.save("three.npy", np.int32(3))
    assert aiefold("emit", "dynamic.mlir", "--bind", binding, "-o", "insts.bin").returncode == 0
    assert sim.run((tmp_path / "insts.bin").read_bytes()).moved == {IN: words([(3, 64), (8, 1)])}


def test_emit_hex_from_standard_input():
    result = aiefold("emit", "-", "--hex", stdin=design(memcpy([(8, 1)])).encode())
    ops = sim.bd(0, length=8, burst=3, cache=2), sim.patch(0, 0, 0), sim.push(0)
    assert result.stdout == sim.as_hex(sim.stream(*ops))


def test_a_refusal_leaves_the_old_output(tmp_path):
    result = aiefold("emit", "dynamic.mlir", "-o", "given.bin")
    assert result.returncode == 1
    assert result.stderr.startswith("dynamic.mlir:7:")
    assert "--bind rows=" in result.stderr
    assert (tmp_path / "given.bin").read_bytes() == STREAM


def test_disasm():
    assert aiefold("disasm", "given.bin").stdout.decode().splitlines()[2:] == [
        "    112  push  (0, 0) MM2S 0  BD 3  argument 0  offset 8 bytes  sizes [3, 2, 4]  strides [64, 16, 1]  runs 2",
        "    232  push  (1, 0) S2MM 1  BD 4  argument 2  offset 0 bytes  sizes [10]  strides [1]  token",
        "    256  wait  (1, 0) S2MM 1",
        "",
        f"argument 0: in, at least {8 + 4 * (2 * 64 + 16 + 4)} bytes",
        "argument 2: out, at least 40 bytes",
    ]


def test_disasm_raw_of_hex_that_is_named_as_binary(tmp_path):
    (tmp_path / "text.bin").write_bytes(sim.as_hex(STREAM))
    text = aiefold("disasm", "--raw", "text.bin").stdout.decode()
    for part in ("16  block write  (0, 0) BD 3", "buffer_length=24", "d1_stride=15", "64  patch  (0, 0) BD 3 word 1"):
        assert part in text
    assert "232  write  (1, 0) S2MM 1 queue  value 0x80000004" in text


def test_disasm_mlir_goes_back_through_emit():
    assert aiefold("emit", "-", stdin=aiefold("disasm", "--mlir", "-", stdin=STREAM).stdout).stdout == STREAM


@pytest.mark.parametrize(
    ("data", "byte", "cause"),
    [
        (STREAM[:80], 64, "ends 16 bytes into an instruction"),
        (STREAM[:64], 64, "size of 272 bytes"),
        (STREAM[:66], 64, "inside a word"),
        (STREAM[:8], 8, "inside its header"),
        (with_word(3, 100), 12, "size of 100 bytes"),
        (with_word(2, 8), 8, "counts 8 instructions"),
        (with_word(17, 44), 64, "size as 44 bytes"),
        (with_word(16, 0x7F), 64, "unknown opcode 0x7f"),
        (sim.pack([0x11, 0x01000405, 0x01000100, 0x0B590100, 0x000055FF]), 0, "2024"),
        (b"", 0, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_streams(data, byte, cause, tmp_path):
    (tmp_path / "bad.bin").write_bytes(data)
    result = aiefold("disasm", "bad.bin")
    assert (result.returncode, result.stdout) == (1, b"")
    assert result.stderr.startswith(f"bad.bin: byte {byte}: error: ")
    assert cause in result.stderr


def test_verify_refuses_a_bad_stream():
    result = aiefold("verify", "given.bin", "-", stdin=STREAM[:80])
    assert (result.returncode, result.stdout) == (1, b"")
    assert "byte 64: error: " in result.stderr


def test_verify_same_and_undecided():
    stream = sim.stream(sim.bd(9, length=16, wrap0=8, step1=63), sim.patch(9, 0, 0), sim.push(9))
    same = aiefold("verify", "dynamic.mlir", "-", "--bind", "rows=2", stdin=stream)
    assert (same.returncode, same.stdout.split()[0], same.stderr) == (0, b"same", "")
    unbound = aiefold("verify", "dynamic.mlir", "-", stdin=stream)
    assert (unbound.returncode, unbound.stdout.split()[0]) == (3, b"undecided")
    assert "--bind rows=" in unbound.stderr


def test_a_difference_names_channel_position_addresses_and_lines(tmp_path):
    (tmp_path / "a.mlir").write_text(design(memcpy([(2, 64), (8, 1)])))
    (tmp_path / "b.mlir").write_text(design(memcpy([(8, 1)]), memcpy([(8, 1)], 60, bd=1)))
    result = aiefold("verify", "a.mlir", "b.mlir")
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "a.mlir:7:1: error: channel (0, 0) MM2S 0 differs at byte 32: here it has argument 0, byte 256",
        "b.mlir:8:1: note: and here argument 0, byte 240",
    ]
    [found] = json.loads(aiefold("verify", "a.mlir", "b.mlir", "--json").stdout)["differences"]
    assert (found["byte"], found["first"]["byte"], found["second"]["byte"]) == (32, 256, 240)


def test_commands_without_data_do_not_wait_for_ml_dtypes():
    for arguments in (("check", "examples/gemm.mlir"), ("emit", "examples/rows.mlir", "--bind=rows=2", "--hex")):
        command = [sys.executable, "-X", "importtime", BIN / "aiefold", *arguments]
        imported = subprocess.run(command, cwd=corpus.ROOT, capture_output=True, text=True, check=True).stderr
        assert "numpy" in imported
        assert "ml_dtypes" not in imported

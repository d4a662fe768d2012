"""The compiler's messages, and what makes the cache build anew."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import aiefold
from aiefold import AiefoldError

SOURCE = '#include <value.h>\nextern "C" int value() { return VALUE + N + __AIE_ARCH__; }\n'


@pytest.fixture
def compilations(monkeypatch):
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **rest: commands.append(command) or run(command, **rest))
    return commands


def test_only_a_change_compiles_again(tmp_path, compilations, monkeypatch):
    first, second = tmp_path / "a folder", tmp_path / "second"
    first.mkdir(), second.mkdir()
    (source := tmp_path / "kernel.cc").write_text(SOURCE)
    (second / "value.h").write_text("#define VALUE 100")

    def value(n=1000, device="npu2"):
        compilations.clear()
        kernels = aiefold.compile_kernels(source, [f"-I{first}", "-I", second, "-D", f"N={n}"], device)
        return kernels.value(), bool(compilations)

    assert value() == (1121, True)
    source.touch()
    assert value() == (1121, False)
    assert value(2000) == (2121, True)
    (second / "value.h").write_text("#define VALUE 200")
    assert value() == (1221, True)
    (first / "value.h").write_text("#define VALUE 300")
    assert value() == (1321, True)
    (first / "value.h").unlink()
    assert value() == (1221, False)
    assert value(device="npu1") == (1220, True)
    monkeypatch.setenv("CXX", f"{os.environ.get('CXX', 'c++')} -pipe")
    assert value() == (1221, True)


def test_a_file_of_flags_and_a_header_that_was_only_asked_for_count_too(tmp_path):
    (source := tmp_path / "kernel.cc").write_text(
        '#if __has_include("more.h")\n#define FIRST 100\n#endif\nextern "C" int value() { return FIRST; }'
    )
    for first in (1, 2):
        (flags := tmp_path / "flags").write_text(f"-DFIRST={first}")
        assert aiefold.compile_kernels(source, [f"@{flags}"]).value() == first
    (tmp_path / "more.h").touch()
    assert aiefold.compile_kernels(source, [f"@{flags}"]).value() == 100


def test_two_objects_keep_their_own_statics_and_a_long_is_named():
    source = """// Not a long comment, nor a long long one.
inline long long table[2] = {START, START};
template <int> long count() { static int calls = START; return calls++; }
extern "C" int value(int at) { return table[at] + count<0>(); }"""
    for start in (10, 20):
        with pytest.warns(aiefold.AiefoldWarning, match=r"kernel\.cc:3:1: warning: `long` has 64 bits"):
            kernels = aiefold.compile_kernels(source, [f"-DSTART={start}"])
        assert [kernels.value(0), kernels.value(1)] == [2 * start, 2 * start + 1]


def test_no_flag_hides_a_kernel_or_its_faults():
    kernels = aiefold.compile_kernels('extern "C" int second(int *a) { return a[1]; }', "-flto -fvisibility=hidden -g0")
    with pytest.raises(AiefoldError, match="reads out of bounds"):
        kernels.second(np.zeros(1, np.int32))


def test_processes_may_build_at_once_and_a_damaged_library_is_built_anew(tmp_path):
    script = """import aiefold; print(aiefold.compile_kernels('extern "C" int one() { return 1; }').one())"""

    def start():
        environment = os.environ | {"AIEFOLD_CACHE": str(tmp_path / "a: cache")}
        return subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE)

    assert [each.communicate()[0] for each in [start(), start()]] == [b"1\n"] * 2
    min(tmp_path.rglob("*.so"), key=lambda each: each.stat().st_size).write_bytes(b"")
    assert start().communicate()[0] == b"1\n"


def test_an_error_has_the_compilers_message():
    with pytest.raises(AiefoldError, match=r"kernel\.cc:2:\d+: error: .*no_such_operation"):
        aiefold.compile_kernels("#include <aie_api/aie.hpp>\nvoid f() { aie::no_such_operation(); }")


def test_a_static_that_cannot_be_made_is_a_fault():
    kernels = aiefold.compile_kernels('int *volatile none;\nint first = *none;\nextern "C" void f() {}')
    with pytest.raises(AiefoldError, match=r"kernel\.cc:2.* the constructor of a static reads out of bounds"):
        kernels.f()


@pytest.mark.parametrize(
    ("data", "message"),
    [(None, "cannot read the file"), (b"\x7fELF", "compiled already"), ("int a;".encode("utf-16"), "save .* as UTF-8")],
)
def test_files_that_are_no_source(tmp_path, data, message):
    if data:
        (tmp_path / "kernel.cc").write_bytes(data)
    with pytest.raises(AiefoldError, match=message):
        aiefold.compile_kernels(tmp_path / "kernel.cc")


def test_a_missing_compiler_or_cache_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AIEFOLD_CACHE", str(tmp_path / "file"))
    with pytest.raises(AiefoldError, match="set AIEFOLD_CACHE"):
        aiefold.compile_kernels(__file__)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(AiefoldError, match="there is no no-such-compiler"):
        aiefold.compile_kernels(__file__)


def test_the_headers_serve_a_build_of_ones_own(tmp_path):
    (tmp_path / "main.cc").write_text(
        "#include <aie_api/aie.hpp>\nalignas(64) int32_t data[32] = {1, 2};\n"
        "int main(int count, char **) { return aie::reduce_add(aie::load_v<16>(data + count - 1)); }"
    )
    compiler = shutil.which("c++")
    flags = ["-std=c++20", "-D__AIE_ARCH__=21", f"-I{aiefold.get_include()}"]
    subprocess.run([compiler, *flags, "main.cc", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "main"]).returncode == 3
    assert b"misaligned" in subprocess.run([tmp_path / "main", "one"], capture_output=True).stderr

"""`doctor`, on machines that are folders."""

import json
import os
import resource
import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest
from commands import aiefold

from aiefold import doctor
from aiefold.runtime.npu import readiness


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Makes a file on a machine that has nothing else, and no limits."""
    monkeypatch.setattr(readiness, "ROOT", tmp_path)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (resource.RLIM_INFINITY,) * 2)
    monkeypatch.delenv("XILINX_XRT", raising=False)
    monkeypatch.setitem(sys.modules, "pyxrt", None)

    def make(name):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return path

    return make


def check(name):
    return next(each for each in doctor() if each.name == name)


def test_a_ready_machine(add, npu):
    add("dev/accel/accel0")
    assert [each[:2] for each in doctor()] == [
        (name, "ok") for name in ("device node", "group", "memlock", "pyxrt", "device")
    ]
    npu.failing_opens = 3
    assert (check("device").status, npu.failing_opens) == ("failed", 0)


def test_another_makers_accelerator_is_no_npu(add):
    assert "modprobe amdxdna" in check("device node").remedy
    add("dev/accel/accel0")
    add("sys/class/accel/accel0/device/uevent").with_name("driver").symlink_to(add("drivers/intel_vpu"))
    assert check("device node").status == "failed"
    second = add("dev/accel/accel1")
    add("sys/class/accel/accel1/device/uevent").with_name("driver").symlink_to(add("drivers/amdxdna"))
    assert check("device node")[1:3] == ("ok", str(second))


@pytest.mark.parametrize(("mode", "remedy"), [(0o660, "usermod -aG"), (0o600, "udev rule")])
def test_the_group(add, monkeypatch, mode, remedy):
    (node := add("dev/accel/accel0")).chmod(mode)
    os.chown(node, -1, os.getegid() or 1)
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert check("group").status == "failed"
    assert remedy in check("group").remedy


@pytest.mark.parametrize(
    ("mebibytes", "user", "status"), [(8, 1000, "failed"), (8, 0, "warning"), (4096, 1000, "warning")]
)
def test_memlock(add, monkeypatch, mebibytes, user, status):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (mebibytes << 20,) * 2)
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert check("memlock").status == status
    assert "limits.d" in check("memlock").remedy


def test_pyxrt(add):
    assert check("pyxrt")[1:3] == ("failed", "pyxrt is not installed")
    add("opt/xilinx/xrt/python/pyxrt.cpython-39-x86_64-linux-gnu.so")
    assert "python3.9 -m venv --system-site-packages" in check("pyxrt").remedy
    hidden = add(f"usr/lib/python3/dist-packages/pyxrt{EXTENSION_SUFFIXES[0]}")
    assert f"ln -s {hidden} " in check("pyxrt").remedy


def test_the_command():
    result = aiefold("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ready"]) == any(each["status"] == "failed" for each in report["checks"])
    assert all(each["remedy"] for each in report["checks"] if each["status"] != "ok")


@pytest.mark.parametrize(
    ("version", "status", "lacks"),
    [
        ("2.14.354", "failed", "an xclbin"),
        ("2.19.0", "warning", "an instruction ELF"),
        ("2.21.70", "warning", "a full ELF"),
        ("2.21.75", "ok", ""),
    ],
)
def test_the_version_of_xrt(add, version, status, lacks):
    add("opt/xilinx/xrt/version.json").write_text(json.dumps({"BUILD_VERSION": version}))
    add(f"usr/lib/x86_64-linux-gnu/libxrt_coreutil.so.{version}")
    for folder in ("opt/xilinx/xrt/python", "usr/lib/python3/dist-packages"):
        found = readiness.loaded_pyxrt(add(f"{folder}/pyxrt.so"))
        assert found.status == status
        assert found.found.partition(f"XRT {version}")[2].removeprefix(", which cannot run ").split(" or ")[0] == lacks


@pytest.mark.parametrize(
    ("name", "value", "limit"),
    [("tdr_timeout_ms", 2000, "2000 ms"), ("timeout_in_sec", 2, "2 s"), ("timeout_in_sec", 0, "off")],
)
def test_the_watchdog_has_two_names(add, name, value, limit):
    add("dev/accel/accel0")
    add(f"sys/module/amdxdna/parameters/{name}").write_text(f"{value}\n")
    assert f"{limit}; " in check("watchdog").found
    assert name in check("watchdog").found

"""What a Linux machine needs before XRT can open its NPU, and what to do where it is missing."""

import grp
import os
import re
import resource
import shlex
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

#: Where /dev, /sys and /usr are.
ROOT = Path("/")

#: XRT locks this much for instructions as soon as it opens the device.
_HEAP_BYTES = 64 * 2**20
_PYXRT_FOLDERS = ("opt/xilinx/xrt/python", "usr/lib/python3/dist-packages", "usr/lib*/python3*/site-packages")
_LIBRARIES = ("lib*/libxrt_coreutil.so.*", "lib/*-linux-gnu/libxrt_coreutil.so.*")
_VERSION = re.compile(r'(?:"BUILD_VERSION"\s*:\s*"|\.so\.)(\d{1,9}\.\d{1,9}\.\d{1,9})')
#: The first XRT whose pyxrt runs each kind of file.
_FIRST_XRT = {"an xclbin": (2, 16), "an instruction ELF": (2, 20), "a full ELF": (2, 21, 75)}
XRT_VERSIONS = "an xclbin needs XRT 2.16, an instruction ELF 2.20, and a full ELF 2.21.75 or 2.23"
INSTALL = (
    "install XRT with its NPU plug-in and its Python module, as mlir-aie's README says; it is not on PyPI; "
    + XRT_VERSIONS
)
#: The driver's parameter for its watchdog, and that of older builds, each with its unit.
_WATCHDOGS = {"tdr_timeout_ms": "ms", "timeout_in_sec": "s"}
WATCHDOG = "amdxdna's {}, or in older builds {},".format(*_WATCHDOGS)
_RAISE_MEMLOCK = (
    "put `* soft memlock unlimited` and `* hard memlock unlimited` in /etc/security/limits.d/99-amdxdna.conf, and log "
    "in again; under systemd also set LimitMEMLOCK=infinity, and in Docker --ulimit memlock=-1"
)


class Check(NamedTuple):
    name: str
    #: "ok", "warning" or "failed".
    status: str
    found: str
    remedy: str = ""


def check_system() -> list[Check]:
    nodes = [node for node in sorted(ROOT.glob("dev/accel/accel*")) if _driver_of(node) in (None, "amdxdna")]
    if not nodes:
        remedy = (
            "enable the NPU in the BIOS, and load the amdxdna driver with `sudo modprobe amdxdna`; "
            "in Docker add --device /dev/accel/accel0"
        )
        return [Check("device node", "failed", "/dev/accel has no NPU", remedy), _memlock()]
    return [Check("device node", "ok", str(nodes[0])), _access(nodes[0]), _memlock(), *_watchdog()]


def _driver_of(node: Path) -> str | None:
    link = ROOT / "sys/class/accel" / node.name / "device/driver"
    return link.resolve().name if link.exists() else None


def _access(node: Path) -> Check:
    if os.access(node, os.R_OK | os.W_OK):
        return Check("group", "ok", f"you may read and write {node}")
    status = node.stat()
    group = str(status.st_gid)
    with suppress(KeyError):
        group = grp.getgrgid(status.st_gid).gr_name
    if status.st_gid and status.st_mode & 0o060 == 0o060:
        remedy = f'run `sudo usermod -aG {shlex.quote(group)} "$USER"`, and log in again'
        return Check("group", "failed", f"this login is not in the group {group}, which owns {node}", remedy)
    remedy = 'add the udev rule SUBSYSTEM=="accel", GROUP="render", MODE="0660", and join the group render'
    return Check("group", "failed", f"only its owner may use {node}", remedy)


def _memlock() -> Check:
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if limit == resource.RLIM_INFINITY:
        return Check("memlock", "ok", "unlimited")
    # Root is bound by it only in a container.
    status = "failed" if limit <= _HEAP_BYTES and os.geteuid() else "warning"
    found = f"the limit is {limit / 2**20:,.4g} MiB, and XRT locks {_HEAP_BYTES >> 20} MiB and every buffer"
    return Check("memlock", status, found, _RAISE_MEMLOCK)


def _watchdog() -> Iterator[Check]:
    for name, unit in _WATCHDOGS.items():
        if (path := ROOT / "sys/module/amdxdna/parameters" / name).exists():
            value = _text_of(path).strip()
            limit = {"": "only root may read its limit", "0": "it is off"}.get(
                value, f"it ends a run after {value} {unit}"
            )
            yield Check("watchdog", "ok", f"{limit}; {path} sets that")


def _text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def loaded_pyxrt(file: Path) -> Check:
    """Which files this XRT runs. pyxrt has no version of its own, so that is read from the installation around it."""
    prefixes = file.resolve().parents[1:4]
    libraries = (each.name for prefix in prefixes for folder in _LIBRARIES for each in prefix.glob(folder))
    stated = _VERSION.search(" ".join([*(_text_of(prefix / "version.json") for prefix in prefixes[:1]), *libraries]))
    if stated is None:
        return Check("pyxrt", "ok", f"{file}; {XRT_VERSIONS}")
    found, version = f"{file}, of XRT {stated[1]}", tuple(map(int, stated[1].split(".")))
    if not (lacking := [kind for kind, first in _FIRST_XRT.items() if version < first]):
        return Check("pyxrt", "ok", found)
    status = "failed" if len(lacking) == len(_FIRST_XRT) else "warning"
    return Check("pyxrt", status, f"{found}, which cannot run {' or '.join(lacking)}", f"update XRT: {XRT_VERSIONS}")


def missing_pyxrt(error: ImportError) -> Check:
    """Why importing it failed."""

    def failed(found: str, remedy: str) -> Check:
        return Check("pyxrt", "failed", found, remedy)

    if not (isinstance(error, ModuleNotFoundError) and error.name == "pyxrt"):
        return failed(f"pyxrt does not load: {error}", "source XRT's setup.sh, or install XRT again")
    files = [file for folder in _PYXRT_FOLDERS for file in sorted(ROOT.glob(f"{folder}/pyxrt*.so"))]
    if prefix := os.environ.get("XILINX_XRT"):
        files = [*sorted(Path(prefix, "python").glob("pyxrt*.so")), *files]
    for file in files:
        if file.name.removeprefix("pyxrt") in EXTENSION_SUFFIXES:
            hidden = "this virtual environment hides" if sys.prefix != sys.base_prefix else "this Python does not see"
            link = shlex.join(["ln", "-s", str(file), sysconfig.get_path("platlib")])
            return failed(f"{hidden} {file}", f"run `{link}`")
    for file in files:
        if tag := re.search(r"cpython-3(\d+)", file.name):
            found = f"{file} is for Python 3.{tag[1]}, and this is 3.{sys.version_info.minor}"
            return failed(found, f"install aiefold in `python3.{tag[1]} -m venv --system-site-packages DIR`")
    return failed("pyxrt is not installed", INSTALL)

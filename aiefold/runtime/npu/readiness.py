"""What a Linux machine needs before XRT can open its NPU, and what to do where it is missing."""

import grp
import os
import re
import resource
import shlex
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

#: Where /dev, /sys and /usr are.
ROOT = Path("/")

#: XRT locks this much for instructions as soon as it opens the device.
_HEAP_BYTES = 64 * 2**20
_PYXRT_FOLDERS = ("opt/xilinx/xrt/python", "usr/lib/python3/dist-packages", "usr/lib*/python3*/site-packages")
INSTALL = "install XRT with its NPU plug-in and its Python module, as mlir-aie's README says; it is not on PyPI"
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
    return [Check("device node", "ok", str(nodes[0])), _access(nodes[0]), _memlock()]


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

"""Writes an xclbin in which each of two shims sends north, and only the first column's mem tile takes it."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "npu"))
from containers import at, masked, pdi, write, xclbin

ENABLE = 1 << 31


def connect(switch, slave, master):
    return write(switch + 0x100 + 4 * slave, ENABLE) + write(switch + 4 * master, ENABLE | slave)


def shim_sends_north(column):
    return masked(at(column, 0, 0x1F000), 3 << 14, 1 << 14) + connect(at(column, 0, 0x3F000), 9, 14)


image = pdi(shim_sends_north(0), shim_sends_north(1), connect(at(0, 1, 0xB0000), 9, 5))
Path(sys.argv[1]).write_bytes(xclbin(image, columns=2))

"""Writes an xclbin whose shim sends what one of its MM2S channels gives straight back to S2MM 0."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from npu.containers import at, pdi, write, xclbin

ON = 1 << 31
slave, mux = ((5, 1 << 10), (9, 1 << 14))[int(sys.argv[2])]
registers = {0x3F010: ON | slave, 0x3F100 + 4 * slave: ON, 0x1F000: mux, 0x1F004: 1 << 4}
Path(sys.argv[1]).write_bytes(xclbin(pdi(*(write(at(0, 0, offset), value) for offset, value in registers.items()))))

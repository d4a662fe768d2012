"""Stands in for aiecc: it sets up the shims' ports and the tiles' patterns, and routes nothing further."""

import struct
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import mlir.ir  # noqa: F401  With it loaded, the API runs in this process.
from npu import containers
from npu.containers import at, block, masked, words, write

from aiefold import emit
from aiefold.access.registers import REGISTERS
from aiefold.api.checking import machine_of

ON = 1 << 31


def shim_route(column, sends, channel):
    """From MM2S 0 or 1 to North 0 or 1, or from there to S2MM 0 or 1."""
    if sends:
        slave, master, mux, shift = 2 + (3, 7)[channel], 12 + channel, 0x1F000, (10, 14)[channel]
    else:
        slave, master, mux, shift = 14 + channel, 4 + channel, 0x1F004, (4, 6)[channel]
    return (
        write(at(column, 0, 0x3F000 + 4 * master), ON | slave)
        + write(at(column, 0, 0x3F100 + 4 * slave), ON)
        + masked(at(column, 0, mux), 3 << shift, 1 << shift)
    )


class Compiled(NamedTuple):
    text: str
    pdi: bytes
    columns: int
    #: What `emit` takes.
    allocated: str

    def stream(self, flow=None):
        return emit(self.allocated, flow=flow)

    def xclbin(self, path, buffers=5):
        kernels = {"MLIR_AIE": containers.signature(buffers)}
        path.write_bytes(containers.xclbin(self.pdi, columns=self.columns, kernels=kernels, design=self.text))
        return path

    def elf(self, path, *, full, buffers=3, flow="elf", more=()):
        stream = self.stream(flow)
        if full:
            _, _, count, size = struct.unpack_from("<4I", stream)
            stream = stream[:8] + words(count + 1, size + 16, 1 << 16 | 8, 0, 0, 0) + stream[16:]
        # Each patch follows the write of its descriptor, whose last 32 bytes are the descriptor.
        starts = [start for start in range(16, len(stream), 4) if stream.startswith(words(0x81, 48), start)]
        patches = [(start - 32, *struct.unpack_from("<I4xI", stream, start + 32)) for start in starts]
        patches = [(offset, str(argument + 3 * (not full)), addend) for offset, argument, addend in patches]
        options = {"pdi": self.pdi, "columns": self.columns, "buffers": buffers, "design": self.text} if full else {}
        path.write_bytes(containers.elf(stream, patches, more=more, **options))
        return path

    def files(self, folder, name="final"):
        """The xclbin and its stream, as `load` takes them."""
        (insts := folder / f"{name}.bin").write_bytes(self.stream())
        return {"source": self.xclbin(folder / f"{name}.xclbin"), "insts": insts}


def compiled(design):
    text = design.read_text() if isinstance(design, Path) else design
    machine = machine_of((text.encode(), "design"), None, None)
    shims = {name: port for port, name in machine.names.items() if not port.tile[1]}
    commands = [shim_route(port.tile[0], port.sends, port.number) for port in shims.values()]
    used = Counter()
    for dma in machine.dmas:
        kind, bd_id = machine.device.kind_of_row(dma.port.tile[1]), used[dma.port.tile]
        descriptors, channels, count = (0xA0000, 0xA0604, 6) if dma.port.tile[1] == 1 else (0x1D000, 0x1DE04, 2)
        fields = _descriptor(dma.chain[0].shape, kind)
        queue = channels + 8 * (dma.port.sends * count + used[dma.port.tile, dma.port.sends])
        commands += [
            block(at(*dma.port.tile, descriptors + 32 * bd_id), *fields),
            write(at(*dma.port.tile, queue), bd_id),
        ]
        used.update([dma.port.tile, (dma.port.tile, dma.port.sends)])
    allocated = text if "shim_dma_allocation" in text else _allocated(text, machine.device.name, shims)
    return Compiled(text, containers.pdi(*commands), machine.device.columns, allocated)


def _descriptor(shape, kind):
    per_word, layout = 32 // shape.element_bits, REGISTERS[kind].descriptor
    fields = {"buffer_length": shape.length // per_word, "valid_bd": 1}
    for axis, (size, stride) in enumerate(reversed(shape.dims)):
        fields[f"d{axis}_stride"] = max(stride // per_word, 1) - 1
        if axis < len(shape.dims) - 1:
            fields[f"d{axis}_size"] = size if axis else size // per_word
    return layout.pack(fields)


def _allocated(text, device, shims):
    lines = [f"%shim{column} = aie.tile({column}, 0)" for column in {port.tile[0] for port in shims.values()}]
    for name, port in shims.items():
        lines.append(
            f"aie.shim_dma_allocation {name}(%shim{port.tile[0]}, {('S2MM', 'MM2S')[port.sends]}, {port.number})"
        )
    return "\n".join([f"module {{ aie.device({device}) {{", *lines, text[text.index("aie.runtime_sequence") :]])

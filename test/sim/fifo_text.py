"""The text of small designs with ObjectFifos."""

import numpy as np

TILES = """%shim = aie.tile(0, 0)
%mem = aie.tile(0, 1)
%mem2 = aie.tile(1, 1)
%p = aie.tile(0, 2)
%q = aie.tile(0, 3)
%far = aie.tile(2, 4)"""


def memref(size):
    """Of so many words, or of a shape such as "16xbf16"."""
    return f"memref<{size}>" if not str(size).split("x")[-1].isdigit() else f"memref<{size}xi32>"


def fifo(name, producer, consumers, size=16, depth="2 : i32", attributes=""):
    ends = f"%{producer}, {{{consumers}}}, {depth}"
    return f"aie.objectfifo @{name}({ends}) {{{attributes}}} : !aie.objectfifo<{memref(size)}>"


def link(ins, outs, offsets="[] []"):
    return f"aie.objectfifo.link [{ins}] -> [{outs}]({offsets})"


def dims(way, *pairs):
    return f" dimensions{way}Stream [{', '.join(f'<size = {n}, stride = {step}>' for n, step in pairs)}]"


def streaming(parts, inputs, outputs, device="npu2", tiles=TILES):
    """A design that moves one whole argument on each of these ObjectFifos, which are given with their sizes."""
    sizes = inputs | outputs
    transfers = [
        f"aiex.npu.dma_memcpy_nd(%{name}_data[0, 0, 0, 0][1, 1, 1, {size}][0, 0, 0, 1]) "
        f"{{id = {at} : i64, metadata = @{name}}} : {memref(size)}"
        for at, (name, size) in enumerate(sizes.items())
    ]
    waits = [f"aiex.npu.dma_wait {{symbol = @{name}}}" for name in outputs]
    header = f"aie.runtime_sequence({', '.join(f'%{name}_data: {memref(size)}' for name, size in sizes.items())}) {{"
    return "\n".join([f"aie.device({device}) {{", tiles, *parts, header, *transfers, *waits, "}}"])


def numbers(*shape):
    return np.random.default_rng(0).integers(1, 10**6, shape, np.int32)


def flat(array):
    return np.ravel(array).tolist()

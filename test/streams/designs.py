"""Small designs with the shim channels @in and @out."""

from brute_force import addresses

IN, OUT = (0, 0, 1, 0), (0, 0, 0, 0)
BUFFER = "memref<4096xi32>"


def design(*body, arguments=f"%a: {BUFFER}", definitions=""):
    """The body starts on line 7."""
    lines = [
        "aie.device(npu2) {",
        "%shim = aie.tile(0, 0)",
        "aie.shim_dma_allocation @in(%shim, MM2S, 0)",
        "aie.shim_dma_allocation @out(%shim, S2MM, 0)",
        definitions,
        f"aie.runtime_sequence({arguments}) {{",
        *body,
        "}}",
    ]
    return "\n".join(lines) + "\n"


def memcpy(dims, offset=0, *, buffer="%a", type_=BUFFER, channel="@in", bd=0):
    """The offset counts innermost strides."""
    sizes, strides = (", ".join(map(str, each)) for each in zip(*[(1, 0)] * (4 - len(dims)), *dims, strict=True))
    return (
        f"aiex.npu.dma_memcpy_nd({buffer}[0, 0, 0, {offset}][{sizes}][{strides}]) "
        f"{{id = {bd} : i64, metadata = {channel}}} : {type_}"
    )


def words(dims, offset=0, argument=0):
    """As the simulator lists them."""
    return [(argument, 4 * address) for address in addresses(dims, offset)]

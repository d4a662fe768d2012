"""Small designs, and what their address lists show."""

from itertools import pairwise


def runs_in(addresses):
    lengths = [1]
    for before, after in pairwise(addresses):
        if after == before + 1:
            lengths[-1] += 1
        else:
            lengths.append(1)
    return lengths


def memcpy(sizes, strides, offset=0, fifo="@in", buffer="%a", type_="memref<1048576xi16>"):
    lists = f"[0, 0, 0, {offset}]{list(sizes)}{list(strides)}".replace("'", "")
    return f"aiex.npu.dma_memcpy_nd({buffer}{lists}) {{id = 0 : i64, metadata = {fifo}}} : {type_}"


#: The line of a sequence's first op.
FIRST_LINE = 7


def design(*ops, name="@in", arguments="", type_="memref<1048576xi16>"):
    body = "\n".join(ops)
    return f"""aie.device(npu2) {{
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  aie.objectfifo {name}(%shim, {{%core}}, 2 : i32) : !aie.objectfifo<memref<16xi16>>
  aie.objectfifo @out(%core, {{%shim}}, 2 : i32) : !aie.objectfifo<memref<16xi16>>
  aie.runtime_sequence(%a: {type_}, %b: {type_}{arguments}) {{
{body}
  }}
}}
"""


LOGICAL = """aie.device(npu2) {
  %host = aie.logical_tile<ShimNOCTile>(?, ?)
  %store = aie.logical_tile<MemTile>(?, ?)
  %left = aie.logical_tile<CoreTile>(?, ?)
  %right = aie.logical_tile<CoreTile>(?, ?)
  aie.objectfifo @rows(%host, {%store}, 2 : i32) : !aie.objectfifo<memref<8x8xi32>>
  aie.objectfifo @columns(%store dimensionsToStream [<size = 8, stride = 1>, <size = 8, stride = 8>],
                          {%left, %right}, 2 : i32) : !aie.objectfifo<memref<8x8xi32>>
  aie.objectfifo.link [@rows] -> [@columns]([] [])
  aie.objectfifo @across(%left, {%right}, 2 : i32) : !aie.objectfifo<memref<3xi32>>
  aie.runtime_sequence(%a: memref<64xi32>) {
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {id = 0 : i64, metadata = @rows} : memref<64xi32>
  }
}
"""

"""A script that the stand-in and the real IRON both run: scaling.py [NAME=VALUE ...]. Its design is text, for that."""

import ast
import sys

import numpy as np
from aie import ir, iron

SOURCE = """extern "C" void scale(int *from, int *to) {
  for (int i = 0; i < 16; i++) to[i] = from[i] * FACTOR;
}
extern "C" void count(int *to) { static int calls; to[0] += 1000 * (calls++ / 4); }
"""
LINE = "memref<16xi32>"
SUBVIEW = f"!aie.objectfifosubview<{LINE}>"


def text(body, declarations="", sent="[1, 1, 1, 64][0, 0, 0, 1]", waits=True):
    return f"""module {{
  aie.device(npu2) {{
    %shim = aie.tile(0, 0)
    %tile = aie.tile(0, 2)
    {declarations}
    aie.objectfifo @in(%shim, {{%tile}}, 2 : i32) : !aie.objectfifo<{LINE}>
    aie.objectfifo @out(%tile, {{%shim}}, 2 : i32) : !aie.objectfifo<{LINE}>
    %core = aie.core(%tile) {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %forever = arith.constant 9223372036854775807 : index
      scf.for %line = %zero to %forever step %one {{
        %full = aie.objectfifo.acquire @in(Consume, 1) : {SUBVIEW}
        %from = aie.objectfifo.subview.access %full[0] : {SUBVIEW} -> {LINE}
        %free = aie.objectfifo.acquire @out(Produce, 1) : {SUBVIEW}
        %to = aie.objectfifo.subview.access %free[0] : {SUBVIEW} -> {LINE}
        {body}
        aie.objectfifo.release @in(Consume, 1)
        aie.objectfifo.release @out(Produce, 1)
      }}
      aie.end
    }}
    aie.runtime_sequence(%a: memref<64xi32>, %b: memref<80xi32>) {{
      aiex.npu.dma_memcpy_nd(%a[0, 0, 0, 0]{sent}) {{id = 0 : i64, metadata = @in}} : memref<64xi32>
      aiex.npu.dma_memcpy_nd(%b[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {{id = 1 : i64, metadata = @out}} : memref<80xi32>
      {"aiex.npu.dma_wait {symbol = @out}" * waits}
    }}
  }}
}}
"""


@iron.jit
def copy(
    a: iron.In,
    b: iron.Out,
    *,
    sent: iron.CompileTime[str] = "[1, 1, 1, 64][0, 0, 0, 1]",
    waits: iron.CompileTime[bool] = True,
):
    return ir.Module.parse(text(f"memref.copy %from, %to : {LINE} to {LINE}", sent=sent, waits=waits))


CALLS = f'func.call @"0badcafe_scale"(%from, %to) : ({LINE}, {LINE}) -> ()\nfunc.call @count(%to) : ({LINE}) -> ()'
DECLARATIONS = f"""func.func private @"0badcafe_scale"({LINE}, {LINE}) attributes {{link_with = "scale.o"}}
    func.func private @count({LINE}) attributes {{link_with = "scale.o"}}"""


@iron.jit
def scale(a: iron.In, b: iron.Out, *, factor: iron.CompileTime[int], source: iron.CompileTime[str] = SOURCE):
    """As with `iron.kernels`, one symbol of the object has a prefix, and another has none."""
    flags = [f"-DFACTOR={factor}"]
    iron.ExternalFunction("scale", "scale.o", source_string=source, compile_flags=flags, symbol_prefix="0badcafe")
    return ir.Module.parse(text(CALLS, DECLARATIONS))


def tensors():
    return (
        iron.tensor(each.astype(np.int32), dtype=np.int32, device="npu") for each in (np.arange(64), np.full(80, -1))
    )


if __name__ == "__main__":
    a, b = tensors()
    copy(a, b, **{name: ast.literal_eval(value) for name, _, value in (each.partition("=") for each in sys.argv[1:])})
    sys.exit(0 if (b.numpy()[:64] == a.numpy()).all() else "they differ")

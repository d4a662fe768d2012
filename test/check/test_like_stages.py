"""Stages that do the same to the array are played once. One that differs must still be found, wherever it stands."""

import pytest

import aiefold

BUFFER, OBJECT = "memref<4096xi32>", "memref<256xi32>"
DEVICE = """aie.device(npu2) @{name} {{
  %shim = aie.tile(0, 0)
  %mem = aie.tile(0, 1)
  aie.objectfifo @in(%shim, {{%mem}}, 2 : i32) : !aie.objectfifo<{object}>
  aie.objectfifo @out(%mem, {{%shim}}, 2 : i32) : !aie.objectfifo<{object}>
  aie.objectfifo.link [@in] -> [@out]([] [])
  aie.runtime_sequence @copy(%a: {buffer}, %b: {buffer}, %from: i64, %to: i64, %sent: i64) {{
    aiex.npu.dma_memcpy_nd(%b[0, 0, 0, %to][1, 1, 1, 1024][0, 0, 0, 1]) {{id = 0, metadata = @out}} : {buffer}
    aiex.npu.dma_memcpy_nd(%a[0, 0, 0, %from][1, 1, 1, %sent][0, 0, 0, 1]) {{id = 1, metadata = @in}} : {buffer}
    aiex.npu.dma_wait {{symbol = @out}}
  }}
}}
"""
CALL = """%from{at} = arith.constant {start} : i64
%to{at} = arith.constant {to} : i64
%sent{at} = arith.constant {sent} : i64
aiex.configure @{device} {{
  aiex.run @copy(%x, %x, %from{at}, %to{at}, %sent{at}) : ({buffer}, {buffer}, i64, i64, i64)
}}
"""


def codes(odd_at, **odd):
    devices = "".join(DEVICE.format(name=name, buffer=BUFFER, object=OBJECT) for name in "pq")
    usual = {"start": 0, "to": 2048, "sent": 1024}
    calls = "".join(
        CALL.format(at=at, device="pq"[at % 2], buffer=BUFFER, **usual | (odd if at == odd_at else {}))
        for at in range(8)
    )
    main = f"aie.device(npu2) @main {{\naie.runtime_sequence(%x: {BUFFER}) {{\n{calls}}}\n}}\n"
    return {str(each.code) for each in aiefold.check(f"module {{\n{devices}{main}}}\n").findings}


@pytest.mark.parametrize("at", [0, 1, 4, 5, 7])
@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ({"start": 1024}, set()),
        ({"sent": 512}, {"starved"}),
        ({"to": 512}, {"host-race"}),
        ({"to": 3584}, {"out-of-bounds"}),
    ],
    ids=str,
)
def test_one_call_among_like_ones(at, odd, expected):
    assert codes(at, **odd) == expected

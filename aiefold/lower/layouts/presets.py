"""The micro-tiles of mlir-aie's matmul kernels."""

from typing import NamedTuple

#: The values that share an exponent in bfp16ebs8.
BFP16_BLOCK = 8


class Preset(NamedTuple):
    #: r, s and t.
    micro_tile: tuple[int, int, int]
    #: What m, k and n must be multiples of, since the kernels unroll over micro-tiles.
    multiples: tuple[int, int, int]


#: By input type, and whether the core is AIE2P. bf16 that is emulated through bfp16 has bfp16's.
MATMUL_PRESETS = {
    ("int8", False): Preset((4, 8, 8), (16, 8, 16)),
    ("int16", False): Preset((4, 4, 4), (8, 4, 8)),
    ("bfloat16", False): Preset((4, 8, 4), (16, 8, 16)),
    ("int8", True): Preset((8, 8, 8), (16, 8, 16)),
    ("int16", True): Preset((4, 4, 8), (8, 4, 16)),
    ("bfloat16", True): Preset((4, 8, 8), (8, 8, 16)),
    ("bfp16", True): Preset((8, 8, 8), (16, 8, 16)),
}

"""The design: logits = hidden x weights in bf16, with an equal share of the vocabulary on each column of an NPU2.

A core keeps the hidden states, and the weights stream past it. They are used once, so the stream sets the pace, and
one core a column is enough. The kernels are mlir-aie's own, from aie_kernels/aie2p/mm.cc.
"""

from textwrap import indent

import aiefold

COLUMNS = (1, 2, 4, 8)
#: The kernel's least m. The rows after the first check a draft, for the same stream of weights.
WINDOW_ROWS = 8
#: The kernel's least n. For SmolLM2 a tile of weights is then 18 KiB, and two of twice that would not fit a core.
TILE_TOKENS = 16
#: The kernel's micro-tiles are R x S of the hidden states, S x T of the weights, and R x T of the logits.
R, S, T = 4, 8, 8
CORE_BYTES, STACK_BYTES = 64 * 1024, 1024


def projection_design(hidden_size: int, vocabulary_size: int, columns: int) -> str:
    """MLIR in the spelling of mlir-aie 1.4. The weights are a plain [hidden, vocabulary], which the mem tiles tile."""
    _check_sizes(hidden_size, vocabulary_size, columns)
    hidden, weights, logits = _tile_types(hidden_size)
    all_hidden, all_weights, all_logits = _argument_types(hidden_size, vocabulary_size)
    tiles = vocabulary_size // columns // TILE_TOKENS
    # mlir-aie puts the buffers of ObjectFifos after the last tile, so every tile must come before the first core.
    places = "".join(_places(column) for column in range(columns))
    cores = "\n".join(_column(column, hidden_size, tiles) for column in range(columns))
    transfers = "".join(_transfers(column, hidden_size, vocabulary_size, tiles) for column in range(columns))
    waits = "".join(f"aiex.npu.dma_wait {{symbol = @logits_rows{column}}}\n" for column in range(columns))
    return f"""\
module {{
  aie.device(npu2) {{
    func.func private @zero_f32({logits}) attributes {{link_with = "mm.o"}}
    func.func private @matmul_bf16_f32({hidden}, {weights}, {logits}) attributes {{link_with = "mm.o"}}

{indent(places, "    ")}
{indent(cores, "    ")}
    aie.runtime_sequence(%hidden: {all_hidden}, %weights: {all_weights}, %logits: {all_logits}) {{
{indent(transfers + waits, "      ")}\
    }}
  }}
}}
"""


def _check_sizes(hidden_size: int, vocabulary_size: int, columns: int) -> None:
    if columns not in COLUMNS:
        raise aiefold.UsageError(f"the columns must be one of {COLUMNS}, not {columns}")
    if hidden_size % S or vocabulary_size % (columns * TILE_TOKENS):
        raise aiefold.AiefoldError(
            f"the hidden size must be a multiple of {S} and the vocabulary of {columns * TILE_TOKENS}, "
            f"and they are {hidden_size} and {vocabulary_size}"
        )
    # Two objects of each fifo. Only aiecc counts memory; `aiefold check` does not.
    needed = STACK_BYTES + 2 * (2 * hidden_size * (WINDOW_ROWS + TILE_TOKENS) + 4 * WINDOW_ROWS * TILE_TOKENS)
    if needed > CORE_BYTES:
        raise aiefold.AiefoldError(f"a hidden size of {hidden_size} needs {needed} bytes of a core's {CORE_BYTES}")


def _tile_types(hidden_size: int) -> tuple[str, str, str]:
    return (
        f"memref<{WINDOW_ROWS}x{hidden_size}xbf16>",
        f"memref<{hidden_size}x{TILE_TOKENS}xbf16>",
        f"memref<{WINDOW_ROWS}x{TILE_TOKENS}xf32>",
    )


def _argument_types(hidden_size: int, vocabulary_size: int) -> tuple[str, str, str]:
    return (
        f"memref<{WINDOW_ROWS}x{hidden_size}xbf16>",
        f"memref<{hidden_size}x{vocabulary_size}xbf16>",
        # Tile after tile: as whole rows they would be written in runs of 64 bytes, far apart.
        f"memref<{vocabulary_size // TILE_TOKENS}x{WINDOW_ROWS}x{TILE_TOKENS}xf32>",
    )


def _places(c: int) -> str:
    return f"""\
%shim{c} = aie.tile({c}, 0)
%mem{c} = aie.tile({c}, 1)
%tile{c} = aie.tile({c}, 2)
"""


def _column(c: int, hidden_size: int, tiles: int) -> str:
    hidden, weights, logits = _tile_types(hidden_size)
    return f"""\
{_inward("hidden", c, hidden, _to_micro_tiles(WINDOW_ROWS, hidden_size, R, S))}
{_inward("weights", c, weights, _to_micro_tiles(hidden_size, TILE_TOKENS, S, T))}
{_outward("logits", c, logits, _from_micro_tiles(WINDOW_ROWS, TILE_TOKENS, R, T))}
%core{c} = aie.core(%tile{c}) {{
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %tiles = arith.constant {tiles} : index
  %forever = arith.constant 9223372036854775807 : index
  scf.for %window = %zero to %forever step %one {{
{indent(_acquire("states", f"@hidden_tiled{c}(Consume, 1)", hidden), "    ")}
    scf.for %turn = %zero to %tiles step %one {{
{indent(_acquire("scores", f"@logits_tiled{c}(Produce, 1)", logits), "      ")}
      func.call @zero_f32(%scores) : ({logits}) -> ()
{indent(_acquire("tokens", f"@weights_tiled{c}(Consume, 1)", weights), "      ")}
      func.call @matmul_bf16_f32(%states, %tokens, %scores) : ({hidden}, {weights}, {logits}) -> ()
      aie.objectfifo.release @weights_tiled{c}(Consume, 1)
      aie.objectfifo.release @logits_tiled{c}(Produce, 1)
    }}
    aie.objectfifo.release @hidden_tiled{c}(Consume, 1)
  }}
  aie.end
}}
"""


def _inward(name: str, c: int, type_: str, dimensions: str) -> str:
    return f"""\
aie.objectfifo @{name}_rows{c}(%shim{c}, {{%mem{c}}}, 2 : i32) : !aie.objectfifo<{type_}>
aie.objectfifo @{name}_tiled{c}(%mem{c} {dimensions}, {{%tile{c}}}, 2 : i32) : !aie.objectfifo<{type_}>
aie.objectfifo.link [@{name}_rows{c}] -> [@{name}_tiled{c}]([] [])"""


def _outward(name: str, c: int, type_: str, dimensions: str) -> str:
    return f"""\
aie.objectfifo @{name}_tiled{c}(%tile{c}, {{%mem{c}}}, 2 : i32) : !aie.objectfifo<{type_}>
aie.objectfifo @{name}_rows{c}(%mem{c} {dimensions}, {{%shim{c}}}, 2 : i32) : !aie.objectfifo<{type_}>
aie.objectfifo.link [@{name}_tiled{c}] -> [@{name}_rows{c}]([] [])"""


def _to_micro_tiles(rows: int, width: int, r: int, s: int) -> str:
    return _dimensions((rows // r, r * width), (width // s, s), (r, width), (s, 1))


def _from_micro_tiles(rows: int, width: int, r: int, t: int) -> str:
    return _dimensions((rows // r, r * width), (r, t), (width // t, r * t), (t, 1))


def _dimensions(*loops: tuple[int, int]) -> str:
    return f"dimensionsToStream [{', '.join(f'<size = {size}, stride = {stride}>' for size, stride in loops)}]"


def _acquire(name: str, end: str, type_: str) -> str:
    return f"""\
%{name}_view = aie.objectfifo.acquire {end} : !aie.objectfifosubview<{type_}>
%{name} = aie.objectfifo.subview.access %{name}_view[0] : !aie.objectfifosubview<{type_}> -> {type_}"""


def _transfers(c: int, hidden_size: int, vocabulary_size: int, tiles: int) -> str:
    hidden, weights, logits = _argument_types(hidden_size, vocabulary_size)
    tile_logits = WINDOW_ROWS * TILE_TOKENS
    # Offsets, sizes and strides.
    scores = f"{[0, 0, c * tiles, 0]}{[1, 1, tiles, tile_logits]}{[0, 0, tile_logits, 1]}"
    states = f"{[0, 0, 0, 0]}{[1, 1, WINDOW_ROWS, hidden_size]}{[0, 0, hidden_size, 1]}"
    tokens = f"{[0, c * tiles, 0, 0]}{[1, tiles, hidden_size, TILE_TOKENS]}{[0, TILE_TOKENS, vocabulary_size, 1]}"
    return f"""\
aiex.npu.dma_memcpy_nd(%logits{scores}) {{id = 0 : i64, metadata = @logits_rows{c}}} : {logits}
aiex.npu.dma_memcpy_nd(%hidden{states}) {{id = 1 : i64, metadata = @hidden_rows{c}}} : {hidden}
aiex.npu.dma_memcpy_nd(%weights{tokens}) {{id = 2 : i64, metadata = @weights_rows{c}}} : {weights}
"""

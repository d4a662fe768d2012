"""Designs of an LLM's size. In each, `trips` multiplies the trip counts of the same text, and `text` the sequence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

COLUMNS, ROWS = range(8), range(4)


class Design(NamedTuple):
    text: str
    weight_shape: tuple[int, ...] | None = None
    """Of the int16 argument `w`, if there is one."""
    is_only_checked: bool = False
    """The other commands leave alone a sequence that calls others."""


class Host:
    """Writes a runtime sequence."""

    def __init__(self, **arguments: str) -> None:
        self.types = {name: f"memref<{shape}>" for name, shape in arguments.items()}
        self.lines = [
            f"aie.runtime_sequence({', '.join(f'%{name}: {type_}' for name, type_ in self.types.items())}) {{"
        ]

    def start(
        self,
        fifo: str,
        buffer: str,
        offset: int,
        sizes: Sequence[int],
        strides: Sequence[int] = (1,),
        token: bool = False,
    ) -> str:
        sizes, strides = [1, 1, 1, *sizes][-4:], [0, 0, 0, *strides][-4:]
        attributes = ["issue_token = true"] * token + [f"repeat_count = {sizes[0] - 1} : i32"] * (sizes[0] > 1)
        task = f"%task{len(self.lines)}"
        self.lines += [
            f"{task} = aiex.dma_configure_task_for @{fifo} {{",
            f"  aie.dma_bd(%{buffer} : {self.types[buffer]} offset = {offset} len = {prod(sizes[1:])} "
            f"sizes = {sizes} strides = {strides})",
            "  aie.end",
            f"}} {{{', '.join(attributes)}}}" if attributes else "}",
            f"aiex.dma_start_task({task})",
        ]
        return task

    def finish(self, awaited: Iterable[str], freed: Iterable[str] = ()) -> None:
        self.lines += [f"aiex.dma_await_task({task})" for task in awaited]
        self.lines += [f"aiex.dma_free_task({task})" for task in freed]


def fifo(name: str, source: str, targets: list[str], type_: str, depth: int = 2) -> str:
    return f"aie.objectfifo @{name}({source}, {{{', '.join(targets)}}}, {depth} : i32) : !aie.objectfifo<{type_}>"


def holding(name: str, port: str, type_: str, body: Iterable[str]) -> Iterator[str]:
    yield f"%{name}_view = aie.objectfifo.acquire @{name}({port}, 1) : !aie.objectfifosubview<{type_}>"
    yield f"%{name} = aie.objectfifo.subview.access %{name}_view[0] : !aie.objectfifosubview<{type_}> -> {type_}"
    yield from body
    yield f"aie.objectfifo.release @{name}({port}, 1)"


def core(tile: str, trips: int, body: Iterable[str]) -> list[str]:
    constants = {"zero": 0, "one": 1, "trips": trips, "ever": 2**63 - 1}
    head = (f"%{name} = arith.constant {value} : index" for name, value in constants.items())
    return [f"aie.core({tile}) {{", *head, "scf.for %i = %zero to %ever step %one {", *body, "}", "aie.end", "}"]


def repeated(body: Iterable[str]) -> list[str]:
    return ["scf.for %j = %zero to %trips step %one {", *body, "}"]


def device(columns: range, rows: int, body: Iterable[str], host: Host) -> str:
    tiles = (f"%t{column}_{row} = aie.tile({column}, {row})" for column, row in product(columns, range(rows)))
    return "\n    ".join(["aie.device(npu2) {", *tiles, *body, *host.lines, "}"]) + "\n}\n"


def tiling(*dimensions: tuple[int, int]) -> str:
    return f" dimensionsToStream [{', '.join(f'<size = {size}, stride = {stride}>' for size, stride in dimensions)}]"


def matmul_array(trips: int) -> Iterator[str]:
    tile, result = "memref<32x32xi16>", "memref<32x32xi32>"
    by_4, by_8 = tiling((8, 128), (8, 4), (4, 32), (4, 1)), tiling((8, 128), (4, 8), (4, 32), (8, 1))
    yield f"func.func private @matmul_i16_i32({tile}, {tile}, {result})"
    inputs = [(f"a{row}", 2 * row, by_4, [f"%t{column}_{row + 2}" for column in COLUMNS]) for row in ROWS]
    inputs += [(f"b{column}", column, by_8, [f"%t{column}_{row + 2}" for row in ROWS]) for column in COLUMNS]
    for name, column, order, cores in inputs:
        yield fifo(name.upper(), f"%t{column}_0", [f"%t{column}_1"], tile)
        yield fifo(name, f"%t{column}_1{order}", cores, tile)
        yield f"aie.objectfifo.link [@{name.upper()}] -> [@{name}]([] [])"
    for column in COLUMNS:
        yield from (fifo(f"c{column}_{row}", f"%t{column}_{row + 2}", [f"%t{column}_1"], result, 1) for row in ROWS)
        yield fifo(f"C{column}", f"%t{column}_1{by_8}", [f"%t{column}_0"], "memref<4096xi32>")
        parts = ", ".join(f"@c{column}_{row}" for row in ROWS)
        yield f"aie.objectfifo.link [{parts}] -> [@C{column}]([0, 1024, 2048, 3072] [])"
    for column, row in product(COLUMNS, ROWS):
        a, b, c = f"a{row}", f"b{column}", f"c{column}_{row}"
        call = [f"func.call @matmul_i16_i32(%{a}, %{b}, %{c}) : ({tile}, {tile}, {result}) -> ()"]
        step = holding(a, "Consume", tile, holding(b, "Consume", tile, call))
        yield from core(f"%t{column}_{row + 2}", trips, holding(c, "Produce", result, repeated(step)))


def gemm(trips: int, text: int, side: int = 4096) -> Design:
    """`side` cubed on 32 cores, in tiles of 32. Two bands of 128 rows are in flight at a time."""
    m, k, n = side * text, side * trips, side
    host, rounds = Host(a=f"{m}x{k}xi16", w=f"{k}x{n}xi16", c=f"{m}x{n}xi32"), []
    for top in range(0, m, 128):
        sizes = [n // 256, k // 32, 32, 32]
        band = [n // 256, 128, 32]
        results = [host.start(f"C{at}", "c", top * n + 32 * at, band, [256, n, 1], True) for at in COLUMNS]
        inputs = [host.start(f"A{at}", "a", (top + 32 * at) * k, sizes, [0, 32, k, 1]) for at in ROWS]
        inputs += [host.start(f"B{at}", "w", 32 * at, sizes, [256, 32 * n, n, 1]) for at in COLUMNS]
        rounds.append((results, inputs))
        if len(rounds) == 2:
            host.finish(*rounds.pop(0))
    host.finish(*rounds.pop())
    return Design(device(COLUMNS, 6, matmul_array(k // 32), host), (k, n))


def matvec_array(trips: int) -> Iterator[str]:
    rows, vector, result = "memref<4x2048xi16>", "memref<2048xi16>", "memref<4xi32>"
    yield f"func.func private @matvec_scalar_i16_i32({rows}, {vector}, {result})"
    for column in COLUMNS:
        shim, tile, w, x, y = f"%t{column}_0", f"%t{column}_2", f"W{column}", f"X{column}", f"Y{column}"
        yield from (fifo(w, shim, [tile], rows), fifo(x, shim, [tile], vector, 1), fifo(y, tile, [shim], result))
        call = [f"func.call @matvec_scalar_i16_i32(%{w}, %{x}, %{y}) : ({rows}, {vector}, {result}) -> ()"]
        step = holding(w, "Consume", rows, holding(y, "Produce", result, call))
        yield from core(tile, trips, holding(x, "Consume", vector, repeated(step)))


def matvec(host: Host, rows: int, passes: int, first_row: int, x: tuple[str, int, int], y: tuple[str, int]) -> None:
    """Each column takes its `rows` of the weight `passes` times. `x` is (buffer, offset, length)."""
    inputs, length = [], rows * passes
    for at in COLUMNS:
        inputs.append(host.start(f"X{at}", x[0], x[1], [x[2]]))
        inputs.append(host.start(f"W{at}", "w", (first_row + at * rows) * 2048, [passes, 1, 1, rows * 2048]))
    host.finish([host.start(f"Y{at}", y[0], y[1] + at * length, [length], token=True) for at in COLUMNS], inputs)


def gemv(trips: int, text: int) -> Design:
    """The projection to a vocabulary of 128,256, for `text` tokens. More rows would not fit a BD's offset."""
    rows = 128256
    host = Host(w=f"{rows}x2048xi16", x=f"{text}x2048xi16", y=f"{text}x{rows * trips}xi32")
    for token in range(text):
        matvec(host, rows // 8, trips, 0, ("x", token * 2048, 2048), ("y", token * rows * trips))
    return Design(device(COLUMNS, 3, matvec_array(rows * trips // 32), host), (rows, 2048))


def decode(trips: int, text: int) -> Design:
    """28 layers of seven products, each of which reads what the one before wrote."""
    rows = 2048 * trips
    host = Host(w=f"{7 * rows * 2048}xi16", state=f"{2 * rows}xi32")
    for step in range(28 * 7 * text):
        x, y = ("state", step % 2 * rows, 1024), ("state", (step + 1) % 2 * rows)
        matvec(host, rows // 8, 1, step % 7 * rows, x, y)
    return Design(device(COLUMNS, 3, matvec_array(rows // 32), host), (7 * rows * 2048,))


def fused(trips: int, text: int) -> Design:
    """The 28 layers as a full ELF has them: each product is a call, on one of three devices that is loaded for it."""
    devices, hosts = [], [Host(w=f"{6144 * trips * 2048}xi16", state=f"{8192 * trips}xi32") for _ in range(4)]
    main = hosts.pop()
    for at, host in enumerate(hosts):
        rows = 2048 * trips * (at + 1)
        matvec(host, rows // 8, 1, 0, ("state", 0, 1024), ("state", 2048))
        devices.append(device(COLUMNS, 3, matvec_array(rows // 32), host).replace("(npu2)", f"(npu2) @product{at}"))
    call = f"aiex.run @sequence(%w, %state) : ({', '.join(main.types.values())})"
    main.lines += [f"aiex.configure @product{step % 7 % 3} {{ {call} }}" for step in range(28 * 7 * text)]
    return Design("".join([*devices, device(range(0), 0, (), main)]), is_only_checked=True)


def in_place(trips: int, text: int) -> Design:
    """1,080 rows, sent one at a time, that a single transfer writes back over themselves."""
    rows, width, type_ = 1080 * text, 1024 * trips, "memref<1024xi32>"
    host = Host(frame=f"{rows * width}xi32")
    whole = host.start("out", "frame", 0, [rows * width], token=True)
    for row in range(rows):
        host.finish([host.start("in", "frame", row * width, [width], token=True)])
    host.finish([whole])
    copy = holding(
        "in", "Consume", type_, holding("out", "Produce", type_, [f"memref.copy %in, %out : {type_} to {type_}"])
    )
    body = [fifo("in", "%t0_0", ["%t0_2"], type_), fifo("out", "%t0_2", ["%t0_0"], type_), *core("%t0_2", 1, copy)]
    return Design(device(range(1), 3, body, host))


DESIGNS: dict[str, Callable[[int, int], Design]] = {
    make.__name__: make for make in (gemm, gemv, decode, fused, in_place)
}

"""Designs that spread a matrix over cores and gather it again, with the mem tile laid out in several ways."""

import random
from math import prod
from typing import NamedTuple

from sim.fifo_text import TILES, dims, fifo, link, memref


class Job(NamedTuple):
    """Each of `blocks` is sent `repeats` times, and has `objects` of `words` for each core."""

    blocks: int = 2
    repeats: int = 2
    objects: int = 2
    cores: int = 2
    words: int = 4
    #: "apart" has two element types, "alike" one. "in place" and "chained" have one buffer, and wait for each block.
    buffers: str = "apart"


class Layout(NamedTuple):
    #: The loops of a link's segment, as the shim and as the mem tile have them. "" stands for one core object.
    sent: str = ""
    stored: str = ""
    is_resident: bool = False
    written: str = ""
    gathered: str = ""
    depth: int = 2
    #: Of the objects that the cores fill.
    filled: int = 2
    #: Whether the inputs of all blocks start before the first wait.
    reads_ahead: bool = False


def random_job(rng: random.Random) -> Job:
    buffers = rng.choice(["apart", "apart", "alike", "in place", "chained"])
    return Job(rng.randint(1, 3), rng.randint(1, 3), rng.randint(1, 3), rng.randint(1, 2), rng.choice([2, 3]), buffers)


def random_layout(rng: random.Random) -> Layout:
    ways = [[rng.choice(["kw", "wk"]) for _ in range(2)] if rng.random() < 0.7 else ["", ""] for _ in range(2)]
    is_resident = bool(ways[0][0]) and rng.random() < 0.6
    return Layout(*ways[0], is_resident, *ways[1], rng.randint(1, 3), rng.choice([2] * 7 + [1]), rng.random() < 0.2)


def kernel(source, target):
    """It keeps a sum in its output, and so can tell how many objects it has."""
    target[...] = target * 3 + source.view(target.dtype)


def design(job: Job, layout: Layout, *, opening: str = "", between: str = "", declared: str = "") -> str:
    """`between` stands behind the first wait."""
    sizes = {"k": job.objects, "c": job.cores, "w": job.words}
    block = prod(sizes.values())
    total, made = block * job.repeats * (job.blocks + 1), "i32" if job.buffers != "apart" else "ui32"

    def loops(order, nest):
        return [(sizes[axis], prod(sizes[each] for each in nest[nest.index(axis) + 1 :])) for axis in order]

    def walk(way, order, nest):
        return dims(way, *loops(order, nest)) if order else ""

    def segment(order):
        return job.words * (job.objects if order else 1)

    def offsets(order):
        return str([segment(order) * at for at in range(job.cores)] if job.cores > 1 else [])

    def typed(size):
        return memref(size).replace("i32", made)

    tiles, again = ["p", "q"][: job.cores], f"repeat_count = {job.repeats} : i32" if layout.is_resident else ""
    depth, filled = f"{layout.depth} : i32", f"{layout.filled} : i32"
    whole_in, whole_out = (job.cores * segment(order) for order in (layout.sent, layout.written))
    parts = [fifo("in", "shim", "%mem" + walk("From", layout.sent, layout.stored), whole_in, depth)]
    parts += [
        fifo(f"in_{t}", "mem" + walk("To", layout.sent and "kw", layout.stored), f"%{t}", job.words, depth, again)
        for t in tiles
    ]
    parts += [link("@in", ", ".join(f"@in_{t}" for t in tiles), f"[] {offsets(layout.sent)}")]
    back = [
        fifo(f"out_{t}", t, "%mem" + walk("From", layout.written and "kw", layout.gathered), job.words, filled)
        for t in tiles
    ]
    back += [fifo("out", "mem" + walk("To", layout.written, layout.gathered), "%shim", whole_out, depth)]
    parts += [each.replace("xi32", f"x{made}") for each in back]
    parts += [link(", ".join(f"@out_{t}" for t in tiles), "@out", f"{offsets(layout.written)} []")]
    parts += [f"func.func private @kernel({memref(job.words)}, {typed(job.words)})", declared]
    parts += [_core(tile, memref(job.words), typed(job.words)) for tile in tiles]

    def transfer(name, buffer, type_, offset, runs, step, order):
        nest = [(runs, step * (runs > 1)), *loops(f"c{order}" if order else "kcw", "ckw")]
        shape = f"sizes = {[size for size, _ in nest]} strides = {[stride for _, stride in nest]}"
        bd = f"aie.dma_bd(%{buffer} : {type_} offset = {offset} len = {block} {shape})"
        token = "issue_token = true, " * name.startswith("out")
        task = (
            f"aiex.dma_configure_task_for @{name[:-1]} {{\n{bd}\naie.end\n}} {{{token}repeat_count = {runs - 1} : i32}}"
        )
        return f"%{name} = {task}\naiex.dma_start_task(%{name})"

    target, span = "y" if job.buffers in ("apart", "alike") else "x", block * job.repeats
    reads, steps = [], []
    for at in range(job.blocks):
        runs, start = 1 if layout.is_resident else job.repeats, span * (at + (job.buffers == "chained"))
        read = transfer(f"in{at}", "x", memref(total), span * at, runs, 0, layout.sent)
        (reads if layout.reads_ahead else steps).append(read)
        steps += [transfer(f"out{at}", target, typed(total), start, job.repeats, block, layout.written)]
        steps += [f"aiex.dma_await_task(%out{at})", "" if at else between]
    header = f"aie.runtime_sequence(%x: {memref(total)}" + f", %y: {typed(total)}" * (target == "y") + ") {"
    return "\n".join(["aie.device(npu2) {", TILES, *parts, header, opening, *reads, *steps, "}}"])


def _core(tile: str, source: str, target: str) -> str:
    uses = [(f"in_{tile}", "Consume", source), (f"out_{tile}", "Produce", target)]
    acquires = "".join(
        f"""%{name}s = aie.objectfifo.acquire @{name}({port}, 1) : !aie.objectfifosubview<{type_}>
        %{name} = aie.objectfifo.subview.access %{name}s[0] : !aie.objectfifosubview<{type_}> -> {type_}
        """
        for name, port, type_ in uses
    )
    return f"""aie.core(%{tile}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %end = arith.constant 4294967295 : index
      scf.for %i = %c0 to %end step %c1 {{
        {acquires}func.call @kernel(%in_{tile}, %out_{tile}) : ({source}, {target}) -> ()
        aie.objectfifo.release @in_{tile}(Consume, 1)
        aie.objectfifo.release @out_{tile}(Produce, 1)
      }}
      aie.end
    }}"""

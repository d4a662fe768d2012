"""Rewrites that ask for the proof, right and wrong, and patterns that never converge. $PATTERNS chooses patterns."""

import os
from dataclasses import dataclass

from mlir import ir

from aiefold.plugin import BdView, Dim, FifoView, MemcpyView, Pass, devices_of


@dataclass(frozen=True)
class DropWait(Pass):
    name = "drop-wait"
    proved = True
    op: str

    def run(self, op, design):
        for device in devices_of(op, design):
            ops = {each.name: each for each in device.sequences[0].regions[0].blocks[0]}
            wait = ops[self.op]
            transfer = wait.operands[0].owner if len(wait.operands) else ops["aiex.npu.dma_memcpy_nd"]
            del transfer.attributes["issue_token"]
            wait.erase()


@dataclass(frozen=True)
class Deepen(Pass):
    name = "deepen"
    proved = True

    def run(self, op, design):
        devices_of(op, design)[0].symbols["in"].attributes["elemNumber"] = ir.Attribute.parse("64 : i32")


def split_rows(memcpy, rewriter):
    _, blocks, rows, columns = memcpy.sizes
    return (blocks, rows) == (1, 8) and memcpy.respell(rewriter, [0] * 4, [1, 2, 4, columns], [0, 128, 32, 1])


def swap_loops(memcpy, rewriter):
    return memcpy.sizes[1:3] == (2, 4) and memcpy.respell(rewriter, [0] * 4, [1, 4, 2, 16], [0, 32, 128, 1])


def drop_bd_dimensions(bd, rewriter):
    bd.respell(rewriter, (), bd.length)
    return True


def transpose_fifo(fifo, rewriter):
    return fifo.respell([(), (Dim(4, 1), Dim(4, 4))])


def drop_id(memcpy, rewriter):
    return "id" in memcpy.op.attributes and not memcpy.op.attributes.__delitem__("id")


def always(memcpy, rewriter):
    return True


def renew(op, rewriter):
    rewriter.replace_op(op, op.clone(ip=rewriter.ip))
    return True


def register(registry):
    registry.add_pass(DropWait)
    registry.add_pass(Deepen)
    for word in os.environ.get("PATTERNS", "").split():
        name, _, how = word.partition(":")
        view = {"drop_bd_dimensions": BdView, "transpose_fifo": FifoView, "renew": "arith.muli"}.get(name, MemcpyView)
        registry.add_pattern(view, globals()[name], proved=how != "unproved")

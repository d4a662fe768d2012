"""A pass that is made to go wrong is stopped by its proof."""

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process and sees the patches.
import pytest

from aiefold import run_pipeline
from aiefold.access import Dim
from aiefold.dialect_ext.views.dma_bd import BdView
from aiefold.dialect_ext.views.fifo import FifoView
from aiefold.dialect_ext.views.memcpy import MemcpyView
from aiefold.errors import InternalError
from aiefold.passes import bind

EXAMPLE = corpus.ROOT / "examples" / "frames.mlir"
PIPELINE = "canonicalize,aiefold-fold"


def sabotage(monkeypatch, owner, name, change):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **options: sound(*change(*arguments), **options))


def in_sequence(arguments, body):
    return f"""
    aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.runtime_sequence(%a: memref<4096xi32>{arguments}) {{ {body} }}
    }}"""


def memcpy(offset, rows=4):
    return (
        f"aiex.npu.dma_memcpy_nd(%a[0, 0, 0, {offset}][1, 1, {rows}, 8][0, 0, 8, 1]) "
        "{id = 0 : i64, metadata = @in} : memref<4096xi32>\n"
    )


def test_a_lost_offset_among_ops_of_one_shape(monkeypatch):
    sabotage(monkeypatch, MemcpyView, "respell", lambda op, rewriter, offsets, *rest: (op, rewriter, [0] * 4, *rest))
    with pytest.raises(InternalError, match=r"proof of 'canonicalize' failed(?s:.*)byte 256(?s:.*)byte 0"):
        run_pipeline(in_sequence("", memcpy(0) + memcpy(64)), "canonicalize")


def test_a_shortened_task(monkeypatch):
    sabotage(monkeypatch, BdView, "respell", lambda bd, rewriter, dims, n, *rest: (bd, rewriter, dims, n - 1, *rest))
    with pytest.raises(InternalError, match="nothing more"):
        run_pipeline(EXAMPLE, PIPELINE)


def test_a_fifo_that_is_transposed(monkeypatch):
    transposed = (Dim(128, 1), Dim(15, 128))
    sabotage(monkeypatch, FifoView, "respell", lambda fifo, lists: (fifo, [transposed, *lists[1:]]))
    with pytest.raises(InternalError, match="consumer 0 differs"):
        run_pipeline(EXAMPLE, PIPELINE)


def test_a_wrong_binding(monkeypatch):
    monkeypatch.setattr(bind, "bound_values", lambda *_: {1: 5})
    with pytest.raises(InternalError, match="proof of 'aiefold-bind' failed"):
        run_pipeline(in_sequence(", %rows: i64", memcpy(0, "%rows")), "aiefold-bind{rows=4}")

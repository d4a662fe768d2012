"""Follows the blocks of a task, a chain or a static DMA from one BD to the next."""

from collections.abc import Iterator

from mlir import ir

from aiefold.dialect_ext.to_model.bds import read_block
from aiefold.dialect_ext.to_model.evaluator import Evaluator
from aiefold.dialect_ext.views.device import TileView, children
from aiefold.model.bd import AnyBd

#: A task's `chain` and its `loops_to`.
Chain = tuple[tuple[AnyBd, ...], int | None]


def read_chain(evaluator: Evaluator, holder: ir.Operation, tile: TileView | None) -> Chain:
    """The BDs in the body of a task or of an `aie.bd_chain`."""
    ops = children(holder)
    if not ops or (len(ops) <= 2 and ops[-1].name == "aie.end"):
        bd = read_block(evaluator, ops, tile, static=False)
        return () if bd is None else (bd,), None
    return _follow(evaluator, _by_block(ops), ops[0].block, tile, static=False)


def _by_block(ops: list[ir.Operation]) -> dict[ir.Block, list[ir.Operation]]:
    blocks: dict[ir.Block, list[ir.Operation]] = {}
    for op in ops:
        blocks.setdefault(op.block, []).append(op)
    return blocks


def _follow(
    evaluator: Evaluator,
    blocks: dict[ir.Block, list[ir.Operation]],
    block: ir.Block,
    tile: TileView | None,
    *,
    static: bool,
) -> Chain:
    bds: list[AnyBd] = []
    seen: dict[ir.Block, int] = {}
    while block not in seen:
        seen[block] = len(bds)
        ops = blocks.get(block, [])
        # Inside a loop these are computed anew in each turn.
        for op in ops:
            if op.name.startswith("arith."):
                evaluator.values[op.result] = evaluator.evaluate(op, op.result)
        if (bd := read_block(evaluator, ops, tile, static=static)) is not None:
            bds.append(bd)
        if not ops or ops[-1].name != "aie.next_bd" or len(ops[-1].successors) != 1:
            return tuple(bds), None
        block = ops[-1].successors[0]
    return tuple(bds), seen[block] if seen[block] < len(bds) else None


def channels_of(evaluator: Evaluator, holder: ir.Operation, tile: TileView) -> Iterator[tuple[ir.Operation, Chain]]:
    """The op that starts each channel of a tile's static DMA, and its BDs."""
    ops = children(holder)
    blocks = _by_block(ops)
    for op in ops:
        if op.name == "aie.dma_start" and len(op.successors):
            yield op, _follow(evaluator, blocks, op.successors[0], tile, static=True)
        elif op.name == "aie.dma":
            read = (read_block(evaluator, each, tile, static=True) for each in _by_block(children(op)).values())
            bds = tuple(bd for bd in read if bd is not None)
            yield op, (bds, 0 if bds and str(op.attributes.get("loop")) != "false" else None)

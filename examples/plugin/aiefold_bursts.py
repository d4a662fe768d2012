"""An aiefold plugin with one pass and one canonicalization pattern."""

from dataclasses import dataclass

from mlir import ir, rewrite

from aiefold.plugin import Design, Pass, Registry

MEMCPY = "aiex.npu.dma_memcpy_nd"


@dataclass(frozen=True)
class SetBursts(Pass):
    """Gives every memcpy the same burst length."""

    name = "set-bursts"
    length_bytes: int = 256

    def run(self, op: ir.Operation, design: Design) -> None:
        def visit(each: ir.Operation) -> ir.WalkResult:
            if each.name == MEMCPY:
                each.attributes["burst_length"] = ir.Attribute.parse(f"{self.length_bytes} : i64")
            return ir.WalkResult.ADVANCE

        op.walk(visit)


def drop_short_burst(op: ir.Operation, rewriter: rewrite.PatternRewriter) -> bool:
    if "burst_length" not in op.attributes or ir.IntegerAttr(op.attributes["burst_length"]).value != 64:
        return False
    del op.attributes["burst_length"]
    return True


def register(registry: Registry) -> None:
    registry.add_pass(SetBursts)
    registry.add_pattern(MEMCPY, drop_short_burst)

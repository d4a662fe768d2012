"""Runs the patterns of plugins, and proves the rewrites of a pass or pattern that asks for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlir import ir, rewrite

from aiefold.dialect_ext.design import Design
from aiefold.errors import AiefoldError, Diagnostic
from aiefold.passes import verifier
from aiefold.passes.base import DesignPattern, Pass, RewritePattern, Schedule
from aiefold.passes.bindings import for_a_pipeline

#: MLIR's driver sweeps the design up to ten times in a round.
_MAX_ROUNDS = 10
#: It sets no limit on a pattern that keeps matching the ops that it makes.
_MAX_REWRITES, _MAX_REWRITES_PER_OP = 10_000, 10


@contextmanager
def proved(design: Design, culprit: str) -> Iterator[None]:
    """The design after must be able to replace the design before, as `aiefold verify` decides it."""
    before = replace(design, module=design.module.clone(ip=False).operation, remarks=[])
    yield
    if before.module.get_asm() == design.module.get_asm():
        return
    from aiefold.passes.design_proof import compare_designs  # Most runs start sooner without it.

    try:
        verdict = compare_designs(before, design, {})
    except AiefoldError as error:
        raise AiefoldError(f"{culprit} cannot be proved: {error.message}", error.position, error.notes) from None
    if verdict.differences:
        fault, note = verdict.differences[0].diagnostics(("before, it had", "after, it has"))
        raise AiefoldError(f"{culprit} changed what the design does: {fault.message}", fault.position, (note,))
    if verdict.undecided:
        first, *others = verdict.undecided
        notes = (each._replace(severity="note") for each in others)
        raise AiefoldError(f"{culprit} cannot be proved: {for_a_pipeline(first.message)}", first.position, tuple(notes))


class PluginPattern(NamedTuple):
    name: str
    op_name: str
    apply: DesignPattern
    proved: bool


@dataclass(frozen=True)
class PluginPatterns(Pass):
    """The part of `--canonicalize` that applies them until none matches."""

    name = "plugin-patterns"
    patterns: Sequence[PluginPattern]

    def add_to(self, schedule: Schedule) -> None:
        schedule.add_function(lambda op: self._apply(op, schedule), self.name)

    def _apply(self, anchor: ir.Operation, schedule: Schedule) -> None:
        design = schedule.design
        most = _MAX_REWRITES + _MAX_REWRITES_PER_OP * anchor.get_asm().count("\n")
        rewrites: list[tuple[str, ir.Location]] = []

        def endless() -> AiefoldError:
            name, location = rewrites[-1]
            message = f"the pattern '{name}' does not converge: it still matches after {len(rewrites):,} rewrites"
            hint = Diagnostic("a pattern must return False for an op that it leaves as it is", severity="note")
            return AiefoldError(message, design.locate(location), (hint,))

        def counted(pattern: PluginPattern) -> RewritePattern:
            def apply(op: ir.Operation, rewriter: rewrite.PatternRewriter) -> bool:
                with op.location as location:
                    if not pattern.apply(op, rewriter, design):
                        return False
                rewrites.append((pattern.name, location))
                if len(rewrites) > most:
                    raise endless()
                return True

            return apply

        # A proved pattern runs by itself, so that the proof covers no other's rewrites.
        groups = [[each for each in self.patterns if not each.proved], *([e] for e in self.patterns if e.proved)]
        for _ in range(_MAX_ROUNDS):
            so_far = len(rewrites)
            for group in filter(None, groups):
                with _checked(design, group[0].name) if group[0].proved else nullcontext():
                    schedule.apply_greedily(anchor, [(each.op_name, counted(each)) for each in group])
            if len(rewrites) == so_far:
                return
        raise endless()


@contextmanager
def _checked(design: Design, name: str) -> Iterator[None]:
    """The proof reads valid IR only, and MLIR's verifier has not run yet."""
    culprit = f"the pattern '{name}'"
    with (
        proved(design, culprit),
        verifier.checking_aie_ops(design, culprit, is_plugin=True),
        verifier.naming(design, culprit),
    ):
        yield
        design.module.verify()

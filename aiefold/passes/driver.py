"""Runs a pipeline on a design."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from typing import Protocol

from mlir import ir, passmanager

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.reader import new_context
from aiefold.dialect_ext.syntax.releases import TARGETS
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.views.device import children, is_device
from aiefold.errors import UsageError
from aiefold.passes import aie_opt, plugins, registry, verifier
from aiefold.passes.base import Pass, Schedule, unknown_devices_reported
from aiefold.passes.pipeline import LOAD_PLUGIN, Step

_RESTRICTED = re.compile(r"restricted to '([\w.]+)'")


class Observer(Protocol):
    def before_pass(self, name: str, design: Design) -> None: ...

    def after_pass(self, name: str, design: Design, seconds: float) -> None: ...


class Pipeline:
    """Steps that are known to name passes, with options that those take, and the release to convert to."""

    def __init__(self, steps: Sequence[Step], syntax: str | None = None) -> None:
        if syntax is not None and syntax not in TARGETS:
            raise UsageError(f"unknown syntax '{syntax}'; choose from {', '.join(TARGETS)}")
        self._syntax = syntax
        self._steps = [step for step in steps if step.name != LOAD_PLUGIN]
        plugin_files = [step.options for step in steps if step.name == LOAD_PLUGIN]
        self._registry = registry.with_plugins(plugin_files) if steps else registry.Registry()
        self._ours: dict[Step, Pass] = {}
        #: For MLIR's passes that run on one kind of op only, that kind.
        self._anchors: dict[Step, str] = {}
        for step in self._steps:
            self._resolve(step)

    def run(self, design: Design, observer: Observer | None = None) -> Design:
        for (is_upstream, _), group in groupby(self._steps, lambda s: (self._is_upstream(s), s.nesting is None)):
            for batch in [list(group)] if is_upstream else [[step] for step in group]:
                name = ",".join(step.name for step in batch)
                if observer:
                    observer.before_pass(name, design)
                start = time.perf_counter()
                if is_upstream:
                    design = aie_opt.run(design, batch)
                else:
                    self._run_step(batch[0], design)
                if observer:
                    observer.after_pass(name, design, time.perf_counter() - start)
        if self._syntax:
            from aiefold.dialect_ext.conversion.convert import convert  # Most calls start faster without.

            convert(design, self._syntax)
        return design

    def _is_upstream(self, step: Step) -> bool:
        return step not in self._ours and aie_opt.is_upstream_pass(step.name)

    def _resolve(self, step: Step) -> None:
        for name in step.nesting or ():
            if name.startswith("aie") and name != DEVICE:
                raise UsageError(f"a pass cannot be nested in '{name}', which is not isolated from above")
        if step.name in self._registry.passes:
            self._ours[step] = self._registry.passes[step.name].from_options(step.options)
        elif aie_opt.is_upstream_pass(step.name):
            aie_opt.find(step.name)
            return
        if step.name in self._registry.passes and step.name != "canonicalize":
            return
        anchor = _held_name((step.nesting or ("builtin.module",))[-1])
        try:
            passmanager.PassManager(anchor, new_context()).add(step.spelling)
        except ValueError as error:
            if step.nesting is None and (restricted := _RESTRICTED.search(str(error))):
                self._anchors[step] = restricted[1]
            elif "does not refer to a registered pass" in str(error):
                raise UsageError(f"unknown option or pass '{step.name}'; --help lists them") from None
            else:
                raise UsageError(f"cannot add the pass '{step.spelling}': {_first_line(error)}") from None

    def _run_step(self, step: Step, design: Design) -> None:
        design.target = self._syntax
        if self._registry.has_plugins:
            # An op that Python builds is unregistered unless its dialect is loaded.
            design.context.load_all_available_dialects()
        if step in self._anchors:
            anchors = list(_outermost(design.module, self._anchors[step]))
        else:
            anchors = [design.module]
            for name in step.nesting or ():
                anchors = [child for op in anchors for child in children(op) if _answers_to(child, name)]
        is_ours = self._registry.runs_only_our_code(step.name)
        is_proved = step in self._ours and self._ours[step].proved
        patterns = plugins.PluginPatterns(self._registry.patterns) if self._registry.patterns else None
        culprit = f"the pass '{step.name}'"
        with (
            plugins.proved(design, culprit) if is_proved else nullcontext(),
            unknown_devices_reported(design, anchors if self._registry.is_built_in(step.name) else (), step.name),
            nullcontext() if is_ours else verifier.checking_aie_ops(design, culprit, is_plugin=step in self._ours),
        ):
            for op in anchors:
                schedule = Schedule(design, op.name, patterns)
                if step in self._ours:
                    self._ours[step].add_to(schedule)
                else:
                    schedule.add_mlir_pass(step.spelling)
                with design.collecting_diagnostics(), verifier.naming(design, culprit):
                    schedule.run(op)


def _held_name(name: str) -> str:
    return "builtin.module" if name == DEVICE else name


def _answers_to(op: ir.Operation, name: str) -> bool:
    if name == "any":
        return op.name in ("builtin.module", "func.func")
    return (DEVICE if is_device(op) else op.name) == name


def _outermost(op: ir.Operation, name: str) -> Iterator[ir.Operation]:
    for child in children(op):
        if child.name == name:
            yield child
        elif child.name == "builtin.module":
            yield from _outermost(child, name)


def _first_line(error: Exception) -> str:
    return str(error).strip().split("\n")[0].rpartition("error: ")[2]

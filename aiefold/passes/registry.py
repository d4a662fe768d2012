"""The passes that a pipeline can name, ours and those of plugins."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from mlir import ir, passmanager, rewrite

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.reader import new_context
from aiefold.dialect_ext.syntax.stand_ins import DEVICE
from aiefold.dialect_ext.syntax.table import BY_HELD_NAME, BY_SPELLING
from aiefold.dialect_ext.views import dma_bd, fifo, memcpy
from aiefold.dialect_ext.views.device import devices_at
from aiefold.errors import AiefoldError, Position
from aiefold.passes.base import Pass
from aiefold.passes.bind import Bind
from aiefold.passes.canonicalize import Canonicalize
from aiefold.passes.coalesce import Coalesce
from aiefold.passes.fold import Fold
from aiefold.passes.legalize import Legalize
from aiefold.passes.optimize import Optimize
from aiefold.passes.pack_weights import PackWeights
from aiefold.passes.pipeline import PASS_NAME
from aiefold.passes.plugins import PluginPattern
from aiefold.passes.tune import Tune
from aiefold.python_files import errors_located_in, run_python_file

ENTRY_POINT_GROUP = "aiefold.plugins"
_OURS = (Canonicalize, Fold, Bind, Legalize, Coalesce, Optimize, PackWeights, Tune)
_View = type[memcpy.MemcpyView | dma_bd.BdView | fifo.FifoView]
_VIEWED: dict[object, str] = {memcpy.MemcpyView: memcpy.NAME, dma_bd.BdView: dma_bd.NAME, fifo.FifoView: fifo.NAME}


class Registry:
    """What a plugin's `register` is called with."""

    def __init__(self) -> None:
        self.passes: dict[str, type[Pass]] = {pass_.name: pass_ for pass_ in _OURS}
        self.patterns: list[PluginPattern] = []
        self.has_plugins = False

    def add_pass(self, pass_: type[Pass]) -> None:
        if not (isinstance(pass_, type) and issubclass(pass_, Pass) and hasattr(pass_, "name")):
            raise TypeError(f"add_pass takes a subclass of Pass that has a name, not {pass_!r}")
        if not (isinstance(pass_.name, str) and PASS_NAME.fullmatch(pass_.name)):
            raise ValueError(f"a pipeline cannot name the pass {pass_.name!r}: use letters, digits and '-'")
        if pass_.name in self.passes or _is_mlir_pass(pass_.name):
            raise ValueError(f"there is already a pass named '{pass_.name}'")
        if pass_.run is Pass.run and pass_.add_to is Pass.add_to:
            raise TypeError(f"the pass '{pass_.name}' must define run(self, op, design)")
        self.passes[pass_.name] = pass_

    def add_pattern(
        self, op_name: str | _View, pattern: Callable[[Any, rewrite.PatternRewriter], bool], *, proved: bool = False
    ) -> None:
        """Adds a pattern to `--canonicalize`. With a view's class for the name, it gets views in place of ops."""

        def apply(op: ir.Operation, rewriter: rewrite.PatternRewriter, design: Design) -> bool:
            if isinstance(op_name, str):
                return pattern(op, rewriter)
            # A new view of the device each time, since the last rewrite may have erased what it remembers.
            views = [op_name.of(op, device) for device, _ in devices_at(op, design.releases)]
            return any(pattern(view, rewriter) for view in views if view is not None)

        root = op_name if isinstance(op_name, str) else _VIEWED.get(op_name)
        if root is None or not callable(pattern):
            raise TypeError("add_pattern takes an op's name, MemcpyView, BdView or FifoView, and then a function")
        if root.startswith(("aie.", "aiex.")) and root not in BY_SPELLING | BY_HELD_NAME:
            hint = "".join(f"; did you mean '{name}'?" for name in get_close_matches(root, BY_HELD_NAME, 1))
            raise ValueError(f"the pattern would never match, since there is no op '{root}'{hint}")
        rows = BY_SPELLING.get(root) if root.startswith("aie") else None
        if rows and (held := "builtin.module" if root == DEVICE else rows[0].held_as) != root:
            raise ValueError(f"the pattern would never match, since '{root}' is held as '{held}'")
        self.patterns.append(PluginPattern(getattr(pattern, "__name__", root), root, apply, proved))

    def is_built_in(self, name: str) -> bool:
        return self.passes.get(name) in _OURS

    def runs_only_our_code(self, name: str) -> bool:
        return self.is_built_in(name) and not (self.patterns and name in (Canonicalize.name, Optimize.name))


def with_plugins(plugin_files: Sequence[str]) -> Registry:
    """Our passes, those of installed packages, and those of these files."""
    registry = Registry()
    registry.has_plugins = bool(_installed() or plugin_files)
    for entry in _installed():
        try:
            entry.load()(registry)
        except Exception as error:
            raise AiefoldError(f"the plugin '{entry.name}' ({entry.value}) failed to load: {error!r}") from error
    for index, path in enumerate(map(Path, plugin_files)):
        if path.suffix.lower() != ".py":
            raise AiefoldError("a plugin is a Python file, whose name ends in .py", Position(str(path)))
        register = run_python_file(path, f"aiefold_plugin_{index}").get("register")
        if register is None:
            raise AiefoldError("a plugin must define register(registry)", Position(str(path)))
        with errors_located_in(path):
            register(registry)
    return registry


def _is_mlir_pass(name: str) -> bool:
    try:
        passmanager.PassManager("any", new_context()).add(name)
    except ValueError as error:
        return "does not refer to a registered pass" not in str(error)
    return True


@cache
def _installed() -> list[EntryPoint]:
    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)

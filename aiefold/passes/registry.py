"""The passes that a pipeline can name, ours and those of other packages."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points

from aiefold.errors import AiefoldError
from aiefold.passes.base import Pass, RewritePattern
from aiefold.passes.bind import Bind
from aiefold.passes.canonicalize import Canonicalize
from aiefold.passes.coalesce import Coalesce
from aiefold.passes.fold import Fold
from aiefold.passes.legalize import Legalize
from aiefold.passes.optimize import Optimize
from aiefold.passes.pack_weights import PackWeights

ENTRY_POINT_GROUP = "aiefold.plugins"
_OURS = (Canonicalize, Fold, Bind, Legalize, Coalesce, Optimize, PackWeights)


class Registry:
    """What a plugin's entry point is called with."""

    def __init__(self) -> None:
        self.passes: dict[str, type[Pass]] = {pass_.name: pass_ for pass_ in _OURS}
        self.patterns: list[tuple[str, RewritePattern]] = []
        self.has_plugins = False

    def add_pass(self, pass_: type[Pass]) -> None:
        if pass_.name in self.passes:
            raise ValueError(f"there is already a pass named '{pass_.name}'")
        self.passes[pass_.name] = pass_

    def add_pattern(self, op_name: str, pattern: RewritePattern) -> None:
        """Adds a pattern to `--canonicalize`."""
        self.patterns.append((op_name, pattern))


@cache
def installed() -> Registry:
    registry = Registry()
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        registry.has_plugins = True
        try:
            register: Callable[[Registry], None] = entry.load()
            register(registry)
        except Exception as error:
            raise AiefoldError(f"the plugin '{entry.name}' ({entry.value}) failed to load: {error!r}") from error
    return registry

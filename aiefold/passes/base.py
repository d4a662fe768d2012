"""What a pass is, and how Python code runs inside MLIR's pass manager and rewrite drivers."""

import dataclasses
import inspect
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Self, Union, get_args, get_origin, get_type_hints

from mlir import ir, passmanager, rewrite

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.views.device import DeviceView, devices_at, unknown_devices_at
from aiefold.errors import AiefoldError, Diagnostic, UsageError
from aiefold.passes.proof import DeviceReadings, each_op_proved

#: Rewrites one op and says whether it did.
RewritePattern = Callable[[ir.Operation, rewrite.PatternRewriter], bool]
#: The same, for an op of a device whose limits are known.
DevicePattern = Callable[[ir.Operation, rewrite.PatternRewriter, DeviceView], bool]
#: The same, for an op anywhere in a design.
DesignPattern = Callable[[ir.Operation, rewrite.PatternRewriter, Design], bool]


class Schedule:
    """One MLIR pass manager, which takes MLIR's passes by name and ours as functions."""

    def __init__(self, design: Design, anchor: str, plugin_patterns: "Pass | None" = None) -> None:
        self.design = design
        #: Applies the patterns that plugins add to `--canonicalize`.
        self.plugin_patterns = plugin_patterns
        self._manager = passmanager.PassManager(anchor, design.context)
        self._raised: list[BaseException] = []
        self._readings = DeviceReadings(design)

    def add_mlir_pass(self, spelling: str) -> None:
        self._manager.add(spelling)

    def add_function(self, function: Callable[[ir.Operation], None], name: str) -> None:
        def run(op: ir.Operation, running: passmanager.ExternalPass) -> None:
            with self._holding_errors(), self.design.context, op.location:
                function(op.operation)
            if self._raised:
                running.signal_pass_failure()

        self._manager.add(run, name=name)

    def apply_greedily(self, op: ir.Operation, patterns: Iterable[tuple[str, RewritePattern]]) -> None:
        """For a running pass. Applies the patterns until none matches, or until MLIR's driver gives up."""
        frozen = self._freeze(patterns)
        with suppress(RuntimeError):
            rewrite.apply_patterns_and_fold_greedily(op, frozen)
        if self._raised:
            raise self._raised[0]

    def add_device_patterns(self, patterns: Mapping[str, DevicePattern], name: str) -> None:
        """Applies to each op, once, a pattern that takes it all the way, and proves the result."""

        def on(device: DeviceView, pattern: DevicePattern) -> RewritePattern:
            return lambda op, rewriter: pattern(op, rewriter, device)

        def apply(anchor: ir.Operation) -> None:
            for device, part in devices_at(anchor, self.design.releases):
                bound = [(root, on(device, pattern)) for root, pattern in patterns.items()]
                with each_op_proved(self._readings, device, name):
                    rewrite.walk_and_apply_patterns(part, self._freeze(bound))

        self.add_function(apply, name)

    def run(self, op: ir.Operation) -> None:
        try:
            self._manager.run(op)
        finally:
            if self._raised:
                raise self._raised[0] from None

    def _freeze(self, patterns: Iterable[tuple[str, RewritePattern]]) -> rewrite.FrozenRewritePatternSet:
        def for_mlir(pattern: RewritePattern) -> RewritePattern:
            def declines(op: ir.Operation, rewriter: rewrite.PatternRewriter) -> bool:
                try:
                    return bool(self._raised) or not pattern(op.operation, rewriter)
                except BaseException as error:
                    self._raised.append(error)
                    return True

            return declines

        pattern_set = rewrite.RewritePatternSet()
        for root, pattern in patterns:
            pattern_set.add(root, for_mlir(pattern))
        return pattern_set.freeze()

    @contextmanager
    def _holding_errors(self) -> Iterator[None]:
        # MLIR is built without exceptions, so none may pass through its frames.
        try:
            yield
        except BaseException as error:
            self._raised.append(error)


@dataclasses.dataclass(frozen=True)
class Pass:
    """A pass is a frozen dataclass. Its fields are its options, and its docstring is its help."""

    name: ClassVar[str]
    #: Whether the run fails unless the design after this pass is proved able to replace the design before it.
    proved: ClassVar[bool] = False

    @classmethod
    def summary(cls) -> str:
        return (inspect.getdoc(cls) or "").split("\n\n")[0].replace("\n", " ")

    @classmethod
    def from_options(cls, options: str) -> Self:
        """From MLIR's spelling of options: `name=value name=value`."""
        types = get_type_hints(cls)
        known = {field.name.replace("_", "-"): field.name for field in dataclasses.fields(cls)}
        not_fields = {*types, *vars(cls)} - {*cls.__dataclass_fields__, *dir(Pass)}
        values: dict[str, object] = {}
        try:
            for option in shlex.split(options):
                key, has_value, value = option.partition("=")
                if key.replace("-", "_") in not_fields:
                    raise ValueError(f"'{key}' is no field: it needs a type, and its class @dataclass(frozen=True)")
                if key not in known:
                    raise ValueError(f"it has no option '{key}' (its options: {', '.join(known) or 'none'})")
                values[known[key]] = _option(key, types[known[key]], value if has_value else None)
            return cls(**values)
        except (TypeError, ValueError) as error:
            raise UsageError(f"wrong options for the pass '{cls.name}': {error}") from None

    def run(self, op: ir.Operation, design: Design) -> None:
        """Transforms what is inside `op`: the module, or the op that the pipeline nests the pass in."""
        raise NotImplementedError

    def add_to(self, schedule: Schedule) -> None:
        """A pass that is made of several steps overrides this, and not `run`."""
        schedule.add_function(lambda op: self.run(op, schedule.design), self.name)


@contextmanager
def unknown_devices_reported(design: Design, anchors: Iterable[ir.Operation], pass_name: str) -> Iterator[None]:
    """Around one of our passes, which all skip a device without known limits. That may also be why one refuses."""
    said = dict.fromkeys(
        Diagnostic(
            f"'{pass_name}' left this device's data movement alone: aiefold does not know the DMA limits of {kind}",
            design.locate(device.location),
            "warning",
        )
        for anchor in anchors
        for device, kind in unknown_devices_at(anchor)
    )
    try:
        yield
    except AiefoldError as error:
        if not said:
            raise
        notes = (*error.notes, *(each._replace(severity="note") for each in said))
        raise type(error)(error.message, error.position, notes) from None
    design.remarks += said


def _option(key: str, type_: Any, text: str | None) -> object:
    """`text` is None for an option with no `=`."""
    origin, arguments = get_origin(type_), [each for each in get_args(type_) if each is not NoneType]
    if origin in (Union, UnionType) and len(arguments) == 1:
        return _option(key, arguments[0], text)
    if type_ is bool:
        return _boolean("true" if text is None else text)
    if text is None:
        raise ValueError(f"the option '{key}' needs a value")
    if (origin is tuple and arguments[1:] == [...]) or (origin is list and arguments):
        return origin(_option(key, arguments[0], each) for each in (text.split(",") if text else ()))
    if origin is None and isinstance(type_, type) and issubclass(type_, int | float | str | Path | Enum):
        return type_(text)
    raise TypeError(f"the option '{key}' has the type {inspect.formatannotation(type_)}, which a pipeline cannot spell")


def _boolean(text: str) -> bool:
    if text not in ("true", "false", "1", "0"):
        raise ValueError(f"'{text}' is neither true nor false")
    return text in ("true", "1")

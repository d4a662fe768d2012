"""Has IRON check and optimize each design, before aiecc gets it."""

import atexit
import inspect
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Self

from aiefold import files
from aiefold.api.checking import check
from aiefold.api.explaining import explain
from aiefold.api.iron.python_lines import noting_python_lines, with_python_lines
from aiefold.api.iron.seams import BUILD, cache_at, import_iron, replaced, seam
from aiefold.api.pipelines import transform_op
from aiefold.api.sources import text_of
from aiefold.errors import AiefoldError, AiefoldWarning, UnknownOpError
from aiefold.runtime.refusing import refuse


def hook_iron(
    *, optimize: bool = False, strict: bool = False, html: str | os.PathLike[str] | None = None
) -> "IronHook":
    """From now on IRON checks each design before aiecc gets it, and a fault raises AiefoldError.

    `optimize` applies `--aiefold-optimize` first. With `strict`, only a sound design is built. `html` names the page
    that `explain` writes of the first design; the next get -2, -3 and so on. `close()`, or a `with`, ends it.
    """
    return IronHook(optimize=optimize, strict=strict, html=html)


class IronHook:
    """Stands in the place of IRON's `compile_mlir_module`, which each of its builds calls."""

    _open: ClassVar[list["IronHook"]] = []

    def __init__(self, *, optimize: bool, strict: bool, html: str | os.PathLike[str] | None) -> None:
        #: How many designs IRON has handed over.
        self.designs = 0
        #: The errors that builds and launches have raised, which a script may have caught.
        self.errors: list[str] = []
        self._optimize, self._strict = optimize, strict
        self._html = None if html is None else Path(html).absolute()
        self._is_cited = False
        self._undo = ExitStack()
        self._open.append(self)
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="aiefold-iron-"))
            self._undo.callback(self._clean, os.getpid())
            self._install()
        except BaseException:
            self.close()
            raise
        atexit.register(self.close)

    def close(self) -> None:
        """Puts IRON back as it was. Hooks that were set later end too."""
        while self in self._open:
            self._open.pop()._undo.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def citing(self) -> Iterator[None]:
        """Notes an error, and keeps the designs' files if it names a place in one."""
        try:
            yield
        except AiefoldError as error:
            self._is_cited |= str(self._folder) in str(error)
            self.errors.append(str(error))
            raise

    def _install(self) -> None:
        import_iron()
        self._compile = seam(BUILD, "compile_mlir_module")

        @wraps(self._compile)
        def compile_mlir_module(*arguments: Any, **named: Any) -> Any:
            call = inspect.signature(self._compile).bind(*arguments, **named)
            with self.citing():
                return self._build(call.arguments.pop("mlir_module"), call.arguments)

        self._undo.enter_context(noting_python_lines())
        self._undo.enter_context(replaced(BUILD, "compile_mlir_module", compile_mlir_module))
        self._undo.enter_context(cache_at(self._cache()))

    def _cache(self) -> Path:
        """A hit is not checked again, and writes no page."""
        if self._html:
            return self._folder / "cache"
        kind = ["aiefold", version("aiefold"), *["optimized"] * self._optimize, *["strict"] * self._strict]
        return Path(seam("utils.compile", "NPU_CACHE_HOME"), "-".join(kind))

    def _build(self, module: Any, asked: dict[str, Any]) -> Any:
        return self._compile(self._checked(module, sequence_of(asked))[0], **asked)

    def _checked(self, given: Any, sequence: str | None) -> tuple[Any, Path]:
        """The module to build, and a file of it, since IRON deletes its own when a build fails."""
        self.designs += 1
        module = with_python_lines(given)
        path = _saved(module, self._folder / f"design-{self.designs}.mlir")
        if self._optimize:  # First, as it mends what the check would refuse.
            module = transform_op(module.operation, "aiefold-optimize", None, str(path))
            path = _saved(module, path.with_stem(f"{path.stem}-optimized"))
        try:
            self._check(path, sequence)
        except UnknownOpError:  # The generic form serves for ops newer than our table.
            self._check(_saved(module, path, generic=True), sequence)
        return module if self._optimize else given, path

    def _check(self, path: Path, sequence: str | None) -> None:
        """Of the latest design."""
        report, number = check(path, sequence=sequence, strict=self._strict), self.designs
        if page := self._html:
            from aiefold.report.page.document import explanation_as_html

            html = explanation_as_html(explain(path, sequence=sequence))
            with files.replacing(page if number == 1 else page.with_stem(f"{page.stem}-{number}")) as stream:
                stream.write(html.encode(errors="replace"))
        findings = [each for each in report.findings if each.severity != "remark"]
        if report.outcome == "faulty" or (self._strict and report.outcome == "undecided"):
            refuse(sorted(findings, key=lambda each: each.severity != "error"))
        if self._strict and not report:
            raise AiefoldError.listing(diagnostic for each in findings for diagnostic in each.diagnostics)
        for finding in findings:
            self._is_cited = True
            warnings.warn(str(finding), AiefoldWarning, stacklevel=1)

    def _clean(self, owner: int) -> None:
        """The designs stay if a message has named a place in one."""
        if os.getpid() == owner:  # A forked child leaves its parent's files alone.
            shutil.rmtree(self._folder / "cache" if self._is_cited else self._folder, ignore_errors=True)


def sequence_of(asked: dict[str, Any]) -> str | None:
    """The one that aiecc's options choose."""
    options = dict(each.lstrip("-").partition("=")[::2] for each in asked.get("options") or ())
    name, device = options.get("sequence-name"), options.get("device-name")
    return f"{device}:{name}" if name and device else name


def _saved(module: Any, path: Path, *, generic: bool = False) -> Path:
    path.write_text(text_of(module.operation, generic=generic), encoding="utf-8")
    return path

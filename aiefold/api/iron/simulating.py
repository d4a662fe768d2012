"""Has IRON build for the simulator and launch on it, so that it needs no NPU, XRT, aiecc or Peano."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from aiefold import files
from aiefold.api.iron.building import IronHook, sequence_of
from aiefold.api.iron.designs import ObjectSource, compiled, device_of, include_flags
from aiefold.api.iron.launching import simulated_runtime, simulated_tensor
from aiefold.api.iron.placeholders import Placeholder
from aiefold.api.iron.seams import BUILD, PACKAGE, replaced, replaced_in, seam
from aiefold.api.loading import load
from aiefold.errors import AiefoldError, UndecidedError, UsageError, warn
from aiefold.runtime.kernels.given import KernelSource, as_list
from aiefold.runtime.simulator import Simulator

DEVICES = {"npu1": "aie2", "npu2": "aie2p"}
_OUTPUTS = ("xclbin_path", "insts_path", "pdi_path", "elf_path", "full_elf_path")
#: These warn that XRT, Peano and aiecc are missing.
_LOGGERS = ("utils", "utils.tensor_factory", "utils.compile.jit._hash")
#: As many as IRON keeps on an npu2. One that is loaded again starts afresh.
_MOST_CONTEXTS = 32


def simulate_iron(
    *,
    device: str = "npu2",
    kernels: KernelSource | Sequence[KernelSource] = (),
    optimize: bool = False,
    strict: bool = False,
    html: str | os.PathLike[str] | None = None,
) -> "IronSimulation":
    """As `hook_iron`, and IRON's launches then run on the simulator, with their `ExternalFunction`s' C++.

    `device` is what IRON finds where a script names none. `kernels` is as for `load`, for those without a source.
    """
    if device not in DEVICES:
        raise UsageError(f"the device is {device!r}, and must be {' or '.join(DEVICES)}")
    return IronSimulation(device, as_list(kernels), optimize=optimize, strict=strict, html=html)


class IronSimulation(IronHook):
    def __init__(self, device: str, kernels: list[KernelSource], **options: Any) -> None:
        self.device = device
        #: How many have ended without a fault.
        self.launches = 0
        self._own_kernels = kernels
        #: By the path of the object, which is not written: a real build would link any that it finds.
        self._sources: dict[Path, list[ObjectSource]] = {}
        self._archs: dict[Path, str] = {}
        self._paths: dict[str, Path] = {}
        self._runners: dict[object, tuple[Simulator, Placeholder]] = {}
        super().__init__(**options)

    def _install(self) -> None:
        for name in _LOGGERS:
            self._undo.enter_context(replaced_in(logging.getLogger(f"{PACKAGE}.{name}"), "disabled", True))
        super()._install()
        enter = self._undo.enter_context
        enter(replaced(BUILD, "compile_external_kernel", self._note_function))
        enter(replaced(BUILD, "compile_cxx_core_function", self._note_file))
        # A build that fails must not empty the project folder that a real one has left.
        clear = seam(BUILD, "_cleanup_failed_compilation")
        enter(replaced(BUILD, "_cleanup_failed_compilation", lambda folder: self._is_ours(folder) and clear(folder)))
        enter(replaced("utils", "_DefaultNPURuntime", simulated_runtime(self)))
        set_tensor_class = seam("utils", "set_tensor_class")
        self._undo.callback(set_tensor_class, seam("utils", "DEFAULT_TENSOR_CLASS"))
        set_tensor_class(simulated_tensor())
        self._undo.callback(seam("iron", "set_current_device"), seam("utils.hostruntime", "_CURRENT_DEVICE"))
        self._undo.callback(self.unload)

    def _cache(self) -> Path:
        return self._folder / "cache"

    def _is_ours(self, folder: str | Path) -> bool:
        return Path(folder).resolve().is_relative_to(self._cache().resolve())

    def _note_function(
        self, func: Any, kernel_dir: str, target_arch: str, include_dirs: Any = None, *_: Any, **__: Any
    ) -> None:
        source = ObjectSource.of(func, include_dirs)
        at = Path(kernel_dir, source.object_name).resolve()
        self._sources[at], self._archs[at] = [source, *self._sources.get(at, ())], target_arch

    def _note_file(
        self,
        source_path: str,
        target_arch: str,
        output_path: str,
        include_dirs: Iterable[str] | None = None,
        compile_args: Iterable[str] | None = None,
        cwd: str | None = None,
        *_: Any,
        **__: Any,
    ) -> None:
        folder = Path(cwd or "").absolute()
        flags = [*include_flags(str(folder / each) for each in include_dirs or ()), *(compile_args or ())]
        source = ObjectSource(Path(output_path).name, str(folder / source_path), None, flags)
        at = (folder / output_path).resolve()
        self._sources[at], self._archs[at] = [source], target_arch

    def _build(self, module: Any, asked: dict[str, Any]) -> None:
        if asked.get("npu_cpp_path"):
            raise UndecidedError(
                "a sequence whose scalars come with each launch is not simulated; make them CompileTime"
            )
        sequence = sequence_of(asked)
        module, path = self._checked(module, sequence)
        folder = Path(asked.get("work_dir") or "").resolve()
        design, device = path.read_text(encoding="utf-8"), device_of(str(module))
        linked = [
            at for at in self._sources if f'"{at}"' in design or (at.is_relative_to(folder) and f'{at.name}"' in design)
        ]
        for arch in map(self._archs.get, linked):
            if DEVICES.get(family := device[:4], arch) != arch:
                raise AiefoldError(
                    f"the design is for {family}, and IRON builds its kernels for {arch}; give --device {family}"
                )
        sources = [each for at in linked for each in self._sources[at]]
        if asked.get("device") is not None:
            sources += map(ObjectSource.of, seam(seam("iron", "ExternalFunction"), "_instances"))
        built = Placeholder(design, device, sequence, sources)
        compiled(sources, design, device)  # IRON's callers expect a compiler's error now.
        built.write([Path(asked[name]) for name in _OUTPUTS if asked.get(name)])
        self._paths[built.design] = path
        if self._is_ours(folder):
            # IRON takes the tensors' sizes from the first. With the second, it notices an edited kernel.
            (folder / files.AIECC_STAGES[1]).write_text(str(module), encoding="utf-8")
            (folder / "kernels.d").touch()

    def runner_of(self, kernel: Any) -> Simulator:
        """That of an `NPUKernel`, which keeps its array from launch to launch, as a hardware context does."""
        elf = getattr(kernel, "elf_path", None)
        paths = [Path(each).resolve() for each in ([elf] if elf else [kernel.xclbin_path, kernel.insts_path])]
        key = (kernel.kernel_name, *paths, *(os.path.getctime(path) for path in paths if path.exists()))  # noqa: PTH205
        if key in self._runners:
            runner, built = self._runners.pop(key)
        else:
            built, *others = map(Placeholder.read, paths)
            if any(each != built for each in others):
                raise UndecidedError(f"{paths[1]} is of another build than {paths[0]}; such a pair is not simulated")
            runner = self._load(built, kernel.kernel_name if elf else built.sequence)
        self._runners[key] = runner, built
        if kernel.trace_config and ".trace.host_config" in built.design:
            kernel._num_host_bos = None  # IRON has counted them without the one that aiecc adds for the trace.
        if len(self._runners) > _MOST_CONTEXTS:
            self._runners.pop(next(iter(self._runners)))[0].close()
        return runner

    def _load(self, built: Placeholder, sequence: str | None) -> Simulator:
        if built.design not in self._paths:  # Another process has built it, perhaps with other options.
            self.designs += 1
            (path := self._folder / f"design-{self.designs}.mlir").write_text(built.design, encoding="utf-8")
            self._check(path, sequence)
            self._paths[built.design] = path
        kernels = [*compiled(built.kernels, built.design, built.device), *self._own_kernels]
        runner = load(self._paths[built.design], kernels=kernels, sequence=sequence)
        assert isinstance(runner, Simulator)
        for name, model in runner.models.items():
            if model.description.startswith("stock"):
                warn(f"the script gives no source of @{name}, so a model runs in its place: {model.description}")
        return runner

    def unload(self) -> None:
        while self._runners:
            self._runners.popitem()[1][0].close()

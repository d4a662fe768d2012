"""Which function stands in for each kernel: the user's, or else a stock one."""

import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

from aiefold.access import Device
from aiefold.errors import AiefoldError, Diagnostic, Position, warn
from aiefold.model.core_code import Signature
from aiefold.model.machine import Machine
from aiefold.python_files import run_python_file
from aiefold.runtime.cpp.kernels import CompiledObject
from aiefold.runtime.cpp.linking import link
from aiefold.runtime.kernels.matmul_builds import MatmulBuild, MatmulKernel
from aiefold.runtime.kernels.matmul_fitting import shown_build
from aiefold.runtime.kernels.products import matmul
from aiefold.runtime.kernels.stock import Model, SignatureError, matmul_model, stock_model
from aiefold.wording import counted

#: In a kernels file, the dictionary for names that a public function cannot have.
_TABLE = "KERNELS"


def choose_models(
    machine: Machine,
    own: Mapping[str, Callable[..., object]],
    build: MatmulBuild | None = None,
    objects: Sequence[CompiledObject] = (),
) -> dict[str, Model]:
    """A model for each kernel, by name. One error lists every kernel that has none.

    Without `build`, each stock matmul has the one that the design shows.
    """
    compiled = {name: Model(each, each.description) for name, each in link(machine, objects).items()}
    chosen = {name: compiled.get(name) or _choose(each, machine.device, own) for name, each in machine.kernels.items()}
    for name, each in product(machine.kernels.keys() - compiled.keys(), objects):
        if each.has_mangled(name):
            raise AiefoldError(each.lacks(name))
    lacking = [
        Diagnostic(f"@{name} {why}:\n{_stub(machine.kernels[name])}", severity="note")
        for name, why in chosen.items()
        if isinstance(why, str)
    ]
    if lacking:
        count = counted(len(lacking), "kernel has", "kernels have")
        advice = "fill in what follows, and pass it as --kernels FILE.py, or as kernels={name: function} in Python"
        has = [f"{each} defines {', '.join(each.functions) or 'no kernel'}" for each in objects]
        lacking += [Diagnostic(each, severity="note") for each in has or ["or give its C++, as --kernels FILE.cc"]]
        raise AiefoldError(f"{count} no model; {advice}", notes=tuple(lacking))
    if objects and chosen and not compiled:
        warn(f"the design calls no function of {' or '.join(map(str, objects))}, so models stand in for every kernel")
    models = {name: each for name, each in chosen.items() if isinstance(each, Model)}
    stock = {name: model.function for name, model in models.items() if name not in own and name not in compiled}
    for name, kernel in chosen.items():
        if isinstance(kernel, MatmulKernel):
            try:
                models[name] = matmul_model(kernel, build or shown_build(machine, name, kernel, stock))
            except SignatureError as misfit:
                raise AiefoldError(f"with --matmul {build}, @{name} {misfit}") from None
    return {name: models[name] for name in chosen}


def _choose(
    signature: Signature, device: Device, own: Mapping[str, Callable[..., object]]
) -> Model | MatmulKernel | str:
    """The model, or why there is none."""
    if signature.name not in own:
        try:
            return stock_model(signature, device) or "is not a stock kernel"
        except SignatureError as misfit:
            return f"is not the stock kernel of that name, which {misfit}"
    function = own[signature.name]
    try:
        inspect.signature(function).bind(*signature.arguments)
    except TypeError as error:
        return f"is called with {len(signature.arguments)} arguments, which your model cannot take ({error})"
    except ValueError:
        # Some built-in functions do not tell their parameters.
        pass
    return Model(function, "yours")


def _stub(signature: Signature) -> str:
    name = signature.name
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    is_plain = is_plain and not name.startswith("_") and name != _TABLE
    parameters = [f"arg{index}" for index in range(len(signature.arguments))]
    lines = [f"def {name if is_plain else '_model'}({', '.join(parameters)}):"]
    lines += [f"    # {parameter}: {value}" for parameter, value in zip(parameters, signature.arguments, strict=True)]
    if signature.results:
        lines.append(f"    # Return {', '.join(map(str, signature.results))}.")
    elif any(value.kind == "memref" for value in signature.arguments):
        lines.append("    # Write results in place: array[...] = values")
    lines.append("    raise NotImplementedError")
    if not is_plain:
        lines.append(f"{_TABLE}[{name!r}] = _model  # No public function can have this name.")
    return "\n".join(lines)


def load_kernels(path: Path) -> dict[str, Callable[..., object]]:
    """Runs a Python file, and gives its public callables and the entries of its KERNELS, which starts empty."""
    file = str(path)
    names = run_python_file(path, "aiefold_user_kernels", **{_TABLE: {}})
    table = names.get(_TABLE, {})
    if not isinstance(table, Mapping) or not all(isinstance(name, str) and callable(table[name]) for name in table):
        raise AiefoldError(f"{_TABLE} must be a dictionary from kernel names to functions", Position(file))
    # The imported factory is no model of a kernel that happens to be called matmul.
    public = {name: value for name, value in names.items() if not name.startswith("_") and value is not matmul}
    models = {name: value for name, value in public.items() if callable(value)} | dict(table)
    if not models:
        raise AiefoldError(f"this file defines no kernel: no public function, and nothing in {_TABLE}", Position(file))
    return models

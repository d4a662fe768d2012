"""Which compiled function each call of a design runs, and whether the two agree on its signature."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from aiefold.errors import AiefoldError, Position, warn
from aiefold.model.core_code import Op, Signature, ValueType, every_op
from aiefold.model.machine import Machine
from aiefold.model.op_kinds import Kind
from aiefold.runtime.cpp.kernels import CompiledKernel, CompiledObject
from aiefold.runtime.cpp.on_core import LinkedKernel, SharedByKernels
from aiefold.runtime.cpp.signatures import CppType, Function
from aiefold.wording import counted

_NAME_THEM = "give each object's name, as in --kernels OBJECT.o=FILE.cc, or as object_name in Python"
_IRON_HASH = re.compile(r"^[0-9a-f]{8}_")
#: Other types that have 64 bits here, such as `long` and `size_t`, have 32 on a core.
_WIDE = re.compile(r"int64|long long")


def link(machine: Machine, objects: Sequence[CompiledObject]) -> dict[str, LinkedKernel]:
    """The kernels that these objects define."""
    if not objects:
        return {}
    for each in objects:
        if each.is_aie2p != machine.device.is_aie2p:
            raise AiefoldError(f'{each} was compiled for another device; give it device="{machine.device.name}"')
    ops = (op for core in machine.cores for op in every_op(core.code.ops) if op.kind is Kind.CALL)
    calls = {(op.facts["callee"], op.facts["objects"]): op for op in ops}
    chosen: dict[str, dict[tuple[str, ...], CompiledKernel]] = defaultdict(dict)
    whole = {each: _with_what_it_uses(each, objects) for each in objects}
    guessed: dict[tuple[CompiledObject, Function], set[tuple[str, ...]]] = defaultdict(set)
    for (name, files), op in calls.items():
        if found := _definition(op, objects, position := machine.locate(op.origin)):
            owner, function = found
            _check_signature(machine.kernels[name], function, position)
            chosen[name][files] = CompiledKernel(whole[owner], function)
            if name not in owner.functions and not _is_linked(owner, files):
                guessed[found].add(files)
            if len(guessed[found]) > 1:
                builds = " and ".join(sorted(each for some in guessed[found] for each in some))
                raise AiefoldError(
                    f"the design has {function.name} in several builds, {builds}; {_NAME_THEM}", position
                )
    for name, files in calls:
        if name in chosen and files not in chosen[name]:
            raise AiefoldError(f"no C++ is given for @{name} in {', '.join(files)}; {_NAME_THEM}")
    shared = SharedByKernels()
    return {name: LinkedKernel(kernels, shared) for name, kernels in chosen.items()}


def _is_linked(compiled: CompiledObject, files: Sequence[str]) -> bool:
    return Path(compiled.name or compiled.units[0].source).stem in (Path(each).stem for each in files)


def _definition(op: Op, objects: Sequence[CompiledObject], at: Position) -> tuple[CompiledObject, Function] | None:
    """From the object that the design links, or else from the only one that has it."""
    name, files = op.facts["callee"], op.facts["objects"]
    for some in ([each for each in objects if _is_linked(each, files)], objects):
        for symbol in (name, _IRON_HASH.sub("", name)):
            having = {each.build.library: each for each in some if symbol in each.functions}
            if len(having) > 1:
                names = " and ".join(map(str, having.values()))
                raise AiefoldError(f"@{name} is defined in {names}; {_NAME_THEM}", at)
            for each in having.values():
                return each, each.functions[symbol]
    return None


def _with_what_it_uses(compiled: CompiledObject, others: Sequence[CompiledObject]) -> CompiledObject:
    """Linked with the objects that define what it does not, such as a table."""
    for other in others:
        if set(compiled.build.undefined) & set(other.build.defined):
            joined = CompiledObject([*compiled.units, *other.units], compiled.is_aie2p, compiled.name, {})
            return _with_what_it_uses(joined, others)
    return compiled


def _check_signature(declared: Signature, function: Function, position: Position) -> None:
    given, taken = declared.arguments, function.parameters
    start = f"the design declares @{declared.name} with"
    end = f"but the C++ is {function}"
    if len(given) < len(taken):
        raise AiefoldError(f"{start} {counted(len(given), 'argument')}, {end}", position)
    for index, (argument, parameter) in enumerate(zip(given, taken, strict=False)):
        if not _fits(argument, parameter):
            raise AiefoldError(f"{start} {argument} as argument {index}, {end}", position)
        if parameter.is_pointer and _is_reinterpreted(argument, parameter):
            warn(f"{start} {argument} as argument {index}, {end}, which takes its bytes as they are", position)
    if len(declared.results) > 1 or not all(_fits(each, function.result) for each in declared.results):
        raise AiefoldError(f"{start} the result {', '.join(map(str, declared.results))}, {end}", position)
    if len(given) > len(taken):
        warn(f"{start} {counted(len(given), 'argument')}, {end}, which never sees the rest", position)


def _fits(value: ValueType, type_: CppType) -> bool:
    if value.kind != "scalar" or type_.is_pointer:
        return value.kind == "memref" and type_.is_pointer
    if type_.is_float or not value.is_integer:
        return value.dtype == type_.dtype
    return bool(type_.dtype) and not (value.element_bits < 64 and _WIDE.search(type_.spelling))


def _is_reinterpreted(memref: ValueType, pointer: CppType) -> bool:
    """Bytes are how designs and kernels say "any type"."""
    names = {each.lstrip("u") for each in (memref.dtype, pointer.dtype)}
    return len(names) > 1 and not names & {"", "int8", "bool"} and not memref.dtype.startswith("V")

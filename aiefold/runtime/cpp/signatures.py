"""The parameters and results of compiled functions, from their debugging information."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

#: The dump ends at this depth, which leaves room for the parameters of a function in three namespaces.
DEPTH = 6
_ENTRY = re.compile(r" *<(\d+)><([0-9a-f]+)>: Abbrev Number: \d+ \(DW_TAG_(\w+)\)")
_ATTRIBUTE = re.compile(r" *<[0-9a-f]+> +DW_AT_(\w+) *: (?:\(.*?\): )?(.*)")
_POINTERS = ("pointer_type", "reference_type", "rvalue_reference_type")
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "array_type")


class CppType(NamedTuple):
    spelling: str
    #: numpy's name for it, or for what it points to. Empty for void and for a class.
    dtype: str = ""
    is_pointer: bool = False

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


class Function(NamedTuple):
    #: Mangled, unless it is `extern "C"`.
    symbol: str
    name: str
    parameters: tuple[CppType, ...]
    result: CppType

    @classmethod
    def from_json(cls, row: Any) -> Self:
        return cls(row[0], row[1], tuple(CppType(*each) for each in row[2]), CppType(*row[3]))

    def __str__(self) -> str:
        return f"{self.result.spelling} {self.name}({', '.join(each.spelling for each in self.parameters)})"


@dataclass
class _DwarfEntry:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["_DwarfEntry"] = field(default_factory=list)


def read_functions(dump: str, symbols: Collection[str]) -> list[Function]:
    """Those of these symbols that readelf's dump describes."""
    entries, exported, found = _entries(dump), set(symbols), {}
    for entry in entries.values():
        name = entry.attributes.get("name", "")
        symbol = entry.attributes.get("linkage_name", name)
        if (
            entry.tag == "subprogram"
            and symbol in exported
            and not (symbol in found and "declaration" in entry.attributes)
        ):
            parameters = tuple(_type_of(each, entries) for each in entry.children if each.tag == "formal_parameter")
            found[symbol] = Function(symbol, name, parameters, _type_of(entry, entries))
    return list(found.values())


def _entries(dump: str) -> dict[str, _DwarfEntry]:
    entries: dict[str, _DwarfEntry] = {}
    path = [_DwarfEntry("")]
    for line in dump.splitlines():
        if match := _ATTRIBUTE.match(line):
            path[-1].attributes[match[1]] = match[2].strip()
        elif match := _ENTRY.match(line):
            depth = int(match[1])
            path[depth + 1 :] = [
                entry := _DwarfEntry(match[3] if depth < DEPTH - 1 or match[3] != "subprogram" else "")
            ]
            path[-2].children.append(entry)
            entries[f"<0x{match[2]}>"] = entry
    return entries


def _type_of(user: _DwarfEntry, entries: dict[str, _DwarfEntry]) -> CppType:
    if "type" not in user.attributes:
        return CppType("void")
    entry = entries.get(user.attributes["type"], _DwarfEntry("nested too deep to be in the dump"))
    name, inner = entry.attributes.get("name", ""), _type_of(entry, entries)
    if entry.tag in _POINTERS:
        return CppType(f"{inner.spelling} *", "" if inner.is_pointer else inner.dtype, is_pointer=True)
    if entry.tag in _ALIASES or entry.tag == "enumeration_type":
        return inner._replace(spelling=name or inner.spelling)
    if entry.tag != "base_type":
        return CppType(name or "a class", "bfloat16" * (name == "bfloat16"))
    encoding, bits = entry.attributes["encoding"], 8 * int(entry.attributes["byte_size"], 0)
    kind = "float" if "float" in encoding else "uint" if "unsigned" in encoding else "int"
    return CppType(name, "bool" if "boolean" in encoding else f"{kind}{bits}" * (bits <= 64))

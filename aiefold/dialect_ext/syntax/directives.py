"""Elements for the few spellings that tie several operands and attributes together."""

import re
from functools import lru_cache

from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.syntax.elements import (
    COMMA,
    NO_MATCH,
    OPERAND,
    RESULTS,
    Element,
    MisfitError,
    OpText,
    Types,
)
from aiefold.dialect_ext.syntax.kinds import KINDS
from aiefold.dialect_ext.syntax.lexing import (
    INTEGER,
    NAME,
    VALUE,
    parse_integer,
    scan_group,
    scan_type,
    split_list,
)
from aiefold.dialect_ext.syntax.stand_ins import SUBVIEW_TYPE

#: MLIR's mark, in a list of constants, for an entry that an operand gives.
DYNAMIC = -(2**63)

_DYNAMIC_TEXT = str(DYNAMIC)
_MIXED_ENTRY = re.compile(rf"\s*+(?:({INTEGER})|({VALUE})(?:\s*+:\s*+(\w++))?)")
_CONSTANT_LIST = re.compile(rf"\s*+\[\s*+({INTEGER}(?:\s*+,\s*+{INTEGER})*+)\s*+\]")
_FROM_STREAM = re.compile(r"\s*+dimensionsFromStream\b")
_COUNT = re.compile(rf"\s*+({INTEGER})\s*+\)\s*+:")


def array_entries(full: str, type_: str = "i64") -> list[str]:
    """The numbers in `array<i64: 1, 2>`."""
    if full == f"array<{type_}>":
        return []
    if not full.startswith(f"array<{type_}: "):
        raise MisfitError
    return full[len(type_) + 8 : -1].split(", ")


def array_of(entries: list[str], type_: str = "i64") -> str:
    return f"array<{type_}: {', '.join(entries)}>" if entries else f"array<{type_}>"


class MixedScalar(Element):
    """A constant, held in the attribute `static_NAME`, or a value, held as the operand NAME."""

    description = "an integer or a value"
    variadic = True
    _type = "i32"

    def __init__(self, name: str) -> None:
        self._name = name
        self._static = f"static_{name}"
        self.attributes = (self._static,)
        self.operands = [(name, self._type)]

    def read(self, text: str, at: int, op: OpText) -> int:
        entry = _MIXED_ENTRY.match(text, at)
        if entry is None:
            return NO_MATCH
        if entry[1]:
            op.attributes[self._static] = f"{entry[1]} : {self._type}"
        else:
            self._add_operand(entry, op)
        return entry.end()

    def write(self, op: OpText) -> str:
        spellings = self._operand_spellings(op)
        if self._static in op.attributes:
            spellings.append(KINDS[self._type].show(op.attributes[self._static]) or "")
        if len(spellings) != 1 or not spellings[0]:
            raise MisfitError
        return spellings[0]

    def is_present(self, op: OpText) -> bool:
        return self._static in op.attributes or bool(op.values.get(self._name))

    def _add_operand(self, entry: re.Match[str], op: OpText) -> None:
        op.values.setdefault(self._name, []).append(entry[2])
        op.types.setdefault(self._name, []).append(entry[3] or self._type)

    def _operand_spellings(self, op: OpText) -> list[str]:
        pairs = zip(op.values.get(self._name, ()), op.types.get(self._name, ()), strict=True)
        return [value if type_ == self._type else f"{value} : {type_}" for value, type_ in pairs]


class MixedList(MixedScalar):
    """A list of constants and values: `[1, %n, 64]`."""

    description = "a list of integers and values, such as [1, %n]"
    _type = "i64"

    def read(self, text: str, at: int, op: OpText) -> int:
        if constants := _CONSTANT_LIST.match(text, at):
            op.attributes[self._static] = f"array<i64: {constants[1]}>"
            return constants.end()
        group = scan_group(text, at, "[")
        if group is None or not group[0].endswith("]"):
            return NO_MATCH
        entries = []
        for item in group[0][1:-1].split(",") if group[0][1:-1].strip() else ():
            if not (entry := _MIXED_ENTRY.fullmatch(item.rstrip())):
                return NO_MATCH
            entries.append(entry[1] or _DYNAMIC_TEXT)
            if entry[2]:
                self._add_operand(entry, op)
        op.attributes[self._static] = array_of(entries)
        return group.end()

    def write(self, op: OpText) -> str:
        entries = array_entries(op.attributes.get(self._static, ""))
        if op.values.get(self._name) or _DYNAMIC_TEXT in entries:
            operands = self._operand_spellings(op)
            if len(operands) != entries.count(_DYNAMIC_TEXT):
                raise MisfitError
            entries = [operands.pop(0) if entry == _DYNAMIC_TEXT else entry for entry in entries]
        return f"[{', '.join(entries)}]"


class SizeStridePairs(Element):
    """`[<size = 2, stride = 8>, ...]`, held as the two lists that later releases use."""

    description = KINDS["dims"].description
    attributes = ("static_sizes", "static_strides")

    def read(self, text: str, at: int, op: OpText) -> int:
        scanned = KINDS["dims"].read(text, at)
        if scanned is None:
            return NO_MATCH
        op.attributes.update(lists_of_pairs(scanned[0]))
        return scanned[1]

    def write(self, op: OpText) -> str:
        return pairs_of_lists(op.attributes)


@lru_cache(maxsize=4096)
def lists_of_pairs(dims_attribute: str) -> dict[str, str]:
    pairs = structs.parse_dims_attribute(dims_attribute)
    if pairs is None:
        raise MisfitError
    return {
        "static_sizes": array_of([str(size) for size, _ in pairs]),
        "static_strides": array_of([str(stride) for _, stride in pairs]),
    }


def pairs_of_lists(attributes: dict[str, str]) -> str:
    sizes, strides = (array_entries(attributes.get(name, "")) for name in SizeStridePairs.attributes)
    if len(sizes) != len(strides) or any(entry.startswith("-") for entry in sizes + strides):
        raise MisfitError
    return structs.format_pairs(zip(sizes, strides, strict=True))


class Consumers(Element):
    """An ObjectFifo's consumer tiles, each with its own optional dimensions."""

    description = "consumer tiles, each as %tile or %tile dimensionsFromStream [<size = N, stride = N>, ...]"
    attributes = ("dimensionsFromStreamPerConsumer",)
    operands = (("consumerTiles", "index"),)
    variadic = True

    def read(self, text: str, at: int, op: OpText) -> int:
        tiles, lists = [], []
        while tile := OPERAND.match(text, at):
            at, dims = tile.end(), None
            if keyword := _FROM_STREAM.match(text, at):
                if not (scanned := KINDS["dims"].read(text, keyword.end())):
                    break
                dims, at = structs.parse_dims_attribute(scanned[0]), scanned[1]
                if dims is None:
                    break
            tiles.append(tile[1])
            lists.append(dims or ())
            if not (comma := COMMA.match(text, at)):
                op.values["consumerTiles"] = tiles
                op.attributes[self.attributes[0]] = structs.dims_per_consumer_attribute(lists)
                return at
            at = comma.end()
        return NO_MATCH

    def write(self, op: OpText) -> str:
        tiles = op.values.get("consumerTiles", [])
        lists = structs.parse_dims_per_consumer_attribute(op.attributes.get(self.attributes[0], ""))
        if lists is None or not tiles or any(lists[len(tiles) :]):
            raise MisfitError
        # mlir-aie's own builders may give fewer lists than there are consumers.
        lists += [()] * (len(tiles) - len(lists))
        return ", ".join(
            f"{tile} dimensionsFromStream {structs.format_pairs(dims)}" if dims else tile
            for tile, dims in zip(tiles, lists, strict=False)
        )


class InitialValue(Element):
    """A buffer's `dense<...>`, whose type is not written because it follows from the buffer's."""

    description = "an initial value such as dense<[1, 2]>"
    attributes = ("initial_value",)

    def read(self, text: str, at: int, op: OpText) -> int:
        scanned = scan_type(text, at)
        if scanned is None:
            return NO_MATCH
        op.attributes["initial_value"] = f"{scanned[0]} : {op.types[RESULTS][0]}"
        return scanned[1]

    def write(self, op: OpText) -> str:
        scanned = scan_type(op.attributes["initial_value"], 0)
        if scanned is None:
            raise MisfitError
        return scanned[0]


class ImpliedTypes(Types):
    """Nothing is written for an operand's type, since it is that of another."""

    def __init__(self, model: str, name: str) -> None:
        super().__init__(name)
        self._model = model

    def _implied(self, op: OpText) -> list[str]:
        return op.types[self._model][:1] * len(op.values.get(self.name, ()))

    def read(self, text: str, at: int, op: OpText) -> int:
        op.types[self.name] = self._implied(op)
        return at

    def write(self, op: OpText) -> str:
        if list(op.types.get(self.name, ())) != self._implied(op):
            raise MisfitError
        return ""


class AcquiredSubview(Types):
    description = "!aie.objectfifosubview<memref<...>>"

    def __init__(self) -> None:
        super().__init__(RESULTS)

    def read(self, text: str, at: int, op: OpText) -> int:
        end = super().read(text, at, op)
        return end if end >= 0 and _is_subview(op) else NO_MATCH

    def write(self, op: OpText) -> str:
        if not _is_subview(op):
            raise MisfitError
        return super().write(op)


def _is_subview(op: OpText) -> bool:
    types = op.types[RESULTS]
    return len(types) == 1 and types[0].startswith(SUBVIEW_TYPE.rstrip())


class AcquiredObjects(Types):
    """`2) : memref<4xi32>, memref<4xi32>`: a count, and as many result types."""

    description = "a count, then ') :' and one memref type for each object"

    def __init__(self) -> None:
        super().__init__(RESULTS)

    def read(self, text: str, at: int, op: OpText) -> int:
        count = _COUNT.match(text, at)
        end = super().read(text, count.end(), op) if count else NO_MATCH
        if not count or end < 0 or len(op.types[RESULTS]) != parse_integer(count[1]):
            return NO_MATCH
        return NO_MATCH if _is_subview(op) else end

    def write(self, op: OpText) -> str:
        if _is_subview(op):
            raise MisfitError
        return f"{len(op.types[RESULTS])}) : {super().write(op)}"


class Arguments(Element):
    """The arguments of the region that follows, as in a function's signature."""

    description = "arguments such as (%a: memref<8xi32>, %n: i32)"
    _ARGUMENT = re.compile(rf"%{NAME}\s*+:")

    def read(self, text: str, at: int, op: OpText) -> int:
        group = scan_group(text, at, "(")
        if group is None:
            return NO_MATCH
        op.arguments = []
        for item in split_list(group[0]):
            name = self._ARGUMENT.match(item)
            if not name or not (type_ := scan_type(item, name.end())):
                return NO_MATCH
            # mlir-aie reads an argument's attributes and drops them.
            ignored = scan_group(item, type_[1], "{")
            op.arguments.append(item[: type_[1]] + item[ignored.end() if ignored else type_[1] :])
        return group.end()

    def write(self, op: OpText) -> str:
        return f"({', '.join(op.arguments)})"


class Vias(Element):
    """The switchboxes that a flow must pass: `%tile : DMA : 1 -> South : 1, ...`."""

    description = "hops such as %tile : DMA : 1 -> South : 1"
    attributes = ("via_ingress_bundles", "via_ingress_channels", "via_egress_bundles", "via_egress_channels")
    operands = (("vias", "index"),)
    variadic = True
    _HOP = rf'\s*({VALUE})\s*:\s*([\w"]+)\s*:\s*({INTEGER})\s*->\s*([\w"]+)\s*:\s*({INTEGER})(\s*,)?'

    def read(self, text: str, at: int, op: OpText) -> int:
        hops = []
        while hop := re.compile(self._HOP).match(text, at):
            ingress, egress = KINDS["bundle"].read(hop[2], 0), KINDS["bundle"].read(hop[4], 0)
            if not ingress or not egress:
                break
            hops.append((hop[1], ingress[0].split()[0], hop[3], egress[0].split()[0], hop[5]))
            at = hop.end()
            if not hop[6]:
                op.values["vias"], *columns = map(list, zip(*hops, strict=True))
                op.attributes.update(zip(self.attributes, (array_of(c, "i32") for c in columns), strict=True))
                return at
        return NO_MATCH

    def write(self, op: OpText) -> str:
        tiles = op.values.get("vias", [])
        columns = [array_entries(op.attributes.get(name, ""), "i32") for name in self.attributes]
        for index in (0, 2):
            columns[index] = [KINDS["bundle"].show(f"{number} : i32") or "" for number in columns[index]]
        if not tiles or any(len(column) != len(tiles) or "" in column for column in columns):
            raise MisfitError
        return ", ".join("{} : {} : {} -> {} : {}".format(*hop) for hop in zip(tiles, *columns, strict=True))

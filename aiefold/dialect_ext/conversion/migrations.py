"""The changes to an op that go beyond its spelling, from one release to another."""

from collections.abc import Iterable

from mlir import ir

from aiefold.dialect_ext.syntax.elements import OpText
from aiefold.dialect_ext.syntax.kinds import KINDS
from aiefold.dialect_ext.syntax.op_syntax import OpSyntax
from aiefold.dialect_ext.syntax.releases import ALL, since
from aiefold.dialect_ext.syntax.stand_ins import DEVICE, SUBVIEW_TYPE
from aiefold.dialect_ext.value_names import location_naming, result_names
from aiefold.dialect_ext.views.device import children, enum_case
from aiefold.dialect_ext.views.dma_bd import i32, with_constants_inline
from aiefold.dialect_ext.views.values import buffer_of, constant, defining_op, integer, symbol_name

ACCESS = "aie.objectfifo.subview.access"

_UNSIGNED_IN_1_3 = ("aiex.npu.write32", "aiex.npu.maskwrite32")
_NEWER_DEVICES = {"xcve3858": since("1.4.4"), **dict.fromkeys(("npu3", "npu3_1col", "npu3_2col"), since("1.4.5"))}


class CannotSayError(Exception):
    """The target release has no way to say an op. The message gives the reason."""


def migrate(op: ir.Operation, old: OpSyntax, text: OpText, new: OpSyntax, target: str) -> ir.Operation:
    """The op as a row of the target release holds it."""
    match op.name:
        case "aie.dma_bd":
            return _positional_descriptor(op) if target == "1.3" else op
        case "aie.objectfifo.acquire":
            return _acquire_objects(op) if "size" in op.attributes else _acquire_subview(op)
        case "aie.trace.host_config":
            return _trace_buffer(op, target)
        case "aie.shim_dma_allocation":
            return _allocation_on_tile(op)
        case "aie.objectfifo.link":
            return _link_with_offsets(op)
        case "aie.objectfifo.pool":
            raise CannotSayError("its segments are ops there")
        case "aiex.npu.dma_memcpy_nd":
            # The coordinates were never used: the symbol says which tile it is.
            del op.attributes["x"], op.attributes["y"]
            return op
        case _:
            return _exchange_constants(op, old, text, new)


def migrate_device(op: ir.Operation, target: str) -> None:
    entries = {entry.name: entry.attr for entry in ir.DictAttr(op.attributes[DEVICE])}
    name = enum_case("device", entries.get("device"))
    if target not in _NEWER_DEVICES.get(name or "", ALL):
        raise CannotSayError(f"it has no device {name}")
    if name == "npu1_4col":
        op.attributes[DEVICE] = ir.DictAttr.get(entries | {"device": _enum("device", "npu1")})


def rename_control_ports(op: ir.Operation) -> None:
    for name, value in op.attributes.items():
        if name.endswith("bundle") and enum_case("bundle", value) == "Ctrl":
            op.attributes[name] = _enum("bundle", "TileControl")


def require_constants(memcpy: ir.Operation) -> None:
    if any(constant(value) is None for value in list(memcpy.operands)[1:]):
        raise CannotSayError("an offset, size or stride is only known at run time")


def _enum(kind: str, case: str) -> ir.Attribute:
    scanned = KINDS[kind].read(case, 0)
    assert scanned is not None
    return ir.Attribute.parse(scanned[0])


def _exchange_constants(op: ir.Operation, old: OpSyntax, text: OpText, new: OpSyntax) -> ir.Operation:
    """What one row has as an integer attribute and the other as an operand, such as a lock's value."""
    if old.operands == new.operands:
        return op
    attributes = dict(op.attributes.items())
    groups = {name: [op.operands[int(index)] for index in indices] for name, indices in text.values.items()}
    if op.name == "aie.use_lock" and "value" not in groups:
        attributes.setdefault("value", i32(1))
    operands = []
    for spec in new.operands:
        if spec.name in old.attributes and spec.name in attributes:
            if (value := integer(attributes.pop(spec.name))) is None:
                raise CannotSayError(f"'{spec.name}' is not an integer")
            number = i32((value + 2**31) % 2**32 - 2**31)
            place, before = location_naming(op, []), ir.InsertionPoint(op)
            made = ir.Operation.create("arith.constant", [number.type], [], {"value": number}, loc=place, ip=before)
            operands.append(made.result)
        else:
            operands += groups.pop(spec.name, [])
    for name, (operand, *_) in groups.items():
        if name not in new.attributes:
            raise CannotSayError(f"it has no operand '{name}'")
        if (value := constant(operand)) is None:
            raise CannotSayError(f"'{name}' is only known at run time")
        if not -(2**31) <= value < 2**31:
            raise CannotSayError(f"'{name}' is {value}, which needs more than 32 bits")
        unsigned = ir.IntegerType.get_unsigned(32)
        attributes[name] = ir.IntegerAttr.get(unsigned, value % 2**32) if op.name in _UNSIGNED_IN_1_3 else i32(value)
    made = ir.Operation.create(op.name, [], operands, attributes, ip=ir.InsertionPoint(op)).operation
    _erase_with_constants(op)
    return made


def _erase_with_constants(op: ir.Operation) -> None:
    sources = {source for value in op.operands if (source := defining_op(value)) and source.name == "arith.constant"}
    op.erase()
    for source in sources:
        if next(iter(source.result.uses), None) is None:
            source.erase()


def _positional_descriptor(op: ir.Operation) -> ir.Operation:
    if inlined := with_constants_inline(op, ir.InsertionPoint(op)):
        _erase_with_constants(op)
        op = inlined
    if len(op.operands) > 1:
        raise CannotSayError("an offset, length, size, stride or id is only known at run time")
    if "static_len" not in op.attributes and ("static_sizes" in op.attributes or "pad_dimensions" in op.attributes):
        # The dimensions follow the length, so that must be stated. Its default is the whole buffer.
        buffer = buffer_of(op.operands[0].type)
        if buffer is None or buffer.elements is None or buffer.elements >= 2**31:
            raise CannotSayError("it has dimensions but no length")
        op.attributes["static_len"] = i32(buffer.elements)
    return op


def _acquire_objects(acquire: ir.Operation) -> ir.Operation:
    count = integer(acquire.attributes["size"]) or 0
    accesses = [use.owner.operation for use in acquire.result.uses][::-1]
    indices = [integer(access.attributes.get("index")) for access in accesses]
    if any(access.name != ACCESS for access in accesses):
        raise CannotSayError("its subview is used by something other than an access")
    if not 0 < count <= 1024 or any(index is None or not 0 <= index < count for index in indices):
        raise CannotSayError(f"an access lies outside the {count} objects that it acquires")
    name_of = {index: result_names(access) for index, access in zip(indices, accesses, strict=True)}
    names = [name for index in range(count) for name in name_of.get(index, [])]
    if len(set(names)) != count or any(access.block != acquire.block for access in accesses):
        names = result_names(acquire)
    made = _like(acquire, [ir.TupleType(acquire.result.type).get_type(1)] * count, names, size=None)
    for index, access in zip(indices, accesses, strict=True):
        access.result.replace_all_uses_with(made.results[index or 0])
        access.erase()
    acquire.erase()
    return made


def _acquire_subview(acquire: ir.Operation) -> ir.Operation:
    objects, names = list(acquire.results), result_names(acquire)
    if len({str(value.type) for value in objects}) != 1:
        raise CannotSayError("its objects differ in type")
    named_each = len(names) == len(objects)
    subview = ir.Type.parse(f"{SUBVIEW_TYPE}{objects[0].type}>")
    made = _like(acquire, [subview], [] if named_each else names, size=i32(len(objects)))
    for index, value in enumerate(objects):
        place = location_naming(acquire, names[index : index + 1] if named_each else [])
        before = ir.InsertionPoint(acquire)
        access = ir.Operation.create(ACCESS, [value.type], [made.result], {"index": i32(index)}, loc=place, ip=before)
        value.replace_all_uses_with(access.result)
    acquire.erase()
    return made


def _like(op: ir.Operation, results: Iterable[ir.Type], names: list[str], size: ir.Attribute | None) -> ir.Operation:
    attributes = {name: value for name, value in op.attributes.items() if name != "size"}
    if size is not None:
        attributes["size"] = size
    place, before = location_naming(op, names), ir.InsertionPoint(op)
    return ir.Operation.create(op.name, list(results), [], attributes, loc=place, ip=before).operation


def _trace_buffer(op: ir.Operation, target: str) -> ir.Operation:
    """1.3 says which argument takes the trace, -1 for the end of the last. Later it is that, or a new last one."""
    attributes = op.attributes
    new_argument = len(op.block.arguments)
    if target == "1.3":
        reuses = str(attributes.get("reuse_output_buffer")) == "true"
        attributes["arg_idx"] = i32(-1 if reuses else new_argument)
        gone = "reuse_output_buffer"
    else:
        index = integer(attributes["arg_idx"]) if "arg_idx" in attributes else 4
        if index not in (-1, new_argument):
            raise CannotSayError(
                f"the trace goes to argument {index}, and would go to argument {new_argument}; "
                f"set arg_idx = {new_argument}, and change the host code to match"
            )
        attributes["reuse_output_buffer"] = ir.BoolAttr.get(index == -1)
        gone = "arg_idx"
    if gone in attributes:
        del attributes[gone]
    return op


def _allocation_on_tile(op: ir.Operation) -> ir.Operation:
    """In 2025 an allocation gave a column, and referred to a `memref.global`. Now it is the symbol itself."""
    attributes = dict(op.attributes.items())
    name, column = symbol_name(attributes["sym_name"]) or "", integer(attributes.pop("col")) or 0
    siblings = list(children(op.parent))
    place = (column, 0)
    shims = [
        each
        for each in siblings
        if each.name == "aie.tile" and tuple(integer(each.attributes.get(key)) for key in ("col", "row")) == place
    ]
    for each in siblings:
        if each.name == "memref.global" and symbol_name(each.attributes["sym_name"]) == name:
            each.erase()
    before = ir.InsertionPoint(op)
    coordinates = {"col": i32(column), "row": i32(0)}
    shim = shims[0] if shims else ir.Operation.create("aie.tile", [ir.IndexType.get()], [], coordinates, ip=before)
    attributes["sym_name"] = ir.StringAttr.get(name)
    made = ir.Operation.create(op.name, [], [shim.result], attributes, ip=before).operation
    op.erase()
    return made


def _link_with_offsets(op: ir.Operation) -> ir.Operation:
    if any(len(ir.ArrayAttr(op.attributes[side])) > 1 for side in ("fifoIns", "fifoOuts")):
        raise CannotSayError("a join or a distribute needs the offsets of its segments")
    op.attributes["src_offsets"] = op.attributes["dst_offsets"] = ir.ArrayAttr.get([])
    return op

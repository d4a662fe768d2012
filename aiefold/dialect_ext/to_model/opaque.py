"""Reads an op of a sequence that has no words yet as a term, which is equal in every copy of the design."""

from collections.abc import Hashable

from mlir import ir

from aiefold.dialect_ext.to_model.evaluator import PURE, Evaluator, View
from aiefold.dialect_ext.views.values import defining_op, integer, symbol_name
from aiefold.model.sequence import Opaque

#: These write a buffer, a lock or a parameter, or test a scalar on the host.
_UNDERSTOOD = (
    *("aiex.npu.rtp_write", "aiex.set_lock", "aiex.sync_scratchpad_parameters_from_host"),
    *("aiex.npu.require", "cf.assert", "aiex.npu.assert_bd_"),
)
_WRITES = ("aiex.npu.write32", "aiex.npu.maskwrite32")
_MOST_OPS_IN_A_TERM = 256


def read_opaque(evaluator: Evaluator, op: ir.Operation, why_unread: str | None) -> Opaque:
    """With no reason, the op is one that no stream holds."""
    name, attributes = op.name, dict(op.attributes.items())
    terms = [_Terms(evaluator).of(value) for value in op.operands]
    if why_unread and not name.startswith(_UNDERSTOOD) and not (name in _WRITES and "buffer" in attributes):
        inner = op.get_asm(print_generic_op_form=True, use_local_scope=True) if len(op.regions) else None
        return Opaque(op.location, name, (_texts(attributes), *terms, inner), why_unread, is_understood=False)
    if name not in ("aiex.npu.rtp_write", "aiex.set_lock"):
        return Opaque(op.location, (name, symbol_name(attributes.get("buffer"))), (_texts(attributes), *terms), name)
    # The value is an attribute up to 1.3, and since then an operand.
    value = integer(attributes.pop("value")) if "value" in attributes else terms.pop()
    value = value % 2**32 if isinstance(value, int) else value
    index = integer(attributes.pop("index", None))
    place = f"{attributes['buffer']}[{index}]" if "buffer" in attributes else terms[0]
    text = f"a write of {value if isinstance(value, int) else 'a run-time value'} to {place}"
    return Opaque(op.location, (name, index, _texts(attributes), *terms), value, text)


def _texts(attributes: dict[str, ir.Attribute]) -> Hashable:
    return tuple((name, str(value)) for name, value in attributes.items())


class _Terms:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._ops_left = _MOST_OPS_IN_A_TERM

    def of(self, value: ir.Value) -> Hashable:
        """What cannot be said equals nothing else."""
        known, op = self._evaluator.get(value), defining_op(value)
        if isinstance(known, int | View):
            return known
        if op is None:
            is_argument = value.owner.owner.operation.name == "aie.runtime_sequence"
            return ("argument", value.arg_number, str(value.type)) if is_argument else object()
        if op.parent == self._evaluator.device.op and op.name not in PURE:
            return self._evaluator.name_of(op)
        self._ops_left -= 1
        if op.name not in PURE or self._ops_left < 0:
            return object()
        return op.name, str(value.type), _texts(dict(op.attributes.items())), *map(self.of, op.operands)

"""The kind of each op that a core may run, by its name."""

from aiefold.model.op_kinds import FloatOp, IntegerOp, Kind, MathOp, MemoryOp, OpKind, VectorOp

_DIALECTS: dict[str, list[OpKind]] = {"arith": [*IntegerOp, *FloatOp], "math": [*MathOp], "vector": [*VectorOp]}
KINDS: dict[str, OpKind] = {
    **{f"{dialect}.{each.name.lower()}": each for dialect, operators in _DIALECTS.items() for each in operators},
    "aie.buffer": Kind.BUFFER,
    "aie.core_alloca": Kind.ALLOC,
    "aie.end": Kind.YIELD,
    "aie.get_buffer": Kind.BUFFER,
    "aie.get_cascade": Kind.GET_CASCADE,
    "aie.get_lock": Kind.LOCK,
    "aie.get_stream": Kind.GET_STREAM,
    "aie.lock": Kind.LOCK,
    "aie.objectfifo.acquire": Kind.FIFO_ACQUIRE,
    "aie.objectfifo.release": Kind.FIFO_RELEASE,
    "aie.objectfifo.subview.access": Kind.FIFO_OBJECT,
    "aie.put_cascade": Kind.PUT_CASCADE,
    "aie.put_stream": Kind.PUT_STREAM,
    "aie.use_lock": Kind.USE_LOCK,
    "arith.constant": Kind.CONSTANT,
    "arith.select": Kind.SELECT,
    "cf.br": Kind.BRANCH,
    "cf.cond_br": Kind.CONDITIONAL_BRANCH,
    "cf.switch": Kind.CONDITIONAL_BRANCH,
    "func.call": Kind.CALL,
    "func.return": Kind.YIELD,
    "memref.alloc": Kind.ALLOC,
    "memref.alloca": Kind.ALLOC,
    "memref.alloca_scope": Kind.REGION,
    "memref.alloca_scope.return": Kind.YIELD,
    "memref.assume_alignment": MemoryOp.CAST,
    "memref.cast": MemoryOp.CAST,
    "memref.collapse_shape": MemoryOp.RESHAPE,
    "memref.copy": MemoryOp.COPY,
    "memref.dealloc": MemoryOp.DEALLOC,
    "memref.dim": MemoryOp.DIM,
    "memref.expand_shape": MemoryOp.RESHAPE,
    "memref.get_global": Kind.BUFFER,
    "memref.load": MemoryOp.LOAD,
    "memref.memory_space_cast": MemoryOp.CAST,
    "memref.reinterpret_cast": MemoryOp.REINTERPRET,
    "memref.store": MemoryOp.STORE,
    "memref.subview": MemoryOp.SUBVIEW,
    "memref.view": MemoryOp.BYTE_VIEW,
    "scf.condition": Kind.CONDITION,
    "scf.execute_region": Kind.REGION,
    "scf.for": Kind.FOR,
    "scf.if": Kind.IF,
    "scf.index_switch": Kind.SWITCH,
    "scf.while": Kind.WHILE,
    "scf.yield": Kind.YIELD,
    "vector.bitcast": FloatOp.BITCAST,
    "vector.fma": MathOp.FMA,
    "vector.load": MemoryOp.VECTOR_LOAD,
    "vector.store": MemoryOp.VECTOR_STORE,
    "vector.transfer_read": MemoryOp.VECTOR_LOAD,
    "vector.transfer_write": MemoryOp.VECTOR_STORE,
}
INTEGER_OPS = {name: kind for name, kind in KINDS.items() if isinstance(kind, IntegerOp)}


def kind_of(name: str) -> OpKind:
    if name in KINDS:
        return KINDS[name]
    if name.startswith(("aie.", "aiex.", "cf.", "func.call")):
        return Kind.UNKNOWN_EFFECT
    return MemoryOp.OTHER if name.startswith("memref.") else Kind.OTHER

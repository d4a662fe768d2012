"""What an op of a core's program does. `dialect_ext` maps each op name to one of these."""

from enum import Enum, auto


class Kind(Enum):
    CONSTANT = auto()
    BUFFER = auto()
    LOCK = auto()
    #: Memory that only this core knows.
    ALLOC = auto()

    USE_LOCK = auto()
    FIFO_ACQUIRE = auto()
    FIFO_RELEASE = auto()
    #: Picks one of the objects that an acquire has returned.
    FIFO_OBJECT = auto()
    PUT_STREAM = auto()
    GET_STREAM = auto()
    PUT_CASCADE = auto()
    GET_CASCADE = auto()
    #: Of an external kernel. A call of a function with a body is a REGION.
    CALL = auto()

    FOR = auto()
    WHILE = auto()
    IF = auto()
    SWITCH = auto()
    REGION = auto()
    YIELD = auto()
    #: Ends the first region of a WHILE.
    CONDITION = auto()
    BRANCH = auto()
    CONDITIONAL_BRANCH = auto()

    SELECT = auto()
    #: Not modelled, and other parts of the design may see what it does.
    UNKNOWN_EFFECT = auto()
    #: Not modelled, but it can only compute, and use the memrefs among its operands.
    OTHER = auto()


#: A memref that one of these returns is a view of its first operand.
MemoryOp = Enum(
    "MemoryOp", "LOAD STORE VECTOR_LOAD VECTOR_STORE COPY DIM DEALLOC CAST RESHAPE BYTE_VIEW SUBVIEW REINTERPRET OTHER"
)
# The operators have the mnemonics of MLIR's arith, math and vector dialects.
IntegerOp = Enum(
    "IntegerOp",
    "ADDI SUBI MULI DIVSI DIVUI REMSI REMUI CEILDIVSI CEILDIVUI FLOORDIVSI ANDI ORI XORI SHLI SHRSI SHRUI "
    "MINSI MINUI MAXSI MAXUI CMPI INDEX_CAST INDEX_CASTUI EXTSI EXTUI TRUNCI",
)
FloatOp = Enum(
    "FloatOp",
    "ADDF SUBF MULF DIVF REMF NEGF MAXIMUMF MINIMUMF MAXNUMF MINNUMF CMPF "
    "EXTF TRUNCF SITOFP UITOFP FPTOSI FPTOUI BITCAST",
)
MathOp = Enum("MathOp", "ABSF ABSI FMA EXP EXP2 LOG LOG2 SQRT RSQRT POWF TANH SIN COS FLOOR CEIL")
VectorOp = Enum("VectorOp", "BROADCAST SHAPE_CAST EXTRACT INSERT REDUCTION")

OpKind = Kind | MemoryOp | IntegerOp | FloatOp | MathOp | VectorOp

#: The ops that hold regions, and how many of their first operands steer them. The rest go to the region.
STRUCTURED: dict[OpKind, int] = {Kind.FOR: 3, Kind.IF: 1, Kind.SWITCH: 1, Kind.WHILE: 0, Kind.REGION: 0}

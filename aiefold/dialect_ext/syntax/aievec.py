"""The ops of the aievec dialect, which aiecc makes of a core's vector ops. aiefold keeps them, and runs none."""

from aiefold.dialect_ext.syntax.op_syntax import OpSyntax

_TYPES = "$type(lhs), $type(rhs), $type(results)"
#: By format: the ops, and the attributes that any of them has.
_FORMATS = {
    " %source $attrs : $type(results)$as_result(source)": ("neg exp tanh inv bneg", ""),
    " %source $attrs : $type(source), $type(results)": (
        "broadcast broadcast_scalar cast ext legacyshuffle pack unpack ups",
        "idx index isResAcc mode shift",
    ),
    " %lhs, %rhs $attrs : $type(results)$as_result(lhs)$as_result(rhs)": ("add_elem sub_elem min max", ""),
    f" %lhs, %rhs $attrs : {_TYPES}": ("band bor bxor cmp ext_elem mul_conv mul_elem srs", "M N pred sign"),
    f" %lhs, %rhs, %acc $attrs : {_TYPES}$as_result(acc)": ("fma_conv mac_elem", "M N fmsub"),
    " %lhs, %rhs, %by $attrs : $type(lhs), $type(rhs), $type(by), $type(results)": ("sel shift", "isAcc"),
    " %lhs, %rhs, %acc $attrs : $type(lhs), $type(rhs) into $type(results)$as_result(acc)": ("matmul matmul_aie2p", ""),
    " %lhs[[, %rhs]] [$mode:shuffle] $attrs : $type(results)$as_result(lhs)$as_result(rhs)": ("shuffle", ""),
    " %first, %others* $attrs : $type(first), $type(results)$as_first(others)": ("concat", ""),
}

VECTOR_OPS = [
    OpSyntax(f"aievec.{name}", format_, attributes)
    for format_, (names, attributes) in _FORMATS.items()
    for name in names.split()
]

"""Prints a design as mlir-aie would, in the spelling of its input."""

from typing import NamedTuple

from mlir import ir

from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.syntax import to_aie
from aiefold.dialect_ext.value_names import split_joint_names


class PrintOptions(NamedTuple):
    generic: bool = False
    #: Generic form for the aie and aiex ops alone, for bindings that lack those dialects.
    generic_aie: bool = False
    debug_info: bool = False


def print_design(design: Design, options: PrintOptions | None = None, op: ir.Operation | None = None) -> str:
    """The whole design, or one op of it."""
    options = options or PrintOptions()
    printed = (op or design.module).get_asm(
        print_generic_op_form=options.generic,
        enable_debug_info=options.debug_info,
        use_name_loc_as_prefix=True,
        use_local_scope=op is not None,
    )
    translated = to_aie.translate(str(printed), design.spelling, generic_form=options.generic or options.generic_aie)
    return split_joint_names(translated)

"""What mlir-aie's op definitions ask beyond an op's syntax: the types of its attributes, and the op around it."""

import re
from collections.abc import Mapping
from functools import cache

from aiefold.dialect_ext.syntax.releases import until
from aiefold.dialect_ext.syntax.stand_ins import FIFO_TYPE
from aiefold.dialect_ext.syntax.table import attributes_of

_ZEROS = " ".join(f"d{axis}_zero_{side}" for side in ("before", "after") for axis in range(3))

#: By how a message describes it, the text of each kind of attribute.
_TEXT = {
    "an i32": r"-?\d+ : i32",
    "an i64": r"-?\d+ : i64",
    "an integer": r"-?\d+ : u?i\d+",
    "true or false": "true|false",
    "a string": '".*"',
    "a symbol": "@.*",
    "a list": r"\[.*\]",
    "an array<i32>": r"array<i32\b.*>",
    "an array<i64> of four entries": r"array<i64: -?\d+(, -?\d+){3}>",
    "an !aie.objectfifo type": re.escape(FIFO_TYPE) + ".*",
    "an #aie.packet_info": r"#aie\.packet_info<.*>|#aie<packet_info.*>",
}
#: Attributes that are of one kind in every op that has them, but for `_IN_ONE_OP`.
_IN_ANY_OP = {
    "an i32": "stack_size bd_id next_bd_id burst_length repeat_count pad_value init mem_bank aie_stream "
    "aie_stream_port prod_dma_channel padValue iter_count column row arg_idx buffer_length buffer_offset "
    "enable_packet out_of_order_id packet_id packet_type d0_size d0_stride d1_size d1_stride d2_size d2_stride "
    "iteration_current iteration_size iteration_stride next_bd use_next_bd valid_bd lock_rel_val lock_rel_id "
    f"lock_acq_enable lock_acq_val lock_acq_id {_ZEROS}",
    "an integer": "id address addr size level opcode stream_id offset_state_table_idx state_table_idx",
    "true or false": "issue_token dynamic_objfifo_lowering keep_pkt_header priority_route loop acq_en aligned plio "
    "via_DMA disable_synchronization",
    "a string": "link_with elf_file allocation_scheme",
    "a symbol": "metadata symbol offset_parameter device_ref",
    "a list": "link_files link_merge_files",
    "an array<i32>": "cons_dma_channels",
    "an #aie.packet_info": "packet",
}
_IN_ONE_OP = {
    "aiex.npu.dma_memcpy_nd": {
        "an i64": f"id burst_length {_ZEROS}",
        "an array<i64> of four entries": "static_offsets static_sizes static_strides",
    },
    "aiex.cert.uc_dma_bd": {"true or false": "next_bd"},
    "aie.objectfifo": {"an !aie.objectfifo type": "elemType consumerElemType"},
}

#: An op must be somewhere inside one of these. mlir-aie lets an `aie.dma_bd` stand anywhere.
ENCLOSING = {
    name: tuple(around.split())
    for around, names in {
        "aie.device": "aie.objectfifo aie.objectfifo.link aie.objectfifo.allocate aie.shim_dma_allocation "
        "aie.runtime_sequence aie.configure_cascade aie.trace",
        "aie.runtime_sequence": "aiex.dma_configure_task aiex.dma_configure_task_for aiex.dma_start_task "
        "aiex.dma_await_task aiex.dma_free_task aiex.dma_start_bd_chain aiex.dma_start_bd_chain_for aiex.set_lock "
        "aiex.configure",
        "aiex.configure": "aiex.run",
        "aie.mem aie.memtile_dma aie.shim_dma": "aie.dma",
        "aie.mem aie.memtile_dma aie.shim_dma func.func": "aie.dma_start",
        "aie.switchbox aie.shim_mux": "aie.connect",
        "aie.switchbox": "aie.amsel aie.masterset",
        "aie.packet_rules": "aie.rule",
        "aie.packet_flow": "aie.packet_source aie.packet_dest",
    }.items()
    for name in names.split()
}


def wrong_attribute(op_name: str, attributes: Mapping[str, str]) -> str | None:
    """What is wrong with the first attribute that is not of its kind."""
    for name, kind in _kinds(op_name).items():
        if name in attributes and not re.fullmatch(_TEXT[kind], attributes[name]):
            return f"attribute '{name}' must be {kind}, not {attributes[name]}"
    if op_name == "aie.dma_bd":
        sizes, strides = (attributes.get(name, "").count(",") for name in ("static_sizes", "static_strides"))
        if sizes != strides:
            return "must have as many sizes as strides"
    return None


@cache
def _kinds(op_name: str) -> dict[str, str]:
    # Later releases use some of these names for other kinds.
    known = attributes_of(op_name, until("1.4"))
    tables = (*_IN_ANY_OP.items(), *_IN_ONE_OP.get(op_name, {}).items())
    return {name: kind for kind, names in tables for name in names.split() if name in known}

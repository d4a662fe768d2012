"""Lines of one form are translated once. What differs between them must survive that."""

import pytest
from mlir_text import tokens

from aiefold import run_pipeline
from aiefold.dialect_ext.printer import PrintOptions, print_design
from aiefold.dialect_ext.reader import read_design

TASK = """%{name} = aiex.dma_configure_task_for @in {{
  aie.dma_bd(%{buffer} : memref<64xi32> offset = {offset} len = {length}){attributes}
  aie.end
}}
aiex.dma_start_task(%{name})
"""


def design(**last):
    plain = {"buffer": "a", "offset": 4, "length": 8, "attributes": ""}
    tasks = [TASK.format(name=f"t{index}", **plain | (last if index == 4 else {})) for index in range(6)]
    head = "module {\naie.device(npu2) {\naie.runtime_sequence(%a: memref<64xi32>, %b: memref<64xi32>, %n: i32) {\n"
    return head + "".join(tasks) + "}\n}\n}\n"


@pytest.mark.parametrize("generic", [False, True])
@pytest.mark.parametrize(
    "last",
    [
        {"buffer": "b"},
        {"offset": 12},
        {"offset": 0},
        {"offset": "%n"},
        {"length": 4},
        {"attributes": " {bd_id = 3 : i32}"},
        {"attributes": "\n{bd_id = 3 : i32}"},
    ],
    ids=str,
)
def test_a_line_that_differs_from_those_before_it_is_printed_as_written(last, generic):
    text = design(**last)
    given = print_design(read_design(text), PrintOptions(generic=True)) if generic else text
    assert tokens(run_pipeline(given, "")) == tokens(text)

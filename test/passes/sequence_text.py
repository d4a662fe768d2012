"""Writes one-channel designs, and plays a printed sequence as the hardware would. It shares no code with aiefold."""

import re
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np
from brute_force import address_array, dims_fit

BITS = {"i8": 8, "bf16": 16, "i16": 16, "i32": 32}


def design(form, element, offset, sizes, strides, direction="MM2S"):
    """`form` is "memcpy", or the release whose spelling a task has."""
    buffer = f"memref<{offset + sum((n - 1) * step for n, step in zip(sizes, strides, strict=True)) + 4}x{element}>"
    if form == "memcpy":
        body = f"""aiex.npu.dma_memcpy_nd(%a[0, 0, 0, {offset}]{sizes}{strides})
            {{id = 0 : i64, issue_token = true, metadata = @io}} : {buffer}
        aiex.npu.dma_wait {{symbol = @io}}"""
    else:
        length, pairs = prod(sizes[-3:]), ", ".join(map("<size = {}, stride = {}>".format, sizes, strides))
        spelled = {
            "1.3": f", {offset}, {length}, [{pairs}]",
            "1.4": f" offset = {offset} len = {length} sizes = {sizes} strides = {strides}",
        }
        body = f"""%t = aiex.dma_configure_task_for @io {{
          aie.dma_bd(%a : {buffer}{spelled[form]})
          aie.end
        }} {{issue_token = true, repeat_count = {prod(sizes[:-3]) - 1} : i32}}
        aiex.dma_start_task(%t)
        aiex.dma_await_task(%t)"""
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      aie.shim_dma_allocation @io(%shim, {direction}, 0)
      aie.runtime_sequence(%a: {buffer}) {{
        {body}
      }}
    }}"""


def words_of(dims, offset, bits):
    """The address of each word."""
    dims, each = [dim for dim in dims if dim[0] > 1] or [(1, 1)], 32 // bits
    if each > 1:
        assert (dims[-1][0] % each, dims[-1][1], offset % each) == (0, 1, 0)
        dims = [*((size, stride // each) for size, stride in dims[:-1]), (dims[-1][0] // each, 1)]
    return address_array(dims) + offset // each


class Played(NamedTuple):
    words: np.ndarray
    descriptors: int
    pushes: int
    waits: int


def numbers(text):
    return [int(each) for each in re.findall(r"\d+", text)]


def _legal(dims, bits):
    """The forms that limits.jsonl shows both releases to compile correctly."""
    (turns, step), inner = dims[0], dims[1:]
    assert turns <= 64
    assert turns == 1 or (step * bits <= 2**25 and step * bits % 32 == 0)
    is_linear = inner[0][0] == inner[1][0] == 1 and inner[2][1] == 1
    contiguous = all(outer[1] == size * stride or outer[0] == 1 for outer, (size, stride) in pairwise(inner))
    within_steps = all(stride * bits <= 2**25 or size == 1 for size, stride in inner)
    assert (
        is_linear
        or (contiguous and within_steps)
        or dims_fit(inner, bits, wrap=1023, step=2**20, rank=3, open_ended=True)
    )
    return dims


def _descriptor(text, bits):
    if "len =" in text:
        [offset], [length] = (numbers(re.search(rf"{key} = \d+", text)[0]) for key in ("offset", "len"))
        lists = [numbers(each) for each in re.findall(r"(?:sizes|strides) = (\[.*?\])", text)]
    else:
        offset, length, *pairs = numbers(text[text.index(">") : text.index(")")])
        lists = [pairs[::2], pairs[1::2]] if pairs else []
    dims = list(zip(*lists, strict=True)) if lists else [(length, 1)]
    assert length == prod(size for size, _ in dims[-3:])
    return offset, _legal([(1, 0)] * (4 - len(dims)) + dims, bits)


def play(text, element, direction="MM2S"):
    """Asserts that no queue overflows, no live BD is rewritten, and the last wait covers everything."""
    bits, queue, parts, tasks, counts = BITS[element], [], [], {}, [0, 0, 0]
    task = r"%\w+ = aiex.dma_configure_task_for(?s:.*?)\n\s*\}.*"
    ops = rf"dma_memcpy_nd\(.*|{task}|dma_start_task.*|dma_wait|dma_await_task"

    def push(chain, runs, ids, token):
        assert len(queue) < 4
        assert runs <= 256
        assert sum(len(each) for each, _ in queue) + len(ids) <= 16
        assert not {*ids} & {each for held, _ in queue for each in held} - {None}
        queue.append((ids, token))
        one_run = [(words_of(dims[1:], offset, bits), dims[0]) for offset, dims in chain]
        parts.extend(words + run % n * step * bits // 32 for run in range(runs) for words, (n, step) in one_run)
        counts[:2] = counts[0] + len(chain), counts[1] + 1

    for op in re.findall(ops, text):
        if op.startswith("dma_memcpy"):
            offsets, sizes, strides = map(numbers, re.findall(r"\[.*?\]", op)[:3])
            chain = [(int(np.dot(offsets, strides)), _legal(list(zip(sizes, strides, strict=True)), bits))]
            push(chain, sizes[0], numbers(re.search(r"id = \d+", op)[0]), "issue_token" in op or direction == "S2MM")
        elif op.startswith("%"):
            lines = re.findall(r"aie.dma_bd.*", op)
            ids = [found and int(found[1]) for found in (re.search(r"bd_id = (\d+)", line) for line in lines)]
            runs = 1 + int((re.search(r"repeat_count = (\d+)", op) or [0, 0])[1])
            tasks[op.split()[0]] = [_descriptor(line, bits) for line in lines], runs, ids, "issue_token = true" in op
        elif op.startswith("dma_start"):
            push(*tasks[re.search(r"%\w+", op)[0]])
        else:
            counts[2] += 1
            while not queue.pop(0)[1]:
                pass
    assert not queue
    return Played(np.concatenate(parts), *counts)

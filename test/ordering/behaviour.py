"""How a real design or stream behaves otherwise than another. Each function gives None if it sees no difference."""

import functools
import re
import zlib
from collections import Counter

import numpy as np
from ordering.mutants import is_lock_or_memory, is_shim_bd
from streams import simulator as sim

from aiefold import AiefoldError, UndecidedError, check, load

#: A design with more host data is only checked for faults and hangs.
MOST_HOST_BYTES = 2**18
#: These lose data under some timing, which a single run may not meet.
_HARMFUL_WARNINGS = {"unawaited", "host-race", "queue-overflow"}


def _noise(seed, dtype, count):
    """Small enough that no float is infinite."""
    return np.random.default_rng(seed).integers(0, 0x40, count * dtype.itemsize, np.uint8).view(dtype)


def _stand_in(name, *arguments):
    """A kernel that writes its last buffer, from the others in their order. What that held may be stale."""
    target = [each for each in arguments if isinstance(each, np.ndarray)][-1:]
    digest = zlib.crc32(name.encode())
    for each in arguments:
        if not any(each is array for array in target):
            digest = zlib.crc32(np.asarray(each).tobytes(), digest)
    for array in target:
        array[...] = _noise(digest, array.dtype, array.size).reshape(array.shape)


def _host_bytes(text):
    kernels = {name: functools.partial(_stand_in, name) for name in re.findall(r'func\.func private @"?([\w.]+)', text)}
    with load(text, kernels=kernels) as runner:
        if sum(buffer.size_bytes for buffer in runner.buffers) > MOST_HOST_BYTES:
            raise UndecidedError("too much data")
        arrays = [runner.array(buffer.index) for buffer in runner.buffers]
        for seed, array in enumerate(arrays):
            array[...] = _noise(seed, array.dtype, array.size).reshape(array.shape)
        runner.launch()
        return [array.tobytes() for array in arrays]


def design_difference(first, second):
    if not (report := check(first)):
        return None
    harms = _HARMFUL_WARNINGS - {finding.code for finding in report.findings}
    for finding in check(second).findings:
        if finding.severity == "error" or finding.code in harms:
            return f"check finds {finding.code}"
    try:
        expected = _host_bytes(first)
    except AiefoldError:
        return None
    try:
        return "other bytes" if _host_bytes(second) != expected else None
    except UndecidedError:
        return None
    except AiefoldError as error:
        return error.message


def words_moved(stream):
    """By the shims, at most."""
    ops = sim.ops_of(stream)
    runs = max([1 + (op[4] >> 16 & 0xFF) for op in ops if _pushed_channel(op)], default=0)
    return runs * sum(op[4] for op in ops if is_shim_bd(op))


def _pushed_channel(op):
    """As a wait names it."""
    if op[0] == 0 and op[2] & 0x1FFFFE7 == 0x1D204:
        return op[2] >> 25, op[2] >> 4 & 1, op[2] >> 3 & 1
    return None


def _effects(stream):
    """What the array is given beside data, and how many of each shim channel's tasks are done at the end."""
    given, bds, pushes, tokens, waits = [], {}, Counter(), {}, Counter()
    for op in sim.ops_of(stream):
        if is_shim_bd(op):
            bds[op[2] >> 25, op[2] >> 5 & 0xF] = op[4:]
        elif is_lock_or_memory(op):
            given.append((op[2], op[4]))
        elif channel := _pushed_channel(op):
            pushes[channel] += 1
            tokens.setdefault(channel, [0]).extend([pushes[channel]] * (op[4] >> 31))
            words = bds.get((channel[0], op[4] & 0xF), [0] * 8)
            field = {name: words[at] % (2 << high) >> low for name, (at, high, low) in sim.FIELDS[sim.SHIM].items()}
            header = field["packet_id"] if field["packet"] and channel[1] == sim.MM2S else None
            given.append((channel, header, field["acquire"], field["release_value"]))
        elif op[0] == 0x80 and not op[2] & 0xFF00:
            channel = op[2] >> 16, op[2] & 1, op[3] >> 24
            waits[channel] += 1
            if waits[channel] >= len(tokens.get(channel, [])):
                return None
    written = {channel: tokens[channel][waits[channel]] for channel in pushes if channel[1] == sim.S2MM}
    return given, written


def stream_difference(first, second):
    """A stream does not show its array, so a change counts if the array gets something else, or an output is cut."""
    before, after = _effects(first), _effects(second)
    if before is None:
        return None
    if after is None:
        return "a wait has no token"
    if before[0] != after[0]:
        return "another lock, parameter or packet header"
    if any(after[1].get(channel, 0) < done for channel, done in before[1].items()):
        return "an output is no longer awaited"
    return "other words move" if sim.run(first).moved != sim.run(second).moved else None

"""Brings a plain design and a packed one to one form, in which `verify` can compare them.

In that form no dimensions are left on a weight's way, and its channel moves the plain weight's elements in the order
that the cores want.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from math import gcd

from aiefold.access import Pattern
from aiefold.access.composing import IrregularError, gathered, permuted
from aiefold.analysis.fifo_permutations import FifoPermutation, FifoPermutations
from aiefold.analysis.verify.first_mismatch import pieces_of
from aiefold.model.bd import Memory, Unreadable
from aiefold.model.pieces import Piece, in_elements
from aiefold.model.program import Program
from aiefold.model.replay import replay
from aiefold.model.sequence import AnyChannel, Task, Unallocated


def as_consumed(program: Program, weights: Container[int], *, is_alone: bool) -> Program:
    """`weights` are the arguments' places. `is_alone` says that the device has no other sequence."""
    device, surroundings = program.device, program.surroundings
    assert device and surroundings
    arguments = {Memory("argument", each.number): each for each in surroundings.arguments}
    bits = {memory: each.type.element_bits for memory, each in arguments.items() if each.place in weights}
    stored = {memory: each.packing.order for memory, each in arguments.items() if each.packing}
    # Another sequence may send something else down the same fifos, so their dimensions must agree as they are.
    ways = permutations_of_weights(program, bits) if is_alone else {}
    fifos = dict(device.fifos)
    for name, at in (end for way in ways.values() for end in way.ends):
        ends = fifos[name].ends
        fifos[name] = fifos[name]._replace(ends=(*ends[:at], ends[at]._replace(dims=()), *ends[at + 1 :]))
    types = {n: type_ for n, type_ in surroundings.element_types.items() if Memory("argument", n) not in bits}

    def seen_through(channel: AnyChannel, pieces: list[Piece]) -> list[Piece]:
        way = ways.get(str(channel), FifoPermutation())
        return [each for run in _runs_of_one_buffer(pieces) for each in _plain(run, bits, stored.get, way)]

    return program._replace(
        device=device._replace(fifos=fifos),
        surroundings=surroundings._replace(element_types=types),
        seen_through=seen_through,
    )


def permutations_of_weights(program: Program, bits: Mapping[Memory, int]) -> dict[str, FifoPermutation]:
    """By ObjectFifo, for those on which the host sends nothing but weights. `bits` has each weight's element width."""
    device, sequence = program.device, program.sequence
    assert device and sequence
    transfers: dict[str, list[Task]] = defaultdict(list)
    for step in replay(sequence):
        if isinstance(step, Task) and isinstance(step.channel, Unallocated):
            transfers[step.channel.name].append(step)
    widths, run_bits = {}, {}
    for name, own in transfers.items():
        runs = _runs_of_one_buffer(pieces_of(own))
        found = {bits.get(source) if isinstance(source := run[0].source, Memory) else None for run in runs}
        if len(found) == 1 and (width := found.pop()):
            widths[name], run_bits[name] = width, gcd(*(sum(piece.pattern.length for piece in run) for run in runs))
    while True:
        ways = FifoPermutations(device, widths).by_fifo
        # No order of one weight can mix it with another, or with what the next run of the sequence sends.
        mixed = {name for name, way in ways.items() if run_bits[name] % (way.period * widths[name])}
        if not mixed:
            return ways
        widths = {name: width for name, width in widths.items() if name not in mixed}


def _runs_of_one_buffer(pieces: list[Piece]) -> list[list[Piece]]:
    runs: list[list[Piece]] = []
    for piece in pieces:
        if runs and runs[-1][0].source == piece.source:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return runs


def _plain(
    run: list[Piece],
    bits: Mapping[Memory, int],
    stored: Callable[[Memory], tuple[Pattern, ...] | None],
    way: FifoPermutation,
) -> list[Piece]:
    memory, origin = run[0].source, run[0].origin
    if not isinstance(memory, Memory) or memory not in bits:
        return run
    stream = [in_elements(piece, bits[memory]) for piece in run]
    try:
        stream = gathered(order, stream) if (order := stored(memory)) else stream
        stream = permuted(stream, way.order) if way.period > 1 else stream
    except IrregularError as error:
        return [Piece(Unreadable(origin, str(error), object()), 0, Pattern(), origin)]
    return [Piece(memory, 0, each.subdivided(bits[memory]).normalized(), origin) for each in stream]

"""Brings a plain design and a packed one to one form, in which `verify` can compare them.

In that form no dimensions are left on a weight's way, and its channel moves the plain weight's elements in the order
that the cores want.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from math import gcd

from aiefold.access import Pattern
from aiefold.access.composing import IrregularError, gathered, permuted
from aiefold.analysis.fifo_permutations import FifoPermutation, FifoPermutations, remove_dimensions
from aiefold.analysis.verify.first_mismatch import pieces_of
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.to_model.arguments import arguments_of, bound_values, buffer_numbers
from aiefold.dialect_ext.to_model.configuration import read_configuration
from aiefold.dialect_ext.to_model.entry_points import EntryPoint
from aiefold.dialect_ext.to_model.packings import read_packings
from aiefold.dialect_ext.to_model.surroundings import read_program
from aiefold.dialect_ext.views.device import DeviceView
from aiefold.dialect_ext.views.values import buffer_of
from aiefold.model.bd import Memory, Unreadable
from aiefold.model.pieces import Piece, in_elements
from aiefold.model.program import Program
from aiefold.model.replay import replay
from aiefold.model.sequence import AnyChannel, RuntimeSequence, Task, Unallocated


def as_consumed(entry: EntryPoint, weights: Container[int], bindings: Mapping[str, int], *, is_alone: bool) -> Program:
    """It works on a copy of the device. `weights` are indices; `is_alone` says that there is no other sequence."""
    design, device, op = entry.design, entry.copy().device, entry.op
    assert op is not None
    program, arguments = read_program(entry, bindings, configured=False, weights=weights), arguments_of(op)
    assert program.sequence is not None
    numbers = buffer_numbers(arguments, bound_values(design, arguments, bindings), device.releases)
    types = {
        Memory("argument", number): buffer_of(arguments[at].type) for at, number in numbers.items() if at in weights
    }
    bits = {memory: type_.element_bits for memory, type_ in types.items() if type_}
    stored = {
        Memory("argument", numbers[at]): each.order for at, each in read_packings(design, op).items() if at in numbers
    }
    # Another sequence may send something else down the same fifos, so their dimensions must agree as they are.
    ways = permutations_of_weights(design, device, program.sequence, bits) if is_alone else {}
    with design.context:
        remove_dimensions(device, frozenset().union(*(way.ends for way in ways.values())))

    def seen_through(channel: AnyChannel, pieces: list[Piece]) -> list[Piece]:
        way = ways.get(str(channel), FifoPermutation())
        return [each for run in _runs_of_one_buffer(pieces) for each in _plain(run, bits, stored.get, way)]

    return program._replace(configuration=read_configuration(design, device.afresh()), seen_through=seen_through)


def permutations_of_weights(
    design: Design, device: DeviceView, sequence: RuntimeSequence, bits: Mapping[Memory, int]
) -> dict[str, FifoPermutation]:
    """By ObjectFifo, for those on which the host sends nothing but weights. `bits` has each weight's element width."""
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
        ways = FifoPermutations(design, device, widths).by_fifo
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

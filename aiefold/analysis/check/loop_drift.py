"""A core's loop that each launch leaves a few more turns off. The hang may be thousands of launches away."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from fractions import Fraction

from aiefold.model.core_code import Op, every_op
from aiefold.model.findings import Fault, Finding
from aiefold.model.op_kinds import Kind
from aiefold.model.stall import NOWHERE
from aiefold.sim.array_state import ArrayState
from aiefold.sim.core import CoreProcess
from aiefold.sim.core_state import Countdown
from aiefold.sim.hang_causes import stall_at
from aiefold.sim.tile_array import TileArray

_LONGEST_PERIOD = 6


def loop_drift(array: TileArray, states: Sequence[ArrayState], least_launches: int) -> Finding | None:
    """`states` are those after each launch. A drift that comes round within `least_launches` is left to be played."""
    for period in range(1, min(_LONGEST_PERIOD, (len(states) - 1) // 2) + 1):
        first, second, third = states[-1 - 2 * period :: period]
        if not (third.is_like(second) and second.is_like(first)):
            continue
        for core, *seen in zip(array.cores, first.cores, second.cores, third.cores, strict=True):
            for loop, passes, slip in _slips(*(each.countdowns for each in seen)):
                if loop.turns * period > abs(slip) * least_launches and _is_framed(core, loop):
                    return _finding(array, core, loop, Fraction(passes, period), Fraction(slip, period))
    return None


def _finding(array: TileArray, core: CoreProcess, loop: Countdown, passes: Fraction, slip: Fraction) -> Finding:
    whole, launches = passes * loop.turns, loop.turns // abs(slip) + 1
    message = (
        f"a launch gives this loop of {core.name} {whole + slip} turns, not {whole}, so it mixes the data of two "
        f"launches, and within about {launches:,} one hangs or gets stale data"
    )
    stall = stall_at(array, NOWHERE)._replace(parts=(core.origin,), demand=1 + slip / whole)
    return Finding(Fault.NEXT_LAUNCH, message, array.locate(loop.origin), "warning", stall=stall)


def _slips(*seen: Sequence[Countdown]) -> Iterator[tuple[Countdown, int, int]]:
    """Each loop that starts as often between any two of three states, and runs as many turns over or under that."""
    passes = 0
    for first, second, third in zip(*seen, strict=True):
        slip = first.left - second.left
        if slip != second.left - third.left:
            return
        if passes > 0 and slip:
            yield third, passes, slip
        passes = passes * third.turns + slip


def _is_framed(core: CoreProcess, countdown: Countdown) -> bool:
    """Whether the core takes something once for all turns of the loop. Only then does it matter where the loop ends."""
    loop = next(op for op in core.slicer.ops if op.kind is Kind.FOR and op.origin == countdown.origin)
    around = [op for op in core.slicer.around(loop) if op.kind is Kind.FOR]
    return _taken(around[-1:]) > _taken([loop])


def _taken(ops: Iterable[Op]) -> set[Hashable]:
    return {
        op.facts.get("key") or op.operands[0]
        for op in every_op(ops)
        if op.kind is Kind.FIFO_ACQUIRE or op.facts.get("action") == "AcquireGreaterEqual"
    }

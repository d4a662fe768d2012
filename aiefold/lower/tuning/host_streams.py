"""What a shim's channel moves in a launch, and how that falls into blocks that a mem tile could hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby, pairwise
from math import isqrt
from typing import NamedTuple

from aiefold.access import WORD_BITS, Dim, Dims, Pattern
from aiefold.access.nesting import nested
from aiefold.model.bd import PLAIN, Bd, Memory
from aiefold.model.pieces import in_elements
from aiefold.model.program import Program
from aiefold.model.replay import is_effect, replay
from aiefold.model.sequence import Task, Wait


class HostStream(NamedTuple):
    """In elements of the channel's ObjectFifo, counted from the start of each host buffer."""

    #: In order. None goes on into another buffer, or past a point of the sequence that data may not be moved across.
    nests: list[Pattern]

    @property
    def length(self) -> int:
        return sum(each.length for each in self.nests)

    @property
    def run_length(self) -> int:
        """The mean."""
        return self.length // sum(each.length // each.run_length for each in self.nests)

    def blocks(self, multiple: int, most: int) -> Iterator[Pattern]:
        """The inner loops of its start that are whole multiples of a length, and that visit no address twice."""
        dims = self.nests[0].normalized().dims
        for depth in reversed(range(len(dims))):
            inside = Pattern(dims[depth + 1 :])
            for turns in divisors(dims[depth].size)[1:]:
                block = Pattern((Dim(turns, dims[depth].stride), *inside.dims))
                if block.length > most or not _is_one_to_one(block.dims):
                    return
                if block.length % multiple == 0:
                    yield block

    def most_repeats(self, block: Pattern) -> int:
        """How often the first block is sent in a row."""
        starts = _starts(self.nests[0], block, 1)
        return starts.dims[-1].size if starts and starts.dims and not starts.dims[-1].stride else 1

    def block_starts(self, block: Pattern, repeat: int) -> list[Pattern] | None:
        """None unless the whole stream is made of such blocks, each sent so many times in a row."""
        starts = [start for nest in self.nests if (start := _starts(nest, block, repeat))]
        return starts if len(starts) == len(self.nests) else None


def divisors(number: int) -> list[int]:
    low = [each for each in range(1, isqrt(number) + 1) if number % each == 0]
    return sorted({*low, *(number // each for each in low)})


def _is_one_to_one(dims: Dims) -> bool:
    rising = sorted(dims, key=lambda dim: dim.stride)
    return all(dim.stride >= Pattern(tuple(rising[:at])).extent for at, dim in enumerate(rising))


def _starts(nest: Pattern, block: Pattern, repeat: int) -> Pattern | None:
    count, rest = divmod(nest.length, period := block.length * repeat)
    starts = None if rest else nest.compose(Pattern.of([count], [period]))
    is_exact = starts and nest.same_addresses(Pattern((*starts.dims, Dim(repeat, 0), *block.dims), starts.offset))
    return starts if is_exact else None


@dataclass
class _Pushes:
    tasks: list[Task] = field(default_factory=list)
    #: For each, how many ops with effects, and how many waits, come before it.
    effects: list[int] = field(default_factory=list)
    waits: list[int] = field(default_factory=list)


class HostStreams:
    def __init__(self, program: Program, senders: set[str]) -> None:
        """`senders` are the names of the channels that only read host memory."""
        assert program.sequence and program.surroundings
        self._senders = senders
        self._pushes: dict[str, _Pushes] = defaultdict(_Pushes)
        effects = waits = 0
        for step in replay(program.sequence):
            effects += is_effect(step, program.sequence.device)
            waits += isinstance(step, Wait)
            if isinstance(step, Task):
                pushes = self._pushes[str(step.channel)]
                pushes.tasks.append(step)
                pushes.effects.append(effects)
                pushes.waits.append(waits)
        shown = (each for each in program.surroundings.aliases if each.is_shown)
        self._aliased = {Memory("argument", number) for each in shown for number in (each.first, each.second)}
        self._spans = {name: _spans_bits(pushes.tasks) for name, pushes in self._pushes.items()}

    def of(self, channel: str, element_bits: int) -> HostStream | None:
        """None unless plain addresses are all that there is to its transfers."""
        pushes = self._pushes.get(channel)
        if pushes is None or not all(map(_is_plain, pushes.tasks)):
            return None
        tasks, sends = pushes.tasks, channel in self._senders
        # Data that comes sooner must not pass a write of the cores' parameters, or a wait that guards its memory.
        is_constant = sends and not self._may_be_written(channel)
        waits = [0] * len(tasks) if is_constant else pushes.waits
        tokens = accumulate((each.token and not sends for each in tasks), initial=0)
        keys = [(*key, _kind(task)) for task, *key in zip(tasks, pushes.effects, waits, tokens, strict=False)]
        nests = []
        for _, group in groupby(zip(keys, tasks, strict=True), key=lambda pair: pair[0]):
            pieces = [piece for _, task in group for piece in task.pieces]
            if not all(isinstance(each.source, Memory) for each in pieces):
                return None
            nests += [nest for nest, _ in nested([in_elements(each, element_bits) for each in pieces])]
        return HostStream(nests)

    def _may_be_written(self, channel: str) -> bool:
        own = self._spans[channel]
        written = (each for name, spans in self._spans.items() if name not in self._senders for each in spans.items())
        return not self._aliased.isdisjoint(own) or any(
            memory is None or (memory in own and span.start < own[memory].stop and own[memory].start < span.stop)
            for memory, span in written
        )


def _kind(task: Task) -> object:
    """What transfers must share to be written as one."""
    return task.bds[0].memory, task.bds[0].base_bits, task.bds[0].hints, task.bds[0].shape.element_bits


def _is_plain(task: Task) -> bool:
    return (
        task.loops_to is None
        and task.length_bytes > 0
        and all(
            isinstance(bd, Bd)
            and bd.memory == Memory("argument", bd.memory.which)
            and bd.locks_and_packet == PLAIN
            and not (bd.shape.padding or bd.first_iteration or bd.offset_bits % WORD_BITS)
            and bd.shape.element_bits in (8, 16, WORD_BITS)
            for bd in task.chain
        )
        and all((one.memory, one.hints) == (other.memory, other.hints) for one, other in pairwise(task.bds))
        and all(_is_words(piece.pattern) for piece in task.pieces)
    )


def _is_words(bits: Pattern) -> bool:
    return not any(each % WORD_BITS for each in (bits.run_length, bits.offset, *bits.strides[:-1]))


def _spans_bits(tasks: Sequence[Task]) -> dict[Memory | None, range]:
    """From the first to the last bit that they touch of each memory. None stands for one that is not known."""
    spans: dict[Memory | None, range] = {}
    for piece in (piece for task in tasks for piece in task.pieces):
        source = piece.source
        is_known = isinstance(source, Memory) and source.kind not in ("unknown", "address") and not source.shifted_by
        memory = source if is_known and isinstance(source, Memory) else None
        span = range(piece.offset_bits + piece.pattern.offset, piece.offset_bits + piece.pattern.extent)
        known = spans.get(memory, span)
        spans[memory] = range(min(known.start, span.start), max(known.stop, span.stop))
    return spans

"""The things that take time, described by all that their cost may depend on."""

from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.model.bd import Shape, runs_of
from aiefold.model.bd_attributes import Stated
from aiefold.model.core_code import Signature


class Walk(NamedTuple):
    """How one end of a stream walks its memory."""

    tile: TileKind
    writes: bool
    run_bytes: int
    #: From the start of one run to that of the next. 0 if there is one run.
    stride_bytes: int
    #: Its BD's burst length and AxCACHE, where they are stated.
    hints: Stated = ()
    #: How many runs it takes before it ends, or comes back beside the first.
    sweep_runs: int = 1


@lru_cache(maxsize=4096)
def walk_of(shape: Shape, tile: TileKind, writes: bool, hints: Stated = ()) -> Walk:
    [first, *_] = runs_of(shape._replace(padding=()), 0, 1) or [None]
    if first is None:
        return Walk(tile, writes, 1, 0)
    outer = first.dims[:-1] if first.run_length > 1 else first.dims
    stride = outer[-1].stride if outer else 0
    beside = [at for at, each in enumerate(outer) if each.stride < stride]
    sweep_runs = prod(each.size for each in outer[max(beside, default=-1) + 1 :])
    return Walk(tile, writes, max(1, first.run_length // 8), stride // 8, hints, sweep_runs)


@dataclass(frozen=True)
class Dispatch:
    """From the host's submit to the first instruction, and from the last to the host's wake-up."""


@dataclass(frozen=True)
class Instruction:
    """A step of the runtime sequence."""

    #: "push", "bd", "wait" or "write".
    kind: str
    count: int = 1


@dataclass(frozen=True)
class TaskStart:
    tile: TileKind
    writes: bool


@dataclass(frozen=True)
class Move:
    """Bytes go down a stream, as fast as its slowest end. A core's own port walks nothing."""

    bytes: int
    ends: tuple[Walk, ...]


@dataclass(frozen=True)
class DramUse:
    """The share of a move in what all shim channels have in common."""

    bytes: int
    walk: Walk
    #: The shim channels that the launch uses. One that moves next to nothing counts in part.
    channels: float = 1


@dataclass(frozen=True)
class KernelCalls:
    kernel: Signature
    count: int


@dataclass(frozen=True)
class CoreOps:
    """Loads, stores and arithmetic in the core's own program."""

    count: int


Work = Dispatch | Instruction | TaskStart | Move | DramUse | KernelCalls | CoreOps

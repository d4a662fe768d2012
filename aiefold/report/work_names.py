"""What a report calls the actors and the works of a stage, and where it points for them."""

from collections import defaultdict
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.errors import Position
from aiefold.model.machine import Port
from aiefold.model.sequence import Channel, Task
from aiefold.sim.timing.event_log import Track
from aiefold.sim.timing.launch import TimedStage
from aiefold.sim.timing.work import CoreOps, Dispatch, DramUse, Instruction, KernelCalls, Move, TaskStart, Walk, walk_of
from aiefold.wording import listed

_INSTRUCTIONS = {"push": "pushes", "bd": "BD writes", "wait": "wait instructions"}


class WorkName(NamedTuple):
    #: As in `Activity`.
    kind: str
    label: str
    #: None for its actor's.
    position: Position | None = None
    calls: int = 1


class HostUse(NamedTuple):
    """The transfers that walk host memory in one way."""

    buffers: list[str]
    channels: set[Channel]
    position: Position


class StageNames:
    def __init__(self, stage: TimedStage) -> None:
        self._stage = stage
        machine = stage.machine
        labels = {each.number: each.label for each in machine.arguments}
        tasks: dict[Walk, list[tuple[Task, str]]] = defaultdict(list)
        for task in (each for each in machine.steps if isinstance(each, Task)):
            assert isinstance(task.channel, Channel)
            for bd in () if task.channel.row else task.bds:
                name = labels.get(bd.memory.which) if bd.memory.kind == "argument" else None  # type: ignore[call-overload]
                tasks[walk_of(bd.shape, TileKind.SHIM, not task.channel.direction)].append(
                    (task, name or "host memory")
                )
        self.host_uses = {
            walk: HostUse(
                list(dict.fromkeys(name for _, name in own)),
                {task.channel for task, _ in own if isinstance(task.channel, Channel)},
                machine.locate(own[0][0].origin),
            )
            for walk, own in tasks.items()
        }
        self.actors = list(map(self._actor, stage.log.tracks))
        self.works = list(map(self._work, stage.log.works))

    def _actor(self, track: Track) -> str:
        """Both ends of a fifo have its name."""
        machine = self._stage.machine
        if track.kind != "channel" or not track.tile:
            return track.name
        if Port(track.tile, "DMA", track.number, track.sends) not in machine.names:
            return track.name
        return f"{track.name} {'from' if track.sends else 'to'} {machine.tile_name(track.tile)}"

    def _work(self, work: object) -> WorkName:
        machine = self._stage.machine
        match work:
            case Dispatch() if self._stage.is_loaded:
                return WorkName("load", f"loading @{machine.configuration}", machine.locate(machine.load))
            case Dispatch():
                return WorkName("launch", "the launch")
            case Instruction():
                return WorkName("instruction", _INSTRUCTIONS.get(work.kind, "register writes"))
            case TaskStart():
                return WorkName("task", "starting tasks")
            case Move():
                return WorkName("move", "moving data")
            case DramUse():
                use, verb = self.host_uses.get(work.walk), "writing" if work.walk.writes else "reading"
                runs = f" in runs of {work.walk.run_bytes:,} B" * bool(work.walk.stride_bytes)
                buffers = listed(use.buffers, 3) if use else "host memory"
                return WorkName("dram", f"{verb} {buffers}{runs}", use and use.position)
            case KernelCalls():
                return WorkName("kernel", work.kernel.name, calls=work.count)
        assert isinstance(work, CoreOps)
        return WorkName("ops", "its own ops")

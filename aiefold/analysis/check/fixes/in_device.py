"""What the device says of the ObjectFifos, locks and static DMAs that a hang holds up."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from aiefold.access import TileKind
from aiefold.analysis.check.fixes.setting import Setting, other_values, rate_guesses
from aiefold.model.device import DeviceModel, Fifo, Lock, StaticDma
from aiefold.model.machine import Machine, PoolUse, counts_room
from aiefold.model.placement import Placement
from aiefold.model.program import Program
from aiefold.model.resources.depths import depth_text, with_depth
from aiefold.model.stall import Stall
from aiefold.wording import counted


class DeviceSettings:
    def __init__(self, program: Program, device: DeviceModel, machine: Machine, stall: Stall) -> None:
        self._program, self._device, self._machine, self._stall = program, device, machine, stall

    def depths(self) -> Iterator[Setting]:
        for lock in filter(counts_room, self._stall.locks):
            pool = self._machine.pool_of(lock)
            if pool and (fifo := self._device.fifos.get(pool.name)) and not fifo.initial:
                if pool.is_shared and any(self._device.tiles[end.tile].is_logical for end in fifo.ends):
                    yield self._by_dma(fifo, pool)
                # From 1.4.3 on, a producing core gets one object more than it acquires, whatever the depths are.
                is_on_core = self._device.tiles[fifo.ends[pool.at].tile].kind is TileKind.CORE
                if pool.at or pool.is_shared or not (is_on_core and self._device.has_pools_lowering):
                    yield self._depth(fifo, pool, lock)

    def _by_dma(self, fifo: Fifo, pool: PoolUse) -> Setting:
        first, second = (Placement(self._device).name(end.tile) for end in fifo.ends)
        cause = (
            f"the design can hang because the placer makes {first} and {second} neighbours: they share the "
            f"{counted(len(pool.objects), 'object')} of {fifo.name}, where a DMA would give each its own"
        )
        changed = self._with([fifo._replace(needs_dma=True)])
        return Setting(
            "DMA", fifo.origin, lambda *_: changed, lambda _: cause, lambda _: f"give {fifo.name} via_DMA = true", [1]
        )

    def _depth(self, fifo: Fifo, pool: PoolUse, lock: Hashable) -> Setting:
        machine, fifos, built = self._machine, self._device.fifos, len(pool.objects)

        def form(each: PoolUse) -> Hashable:
            ends = [(end.type, self._device.tiles[end.tile].kind) for end in fifos[each.name].ends]
            return each.at, len(each.objects), each.is_shared, *ends

        def changed(depth: int, everywhere: bool) -> Program:
            return self._with(
                [with_depth(fifos[each.name], each, machine, depth) for each in (alike if everywhere else [pool])]
            )

        def fix(depth: int) -> str:
            new = with_depth(fifo, pool, machine, depth)
            why = "; with one depth for all ends, a core gets one object more than it acquires" * (
                pool_is_capped and new.has_own_depths
            )
            return f"give {fifo.name} {depth_text(new)}{why}"

        alike = [each for each in machine.pools if each.name in fifos and form(each) == form(pool)]
        pool_is_capped = not fifo.has_own_depths and built != fifo.ends[pool.at].depth
        end = (
            fifo.name
            if pool.is_shared
            else f"the {'consumer' if pool.at else 'producer'} of {fifo.name} on {machine.tile_name(pool.tile)}"
        )
        return Setting(
            "depth",
            fifo.origin,
            changed,
            lambda depth: f"{end} needs a depth of {depth}, and has {built}",
            fix,
            possible=[built + 1],
            alike=f"for {', '.join(each.name for each in alike if each != pool)}" * (len(alike) > 1),
            needed=lock,
        )

    def counts(self) -> Iterator[Setting]:
        device, stall = self._device, self._stall
        keys = Placement(device).locks if device.locks else {}
        for key in stall.locks:
            yield from (self._initial(lock, key) for lock in device.locks if keys[lock.name] == key)
        for dma in device.dmas:
            origins = (dma.task.origin, *(bd.origin for bd in dma.task.chain))
            if dma.task.loops_to is None and any(each in stall.parts for each in origins):
                yield self._runs(dma)
        for fifo in (each for each in device.fifos.values() if each.origin in stall.parts):
            if fifo.iter_count:
                yield self._unbounded(fifo)
                yield self._attribute(fifo, "iter_count", fifo.iter_count, [fifo])
            if fifo.repeat_count or device.tiles[fifo.ends[0].tile].kind is TileKind.MEM:
                # The outputs of a link have one repeat count.
                names = [name for link in device.links if fifo.name in link.outputs for name in link.outputs]
                yield self._attribute(
                    fifo, "repeat_count", fifo.repeat, [device.fifos[each] for each in names] or [fifo]
                )

    def _initial(self, lock: Lock, key: Hashable) -> Setting:
        def changed(value: int, _: bool) -> Program:
            locks = tuple(each._replace(initial=value) if each is lock else each for each in self._device.locks)
            return self._program._replace(device=self._device._replace(locks=locks))

        # To raise a lock that counts full buffers is to make data up.
        uses = ((dma.port.sends, bd.locks_and_packet) for dma in self._machine.dmas for bd in dma.chain)
        count_data = {use.lock for sends, each in uses if (use := each.acquire if sends else each.release)}
        return Setting(
            "lock",
            lock.origin,
            changed,
            lambda value: f"this lock starts at {lock.initial}, and must start at {value}",
            lambda value: f"give this lock init = {value}, not {lock.initial}",
            is_evidence=key not in count_data,
            possible=[lock.initial + 1],
            needed=key,
        )

    def _runs(self, dma: StaticDma) -> Setting:
        def changed(value: int, _: bool) -> Program:
            dmas = (
                each._replace(task=replace(each.task, runs=value)) if each is dma else each
                for each in self._device.dmas
            )
            return self._program._replace(device=self._device._replace(dmas=tuple(dmas)))

        old = dma.task.runs
        return Setting(
            "runs",
            dma.task.origin,
            changed,
            lambda value: f"this runs its BDs {counted(old, 'time')}, and must run them {counted(value, 'time')}",
            lambda value: f"give this repeat_count = {value - 1}, not {old - 1}",
            possible=rate_guesses(old, self._stall.demand),
        )

    def _unbounded(self, fifo: Fifo) -> Setting:
        return Setting(
            "bound",
            fifo.origin,
            lambda *_: self._with([fifo._replace(iter_count=None)]),
            lambda _: f"the iter_count of {fifo.name} stops its DMAs too soon",
            lambda _: f"remove the iter_count of {fifo.name}",
            possible=[0],
        )

    def _attribute(self, fifo: Fifo, name: str, old: int, fifos: Sequence[Fifo]) -> Setting:
        demand, is_stated = self._stall.demand, getattr(fifo, name) is not None
        return Setting(
            name,
            fifo.origin,
            lambda value, _: self._with([each._replace(**{name: value}) for each in fifos]),  # type: ignore[arg-type]
            lambda value: f"{fifo.name} has {name} = {old}, and needs {value}",
            lambda value: f"give {', '.join(each.name for each in fifos)} {name} = {value}",
            possible=rate_guesses(old, demand)
            if is_stated
            else other_values(1, [demand] if demand and demand.denominator == 1 else []),
            is_evidence=is_stated,
        )

    def _with(self, fifos: Sequence[Fifo]) -> Program:
        return self._program._replace(device=self._device.with_fifos(fifos))

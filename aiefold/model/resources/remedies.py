"""Looks for the smallest change that ends a shortage, and counts the changed design again."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping

from aiefold.access import DEVICES, Device, TileKind
from aiefold.access.registers import LOCK_MOST
from aiefold.model.device import DeviceModel, Fifo, Tile
from aiefold.model.machine import Place, PoolUse
from aiefold.model.reach import reaches
from aiefold.model.resources.budgets import STACK, Account, Budgets, Resource
from aiefold.model.resources.depths import depth_text, with_depth
from aiefold.model.resources.memory_layout import END_TO_END, MemoryBlock, misfit

#: How many of the largest takers, and of the nearest tiles, are tried. Each try lowers all ObjectFifos.
_MOST_TRIED = 4
_Change = tuple[str, DeviceModel]


def wider_devices(target: Device) -> list[Device]:
    family = (each for each in DEVICES.values() if each.name.partition("_")[0] == target.name.partition("_")[0])
    return sorted((each for each in family if each.columns > target.columns), key=lambda each: each.columns)


class Remedies:
    def __init__(
        self, budgets: Budgets, account: Account, count: Callable[[DeviceModel], Budgets], held: Mapping[str, int]
    ) -> None:
        """`held` has the most objects of each ObjectFifo that a core acquires at once."""
        self._budgets, self._account, self._count, self._held = budgets, account, count, held
        self._builder, (self._tile, self._resource) = budgets.allocation.builder, account
        self._device, self._tiles = self._builder.device, self._builder.placement.tiles
        claims = sorted(budgets.claims[account], key=lambda each: each.amount)[::-1]
        self._names = list(dict.fromkeys(each.name for each in claims))

    def found(self) -> list[str]:
        """Each completes "it fits ...". A change of the depths or of a place comes first, and a change of size next."""
        if self._resource is Resource.MEMORY and (layout := next(self._other_layouts(), None)):
            return [layout]
        changes = (self._shallower, self._elsewhere, self._wider, self._without_a_channel)
        first = next((text for each in changes for text, device in each() if self._fits(device)), None)
        return list(filter(None, (first, self._smaller() if self._resource is Resource.MEMORY else None)))

    def _fits(self, device: DeviceModel) -> bool:
        after = self._count(device)
        is_placed = after.allocation.builder.placement.is_known >= self._builder.placement.is_known
        return is_placed and after.shortages.keys() <= self._budgets.shortages.keys() - {self._account}

    def _lays_out(self, blocks: list[MemoryBlock], scheme: str | None = None) -> bool:
        return not misfit(blocks, self._budgets.limits(self._tile), scheme or self._budgets.scheme(self._tile))

    def _other_layouts(self) -> Iterator[str]:
        blocks = self._budgets.blocks[self._tile]
        if self._lays_out(blocks, END_TO_END):
            yield f'with allocation_scheme = "{END_TO_END}" on the tile'
        pinned = [each for each in blocks if each.name != STACK and (each.address, each.bank) != (None, None)]
        blamed = self._budgets.shortages[self._account].origin
        singly = ([each] for each in sorted(pinned, key=lambda each: each.origin is not blamed)[:_MOST_TRIED])
        for freed in filter(None, (*singly, pinned)):
            ids = set(map(id, freed))
            if self._lays_out([b._replace(address=None, bank=None) if id(b) in ids else b for b in blocks]):
                yield f"with no address or bank for {freed[0].name if len(freed) == 1 else 'any of its buffers'}"

    def _smaller(self) -> str | None:
        blocks, step = self._budgets.blocks[self._tile], self._budgets.limits(self._tile).alignment_bytes
        # Smaller objects would spill differently.
        spills = {self._builder.machine.names[port] for port in self._budgets.allocation.spilled}
        for name in (each for each in self._names[:_MOST_TRIED] if each not in spills):
            own = [each for each in blocks if each.name == name]
            others, sizes = [each for each in blocks if each.name != name], range(step, own[0].size_bytes, step)[::-1]
            at = bisect_left(
                sizes, True, key=lambda size: self._lays_out([*others, *(b._replace(size_bytes=size) for b in own)])
            )
            if at < len(sizes):
                what = f"an object of {name}" if name in self._device.fifos else name
                return f"if {what} has {sizes[at]:,} bytes or fewer"
        return None

    def _pools(self) -> list[PoolUse]:
        """Those that bear on the account, the largest takers first."""
        homes, rank = self._budgets.allocation.homes, {name: at for at, name in enumerate(self._names)}
        near = (
            pool
            for pool in self._builder.machine.pools
            if self._tile in (self._budgets.allocation.tile_of(pool), *map(homes.get, pool.objects))
        )
        return sorted(near, key=lambda pool: rank.get(pool.name, len(rank)))

    def _shallower(self) -> Iterator[_Change]:
        """One ObjectFifo if that is enough, and otherwise as few as it takes."""
        if self._resource is Resource.LOCKS or self._budgets.shortages[self._account].is_of_a_number:
            return
        pools = [each for each in self._pools() if (fifo := self._device.fifos.get(each.name)) and not fifo.initial]
        choices = {pool: each for pool in pools if (each := self._depths(pool))}
        singles = [found for pool in [*choices][:_MOST_TRIED] if (found := self._deepest([], choices[pool]))]
        if singles:
            yield self._with([min(singles, key=lambda each: each[0])[1]])
        floor: dict[str, Fifo] = {}
        for pool, fifos in choices.items():
            if floor and (found := self._deepest([*floor.values()], fifos)):
                yield self._with([*(floor | {pool.name: found[1]}).values()])
            floor[pool.name] = fifos[-1]

    def _deepest(self, others: list[Fifo], fifos: list[Fifo]) -> tuple[int, Fifo] | None:
        """The first of these that fits, with its index."""

        def fits(fifo: Fifo) -> bool:
            return self._fits(self._with([*others, fifo])[1])

        return (at := bisect_left(fifos, True, hi=len(fifos) - 1, key=fits), fifos[at]) if fits(fifos[-1]) else None

    def _depths(self, pool: PoolUse) -> list[Fifo]:
        """Its ObjectFifo with one object fewer at that end, then two fewer, and so on. The other ends keep theirs."""
        fifo = self._device.fifos[pool.name]
        held = self._held.get(pool.name, 1) if self._builder.kind_of(pool.tile) is TileKind.CORE else 1
        most = min(len(pool.objects) - 1, LOCK_MOST if pool.is_shared else self._budgets.limits(pool.tile).descriptors)
        return [with_depth(fifo, pool, self._builder.machine, depth) for depth in range(most, max(held, 1) - 1, -1)]

    def _with(self, fifos: list[Fifo]) -> _Change:
        texts = (f"{depth_text(each)} for {each.name}" for each in fifos)
        return f"with {' and '.join(texts)}", self._device.with_fifos(fifos)

    def _elsewhere(self) -> Iterator[_Change]:
        device, placement = self._device, self._builder.placement
        if self._builder.kind_of(self._tile) is TileKind.CORE:
            for pool in [each for each in self._pools() if each.is_shared][:_MOST_TRIED]:
                ends = [end.tile for end in device.fifos[pool.name].ends]
                for at in (
                    at for at in ends if all(reaches(device.target, self._tiles[e], self._tiles[at]) for e in ends)
                ):
                    text = f"with an aie.objectfifo.allocate that puts {pool.name} on {placement.name(at)}"
                    yield text, device._replace(delegates={**device.delegates, pool.name: at})
        elif not placement.loose:
            row = [(column, self._tile[1]) for column in range(device.target.columns) if column != self._tile[0]]
            row.sort(key=lambda tile: (self._budgets.used((tile, self._resource)), abs(tile[0] - self._tile[0])))
            for name in [each for each in self._names if each in device.fifos][:_MOST_TRIED]:
                yield from (self._moved(name, tile) for tile in row[:2])

    def _moved(self, name: str, tile: Place) -> _Change:
        """With the other ObjectFifos of its link."""
        device = self._device
        links = device.links_of(device.fifos[name]) if tile[1] else ()
        linked = (each for link in links for each in (*link.inputs, *link.outputs))
        fifos = {}
        for fifo in filter(None, map(device.fifos.get, (*linked, name))):
            ends = (
                end._replace(tile=len(device.tiles)) if self._tiles[end.tile] == self._tile else end
                for end in fifo.ends
            )
            fifos[fifo.name] = fifo._replace(ends=tuple(ends))
        added = Tile(None, self._builder.kind_of(tile), *tile, is_logical=False, label=None)
        changed = device.with_fifos(fifos.values())._replace(tiles=(*device.tiles, added))
        return f"with {', '.join(fifos)} on tile {tile}", changed

    def _without_a_channel(self) -> Iterator[_Change]:
        """Which of these ways suits the design is for its author to say, so the count only leaves the ends out."""
        device, sends = self._device, self._resource is Resource.MM2S
        excess = self._budgets.used(self._account) - self._resource.limit(self._budgets.limits(self._tile))
        is_core = self._builder.kind_of(self._tile) is TileKind.CORE
        if is_core and excess > 0 and self._resource in (Resource.S2MM, Resource.MM2S):
            gone = [each for each in self._names if each in device.fifos][:excess]
            fifos = [device.fifos[name]._replace(stream_ports=(0, None) if sends else (None, 0)) for name in gone]
            how = f"{'distribute' if sends else 'join'} in a mem tile, or share memory with a neighbour"
            text = f"if {', '.join(gone)} can do without a channel of this core: {how}"
            yield text, device.with_fifos(fifos)

    def _wider(self) -> Iterator[_Change]:
        for target in wider_devices(self._device.target)[:1]:
            yield f"on {target.name}", self._device._replace(target=target)

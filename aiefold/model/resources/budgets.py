"""Who takes what on each tile, and what runs short."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from enum import StrEnum
from typing import NamedTuple

from aiefold.access import TileKind
from aiefold.access.devices import DEFAULT_STACK_BYTES, TileResources
from aiefold.model.bd import Origin
from aiefold.model.machine import Place, Port
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.reach import CHANNELS_WITH_NEIGHBOURS, neighbours
from aiefold.model.resources.allocation import TileAllocation, allocated_bytes
from aiefold.model.resources.memory_layout import MemoryBlock, conflict, misfit
from aiefold.model.sequence import DIRECTIONS
from aiefold.wording import counted

STACK = "the stack"


class Resource(StrEnum):
    """Each is the name of its unit."""

    MEMORY = "byte"
    S2MM = "S2MM channel"
    MM2S = "MM2S channel"
    BDS = "BD"
    LOCKS = "lock"

    def limit(self, limits: TileResources) -> int:
        most = (limits.memory_bytes, *limits.channels, limits.descriptors, limits.locks)
        return most[list(Resource).index(self)]


class Claim(NamedTuple):
    origin: Origin
    name: str
    amount: int
    detail: str = ""


class Shortage(NamedTuple):
    origin: Origin
    message: str
    #: False where only the allocator of a later release can tell.
    is_certain: bool = True
    #: Whether it is of one number, which the tile lacks or which has two users, and not of the amount.
    is_of_a_number: bool = False


Account = tuple[Place, Resource]


class Budgets:
    def __init__(self, allocation: TileAllocation, left_out: Container[str] = ()) -> None:
        """The ObjectFifos that are `left_out` take nothing."""
        self.allocation, self._builder, self._left_out = allocation, allocation.builder, left_out
        self._device, self._tiles = self._builder.device, self._builder.placement.tiles
        self._pools = [pool for pool in self._builder.machine.pools if pool.name not in left_out]
        self.claims: dict[Account, list[Claim]] = defaultdict(list)
        #: The first of each account.
        self.shortages: dict[Account, Shortage] = {}
        self.blocks: dict[Place, list[MemoryBlock]] = defaultdict(list)
        self._count_memory()
        self._count_channels()
        self._count_bds()
        self._count_locks()

    def limits(self, tile: Place) -> TileResources:
        return self._device.target.resources[self._builder.kind_of(tile)]

    def used(self, account: Account) -> int:
        return sum(each.amount for each in self.claims.get(account, ()))

    def scheme(self, tile: Place) -> str | None:
        tiles = self._builder.placement.occupants.get(tile, ())
        return next(filter(None, (self._device.tiles[at].scheme for at in reversed(tiles))), None)

    def _name(self, tile: Place) -> str:
        return self._builder.machine.tile_name(tile)

    def _unnamed(self, origin: Origin) -> str:
        return f"the buffer on line {self._builder.machine.locate(origin).line}"

    def _short(self, account: Account, origin: Origin, message: str, *, is_certain: bool = True) -> None:
        self.shortages.setdefault(account, Shortage(origin, message, is_certain))

    def _bad_number(self, account: Account, origin: Origin, message: str) -> None:
        self.shortages.setdefault(account, Shortage(origin, message, is_of_a_number=True))

    def _check_totals(self, resource: Resource) -> None:
        """The one to blame is the largest, and the last of those."""
        for account, claims in self.claims.items():
            tile, limit = account[0], resource.limit(self.limits(account[0]))
            if account[1] is resource and self.used(account) > limit:
                message = f"{self._name(tile)} needs {counted(self.used(account), resource)}, and has {limit:,}"
                if resource is Resource.MEMORY and self._could_spill(tile):
                    message += "; its neighbours have no room for another of its objects"
                blamed = max(reversed(claims), key=lambda each: (each.origin is not None, each.amount))
                self._short(account, blamed.origin, message, is_certain=not self._may_share_a_channel(resource, claims))

    def _may_share_a_channel(self, resource: Resource, claims: list[Claim]) -> bool:
        """The newest mlir-aie may give packet-switched ObjectFifos one."""
        packed = sum(fifo.is_packet for each in claims if (fifo := self._device.fifos.get(each.name)))
        return resource in (Resource.S2MM, Resource.MM2S) and self._device.may_be_newest and packed > 1

    def _could_spill(self, tile: Place) -> bool:
        if self._builder.kind_of(tile) is not TileKind.MEM or not neighbours(self._device.target, tile):
            return False
        objects = (
            pool.object_bytes for pool in self._pools for each in pool.objects if self.allocation.homes[each] == tile
        )
        return sum(objects) > self.limits(tile).memory_bytes

    def _add_blocks(self, tile: Place, block: MemoryBlock, count: int = 1, remark: str = "") -> None:
        if not self.limits(tile).memory_bytes:
            return
        self.blocks[tile] += [block] * count
        details = (
            f"{count} x {block.size_bytes:,}" if count > 1 else "",
            f"at {block.address:#x}" if block.address else "",
            f"in bank {block.bank}" if block.bank is not None and block.address is None else "",
            remark,
        )
        claim = Claim(block.origin, block.name, count * block.size_bytes, ", ".join(filter(None, details)))
        self.claims[tile, Resource.MEMORY].append(claim)

    def _count_memory(self) -> None:
        for origin, at, size, address, bank, data_bytes in {each.tile: each for each in self._device.cores}.values():
            size = DEFAULT_STACK_BYTES if size is None else size
            address = 0 if address is None and bank is None else address
            self._add_blocks(self._tiles[at], MemoryBlock(origin, STACK, size, address, bank))
            if data_bytes:
                self._add_blocks(self._tiles[at], MemoryBlock(origin, "the core's data", data_bytes))
        for each in self._device.buffers:
            if each.tile is not None and -1 not in each.type.shape:
                facts = (allocated_bytes(each.type), each.address, each.bank, each.is_aligned)
                self._add_blocks(
                    self._tiles[each.tile], MemoryBlock(each.origin, each.label or self._unnamed(each.origin), *facts)
                )
        for pool in self._pools:
            own = self.allocation.tile_of(pool)
            for tile, count in Counter(self.allocation.homes[each] for each in pool.objects).items():
                remark = "shared" * pool.is_shared if tile == own else f"spilled from {self._name(own)}"
                self._add_blocks(tile, MemoryBlock(pool.origin, pool.name, pool.object_bytes), count, remark)
        self._check_totals(Resource.MEMORY)
        for tile in [each for each in self.blocks if (each, Resource.MEMORY) not in self.shortages]:
            self._check_layout(tile)

    def _check_layout(self, tile: Place) -> None:
        blocks, limits = self.blocks[tile], self.limits(tile)
        stated = conflict([each for each in blocks if each.address is not None], limits)
        if found := stated or misfit(blocks, limits, self.scheme(tile)):
            is_certain = bool(stated) or self._device.placer_release in KNOWN_PLACERS
            how = "" if stated else " as aiecc lays it out" if is_certain else " as mlir-aie 1.4.3 lays it out"
            message = f"{found.block.name} does not fit the memory of {self._name(tile)}{how}: {found.why}"
            doubt = "" if is_certain else "; aiefold does not know the allocator of this design's release"
            self._short((tile, Resource.MEMORY), found.block.origin, message + doubt, is_certain=is_certain)

    def _count_channels(self) -> None:
        placement, machine = self._builder.placement, self._builder.machine
        users: dict[Port, Claim] = {}
        for flow in self._device.flows:
            for port in (placement.port(each) for each in (*flow.sources, *flow.targets) if each.bundle == "DMA"):
                users.setdefault(port, Claim(flow.origin, machine.names.get(port, "a flow"), 1))
        started: dict[Port, int] = {}
        for dma in self._device.dmas:
            port = placement.port(dma.port)
            if started.setdefault(port, dma.port.tile) != dma.port.tile:
                self._clash(port, dma.task.origin, "this DMA", "another")
            users[port] = Claim(dma.task.origin, "a static DMA", 1)
        for name, port in placement.allocations.items():
            users.setdefault(port, Claim(None, name, 1))
        if trace := self.allocation.trace_port:
            users[trace] = Claim(self._device.trace, "the trace", 1)
        ends = {end: port for end, port in self.allocation.ports.items() if end[0] not in self._left_out}
        for (name, _), port in ends.items():
            origin = (self._device.fifos.get(name) or self._device.pools.endpoints[name]).origin
            if port in users:
                self._clash(port, origin, name, users[port].name)
            users[port] = Claim(origin, name, 1)
        numbered = [port for port in users if isinstance(port.number, int)]
        for port in sorted(numbered):
            self.claims[_account(port)].append(users[port]._replace(detail=f"channel {port.number}"))
        self._check_totals(Resource.S2MM)
        self._check_totals(Resource.MM2S)
        # A shim allocation has no line. The transfers that use it are told.
        for port in (each for each in numbered if users[each].origin is not None):
            if port.number not in range(most := self.limits(port.tile).channels[port.sends]):
                message = f"this uses {port.name_in_tile}, and {self._name(port.tile)} has {most} such channels"
                self._bad_number(_account(port), users[port].origin, message)
        for end, port in ends.items():
            is_spilled = port._replace(number=end) in self.allocation.spilled
            if is_spilled and port.number not in range(CHANNELS_WITH_NEIGHBOURS):
                message = (
                    f"{end[0]} has objects that spill from {self._name(port.tile)} and gets {DIRECTIONS[port.sends]} "
                    f"{port.number}, but only the first {CHANNELS_WITH_NEIGHBOURS} channels reach a neighbour"
                )
                self._short(_account(port), users[port].origin, message)

    def _clash(self, port: Port, origin: Origin, name: str, other: str) -> None:
        where = self._builder.machine.port_name(port, by_place=True)
        self._bad_number(_account(port), origin, f"aiecc puts {name} on {where}, which {other} uses too")

    def _count_bds(self) -> None:
        channels = [each for each in self.allocation.channels if each.bds and each.name not in self._left_out]
        for name, port, bds, _ in channels:
            claim = Claim(bds[0][0], name, len(bds), f"{DIRECTIONS[port.sends]} {port.number}")
            self.claims[port.tile, Resource.BDS].append(claim)
        self._check_totals(Resource.BDS)
        written = Counter[int]()
        for task, declared, *_ in self._device.dmas:
            written[declared.tile] += len(task.chain)
            if written[declared.tile] > (most := self.limits(tile := self._tiles[declared.tile]).descriptors):
                self._short((tile, Resource.BDS), task.origin, f"the DMA of {self._name(tile)} lists over {most} BDs")
        holders: dict[tuple[Place, int], Hashable] = {}
        for index, (_, port, bds, stated) in enumerate(channels):
            account, usable, name = (port.tile, Resource.BDS), self.allocation.usable_ids(port), self._name(port.tile)
            half = f"the {('even', 'odd')[usable.start > 0]} channels of {name}"
            for origin, bd_id in bds:
                if bd_id is None:
                    alike = [
                        c for c in channels if c.port.tile == port.tile and self.allocation.usable_ids(c.port) == usable
                    ]
                    need, largest = sum(len(each.bds) for each in alike), max(alike, key=lambda each: len(each.bds))
                    if need > len(usable):
                        self._short(account, largest.bds[0][0], f"{half} need {need} BDs, and have {len(usable)}")
                    break
                if bd_id not in usable and bd_id < self.limits(port.tile).descriptors:
                    self._bad_number(
                        account, origin, f"this is BD {bd_id}, and {half} reach {usable[0]} to {usable[-1]}"
                    )
                does = stated.get(bd_id, index)
                if holders.setdefault((port.tile, bd_id), does) != does:
                    self._bad_number(account, origin, f"this is BD {bd_id} of {name}, and so is another")

    def _count_locks(self) -> None:
        device, placement = self._device, self._builder.placement
        stated: dict[Place, list[Origin]] = defaultdict(list)
        numbers = set()
        for lock in device.locks:
            tile, number = key = placement.locks[lock.name]
            stated[tile].append(lock.origin)
            what, most = f"this is lock {number} of {self._name(tile)}", self.limits(tile).locks
            if lock.number is not None and number not in range(most):
                self._bad_number((tile, Resource.LOCKS), lock.origin, f"{what}, which has {most}")
            elif lock.number is not None and key in numbers:
                self._bad_number((tile, Resource.LOCKS), lock.origin, f"{what}, and so is another")
            numbers.add(key)
        for tile, origins in stated.items():
            self.claims[tile, Resource.LOCKS].append(Claim(origins[-1], "the design's own", len(origins)))
        for pool in (each for each in self._pools if each.locks):
            claim = Claim(pool.origin, pool.name, pool.locks, "shared" * pool.is_shared)
            self.claims[self.allocation.tile_of(pool), Resource.LOCKS].append(claim)
        # Up to 1.4, an end on a shim gets a pair that nothing uses.
        for (name, _), port in () if device.has_pools_lowering else placement.shim_ends.items():
            if (fifo := device.fifos.get(name)) and fifo.has_locks:
                self.claims[port.tile, Resource.LOCKS].append(Claim(fifo.origin, name, 2))
        self._check_totals(Resource.LOCKS)


def _account(port: Port) -> Account:
    return port.tile, Resource.MM2S if port.sends else Resource.S2MM

"""Where aiecc's default placer, the sequential one, puts logical tiles.

It is greedy and never goes back: first the cores, then the shim and mem tiles near them. It counts DMA channels and
nothing else, so several logical shim or mem tiles may become one tile, and share its BDs, locks and memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean

from aiefold.access import TileKind
from aiefold.model.device import DeviceModel, Fifo
from aiefold.model.machine import Place
from aiefold.model.reach import cascades_to, neighbours, reaches

_S2MM, _MM2S = _DIRECTIONS = (0, 1)
#: The releases whose placer is known. Up to 1.4 only cores draw a shim or mem tile to their column; later, any does.
KNOWN_PLACERS = {"1.3": True, "1.4": True, "1.4.3": False}
NEWEST_PLACER = "1.4.3"


class UnplaceableError(Exception):
    """The placer gives up, or aiefold cannot tell what it does."""

    def __init__(self, why: str, tile: int | None = None) -> None:
        super().__init__(why)
        #: The one at which it gives up.
        self.tile = tile


def place_tiles(device: DeviceModel) -> dict[int, Place]:
    """The place of each tile, with aiecc's default options."""
    stated = {at: (x, y) for at, (_, _, x, y, *_) in enumerate(device.tiles) if x is not None and y is not None}
    if all(at in stated for at, tile in enumerate(device.tiles) if tile.is_logical):
        return stated
    if why := next(_obstacles(device), None):
        raise UnplaceableError(why)
    placer = _Placer(device, stated)
    placer.place_pinned_tiles_and_cores()
    placer.place_shim_and_mem_tiles()
    return placer.places


def _obstacles(device: DeviceModel) -> Iterator[str]:
    target = device.target
    for tile in (each for each in device.tiles if each.is_logical):
        if tile.kind is None:
            yield "this is no core, mem tile or shim tile with a DMA"
            continue
        rows = [row for row in range(target.rows) if target.kind_of_row(row) is tile.kind]
        if tile.column not in (None, *range(target.columns)) or tile.row not in (None, *rows):
            yield f"{target.name} has no such {tile.kind.value} tile"
    if device.placer_release not in KNOWN_PLACERS:
        yield f"aiefold does not know the placer of mlir-aie {device.placer_release}"
    if not target.name.startswith("npu"):
        yield f"aiefold does not know which shims of {target.name} have a DMA"
    yield from (f"{each.name} hides connections" for each in device.unread if each.connects_tiles and each.obstacle)
    yield from (f"the attribute '{min(fifo.unknown)}' may bear on it" for fifo in device.fifos.values() if fifo.unknown)
    if device.pools.endpoints:
        yield "its pools hide connections"
    for link in device.links:
        if not (link.inputs and link.outputs and device.fifos.keys() >= {*link.inputs, *link.outputs}):
            yield "this link does not name its ObjectFifos"
    if any(
        not sources or any(device.tiles[at].kind is None for at in (*sources, *targets))
        for sources, targets in _nets(device)
    ):
        yield "a connection does not name its tiles"


class _Placer:
    def __init__(self, device: DeviceModel, stated: dict[int, Place]) -> None:
        self._model, self._device, self._tiles = device, device.target, device.tiles
        self._follows_cores_only = KNOWN_PLACERS[device.placer_release]
        self._reaches = partial(reaches, device.target)
        # It keeps no account of an `aie.tile`, and may put a logical tile on one.
        self._logical = [index for index, tile in enumerate(self._tiles) if tile.is_logical]
        self.places = stated
        self._sites: dict[TileKind | None, list[Place]] = defaultdict(list)
        for column in range(device.target.columns):
            for row in range(device.target.rows):
                self._sites[device.target.kind_of_row(row)].append((column, row))
        self._free_cores = dict.fromkeys(self._sites[TileKind.CORE])
        #: The cores that would rather keep a place for their peers.
        self._claims: dict[Place, set[int]] = defaultdict(set)
        self._channels = channels_needed(device)
        self._taken: Counter[tuple[Place, int]] = Counter()
        #: By core and direction, the logical core at the other end of each of its ObjectFifos.
        self._peers: dict[tuple[int, int], list[int]] = defaultdict(list)
        for producer, *consumers in map(_tiles_of, device.fifos.values()):
            for consumer in consumers:
                if producer != consumer and _may_be_neighbours(device, producer, consumer):
                    self._peers[producer, _MM2S].append(consumer)
                    self._peers[consumer, _S2MM].append(producer)
        self._ties = defaultdict(list)
        buffers = (each for each in device.buffers if each.tile is not None)
        uses = {(core, each.tile or 0) for each in buffers for core in each.users if _are_logical_cores(device, core)}
        cascades = {(source, target) for _, source, target in device.cascades if isinstance(target, int)}
        for holds, pairs in ((self._reaches, uses), (cascades_to, cascades)):
            for pair in pairs:
                for tile in pair:
                    self._ties[tile].append((holds, pair))

    def place_pinned_tiles_and_cores(self) -> None:
        def urgency(tile: int) -> tuple[int, int, int]:
            most = max(map(self._neighbours_needed, [tile, *self._all_peers(tile)]))
            return self._tiles[tile][2:4].count(None), -most, -self._neighbours_needed(tile)

        for tile in sorted(self._logical, key=urgency):
            is_core = self._tiles[tile].kind is TileKind.CORE
            if tile in self.places and not self._keeps_ties(tile, self.places[tile]):
                raise UnplaceableError("it is out of reach of a buffer or a cascade", tile)
            if tile in self.places or is_core:
                self._take(tile, self.places.get(tile) or self._site_for_core(tile))
            if is_core:
                self._free_cores.pop(self.places[tile], None)
                for site in self._free_neighbours(self.places[tile]) if self._neighbours_needed(tile) else ():
                    self._claims[site].add(tile)

    def place_shim_and_mem_tiles(self) -> None:
        far_ends = _far_ends(self._model)
        left = [tile for tile in self._logical if tile not in self.places]
        for tile in sorted(left, key=lambda tile: -self._channels[tile, _S2MM] - self._channels[tile, _MM2S]):
            # A stated column is no more than a wish.
            kind, wished = self._tiles[tile].kind, self._tiles[tile].column
            wished = self._central_column(tile, far_ends) if wished is None else wished
            choices = [
                (abs(site[0] - wished), self._taken[site, _S2MM] + self._taken[site, _MM2S], site)
                for site in self._sites[kind]
                if self._has_channels(tile, site)
            ]
            if not choices:
                raise UnplaceableError(f"no {kind and kind.value} tile has enough DMA channels left", tile)
            self._take(tile, min(choices)[2])

    def _take(self, tile: int, site: Place) -> None:
        if not self._has_channels(tile, site):
            raise UnplaceableError("it needs more DMA channels than its tile has left", tile)
        self.places[tile] = site
        self._taken.update({(site, direction): self._channels[tile, direction] for direction in _DIRECTIONS})

    def _has_channels(self, tile: int, site: Place) -> bool:
        most = self._device.resources[self._device.kind_of_row(site[1])].channels
        return all(self._taken[site, way] + self._channels[tile, way] <= most[way] for way in _DIRECTIONS)

    def _site_for_core(self, tile: int) -> Place:
        column, row = self._tiles[tile].column, self._tiles[tile].row
        sites = [site for site in self._free_cores if column in (None, site[0]) and row in (None, site[1])]
        if self._neighbours_needed(tile):
            outer_rows = (self._device.mem_tile_rows + 1, self._device.rows - 1)
            sites.sort(key=lambda site: (site[0], site[1] in outer_rows))
        peers = set(self._all_peers(tile))
        for site in sorted(sites, key=lambda site: not self._claims[site] <= peers):
            if self._keeps_ties(tile, site) and (not peers or self._suits_peers(tile, site)):
                return site
        wanted = " within reach of its buffers, cascades and ObjectFifos" if sites else ""
        raise UnplaceableError(f"no core is left{wanted}", tile)

    def _keeps_ties(self, tile: int, site: Place) -> bool:
        places = self.places | {tile: site} if self._ties[tile] else {}
        return all(holds(places[a], places[b]) for holds, (a, b) in self._ties[tile] if a in places and b in places)

    def _suits_peers(self, tile: int, site: Place) -> bool:
        """Whether this core and its placed peers can still have the neighbours that they need."""
        places = self.places | {tile: site}

        def reached(core: int, direction: int) -> list[bool]:
            return [
                self._reaches(places[core], places[peer]) for peer in self._peers[core, direction] if peer in places
            ]

        ends = [(tile, direction) for direction in _DIRECTIONS]
        missing = sum(max(0, self._excess(*end) - sum(reached(*end))) for end in ends)
        ends += [
            (peer, 1 - direction) for _, direction in ends for peer in self._peers[tile, direction] if peer in places
        ]
        return missing <= len(self._free_neighbours(site)) and all(
            reached(*end).count(False) <= len(self._peers[end]) - self._excess(*end) for end in ends
        )

    def _all_peers(self, tile: int) -> list[int]:
        return self._peers[tile, _S2MM] + self._peers[tile, _MM2S]

    def _excess(self, tile: int, direction: int) -> int:
        """How many of a core's ObjectFifos find no channel, and so must share memory."""
        most = self._device.resources[TileKind.CORE].channels[direction]
        return max(0, len(self._peers[tile, direction]) + self._channels[tile, direction] - most)

    def _neighbours_needed(self, tile: int) -> int:
        return self._excess(tile, _S2MM) + self._excess(tile, _MM2S) if self._tiles[tile].kind is TileKind.CORE else 0

    def _free_neighbours(self, site: Place) -> list[Place]:
        return [each for each in neighbours(self._device, site) if each in self._free_cores]

    def _central_column(self, tile: int, far_ends: Mapping[int, list[Sequence[int]]]) -> int:
        """The column with the shortest routes. A broadcast costs nothing from within its span."""

        def columns(end: int) -> Iterator[int]:
            if (column := self._drawing_column(end)) is not None:
                yield column
            elif end != tile and self._tiles[end].is_logical:
                beyond = (self._drawing_column(each) for ends in far_ends[end] for each in ends)
                yield from (each for each in beyond if each is not None)

        spans = [span for ends in far_ends[tile] if (span := [each for end in ends for each in columns(end)])]
        if not spans:
            return 0
        mean, bounds = fmean(each for span in spans for each in span), [(min(span), max(span)) for span in spans]
        return min(
            range(self._device.columns),
            key=lambda column: (sum(max(low - column, 0, column - high) for low, high in bounds), abs(column - mean)),
        )

    def _drawing_column(self, tile: int) -> int | None:
        kind, stated = self._tiles[tile].kind, self._tiles[tile].column
        if self._follows_cores_only and kind is not TileKind.CORE:
            return None
        return self.places[tile][0] if stated is None and tile in self.places else stated


def _are_logical_cores(device: DeviceModel, *tiles: int) -> bool:
    return all(device.tiles[each].is_logical and device.tiles[each].kind is TileKind.CORE for each in tiles)


def _may_be_neighbours(device: DeviceModel, *tiles: int) -> bool:
    return device.target.shares_memory and _are_logical_cores(device, *tiles)


def channels_needed(device: DeviceModel) -> Counter[tuple[int, int]]:
    """By tile and direction. An ObjectFifo between logical cores counts for none, since they may become neighbours."""
    needed: Counter[tuple[int, int]] = Counter()
    link_inputs = {name for link in device.links for name in link.inputs}
    link_outputs = {name for link in device.links for name in link.outputs}
    for name, fifo in device.fifos.items():
        producer, *consumers = _tiles_of(fifo)
        by_dma = [consumer for consumer in consumers if not _may_be_neighbours(device, producer, consumer)]
        needed.update((consumer, _S2MM) for consumer in by_dma if name not in link_inputs)
        needed[producer, _MM2S] += bool(by_dma) and name not in link_outputs
    for link in device.links:
        inputs, outputs = (side[:1] if link.takes_turns else side for side in (link.inputs, link.outputs))
        # The first consumer of the first input pays for the link, even where another one holds it.
        for tile in _tiles_of(device.fifos[inputs[0]])[1:2]:
            needed.update({(tile, _S2MM): len(inputs), (tile, _MM2S): len(outputs)})
    ports = {port for flow in device.flows for port in (*flow.sources, *flow.targets) if port.bundle == "DMA"}
    needed.update((port.tile, int(port.sends)) for port in ports if port.number is not None)
    return needed


def _tiles_of(fifo: Fifo) -> list[int]:
    return [end.tile for end in fifo.ends]


def _nets(device: DeviceModel) -> Iterator[tuple[list[int], list[int]]]:
    """The tiles at the start and at the end of each ObjectFifo and flow."""
    yield from ((tiles[:1], tiles[1:]) for tiles in map(_tiles_of, device.fifos.values()))
    yield from (([port.tile for port in flow.sources], [port.tile for port in flow.targets]) for flow in device.flows)


def _far_ends(device: DeviceModel) -> dict[int, list[Sequence[int]]]:
    """For each tile, the tiles at the other side of each of its flows and ObjectFifos."""
    far_ends: dict[int, list[Sequence[int]]] = defaultdict(list)
    for sources, targets in _nets(device):
        for near, far in ((sources, targets), (targets, sources)):
            for tile in near:
                far_ends[tile].append(far)
    return far_ends

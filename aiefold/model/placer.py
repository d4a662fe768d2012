"""Where aiecc's default placer, the sequential one, puts logical tiles.

It is greedy and never goes back: first the cores, then the shim and mem tiles near them. It counts DMA channels and
nothing else, so several logical shim or mem tiles may become one tile, and share its BDs, locks and memory.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from aiefold.access import Device, TileKind

#: A column and a row.
Place = tuple[int, int]
_S2MM, _MM2S = _DIRECTIONS = (0, 1)


class SpareCoordinate(int):
    """A column or row that only keeps a tile apart from others, while its real place is not known."""

    def __repr__(self) -> str:
        return "?"


class DeclaredTile(NamedTuple):
    kind: TileKind
    column: int | None = None
    row: int | None = None
    #: The placer keeps no account of an `aie.tile`, and may put a logical tile on it.
    is_logical: bool = True


class FifoTiles(NamedTuple):
    producer: int
    consumers: Sequence[int]


class FlowEnd(NamedTuple):
    tile: int
    #: None for a port that is not the DMA's.
    dma_channel: int | None


@dataclass(frozen=True, kw_only=True)
class Netlist:
    """What the placer sees of a device. A tile is its index in `tiles`, which has the order of the text."""

    tiles: Sequence[DeclaredTile]
    fifos: Mapping[str, FifoTiles]
    #: The names of each link's inputs, and of its outputs.
    links: Sequence[tuple[Sequence[str], Sequence[str]]] = ()
    #: The sources and the destinations of each flow and packet flow.
    flows: Sequence[tuple[Sequence[FlowEnd], Sequence[FlowEnd]]] = ()
    cascades: Sequence[tuple[int, int]] = ()
    #: A core, and the tile of a buffer that it uses.
    buffer_uses: Sequence[tuple[int, int]] = ()


class UnplaceableError(Exception):
    """The placer gives up at this tile."""

    def __init__(self, tile: int, why: str) -> None:
        super().__init__(why)
        self.tile = tile


def place_tiles(device: Device, netlist: Netlist, *, follows_cores_only: bool = True) -> list[Place]:
    """The place of each tile, on a device all of whose shim tiles have a DMA.

    Up to mlir-aie 1.4 only cores draw a shim or mem tile to their column. Later, any tile does whose column is settled.
    """
    placer = _Placer(device, netlist, follows_cores_only)
    placer.place_pinned_tiles_and_cores()
    placer.place_shim_and_mem_tiles()
    return [placer.places[tile] for tile in range(len(netlist.tiles))]


class _Placer:
    def __init__(self, device: Device, netlist: Netlist, follows_cores_only: bool) -> None:
        self._device, self._netlist, self._tiles = device, netlist, netlist.tiles
        self._follows_cores_only = follows_cores_only
        self._logical = [index for index, tile in enumerate(self._tiles) if tile.is_logical]
        self.places = {
            index: (column, row)
            for index, (_, column, row, _) in enumerate(self._tiles)
            if column is not None and row is not None
        }
        self._sites: dict[TileKind, list[Place]] = defaultdict(list)
        for column in range(device.columns):
            for row in range(device.rows):
                self._sites[device.kind_of_row(row)].append((column, row))
        self._free_cores = dict.fromkeys(self._sites[TileKind.CORE])
        #: The cores that would rather keep a place for their peers.
        self._claims: dict[Place, set[int]] = defaultdict(set)
        self._channels = _channels_needed(netlist)
        self._taken: Counter[tuple[Place, int]] = Counter()
        #: By core and direction, the logical core at the other end of each of its ObjectFifos.
        self._peers: dict[tuple[int, int], list[int]] = defaultdict(list)
        for producer, consumers in netlist.fifos.values():
            for consumer in consumers:
                if producer != consumer and _are_logical_cores(netlist, producer, consumer):
                    self._peers[producer, _MM2S].append(consumer)
                    self._peers[consumer, _S2MM].append(producer)
        self._ties = defaultdict(list)
        uses = [(core, owner) for core, owner in netlist.buffer_uses if _are_logical_cores(netlist, core)]
        for holds, pairs in ((self._reaches, uses), (_cascades_to, netlist.cascades)):
            for pair in pairs:
                for tile in pair:
                    self._ties[tile].append((holds, pair))

    def place_pinned_tiles_and_cores(self) -> None:
        def urgency(tile: int) -> tuple[int, int, int]:
            most = max(map(self._neighbours_needed, [tile, *self._all_peers(tile)]))
            return self._tiles[tile][1:3].count(None), -most, -self._neighbours_needed(tile)

        for tile in sorted(self._logical, key=urgency):
            is_core = self._tiles[tile].kind is TileKind.CORE
            if tile in self.places and not self._keeps_ties(tile, self.places[tile]):
                raise UnplaceableError(tile, "it is out of reach of a buffer or a cascade")
            if tile in self.places or is_core:
                self._take(tile, self.places.get(tile) or self._site_for_core(tile))
            if is_core:
                self._free_cores.pop(self.places[tile], None)
                for site in self._free_neighbours(self.places[tile]) if self._neighbours_needed(tile) else ():
                    self._claims[site].add(tile)

    def place_shim_and_mem_tiles(self) -> None:
        far_ends = _far_ends(self._netlist)
        left = [tile for tile in self._logical if tile not in self.places]
        for tile in sorted(left, key=lambda tile: -self._channels[tile, _S2MM] - self._channels[tile, _MM2S]):
            # A stated column is no more than a wish.
            kind, wished, _, _ = self._tiles[tile]
            wished = self._central_column(tile, far_ends) if wished is None else wished
            choices = [
                (abs(site[0] - wished), self._taken[site, _S2MM] + self._taken[site, _MM2S], site)
                for site in self._sites[kind]
                if self._has_channels(tile, site)
            ]
            if not choices:
                raise UnplaceableError(tile, f"no {kind.value} tile has enough DMA channels left")
            self._take(tile, min(choices)[2])

    def _take(self, tile: int, site: Place) -> None:
        if not self._has_channels(tile, site):
            raise UnplaceableError(tile, "it needs more DMA channels than its tile has left")
        self.places[tile] = site
        self._taken.update({(site, direction): self._channels[tile, direction] for direction in _DIRECTIONS})

    def _has_channels(self, tile: int, site: Place) -> bool:
        most = self._device.dmas[self._tiles[tile].kind].channels_per_direction
        return all(self._taken[site, direction] + self._channels[tile, direction] <= most for direction in _DIRECTIONS)

    def _site_for_core(self, tile: int) -> Place:
        _, column, row, _ = self._tiles[tile]
        sites = [site for site in self._free_cores if column in (None, site[0]) and row in (None, site[1])]
        if self._neighbours_needed(tile):
            outer_rows = (self._device.mem_tile_rows + 1, self._device.rows - 1)
            sites.sort(key=lambda site: (site[0], site[1] in outer_rows))
        peers = set(self._all_peers(tile))
        for site in sorted(sites, key=lambda site: not self._claims[site] <= peers):
            if self._keeps_ties(tile, site) and (not peers or self._suits_peers(tile, site)):
                return site
        raise UnplaceableError(tile, "no core is left that suits it")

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
        most = self._device.dmas[TileKind.CORE].channels_per_direction
        return max(0, len(self._peers[tile, direction]) + self._channels[tile, direction] - most)

    def _neighbours_needed(self, tile: int) -> int:
        return self._excess(tile, _S2MM) + self._excess(tile, _MM2S) if self._tiles[tile].kind is TileKind.CORE else 0

    def _free_neighbours(self, site: Place) -> list[Place]:
        return [each for each in _neighbours(site) if each in self._free_cores]

    def _reaches(self, core: Place, memory: Place) -> bool:
        is_mem_tile_below = memory[1] < core[1] and self._device.kind_of_row(memory[1]) is TileKind.MEM
        return memory == core or (memory in _neighbours(core) and not is_mem_tile_below)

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
        kind, stated, _, _ = self._tiles[tile]
        if self._follows_cores_only and kind is not TileKind.CORE:
            return None
        return self.places[tile][0] if stated is None and tile in self.places else stated


def _neighbours(core: Place) -> list[Place]:
    """Those whose memory a core reaches: not the eastern one."""
    column, row = core
    return [(column, row - 1), (column, row + 1), (column - 1, row)]


def _cascades_to(source: Place, target: Place) -> bool:
    return target in ((source[0], source[1] - 1), (source[0] + 1, source[1]))


def _are_logical_cores(netlist: Netlist, *tiles: int) -> bool:
    return all(netlist.tiles[each].is_logical and netlist.tiles[each].kind is TileKind.CORE for each in tiles)


def _channels_needed(netlist: Netlist) -> Counter[tuple[int, int]]:
    """By tile and direction. An ObjectFifo between logical cores counts for none, since they may become neighbours."""
    needed: Counter[tuple[int, int]] = Counter()
    link_inputs = {name for inputs, _ in netlist.links for name in inputs}
    link_outputs = {name for _, outputs in netlist.links for name in outputs}
    for name, (producer, consumers) in netlist.fifos.items():
        by_dma = [consumer for consumer in consumers if not _are_logical_cores(netlist, producer, consumer)]
        needed.update((consumer, _S2MM) for consumer in by_dma if name not in link_inputs)
        needed[producer, _MM2S] += bool(by_dma) and name not in link_outputs
    for inputs, outputs in netlist.links:
        # The first consumer of the first input pays for the link, even where another one holds it.
        for tile in netlist.fifos[inputs[0]].consumers[:1]:
            needed.update({(tile, _S2MM): len(inputs), (tile, _MM2S): len(outputs)})
    ports = {
        (end, direction)
        for sources, targets in netlist.flows
        for direction, ends in ((_MM2S, sources), (_S2MM, targets))
        for end in ends
    }
    needed.update((end.tile, direction) for end, direction in ports if end.dma_channel is not None)
    return needed


def _far_ends(netlist: Netlist) -> dict[int, list[Sequence[int]]]:
    """For each tile, the tiles at the other side of each of its flows and ObjectFifos."""
    nets: list[tuple[Sequence[int], Sequence[int]]] = [
        ([fifo.producer], fifo.consumers) for fifo in netlist.fifos.values()
    ]
    nets += [([end.tile for end in sources], [end.tile for end in targets]) for sources, targets in netlist.flows]
    far_ends: dict[int, list[Sequence[int]]] = defaultdict(list)
    for sources, targets in nets:
        for near, far in ((sources, targets), (targets, sources)):
            for tile in near:
                far_ends[tile].append(far)
    return far_ends

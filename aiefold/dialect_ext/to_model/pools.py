"""Reads pools, endpoints and routes, in both of their spellings."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

from mlir import ir

from aiefold.access import Dim
from aiefold.dialect_ext.syntax import structs
from aiefold.dialect_ext.syntax.table import attributes_of
from aiefold.dialect_ext.to_model.bds import packet_of, padding_of
from aiefold.dialect_ext.to_model.fifos import object_of
from aiefold.dialect_ext.views.device import ROUTE_ENDS, ROUTES, children, enum_case
from aiefold.dialect_ext.views.values import integer, symbol_name
from aiefold.model.device import Unread, why_unknown
from aiefold.model.pools import Endpoint, Pool, PoolRoute, Segment, StatedPools

_POOL, _CORE_END, _DMA_END = (f"aie.objectfifo.{name}" for name in ("pool", "core_endpoint", "dma_endpoint"))
_FIELD = re.compile(r"(\w+) = (@?[^,>]+)")
#: Binary locks are AIE1's, and a kept header is data that no pool has room for.
_NOT_FOLLOWED = ("locks", "keep_pkt_header")

Ops = Mapping[str, Sequence[ir.Operation]]


def read_pools(ops: Ops, tile_of: Callable[[ir.Operation], int]) -> StatedPools:
    """`ops` are those of a device, by name."""
    routes = tuple(
        PoolRoute(
            op.location,
            _names(op.attributes.get("source")),
            _names(op.attributes.get("destinations")),
            "packet" in op.attributes,
        )
        for name in ROUTES
        for op in ops[name]
    )
    sources = {name for route in routes for name in route.sources}
    pools = {_name(op): op for op in ops[_POOL]}
    endpoints = {
        _name(op): _endpoint(op, tile_of(op), pools, is_source=_name(op) in sources)
        for name in (_CORE_END, _DMA_END, *ROUTE_ENDS)
        for op in ops[name]
    }
    routed = {name for route in routes for name in (*route.sources, *route.targets)}
    for op in (*ops[_DMA_END], *(op for name in ROUTE_ENDS for op in ops[name])):
        if (name := _name(op)) not in routed and (end := endpoints[name]).channel is not None and not end.turns:
            endpoints[name] = end._replace(is_allocated=True, packet=packet_of(op.attributes.get("packet")))
            if not end.pool:
                del endpoints[name]  # A flow and a shim allocation say all that it did.
    return StatedPools({name: _pool(op, tile_of(op), endpoints) for name, op in pools.items()}, endpoints, routes)


def unread_in_pools(ops: Ops) -> Iterator[Unread]:
    for op in (each for each in ops[_POOL] if not _segment_fields(each)):
        yield Unread(op.location, _POOL, "a pool that states no segment may get no locks; state one", True)
    for name in (_POOL, _CORE_END, _DMA_END, *ROUTE_ENDS, *ROUTES):
        for op in ops[name]:
            if unknown := set(op.attributes.keys()) - attributes_of(name).difference(_NOT_FOLLOWED):
                yield Unread(op.location, name, why_unknown(unknown), True)


def _name(op: ir.Operation) -> str:
    return f"@{symbol_name(op.attributes.get('sym_name'))}"


def _names(attribute: ir.Attribute | None) -> tuple[str, ...]:
    listed = attribute if isinstance(attribute, ir.ArrayAttr) else () if attribute is None else [attribute]
    return tuple(f"@{symbol_name(each)}" for each in listed)


def _segment_fields(pool: ir.Operation) -> list[dict[str, str]]:
    """At first segments were attributes, and then they became ops."""
    if isinstance(listed := pool.attributes.get("segments"), ir.ArrayAttr):
        return [
            {name: text.replace('"', "") for name, text in _FIELD.findall(structs.tidy(str(each)))} for each in listed
        ]
    return [
        {
            name: f"@{symbol}" if (symbol := symbol_name(value)) else str(integer(value))
            for name, value in op.attributes.items()
        }
        for op in children(pool)
        if op.name == "aie.objectfifo.segment"
    ]


def _pool(op: ir.Operation, tile: int, endpoints: Mapping[str, Endpoint]) -> Pool:
    attributes, name, stated = op.attributes, _name(op), op.attributes.get("elemType")
    type_, shape = object_of(stated.value if isinstance(stated, ir.TypeAttr) else None)
    elements = prod(shape) if type_.kind == "memref" else 0
    segments = []
    for index, fields in enumerate(_segment_fields(op) or [{"size": str(elements)}]):
        start, size = (int(text) if (text := fields.get(key, "")).isdigit() else 0 for key in ("offset", "size"))
        users = [end for end in endpoints.values() if end.pool == name and index in end.segments]
        filler, drainer = (
            next((end.fifo for end in users if end.drains == drains and end.fifo), name) for drains in (False, True)
        )
        locks = fields.get("produceLock", ""), fields.get("consumeLock", "")
        segments.append(Segment(range(start, start + size), filler, drainer, locks if all(locks) else None))
    repeat, initial = integer(attributes.get("repeatCount")), attributes.get("initValues")
    return Pool(
        op.location,
        (name, 0),
        tile,
        type_,
        elements,
        integer(attributes.get("depth")) or 0,
        tuple(segments),
        1 if repeat is None else repeat,
        tuple(map(str, initial)) if isinstance(initial, ir.ArrayAttr) else (),
        str(attributes.get("disableSynchronization")) != "true",
        _names(attributes["buffers"]) if "buffers" in attributes else None,
    )


def _endpoint(op: ir.Operation, tile: int, pools: Mapping[str, ir.Operation], *, is_source: bool) -> Endpoint:
    attributes, name = op.attributes, _name(op)
    fifo, channel = symbol_name(attributes.get("fifoName")), integer(attributes.get("channelIndex"))
    if op.name in ROUTE_ENDS:
        bundle = enum_case("bundle", attributes.get("bundle")) or "?"
        return Endpoint(
            op.location, (name, int(not is_source)), tile, bundle, is_source, channel=channel, fifo=fifo and f"@{fifo}"
        )
    drains, pool = enum_case("role", attributes.get("role")) == "drains", f"@{symbol_name(attributes.get('pool'))}"
    known = [fields.get("sym_name") for fields in _segment_fields(pools[pool])] if pool in pools else []
    chosen = attributes.get("segments")
    if isinstance(chosen, ir.DenseI32ArrayAttr):
        segments = tuple(chosen)
    else:
        segments = tuple(known.index(each) if each in known else -1 for each in _names(chosen))
    dims, padding = (structs.inner_lists(str(attributes.get(key))) for key in ("dimensions", "padDimensions"))
    return Endpoint(
        op.location,
        (name, int(drains == (op.name == _CORE_END))),
        tile,
        None if op.name == _CORE_END else "DMA",
        drains,
        pool,
        (0,) if chosen is None and len(known) < 2 else segments,
        tuple(tuple(Dim(*pair) for pair in structs.parse_pairs(each) or ()) for each in dims),
        tuple(map(padding_of, padding)),
        integer(attributes.get("padValue")) or 0,
        rounds=integer(attributes.get("iterCount")),
        channel=channel,
        turns=tuple((each, 1) for each in _names(attributes.get("dispatch"))),
        fifo=fifo and f"@{fifo}",
    )

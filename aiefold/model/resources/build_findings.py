"""All that keeps aiecc from building a device, whatever its sequence does."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from aiefold.access import TileKind
from aiefold.model.core_code import CoreProgram, every_op
from aiefold.model.device import DeviceModel
from aiefold.model.findings import Fault, Finding, undecided
from aiefold.model.machine import Machine, Port
from aiefold.model.placer import KNOWN_PLACERS
from aiefold.model.resources import logical_tiles, topology
from aiefold.model.resources.allocation import TileAllocation
from aiefold.model.resources.budgets import Account, Budgets, Resource
from aiefold.model.resources.cores import CoreNeeds
from aiefold.model.resources.remedies import Remedies
from aiefold.model.sequence import pushed_tasks
from aiefold.wording import aligned, counted

_CODES = {Resource.MEMORY: Fault.OUT_OF_MEMORY, Resource.BDS: Fault.OUT_OF_BDS, Resource.LOCKS: Fault.OUT_OF_LOCKS}
#: A remedy is looked for in this many findings, since each search lowers the design several times.
_MOST_MENDED = 4
_MOST_ROWS = 24
#: Lowers a device with these cores, with or without a guess at a placement that is not known.
Lowering = Callable[[DeviceModel, Sequence[CoreProgram], bool], TileAllocation]


def budgets_of(allocation: TileAllocation) -> Budgets:
    """Where the placement is not known, these are the least that any needs."""
    device, placement = allocation.builder.device, allocation.builder.placement
    return Budgets(allocation, () if placement.is_known else set(logical_tiles.may_share_memory(device, placement)))


def build_findings(allocation: TileAllocation, cores: Sequence[CoreProgram], lower: Lowering) -> list[Finding]:
    builder, budgets = allocation.builder, budgets_of(allocation)
    if missing := list(topology.missing_tiles(builder)):
        return missing
    needs, found, held, outlines = CoreNeeds(budgets), list[Finding](), Counter[str](), []
    for core in cores:
        ops = list(every_op(core.code.ops))
        found += needs.findings(core, ops) if builder.placement.kind(core.tile) is TileKind.CORE else ()
        # Of a core's program, only these bear on the objects that it gets.
        if on_fifos := {(op.kind, *op.facts.values()): op for op in ops if "fifo" in op.facts}:
            outlines.append(core._replace(code=core.code._replace(ops=tuple(on_fifos.values()))))
        for op in on_fifos.values():
            held[op.facts["fifo"]] = max(held[op.facts["fifo"]], op.facts["size"])

    def count(device: DeviceModel) -> Budgets:
        return budgets_of(lower(device, outlines, builder.placement.is_assumed))

    shortages = list(_shortages(budgets, count, held))
    # A tile that is short of channels by itself says more than the placer, which gives up at it.
    if all(each.code is not Fault.OUT_OF_CHANNELS for each in shortages):
        found += (*logical_tiles.refusal(builder), *topology.unroutable(builder))
    found += (*topology.misplaced(builder), *topology.late_tile(allocation, {core.tile for core in outlines}))
    found += topology.refused_before_pools(allocation)
    return [*shortages, *found, *logical_tiles.dependence(builder)]


def tasks_out_of_reach(allocation: TileAllocation, machine: Machine) -> Iterator[Finding]:
    """Up to 1.4.3, a task gets its ids as if it were on channel 0."""
    steps = machine.steps if allocation.builder.device.placer_release in KNOWN_PLACERS else ()
    for task, channel in pushed_tasks(steps):
        first_id = allocation.usable_ids(Port.of(channel)).start if channel.row else 0
        for bd in (each for each in task.bds if first_id and each.bd_id is None):
            message = (
                f"mlir-aie 1.4.3 and earlier give this BD an id below {first_id}, which "
                f"{machine.port_name(Port.of(channel), by_place=True)} does not reach; state a bd_id from {first_id} up"
            )
            yield Finding(Fault.OUT_OF_BDS, message, machine.locate(bd.origin), "warning")


def _shortages(budgets: Budgets, count: Callable[[DeviceModel], Budgets], held: Mapping[str, int]) -> Iterator[Finding]:
    """Tiles with the same budget get one finding."""
    machine = budgets.allocation.builder.machine
    alike: dict[Hashable, list[Account]] = defaultdict(list)
    for (tile, resource), shortage in budgets.shortages.items():
        amounts = sorted(each.amount for each in budgets.claims[tile, resource])
        alike[shortage.message.replace(machine.tile_name(tile), ""), resource, *amounts].append((tile, resource))
    for index, (account, *others) in enumerate(alike.values()):
        origin, message, is_certain, is_of_a_number = budgets.shortages[account]
        position, code = machine.locate(origin), _CODES.get(account[1], Fault.OUT_OF_CHANNELS)
        finding = Finding(code, message, position) if is_certain else undecided(message, position)
        if not is_of_a_number:
            finding = finding.with_note(_table(budgets, account))
        if index < _MOST_MENDED and (remedies := Remedies(budgets, account, count, held).found()):
            finding = finding.with_note(f"it fits {', or '.join(remedies)}")
        if others:
            rest = f" and {counted(len(others) - 1, 'other tile')}" * (len(others) > 1)
            where = machine.locate(budgets.shortages[others[0]].origin)
            finding = finding.with_note(f"the same holds for {machine.tile_name(others[0][0])}{rest}", where)
        yield finding


def _table(budgets: Budgets, account: Account) -> str:
    (tile, resource), claims = account, sorted(budgets.claims[account], key=lambda each: -each.amount)
    rows = [(each.name, each.amount, each.detail) for each in claims[:_MOST_ROWS]]
    if rest := claims[_MOST_ROWS:]:
        rows.append((f"{len(rest)} more", sum(each.amount for each in rest), ""))
    rows.append(("total", budgets.used(account), f"of {resource.limit(budgets.limits(tile)):,}"))
    table = aligned([("", name, f"{amount:,}", detail) for name, amount, detail in rows], right={2})
    return f"the {resource}s of {budgets.allocation.builder.machine.tile_name(tile)} go to:\n{table}"

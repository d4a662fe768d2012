"""What a design takes of each tile."""

from collections import Counter

from aiefold.errors import Diagnostic
from aiefold.model.machine import Place
from aiefold.model.resources.budgets import Budgets, Resource
from aiefold.report.explanation import Taker, TileBudget, Usage


def tile_budgets(budgets: Budgets) -> list[TileBudget]:
    builder = budgets.allocation.builder

    def usage(tile: Place, resource: Resource) -> Usage:
        amounts = Counter[str]()
        for claim in budgets.claims.get((tile, resource), ()):
            amounts[claim.name] += claim.amount
        takers = tuple(Taker(*each) for each in amounts.most_common())
        return Usage(amounts.total(), resource.limit(budgets.limits(tile)), takers)

    return [
        TileBudget(
            builder.machine.tile_name(tile).removeprefix("tile "),
            builder.kind_of(tile).name.lower(),
            *(usage(tile, each) for each in Resource),
        )
        for tile in sorted({tile for (tile, _), claims in budgets.claims.items() if claims})
    ]


def left_uncounted(budgets: Budgets) -> list[Diagnostic]:
    builder = budgets.allocation.builder
    device, placement, locate = builder.device, builder.placement, builder.machine.locate
    doubts = [(f"{fifo.name} is not in the tiles' budgets", fifo.origin) for fifo in budgets.allocation.unlowered]
    if placement.failure and placement.loose:
        message = f"the tiles' budgets are the least of any placement, since {placement.failure}"
        doubts.append((message, device.tiles[placement.loose[0]].origin))
    return [Diagnostic(message, locate(origin), "warning") for message, origin in doubts]

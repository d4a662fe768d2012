"""Moves waits behind the transfers that follow them. The scheduler then waits earlier only for a BD id or a slot."""

from collections.abc import Sequence

from aiefold.lower.schedule.items import AwaitItem, Item, PushItem


def with_later_waits(items: Sequence[Item], *, by_one_round: bool) -> list[Item]:
    """No wait passes an op with an effect, such as a write of a parameter. The proof decides on the rest."""
    moved: list[Item] = []
    held: list[Item] = []
    has_passed = False
    for item in items:
        is_wait = isinstance(item, AwaitItem)
        if (is_wait and has_passed and by_one_round) or getattr(item, "has_effect", False):
            moved += held
            held, has_passed = [], False
        has_passed |= bool(held) and isinstance(item, PushItem)
        (held if is_wait else moved).append(item)
    return moved + held

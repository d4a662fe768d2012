"""A number in a design that may be the cause of a hang."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence, Sized
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from aiefold.access.registers import LOCK_MOST
from aiefold.model.bd import Origin
from aiefold.model.program import Program
from aiefold.model.stall import Stall
from aiefold.wording import counted


class Setting(NamedTuple):
    #: At most one fix of each kind is offered.
    kind: str
    origin: Origin
    #: The program with another value here, and if asked in the places that are `alike` too.
    changed: Callable[[int, bool], Program]
    #: Given the value that mends it: what is wrong here, unless the hang says it better, and what to write.
    cause: Callable[[int], str]
    fix: Callable[[int], str]
    #: The values that the design itself suggests, and others that are worth a try.
    likely: Sequence[int] = ()
    possible: Sequence[int] = ()
    #: Completes "do the same ...". One line of a generator's often makes all of them.
    alike: str = ""
    #: For a number that can only be too small: the lock or the op at which the design hangs while it is.
    needed: Hashable = None
    most: int = LOCK_MOST
    #: Whether a fix by a `possible` value shows that the fault is here. Asking for less does not.
    is_evidence: bool = True


def others(phrase: str, alike: Sized, noun: str) -> str:
    """For `Setting.alike`: the phrase with the count of the other places in it, or nothing if there are none."""
    return phrase.format(counted(len(alike) - 1, f"other {noun}")) if len(alike) > 1 else ""


def other_values(value: int, guesses: Iterable[float | Fraction]) -> list[int]:
    return [each for each in dict.fromkeys(map(ceil, guesses)) if each > 0 and each != value]


def rate_guesses(value: int, demand: Fraction | None) -> list[int]:
    """For a count that sets how much goes in or comes out."""
    scaled = [value * demand, value / demand] if demand else []
    exact = (each for each in scaled if each.denominator == 1)
    return other_values(value, [*exact, value + 1, value - 1, value // 2, 2 * value, *scaled])


def fitting_trips(value: int, stall: Stall) -> list[int]:
    """The objects of one stalled channel for each of the other, and a count beside this that divides those of one."""
    totals = sorted(each.objects for each in (stall.last, stall.awaited) if each.objects)
    near = [each for each in (value, value - 1, value + 1) if each > 0 and any(total % each == 0 for total in totals)]
    ratio = [totals[1] // totals[0]] if totals[1:] and totals[1] % totals[0] == 0 and totals[1] > totals[0] else []
    return ratio + ([] if value in near else near)


def usual_values(value: int, peers: Counter[int]) -> list[int]:
    """If it stands alone among its peers, the nearest two values that several of them have."""
    usual = (each for each, count in peers.items() if count > 1 and peers[value] == 1)
    return sorted(usual, key=lambda each: abs(each - value))[:2]

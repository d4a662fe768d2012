"""Shares a reordering between the two ends of a link, by choosing how an object lies in the mem tile."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, pairwise, permutations

from aiefold.access import BdLimits, Dim, Dims, Pattern, fewest_dims

#: All orders of six loops.
_MOST_LAYOUTS = 720


@lru_cache(maxsize=4096)
def fitted_walks(walks: tuple[Pattern, ...], fields: BdLimits) -> tuple[Dims, ...] | None:
    """Each walk visits one object. These dimensions visit the same elements, once those are laid out to suit all."""
    for layout in islice(_layouts(walks), _MOST_LAYOUTS):
        moved = []
        for walk in walks:
            if (own := layout.compose(walk)) is None or len(own.dims) > fields.dimensions:
                break
            moved.append(own)
        else:
            fitted = [dims for own in moved if (dims := _fitted(own, fields)) is not None]
            if len(fitted) == len(walks):
                return tuple(fitted)
    return None


@lru_cache(maxsize=4096)
def _fitted(walk: Pattern, fields: BdLimits) -> Dims | None:
    return () if walk.is_contiguous else fewest_dims(walk, fields)


def _layouts(walks: Sequence[Pattern]) -> Iterator[Pattern]:
    """From each old address to its new one. The first changes nothing, and none breaks the innermost run."""
    length = walks[0].length
    yield Pattern.of([length], [1])
    cuts = sorted({1, length, *(dim.stride for walk in walks for dim in walk.normalized().dims if dim.stride)})
    if any(outer % inner for inner, outer in pairwise(cuts)):
        return
    run, *loops = (Dim(outer // inner, inner) for inner, outer in pairwise(cuts))
    for order in permutations(reversed(loops)):
        if layout := Pattern((*order, run)).inverse():
            yield layout

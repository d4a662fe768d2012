"""A weight in a kernel's layout, as the plain design's argument holds it."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod

import numpy as np

from aiefold.access import Dim, Pattern
from aiefold.errors import AiefoldError, UsageError
from aiefold.lower.gathering import flat_bytes, gather
from aiefold.lower.layouts.bfp16 import Bfp16
from aiefold.lower.layouts.copy import Copy
from aiefold.lower.layouts.dense import Dense
from aiefold.lower.layouts.layout import Layout
from aiefold.lower.layouts.naming import parse_layout
from aiefold.lower.layouts.tiling import ungather
from aiefold.model.packing import Packing
from aiefold.weights.elements import Array, Shape, is_real, is_stored_alike

#: What numpy calls a block of bfp16ebs8.
BFP16_DTYPE = np.dtype("V9")
_ORDERS = (
    "order=in-place as mlir-aie's stock hosts send it, order=linear as mlir-air's do, "
    "or order=paired for the asymmetric-buffering kernels"
)


def layout_for_design(text: str) -> Layout:
    layout = parse_layout(text)
    # Kernels of one name and signature take different orders, so no design shows which.
    if isinstance(layout, Bfp16) and "order=" not in text:
        raise UsageError(f"a design does not show which bfp16 order its kernel takes; give the layout {_ORDERS}")
    return layout


def check_fits_a_kernel(text: str, packing: Packing, buffers: Sequence[tuple[str, int]], argument: str) -> None:
    """A linear transfer brings tiles of any size whole, so only the kernels' `buffers` show a wrong one."""
    layout = layout_for_design(text)
    sizes = sorted({count * BFP16_DTYPE.itemsize for dtype, count in buffers if dtype == packing.dtype})
    if (
        isinstance(layout, Bfp16)
        and np.dtype(packing.dtype) == BFP16_DTYPE
        and sizes
        and layout.tile_bytes not in sizes
    ):
        raise AiefoldError(
            f"a tile of {argument} has {layout.tile_bytes:,} bytes with n={layout.n},k={layout.k}, and the design's "
            f"kernels take bfp16 in tiles of {' or '.join(f'{size:,}' for size in sizes)}: check the tile's sides"
        )


def missing_layout(argument: str) -> AiefoldError:
    return AiefoldError(
        f"{argument} takes blocks of bfp16, and nothing says in which order: give its weight as floats, with "
        f",layout=bfp16ebs8:n=N,k=K with {_ORDERS}. For bytes that are in the kernel's order already, write ,raw"
    )


def as_argument(tiles: Array, layout: Layout, sides: Shape, packing: Packing, label: str, argument: str) -> Array:
    """`tiles` is what the layout made of a matrix of these sides. It must reach the cores tile by tile."""
    dtype = np.dtype(packing.dtype)
    if isinstance(layout, Copy):
        raise UsageError(f"{argument} needs no layout to take {label} as it is; leave out copy")
    if isinstance(layout, Dense):
        is_its_type = is_stored_alike(tiles.dtype, dtype)
    else:
        # A block format is bytes, which designs declare as any type.
        is_its_type = is_real(dtype) or (dtype == BFP16_DTYPE and isinstance(layout, Bfp16))
    if not is_its_type:
        held = tiles.dtype if isinstance(layout, Dense) else "another block format"
        advice = "; add ,cast to convert it" * (isinstance(layout, Dense) and is_real(dtype))
        wanted = dtype if is_real(dtype) else "blocks of floats"
        raise AiefoldError(f"in this layout {label} is {held}, and {argument} is {wanted}{advice}")
    if tiles.nbytes != (size_bytes := prod(packing.shape) * dtype.itemsize):
        advice = "; ,pad,shape=RxC fills it with zeros to a larger matrix" * (tiles.nbytes < size_bytes)
        raise AiefoldError(
            f"{label} is {list(sides)}, which takes {tiles.nbytes:,} bytes in this layout, and {argument} has "
            f"{size_bytes:,}{advice}"
        )
    tile_bytes = layout.tile_bytes if isinstance(layout, Bfp16) else tiles[0].nbytes
    # Where the bytes of each tile are, as [tiles][rows][bytes].
    fits = {"order=linear and order=paired": Pattern.of((size_bytes // tile_bytes, 1, tile_bytes), (tile_bytes, 0, 1))}
    if isinstance(layout, Bfp16):
        fits["order=in-place"] = layout.strips(layout.padded_shape(sides))
    places = list(fits.values())[isinstance(layout, Bfp16) and layout.order == "in-place"]
    if not _arrive_whole(places, packing):
        fitting = next((f"its transfers fit {name}" for name in fits if _arrive_whole(fits[name], packing)), None)
        advice = fitting or "check the tile's sides, and that the design does not tile a plain matrix itself"
        raise AiefoldError(f"the design would tear the tiles of {label} apart on their way from {argument}: {advice}")
    return flat_bytes(tiles).view(dtype)


@lru_cache(64)
def _arrive_whole(tiles: Pattern, packing: Packing) -> bool:
    order = [each.subdivided(np.dtype(packing.dtype).itemsize).normalized() for each in packing.order]
    # Runs of bytes that nothing parts are followed as one, so this costs little for any size.
    unit = gcd(*(number for each in (tiles, *order) for number in _steps(each)))
    coarse = _in_units([tiles, *order], unit)
    places = ungather(np.arange(tiles.length // unit), coarse[0])
    length = prod(tiles.sizes[-2:]) // unit
    sent = gather(places, coarse[1:])
    if sent.size % length:
        return False
    rows = sent.reshape(-1, length)
    return bool((rows == rows[:, :1] // length * length + np.arange(length)).all())


def _steps(pattern: Pattern) -> list[int]:
    if not pattern.dims or pattern.dims[-1].stride != 1:
        return [1]
    return [pattern.offset, pattern.dims[-1].size, *pattern.strides[:-1]]


def _in_units(patterns: Sequence[Pattern], unit: int) -> list[Pattern]:
    if unit == 1:
        return list(patterns)
    return [
        Pattern(
            (*(Dim(size, stride // unit) for size, stride in each.dims[:-1]), Dim(each.dims[-1].size // unit, 1)),
            each.offset // unit,
        )
        for each in patterns
    ]

"""Access patterns, and what the DMAs of each device can make of them. No MLIR."""

from aiefold.access.devices import DEVICES, Device, DmaLimits
from aiefold.access.fitting import BdLimits, fewest_dims, merge_adjacent
from aiefold.access.pattern import Dim, Dims, Pattern
from aiefold.access.registers import WORD_BITS, TileKind

__all__ = [
    "DEVICES",
    "WORD_BITS",
    "BdLimits",
    "Device",
    "Dim",
    "Dims",
    "DmaLimits",
    "Pattern",
    "TileKind",
    "fewest_dims",
    "merge_adjacent",
]

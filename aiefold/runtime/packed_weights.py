"""The packed weights that go with a design."""

from pathlib import Path

from aiefold.errors import AiefoldError
from aiefold.lower.packed.weights_file import read_weights
from aiefold.model.machine import Machine
from aiefold.weights.elements import Array


def packed_weights(machine: Machine, path: Path | None, layer: int | None) -> dict[int, Array]:
    """By buffer index."""
    packings = {index: each.packing for index, each in enumerate(machine.arguments) if each.packing}
    if path is None and (packings or layer is not None):
        raise AiefoldError(
            "this design needs packed weights: give the folder that `aiefold pack` wrote, or --weights"
            if packings
            else "--layer is for packed weights, and there are none"
        )
    return {} if path is None else dict(zip(packings, read_weights(path, list(packings.values()), layer), strict=True))

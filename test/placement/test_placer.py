import math
import re

import corpus

from aiefold.analysis.reading.placement import ShimEnd, read_placement
from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.views.device import devices_at


def only_device(design):
    [(device, _)] = devices_at(design.module, design.releases)
    return device


@corpus.needed
def test_hardware_designs_are_placed_as_aiecc_placed_them():
    rows = [row for row in corpus.hardware() if "aie.logical_tile" in row["text"]]
    # This one's script gives aiecc --cores-per-col.
    rows = [row for row in rows if not row["script"].endswith("col_wise_vector_reduce_max.py")]
    assert len(rows) > 250
    for row in rows:
        design, lowered = read_design(row["text"]), row["lowered"]
        device = only_device(design)
        placement = read_placement(device)
        tiles = {name: (int(x), int(y)) for name, x, y in re.findall(r"(%\w+) = aie.tile\((\d+), (\d+)\)", lowered)}
        cores = [placement.tiles[op.operands[0]] for op in device.children if op.name == "aie.core"]
        assert cores == [tiles[name] for name in re.findall(r"aie.core\((%\w+)\)", lowered)], row["name"]
        allocations = re.findall(r"aie.shim_dma_allocation @(\w+)_shim_alloc\((%\w+), (\w+)", lowered)
        ends = {name: ShimEnd(tiles[tile], way == "MM2S") for name, tile, way in allocations if name in device.symbols}
        assert placement.shim_ends == ends, row["name"]
        # aiecc makes a flow of each pair of ends that do not share memory.
        flows = {(tiles[a], tiles[b]) for a, b in re.findall(r"aie.flow\((%\w+), \w+ : \d+, (%\w+),", lowered)}
        for ports in re.findall(r"aie.packet_flow\(\d+\) {([^}]*)}", lowered):
            source, *targets = (tiles[name] for name in re.findall(r"<(%\w+),", ports))
            flows |= {(source, target) for target in targets}
        for op in device.children:
            if op.name in ("aie.objectfifo", "aie.flow"):
                source, *targets = (placement.tiles[value] for value in op.operands)
                for target in targets:
                    is_near = min(source[1], target[1]) > 1 and math.dist(source, target) <= 1
                    assert is_near or (source, target) in flows, (row["name"], source, target)

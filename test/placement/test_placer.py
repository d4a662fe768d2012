import math
import random
import re
import subprocess

import corpus
import pytest

from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.to_model.device import DeviceReader
from aiefold.dialect_ext.views.device import devices_at
from aiefold.model.placement import Placement
from aiefold.model.placer import UnplaceableError, place_tiles


def only_device(design):
    [(device, _)] = devices_at(design.module, design.releases)
    return DeviceReader(design, device).model


@corpus.needed
def test_hardware_designs_are_placed_as_aiecc_placed_them():
    rows = [row for row in corpus.hardware() if "aie.logical_tile" in row["text"]]
    # This one's script gives aiecc --cores-per-col.
    rows = [row for row in rows if not row["script"].endswith("col_wise_vector_reduce_max.py")]
    assert len(rows) > 250
    for row in rows:
        design, lowered = read_design(row["text"]), row["lowered"]
        device = only_device(design)
        placement = Placement(device)
        tiles = {name: (int(x), int(y)) for name, x, y in re.findall(r"(%\w+) = aie.tile\((\d+), (\d+)\)", lowered)}
        cores = [placement.tiles[core.tile] for core in device.cores]
        assert cores == [tiles[name] for name in re.findall(r"aie.core\((%\w+)\)", lowered)], row["name"]
        allocations = re.findall(r"aie.shim_dma_allocation @(\w+)_shim_alloc\((%\w+), (\w+)", lowered)
        ends = {
            f"@{name}": (tiles[tile], way == "MM2S") for name, tile, way in allocations if f"@{name}" in device.fifos
        }
        assert {name: (port.tile, port.sends) for (name, _), port in placement.shim_ends.items()} == ends, row["name"]
        # aiecc makes a flow of each pair of ends that do not share memory.
        flows = {(tiles[a], tiles[b]) for a, b in re.findall(r"aie.flow\((%\w+), \w+ : \d+, (%\w+),", lowered)}
        for ports in re.findall(r"aie.packet_flow\(\d+\) {([^}]*)}", lowered):
            source, *targets = (tiles[name] for name in re.findall(r"<(%\w+),", ports))
            flows |= {(source, target) for target in targets}
        nets = [fifo.ends for fifo in device.fifos.values()]
        stated = [] if "aie.switchbox" in row["text"] else [flow for flow in device.flows if not flow.packet]
        for ends in nets + [flow.sources + flow.targets for flow in stated]:
            source, *targets = (placement.tiles[end.tile] for end in ends)
            for target in targets:
                is_near = min(source[1], target[1]) > 1 and math.dist(source, target) <= 1
                assert is_near or (source, target) in flows, (row["name"], source, target)


def fifo(name, producer, *consumers):
    targets = ", ".join(f"%t{each}" for each in consumers)
    return f"aie.objectfifo @{name}(%t{producer}, {{{targets}}}, 2 : i32) : !aie.objectfifo<memref<16xi32>>"


def device_text(tiles, ops, device="npu2", name="main"):
    """A tile is its kind, with its coordinates if any. Each has a lock, by which it is found once it is placed."""
    lines = []
    for at, tile in enumerate(tiles):
        kind, _, place = tile.partition(" ")
        op = "aie.tile" if kind == "placed" else f"aie.logical_tile<{kind}Tile>"
        lines += [f"%t{at} = {op}({place or '?, ?'})", f'aie.lock(%t{at}) {{sym_name = "t{at}"}}']
    return "\n".join([f"aie.device({device}) @{name} {{", *lines, *ops, "}"])


def places(text, release=None):
    device = only_device(read_design(text))
    try:
        return [
            place
            for _, place in sorted(
                place_tiles(device._replace(placer_release=release or device.placer_release)).items()
            )
        ]
    except UnplaceableError as error:
        return str(error)


def test_cores_fill_a_column_from_below_around_those_that_are_pinned():
    tiles = ["Core"] * 4 + ["Core 0, 3", "Core ?, 5"]
    assert places(device_text(tiles, [])) == [(0, 2), (0, 4), (1, 2), (1, 3), (0, 3), (0, 5)]


def test_a_cascade_runs_south_or_east():
    assert places(device_text(["Core"] * 2, ["aie.cascade_flow(%t0, %t1)"])) == [(0, 2), (1, 2)]


def test_a_core_with_three_inputs_gets_one_as_a_neighbour():
    ops = [fifo(f"f{n}", n, 3) for n in range(3)]
    assert places(device_text(["Core"] * 4, ops)) == [(0, 2), (0, 4), (0, 5), (0, 3)]


def test_shims_share_the_tile_under_their_core_until_its_channels_are_taken():
    ops = [fifo(f"f{n}", n, 3 + n) for n in range(3)]
    tiles = ["ShimNOC"] * 3 + ["Core 4, ?"] * 3
    assert places(device_text(tiles, ops))[:3] == [(4, 0), (4, 0), (3, 0)]


def test_a_mem_tile_draws_its_shim_only_after_1_4():
    text = device_text(["ShimNOC", "Mem 2, 1", "Core 5, 2"], [fifo("a", 0, 1), fifo("b", 1, 2)])
    assert [places(text, release)[0] for release in (None, "1.3", "1.4.3")] == [(5, 0), (5, 0), (2, 0)]


@pytest.mark.parametrize(
    ("text", "release", "why"),
    [
        (device_text(["Core"] * 5, [], "npu2_1col"), None, "no core is left"),
        (device_text(["ShimNOC", "Mem"], [fifo(name, 0, 1) for name in "abc"]), None, "no shim tile has enough"),
        (device_text(["Core 8, ?"], []), None, "no such core tile"),
        (device_text(["ShimPL"], []), None, "no core, mem tile or shim tile"),
        (device_text(["ShimNOC"], [], "xcve2302"), None, "which shims of xcve2302"),
        (device_text(["Core"], []), "1.4.4", "the placer of mlir-aie 1.4.4"),
        (device_text(["Mem"], ["aie.objectfifo.link [@a] -> [@b]([] [])"]), None, "does not name its ObjectFifos"),
        (device_text(["Core"] * 2, [fifo("a", 0, 1).replace(") :", ") {odd} :")]), None, "the attribute 'odd'"),
    ],
    ids=lambda value: value if len(value or "") < 40 else "",
)
def test_why_a_placement_is_not_known(text, release, why):
    assert why in places(text, release)


def test_stated_places_are_known_whatever_the_release_and_device():
    assert places(device_text(["placed 2, 0", "Core 2, 3"], [], "xcve2302"), "1.4.4") == [(2, 0), (2, 3)]


def random_device(seed):
    rng = random.Random(seed)
    device, columns = rng.choice([("npu2", 8), ("npu1", 4), ("npu2_2col", 2)])
    kinds = ["Core"] * rng.randint(2, 8) + ["Mem"] * rng.randint(1, 3) + ["ShimNOC"] * rng.randint(1, 4)
    rng.shuffle(kinds)
    tiles = []
    for kind in kinds:
        column, row = rng.randrange(columns), {"Core": rng.randint(2, 5), "Mem": 1, "ShimNOC": 0}[kind]
        forms = [f"{kind} {column}, ?", f"{kind} ?, {row}", f"{kind} {column}, {row}", f"placed {column}, {row}"]
        tile = rng.choice([kind] * 10 + forms)
        tiles.append(kind if tile in tiles else tile)
    every = range(len(kinds))
    cores, mems = ([at for at in every if kinds[at] == kind] for kind in ("Core", "Mem"))
    ops = [fifo(f"f{n}", *rng.sample(every, rng.choice([2, 2, 3]))) for n in range(rng.randint(0, 4))]
    for n in range(rng.randint(0, 8)):
        # Many end on one core, which then needs neighbours.
        ops.append(fifo(f"peer{n}", rng.choice(cores), rng.choice([cores[0], rng.choice(cores)])))
    for n in range(rng.randint(0, 2)):
        mem = rng.choice(mems)
        source, target = rng.sample([at for at in every if at != mem], 2)
        ops += [fifo(f"in{n}", source, mem), fifo(f"out{n}", mem, target)]
        ops += [f"aie.objectfifo.link [@in{n}] -> [@out{n}]([] [])"]
    a, b, c = rng.sample(every, 3)
    core, other = rng.sample(cores, 2)
    extras = [
        f"aie.flow(%t{a}, DMA : 0, %t{b}, DMA : 1)",
        f"""aie.packet_flow(1) {{ aie.packet_source<%t{a}, DMA : 0>
            aie.packet_dest<%t{b}, DMA : 0> aie.packet_dest<%t{c}, DMA : 0> }}""",
        f"aie.cascade_flow(%t{core}, %t{other})",
        f"""%buffer = aie.buffer(%t{core}) : memref<4xi32>
        %view = memref.cast %buffer : memref<4xi32> to memref<?xi32>
        aie.core(%t{other}) {{
          %c0 = arith.constant 0 : index
          %x = memref.load {rng.choice(["%buffer[%c0] : memref<4xi32>", "%view[%c0] : memref<?xi32>"])}
          aie.end
        }}""",
    ]
    # mlir-aie's verifier would judge these before its placer does.
    stated = sum(tiles[at].startswith("placed") for at in (core, other))
    extras = extras[: len(extras) - stated]
    return device_text(tiles, ops + [each for each in extras if rng.random() < 0.25], device, f"d{seed}")


def placed_by_aie_opt(texts):
    command = [
        "aie-opt",
        "--split-input-file",
        "--aie-place-tiles",
        "--verify-each=false",
        "--mlir-print-assume-verified",
    ]
    done = subprocess.run(command, input="\n// -----\n".join(texts), capture_output=True, text=True, check=False)
    placed = {}
    for part in done.stdout.split("// -----"):
        if name := re.search(r"aie.device\(\w+\) @d(\d+)", part):
            tiles = {tile: (int(x), int(y)) for tile, x, y in re.findall(r"(%\w+) = aie.tile\((\d+), (\d+)\)", part)}
            placed[int(name[1])] = [tiles[tile] for tile in re.findall(r"aie.lock\((%\w+)\)", part)]
    return placed


@pytest.mark.aie_opt
def test_random_designs_are_placed_as_by_mlir_aie():
    texts = [random_device(seed) for seed in range(300)]
    placed = placed_by_aie_opt(texts)
    assert 100 < len(placed) < len(texts)
    for seed, text in enumerate(texts):
        found = places(text, "1.4")
        assert (None if isinstance(found, str) else found) == placed.get(seed), text

"""What packing and tuning are predicted to gain on the corpus's timed designs that are bound by data movement.

The model chooses them before tuning: DRAM or streams have most of their critical path. Bytes and runs are exact.
The limit is a time that no design with the same cores and shim channels can beat.
"""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from harness import CORPUS, OPT, compile_package, cost_of, floor_of

import aiefold
from aiefold.access import TileKind
from aiefold.api.checking import machine_of
from aiefold.api.isolation import stay_in_process
from aiefold.api.sources import contents
from aiefold.sim.timing.costs import rates_of
from aiefold.sim.timing.event_log import WORK
from aiefold.sim.timing.launch import timed_stages
from aiefold.sim.timing.profile import default_profile
from aiefold.sim.timing.work import CoreOps, DramUse, KernelCalls, Move
from aiefold.wording import aligned

#: The argument that a model would hold as its weight, by the family in a design's name.
WEIGHTS = {"wa": 1, "gemm": 1, "gemv": 0}
MOST_FLOORS = 60
_ROUNDING = 1e-9
_INTO_A_MEM_TILE = [TileKind.SHIM, TileKind.MEM]


class Row(NamedTuple):
    name: str
    #: As it is, packed, and tuned.
    explained: list[aiefold.Explanation]
    limit_us: float
    limited_by: str
    floors: float

    @property
    def times_us(self) -> list[float]:
        return [each.prediction.time_us for each in self.explained if each.prediction]

    def cells(self) -> list[str]:
        (plain, packed, tuned), totals = self.times_us, [each.total for each in self.explained[::2]]
        return [
            self.name,
            " -> ".join(f"{each.bytes / 2**20:,.1f}" for each in totals),
            " -> ".join(f"{each.typical_run_bytes:,}" for each in totals),
            *(f"{each:,.0f}" for each in (plain, packed, tuned)),
            *(f"{plain / each:.2f}" for each in (tuned, self.limit_us)),
            self.limited_by,
            f"{self.floors:.0f}",
        ]


def limit_of(design: Path) -> tuple[float, str]:
    """The launch, and the largest of what must take place in turn, with runs of any length and no stall."""
    machine = machine_of(contents(design), None, None)
    profile = default_profile(machine.device)
    [stage], rates = timed_stages([machine], profile, {}), rates_of(profile.parameters)  # type: ignore[misc]
    kernels, streams, host_bytes = defaultdict[int, float](float), defaultdict[int, float](float), 0
    # On npu1 nothing may be repeated from a mem tile, so the host sends all that it sent.
    may_repeat = machine.device.is_aie2p
    for (kind, actor, what, _), count in stage.log.counts.items():
        work = stage.log.works[what] if kind == WORK else None
        if isinstance(work, KernelCalls | CoreOps):
            kernels[actor] += count * stage.costs[what]
        elif isinstance(work, Move) and not (may_repeat and [end.tile for end in work.ends] == _INTO_A_MEM_TILE):
            streams[actor] += count * work.bytes * rates.stream_byte
        elif isinstance(work, DramUse):
            host_bytes += count * work.bytes
    if may_repeat:
        host_bytes = min(host_bytes, sum(each.type.size_bytes for each in machine.arguments))
    times = {
        "kernels": max(kernels.values(), default=0),
        "streams": max(streams.values(), default=0),
        "DRAM": host_bytes * rates.dram_byte,
    }
    return rates.dispatch + max(times.values()), max(times, key=times.__getitem__)


def row_of(design: Path, folder: Path, takes_all: bool) -> Row | None:
    plain = aiefold.explain(design, timeline=False)
    if plain.prediction is None or not (takes_all or plain.prediction.bound in ("dram", "stream")):
        return None
    packed, tuned = (folder / f"{design.stem}.{each}.mlir" for each in ("packed", "tuned"))
    weight = WEIGHTS.get(design.stem.split("_")[1])
    packing = [] if weight is None else [f"--aiefold-pack-weights=weights={weight}"]
    subprocess.run([OPT, design, *packing, "-o", packed], check=True, stderr=subprocess.DEVNULL)
    floors = cost_of([OPT, "--aiefold-tune", str(packed), "-o", str(tuned)]).seconds / cost_of(floor_of(packed)).seconds
    explained = [plain, *(aiefold.explain(each, timeline=False) for each in (packed, tuned))]
    return Row(design.stem, explained, *limit_of(design), floors)


def report(rows: list[Row]) -> bool:
    heads = ["design", "host MiB", "typical run, bytes", "predicted us", "packed", "and tuned"]
    heads += ["gain", "limit", "set by", "floors"]
    print(aligned([heads, *(row.cells() for row in rows)], right=(3, 4, 5, 6, 7, 9)))
    gains = [[row.times_us[0] / each for each in (*row.times_us[1:], row.limit_us)] for row in rows]
    packed, tuned, limit = map(geometric_mean, zip(*gains, strict=True))
    floors, slower = [row.floors for row in rows], sum(each[1] < 1 - _ROUNDING for each in gains)
    print(f"{len(rows)} designs, geometric means: packed {packed:.2f}, and tuned {tuned:.2f}; the limit is {limit:.2f}")
    print(f"slower: {slower}; tuning takes {median(floors):.0f} floors at the median, and {max(floors):.0f} at most")
    return not slower and max(floors) <= MOST_FLOORS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("glob", nargs="?", default="*", help="only the designs with such a name")
    parser.add_argument("--all", action="store_true", help="also those bound by kernels or the launch")
    parser.add_argument("--keep", metavar="FOLDER", type=Path, help="leave the packed and tuned designs here")
    arguments = parser.parse_args()
    stay_in_process()
    compile_package()
    with TemporaryDirectory() as scratch:
        designs = sorted((CORPUS / "timed").glob(f"{arguments.glob}.mlir"))
        found = [row for each in designs if (row := row_of(each, arguments.keep or Path(scratch), arguments.all))]
    if not found:
        print(f"skipped: there is no such design in {CORPUS}")
    raise SystemExit(bool(found) and not report(found))

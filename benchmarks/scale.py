"""Times the commands on designs of an LLM's size, then with ten times the trip counts, and ten times the text.

Time is CPU time, and memory is the peak over the floor's. `pack`'s floors are those beyond a copy of its weights.
"""

import argparse
import subprocess
import sys
import tempfile
from math import inf
from pathlib import Path

from harness import AIEFOLD, OPT, Cost, best_costs, best_seconds, compile_package, floor_of
from large_designs import DESIGNS, Design

MOST_FLOORS = {"check": 5, "explain": 5, "optimize": 8, "verify": 8, "pack": 8}
MOST_MEMORY, MOST_FOR_TRIPS, MOST_FOR_TEXT = 3, 1.2, 12
_WRITE_WEIGHT = "import numpy, sys; numpy.save(sys.argv[1], numpy.ones([*map(int, sys.argv[2:])], 'int16'))"


class Files:
    """A design on disk, and the commands on it."""

    def __init__(self, design: Design, folder: Path) -> None:
        folder.mkdir()
        self.design, self.folder, self.path = design, folder, folder / "design.mlir"
        self.optimized, self.weight = folder / "optimized.mlir", folder / "weight.npy"
        self.path.write_text(design.text)

    def command(self, name: str) -> list[str]:
        if name == "optimize":
            return [OPT, "--aiefold-optimize", str(self.path), "-o", str(self.optimized)]
        if name == "verify":
            if not self.optimized.exists():
                subprocess.run(self.command("optimize"), check=True, stderr=subprocess.DEVNULL)
            return [AIEFOLD, "verify", str(self.path), str(self.optimized)]
        if name == "pack":
            shape = map(str, self.design.weight_shape or ())
            subprocess.run([sys.executable, "-c", _WRITE_WEIGHT, self.weight, *shape], check=True)
            return [AIEFOLD, "pack", str(self.path), f"--weight=w={self.weight}", "-o", str(self.folder / "packed")]
        return [AIEFOLD, name, str(self.path)]

    def cost(self, name: str, repeats: int, limit_seconds: int) -> Cost:
        return best_costs([self.command(name)], repeats, limit_seconds)[0]

    def copy_seconds(self, repeats: int) -> float:
        return best_seconds([["cp", "--reflink=never", str(self.weight), str(self.folder / "copy.npy")]], repeats)[0]


def cell(ratio: float | None, most: float) -> str:
    text = "" if ratio is None else "too long" if ratio == inf else f"{ratio:.2f}"
    return f"{text:>11}{'!' if ratio is not None and ratio > most else ' '}"


def time_design(name: str, folder: Path, options: argparse.Namespace) -> None:
    make, trips, text = DESIGNS[name], options.trips, options.text
    plain = Files(make(trips, text), folder / "plain")
    larger = [] if options.no_growth else [make(10 * trips, text), make(trips, 10 * text)]
    grown = [Files(design, folder / str(index)) for index, design in enumerate(larger)]
    [floor] = best_costs([floor_of(plain.path)], 3 + options.repeats)
    print(f"{name}: a floor is {floor.seconds:.2f} s and {floor.peak_bytes / 1e6:.0f} MB", flush=True)
    stopped = False
    for command in options.command or MOST_FLOORS:
        if plain.design.is_only_checked and command not in ("check", "explain"):
            continue
        if (command == "pack" and plain.design.weight_shape is None) or (command == "verify" and stopped):
            continue
        cost = plain.cost(command, options.repeats, options.limit)
        growth: list[float | None] = [None, None]
        for index, files in enumerate(grown if cost.seconds < inf else []):
            # More trips are more weights, gigabytes of them.
            if command != "pack" or files.design.weight_shape == plain.design.weight_shape:
                repeats = 1 if index else options.repeats
                growth[index] = files.cost(command, repeats, options.limit).seconds / cost.seconds
        stopped = command == "optimize" and inf in (cost.seconds, *growth)
        memory = None if command == "pack" else cost.peak_bytes / floor.peak_bytes
        seconds = cost.seconds - (plain.copy_seconds(options.repeats) if command == "pack" else 0)
        cells = [cell(seconds / floor.seconds, MOST_FLOORS[command]), cell(memory, MOST_MEMORY)]
        cells += map(cell, growth, (MOST_FOR_TRIPS, MOST_FOR_TEXT))
        print(f"  {command:10}{cell(cost.seconds, inf)}{''.join(cells)}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--design", action="append", choices=DESIGNS, help="all by default; may be repeated")
    parser.add_argument("--command", action="append", choices=MOST_FLOORS, help="all by default; may be repeated")
    parser.add_argument("--trips", type=int, default=1, help="multiply the trip counts")
    parser.add_argument("--text", type=int, default=1, help="multiply the sequence")
    parser.add_argument("--no-growth", action="store_true", help="leave out ten times the trips and the text")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--limit", type=int, default=30, metavar="SECONDS", help="stop a command after this CPU time")
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only write the designs there")
    options = parser.parse_args()
    if options.write:
        for name in options.design or DESIGNS:
            (options.write / f"{name}.mlir").write_text(DESIGNS[name](options.trips, options.text).text)
        return
    compile_package()
    titles = ("seconds", "floors", "memory", "10 x trips", "10 x text")
    print(f"{'! is a miss':12}{' '.join(f'{title:>11}' for title in titles)}")
    for name in options.design or DESIGNS:
        with tempfile.TemporaryDirectory() as folder:
            time_design(name, Path(folder), options)


if __name__ == "__main__":
    main()

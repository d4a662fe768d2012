"""Times `aiefold-opt --canonicalize`, proof included, beside the MLIR floor, as whole processes in one run."""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import OPT, best_seconds, compile_package, design, floor_of, memcpy, task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transfers", type=int, nargs="+", default=[10_000, 30_000, 100_000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    compile_package()
    with tempfile.TemporaryDirectory() as folder:
        custom = Path(folder, "design.mlir")
        ours = [OPT, "--canonicalize", str(custom)]
        custom.write_text(design(memcpy, 4))
        small, imports = best_seconds([ours, [sys.executable, "-c", "import mlir.ir, numpy"]], 4 * options.repeats)
        print(f"small design: {small:.3f} s, importing MLIR and numpy: {imports:.3f} s, ratio {small / imports:.2f}\n")
        print("| Form | Transfers | Floor, s | aiefold-opt, s | Floors | µs a transfer |\n|---|--:|--:|--:|--:|--:|")
        for transfer in (memcpy, task):
            for count in options.transfers:
                custom.write_text(design(transfer, count))
                seconds, floor = best_seconds([ours, floor_of(custom)], options.repeats)
                each = (seconds - small) / count * 1e6
                print(
                    f"| {transfer.__name__} | {count:,} | {floor:.2f} | {seconds:.2f} "
                    f"| {seconds / floor:.2f} | {each:.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""Checks that this machine can run designs on its NPU, and says how to mend what is missing. Exits 1 if it cannot."""

import argparse
import json

from aiefold import doctor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    checks = doctor()
    is_ready = all(each.status != "failed" for each in checks)
    if arguments.json:
        print(json.dumps({"ready": is_ready, "checks": [each._asdict() for each in checks]}, indent=2))
    else:
        for name, status, found, remedy in checks:
            print(f"{status:8} {name}: {found}" + (f"\n{'':8} remedy: {remedy}" if remedy else ""))
        print("ready" if is_ready else "not ready for the NPU; designs still run on the simulator")
    return int(not is_ready)

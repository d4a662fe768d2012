"""Counts the public C++ kernels that compile against aiefold's headers, and names the first error of each other.

    python benchmarks/kernel_corpus.py LIST CHECKOUTS [WORD ...]

LIST is a table with the columns repo, path and arch; CHECKOUTS has a folder OWNER/NAME for each repository.
A file whose arch is neither aie2 nor aie2p is tried for both. Given words, only paths that hold one are tried.
"""

import argparse
import csv
import fnmatch
import os
import re
import subprocess
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[1] / "aiefold" / "include"
ARCHES = {"aie2": 20, "aie2p": 21}
#: What the projects' own builds pass, by the end of the path. Without it some files hold no code at all.
FLAGS = {
    "aie2/bitwiseOR.cc": "-DBIT_WIDTH=8",
    "bottleneck/bn_*": "-DSCALAR -DINT8_ACT -DREGULAR -DSTRIDE1",
    "bn_conv2dk1_i8.cc": "-DBN13_1_PARTIAL_PUT_I8_CAS_WIDTH_NEW",
    "bn_conv2dk1_relu.cc": "-DBN13_1_PARTIAL_GET_I8_CAS_WIDTH_NEW",
    "bn_conv2dk1_skip.cc": "-DBN13_1_INPUT_SPLIT_PARTIAL_GET_UI8_I8_I8_CAS_WIDTH_NEW",
    "row_wise_bias_add/kernel.cc": "-DDIM_m=96 -DDIM_n=32",
    "aie_kernels/transpose.cc": "-DDIM_m=32 -DDIM_n=32 -DDTYPE_i16",
    "config?/mm_bfp_mixed.cc": "-DDIM_M=128 -DDIM_K=64 -DDIM_N=128",
    "kernels/mixed_mm.cc": "-DDIM_M=64 -DDIM_K=64 -DDIM_N=64",
    "attn_npu1.cc": "-I../dataflow_based",
    "fused_decode/*": "-DMODEL_TYPE=LLAMA_3_2_1B -DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16",
    "*_and_mul.cc": "-include aie_kernels/aie_kernel_utils.h",
}


def command(arch: str, *rest: str | Path) -> list[str | Path]:
    return [os.environ.get("CXX", "c++"), "-std=c++20", "-w", f"-D__AIE_ARCH__={ARCHES[arch]}", "-I", INCLUDE, *rest]


def precompile(arch: str, folder: Path) -> Path:
    header = folder / f"{arch}.hpp"
    header.write_text("#include <aiefold/prelude.hpp>\n")
    subprocess.run(command(arch, "-x", "c++-header", header, "-o", f"{header}.gch"), check=True)
    return header


def first_error(source: Path, arch: str, prelude: Path, checkouts: Path) -> str | None:
    mlir_aie = checkouts / "Xilinx" / "mlir-aie"
    folders = [source.parent, mlir_aie, mlir_aie / "aie_runtime_lib" / arch.upper(), mlir_aie / "aie_kernels"]
    folders.append(mlir_aie / "aie_kernels" / arch)
    flags = " ".join(words for end, words in FLAGS.items() if fnmatch.fnmatch(str(source), f"*/{end}")).split()
    flags += [f"-I{folder}" for folder in folders]
    run = subprocess.run(
        command(arch, "-fsyntax-only", "-Wfatal-errors", "-include", prelude, *flags, source),
        cwd=source.parent,
        capture_output=True,
        text=True,
    )
    if run.returncode == 0:
        return None
    found = re.search(r"[^/\n]*error: .*", run.stderr)
    return found[0] if found else run.stderr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("list", type=Path)
    parser.add_argument("checkouts", type=lambda given: Path(given).resolve())
    parser.add_argument("words", nargs="*", default=[""])
    args = parser.parse_args()
    table = csv.DictReader(args.list.read_text().splitlines(), delimiter="\t")
    rows = [row for row in table if any(word in row["path"] for word in args.words)]
    compiled = 0
    with tempfile.TemporaryDirectory() as folder:
        preludes = {arch: precompile(arch, Path(folder)) for arch in ARCHES}
        for row in rows:
            errors = []
            for arch in [row["arch"]] if row["arch"] in ARCHES else ARCHES:
                error = first_error(args.checkouts / row["repo"] / row["path"], arch, preludes[arch], args.checkouts)
                if error is None:
                    compiled += 1
                    break
                errors.append(f"  {arch}: {error}")
            else:
                print(f"{row['repo']}/{row['path']}", *errors, sep="\n", flush=True)
    print(f"{compiled} of {len(rows)} compile")


if __name__ == "__main__":
    main()

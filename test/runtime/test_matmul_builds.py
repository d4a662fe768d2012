"""The stock matmul takes its build from the design, or refuses. The designs' results are held against numpy."""

import itertools
import re
from dataclasses import dataclass, replace

import corpus
import numpy as np
import pytest
from commands import aiefold
from ml_dtypes import bfloat16

from aiefold import AiefoldError, UsageError, Weight, load, optimize, pack

TYPES = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "bf16": bfloat16, "f32": np.float32}
#: The device, the types of the factors and of C, and the micro-tile. The last is bf16 that is emulated through bfp16.
KERNELS = [
    ("npu1", "i8", "i8", (4, 8, 8)),
    ("npu1", "i16", "i32", (4, 4, 4)),
    ("npu1", "bf16", "f32", (4, 8, 4)),
    ("npu2", "i8", "i32", (8, 8, 8)),
    ("npu2", "i16", "i16", (4, 4, 8)),
    ("npu2", "bf16", "f32", (4, 8, 8)),
    ("npu2", "bf16", "f32", (8, 8, 8)),
]
ORDERS = list(itertools.product((False, True), repeat=2))
SAMPLES = 16


def dimensions(*loops):
    return f"dimensionsToStream [{', '.join(f'<size = {size}, stride = {stride}>' for size, stride in loops)}]"


@dataclass(frozen=True)
class Gemm:
    """One core's product. A column-major matrix is that on the host too, as in mlir-aie's examples."""

    device: str = "npu1"
    source: str = "i16"
    result: str = "i32"
    #: None for the scalar kernel.
    micro_tile: tuple | None = (4, 4, 4)
    b_columns: bool = False
    c_columns: bool = False
    tile: tuple = (16, 16, 16)
    #: How many tiles M, K and N have.
    counts: tuple = (2, 2, 2)
    #: The matrices, by letter, that the host holds tile after tile, and those that it holds in the kernel's order.
    stacked: str = ""
    pretiled: str = ""

    def _sides(self, name, sides):
        """Of the matrix, as it is stored."""
        m, k, n = sides
        return {"a": (m, k), "b": (n, k) if self.b_columns else (k, n), "c": (n, m) if self.c_columns else (m, n)}[name]

    def _type(self, name, whole=False):
        rows, columns = self._sides(name, np.multiply(self.tile, self.counts if whole else 1))
        return f"memref<{rows * columns}x{self.result if name == 'c' else self.source}>"

    def _fifos(self, name):
        order = ""
        if self.micro_tile and name not in self.pretiled:
            (rows, columns), (height, width) = self._sides(name, self.tile), self._sides(name, self.micro_tile)
            across = [(height, width), (columns // width, height * width)]
            down = [(columns // width, width), (height, columns)]
            order = dimensions((rows // height, height * columns), *(across if name == "c" else down), (width, 1))
        first, last = ("%tile", "%shim") if name == "c" else ("%shim", "%tile")
        return f"""
        aie.objectfifo @{name}0({first}, {{%mem}}, 2 : i32) : !aie.objectfifo<{self._type(name)}>
        aie.objectfifo @{name}1(%mem {order}, {{{last}}}, 2 : i32) : !aie.objectfifo<{self._type(name)}>
        aie.objectfifo.link [@{name}0] -> [@{name}1]([] [])"""

    def _transfer(self, name, i, j):
        (rows, columns), (_, across) = self._sides(name, self.tile), self._sides(name, self.counts)
        pitch = columns if name in self.stacked else across * columns
        steps = {"a": (self.counts[1], 1), "b": (self.counts[1], 1), "c": (1, 0)}[name]

        def offset(p):
            row, column = self._sides(name, (i, p, j))
            if name in self.stacked:
                return (
                    {"a": i * steps[0] + p, "b": j * steps[0] + p, "c": i * self.counts[2] + j}[name] * rows * columns
                )
            return row * rows * pitch + column * columns

        loops = f"{[0, 0, 0, offset(0)]}{[1, steps[0], rows, columns]}{[0, offset(1) - offset(0), pitch, 1]}"
        fifo = f"{{id = {'abc'.index(name)} : i64, metadata = @{name}{int(name == 'c')}}}"
        return f"aiex.npu.dma_memcpy_nd(%{name}{loops}) {fifo} : {self._type(name, whole=True)}\n"

    @property
    def text(self):
        a, b, c = map(self._type, "abc")
        name = f"matmul_{'' if self.micro_tile else 'scalar_'}{self.source}_{self.result}"
        transfers = "".join(
            "".join(self._transfer(each, i, j) for each in "cab") + "aiex.npu.dma_wait {symbol = @c1}\n"
            for i, j in np.ndindex(self.counts[::2])
        )
        return f"""aie.device({self.device}) {{
        %shim = aie.tile(0, 0)
        %mem = aie.tile(0, 1)
        %tile = aie.tile(0, 2)
        func.func private @zero_{self.result}({c})
        func.func private @{name}({a}, {b}, {c})
        {"".join(map(self._fifos, "abc"))}
        aie.core(%tile) {{
          %0 = arith.constant 0 : index
          %1 = arith.constant 1 : index
          %terms = arith.constant {self.counts[1]} : index
          %forever = arith.constant 1000000 : index
          scf.for %turn = %0 to %forever step %1 {{
            %sum = aie.objectfifo.acquire @c0(Produce, 1) : {c}
            func.call @zero_{self.result}(%sum) : ({c}) -> ()
            scf.for %term = %0 to %terms step %1 {{
              %left = aie.objectfifo.acquire @a1(Consume, 1) : {a}
              %right = aie.objectfifo.acquire @b1(Consume, 1) : {b}
              func.call @{name}(%left, %right, %sum) : ({a}, {b}, {c}) -> ()
              aie.objectfifo.release @a1(Consume, 1)
              aie.objectfifo.release @b1(Consume, 1)
            }}
            aie.objectfifo.release @c0(Produce, 1)
          }}
          aie.end
        }}
        aie.runtime_sequence({", ".join(f"%{each}: {self._type(each, whole=True)}" for each in "abc")}) {{
          {transfers}
        }}
        }}"""

    @property
    def option(self):
        flags = {"b-col-maj": self.b_columns, "c-col-maj": self.c_columns}
        flags["bfp16"] = self.source == "bf16" and self.micro_tile == (8, 8, 8)
        return ",".join(flag for flag in flags if flags[flag]) or "row-major"

    def _stored(self, name, matrix):
        """A plain matrix, as the host holds it."""
        by_column = {"a": False, "b": self.b_columns, "c": self.c_columns}[name]
        matrix = matrix.T if by_column else matrix
        if name not in self.stacked:
            return matrix.ravel()
        rows, columns = self._sides(name, self.tile)
        height, width = self._sides(name, self.micro_tile) if name in self.pretiled else (1, 1)
        grid = matrix.reshape(len(matrix) // rows, rows // height, height, -1, columns // width, width)
        tiles = (3, 0) if by_column != (name == "b") else (0, 3)
        return grid.transpose(*tiles, 1, 4, 2, 5).ravel()

    @property
    def data(self):
        """A, B and C. The factors are small integers, which every build multiplies exactly."""
        (m, k, n), random = np.multiply(self.tile, self.counts), np.random.default_rng(0)
        a, b = random.integers(-9, 9, (m, k)), random.integers(-9, 9, (k, n))
        types = (self.source, self.source, self.result)
        return [self._stored(*each).astype(TYPES[t]) for *each, t in zip("abc", (a, b, a @ b), types, strict=True)]

    def assert_right(self, source=None, **options):
        a, b, c = self.data
        runner = load(source or self.text, **options)
        np.testing.assert_array_equal(runner(a, b), c)
        return runner


def choices(source, **options):
    with pytest.raises(AiefoldError, match=r'does not show how .*--matmul.*matmul="') as caught:
        load(source, **options)
    return [re.match(r"--matmul (\S+),", note.message)[1] for note in caught.value.notes]


@pytest.mark.parametrize(
    ("kernel", "order"),
    [*itertools.product(KERNELS, ORDERS[1:3]), *itertools.product(KERNELS[-1:], ORDERS[::3])],
    ids=str,
)
def test_every_build_with_square_tiles_of_square_matrices(kernel, order):
    gemm = Gemm(*kernel, *order)
    [_, model] = gemm.assert_right().models.values()
    assert (", emulated through bfp16" in model.description) == ("bfp16" in gemm.option)


@pytest.mark.parametrize("order", ORDERS[1:3], ids=str)
@pytest.mark.parametrize(
    "changes",
    [
        {"tile": (16, 8, 24), "counts": (1, 1, 1)},
        {"tile": (16, 8, 24), "stacked": "abc"},
        {"counts": (3, 2, 4), "micro_tile": None},
    ],
    ids=["one tile", "tile after tile", "scalar"],
)
def test_other_shapes(changes, order):
    Gemm(b_columns=order[0], c_columns=order[1], **changes).assert_right()


@pytest.mark.parametrize(
    ("changes", "fitting"),
    [
        ({"counts": (1, 1, 1), "c_columns": True}, ["row-major", "b-col-maj", "c-col-maj", "b-col-maj,c-col-maj"]),
        # Tiles that are stored one after another may as well be a narrow matrix of the other order.
        ({"counts": (1, 2, 2), "stacked": "c"}, ["row-major", "c-col-maj"]),
        ({"stacked": "b", "b_columns": True}, ["row-major", "b-col-maj"]),
        ({"tile": (16, 4, 24), "stacked": "b", "pretiled": "b"}, ["row-major", "b-col-maj"]),
        ({"stacked": "c", "pretiled": "c", "b_columns": True}, ["b-col-maj", "b-col-maj,c-col-maj"]),
    ],
)
def test_where_two_builds_fit_the_option_chooses(changes, fitting):
    gemm = Gemm(**changes)
    assert choices(gemm.text) == fitting
    gemm.assert_right(matmul=gemm.option)


def test_random_designs_are_right_or_refused():
    random, refused = np.random.default_rng(0), 0

    def some(letters, share):
        return "".join(each for each in letters if random.random() < share)

    for _ in range(SAMPLES):
        stacked = some("abc", 0.3)
        tile, counts = tuple(random.choice([16, 16, 16, 32], 3).tolist()), tuple(random.integers(1, 4, 3).tolist())
        kernel, order = KERNELS[random.integers(len(KERNELS))], ORDERS[random.integers(4)]
        gemm = Gemm(*kernel, *order, tile, counts, stacked, some(stacked, 0.3))
        try:
            gemm.assert_right()
        except AiefoldError:
            refused += 1
            assert gemm.option in choices(gemm.text), gemm
    assert 0 < refused < SAMPLES * 0.7


def test_a_kernel_of_the_users_may_reorder_what_it_is_given():
    gemm = Gemm(tile=(16, 8, 24))
    type_ = "(memref<192xi16>)"
    text = gemm.text.replace("func.call @matmul", f"func.call @shuffle(%right) : {type_} -> ()\nfunc.call @matmul")
    text = text.replace("aie.core(", f"func.func private @shuffle{type_}\naie.core(")
    calls = []
    assert choices(text, kernels={"shuffle": calls.append}) == ["row-major", "b-col-maj"]
    assert not calls


def test_operands_that_are_tiled_for_different_builds():
    plain = Gemm("npu2", "bf16", "f32", (4, 8, 8))
    text = plain.text.replace(plain._fifos("a"), replace(plain, micro_tile=(8, 8, 8))._fifos("a"))
    with pytest.raises(AiefoldError, match="tiled for different builds"):
        load(text)


def test_a_hang_is_reported_in_place_of_the_builds_that_it_leaves_open():
    text = Gemm().text.replace("aie.objectfifo.release @c0(Produce, 1)", "")
    with pytest.raises(AiefoldError, match="this wait never ends"):
        load(text)


def test_a_flag_that_the_kernel_ignores():
    gemm = Gemm("npu1", "i8", "i32", (4, 8, 8), c_columns=True)
    assert choices(gemm.text) == ["row-major", "c-col-maj"]


@pytest.mark.parametrize("order", ORDERS[1:3], ids=str)
def test_the_build_outlasts_optimizing_and_packing(order, tmp_path):
    gemm = Gemm(b_columns=order[0], c_columns=order[1])
    gemm.assert_right(optimize(gemm.text))
    a, b, c = gemm.data
    pack(gemm.text, [Weight("b", b)], tmp_path)
    assert (tmp_path / "design.mlir").read_text().count("dimensionsToStream") == 2
    np.testing.assert_array_equal(load(tmp_path)(a), c)


def test_wrong_options():
    for build in ("", "col", "row-major,b-col-maj"):
        with pytest.raises(UsageError, match="--matmul is row-major, or any of b-col-maj"):
            load(Gemm().text, matmul=build)
    with pytest.raises(AiefoldError, match=r"with --matmul bfp16, .* multiples of \(16, 8, 16\)"):
        load(Gemm("npu2", "bf16", "f32", (4, 8, 8), tile=(8, 16, 16)).text, matmul="bfp16")


def test_the_command_line(tmp_path):
    gemm = Gemm("npu2", "bf16", "f32", (8, 8, 8), b_columns=True, counts=(1, 1, 1))
    a, b, c = gemm.data
    np.savez(tmp_path / "in.npz", a=a.astype(np.float32), b=b.astype(np.float32))
    (tmp_path / "gemm.mlir").write_text(gemm.text)
    command = ["run", tmp_path / "gemm.mlir", "--cast", "--input", tmp_path / "in.npz", "--output", tmp_path / "c.npy"]
    refused = aiefold(*command)
    assert refused.returncode == 1
    assert "--matmul b-col-maj,bfp16, if built with -DB_COL_MAJ -DAIE_API_EMULATE" in refused.stderr
    assert b"B column-major, C row-major, emulated" in aiefold(*command, "--matmul", "b-col-maj,bfp16").stdout
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), c)


@corpus.needed
def test_mlir_aies_own_designs_of_other_builds():
    rows = [row for row in corpus.hardware() if re.search("c-col-maj 1.*i16|bf16 .*bf16 .*bfp16 1", row["arguments"])]
    assert len(rows) == 4
    for row in rows:
        stated = dict(re.findall(r"-([\w-]+) (\w+)", row["arguments"]))
        (m, k, n), random = (int(stated[side]) for side in "MKN"), np.random.default_rng(0)
        # Few enough ones that each sum is exact in bf16.
        a, b = (random.choice([-1.0, 0, 1], shape, p=[0.1, 0.8, 0.1]) for shape in ((m, k), (k, n)))
        stored = b.T if stated["-b-col-maj"] == "1" else b
        expected = (a @ b).T if stated.get("-c-col-maj") == "1" else a @ b
        result = load(row["text"], cast=True)(a.ravel(), stored.ravel())
        np.testing.assert_array_equal(result.astype(float).ravel(), expected.ravel(), row["arguments"])

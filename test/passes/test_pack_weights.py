import re

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest

from aiefold import AiefoldError, Weight, check, load, pack, run_pipeline, verify

WEIGHT_OF = {
    **dict.fromkeys(("gemm_single_core", "gemm_whole_array", "gemm_whole_array_long", "gemm_npu2"), 1),
    **dict.fromkeys(("gemm_allo_4x4", "gemm_allo_2048"), 1),
    "gemv": 0,
}


def mix(a, b, c):
    """Stands in for a matmul that would take minutes, and depends on the place of every element of b."""
    c.view(np.uint16)[...] = c.view(np.uint16) * np.uint16(3) + a.view(np.uint16) + b.view(np.uint16)


def fill(c):
    c[...] = 0


def outside_the_sequence(text):
    return text[: text.index("aie.runtime_sequence")]


@corpus.needed
@pytest.mark.parametrize("keep_xclbin", [False, True])
@pytest.mark.parametrize("name", WEIGHT_OF)
def test_real_designs(name, keep_xclbin, tmp_path):
    path, index, random = (
        corpus.FOLDER / "designs" / name / "design-1.4.mlir",
        WEIGHT_OF[name],
        np.random.default_rng(0),
    )
    kernels = (
        {"matmul_bf16_bf16": mix, "fill_zeros_bf16_64_64_vector": fill} if "allo" in name or "npu2" in name else {}
    )
    plain = load(path, kernels=kernels)
    inputs = [random.integers(-99, 99, b.type.shape).astype(b.type.dtype) for b in plain.buffers if b.is_read]
    [tensor] = pack(path, [Weight(index, inputs[index])], tmp_path, keep_xclbin=keep_xclbin)
    assert tensor.size_bytes <= inputs[index].nbytes
    assert load(tmp_path, kernels=kernels)(inputs[1 - index]).tobytes() == plain(*inputs).tobytes()

    text = (tmp_path / "design.mlir").read_text()
    assert check(text).findings == []
    assert verify(path, text)
    transfers = re.findall(rf"(?:memcpy_nd|dma_bd)\(%arg{index}\b.*", text)
    assert transfers
    assert all(re.search(r"\[\d+, 1, 1, \d+\]( strides = )?\[\d+, 0, 0, 1\]|len = \d+\)", each) for each in transfers)
    if keep_xclbin:
        assert outside_the_sequence(text).split() == outside_the_sequence(path.read_text()).split()
        return
    on_the_way = set(
        re.findall(rf"%arg{index}\[.*metadata = (@\w+)|task_for (@\w+) {{\s*aie.dma_bd\(%arg{index}", text)
    )
    on_the_way = {"".join(each) for each in on_the_way}
    for inputs_, outputs in re.findall(r"link \[(.*?)\] -> \[(.*?)\]", text):
        on_the_way |= set(outputs.split(", ")) if inputs_ in on_the_way else set()
    assert all("dimensions" not in re.search(rf"aie.objectfifo {fifo}\(.*", text)[0] for fifo in on_the_way)


def reordering(random, length):
    """Dimensions that visit so many elements in some order, or none."""
    sizes = []
    while length > 1 and len(sizes) < 2:
        sizes.append(int(random.choice([each for each in range(2, length + 1) if length % each == 0])))
        length //= sizes[-1]
    sizes += [length] * (length > 1)
    dims = [(size, int(np.prod(sizes[index + 1 :]))) for index, size in enumerate(sizes)]
    spelled = ", ".join("<size = {}, stride = {}>".format(*dims[index]) for index in random.permutation(len(dims)))
    return f"[{spelled}]" if random.random() < 0.7 else ""


def random_design(random):
    """The weight goes through a mem tile to two cores, each of which sends back what it gets."""
    size, kind = int(random.choice([12, 24])), random.choice(["broadcast", "distribute", "join", "pad"])
    objects, replays = int(random.integers(1, 4)) * 2, int(random.integers(1, 4))

    def fifo(name, source, targets, length, sent="", attributes=""):
        ends = ", ".join(f"%{tile}" + (f" dimensionsFromStream {dims}" if dims else "") for tile, dims in targets)
        source += f" dimensionsToStream {sent}" if sent else ""
        type_ = f"!aie.objectfifo<memref<{length}xi32>>"
        return f"aie.objectfifo @{name}(%{source}, {{{ends}}}, 2 : i32) {attributes} : {type_}"

    def dims(length=size):
        return reordering(random, length)

    seen, names, inputs = size, ("x", "x"), ["w"]
    if kind == "distribute":
        names = ("x", "y")
        lines = [
            fifo("w", "shim", [("mem", dims())], 2 * size),
            f"aie.objectfifo.link [@w] -> [@x, @y]([] [0, {size}])",
        ]
        lines += [fifo(name, "mem", [(tile, dims())], size, dims()) for name, tile in zip(names, "pq", strict=True)]
    elif kind == "join":
        seen, inputs = 2 * size, ["w", "v"]
        lines = [fifo(name, "shim", [("mem", dims() if random.random() < 0.3 else "")], size) for name in inputs]
        lines += [fifo("x", "mem", [("p", dims(seen)), ("q", "")], seen, dims())]
        lines += [f"aie.objectfifo.link [@w, @v] -> [@x]([0, {size}] [])"]
    else:
        sent, padding = dims(), ""
        if kind == "pad":
            seen, sent = size + size // 2, f"[<size = {size // 2}, stride = 2>, <size = 2, stride = 1>]"
            pads = "<const_pad_before = 0, const_pad_after = 0>, <const_pad_before = 1, const_pad_after = 0>"
            padding = f"{{padDimensions = #aie<bd_pad_layout_array[{pads}]>}}"
        first = dims(seen)
        targets = [("p", first), ("q", first if random.random() < 0.5 else dims(seen))]
        lines = [fifo("w", "shim", [("mem", dims())], size), fifo("x", "mem", targets, seen, sent, padding)]
        lines += ["aie.objectfifo.link [@w] -> [@x]([] [])"]
    total = objects * size * (2 if kind in ("distribute", "join") else 1)
    back, sequence = objects * seen * replays, []
    for index, (tile, name) in enumerate(zip("pq", names, strict=True)):
        type_ = f"memref<{seen}xi32>"
        lines += [fifo(f"from_{tile}", tile, [("shim", "")], seen)]
        lines += [
            f"""aie.core(%{tile}) {{
          %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %n = arith.constant 1000 : index
          scf.for %i = %c0 to %n step %c1 {{
            %from = aie.objectfifo.acquire @{name}(Consume, 1) : {type_}
            %to = aie.objectfifo.acquire @from_{tile}(Produce, 1) : {type_}
            memref.copy %from, %to : {type_} to {type_}
            aie.objectfifo.release @{name}(Consume, 1)
            aie.objectfifo.release @from_{tile}(Produce, 1)
          }}
          aie.end
        }}"""
        ]
        sequence += [
            f"aiex.npu.dma_memcpy_nd(%out[0, 0, 0, {index * back}][1, 1, 1, {back}][0, 0, 0, 1]) "
            f"{{id = {index} : i64, metadata = @from_{tile}}} : memref<{2 * back}xi32>"
        ]
    for index, name in enumerate(inputs):
        part, rows = total // len(inputs), int(random.choice([2, 3, 4]))
        sequence += [
            f"aiex.npu.dma_memcpy_nd(%weight[0, 0, 0, {index * part}][{replays}, {part // rows // 2}, {rows}, 2]"
            f"[0, 2, {part // rows}, 1]) {{id = {2 + index} : i64, metadata = @{name}}} : memref<{total}xi32>"
        ]
    text = "\n".join(
        [
            "aie.device(npu2) { %shim = aie.tile(0, 0) %mem = aie.tile(0, 1) %p = aie.tile(0, 2) %q = aie.tile(0, 4)",
            *lines,
            f"aie.runtime_sequence(%weight: memref<{total}xi32>, %out: memref<{2 * back}xi32>) {{",
            *sequence,
            "aiex.npu.dma_wait {symbol = @from_p} aiex.npu.dma_wait {symbol = @from_q} } }",
        ]
    )
    return text, total


def test_random_designs_give_their_cores_the_same(tmp_path):
    stripped = 0
    for seed in range(150):
        text, total = random_design(np.random.default_rng(seed))
        weight = np.arange(1, total + 1, dtype=np.int32)
        [tensor] = pack(text, [Weight("weight", weight)], tmp_path, keep_xclbin=seed % 5 == 0)
        np.testing.assert_array_equal(load(tmp_path)(), load(text)(weight), err_msg=str(seed))
        packed = (tmp_path / "design.mlir").read_text()
        assert tensor.size_bytes == weight.nbytes
        assert verify(text, packed), seed
        stripped += packed.count("dimensions") < text.count("dimensions")
    assert stripped > 80


GEMM = (corpus.ROOT / "examples" / "gemm.mlir").read_text()


def test_a_mark_in_the_design_is_enough_and_a_second_run_changes_nothing():
    marked = GEMM.replace("xi32>) {", 'xi32>) attributes {aiefold.weights = ["b"]} {')
    once = run_pipeline(marked, "aiefold-pack-weights")
    assert "@b_tiled(%mem, {" in once
    assert run_pipeline(once, "aiefold-pack-weights") == once


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "@b_tiled(%mem, {",
            "@b_tiled(%mem dimensionsToStream "
            "[<size = 32, stride = 2>, <size = 16, stride = 64>, <size = 2, stride = 1>], {",
        ),
        ("[4, 1, 1, 16384][0, 0, 0, 1]", "[4, 1, 2, 8192][0, 0, 0, 1]"),
    ],
)
def test_verify_finds_a_packed_design_that_has_been_changed(old, new):
    packed = run_pipeline(GEMM, "aiefold-pack-weights{weights=b}")
    assert old in packed
    assert verify(GEMM, packed.replace(old, new)).outcome == "different"


def test_verify_finds_that_another_sequence_needs_the_dimensions():
    other = GEMM[GEMM.index("aie.runtime_sequence") : GEMM.rindex("  }")].replace("sequence(", "sequence @other(")
    plain, packed = (
        f"{text[: text.rindex('  }')]}{other} }} }}"
        for text in (GEMM, run_pipeline(GEMM, "aiefold-pack-weights{weights=b}"))
    )
    assert verify(plain, packed).outcome == "different"


def two_weights(transfers):
    """Both go down one fifo, whose consumer transposes each object of 256 elements."""
    text = (corpus.ROOT / "examples" / "passthrough.mlir").read_text()
    text = re.sub(
        r"(@in\(%\w+, \{%\w+)", r"\1 dimensionsFromStream [<size = 16, stride = 1>, <size = 16, stride = 16>]", text
    )
    lines = (
        f"aiex.npu.dma_memcpy_nd(%{name}[0, 0, 0, {start}][1, 1, 1, {length}][0, 0, 0, 1]) "
        f"{{id = {4 + index} : i64, metadata = @in}} : memref<4096xi32>"
        for index, (name, start, length) in enumerate(transfers)
    )
    text = re.sub(r"aiex.npu.dma_memcpy_nd\(%source.*", "\n".join(lines), text)
    return text.replace("(%source:", "(%u: memref<4096xi32>, %v:")


@pytest.mark.parametrize(
    ("transfers", "stays"),
    [
        ([("u", 0, 128), ("u", 1024, 1920), ("v", 0, 2048)], False),
        ([("u", 0, 128), ("v", 0, 2048), ("u", 1024, 1920)], True),
        ([("u", 0, 128), ("v", 0, 3968)], True),
    ],
)
def test_dimensions_stay_where_two_weights_share_an_object(transfers, stays, tmp_path):
    text, weights = two_weights(transfers), dict(zip("uv", np.arange(8192, dtype=np.int32).reshape(2, -1), strict=True))
    pack(text, [Weight(*each) for each in weights.items()], tmp_path)
    sent = np.concatenate([weights[name][start : start + length] for name, start, length in transfers])
    np.testing.assert_array_equal(load(tmp_path)(), sent.reshape(-1, 16, 16).swapaxes(1, 2).ravel())
    assert ("dimensions" in (tmp_path / "design.mlir").read_text()) == stays
    assert verify(text, tmp_path)


@pytest.mark.parametrize(
    "changes",
    [
        {"[@b_tiled]([] [])": "[@b_tiled]([] []) {novel = 1}"},
        {
            "%tile = ": "%other = aie.tile(0, 4) %tile = ",
            "@b_rows(%shim, {%mem}": "@b_rows(%shim, {%other}",
            "{%other}, 2 : i32) : !aie.objectfifo<memref<32x": "{%other}, 2 : i32) : !aie.objectfifo<memref<16x",
            "@b_tiled(%mem dimensionsToStream [<size = 8, stride = 128>, ": "@b_tiled(%other dimensionsToStream [",
            "[<size = 4, stride = 8>, <size = 4, ": "[<size = 4, stride = 8>, <size = 32, ",
        },
    ],
)
def test_dimensions_stay_at_a_link_whose_meaning_is_open(changes):
    text = GEMM
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    packed = run_pipeline(text, "aiefold-pack-weights{weights=b}")
    assert ("aiefold.packed" in packed, packed.count("dimensions")) == (True, 3)


def test_an_argument_that_the_design_writes_is_refused():
    with pytest.raises(AiefoldError, match="%c is no weight: the design writes it"):
        run_pipeline(GEMM, "aiefold-pack-weights{weights=c}")


def test_overlapping_windows_grow_only_if_allowed(tmp_path, capsys):
    text = (corpus.ROOT / "examples" / "passthrough.mlir").read_text()
    text = text.replace(
        "%source[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]", "%source[0, 0, 0, 0][1, 1, 16, 256][0, 0, 128, 1]"
    )
    text = re.sub(r"(%source: |@in\} : )memref<4096", r"\1memref<2176", text)
    weight = np.arange(2176, dtype=np.int32)
    for allow_growth, elements in ((False, 2176), (True, 4096)):
        [tensor] = pack(text, [Weight(0, weight)], tmp_path, allow_growth=allow_growth)
        assert (tensor.size_bytes, "windows overlap" in capsys.readouterr().err) == (4 * elements, not allow_growth)
        np.testing.assert_array_equal(load(tmp_path)(), load(text)(weight))

"""From a checkpoint to a packed folder, and from there to a run."""

import hashlib
import json
import resource
import subprocess

import corpus
import mlir.ir  # noqa: F401  With MLIR loaded, aiefold works in this process.
import numpy as np
import pytest
from commands import BIN, aiefold
from safetensors import safe_open
from safetensors.numpy import save_file

from aiefold import AiefoldError, Weight, load, pack, run_pipeline, verify

GEMM = corpus.ROOT / "examples" / "gemm.mlir"
A, B, OTHER = np.random.default_rng(0).integers(-99, 99, (3, 128, 128), dtype=np.int16)


def product(b):
    return A.astype(np.int32) @ b


def test_the_stored_order_is_the_kernels_micro_tiles(tmp_path):
    pack(GEMM, [Weight("b", B)], tmp_path)
    # Columns of 32 x 32 tiles, and in each tile rows of 4 x 8 micro-tiles.
    expected = B.reshape(4, 8, 4, 4, 4, 8).transpose(3, 0, 1, 4, 2, 5).ravel()
    with safe_open(tmp_path / "weights.safetensors", "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("b"), expected)
        metadata = file.metadata()
    described = json.loads(metadata["aiefold.tensors"])["b"]
    assert (metadata["aiefold.format"], described["sha256"]) == ("1", hashlib.sha256(expected).hexdigest())
    assert described["fingerprint"] in (tmp_path / "design.mlir").read_text()


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([Weight(1, B.T.copy(), transpose=True)], B),
        ([Weight(1, B[:100, :50], pad=True)], np.pad(B[:100, :50], ((0, 28), (0, 78)))),
        ([Weight(1, B + 0.5, cast=True)], B + B % 2),
        ([Weight(1, np.sign(B) * 1.0001, cast=True)], np.sign(B)),
        ([Weight(1, B[:32]), Weight("b", B[32:])], B),
        ([Weight(1, B[:, :8].T, transpose=True), Weight(1, B[:, 8:].T, transpose=True, axis=1)], B),
        ([Weight(1, B[:, :64]), Weight(1, B[:, 64:], axis=-1)], B),
        ([Weight(1, B[:32], pad=True), Weight(1, B[32:64])], np.pad(B[:64], ((0, 64), (0, 0)))),
        (Weight(1, B), B),
    ],
)
def test_from_tensors_to_the_argument(weights, expected, tmp_path):
    pack(GEMM, weights, tmp_path)
    np.testing.assert_array_equal(load(tmp_path)(A), product(expected))


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (Weight(1, B[:100]), r"\[100, 128\], and %b is \[128, 128\]; add ,pad"),
        (Weight(1, B.reshape(64, 256)), r"\[64, 256\], and %b is \[128, 128\]; if .* add ,shape=64x256$"),
        (Weight(1, B * 1j, cast=True), "complex128, which holds no real numbers"),
        (Weight(1, B.astype(np.float32)), "float32, and %b is int16; add ,cast"),
        (Weight(1, B * 1e3, cast=True), "which int16 cannot hold"),
        (Weight(1, B / 2500, cast=True), r"not scaled to integers: .* 16,\d+ of them to zero"),
        (Weight(1, np.where(np.eye(128), 9000, B / 2500), cast=True), "not scaled to integers"),
        (Weight(1, np.vstack([B[:80], B[80:] / 2500]), cast=True), "not scaled to integers"),
        (Weight(1, np.full(B.shape, 1.4), cast=True), "by more than a sixteenth, 0 of them to zero"),
        (Weight(1, B * np.nan, cast=True), "nan, which int16 cannot hold"),
        (Weight("d", B), "no sequence has a buffer 'd'"),
    ],
)
def test_what_does_not_fit_is_refused_and_the_earlier_result_stays(weight, message, tmp_path):
    pack(GEMM, [Weight(1, B)], tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(AiefoldError, match=message):
        pack(GEMM, [weight], tmp_path, keep_xclbin=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@corpus.needed
def test_a_flat_argument_has_the_shape_that_its_strides_imply(tmp_path):
    design = corpus.FOLDER / "designs" / "gemm_whole_array_long" / "design-1.4.mlir"
    with pytest.raises(AiefoldError, match=r"is \[32, 1280\], and %arg1 is \[1280, 32\]; add ,transpose"):
        pack(design, [Weight(1, np.zeros((32, 1280), np.int16))], tmp_path)


def test_a_flat_argument_whose_rows_do_not_show_needs_a_shape(tmp_path):
    design, square = corpus.ROOT / "examples" / "passthrough.mlir", np.arange(4096, dtype=np.int32).reshape(64, 64)
    with pytest.raises(AiefoldError, match="shape=ROWSxCOLUMNS"):
        pack(design, [Weight(0, square)], tmp_path)
    pack(design, [Weight(0, square, transpose=True, shape=(64, 64))], tmp_path)
    np.testing.assert_array_equal(load(tmp_path)(), square.T.ravel())


def test_weights_and_designs_that_do_not_belong_together_are_refused(tmp_path):
    pack(GEMM, [Weight(1, B)], tmp_path / "all")
    pack(GEMM, [Weight(1, B)], tmp_path / "kept", keep_xclbin=True)
    save_file({"b": B}, tmp_path / "plain.safetensors")
    design, weights = tmp_path / "all" / "design.mlir", tmp_path / "all" / "weights.safetensors"
    for call, message in [
        (lambda: load(design), "needs packed weights"),
        (lambda: load(tmp_path / "all")(A, b=B.ravel()), "plain weights would give garbage"),
        (lambda: load(design, weights=tmp_path / "plain.safetensors"), "not packed"),
        (lambda: load(GEMM, weights=weights), "the design is not"),
        (lambda: load(tmp_path / "kept", weights=weights), "packed for another design"),
        (lambda: pack(design, [Weight(1, B)], tmp_path), "packed already"),
    ]:
        with pytest.raises(AiefoldError, match=message):
            call()
    weights.write_bytes(weights.read_bytes()[:-2] + b"\x55\x55")
    with pytest.raises(AiefoldError, match="have changed"):
        load(tmp_path / "all")


@pytest.mark.parametrize("source", ["first", "first/weights.safetensors:b"])
def test_packed_weights_are_not_packed_twice(source, tmp_path):
    pack(GEMM, [Weight(1, B)], tmp_path / "first")
    with pytest.raises(AiefoldError, match="weights are packed already"):
        pack(GEMM, [f"b={tmp_path}/{source}"], tmp_path / "second")


def test_the_result_replaces_no_input(tmp_path):
    (design := tmp_path / "design.mlir").write_text(GEMM.read_text())
    save_file({"b": B}, checkpoint := tmp_path / "weights.safetensors")
    for given, source in ((design, B), (GEMM, checkpoint)):
        with pytest.raises(AiefoldError, match="would overwrite the input"):
            pack(given, [Weight(1, source)], tmp_path)


WITH_SCALAR = GEMM.read_text().replace("sequence(%a", "sequence(%n: i32, %a")


@pytest.mark.parametrize("mark", ["", "attributes {aiefold.weights = [1]}"])
def test_an_index_counts_the_scalars_that_are_bound(mark, tmp_path):
    design = WITH_SCALAR.replace("xi32>) {", f"xi32>) {mark} {{")
    pack(design, [Weight(1, A)], tmp_path, bind={"n": 1})
    np.testing.assert_array_equal(load(tmp_path)(B), product(B))
    assert verify(design, tmp_path / "design.mlir", bind={"n": 1})


def test_a_packed_design_can_be_bound_later(tmp_path):
    pack(WITH_SCALAR, [Weight("a", A)], tmp_path)
    bound = run_pipeline(tmp_path / "design.mlir", "aiefold-bind{n=1}")
    assert verify(WITH_SCALAR, bound, bind={"n": 1})
    np.testing.assert_array_equal(load(bound, weights=tmp_path / "weights.safetensors")(B), product(B))


def test_commands_take_the_folder_for_its_design(tmp_path):
    pack(GEMM, [Weight(1, B)], folder := tmp_path / "packed")
    for command in (["check"], ["explain"], ["verify", GEMM]):
        result = aiefold(*command, folder)
        assert (result.returncode, result.stdout) == (0, aiefold(*command, folder / "design.mlir").stdout)
    assert aiefold("emit", folder).stderr == aiefold("emit", folder / "design.mlir").stderr
    assert "would overwrite" in aiefold("explain", folder, "--html", folder / "design.mlir").stderr
    assert verify(GEMM, str(folder))
    with pytest.raises(AiefoldError, match=r"this folder has no design\.mlir"):
        verify(GEMM, tmp_path)


@pytest.mark.parametrize(
    ("old", "new"), [("<16384xi16", "<64xi16"), ("buffer = 1", "buffer = -2"), ("4, 32,", "4, 8,")]
)
def test_a_record_that_does_not_fit_its_argument_is_refused(old, new, tmp_path):
    pack(GEMM, [Weight(1, B)], tmp_path)
    with pytest.raises(AiefoldError, match="pack the plain design again"):
        verify(GEMM, (tmp_path / "design.mlir").read_text().replace(old, new))


def test_names_with_commas_and_colons(tmp_path):
    save_file({"w": OTHER, "w,pad": B, "a,b:c": B.T.copy()}, path := tmp_path / "m,1:2.safetensors")
    for name in ("w[,]pad", "a,b:c,transpose,axis=-1"):
        pack(GEMM, f"b={path}:{name}", tmp_path / "out")
        np.testing.assert_array_equal(load(tmp_path / "out")(A), product(B))
    for ending, message in [
        (":w,pad,cast", r"for that tensor, write w\[,\]pad$"),
        (":a,b:*,transposed", "cannot read ',transposed'; the options are"),
        (",cast,shape=2X2", "cannot read ',cast,shape=2X2'"),
    ]:
        with pytest.raises(AiefoldError, match=message):
            pack(GEMM, f"b={path}{ending}", tmp_path / "out")


def test_an_argument_of_blocks_takes_their_bytes(tmp_path):
    design = (corpus.ROOT / "examples" / "passthrough.mlir").read_text().replace("i32>", '!aiex.bfp<"v8bfp16ebs8">>')
    design = design.replace(
        "%source[0, 0, 0, 0][1, 1, 1, 4096][0, 0, 0, 1]", "%source[0, 0, 0, 0][1, 16, 64, 4][0, 4, 64, 1]"
    )
    blocks = np.random.default_rng(0).integers(0, 256, (8, 512 * 9), dtype=np.uint8)
    pack(design, Weight(0, blocks, raw=True), tmp_path)
    with safe_open(tmp_path / "weights.safetensors", "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("source"), blocks.reshape(64, 16, 36).swapaxes(0, 1).ravel())
    with pytest.raises(AiefoldError, match="takes uint8, 9 to an element"):
        pack(design, Weight(0, B, raw=True), tmp_path)


def test_a_glob_packs_every_layer(tmp_path):
    save_file(
        {"layers.10.w": OTHER.T.astype(np.float32, order="C"), "layers.2.w": B.T.copy() + np.float32(0.25)},
        tmp_path / "m.safetensors",
    )
    result = aiefold(
        "pack", GEMM, "--weight", f"b={tmp_path}/m.safetensors:layers.*.w,transpose,cast", "-o", tmp_path / "out"
    )
    assert (result.returncode, b"layers.2.w, rounded by up to 0.25" in result.stdout) == (0, True)
    np.save(tmp_path / "a.npy", A)
    run = ("run", tmp_path / "out", "--input", tmp_path / "a.npy", "--output", tmp_path / "c.npy")
    assert "choose one of 2, 10 with --layer" in aiefold(*run).stderr
    for layer, expected in ((2, B), (10, OTHER)):
        assert aiefold(*run, "--layer", str(layer)).returncode == 0
        np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), product(expected))


def test_globs_must_match_the_same_layers(tmp_path):
    names = ("l.0.q", "l.1.q", "l.0.fc2", "l.1.fc2", "l.1.k", "l.2.k", "l.0.v")
    save_file(dict.fromkeys(names, B), path := tmp_path / "m.safetensors")

    def with_q(name):
        return [each.name for each in pack(GEMM, [f"a={path}:l.*.q", f"b={path}:{name}"], tmp_path / "out")]

    assert with_q("l.*.fc2") == ["a.0", "a.1", "b.0", "b.1"]
    assert with_q("l.0.v") == ["a.0", "a.1", "b"]
    with pytest.raises(AiefoldError, match=r"different layers: .*l\.0\.q meets .*l\.1\.k"):
        with_q("l.*.k")
    with pytest.raises(AiefoldError, match="match 1 and 2 tensors"):
        with_q("l.*.v")


def test_several_sequences_are_refused_without_advice_that_pack_cannot_take(tmp_path):
    design = GEMM.read_text().replace("aie.runtime_sequence", "aie.runtime_sequence @other() {} aie.runtime_sequence")
    with pytest.raises(AiefoldError, match="for a design with one"):
        pack(design, [Weight("b", B)], tmp_path)


def test_a_full_disk_leaves_the_earlier_result_whole(tmp_path):
    pack(GEMM, [Weight(1, B)], tmp_path / "out")
    np.save(tmp_path / "other.npy", OTHER)
    result = subprocess.run(
        [BIN / "aiefold", "pack", GEMM, "--weight", f"b={tmp_path}/other.npy", "--keep-xclbin", "-o", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, "cannot write the file" in result.stderr) == (1, True)
    np.testing.assert_array_equal(load(tmp_path / "out")(A), product(B))


def test_a_folder_of_format_1_still_runs():
    """It is stored as it was written, and never made again. It transposes the numbers from 0 to 63."""
    output = load(corpus.ROOT / "test" / "packed" / "Inputs" / "format-1")()
    np.testing.assert_array_equal(output, np.arange(64).reshape(8, 8).T.ravel())


@pytest.mark.parametrize("layer", [0, 1])
def test_layers_of_format_1_still_run(layer):
    """As the last release wrote them. Layer N has the numbers from 100 N."""
    output = load(corpus.ROOT / "test" / "packed" / "Inputs" / "format-1-layers", layer=layer)()
    np.testing.assert_array_equal(output, 100 * layer + np.arange(64).reshape(8, 8).T.ravel())

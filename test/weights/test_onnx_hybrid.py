"""Ryzen AI hybrid packs, written here as AMD's tooling describes them, with the index encoded byte by byte."""

import json

import numpy as np
import onnxruntime
import pytest
from commands import aiefold
from onnx import TensorProto, helper, numpy_helper
from weights.samples import assert_same_bits, normal, onnx_graph, random_bits, refusal_of, write_json, write_onnx

from aiefold import AiefoldError, open_tensors

SHAPES = {"attn.qkv_proj": (192, 128), "attn.o_proj": (128, 128), "mlp.down_proj": (128, 384)}
SHAPES |= dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (384, 128))
EMBEDDING, NORM = "model.embed_tokens.weight", "model.layers.0.input_layernorm.weight"


def name_of(projection, part="qweight"):
    return f"model.layers.0.{projection}.MatMulNBits.{part}"


QKV = name_of("attn.qkv_proj")
ARRAYS = {EMBEDDING: normal((50, 128), dtype=np.float16), NORM: normal(128)}
for seed, (projection, (N, K)) in enumerate(SHAPES.items()):
    ARRAYS |= {
        name_of(projection): random_bits("u1", (N, K // 128, 64), seed),
        name_of(projection, "scales"): normal(N * K // 128, seed),
        name_of(projection, "qzeros"): random_bits("u1", N * -(-K // 256), seed + 9),
        name_of(projection, "bias"): normal(N, seed + 9),
        name_of(projection, "qweight.packed"): random_bits("i1", N * (K // 128 + 1) * 68, seed),
    }


def attributes(projection, prefix=""):
    N, K = SHAPES[projection]
    return {prefix + key: value for key, value in {"K": K, "N": N, "bits": 4, "block_size": 128}.items()}


def inputs(*projections, parts=("qweight", "scales", "qzeros")):
    return [name_of(projection, part) for projection in projections for part in parts]


def amd_nodes():
    def node(op_type, names, **values):
        return helper.make_node(op_type, names, [f"{op_type}.out"], f"{op_type}_0", domain="com.ryzenai", **values)

    mlp, rest = [f"mlp.{each}_proj" for each in ("gate", "up", "down")], ("bias", "qweight.packed")
    fused = {key: value for each in mlp for key, value in attributes(each, each[4:-4]).items()}
    qkv, o = "attn.qkv_proj", "attn.o_proj"
    return [
        node("LUT", [EMBEDDING, "ids"]),
        node("MatMulNBitsBf", ["/MatMulNBits/x", *inputs(qkv), *inputs(qkv, parts=rest)], **attributes(qkv)),
        node("GQO", ["q", "", "", *inputs(o), *inputs(o, parts=rest)], **attributes(o, "o_proj_")),
        node("SSMLP", ["x", "skip", NORM, *inputs(*mlp), NORM, *inputs(*mlp, parts=rest[1:])], **fused),
    ]


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    return b"".join(
        varint(key << 3) + varint(value)
        if isinstance(value, int)
        else varint(key << 3 | 2) + varint(len(value)) + value
        for key, value in fields
    )


def write_pack(folder, nodes=None, arrays=ARRAYS, gpu=True, npu=True, change=lambda name, entry: entry):
    """As in AMD's writer, the NPU's blobs come first in the data, and the embedding last."""
    nodes = nodes or amd_nodes()
    used = [name for name in arrays if any(name in node.input for node in nodes)]
    moved = [name for name in used if name.endswith(".packed") and npu]
    moved += [name for name in used if "MatMulNBits" in name and not name.endswith(".packed") and gpu] + [EMBEDDING]
    data, entries, initializers = b"", {}, {name: numpy_helper.from_array(arrays[name], name) for name in used}
    for name in moved:
        array, code = arrays[name], initializers[name].data_type
        entry = change(name, {"offset": len(data), "size": array.nbytes, "shape": array.shape, "type": code})
        shape = b"".join(map(varint, entry["shape"]))
        entries[name] = message((1, entry["offset"]), (2, entry["size"]), (3, shape), (4, entry["type"]))
        data += array.tobytes()
        initializers[name] = helper.make_tensor(name, code, [0], [])
    operators = [
        (node, message((1, node.op_type.encode()), *((2, entries[name]) for name in node.input if name in entries)))
        for node in nodes
    ]
    header = [(1, message((1, node.name.encode()), (2, operator))) for node, operator in operators]
    header += [(3, message((1, 0), (2, 9))), (4, message((1, b"model.bin"), (2, npu), (3, gpu), (4, True)))]
    (folder / "model.pb.bin").write_bytes(message(*header))
    (folder / "model.bin").write_bytes(data)
    graph = onnx_graph(initializers.values(), nodes)
    branches = {"then_branch": graph, "else_branch": graph if npu else onnx_graph()}
    return write_onnx(folder / "model.onnx", nodes=[helper.make_node("If", ["c"], ["y"], **branches)])


def by_onnxruntime(folder, projection):
    names = inputs(projection)
    node = helper.make_node("MatMulNBits", ["x", *names], ["y"], domain="com.microsoft", **attributes(projection))
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    path = write_onnx(folder / "plain", [numpy_helper.from_array(ARRAYS[name], name) for name in names], [node], x, y)
    return onnxruntime.InferenceSession(path).run(None, {"x": np.eye(SHAPES[projection][1], dtype=np.float32)})[0].T


@pytest.mark.parametrize("npu", [True, False])
def test_every_projection_reads_as_it_did_before_it_was_packed(npu, tmp_path):
    write_pack(tmp_path, npu=npu)
    source, raw = open_tensors(tmp_path), open_tensors(tmp_path, raw=True)
    biases = inputs("attn.qkv_proj", "attn.o_proj", parts=["bias"])
    assert set(source) == {EMBEDDING, NORM, *biases, *map(name_of, SHAPES)}
    for projection in SHAPES:
        expected = by_onnxruntime(tmp_path, projection)
        np.testing.assert_array_equal(source[name_of(projection)].read(), expected, strict=True)
    assert_same_bits(source[EMBEDDING].read(), ARRAYS[EMBEDDING])
    for name in raw:
        assert_same_bits(raw[name].read(), ARRAYS[name])


def npu_only(folder, arrays=ARRAYS, is_fused=False, **options):
    nodes, arrays = amd_nodes(), dict(arrays)
    if is_fused:
        gate, up = inputs("mlp.gate_proj", "mlp.up_proj", parts=["qweight.packed"])
        arrays[gate], nodes[3].input[-2] = np.concatenate([arrays[gate], arrays[up]]), ""
    for node in nodes:
        for place, name in enumerate(node.input):
            if name in arrays and "MatMulNBits" in name and not name.endswith(".packed"):
                node.input[place] += ".empty"
                arrays[node.input[place]] = arrays[name].ravel()[:0]
    return write_pack(folder, nodes, arrays, **options)


@pytest.mark.parametrize("options", [{}, {"gpu": False}, {"npu": False}, {"is_fused": True}])
def test_a_blob_for_the_npu_confirms_a_shape_and_gives_no_values(options, tmp_path):
    described = open_tensors(npu_only(tmp_path, **options)).describe()
    for projection, shape in SHAPES.items():
        error = described[name_of(projection, "qweight.empty")]
        assert (error.summary, error.shape) == ("packed for the NPU", shape)
    assert_same_bits(open_tensors(tmp_path, raw=True)[f"{QKV}.packed"].read(), ARRAYS[f"{QKV}.packed"])
    assert "cannot tell how they are scaled" in refusal_of(open_tensors(tmp_path).tensor, f"{QKV}.packed")


def test_the_listing_has_only_the_shapes_that_are_confirmed(tmp_path):
    path = npu_only(tmp_path, ARRAYS | {f"{QKV}.packed": ARRAYS[f"{QKV}.packed"][:9000]})
    listed = {each["name"]: each for each in json.loads(aiefold("tensor", path, "--json").stdout)["unavailable"]}
    assert listed[name_of("mlp.down_proj", "qweight.empty")]["shape"] == [128, 384]
    assert listed[f"{QKV}.empty"]["shape"] is None
    assert "do not confirm" in listed[f"{QKV}.empty"]["reason"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"shape": (96, 2, 64)}, "[96, 2, 64] from model.pb.bin, [192, 1, 64] from node 'MatMulNBitsBf_0'"),
        ({"size": 64}, "uint8 [192, 1, 64] and 64 bytes"),
        ({"type": TensorProto.INT8}, "2 in the graph, 3 here"),
        ({"offset": 1}, "tensors overlap"),
        ({"offset": 2**40}, "model.pb.bin accounts for"),
    ],
)
def test_an_entry_that_the_graph_contradicts_is_refused(fields, words, tmp_path):
    path = write_pack(tmp_path, change=lambda name, entry: entry | fields if name == QKV else entry)
    described = open_tensors(path).describe()
    assert words in described[QKV].message
    assert_same_bits(described[NORM].read(), ARRAYS[NORM])


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("model.bin", lambda data: data[:-1], "accounts for"),
        ("model.bin", lambda data: data * 2, "accounts for"),
        ("model.bin", None, "that file is missing"),
        ("model.pb.bin", None, "model.pb.bin, which is missing"),
        ("model.pb.bin", lambda data: data[:-3], "no such protobuf"),
        ("model.pb.bin", lambda data: data.replace(b"model.bin", b"../el.bin"), "leaves the model's folder"),
        ("model.pb.bin", lambda data: data.replace(b"Bf_0", b"Bf_1"), "does not list it"),
        ("model.pb.bin", lambda data: data.replace(b"bin\x10\x01", b"bin\x10\x00"), "with 4 moved inputs"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(file, damage, words, tmp_path):
    path, damaged = write_pack(tmp_path), tmp_path / file
    damaged.write_bytes(damage(damaged.read_bytes())) if damage else damaged.unlink()
    assert words in refusal_of(open_tensors(path).tensor, QKV)


def test_genai_config_may_name_the_index(tmp_path):
    path = write_pack(tmp_path).rename(tmp_path / "fusion.onnx")
    options = {"provider_options": [{"RyzenAI": {"external_data_file": "model.pb.bin"}}]}
    write_json(tmp_path / "genai_config.json", {"model": {"decoder": {"session_options": options}}})
    assert_same_bits(open_tensors(path)[EMBEDDING].read(), ARRAYS[EMBEDDING])


def test_no_changed_byte_of_the_index_gives_other_values(tmp_path):
    path, index = write_pack(tmp_path, amd_nodes()[:2]), tmp_path / "model.pb.bin"
    sound, expected, refused = index.read_bytes(), by_onnxruntime(tmp_path, "attn.qkv_proj"), 0
    for place in range(len(sound)):
        index.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << place % 8]) + sound[place + 1 :])
        try:
            np.testing.assert_array_equal(open_tensors(path)[QKV].read(), expected)
        except AiefoldError:
            refused += 1
    assert refused > len(sound) // 2

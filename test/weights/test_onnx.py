import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from weights.samples import (
    assert_same_bits,
    bytes_at,
    normal,
    onnx_graph,
    random_bits,
    reference,
    refusal_of,
    write_onnx,
)

from aiefold import open_tensors

NUMERIC_TYPES = [
    helper.tensor_dtype_to_np_dtype(code)
    for name, code in TensorProto.DataType.items()
    if not name.startswith(("UNDEFINED", "STRING", "FLOAT6"))
]
DATA = normal(16)
LOCATION, OFFSET, LENGTH = ("location", "model.data"), ("offset", "8"), ("length", "16")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "pack").mkdir()
    DATA.tofile(tmp_path / "pack/model.data")
    return tmp_path / "pack/model.onnx"


def read_reference(path, *pairs):
    return open_tensors(write_onnx(path, [reference("w", pairs, [4])]))["w"].read()


def branch(then_tensors, else_tensors):
    branches = {"then_branch": onnx_graph(then_tensors), "else_branch": onnx_graph(else_tensors)}
    return helper.make_node("If", ["is_prefill"], ["y"], "phase", **branches)


@pytest.mark.parametrize("is_external", [False, True])
def test_every_type_equals_the_library(path, is_external):
    cases = [(dtype, shape) for dtype in NUMERIC_TYPES for shape in [(), (7,), (3, 5, 3)]]
    arrays = {f"{dtype}{shape}": random_bits(dtype, shape, seed) for seed, (dtype, shape) in enumerate(cases)}
    write_onnx(path, [numpy_helper.from_array(array, name) for name, array in arrays.items()])
    if is_external:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="all.data", size_threshold=0)
    source = open_tensors(path)
    assert list(source) == list(arrays)
    for expected in onnx.load(path).graph.initializer:
        tensor = source[expected.name]
        assert_same_bits(tensor.read(), numpy_helper.to_array(expected))
        assert bytes_at(tensor.spans[0]) == expected.raw_data
        assert tensor.spans[0].file.endswith("all.data" if is_external else "model.onnx")


@pytest.mark.parametrize("dtype", NUMERIC_TYPES, ids=str)
def test_lists_of_numbers_are_read(path, dtype):
    array = np.array([[1, 0, 1]] * 3).astype(dtype)
    array = array if dtype.name != "float8_e8m0fnu" else np.full((3, 3), 2, dtype)
    proto = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(dtype), array.shape, array.flatten())
    assert not proto.raw_data
    assert_same_bits(open_tensors(write_onnx(path, [proto]))["w"].read(), array)


def test_subgraphs_and_constant_nodes_are_walked(path):
    inner = branch([numpy_helper.from_array(normal(3, 1), "deep")], [])
    constant = helper.make_node("Constant", [], ["folded"], value=numpy_helper.from_array(normal(4, 2)))
    loop = helper.make_node("Loop", [], ["z"], body=onnx_graph(nodes=[inner, constant]))
    source = open_tensors(write_onnx(path, nodes=[loop]))
    assert sorted(source) == ["deep", "folded"]
    assert_same_bits(source["deep"].read(), normal(3, 1))
    assert_same_bits(source["folded"].read(), normal(4, 2))


def test_a_name_in_two_branches_is_one_tensor_only_if_the_bytes_are(path):
    shared = [
        reference("shared", [LOCATION, OFFSET, LENGTH], [4]),
        numpy_helper.from_array(normal(2), "small"),
    ]
    first, second = (numpy_helper.from_array(normal(3, seed), "w") for seed in (1, 2))
    source = open_tensors(write_onnx(path, nodes=[branch([*shared, first], [*shared, second])]))
    assert sorted(source) == ["phase/else_branch/w", "phase/then_branch/w", "shared", "small"]
    assert_same_bits(source["phase/then_branch/w"].read(), normal(3, 1))
    assert_same_bits(source["phase/else_branch/w"].read(), normal(3, 2))
    assert "no tensor is named 'w'; nearest: 'phase/" in refusal_of(source.tensor, "w")


def test_a_name_twice_in_one_graph_is_refused(path):
    write_onnx(path, [numpy_helper.from_array(normal(3, seed), "w") for seed in (1, 2)])
    assert "two different tensors are named 'w'" in refusal_of(open_tensors, path)


def test_unknown_keys_are_ignored_and_the_offset_is_optional(path):
    unknown = [("checksum", "x"), ("vendor", ""), ("vendor", "-1")]
    assert_same_bits(read_reference(path, LOCATION, OFFSET, LENGTH, *unknown), DATA[2:6])
    assert_same_bits(read_reference(path, LOCATION, LENGTH), DATA[:4])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([LOCATION, OFFSET], "has no 'length', only {'location': 'model.data', 'offset': '8'}"),
        ([OFFSET, LENGTH], "has no 'location'"),
        ([LOCATION, OFFSET, ("offset", "12"), LENGTH], "has the key 'offset' twice: '8' and '12'"),
        ([LOCATION, ("offset", ""), LENGTH], "has the key 'offset' without a value"),
        ([LOCATION, ("offset", None), LENGTH], "has the key 'offset' without a value"),
        (
            [LOCATION, ("offset", "52"), LENGTH],
            "52 and 'length' 16, which run past the end of 'model.data' (64",
        ),
        ([("location", "absent.data"), LENGTH], "has 'location' 'absent.data', and that file is missing"),
        *(
            (
                [LOCATION, ("offset", number), LENGTH],
                f"has 'offset' {number!r}, which is not an unsigned number",
            )
            for number in ["-8", "+8", " 8", "8\n", "0x8", "1_6", "8.0", "eight", "\u0668", "9" * 30]
        ),
        ([LOCATION, ("length", "-16")], "has 'length' '-16', which is not an unsigned number"),
        *(
            ([("location", place), LENGTH], f"has 'location' {place!r}, which leaves the model's folder")
            for place in ["../pack/model.data", "a/../../x", "/model.data", "C:\\x", "..\\x", "a\0"]
        ),
    ],
)
def test_a_bad_reference_is_refused(path, pairs, message):
    refusal = refusal_of(read_reference, path, *pairs)
    assert "the external_data of 'w' " in refusal
    assert message in refusal


def test_a_symlink_out_of_the_folder_is_refused(path, tmp_path):
    DATA.tofile(tmp_path / "outside.data")
    (path.parent / "file").symlink_to(tmp_path / "outside.data")
    (path.parent / "folder").symlink_to(tmp_path)
    for location in ("file", "folder/outside.data"):
        assert "through a symlink" in refusal_of(read_reference, path, ("location", location), LENGTH)


@pytest.mark.parametrize("subfolder", ["", "onnx"])
def test_a_hugging_face_cache_works(tmp_path, subfolder):
    blobs, snapshot = tmp_path / "models--a--b/blobs", tmp_path / "models--a--b/snapshots/12fd" / subfolder
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    DATA.tofile(blobs / "2222")
    write_onnx(blobs / "1111", [reference("w", [LOCATION, OFFSET, LENGTH], [4])])
    for name, blob in (("model.onnx", "1111"), ("model.data", "2222")):
        (snapshot / name).symlink_to("../" * (3 if subfolder else 2) + f"blobs/{blob}")
    assert_same_bits(open_tensors(snapshot / "model.onnx")["w"].read(), DATA[2:6])


def test_tied_weights_are_read_but_a_partial_overlap_is_refused(path):
    tied = [reference(name, [LOCATION, OFFSET, LENGTH], [4]) for name in ("embed", "head")]
    assert_same_bits(open_tensors(write_onnx(path, tied))["head"].read(), DATA[2:6])
    write_onnx(path, [*tied, reference("w", [("location", "./model.data"), LENGTH], [4])])
    assert "tensors overlap: 'w' has bytes 0 to 15" in refusal_of(open_tensors, path)


def test_a_placeholder_says_where_the_weights_are(path):
    placeholder = helper.make_tensor("qkv.MatMulNBits.qweight", TensorProto.UINT8, [0], [])
    [error] = open_tensors(write_onnx(path, [placeholder])).describe().values()
    assert error.summary == "placeholder"
    assert "is a placeholder, with dims [0] and no data" in error.message
    assert "in model.bin, indexed by model.pb.bin" in error.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"dims": [3], "raw_data": bytes(8)},
            "float32 [3] from its dims takes 12 bytes, but its length is 8",
        ),
        ({"dims": [3], "float_data": [1, 2]}, "takes 3 numbers; it has 2"),
        ({"dims": [3]}, "takes 3 numbers; it has 0"),
        ({"dims": [-1], "raw_data": bytes(8)}, "invalid dims [-1]"),
        ({"dims": [1], "data_type": 99, "raw_data": bytes(8)}, "the type 99, which is not supported"),
    ],
)
def test_data_that_does_not_fit_its_dims_is_refused(path, fields, message):
    write_onnx(path, [TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, **fields})])
    assert message in refusal_of(open_tensors(path).tensor, "w")


def test_a_damaged_model_is_refused(path):
    content = write_onnx(path, [numpy_helper.from_array(normal(99), "w")]).read_bytes()
    for damaged, message in [
        (b"", "is empty"),
        (content[:200], "truncated"),
        (b"<html>", "no field starts at byte 0"),
    ]:
        path.write_bytes(damaged)
        assert message in refusal_of(open_tensors, path)


def test_a_model_past_a_limit_is_refused(path, monkeypatch):
    model = onnx.ModelProto()
    graph = model.graph
    for _ in range(30):
        graph = graph.node.add().attribute.add().g
    path.write_bytes(model.SerializeToString())
    assert "nested too deeply" in refusal_of(open_tensors, path)
    monkeypatch.setattr("aiefold.weights.onnx.outline.MAX_FIELDS", 10)
    assert "over the limit of 10 protobuf fields" in refusal_of(open_tensors, path)

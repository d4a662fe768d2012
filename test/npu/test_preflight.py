"""What is refused before anything is launched."""

import struct
import warnings
from unittest.mock import Mock

import corpus
import ml_dtypes
import numpy as np
import pytest
from npu import containers
from npu.compiling import ON, compiled, shim_route
from npu.containers import at, words, write

from aiefold import AiefoldError, AiefoldWarning, Weight, check, emit, load, pack
from aiefold.runtime.inputs import bind_arrays, bind_files
from aiefold.runtime.npu import preflight

GEMM, COPY = (corpus.ROOT / "examples" / f"{name}.mlir" for name in ("gemm", "passthrough"))
B = np.random.default_rng(0).integers(-99, 99, (128, 128), dtype=np.int16)
ROUTES = (shim_route(0, True, 0), shim_route(0, False, 0))


def stream(*ops, generation=4):
    body = b"".join(ops)
    return words(0x06000100 | generation << 16, 0x108, len(ops), 16 + len(body)) + body


def set_register(address, value):
    return words(0, 0, address, 0, value, 24)


def transfer(sends, channel=0, argument=0, column=0, token=False, offset=0, length=64):
    descriptor, queue = at(column, 0, 0x1D000), at(column, 0, 0x1D204 + 16 * sends + 8 * channel)
    return (
        words(1, 0, descriptor, 48, length, 0, 0, 0, 0, 0, 0, 1 << 25),
        words(0x81, 48, 0, 0, 0, 0, descriptor + 4, 0, argument, 0, offset, 0),
        set_register(queue, token << 31),
    )


def wait(sends, channel=0, column=0):
    return words(0x80, 16, sends | column << 16, 1 << 8 | 1 << 16 | channel << 24)


IN, OUT = transfer(True), transfer(False, argument=1, token=True)
SOUND = (*IN, *OUT, wait(False))


@pytest.fixture
def loaded(npu, tmp_path):
    def load_with(ops=SOUND, commands=ROUTES, generation=4, types=None, **options):
        (path := tmp_path / "final.xclbin").write_bytes(containers.xclbin(containers.pdi(*commands), **options))
        return load(path, insts=stream(*ops, generation=generation), types=types)

    yield load_with
    assert not npu.runs


def test_directions_and_sizes_come_from_the_stream(loaded):
    ops = (
        *IN,
        *transfer(True, argument=2, offset=40),
        *transfer(False, argument=2, length=1),
        *transfer(False, argument=3),
    )
    found = [(each.is_read, each.is_written, each.least_bytes) for each in loaded(ops).buffers]
    assert found == [(True, False, 256), (False, False, 0), (True, True, 296), (False, True, 256)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ops": transfer(True, argument=4), "kernels": {"k": containers.signature(4)}}, "argument 4.*takes 4 buffers"),
        ({"ops": transfer(True, argument=5), "kernels": {"k": containers.signature(6)}}, "--flow=xclbin"),
        ({"kernels": {"k": containers.signature(3, (("instr", 1), ("ninstr", 0)))}}, "does not start with opcode"),
        ({"ops": transfer(True, column=1)}, "column 1, and the partition .* is 1 wide"),
        ({"ops": [wait(False, column=2)], "columns": 2}, "column 2"),
        ({"ops": [set_register(at(0, 6, 0), 1)]}, "row 6"),
        ({"ops": transfer(True, channel=1)}, r"\(0, 0\) MM2S 1, which has no route"),
        ({"commands": ROUTES[:1]}, r"\(0, 0\) S2MM 0, which has no route"),
        ({"commands": [each[:-16] for each in ROUTES]}, "MM2S 0, which has no route"),
        ({"commands": [*ROUTES, write(at(0, 0, 0x3F030), 0)]}, "MM2S 0, which has no route"),
        ({"ops": [set_register(at(0, 0, 0x1F004), 0), *SOUND]}, "S2MM 0, which has no route"),
        ({"ops": [*IN, wait(False)]}, r"never ends: no push onto \(0, 0\) S2MM 0"),
        ({"ops": [*SOUND, wait(False)]}, "byte 272: error: this wait never ends"),
        ({"ops": [IN[0], IN[2]]}, "no address patch"),
        ({"ops": [IN[0][:-4] + words(0), *IN[1:]]}, "not marked valid"),
        ({"ops": [words(0x0A, 64, 0, 0), *SOUND]}, "scratchpad"),
        ({"ops": IN[1:]}, "bytes that this moves are not known"),
        ({"types": {0: "63xi32"}}, "reaches 256 bytes of argument 0 .* has 252"),
        ({"types": {0: "9999999999x9999999999xi32"}}, "more than the NPU can address"),
        ({"generation": 3}, "this stream is for npu1, and NPU Strix is an npu2"),
        ({"columns": 9}, "9 columns wide, and NPU Strix has 8"),
    ],
)
def test_refused(loaded, options, message):
    with pytest.raises(AiefoldError, match=message):
        loaded(**options)


def test_a_stream_may_make_its_own_route(loaded):
    own = [set_register(at(0, 0, address), value) for address, value in ((0x3F010, ON | 14), (0x1F004, 1 << 4))]
    assert loaded([*own, *SOUND], ROUTES[:1]).buffers[1].is_written


def test_routes_that_cannot_be_known_are_a_warning(loaded):
    with pytest.warns(AiefoldWarning, match="command 0x10c"):
        loaded(commands=[words(0x1010C, 0)])
    to_control = write(at(0, 0, 0x3F000), ON | 5)
    with pytest.warns(AiefoldWarning, match="control packets"):
        loaded(commands=[ROUTES[0], to_control])
    with pytest.warns(AiefoldWarning, match="control packets"):
        loaded([set_register(at(0, 0, 0x3F000), ON | 5), *SOUND], ROUTES[:1])
    with warnings.catch_warnings(action="error"):
        loaded(commands=[*ROUTES, to_control])


def load_pdi(pdi_id):
    return words(pdi_id << 16 | 8, 0, 0, 0)


def test_a_pdi_is_worked_out_once_and_loaded_afresh(npu, tmp_path, monkeypatch):
    def load_with(*ops):
        (path := tmp_path / "aie.elf").write_bytes(containers.elf(stream(*ops), [], pdi=containers.pdi(*ROUTES)))
        return load(path)

    monkeypatch.setattr(preflight, "replay", replay := Mock(wraps=preflight.replay))
    idle = [each for each in transfer(False, length=0) if each[0] != 0x81]
    load_with(*[load_pdi(1), *idle, set_register(at(0, 0, 0x1F004), 0)] * 50)
    assert replay.call_count <= 2


@pytest.mark.parametrize(
    ("name", "generation"),
    [
        *((name, 3) for name in ("RyzenAI-npu1", "NPU Phoenix")),
        *((f"RyzenAI-npu{number}", 4) for number in (4, 5, 6)),
        *((name, 4) for name in ("NPU Strix Halo", "NPU Krackan 2", "NPU Gorgon Point 1")),
        *((name, None) for name in ("RyzenAI-npu10", "RyzenAI-npu11-vf", "xilinx_u250")),
    ],
)
def test_device_names(npu, loaded, name, generation):
    npu.name = name
    for each in (3, 4):
        if each == generation:
            assert loaded(generation=each).device == name
        else:
            with pytest.raises(AiefoldError, match=name):
                loaded(generation=each)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.zeros(63, np.int32)], "252 bytes, and the design uses 256"),
        ([np.zeros(64, np.int64)], "as if each element had 4"),
        ([[0] * 64], "must be a numpy array"),
        ([], "argument 0 is read by the design, and has no input"),
        ([np.zeros(64, np.int32)] * 2, "one too many"),
    ],
)
def test_inputs_that_do_not_fit(loaded, inputs, message):
    with pytest.raises(AiefoldError, match=message):
        loaded()(*inputs)


def test_an_input_without_a_type_is_not_cast_or_cut_silently(loaded):
    buffers = loaded().buffers
    with pytest.raises(AiefoldError, match="--cast has no type"):
        bind_arrays(buffers, [np.zeros(64, np.float32)], {}, cast=True)
    with pytest.warns(AiefoldWarning, match="1600 bytes, and the design uses 256"):
        bind_arrays(buffers, [np.zeros((20, 20), np.int32)], {}, cast=False)


def test_bfloat16_needs_no_type(loaded, tmp_path):
    np.save(tmp_path / "x.npy", values := np.arange(128).astype(ml_dtypes.bfloat16))
    assert bind_files(loaded().buffers, [str(tmp_path / "x.npy")], cast=False)[0].tobytes() == values.tobytes()


def test_each_kernel_is_checked_against_its_own_pdi(npu, tmp_path):
    kernels = dict.fromkeys(("first", "second"), containers.signature())
    pdis = containers.pdi(ROUTES[0]), containers.pdi(*ROUTES)
    (path := tmp_path / "two.xclbin").write_bytes(containers.xclbin(*pdis, kernels=kernels))
    assert len(load(path, insts=stream(*SOUND), entry="second").buffers) == 2
    for entry, message in (
        (None, "choose one of first, second"),
        ("third", "no kernel 'third'"),
        ("first", "no route"),
    ):
        with pytest.raises(AiefoldError, match=message):
            load(path, insts=stream(*SOUND), entry=entry)


def test_elfs(npu, tmp_path):
    spare = "".join(f"%spare{index}: memref<4xi32>, " for index in range(5))
    built, path = compiled(COPY.read_text().replace("%copy: ", f"{spare}%copy: ")), tmp_path / "aie.elf"
    with pytest.raises(AiefoldError, match=r"argument 6.*takes 3 buffers"):
        load(built.elf(path, full=True))
    with pytest.raises(AiefoldError, match="--flow=elf"):
        load(built.elf(path, full=True, buffers=7, flow="xclbin"))
    with pytest.raises(AiefoldError, match="no route"):
        load(built._replace(pdi=containers.pdi()).elf(path, full=True, buffers=7))
    with pytest.raises(AiefoldError, match="runs without an xclbin"):
        load(built.xclbin(tmp_path / "final.xclbin"), insts=path)
    with pytest.raises(AiefoldError, match="holds only instructions"):
        load(built.elf(path, full=False))


def test_an_elfs_kernel_chooses_the_designs_sequence(npu, tmp_path):
    text = COPY.read_text()
    start = text.index("aie.runtime_sequence")
    other = "aie.runtime_sequence @other(%unused: memref<4xi32>) {\n}\n"
    design = text[:start] + other + text[start:]
    more = [(".ctrltext.1", 1, 0, stream()), (".group.1", 17, 3, words(1, 12))]
    path = compiled(COPY).elf(tmp_path / "aie.elf", full=True, more=more)
    assert len(load(path, entry="main:sequence", design=design).buffers) == 2


def test_dmas_that_the_stream_sets_up_are_compared_too(npu, tmp_path):
    design = """module { aie.device(npu2) {
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      %held = aie.buffer(%mem) {address = 0 : i32} : memref<64xi32>
      aie.flow(%shim, DMA : 0, %mem, DMA : 0)
      aie.runtime_sequence(%in: memref<64xi32>) {
        %take = aiex.dma_configure_task(%mem, S2MM, 0) {
          aie.dma_bd(%held : memref<64xi32>, 0, 64, [<size = 4, stride = 1>, <size = 16, stride = 4>])
          aie.end
        }
        %give = aiex.dma_configure_task(%shim, MM2S, 0) {
          aie.dma_bd(%in : memref<64xi32>, 0, 64)
          aie.end
        }
        aiex.dma_start_task(%take)
        aiex.dma_start_task(%give)
      }
    } }"""
    to_mem_tile = write(at(0, 1, 0xB0000), ON | 7)
    (path := tmp_path / "final.xclbin").write_bytes(containers.xclbin(containers.pdi(ROUTES[0], to_mem_tile)))
    assert load(path, insts=emit(design), design=design).buffers[0].is_read
    other = design.replace("4, stride = 1>, <size = 16, stride = 4", "16, stride = 1>, <size = 4, stride = 16")
    with pytest.raises(AiefoldError, match="do not tile the data"):
        load(path, insts=emit(other), design=design)


def test_packed_weights_need_a_file_that_is_known_to_fit(npu, tmp_path):
    pack(GEMM, Weight("b", B), folder := tmp_path / "packed")
    own = compiled(folder / "design.mlir")
    plain = own._replace(pdi=compiled(GEMM).pdi)

    def refusal(built, insts=None):
        with pytest.raises(AiefoldError) as error:
            load(built.xclbin(tmp_path / "final.xclbin"), insts=insts or own.stream(), design=folder)
        return error.value.message

    def extended(data, *ops):
        _, _, count, size = struct.unpack_from("<4I", data)
        return data[:8] + words(count + len(ops), size + len(b"".join(ops))) + data[16:] + b"".join(ops)

    commands = own.pdi[356:]
    assert "may not be built for" in refusal(own._replace(pdi=containers.pdi(commands, words(0x1010C, 0))))
    traced = own._replace(pdi=containers.pdi(commands, shim_route(7, False, 1)))
    trace = transfer(False, channel=1, argument=1, column=7)
    assert "holds packed weights" in refusal(traced, extended(own.stream(), *trace))
    # What the engine cannot follow elsewhere leaves the DMAs as they are.
    in_elf = '%far = aie.tile(7, 5)\naie.core(%far) { aie.end } {elf_file = "far.elf"}\n'
    (folder / "design.mlir").write_text(own.text.replace("aie.runtime_sequence", in_elf + "aie.runtime_sequence"))
    assert check(folder).outcome == "undecided"
    assert "do not tile the data" in refusal(plain)


def test_a_packed_design_goes_with_just_its_own_files(npu, tmp_path):
    designs = {"plain": GEMM, "packed": tmp_path / "packed", "kept": tmp_path / "kept"}
    for name in ("packed", "kept"):
        pack(GEMM, Weight("b", B), designs[name], keep_xclbin=name == "kept")
    files = {
        name: compiled(path / "design.mlir" if path.is_dir() else path).files(tmp_path, name)
        for name, path in designs.items()
    }
    expected = B.astype(np.int32) @ B
    accepted = set()
    for design, array, insts in ((d, a, i) for d in designs for a in designs for i in designs):
        try:
            gemm = load(files[array]["source"], insts=files[insts]["insts"], design=designs[design])
        except AiefoldError as error:
            assert "compile th" in error.message
            continue
        np.testing.assert_array_equal(gemm(B, B) if design == "plain" else gemm(B), expected)
        accepted.add((design, array, insts))
    assert accepted >= {("plain",) * 3, ("packed",) * 3, ("kept", "plain", "kept")}
    with pytest.raises(AiefoldError, match="packed for another design"):
        load(**files["packed"], design=designs["packed"], weights=designs["kept"] / "weights.safetensors")
    with pytest.raises(AiefoldError, match="needs packed weights"):
        load(**files["packed"], design=designs["packed"] / "design.mlir")

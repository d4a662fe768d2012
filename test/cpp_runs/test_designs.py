"""Designs that run with their C++ kernels."""

import re
from pathlib import Path

import commands
import numpy as np
import pytest

import aiefold
from aiefold import AiefoldError, AiefoldWarning

CORES, PORTS = (Path(__file__).with_name(name) for name in ("cores.cc", "ports.cc"))
LINE = "memref<16xi32>"
DATA = np.arange(64, dtype=np.int32)
OFFSETS = f'%offsets = aie.buffer(%first) {{sym_name = "offsets"}} : {LINE} = dense<5>'


def call(name, *arguments, types=None, result="()"):
    arguments = arguments or ("%in", "%out")
    return f"func.call @{name}({', '.join(arguments)}) : ({types or ', '.join([LINE] * len(arguments))}) -> {result}"


def design(first, second=f"memref.copy %in, %out : {LINE} to {LINE}", *, more="", objects=None, joined=True):
    """The host's lines go through two cores."""
    declared = dict(re.findall(r"func.call @([\w\"]+)\(.*?\) : (\(.*\) -> .*)", f"{first}\n{second}"))
    links = {name: f' attributes {{link_with = "{file}"}}' for name, file in (objects or {}).items()}
    functions = "\n".join(f"func.func private @{name}{type_}{links.get(name, '')}" for name, type_ in declared.items())

    def core(tile, body, **fifos):
        ends = [(name, f"@{fifo}({'Consume' if name == 'in' else 'Produce'}, 1)") for name, fifo in fifos.items()]
        acquires = "\n".join(f"%{name} = aie.objectfifo.acquire {end} : {LINE}" for name, end in ends)
        releases = "\n".join(f"aie.objectfifo.release {end}" for _, end in ends)
        return f"aie.core({tile}) {{\ncf.br ^turn\n^turn:\n{acquires}\n{body}\n{releases}\ncf.br ^turn\n}}"

    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %first = aie.tile(0, 3)
      %second = aie.tile(0, 2)
      {more}
      {functions}
      aie.objectfifo @a(%shim, {{%first}}, 2 : i32) : !aie.objectfifo<{LINE}>
      {f"aie.objectfifo @b(%first, {{%second}}, 2 : i32) : !aie.objectfifo<{LINE}>" * joined}
      aie.objectfifo @c(%second, {{%shim}}, 2 : i32) : !aie.objectfifo<{LINE}>
      {core("%first", first, **{"in": "a"}, **({"out": "b"} if joined else {}))}
      {core("%second", second, **({"in": "b"} if joined else {}), out="c")}
      aie.runtime_sequence(%x: memref<64xi32>, %y: memref<64xi32>) {{
        aiex.npu.dma_memcpy_nd(%x[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {{id = 0 : i64, metadata = @a}} : memref<64xi32>
        aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {{id = 1 : i64, metadata = @c}} : memref<64xi32>
        aiex.npu.dma_wait {{symbol = @c}}
      }}
    }}"""


def load(text, *others):
    return aiefold.load(text, kernels=[CORES, *others], kernel_flags="-DFACTOR=3")


def test_python_models_fill_in_what_the_files_do_not_define():
    models = {"negate": np.negative, "scale": np.positive}
    assert (load(design(call("scale"), call("negate")), models)(DATA) == -3 * DATA).all()


def test_a_file_that_gives_no_kernel_is_a_warning():
    with pytest.warns(AiefoldWarning, match=r"calls no function of cores\.cc"):
        load(design(call("negate")), {"negate": np.negative})


def test_each_core_has_its_own_statics_until_a_reset():
    runner, calls = load(design(call("count"), call("count"))), 101 + DATA // 16
    for launch in range(4):
        assert (runner(0 * DATA) == 1001 * (calls + 4 * launch)).all()
    runner.reset()
    assert (runner(0 * DATA) == 1001 * calls).all()


def test_each_core_keeps_its_own_modes():
    assert load(design(call("set_mode"), call("add_mode")))(DATA)[::16].tolist() == [0, 12, 12, 12]


def test_a_fault_names_the_tile_the_call_and_the_line():
    runner = load(text := design(call("scale"), call("overrun_late")))
    with pytest.raises(AiefoldError) as raised:
        runner(np.repeat(np.int32([0, 0, -1, 0]), 16))
    error, note = raised.value.diagnostics
    assert error.message == (
        "on tile (0, 2), call 3 of the kernel overrun_late reads out of bounds: "
        "4 bytes at offset 64 of argument 0, which has 64 bytes [kernel-fault]"
    )
    assert "func.call @overrun_late" in text.splitlines()[error.position.line - 1]
    assert CORES.read_text().splitlines()[note.position.line - 1].endswith("// the overrun")
    assert (runner(DATA) == 3 * DATA).all()


def test_a_notice_is_given_once_for_all_cores():
    with pytest.warns(AiefoldWarning, match="aie::exp2") as caught:
        load(design(call("approximate"), call("approximate")))(DATA)
    assert len(caught) == 1


def test_scalars_and_a_result():
    types = f"{LINE}, {LINE}, i32, f32, i1, index"
    body = f"""%a = arith.constant -2 : i32
      %b = arith.constant 2.5 : f32
      %c = arith.constant true
      %d = arith.constant 1 : index
      %r = {call("affine", "%in", "%out", "%a", "%b", "%c", "%d", types=types, result="i32")}
      memref.store %r, %out[%d] : {LINE}"""
    expected = -2 * DATA + 12
    expected[1::16] = -DATA[::16]
    assert (load(design(body))(DATA) == expected).all()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (call("scale", "%in"), r"@scale with 1 argument, but the C\+\+ is void scale\(int32_t \*, int32_t \*\)"),
        (call("scale", "%in", "%n", types=f"{LINE}, i32"), "with int32 as argument 1"),
        (call("affine", "%in", "%out", *["%n"] * 4, types=f"{LINE}, {LINE}, i32, i32, i32, i32"), "as argument 3"),
        ("%r = " + call("scale", result="i32"), "with the result int32"),
        (call("mangled"), 'defines mangled, but not as extern "C"'),
        (call("absent"), r"(?s)1 kernel has no model.*cores\.cc defines .*scale"),
    ],
)
def test_a_declaration_that_does_not_fit(body, message):
    with pytest.raises(AiefoldError, match=message):
        load(design(f"%n = arith.constant 1 : i32\n{body}"))


def test_what_the_hardware_would_run_all_the_same_is_a_warning():
    text = design(call("scale", "%in", "%out", "%in"))
    with pytest.warns(AiefoldWarning, match="never sees the rest"):
        assert (load(text)(DATA) == 3 * DATA).all()
    with pytest.warns(AiefoldWarning, match=r"float32\[16\] as argument 0"):
        load(design(call("keep", "%f", types="memref<16xf32>"), more="%f = aie.buffer(%first) : memref<16xf32>"))


def test_a_buffer_is_used_by_its_name_or_through_a_kept_pointer():
    constant = OFFSETS.replace('"offsets"', '"squares"')
    assert (load(design(call("add_squares"), more=constant))(DATA) == DATA + 5).all()
    assert (load(design(call("add_by_name"), more=OFFSETS))(DATA) == DATA + 5 + DATA // 16).all()
    assert (load(design(f"{call('keep', '%offsets')}\n{call('add_kept')}", more=OFFSETS))(DATA) == DATA + 5).all()
    both = design(f"{call('add_by_name')}\n{call('scale', '%offsets', '%out')}", more=OFFSETS)
    assert (load(both)(DATA) == 3 * (6 + DATA // 16)).all()


def test_a_table_may_be_in_another_file():
    with pytest.raises(AiefoldError, match="uses squares, which none of its files defines"):
        load(design(call("add_squares")))(DATA)
    table = f"extern const int32_t squares[16] = {{{', '.join(str(each**2) for each in range(16))}}};"
    assert (load(design(call("add_squares")), table)(DATA) == DATA + (DATA % 16) ** 2).all()


def test_a_stated_address_may_be_misaligned():
    def run(attributes):
        more = f"%small = aie.buffer(%first) : memref<8xi32>\n%buffer = aie.buffer(%first) {attributes} : {LINE}"
        return load(design(f"{call('copy_vector', '%in', '%buffer')}\n{call('scale', '%buffer', '%out')}", more=more))(
            DATA
        )

    assert (run("") == 3 * DATA).all()
    with pytest.raises(AiefoldError, match="32 past a multiple of 64"):
        run("{address = 4128 : i32}")


def test_each_call_runs_the_object_that_it_links(tmp_path):
    names = {'"0123abcd_scale"': "three.o", '"4567abcd_scale"': "five.o"}
    (path := tmp_path / "design.mlir").write_text(design(*map(call, names), objects=names))
    np.save(tmp_path / "x.npy", DATA)
    run = ["run", path, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy"]
    three, five = (["--kernel-flags", f"-DFACTOR={each} "] for each in (3, 5))
    done = commands.aiefold(*run, "--kernels", f"three.o={CORES}", *three, "--kernels", f"five.o={CORES}", *five)
    assert b"kernel 4567abcd_scale: compiled from cores.cc as five.o -DFACTOR=5" in done.stdout, done.stderr
    assert (np.load(tmp_path / "y.npy") == 15 * DATA).all()
    with pytest.raises(AiefoldError, match=r"scale in several builds, five\.o and three\.o"):
        load(path)
    with pytest.raises(AiefoldError, match=r"is defined in cores\.cc and cores\.cc"):
        aiefold.load(path, kernels=[aiefold.KernelFile(CORES, f"-DFACTOR={each}") for each in (3, 5)])


def test_a_compiled_kernel_may_be_given_under_another_name():
    kernels = aiefold.compile_kernels(CORES, ["-DFACTOR=3"])
    assert (aiefold.load(design(call("triple")), kernels={"triple": kernels.scale})(DATA) == 3 * DATA).all()
    with pytest.raises(AiefoldError, match='another device; give it device="npu1"'):
        aiefold.load(design(call("scale")).replace("npu2", "npu1"), kernels=kernels)


def through(joint, put, get):
    return aiefold.load(design(put, get, more=joint, joined=False), kernels=PORTS)


def test_a_cascade():
    runner = through("aie.cascade_flow(%first, %second)", call("put_words", "%in"), call("get_words", "%out"))
    for _ in range(3):
        assert (runner(DATA) == 16 * DATA).all()


def test_a_cascade_between_a_kernel_and_a_cores_own_ops():
    put = (
        f"""%zero = arith.constant 0 : index
      %v = vector.load %in[%zero] : {LINE}, vector<16xi32>
      """
        + "aie.put_cascade(%v : vector<16xi32>)\n" * 16
    )
    runner = through("aie.cascade_flow(%first, %second)", put, call("get_words", "%out"))
    assert (runner(DATA) == np.repeat(DATA.reshape(4, 16).sum(1), 16)).all()


def test_a_cascade_holds_only_four_words():
    """The second core takes none until the first has put them all, and released its line."""
    text = design(call("put_words", "%in"), call("get_words", "%out"), more="aie.cascade_flow(%first, %second)")
    with pytest.raises(AiefoldError, match="room in the cascade"):
        aiefold.load(text, kernels=PORTS)(DATA)


def test_a_cascade_that_nothing_feeds_is_a_certain_hang():
    with pytest.raises(AiefoldError, match="data on the cascade") as raised:
        through("aie.cascade_flow(%first, %second)", call("nothing", "%in"), call("get_words", "%out"))(DATA)
    assert not isinstance(raised.value, aiefold.UndecidedError)


def test_a_stream():
    runner = through(
        "aie.flow(%first, Core : 0, %second, Core : 0)", call("put_scalars", "%in"), call("get_scalars", "%out")
    )
    assert (runner(DATA) == DATA.reshape(4, 16)[:, ::-1].ravel()).all()


def test_locks_by_their_ids_and_as_arguments():
    shared = f"""%shared = aie.buffer(%first) : {LINE}
      %free = aie.lock(%first, 0) {{init = 1 : i32}}
      %full = aie.lock(%first, 1) {{init = 0 : i32}}"""
    write = call("write_shared", "%in", "%shared", "%free", "%id", types=f"{LINE}, {LINE}, index, i32")
    runner = through(
        shared, f"%id = arith.index_cast %full : index to i32\n{write}", call("read_shared", "%out", "%shared")
    )
    assert (runner(DATA) == DATA + 1).all()

"""Designs made of buffers, locks, descriptors and flows, against plain numpy."""

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import numpy as np
import pytest
from sim.fifo_text import flat

import aiefold
from aiefold.sim import tile_array

pytestmark = pytest.mark.filterwarnings("error")

TYPE = "memref<16xi32>"
HOST = "memref<64xi32>"
DATA = np.random.default_rng(0).integers(1, 10**6, (4, 16), np.int32)
CONSTANTS = "\n".join(
    [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 16)]
    + [f"%n{n} = arith.constant {n} : i32" for n in (0, 1, 2, 3, 4)]
    + ["%ever = arith.constant 9223372036854775807 : index"]
)
WAIT = "aiex.npu.dma_wait {symbol = @out}"


def design(*parts, steps=None):
    newline = "\n"
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      %p = aie.tile(0, 3)
      %q = aie.tile(0, 2)
      aie.shim_dma_allocation @in(%shim, MM2S, 0)
      aie.shim_dma_allocation @out(%shim, S2MM, 0)
      {newline.join(parts)}
      aie.runtime_sequence(%a: {HOST}, %b: {HOST}) {{
        {CONSTANTS}
        {newline.join(steps or [copy("in", "a", 0), copy("out", "b", 1), WAIT])}
      }}
    }}"""


def copy(channel, buffer, bd, size=64, offset=0, packet=None):
    header = "" if packet is None else f", packet = <pkt_type = 0, pkt_id = {packet}>"
    view = f"%{buffer}[0, 0, 0, {offset}][1, 1, 1, {size}][0, 0, 0, 1]{header}"
    return f"aiex.npu.dma_memcpy_nd({view}) {{id = {bd} : i64, metadata = @{channel}}} : {HOST}"


def flow(source, target, bundles=("DMA", "DMA")):
    return f"aie.flow(%{source}, {bundles[0]} : 0, %{target}, {bundles[1]} : 0)"


def packet_flow(packet, source, target, attributes=""):
    ends = f"aie.packet_source<%{source}, DMA : 0>\naie.packet_dest<%{target}, DMA : 0>"
    return f"aie.packet_flow({packet}) {{\n{ends}\n}} {attributes}"


def slot(name, tile, type_=TYPE, free=1):
    return f"""%{name} = aie.buffer(%{tile}) {{sym_name = "{name}"}} : {type_}
      %{name}_free = aie.lock(%{tile}) {{init = {free} : i32}}
      %{name}_full = aie.lock(%{tile}) {{init = 0 : i32}}"""


def locked(name, fills, body):
    takes, gives = ("free", "full") if fills else ("full", "free")
    take, give = f"%{name}_{takes}, AcquireGreaterEqual", f"%{name}_{gives}, Release"
    return f"aie.use_lock({take}, %n1)\n{body}\naie.use_lock({give}, %n1)"


def bd(name, fills, view=f"{TYPE} offset = 0 len = 16", attributes=""):
    return locked(name, fills, f"aie.dma_bd(%{name} : {view}) {attributes}")


def dma(tile, **rings):
    lines = [f"aie.{'memtile_dma' if tile == 'mem' else 'mem'}(%{tile}) {{", "%n1 = arith.constant 1 : i32"]
    for way, ring in rings.items():
        lines.append(f"aie.dma_start({way}, 0, ^{way}0, ^after{way})")
        for at, each in enumerate(ring):
            lines += [f"^{way}{at}:", each, f"aie.next_bd ^{way}{(at + 1) % len(ring)}"]
        lines.append(f"^after{way}:")
    return "\n".join([*lines, "aie.end", "}"])


def core(tile, body):
    return f"aie.core(%{tile}) {{\n{CONSTANTS}\nscf.for %turn = %c0 to %ever step %c1 {{\n{body}\n}}\naie.end\n}}"


def each_word(body):
    return f"scf.for %i = %c0 to %c16 step %c1 {{\n{body}\n}}"


def around_core(body, *more):
    """The DMAs of %p fill %x and drain %y."""
    rings = dma("p", S2MM=[bd("x", True)], MM2S=[bd("y", False)])
    return [flow("shim", "p"), flow("p", "shim"), slot("x", "p"), slot("y", "p"), *more, rings, core("p", body)]


COPY = locked("x", False, locked("y", True, f"memref.copy %x, %y : {TYPE} to {TYPE}"))
THROUGH_MEM = (flow("shim", "mem"), flow("mem", "shim"))


def result(text):
    output = aiefold.load(text)(DATA.ravel())
    assert aiefold.check(text).findings == []
    return output.tolist()


def verdict(text):
    return [(str(each.code), each.severity) for each in aiefold.check(text).findings]


def test_chains_are_followed_in_their_own_order():
    turned = f"{TYPE} offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]"
    rings = dma("mem", S2MM=[bd("x", True), bd("y", True)], MM2S=[bd("y", False), bd("x", False, turned)])
    expected = [DATA[1], DATA[0].reshape(4, 4).T.ravel(), DATA[3], DATA[2].reshape(4, 4).T.ravel()]
    assert result(design(*THROUGH_MEM, slot("x", "mem"), slot("y", "mem"), rings)) == flat(expected)


@pytest.mark.parametrize("current", [0, 1])
def test_a_static_descriptor_iterates(current):
    iteration = f"{{iteration = #aie.bd_iteration<size = 4, stride = 16, current = {current}>}}"
    fill = bd("x", True, f"{HOST} offset = 0 len = 16", iteration)
    drain = f"""%n4 = arith.constant 4 : i32
      aie.use_lock(%x_full, AcquireGreaterEqual, %n4)
      aie.dma_bd(%x : {HOST} offset = 0 len = 64)
      aie.use_lock(%x_free, Release, %n4)"""
    text = design(*THROUGH_MEM, slot("x", "mem", HOST, free=4), dma("mem", S2MM=[fill], MM2S=[drain]))
    assert result(text) == flat(np.roll(DATA, current, axis=0))


def packet(number):
    return f"{{packet = #aie.packet_info<pkt_type = 0, pkt_id = {number}>}}"


def test_packets_split_by_id_and_merge():
    turned = f"{TYPE} offset = 0 len = 16 sizes = [4, 4] strides = [1, 4]"
    parts = [
        *(packet_flow(*each) for each in [(1, "shim", "p"), (2, "shim", "q"), (3, "p", "shim"), (4, "q", "shim")]),
        slot("x", "p"),
        slot("y", "q"),
        dma("p", S2MM=[bd("x", True)], MM2S=[bd("x", False, attributes=packet(3))]),
        dma("q", S2MM=[bd("y", True)], MM2S=[bd("y", False, turned, packet(4))]),
    ]
    steps, ids = [], [2, 1, 1, 2]
    for at, number in enumerate(ids):
        steps += [copy("in", "a", 0, 16, 16 * at, number), copy("out", "b", 1, 16, 16 * at), WAIT]
    expected = [row.reshape(4, 4).T.ravel() if number == 2 else row for row, number in zip(DATA, ids, strict=True)]
    assert result(design(*parts, steps=steps)) == flat(expected)


def test_a_kept_header_comes_before_each_packet():
    parts = [
        flow("shim", "p"),
        packet_flow(5, "p", "shim", "{keep_pkt_header = true}"),
        slot("x", "p"),
        dma("p", S2MM=[bd("x", True)], MM2S=[bd("x", False, f"{TYPE} offset = 1 len = 15", packet(5))]),
    ]
    expected = DATA.copy()
    # Row 3 and id 5 have four ones between them, so the top bit makes the parity odd.
    expected[:, 0] = np.uint32(0x8003_0005).view(np.int32)
    assert result(design(*parts)) == flat(expected)


def steered(turns):
    """Behind a barrier, the core reads how many objects to copy."""
    body = f"""aie.use_lock(%go, AcquireGreaterEqual, %n1)
      %word = memref.load %rtp[%c1] : {TYPE}
      %count = arith.index_cast %word : i32 to index
      scf.for %k = %c0 to %count step %c1 {{\n{COPY}\n}}"""
    more = [f'%rtp = aie.buffer(%p) {{sym_name = "rtp"}} : {TYPE}', "%go = aie.lock(%p) {init = 0 : i32}"]
    return around_core(body, *more), [f"aiex.npu.rtp_write(@rtp, 1, %n{turns}) : i32", "aiex.set_lock(%go, 1)"]


def test_a_parameter_steers_a_loop():
    transfers = [copy("in", "a", 0), copy("out", "b", 1), WAIT]
    parts, start = steered(4)
    assert result(design(*parts, steps=start + transfers)) == flat(DATA)
    assert verdict(design(*parts, steps=steered(3)[1] + transfers)) == [("starved", "error")]
    assert verdict(design(*parts, steps=start[:1] + transfers)) == [("starved", "error")]


def test_a_count_that_is_stored_through_an_overlapping_buffer_is_data():
    body = f"""memref.store %n4, %at8192[%c1] : {TYPE}
      %word = memref.load %at8196[%c0] : {TYPE}
      %count = arith.index_cast %word : i32 to index
      scf.for %k = %c0 to %count step %c1 {{\n{COPY}\n}}"""
    buffers = [f"%at{at} = aie.buffer(%p) {{address = {at} : i32}} : {TYPE}" for at in (8192, 8196)]
    text = design(*around_core(body, *buffers))
    assert aiefold.load(text)(DATA.ravel()).tolist() == flat(DATA)


def test_a_barrier_opens_once_for_each_parameter():
    parts, one = steered(1)
    steps = [*one, copy("in", "a", 0), copy("out", "b", 1, 16), WAIT]
    steps += [*steered(3)[1], copy("out", "b", 1, 48, 16), WAIT]
    assert result(design(*parts, steps=steps)) == flat(DATA)


def test_the_sequence_gives_tasks_to_a_mem_tile():
    def task(name, way, view):
        return f"""%{name} = aiex.dma_configure_task(%mem, {way}, 0) {{
          aie.dma_bd(%x : {HOST} offset = 0 len = 64 {view})
          aie.end
        }} {{issue_token = true}}
        aiex.dma_start_task(%{name})
        aiex.dma_await_task(%{name})"""

    buffer = f'%x = aie.buffer(%mem) {{sym_name = "x", address = 256 : i32}} : {HOST}'
    steps = [copy("in", "a", 0), copy("out", "b", 1), task("fill", "S2MM", "")]
    steps += [task("drain", "MM2S", "sizes = [16, 4] strides = [1, 16]"), WAIT]
    assert result(design(*THROUGH_MEM, buffer, steps=steps)) == flat(DATA.T)


def two_cores(joint, first, second):
    rings = [dma("p", S2MM=[bd("x", True)]), dma("q", MM2S=[bd("y", False)])]
    cores = [core("p", locked("x", False, first)), core("q", locked("y", True, second))]
    return design(flow("shim", "p"), flow("q", "shim"), joint, slot("x", "p"), slot("y", "q"), *rings, *cores)


def test_a_cascade_carries_vectors():
    first = f"%v = vector.load %x[%c0] : {TYPE}, vector<16xi32>\naie.put_cascade(%v : vector<16xi32>)"
    second = f"""%v = aie.get_cascade() : vector<16xi32>
      %w = arith.addi %v, %v : vector<16xi32>
      vector.store %w, %y[%c0] : {TYPE}, vector<16xi32>"""
    assert result(two_cores("aie.cascade_flow(%p, %q)", first, second)) == flat(2 * DATA)
    assert verdict(two_cores("aie.cascade_flow(%p, %q)", "", second)) == [("starved", "error")]


def test_cores_use_a_stream_directly():
    first = each_word(f"%v = memref.load %x[%i] : {TYPE}\naie.put_stream(%n0 : i32, %v : i32)")
    second = each_word(f"""%v = aie.get_stream(%n0 : i32) : i32
      %w = arith.muli %v, %n3 : i32
      memref.store %w, %y[%i] : {TYPE}""")
    assert result(two_cores(flow("p", "q", ("Core", "Core")), first, second)) == flat(3 * DATA)


def test_a_lock_under_a_condition_on_data_is_undecided_and_runs_with_data():
    send = locked("y", True, f"memref.copy %x, %y : {TYPE} to {TYPE}")
    body = f"%v = memref.load %x[%c0] : {TYPE}\n%keep = arith.cmpi sgt, %v, %n0 : i32\nscf.if %keep {{\n{send}\n}}"
    text = design(*around_core(locked("x", False, body)), steps=[copy("in", "a", 0), copy("out", "b", 1, 32), WAIT])
    assert verdict(text) == [("undecided", "undecided")]
    data = DATA * np.int32([[-1], [1], [-1], [1]])
    assert aiefold.load(text)(data.ravel())[:32].tolist() == flat(data[1::2])


SPIN = "aie.use_lock(%own, Release, %n1)\naie.use_lock(%own, AcquireGreaterEqual, %n1)"


@pytest.mark.parametrize(
    "spin",
    [
        f"scf.for %k = %c0 to %ever step %c1 {{\n{SPIN}\n}}",
        f"scf.while : () -> () {{\n%yes = arith.constant true\nscf.condition(%yes)\n}} do {{\n{SPIN}\nscf.yield\n}}",
    ],
    ids=["for", "while"],
)
def test_a_core_that_spins_for_ever_is_undecided(spin, monkeypatch):
    monkeypatch.setattr(tile_array, "MAX_IDLE_ITERATIONS", 10_000)
    text = design(*around_core(f"{spin}\n{COPY}", "%own = aie.lock(%p) {init = 0 : i32}"))
    assert verdict(text) == [("undecided", "undecided")]


def test_a_lock_that_overflows_is_an_error():
    text = design(*around_core(f"aie.use_lock(%own, Release, %n4)\n{COPY}", "%own = aie.lock(%p) {init = 50 : i32}"))
    assert verdict(text.replace("init = 50", "init = 0")) == [("next-launch", "warning")]
    assert verdict(text) == [("lock-range", "error")]


@pytest.mark.parametrize(
    ("read_at", "written_at", "expected"), [(0, 0, []), (16, 0, []), (0, 16, [("host-race", "warning")])]
)
def test_writing_in_place_races_only_where_it_may_overtake_the_reads(read_at, written_at, expected):
    steps = [copy("in", "a", 0, 48, read_at), copy("out", "a", 1, 48, written_at), WAIT]
    assert verdict(design(*around_core(COPY), steps=steps)) == expected


def test_a_read_of_an_output_races_with_it_until_a_wait():
    def steps(*between):
        first = [copy("in", "a", 0, 32), copy("out", "b", 1, 16), copy("out", "a", 2, 16, 16)]
        return [*first, *between, copy("in", "b", 3, 16), copy("out", "b", 4, 16, 16), *[WAIT] * (3 - len(between))]

    assert verdict(design(*around_core(COPY), steps=steps(WAIT))) == []
    assert verdict(design(*around_core(COPY), steps=steps())) == [("host-race", "warning")]


@pytest.mark.parametrize(
    ("waits_first", "word", "value", "expected"),
    [(False, 1, 3, [("host-race", "warning")]), (True, 1, 3, []), (False, 2, 3, []), (False, 1, 0, [])],
)
def test_a_parameter_that_is_read_before_any_wait_may_be_stale(waits_first, word, value, expected):
    load = f"%v = memref.load %rtp[%c1] : {TYPE}"
    use = locked("y", True, f"memref.store %v, %y[%c0] : {TYPE}")
    body = locked("x", False, f"{load}\n{use}") if waits_first else f"{load}\n{locked('x', False, use)}"
    parts = around_core(body, f'%rtp = aie.buffer(%p) {{sym_name = "rtp"}} : {TYPE}')
    steps = [f"aiex.npu.rtp_write(@rtp, {word}, %n{value}) : i32", copy("in", "a", 0), copy("out", "b", 1), WAIT]
    assert verdict(design(*parts, steps=steps)) == expected


@pytest.mark.parametrize(
    ("right", "wrong", "code"),
    [("@out(%shim, S2MM, 0)", "@out(%shim, S2MM, -1)", "field-range"), ("aie.core(%p)", "aie.core(%mem)", "malformed")],
)
def test_what_the_hardware_does_not_have_is_an_error(right, wrong, code):
    assert set(verdict(design(*around_core(COPY)).replace(right, wrong))) == {(code, "error")}


def test_a_write_of_the_sequence_comes_after_what_a_core_stores_as_it_starts():
    """As in mlir-aie's add_maskwrite, which passes on hardware."""
    declared = '%k = aie.buffer(%p) {sym_name = "k", address = 4096 : i32} : memref<1xi32>'
    stamp = f"memref.copy %x, %y : {TYPE} to {TYPE}\n%v = memref.load %k[%i0] : memref<1xi32>"
    stamp += f"\nmemref.store %v, %y[{', '.join(['%i0'] * TYPE.count('x'))}] : {TYPE}"
    start = "%i0 = arith.constant 0 : index\nmemref.store %n4, %k[%i0] : memref<1xi32>"
    parts = around_core(f"{start}\n{locked('x', False, locked('y', True, stamp))}", declared)
    write = "aiex.npu.write32(%address, %n1) {column = 0 : i32, row = 3 : i32} : i32, i32"
    steps = ["%address = arith.constant 4096 : i32", write, copy("in", "a", 0), copy("out", "b", 1), WAIT]
    text = design(*parts, steps=steps)
    assert aiefold.load(text)(DATA.ravel())[0] == 1
    assert verdict(text.replace(", address = 4096 : i32", "")) == [("undecided", "undecided")]

"""Each fault gives one error, at its place in the user's own text."""

import re
from contextlib import suppress

import corpus
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiefold import AiefoldError, run_pipeline

EXAMPLE = (corpus.ROOT / "examples" / "frames.mlir").read_text()


def in_device(body):
    return f"aie.device(npu1) {{\n  %t = aie.tile(0, 2)\n  %b = aie.buffer(%t) : memref<8xi32>\n{body}\n}}\n"


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("  %u = aie.tile(0 §3)", "expected ',' in aie.tile"),
        ("  aie.flow(%t, §DAM : 0, %t, DMA : 0)", "expected one of Core, DMA"),
        ("  aie.flow(%t, DMA : 0, §%nope, DMA : 0)", "undeclared SSA value"),
        ("  aie.flow(%t, DMA : 0,\n     §%nope, DMA : 0)", "undeclared SSA value"),
        ("  %l = aie.lock(%t, 0)  %m = aie.lock(§%b, 1)", "expects different type"),
        ("  %c = aie.buffer(%t) : memref<8x§q32>", "expected non-function type"),
        ("  %l = aie.lock(%t, §99999999999)", "out of range"),
        ("  %l = aie.lock(%t) §{init = 1 : i32, init = 2 : i32}", "each name once"),
        (
            "  %l = §aie.frobnicate(%t)",
            "unknown op 'aie.frobnicate' in custom form; the generic form always works",
        ),
        ("  %l = §aievec.mul %t", "unknown op 'aievec.mul' in custom form; the generic form always works"),
        (
            "  aiex.npu.dma_memcpy_nd§(%b[0, 0, 0, 0][1, 1, 1, 8][0, 0, 0, 1]) {id = 0 : i64} : memref<8xi32>",
            "expected the attribute 'metadata'",
        ),
        (
            "  aie.objectfifo @f(%t dimensionsToStream §[<size = 4, stride = 4> <size = 4, stride = 1>], {%t}, 2 : i32)"
            " : !aie.objectfifo<memref<16xi32>>",
            "expected [<size = N, stride = N>, ...]",
        ),
        ("  aiex.npu.dma_wait §{}", "expected the attribute 'symbol'"),
        ("  aie.dma_bd(%b : memref<8xi32> offset = 0 len = §x)", "expected an integer or a value"),
        ("  aie.dma_bd(%b : memref<8xi32>, 0, 8, §[<size = 8>])", "expected"),
        ("  %x:2 = aie.objectfifo.acquire @f(Consume, §2) : memref<8xi32>", "expected"),
        ('  %c = aie.buffer(%t) : memref<8x§!aiex.bfp<"v4">>', "v8bfp16ebs8"),
        (
            "  %c = aie.core(%t) { §func.call @missing() : () -> ()\n aie.end }",
            "does not reference a valid function",
        ),
        ('  "aie.end"() §-> ()', "expected a type"),
        ("  §\0", "not text"),
        (
            "  %k = arith.constant dense<" + "[" * 198 + "§" + "[" * 100_000,
            "nest deeper than the limit of 200",
        ),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_error_and_position(marked, message, newline):
    text = in_device(marked)
    before = text[: text.index("§")]
    with pytest.raises(AiefoldError, match=re.escape(message)) as raised:
        run_pipeline(text.replace("§", "").replace("\n", newline), "")
    line, column = before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1
    assert raised.value.position.line == line
    assert message == "expected" or raised.value.position.column == column


def test_a_file_cut_anywhere_is_refused():
    start = EXAMPLE.index("module {") + 1
    for end in range(start, len(EXAMPLE.rstrip()), 7):
        with pytest.raises(AiefoldError) as raised:
            run_pipeline(EXAMPLE[:end], "")
        assert 0 < raised.value.position.line <= EXAMPLE.count("\n", 0, end) + 1


def test_comments_tabs_and_line_ends_anywhere():
    bare = re.sub(r"//.*", "", EXAMPLE)
    noisy = re.sub(r"(?<=[(\[,=:])|(?=[)\]])| ", '\t// "a }{ comment, aie.tile(\r\n\t', bare)
    assert run_pipeline("\ufeff" + noisy, "canonicalize") == run_pipeline(EXAMPLE, "canonicalize")


def test_a_design_on_one_line():
    assert run_pipeline(" ".join(re.sub(r"//.*", "", EXAMPLE).split()), "") == run_pipeline(EXAMPLE, "")


def test_strings_stay_text():
    text = r'"aie.tile(0, 0) } // %a$.$b#1 !aie.objectfifo< tuple<!aie.fifo, \22 {0} \C3\A9"'
    output = run_pipeline(in_device(f"  %l = aie.lock(%t) {{sym_name = {text}}}"), "canonicalize")
    assert f"{{sym_name = {text}}}" in output


PIECES = st.sampled_from(
    [
        *'(){}[]<>,:="%@#^!?-',
        "",
        " ",
        "\n",
        "0",
        "-1",
        "9" * 30,
        "i8",
        "f32",
        "aie.end",
        "%core",
        "@in",
        "loc(unknown)",
        "é",
    ]
)


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 3), PIECES), min_size=1, max_size=3))
def test_damage_never_gives_another_exception(edits):
    words = re.findall(r"\w+|\W", re.sub(r" +", " ", re.sub(r"//.*", "", EXAMPLE)))
    for at, removed, piece in edits:
        words[at % len(words) : at % len(words) + removed] = [piece]
    output = None
    with suppress(AiefoldError):
        output = run_pipeline("".join(words), "canonicalize,aiefold-fold")
    if output is not None:
        assert run_pipeline(output, "canonicalize,aiefold-fold") == output

"""What would overflow MLIR's stack is refused, and what is just inside a limit is read."""

import pytest

from aiefold import AiefoldError, run_pipeline


def with_map(expression):
    return f"module attributes {{a.map = affine_map<(d0) -> ({expression})>}} {{}}"


def alias_chain(length):
    links = "".join(f"#a{index + 1} = [#a{index}]\n" for index in range(length))
    return f"#a0 = 7\n{links}module attributes {{a.list = #a{length}}} {{}}"


@pytest.mark.parametrize(
    ("text_of", "printed"),
    [
        (lambda count: with_map("-" * count + "d0"), "(d0) -> (d0)"),
        (lambda count: with_map("d0" + " + 1" * count), "(d0) -> (d0 + 1000)"),
        (lambda count: with_map("d0" + " floordiv 1" * count), "(d0) -> (d0)"),
        (alias_chain, "[" * 1000 + "7]"),
    ],
    ids=["unary minus", "sum", "floordiv", "aliases"],
)
def test_a_chain_without_brackets(text_of, printed):
    assert printed in run_pipeline(text_of(1000), "")
    for count in (1001, 100_000):
        with pytest.raises(AiefoldError, match="than the limit of 1000"):
            run_pipeline(text_of(count), "")


def test_many_negative_numbers_are_no_chain():
    values = ", ".join(str(-value) for value in range(1, 2000))
    assert values in run_pipeline(f"module attributes {{a.list = array<i32: {values}>}} {{}}", "")


@pytest.mark.parametrize("text", ["", " \n", "// a comment\n", "#unused = 1\n"])
def test_input_without_an_op(text):
    with pytest.raises(AiefoldError, match="the input is empty"):
        run_pipeline(text, "")

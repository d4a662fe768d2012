"""Two ObjectFifos are the same if they put each element in the same place."""

from itertools import permutations

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from brute_force import addresses
from hypothesis import given
from hypothesis import strategies as st

from aiefold import verify

ELEMENTS = 24
ORDERS = [None] + [
    list(order)
    for dims in (
        [(4, 6), (6, 1)],
        [(6, 4), (4, 1)],
        [(2, 12), (3, 4), (4, 1)],
        [(3, 8), (4, 2), (2, 1)],
        # These visit some elements twice, and others never.
        [(4, 3), (6, 1)],
    )
    for order in permutations(dims)
]


def fifo(sent, *received, element="i32"):
    def spelled(keyword, dims):
        return f" {keyword} [{', '.join(f'<size = {n}, stride = {step}>' for n, step in dims)}]" if dims else ""

    consumers = ", ".join(f"%c{index}{spelled('dimensionsFromStream', dims)}" for index, dims in enumerate(received))
    return f"""aie.device(npu2) {{
      %mem = aie.tile(0, 1) %c0 = aie.tile(0, 2) %c1 = aie.tile(0, 3)
      aie.objectfifo @f(%mem{spelled("dimensionsToStream", sent)}, {{{consumers}}}, 2 : i32)
        : !aie.objectfifo<memref<{ELEMENTS}x{element}>>
    }}"""


def placement(sent, received):
    """The producer's byte for each of the consumer's words."""
    orders = (addresses(dims or [(ELEMENTS, 1)]) for dims in (sent, received))
    return {4 * place: 4 * source for source, place in zip(*orders, strict=True)}


@given(*[st.sampled_from(ORDERS)] * 4)
def test_against_listed_placements(sent, received, other_sent, other_received):
    first, second = placement(sent, received), placement(other_sent, other_received)
    verdict = verify(fifo(sent, received), fifo(other_sent, other_received))
    expected = [
        (at, first.get(at), second.get(at)) for at in range(0, 4 * ELEMENTS, 4) if first.get(at) != second.get(at)
    ]
    assert not verdict.undecided
    assert [(each.byte, each.first.byte, each.second.byte) for each in verdict.differences] == expected[:1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (([(6, 1), (4, 6)], None), (None, [(4, 1), (6, 4)])),
        (([(6, 1), (4, 6)], [(6, 1), (4, 6)]), (None, None)),
        (([(6, 1), (4, 6)], None), ([(2, 3), (3, 1), (4, 6)], [(ELEMENTS, 1)])),
    ],
)
def test_the_same_placement_with_other_dims(first, second):
    assert placement(*first) == placement(*second)
    assert verify(fifo(*first), fifo(*second)).proved == ["@f, consumer 0"]


def test_each_consumer_is_judged_alone():
    verdict = verify(fifo(None, None, None), fifo(None, None, [(6, 1), (4, 6)]))
    assert verdict.proved == ["@f, consumer 0"]
    assert [(each.subject, each.first.position.line) for each in verdict.differences] == [("@f, consumer 1", 3)]


def test_objects_of_another_size_differ():
    assert verify(fifo(None, None), fifo(None, None, element="i16")).outcome == "different"

import math
import tracemalloc
from collections import Counter
from fractions import Fraction
from itertools import accumulate

import llguidance.numpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from aiefold import AiefoldError, Picker, UsageError
from aiefold.runtime.token_picker import _exp2

MODES = {
    "greedy": {},
    "temperature": {"temperature": 0.8},
    "top-k": {"temperature": 1.0, "top_k": 5},
    "top-p": {"temperature": 1.5, "top_p": 0.7},
    "both": {"temperature": 2.0, "top_k": 9, "top_p": 0.8},
}
in_each_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def mask_of(tokens, size):
    words = [sum(1 << bit for bit in range(32) if start + bit in tokens) for start in range(0, size, 32)]
    return np.array(words, np.uint32).view(np.int32)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def picked(picker, shards, mask=None, count=200):
    return [picker.pick(shards, mask, position=position) for position in range(count)]


def chances(picker, logits, allowed):
    """By the textbook, on one list and in exact fractions."""
    tokens = [token for token in range(picker.vocabulary_size) if token in allowed and logits[token] > -math.inf]
    ranked = sorted(tokens, key=lambda token: (-logits[token], token))
    if not picker.temperature:
        return {ranked[0]: 1}
    weights = {token: Fraction(math.exp(logits[token] / picker.temperature)) for token in ranked[: picker.top_k]}
    needed, nucleus = Fraction(round(picker.top_p * 100), 100) * sum(weights.values()), {}
    for token, weight in weights.items():
        if sum(nucleus.values()) < needed:
            nucleus[token] = weight
    return {token: nucleus[token] / sum(nucleus.values()) for token in sorted(nucleus)}


def oracle(picker, logits, allowed, position):
    first_word = np.random.SeedSequence(picker.seed, spawn_key=(position,)).generate_state(1, np.uint64)[0]
    shares = chances(picker, logits, allowed)
    ends = zip(shares, accumulate(shares.values()), strict=True)
    return next(token for token, end in ends if end > Fraction(int(first_word), 2**64))


@st.composite
def cases(draw, values, temperatures):
    size, padding = draw(st.integers(1, 100)), draw(st.sampled_from([0, 1, 40]))
    logits = draw(st.lists(values | st.just(-math.inf), min_size=size, max_size=size))
    sure = draw(st.integers(0, size - 1))
    logits[sure] = draw(values)
    bits = size + draw(st.sampled_from([0, 70]))
    allowed = draw(st.none() | st.integers(0, 2**bits - 1) | st.randoms().map(lambda each: each.getrandbits(bits)))
    tokens = {token for token in range(bits) if allowed is None or allowed >> token & 1} | {sure}
    cuts = sorted(draw(st.lists(st.integers(0, size + padding), max_size=9)))
    mode = {
        "temperature": draw(temperatures),
        "top_k": draw(st.none() | st.integers(1, size + 1)),
        "top_p": draw(st.just(100) | st.integers(1, 100)) / 100,
        "seed": draw(st.integers(0, 2**70)),
    }
    picker = Picker(size, **mode) if draw(st.integers(0, 5)) else Picker(size)
    return picker, logits + [math.nan] * padding, tokens, None if allowed is None else mask_of(tokens, bits), cuts


@given(
    # Few values, all exact in bf16, so that ties abound.
    cases(st.integers(-8, 8).map(lambda n: n / 2), st.floats(0.5, 50)),
    st.sampled_from([np.float32, bfloat16, np.float16, np.float64]),
    st.integers(0, 10_000),
)
def test_any_sharding_picks_what_the_oracle_does(case, dtype, position):
    picker, logits, allowed, mask, cuts = case
    shards = np.split(np.array(logits, dtype), cuts)
    assert picker.pick(shards, mask, position=position) == oracle(picker, logits, allowed, position)


@pytest.mark.filterwarnings("error")
@given(cases(st.floats(allow_nan=False, allow_infinity=False), st.floats(0, 1e308, exclude_min=True)))
def test_extreme_values_give_an_allowed_token_whatever_the_sharding(case):
    picker, logits, allowed, mask, cuts = case
    token = picker.pick(np.split(np.array(logits), cuts), mask, position=0)
    assert token == picker.pick([np.array(logits)], mask, position=0)
    assert token in allowed
    assert math.isfinite(logits[token])


@in_each_mode
def test_a_real_vocabulary_in_uneven_shards(mode):
    picker, logits = Picker(50_257, **mode), (3 * normal(50_304)).astype(bfloat16)
    mask = np.random.default_rng(1).integers(-(2**31), 2**31, 1571, np.int32)
    whole = picked(picker, [logits], mask, 10)
    for count in (2, 7, 8, 61):
        assert picked(picker, np.array_split(logits, count), mask, 10) == whole


@pytest.mark.parametrize("mode", list(MODES.values())[1:], ids=list(MODES)[1:])
@pytest.mark.parametrize("varies", ["position", "seed"])
def test_draws_follow_the_distribution(mode, varies):
    logits, allowed, count = normal(40), set(range(1, 40, 3)), 2000
    shards, mask = np.split(logits, [5, 33]), mask_of(allowed, 40)
    if varies == "position":
        seen = Counter(picked(Picker(40, **mode), shards, mask, count))
    else:
        seen = Counter(Picker(40, **mode, seed=seed).pick(shards, mask, position=0) for seed in range(count))
    expected = {token: count * share for token, share in chances(Picker(40, **mode), logits.tolist(), allowed).items()}
    assert seen.keys() == expected.keys()
    chi_square, freedom = sum((seen[token] - mean) ** 2 / mean for token, mean in expected.items()), len(expected) - 1
    assert chi_square < freedom + 4 * math.sqrt(2 * freedom)


def test_the_exponential_has_the_precision_of_float64():
    exponents = np.linspace(-64, 0, 100_001)
    np.testing.assert_allclose(_exp2(exponents), np.exp2(exponents), rtol=5e-16)


def test_ties_go_to_the_lowest_token():
    shards = np.split(np.array([-1, -0.0, 0, 0, 0, 0], np.float32), [2, 3])
    assert Picker(6).pick(shards) == 1
    assert set(picked(Picker(6, temperature=1, top_k=3), shards)) == {1, 2, 3}


@pytest.mark.parametrize(("top_p", "count"), [(1e-300, 1), (0.1, 1), (0.11, 2), (0.3, 3), (0.9, 9), (0.91, 10)])
def test_the_nucleus_ends_where_it_reaches_top_p(top_p, count):
    shards = np.array_split(np.zeros(10), 4)
    assert set(picked(Picker(10, temperature=1, top_p=top_p), shards)) == set(range(count))


@pytest.mark.parametrize("size", [2**17 - 1, 2**17])
def test_equal_logits_do_not_overflow_the_sum(size):
    tokens = picked(Picker(size, temperature=1), np.array_split(np.zeros(size), 3), count=20)
    assert {4 * token // size for token in tokens} == {0, 1, 2, 3}


@in_each_mode
@pytest.mark.filterwarnings("error")
def test_one_allowed_token_is_found_on_either_side_of_any_edge(mode):
    logits = normal(70)
    for edge in range(1, 70):
        for token in (edge - 1, edge):
            assert Picker(70, **mode).pick(np.split(logits, [edge]), mask_of({token}, 70), position=0) == token


@in_each_mode
def test_llguidance_reads_a_mask_the_same_way(mode):
    picker, logits = Picker(100, **mode), normal(100)
    mask = np.random.default_rng(2).integers(-(2**31), 2**31, 4, np.int32)
    masked = logits.copy()
    llguidance.numpy.apply_token_bitmask_inplace(masked, mask)
    assert picked(picker, np.array_split(logits, 7), mask, 50) == picked(picker, [masked], None, 50)


@pytest.mark.parametrize(
    "form", [lambda mask: mask.view(np.uint32), lambda mask: mask.astype(">i4"), lambda mask: mask.repeat(2)[::2]]
)
def test_a_mask_counts_by_its_values(form):
    assert Picker(64).pick([normal(64)], form(mask_of({33}, 64))) == 33


@in_each_mode
def test_padding_is_never_picked_though_its_bits_are_set(mode):
    logits = np.concatenate([normal(40), np.full(60, 99, np.float32)])
    for mask in (None, np.full(2, -1, np.int32), np.full(9, -1, np.int32)):
        assert max(picked(Picker(40, **mode), np.split(logits, 4), mask, 20)) < 40


@in_each_mode
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
def test_nan_and_infinity_are_errors_only_where_allowed(mode, value, dtype):
    picker, logits = Picker(64, **mode), normal(64).astype(dtype)
    mask = mask_of(set(range(64)) - {45}, 64)
    expected = picked(picker, [logits], mask, 10)
    logits[45] = value
    assert picked(picker, np.split(logits, 4), mask, 10) == expected
    with pytest.raises(AiefoldError, match=f"token 45 is allowed, and its logit is {value}"):
        picker.pick(np.split(logits, 4), position=0)


@in_each_mode
def test_nothing_to_pick_is_an_error(mode):
    picker, logits = Picker(40, **mode), normal(40)
    for only_padding in (set(), {40, 63}):
        with pytest.raises(AiefoldError, match="the mask allows no token"):
            picker.pick(np.split(logits, 4), mask_of(only_padding, 64), position=0)
    logits[7] = -np.inf
    with pytest.raises(AiefoldError, match="every allowed token has a logit of -inf"):
        picker.pick(np.split(logits, 4), mask_of({7}, 40), position=0)


@in_each_mode
def test_inputs_are_only_read(mode):
    logits, mask = normal(64), mask_of({3, 50}, 64)
    logits.flags.writeable = mask.flags.writeable = False
    assert Picker(64, **mode).pick(np.split(logits, 2), mask, position=0) in (3, 50)


def test_a_greedy_pick_without_a_mask_copies_nothing():
    picker, shards = Picker(2**20), np.split(normal(2**20), 4)
    tracemalloc.start()
    try:
        picker.pick(shards)
        assert tracemalloc.get_traced_memory()[1] < len(shards[0]) // 8
    finally:
        tracemalloc.stop()


@in_each_mode
def test_a_window_is_its_rows_picked_one_by_one(mode):
    picker, logits = Picker(90, **mode, seed=3), normal(6, 96)
    allowed = [set(range(row, 90, 6)) - {int(logits[row].argmax())} for row in range(6)]
    masks = np.stack([mask_of(tokens, 90) for tokens in allowed])
    shards = np.split(logits, [17, 50], axis=1)
    expected = [oracle(picker, logits[row].tolist(), allowed[row], 11 + row) for row in range(6)]
    assert picker.pick_window(shards, masks, position=11) == expected

    free = [oracle(picker, logits[row].tolist(), range(90), 11 + row) for row in range(6)]
    assert picker.pick_window(shards, position=11) == free
    assert picker.pick_window(shards, [masks[0], None] + [None] * 4, position=11) == expected[:1] + free[1:]


def test_an_error_names_its_row():
    with pytest.raises(AiefoldError, match="row 1: the mask allows no token"):
        Picker(32).pick_window([normal(2, 32)], np.array([[1], [0]], np.int32))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda picker: picker.pick(normal(2, 64)), "a list of arrays"),
        (lambda picker: picker.pick([0.5] * 64), "a list of arrays"),
        (lambda picker: picker.pick([]), "the shards have 0 columns, and the vocabulary 64 tokens"),
        (lambda picker: picker.pick([normal(32), normal(31)]), "the shards have 63 columns"),
        (lambda picker: picker.pick([normal(1, 64)]), r"must be \[columns\]"),
        (lambda picker: picker.pick([np.arange(64)]), "not int64"),
        (lambda picker: picker.pick([normal(64)], np.ones(1, np.int32)), "bits for 32 tokens, and the vocabulary 64"),
        (lambda picker: picker.pick([normal(64)], np.ones(64, bool)), r"int32 words, not bool\[64\]"),
        (lambda picker: picker.pick([normal(64)], np.ones(2, np.int64)), "int32 words, not int64"),
        (lambda picker: picker.pick([normal(64)], np.ones((2, 2), np.int32)), "one row"),
        (lambda picker: picker.pick([normal(64)], bytes(8)), "not bytes"),
        (lambda picker: picker.pick_window([normal(64)]), r"must be \[rows, columns\]"),
        (lambda picker: picker.pick_window([normal(2, 32), normal(3, 32)]), "with the same rows"),
        (lambda picker: picker.pick_window([normal(3, 64)], np.ones((1, 2), np.int32)), "needs a mask for each"),
        (lambda picker: picker.pick_window([normal(2, 64)], np.ones(2, np.int32)), "one row"),
    ],
)
def test_inputs_that_leave_doubt_are_refused(call, message):
    with pytest.raises(AiefoldError, match=message):
        call(Picker(64))


@in_each_mode
def test_a_batch_of_one_mask_serves_as_grammar_libraries_allocate_it(mode):
    mask = llguidance.numpy.allocate_token_bitmask(1, 70)
    mask[0] = mask_of({3, 40, 69}, 70)

    class Foreign:
        """Stands for xgrammar's torch tensor."""

        def __array__(self, dtype=None, copy=None):
            return mask

    picker, shards = Picker(70, **mode), np.split(normal(70), 2)
    expected = picked(picker, shards, mask[0], count=20)
    assert set(expected) <= {3, 40, 69}
    assert picked(picker, shards, mask, count=20) == picked(picker, shards, Foreign(), count=20) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"vocabulary_size": 0},
        {"temperature": -1},
        {"temperature": math.nan},
        {"temperature": math.inf},
        {"top_k": 0},
        {"top_k": 2.5},
        {"top_p": 0},
        {"top_p": 1.1},
        {"top_p": math.nan},
        {"seed": -1},
        {"seed": None},
        {"top_k": 5, "temperature": 0},
        {"top_p": 0.5, "temperature": 0},
    ],
    ids=str,
)
def test_wrong_options_are_named(options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Picker(**{"vocabulary_size": 64, "temperature": 1} | options)


@pytest.mark.parametrize("position", [None, -1])
def test_a_draw_needs_a_position(position):
    with pytest.raises(UsageError, match="position"):
        Picker(64, temperature=1).pick([normal(64)], position=position)

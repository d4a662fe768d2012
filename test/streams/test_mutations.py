"""`verify --transfers-only` finds each change that running the two streams finds, at the same place, and no other."""

import copy
import random
from collections import Counter
from functools import partial

import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from streams import simulator as sim
from streams.designs import IN, design, memcpy, words

import aiefold
from aiefold import AiefoldError, disassemble, emit

# These streams reuse a BD without a wait, and only their addresses are of interest.
verify = partial(aiefold.verify, transfers_only=True)

SEEDS = range(25)
MEM_TILE_BYTES = 0x80000


def random_tasks(rng, row):
    """Chains with ids of their own. Some are pushed twice, so that their iteration goes on."""
    tasks, ids = [], iter(range(16))
    for _ in range(3):
        numbers = [next(ids) for _ in range(rng.choice((1, 1, 2, 3)))]
        bds = []
        for number, following in zip(numbers, [*numbers[1:], None], strict=True):
            fields = {name: rng.choice((0, 0, 1, 2, 3, 5)) for name in sim.FIELDS[row] if "step" in name}
            fields |= {name: rng.choice((0, 1, 2, 2, 3, 4)) for name in sim.FIELDS[row] if "wrap" in name}
            fields |= {"length": rng.randint(1, 24), "turn": rng.randint(0, fields["turn_wrap"])}
            fields |= {"address": rng.randrange(8) + (MEM_TILE_BYTES // 4 if row == sim.MEM else 0), "valid": 1}
            fields |= {"use_next": following is not None, "next": following or 0}
            patched = row == sim.SHIM and rng.random() < 0.85
            patch = {"argument": rng.randrange(3), "offset": 4 * rng.randrange(8)} if patched else None
            bds.append({"number": number, "fields": fields, "patch": patch})
        push = {"number": numbers[0], "direction": rng.choice((0, 1, 1)), "repeat": rng.choice((0, 0, 1, 2, 6))}
        tasks.append({"bds": bds, "pushes": [dict(push) for _ in range(rng.choice((1, 1, 2)))]})
    return [bd for task in tasks for bd in task["bds"]], [push for task in tasks for push in task["pushes"]]


def build(row, bds, pushes):
    ops = []
    for bd in bds:
        ops.append(sim.bd(bd["number"], 1, row, **bd["fields"]))
        ops += [sim.patch(bd["number"], column=1, **bd["patch"])] if bd["patch"] else []
    return sim.stream(*ops, *(sim.push(column=1, row=row, **push) for push in pushes))


def check(first, second):
    """Holds the verdict against the simulator, and returns its outcome."""
    runs, verdict = [sim.run(first), sim.run(second)], verify(first, second)
    expected = sim.first_differences(runs[0].moved, runs[1].moved)
    if verdict.undecided:
        assert runs[0].in_doubt or runs[1].in_doubt, verdict
    reported = {each.subject: each for each in verdict.differences}
    for (column, row, direction, number), (byte, *places) in expected.items():
        found = reported.pop(f"channel ({column}, {row}) {('S2MM', 'MM2S')[direction]} {number}", None)
        if found is None and verdict.undecided:
            continue
        assert found is not None, (verdict, expected)
        assert found.byte == byte
        for side, place in zip((found.first, found.second), places, strict=True):
            if place is None:
                assert side.byte is None
            elif row == sim.MEM:
                assert side.byte % MEM_TILE_BYTES == place[1] % MEM_TILE_BYTES
            else:
                assert side.byte == place[1]
                assert place[0] is None or f"argument {place[0]}," in side.has
    assert not reported
    return verdict.outcome


def other_value(rng, row, name, value):
    # Any field may get its top bit set, but for the length, which would be too long to list.
    bits = 6 if name == "length" else sim.width(row, name)
    flipped = value ^ 1 << rng.choice((0, rng.randrange(min(bits, 3)), rng.randrange(bits), bits - 1))
    return 0 if value and rng.random() < 0.15 else flipped


@pytest.mark.parametrize(("row", "name"), [(row, name) for row, fields in sim.FIELDS.items() for name in fields])
def test_one_field_of_one_descriptor(row, name):
    outcomes = Counter()
    for seed in SEEDS:
        rng = random.Random(f"{row} {name} {seed}")
        bds, pushes = random_tasks(rng, row)
        changed = copy.deepcopy(bds)
        fields = rng.choice(changed)["fields"]
        fields[name] = other_value(rng, row, name, fields.get(name, 0))
        # A mem tile has 48 descriptors.
        fields["next"] %= 48
        outcomes[check(build(row, bds, pushes), build(row, changed, pushes))] += 1
    if name in ("length", "valid", "use_next", "step0", "wrap0", "turn_wrap"):
        assert outcomes["different"]


@pytest.mark.parametrize("change", ["offset", "argument", "repeat", "direction", "swap", "drop"])
def test_patches_and_pushes(change):
    outcomes = Counter()
    for seed in range(100):
        rng = random.Random(f"{change} {seed}")
        bds, pushes = original = random_tasks(rng, sim.SHIM)
        before = build(sim.SHIM, *original)
        patch, push = rng.choice(bds)["patch"] or {"offset": 0, "argument": 0}, rng.choice(pushes)
        if change == "offset":
            patch["offset"] ^= 1 << rng.choice((2, 3, 31, 32, 47))
        elif change == "argument":
            patch["argument"] = (patch["argument"] + rng.randint(1, 4)) % 5
        elif change == "repeat":
            push["repeat"] ^= 1 << rng.randrange(8)
        elif change == "direction":
            push["direction"] ^= 1
        elif change == "drop":
            pushes.remove(push)
        else:
            i, j = rng.sample(range(len(pushes)), 2)
            pushes[i], pushes[j] = pushes[j], pushes[i]
        outcomes[check(before, build(sim.SHIM, bds, pushes))] += 1
    assert outcomes["different"] > 20
    assert not outcomes["undecided"]


def recut(rng, places):
    """The same words, cut at random into runs of even steps."""
    ops, at = [], 0
    while at < len(places):
        (argument, start), most, count = places[at], rng.randint(1, 30), 1
        step = max(4, places[min(at + 1, len(places) - 1)][1] - start)
        while count < most and places[at + count : at + count + 1] == [(argument, start + count * step)]:
            count += 1
        ops += [sim.bd(0, length=count, step0=step // 4 - 1), sim.patch(0, argument, start), sim.push(0)]
        at += count
    return sim.stream(*ops)


@pytest.mark.parametrize("seed", range(60))
def test_sides_that_are_cut_differently(seed):
    rng = random.Random(seed)
    transfers = [
        ([*((rng.randint(1, 4), rng.choice((1, 2, 4, 8, 16))) for _ in range(3)), (rng.randint(1, 4), 1)], offset)
        for offset in rng.sample(range(0, 32, 4), 2)
    ]
    source = design(*(memcpy(dims, offset, bd=bd) for bd, (dims, offset) in enumerate(transfers)))
    places = [place for dims, offset in transfers for place in words(dims, offset)]
    assert sim.run(emit(source)).moved == {IN: places}
    assert verify(source, recut(rng, places))
    assert check(recut(rng, places), recut(rng, places)) == "same"
    at = rng.randrange(len(places))
    byte = places[at][1]
    places[at] = 0, byte + 4
    [found] = verify(source, recut(rng, places)).differences
    assert (found.byte, found.first.byte, found.second.byte) == (4 * at, byte, byte + 4)


@pytest.mark.parametrize("seed", range(60))
def test_least_size_and_direction_of_each_argument(seed):
    data = build(sim.SHIM, *random_tasks(random.Random(seed), sim.SHIM))
    touched = [(*place, channel[2]) for channel, places in sim.run(data).moved.items() for place in places]
    expected = []
    for index in sorted({argument for argument, _, _ in touched} - {None}):
        ways = frozenset(way for argument, _, way in touched if argument == index)
        direction = "in/out" if len(ways) == 2 else "in" if sim.MM2S in ways else "out"
        end = 4 + max(byte for argument, byte, _ in touched if argument == index)
        expected.append({"index": index, "direction": direction, "least_bytes": end})
    assert disassemble(data)["arguments"] == expected


def test_the_stream_that_mlir_aie_makes_of_65_iterations():
    source = design(memcpy([(65, 16), (1, 0), (1, 0), (8, 1)]))
    wrong = sim.stream(sim.bd(0, length=8, turn_step=15, turn_wrap=0), sim.patch(0, 0, 0), sim.push(0, repeat=64))
    assert sim.run(wrong).moved == {IN: words([(65, 0), (8, 1)])}
    [found] = verify(source, wrong).differences
    assert (found.byte, found.first.byte, found.second.byte) == (32, 64, 0)
    assert (found.first.position.line, found.second.position.byte) == (7, 16)
    with pytest.raises(AiefoldError, match=r"dma_memcpy_nd.* 65"):
        emit(source)


def test_a_transfer_behind_a_descriptor_that_is_not_valid_is_not_proved():
    transfer = [sim.bd(0, length=8), sim.patch(0, 0, 0), sim.push(0)]
    assert not verify(sim.stream(*transfer), sim.stream(sim.bd(1, length=8, valid=0), sim.push(1), *transfer))


def test_repeats_of_a_chain_that_ends_in_a_descriptor_that_is_not_valid_are_not_proved():
    rest = [sim.patch(0, 0, 0), sim.push(0, repeat=1)]
    broken = sim.stream(sim.bd(1, valid=0), sim.bd(0, length=8, use_next=1, next=1), *rest)
    assert not verify(sim.stream(sim.bd(0, length=8), *rest), broken)


def test_an_iteration_counter_past_its_wrap_is_not_proved():
    def starting_at(turn, turn_step=15):
        return sim.stream(sim.bd(0, length=8, turn_step=turn_step, turn=turn), sim.patch(0, 0, 0), sim.push(0))

    assert not verify(starting_at(0), starting_at(3))
    assert not verify(starting_at(3), starting_at(3, turn_step=7))
    assert verify(starting_at(3), starting_at(3))


def test_transfers_too_long_to_list():
    def halves(second_start):
        half = [sim.bd(0, length=2**29), sim.patch(0, 0, 0), sim.push(0)]
        return sim.stream(*half, half[0], sim.patch(0, 0, second_start), half[2])

    whole = sim.stream(
        sim.bd(0, length=2**30, wrap0=512, wrap1=512, step1=511, step2=2**18 - 1), sim.patch(0, 0, 0), sim.push(0)
    )
    assert verify(whole, halves(2**31))
    [found] = verify(whole, halves(2**31 + 4)).differences
    assert (found.byte, found.first.byte, found.second.byte) == (2**31, 2**31, 2**31 + 4)


def test_a_wait_that_would_hang_is_warned_of():
    setup, push, wait = [sim.bd(0, length=8), sim.patch(0, 0, 0)], sim.push(0, token=1), sim.wait()
    sound = sim.stream(*setup, push, wait)
    assert not verify(sound, sound).warnings
    for hanging in ([sim.push(0), wait], [wait, push]):
        [warning] = verify(sound, sim.stream(*setup, *hanging)).warnings
        assert "no token" in warning.message

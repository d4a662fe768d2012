"""`verify` calls two designs the same only if the second can replace the first.

AIEFOLD_MUTANTS sets the number of mutants. Where it is set, every design of the corpus is verified, and not a sample.
"""

import functools
import os
import random
from collections import Counter, defaultdict

import corpus
import mlir.ir  # noqa: F401  # With it loaded, the API runs in this process.
import pytest
from ordering import behaviour, mutants, simulator
from ordering.designs import random_case
from streams import simulator as sim

from aiefold import AiefoldError, optimize, verify
from aiefold.errors import InternalError

pytestmark = pytest.mark.filterwarnings("ignore::aiefold.errors.AiefoldWarning")

IS_FULL = "AIEFOLD_MUTANTS" in os.environ
MUTANTS = int(os.environ.get("AIEFOLD_MUTANTS", "150"))
#: Longer designs take seconds each, and are left to the full run.
MOST_CHARACTERS = 10**9 if IS_FULL else 20_000
#: A stream's words are listed one by one.
MOST_STREAM_WORDS = 2**18

APPLICATIONS = {f"{path.parent.name}/{path.name}": path.read_text() for path in corpus.files("designs/*/*.mlir")}
CORPUS = APPLICATIONS | {row["name"]: row["text"] for row in corpus.hardware()}
SHORT = {name: text for name, text in CORPUS.items() if len(text) <= MOST_CHARACTERS}
EXAMPLES = {f"{name}.mlir": (corpus.ROOT / "examples" / f"{name}.mlir").read_text() for name in ("gemm", "passthrough")}


@functools.cache
def streams():
    """Each with the design that it was compiled from."""
    found = {row["name"]: (bytes.fromhex(row["stream"]), row["lowered"]) for row in corpus.hardware() if row["stream"]}
    for path in corpus.files("designs/*/insts.hex"):
        stream = sim.pack([int(word, 16) for word in path.read_text().split()])
        found[path.parent.name] = stream, APPLICATIONS[f"{path.parent.name}/physical-1.3.mlir"]
    return {name: pair for name, pair in found.items() if is_small(*pair)}


def is_small(stream, design):
    # The simulator does not read the ops that reconfigure the array.
    is_plain = "aiex.configure" not in design and "load_pdi" not in design and "scratchpad" not in design
    return is_plain and len(design) <= 5 * MOST_CHARACTERS and behaviour.words_moved(stream) <= MOST_STREAM_WORDS


def first_mutant(rng, names, mutate):
    """Of the first, in a random order, that has something to change."""
    return next((name, *mutant) for name in rng.sample(names, len(names)) if (mutant := mutate(name)))


def of_generated(rng, kind):
    def mutate(seed):
        case = random_case(seed)
        return (case.needs_depth or kind is not mutants.depths) and mutants.text_mutant(rng, kind, case.text)

    seed, text, change = first_mutant(rng, range(1000), mutate)
    case = random_case(seed)

    def difference():
        return simulator.difference(simulator.Design(case.text), simulator.Design(text), case.aliasings[:2])

    return f"seed {seed}, {change}", case.text, text, difference


def of_designs(designs, rng, kind):
    name, text, change = first_mutant(rng, list(designs), lambda name: mutants.text_mutant(rng, kind, designs[name]))
    return f"{name}, {change}", designs[name], text, lambda: behaviour.design_difference(designs[name], text)


def of_streams(rng, kind):
    name, new, change = first_mutant(rng, list(streams()), lambda n: mutants.stream_mutant(rng, kind, streams()[n][0]))
    stream, design = streams()[name]
    against, first = rng.choice([("stream", stream), ("design", design)])
    return f"{name} as a {against}, {change}", first, new, lambda: behaviour.stream_difference(stream, new)


def judge(make, kinds, count):
    """The tally of verdicts by kind, and the mutants that behave otherwise and are called the same."""
    tally, missed = defaultdict(Counter), []
    for number in range(count):
        kind = kinds[number % len(kinds)]
        label, first, second, difference = make(random.Random(number), kind)
        try:
            outcome = verify(first, second).outcome
        except InternalError:
            raise
        except AiefoldError:
            outcome = "refused"
        if outcome == "same" and (why := difference()):
            outcome = "WRONGLY SAME"
            missed.append(f"{kind.__name__}: {label}: {why}")
        tally[kind.__name__][outcome] += 1
    return tally, missed


def without(*kinds):
    return [kind for kind in mutants.TEXT_KINDS if kind not in kinds]


@pytest.mark.parametrize(
    ("make", "kinds", "share"),
    [
        # The corpus's share and its streams' make up the number asked for. The other two come on top.
        pytest.param(functools.partial(of_designs, SHORT), without(), 0.7, id="corpus", marks=corpus.needed),
        pytest.param(of_streams, mutants.STREAM_KINDS, 0.3, id="streams", marks=corpus.needed),
        pytest.param(of_generated, without(mutants.packet_ids), 0.5, id="generated"),
        pytest.param(
            functools.partial(of_designs, EXAMPLES),
            without(mutants.locks, mutants.parameters, mutants.packet_ids),
            0.1,
            id="examples",
        ),
    ],
)
def test_no_mutant_that_behaves_otherwise_is_the_same(make, kinds, share, request, capsys):
    tally, missed = judge(make, kinds, round(share * MUTANTS))
    total = sum(tally.values(), Counter())
    with capsys.disabled():
        for name, outcomes in {request.node.callspec.id: total, **(tally if IS_FULL else {})}.items():
            print(f"\n{name}: {', '.join(f'{count} {each}' for each, count in sorted(outcomes.items()))}", end="")
    assert not missed, "\n".join(missed)
    # A mutant that does not parse tests nothing.
    assert total["refused"] <= total.total() / 4


@pytest.mark.parametrize("name", list(SHORT)[:: 1 if IS_FULL else 12])
def test_a_design_is_the_same_as_itself_and_as_its_optimized_form(name):
    for other in (CORPUS[name], optimize(CORPUS[name])):
        verdict = verify(CORPUS[name], other)
        assert verdict, "\n".join(map(str, [*verdict.differences, *verdict.undecided]))

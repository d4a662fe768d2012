"""Asks SmolLM2 a question, and prints its reply as JSON that fits a schema. The output projection runs on an NPU's
columns, or on aiefold's simulator of them."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import aiefold

from .checkpoint import REPOSITORY, Checkpoint, download, read_json
from .decoding import generate
from .design import COLUMNS
from .grammar import JsonGrammar
from .llama import Llama
from .projection import Projection

QUESTION = "Describe the largest city of France in JSON."
SCHEMA = Path(__file__).with_name("city.schema.json")


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.smollm2", description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION, help="default: %(default)s")
    parser.add_argument("--schema", type=Path, default=SCHEMA, metavar="F", help=f"default: {SCHEMA.name}")
    parser.add_argument("--model", type=Path, metavar="DIR", help=f"default: {REPOSITORY}, from the Hub")
    parser.add_argument("--max-tokens", type=int, default=128, metavar="N", help="a longer reply is an error")

    group = parser.add_argument_group("the projection")
    group.add_argument("--columns", type=int, choices=COLUMNS, default=8, help="the shards of the vocabulary")
    group.add_argument("--packed", type=Path, metavar="DIR", help="where to pack; default: build/smollm2/COLUMNS")
    group.add_argument("--xclbin", type=Path, metavar="F", help="run on the NPU; aiecc builds it from DIR/design.mlir")
    group.add_argument("--insts", type=Path, metavar="F", help="the instruction stream that goes with the xclbin")
    group.add_argument("--compare", action="store_true", help="check all logits against numpy")

    group = parser.add_argument_group("the picks")
    group.add_argument("--temperature", type=float, default=0.0, metavar="T", help="default: 0, which is greedy")
    group.add_argument("--top-k", type=int, metavar="K")
    group.add_argument("--top-p", type=float, default=1.0, metavar="P")
    group.add_argument("--seed", type=int, default=0, metavar="N")

    options = parser.parse_args(arguments)
    if (options.xclbin is None) != (options.insts is None):
        parser.error("--xclbin and --insts go together")
    if options.max_tokens < 1:
        parser.error("--max-tokens must be at least 1")
    return options


def answer(options: argparse.Namespace) -> str:
    schema = read_json(options.schema)
    checkpoint = Checkpoint(options.model or download())
    tokenizer = checkpoint.tokenizer
    grammar = JsonGrammar(tokenizer, schema)
    picker = aiefold.Picker(
        tokenizer.vocab_size,
        temperature=options.temperature,
        top_k=options.top_k,
        top_p=options.top_p,
        seed=options.seed,
    )
    folder = options.packed or Path("build", "smollm2", str(options.columns))
    compiled = (options.xclbin, options.insts) if options.xclbin else None
    projection = Projection(checkpoint.embedding, options.columns, folder, compiled=compiled, compare=options.compare)
    print(f"packed: {folder}", file=sys.stderr)
    layers = Llama(checkpoint)

    started = time.perf_counter()
    reply = generate(layers, projection, grammar, picker, checkpoint.chat_prompt(options.question), options.max_tokens)
    seconds = time.perf_counter() - started
    back_end = "NPU" if compiled else "simulator"
    print(f"{len(reply)} tokens in {seconds:.1f} s, from {projection.calls} runs on the {back_end}", file=sys.stderr)
    if options.compare:
        print(f"logits: within {projection.largest_difference:.1e} of numpy's", file=sys.stderr)
    return tokenizer.decode_str(reply)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        print(answer(parse(arguments)))
    except aiefold.AiefoldError as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, aiefold.UsageError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""From the real checkpoint to JSON. Skipped where the model cannot be downloaded."""

import json
import subprocess
import sys
from pathlib import Path

import corpus
import jsonschema
import numpy as np
import pytest
from ml_dtypes import bfloat16
from smollm2.__main__ import SCHEMA, main
from smollm2.checkpoint import FILES, REPOSITORY, REVISION, Checkpoint
from smollm2.decoding import generate
from smollm2.design import COLUMNS
from smollm2.grammar import JsonGrammar
from smollm2.llama import Llama
from smollm2.projection import Projection
from weights.samples import download

from aiefold import AiefoldError, Picker

# A short reply, since each free token is a run of the simulator.
CAPITAL = {
    "type": "object",
    "properties": {"capital": {"type": "string", "maxLength": 12}},
    "required": ["capital"],
    "additionalProperties": False,
}
SAMPLED = {"temperature": 2.0, "top_k": 40, "top_p": 0.95, "seed": 1}


@pytest.fixture(scope="module")
def folder():
    paths = [download(REPOSITORY, file, REVISION) for file in FILES]
    return Path(paths[0]).parent


@pytest.fixture(scope="module")
def checkpoint(folder):
    return Checkpoint(folder)


@pytest.fixture(scope="module")
def layers(checkpoint):
    return Llama(checkpoint)


@pytest.fixture(scope="module")
def on_host(checkpoint):
    """The projection in numpy, unsharded."""
    weights = checkpoint.embedding.astype(np.float32).T
    return lambda states: [states.astype(bfloat16).astype(np.float32) @ weights]


@pytest.fixture(scope="module")
def ask(checkpoint, layers, on_host):
    def ask(projection=on_host, schema=CAPITAL, grammar=JsonGrammar, max_tokens=64, **sampling):
        prompt = checkpoint.chat_prompt("What is the capital of France?")
        picker = Picker(checkpoint.tokenizer.vocab_size, **sampling)
        return generate(layers, projection, grammar(checkpoint.tokenizer, schema), picker, prompt, max_tokens)

    return ask


def test_the_command_prints_json_that_fits_its_schema(folder, tmp_path):
    command = [sys.executable, "-m", "examples.smollm2", "--packed", tmp_path, "--compare"]
    result = subprocess.run(command, cwd=corpus.ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    reply = json.loads(result.stdout)
    jsonschema.validate(reply, json.loads(SCHEMA.read_text()))
    assert (reply["city"], reply["country"]) == ("Paris", "France")
    assert "logits: within" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} >= {"design.mlir", "weights.safetensors"}


def test_every_sharding_gives_the_same_tokens(ask, checkpoint, tmp_path):
    greedy, sampled = ask(), ask(**SAMPLED)
    assert greedy != sampled
    for tokens in (greedy, sampled):
        jsonschema.validate(json.loads(checkpoint.tokenizer.decode_str(tokens)), CAPITAL)
    for columns in COLUMNS:
        projection = Projection(checkpoint.embedding, columns, tmp_path)
        assert (ask(projection), ask(projection, **SAMPLED)) == (greedy, sampled)


def test_the_stop_token_ends_the_reply_and_stays_out_of_it(ask, checkpoint):
    # A number could always go on, so only the stop token can end this one.
    tokens = ask(schema={"type": "integer", "minimum": 0}, temperature=1.0)
    assert checkpoint.tokenizer.eos_token not in tokens
    assert checkpoint.tokenizer.decode_str(tokens).isdigit()


def test_running_out_of_tokens_is_an_error(ask):
    tokens = ask()
    assert ask(max_tokens=len(tokens)) == tokens
    with pytest.raises(AiefoldError, match=f"not complete after {len(tokens) - 1} tokens"):
        ask(max_tokens=len(tokens) - 1)


def test_drafts_do_not_change_the_reply(ask):
    class NoDrafts(JsonGrammar):
        def draft(self):
            return []

    class PoorDrafts(JsonGrammar):
        def draft(self):
            draft = []
            while len(draft) < 3:
                allowed = np.unpackbits(self.masks(draft)[-1].view(np.uint8), bitorder="little")
                if (token := int(np.flatnonzero(allowed)[-1])) == self.stop_token:
                    break
                draft.append(token)
            return draft

    assert ask(grammar=NoDrafts, **SAMPLED) == ask(grammar=PoorDrafts, **SAMPLED) == ask(**SAMPLED)


def test_the_cache_equals_one_pass_and_forgets_a_rejected_draft(checkpoint, layers):
    tokens = checkpoint.chat_prompt("Hello")
    whole = layers(tokens, 0)
    layers([*tokens[:10], 7, 8, 9], 0)
    np.testing.assert_allclose(layers(tokens[10:], 10), whole[10:], atol=2e-3)


def test_a_schema_that_llguidance_cannot_follow_is_an_error(ask):
    with pytest.raises(AiefoldError, match="cannot follow the schema"):
        ask(schema={"type": "integer", "minimum": 2, "maximum": 1})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "has no config.json and no tokenizer.json"),
        (dict.fromkeys(FILES, "{"), "cannot read"),
        (dict.fromkeys(FILES, '{"model_type": "gpt2"}'), "this example needs 'llama'"),
        (dict.fromkeys(FILES, '{"model_type": "llama"}'), "tie_word_embeddings = False"),
    ],
)
def test_a_folder_without_such_a_model_is_refused(files, message, tmp_path, capsys):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["--model", str(tmp_path)]) == 1
    output = capsys.readouterr()
    assert message in output.err
    assert output.out == ""


def test_an_xclbin_needs_its_stream(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--xclbin", "final.xclbin"])
    assert "--xclbin and --insts go together" in capsys.readouterr().err

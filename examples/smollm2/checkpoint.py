"""The model's files, from a folder or from the Hub."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download
from llguidance import LLTokenizer

import aiefold
from aiefold.weights.elements import Array
from aiefold.weights.hub import NETWORK_ERRORS

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FILES = ("config.json", "tokenizer.json", "model.safetensors")

#: What llama.py takes for granted. A configuration that leaves one out means the same, except for the tying.
_ASSUMED = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_scaling": None,
    "tie_word_embeddings": True,
}
_SYSTEM_PROMPT = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def download() -> Path:
    """The folder in huggingface_hub's cache."""
    failures: tuple[type[Exception], ...] = (*NETWORK_ERRORS, errors.EntryNotFoundError)
    try:
        paths = [Path(hf_hub_download(REPOSITORY, file, revision=REVISION)) for file in FILES]
    except failures as error:
        raise aiefold.AiefoldError(f"cannot download {REPOSITORY}; give its folder with --model: {error}") from error
    return paths[0].parent


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        if missing := [file for file in FILES if not (folder / file).is_file()]:
            raise aiefold.AiefoldError(f"{folder} has no {' and no '.join(missing)}")
        config, tokenizer, weights = (folder / file for file in FILES)
        self.config: dict[str, Any] = {"tie_word_embeddings": False} | read_json(config)
        for key, assumed in _ASSUMED.items():
            if self.config.get(key, assumed) != assumed:
                raise aiefold.AiefoldError(f"{config} has {key} = {self.config[key]!r}; this example needs {assumed!r}")
        self.tensors = aiefold.open_tensors(weights)
        #: [vocabulary, hidden]. It is the output projection too.
        self.embedding: Array = self.tensors["model.embed_tokens.weight"].read()
        self.tokenizer = LLTokenizer(tokenizer.read_text(encoding="utf-8"), eos_token=self.config["eos_token_id"])

    def chat_prompt(self, question: str) -> list[int]:
        """The tokens of SmolLM2's chat template, up to where the reply starts."""
        turns = {"system": _SYSTEM_PROMPT, "user": question}
        text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns.items())
        return self.tokenizer.tokenize_str(text + "<|im_start|>assistant\n", parse_special=True)


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise aiefold.AiefoldError(f"cannot read {path}: {error}") from error
    if not isinstance(value, dict):
        raise aiefold.AiefoldError(f"{path} must hold a JSON object")
    return value

"""A JSON schema as token bitmasks, through llguidance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llguidance import LLMatcher, LLTokenizer

import aiefold
from aiefold.weights.elements import Array


class JsonGrammar:
    """Follows one reply."""

    def __init__(self, tokenizer: LLTokenizer, schema: dict[str, Any]) -> None:
        # Given free white space, a small model can spend all its tokens on it.
        grammar = LLMatcher.grammar_from_json_schema(
            schema, defaults={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        )
        self._matcher = LLMatcher(tokenizer, grammar, log_level=0)
        _raise_error_of(self._matcher)
        #: The masks allow it only where the JSON is complete.
        self.stop_token = tokenizer.eos_token

    def draft(self) -> list[int]:
        """The tokens that the schema dictates from here, such as those of a key."""
        return self._matcher.compute_ff_tokens()

    def masks(self, draft: Sequence[int]) -> list[Array]:
        """For the next token, and for the one after each token of the draft."""
        ahead = self._matcher.deep_copy()
        masks = [ahead.compute_bitmask()]
        for token in draft:
            ahead.consume_token(token)
            masks.append(ahead.compute_bitmask())
        _raise_error_of(ahead)
        return [np.frombuffer(mask, np.int32) for mask in masks]

    def advance(self, token: int) -> None:
        self._matcher.consume_token(token)
        _raise_error_of(self._matcher)


def _raise_error_of(matcher: LLMatcher) -> None:
    # A matcher raises nothing. After an error its mask allows the stop token, which would pass for a proper end.
    if matcher.is_error():
        raise aiefold.AiefoldError(f"llguidance cannot follow the schema: {matcher.get_error().strip()}")

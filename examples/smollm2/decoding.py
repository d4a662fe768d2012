"""The loop from a prompt to a reply's tokens."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import aiefold
from aiefold.weights.elements import Array

from .design import WINDOW_ROWS
from .grammar import JsonGrammar


def generate(
    layers: Callable[[Sequence[int], int], Array],
    projection: Callable[[Array], list[Array]],
    grammar: JsonGrammar,
    picker: aiefold.Picker,
    prompt: Sequence[int],
    max_tokens: int,
) -> list[int]:
    """The reply, without the stop token that ended it.

    Each run of the projection gives one token, and one more for each token of the draft that the picks confirm.
    """
    reply: list[int] = []
    cached = 0
    while True:
        draft = grammar.draft()[: WINDOW_ROWS - 1]
        states = layers([*prompt, *reply, *draft][cached:], cached)[-1 - len(draft) :]
        picks = picker.pick_window(projection(states), grammar.masks(draft), position=len(reply))
        for token, drafted in zip_longest(picks, draft):
            if token == grammar.stop_token:
                return reply
            if len(reply) >= max_tokens:
                raise aiefold.AiefoldError(f"the reply is not complete after {max_tokens} tokens; raise --max-tokens")
            grammar.advance(token)
            reply.append(token)
            if token != drafted:
                break
        cached = len(prompt) + len(reply) - 1

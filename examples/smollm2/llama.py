"""The layers before the output projection, on the host: Llama in float32 numpy, with a cache of keys and values."""

from collections.abc import Sequence

import numpy as np

import aiefold
from aiefold.weights.elements import Array

from .checkpoint import Checkpoint


class Llama:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config
        self._embedding = checkpoint.embedding
        self._most_tokens = config["max_position_embeddings"]
        head_size = config["hidden_size"] // config["num_attention_heads"]
        self._frequencies = config["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
        self._layers = [_Layer(checkpoint, index, head_size) for index in range(config["num_hidden_layers"])]
        self._norm = _Norm(checkpoint, "model.norm")

    def __call__(self, tokens: Sequence[int], start: int) -> Array:
        """The hidden state of each token. They follow the first `start` tokens seen before, and replace the rest."""
        end = start + len(tokens)
        if end > self._most_tokens:
            raise aiefold.AiefoldError(f"the model takes {self._most_tokens} tokens, and this needs {end}")
        angles = np.outer(np.arange(start, end), self._frequencies)
        rotation = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        states = self._embedding[list(tokens)].astype(np.float32)
        for layer in self._layers:
            states = layer(states, start, rotation)
        return self._norm(states)


class _Norm:
    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self._gain = _read(checkpoint, name)
        self._epsilon = checkpoint.config["rms_norm_eps"]

    def __call__(self, states: Array) -> Array:
        normed: Array = states / np.sqrt(np.square(states).mean(axis=-1, keepdims=True) + self._epsilon) * self._gain
        return normed


class _Layer:
    def __init__(self, checkpoint: Checkpoint, index: int, head_size: int) -> None:
        name = f"model.layers.{index}"
        self._attention_norm = _Norm(checkpoint, f"{name}.input_layernorm")
        self._mlp_norm = _Norm(checkpoint, f"{name}.post_attention_layernorm")
        self._q, self._k, self._v, self._o = (_read(checkpoint, f"{name}.self_attn.{x}_proj").T for x in "qkvo")
        self._gate, self._up, self._down = (_read(checkpoint, f"{name}.mlp.{x}_proj").T for x in ("gate", "up", "down"))
        self._groups = checkpoint.config["num_key_value_heads"]
        self._head_size = head_size
        self._keys = self._values = np.empty((self._groups, 1, 0, self._head_size), np.float32)

    def __call__(self, states: Array, start: int, rotation: tuple[Array, Array]) -> Array:
        states = states + self._attend(self._attention_norm(states), start, rotation)
        normed = self._mlp_norm(states)
        gate = normed @ self._gate
        # SiLU, through tanh because exp(-gate) can overflow.
        result: Array = states + (gate * (1 + np.tanh(gate / 2)) / 2 * (normed @ self._up)) @ self._down
        return result

    def _attend(self, states: Array, start: int, rotation: tuple[Array, Array]) -> Array:
        queries, keys, values = (self._heads(states @ weight) for weight in (self._q, self._k, self._v))
        self._keys = np.concatenate([self._keys[:, :, :start], _rotate(keys, *rotation)], axis=2)
        self._values = np.concatenate([self._values[:, :, :start], values], axis=2)
        scores = _rotate(queries, *rotation) @ self._keys.swapaxes(2, 3) / self._head_size**0.5
        is_visible = np.tri(len(states), start + len(states), start, dtype=bool)
        scores = np.where(is_visible, scores, -np.inf)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        heads = shares / shares.sum(axis=-1, keepdims=True) @ self._values
        result: Array = heads.transpose(2, 0, 1, 3).reshape(len(states), -1) @ self._o
        return result

    def _heads(self, rows: Array) -> Array:
        """As [group, head, token, feature]. The queries of a group share its one head of keys and values."""
        return rows.reshape(len(rows), self._groups, -1, self._head_size).transpose(1, 2, 0, 3)


def _rotate(heads: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(heads, 2, axis=-1)
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def _read(checkpoint: Checkpoint, name: str) -> Array:
    return checkpoint.tensors[f"{name}.weight"].read().astype(np.float32)

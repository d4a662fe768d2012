"""Picking the next token from logits that are sharded over the vocabulary, under a grammar's bitmask.

Each shard masks and reduces its own columns, and the results are combined. The split never shows in the token, since
ties go to the lowest token, a weight depends only on its logit and the highest one, and weights are summed as integers.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

import numpy as np

from aiefold.errors import AiefoldError, UsageError
from aiefold.weights.elements import Array

_TOKENS_PER_WORD = 32
_LOGIT_TYPES = ("float32", "bfloat16", "float16", "float64")
#: Of 2**x, highest power first. For |x| <= 1/2 the next term is below float64's precision.
_EXP2_SERIES = [math.prod([0.6931471805599453] * power) / math.factorial(power) for power in range(13, -1, -1)]


class _Shard(NamedTuple):
    first_token: int
    #: Minus infinity where a token is not allowed.
    logits: Array


class _Candidates(NamedTuple):
    """Tokens that may still be picked, lowest first."""

    tokens: Array
    logits: Array

    def take(self, which: Array) -> "_Candidates":
        return _Candidates(self.tokens[which], self.logits[which])


@dataclass(frozen=True)
class Picker:
    """Picks the highest logit or, given a temperature, draws from the `top_k` best and of those the `top_p` nucleus.

    It has no state: a draw depends only on the seed and the position, so a rejected draft leaves no trace.
    """

    #: Columns and mask bits from here on are padding. Neither shows that by itself: xgrammar sets the spare bits.
    vocabulary_size: int
    _: KW_ONLY
    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        _require_integer("vocabulary_size", self.vocabulary_size, least=1)
        _require_integer("seed", self.seed, least=0)
        if self.top_k is not None:
            _require_integer("top_k", self.top_k, least=1)
        if not 0 <= self.temperature < math.inf:
            raise UsageError(f"temperature must be finite and at least 0, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise UsageError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        if not self.temperature and (self.top_k is not None or self.top_p < 1):
            raise UsageError("top_k and top_p do nothing in a greedy pick; give a temperature above 0")

    def pick(self, shards: Sequence[Array], mask: Array | None = None, *, position: int | None = None) -> int:
        """The token for `position`, which a draw needs. `shards` are the logits, cut anywhere and in order.

        Token t is allowed if bit t % 32 of `mask[t // 32]` is set. A batch of one, [1, words], serves too.
        """
        self._check_shards(shards, rank=1)
        if mask is not None:
            mask = self._mask_row(mask)
        masked = self._masked(shards, mask)
        highest, token = max(map(_best, masked), key=lambda best: best[0])
        if highest == -math.inf:
            allows_any = mask is None or _allowed(mask, 0, self.vocabulary_size).any()
            raise AiefoldError("every allowed token has a logit of -inf" if allows_any else "the mask allows no token")
        return self._sample(masked, highest, position) if self.temperature else token

    def pick_window(
        self,
        shards: Sequence[Array],
        masks: Sequence[Array | None] | Array | None = None,
        *,
        position: int | None = None,
    ) -> list[int]:
        """For shards of [rows, columns] and a mask for each row, what `pick` gives for row r at `position + r`."""
        self._check_shards(shards, rank=2)
        rows = len(shards[0])
        if masks is not None and len(masks) != rows:
            raise AiefoldError(f"a window of {rows} rows needs a mask for each, and there are {len(masks)}")
        tokens = []
        for row in range(rows):
            mask, place = None if masks is None else masks[row], None if position is None else position + row
            try:
                tokens.append(self.pick([shard[row] for shard in shards], mask, position=place))
            except AiefoldError as error:
                raise type(error)(f"row {row}: {error.message}") from None
        return tokens

    def _check_shards(self, shards: Sequence[Array], rank: int) -> None:
        # The rows of a bare array would pass for shards.
        if not isinstance(shards, Sequence) or not all(isinstance(shard, np.ndarray) for shard in shards):
            raise UsageError("give the shards as a list of arrays; unsharded logits are a list of one")
        shapes = [shard.shape for shard in shards]
        if any(len(shape) != rank or shape[:-1] != shapes[0][:-1] for shape in shapes):
            wanted = "[columns]" if rank == 1 else "[rows, columns], with the same rows"
            raise AiefoldError(f"each shard must be {wanted}, and they are {[list(shape) for shape in shapes]}")
        for shard in shards:
            if shard.dtype.name not in _LOGIT_TYPES:
                raise AiefoldError(f"logits must be one of {', '.join(_LOGIT_TYPES)}, not {shard.dtype}")
        if (columns := sum(shape[-1] for shape in shapes)) < self.vocabulary_size:
            raise AiefoldError(f"the shards have {columns} columns, and the vocabulary {self.vocabulary_size} tokens")

    def _mask_row(self, given: Array) -> Array:
        # xgrammar's is a torch tensor.
        mask = np.asarray(given)
        if mask.ndim == 2 and len(mask) == 1:
            mask = mask[0]
        if mask.dtype.name not in ("int32", "uint32") or mask.ndim != 1:
            found = f"{mask.dtype}{list(mask.shape)}" if hasattr(given, "__array__") else type(given).__name__
            raise AiefoldError(f"a mask must be one row of int32 words, not {found}")
        # llguidance forbids the tokens past a short mask, and xgrammar allows them.
        if len(mask) * _TOKENS_PER_WORD < self.vocabulary_size:
            raise AiefoldError(
                f"the mask has bits for {len(mask) * _TOKENS_PER_WORD} tokens, and the vocabulary "
                f"{self.vocabulary_size}; if the rest are padding, give a smaller vocabulary_size"
            )
        return mask

    def _masked(self, shards: Sequence[Array], mask: Array | None) -> list[_Shard]:
        masked, first = [], 0
        for shard in shards:
            logits = shard[: self.vocabulary_size - first]
            if not len(logits):
                continue
            if logits.itemsize < 4:
                logits = logits.astype(np.float32)
            if mask is not None:
                logits = np.where(_allowed(mask, first, len(logits)), logits, -np.inf)
            masked.append(_Shard(first, logits))
            first += len(logits)
        return masked

    def _sample(self, shards: list[_Shard], highest: float, position: int | None) -> int:
        if position is None:
            raise UsageError("a draw needs the token's position, or every step would get the same random number")
        _require_integer("position", position, least=0)
        parts = [_candidates(shard) for shard in shards]
        if self.top_k is not None:
            parts = [_top(_joined([_top(part, self.top_k) for part in parts]), self.top_k)]
        if self.top_p < 1:
            parts = [self._nucleus(parts, highest)]
        weights = [self._weights(part, highest) for part in parts]
        ends = np.cumsum([each.sum() for each in weights])
        point = _draw(self.seed, position, below=int(ends[-1]))
        # Only the part that holds the point looks at its own tokens.
        chosen = int(np.searchsorted(ends, point, side="right"))
        point -= int(ends[chosen - 1]) if chosen else 0
        return int(parts[chosen].tokens[np.searchsorted(np.cumsum(weights[chosen]), point, side="right")])

    def _nucleus(self, parts: list[_Candidates], highest: float) -> _Candidates:
        """The fewest of the best tokens that have `top_p` of the weight."""
        weights = [self._weights(part, highest) for part in parts]
        total = sum(int(each.sum()) for each in weights)
        # As written in decimal: the float 0.1 is above a tenth, and would keep two of ten equal tokens.
        needed = math.ceil(Fraction(str(self.top_p)) * total)
        # Tokens this light are not needed even all together, so no shard offers them.
        light = (total - needed) // int(self.vocabulary_size)
        offered = _joined([part.take(each > light) for part, each in zip(parts, weights, strict=True)])
        ranked = np.argsort(-offered.logits, kind="stable")
        last = np.searchsorted(np.cumsum(self._weights(offered, highest)[ranked]), needed)
        return offered.take(np.sort(ranked[: last + 1]))

    def _weights(self, part: _Candidates, highest: float) -> Array:
        """exp((logit - highest) / temperature) in fixed point, as fine as lets the whole vocabulary sum in int64."""
        fraction_bits = 63 - int(self.vocabulary_size).bit_length()
        with np.errstate(over="ignore", under="ignore"):
            exponents = (part.logits - highest) / self.temperature * math.log2(math.e)
            return np.ldexp(_exp2(np.maximum(exponents, -64)), fraction_bits).astype(np.int64)


def _require_integer(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be an integer of at least {least}, not {value!r}")


def _allowed(mask: Array, first_token: int, count: int) -> Array:
    """Unpacks only the words that hold these tokens. The first and the last may be shared with a neighbour."""
    first_word, skipped = divmod(first_token, _TOKENS_PER_WORD)
    words = mask[first_word : (first_token + count - 1) // _TOKENS_PER_WORD + 1].astype("<u4")
    return np.unpackbits(words.view(np.uint8), bitorder="little")[skipped : skipped + count].view(np.bool_)


def _best(shard: _Shard) -> tuple[float, int]:
    """The highest logit, and the lowest token that has it."""
    column = int(shard.logits.argmax())
    logit, token = float(shard.logits[column]), shard.first_token + column
    # argmax takes NaN for the highest, so none gets past. Either value is a fault in whatever made the logits.
    if not logit < math.inf:
        raise AiefoldError(f"token {token} is allowed, and its logit is {logit}")
    return logit, token


def _candidates(shard: _Shard) -> _Candidates:
    columns = np.flatnonzero(shard.logits > -np.inf)
    return _Candidates(columns + shard.first_token, shard.logits[columns].astype(np.float64))


def _joined(parts: list[_Candidates]) -> _Candidates:
    return _Candidates(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _top(part: _Candidates, count: int) -> _Candidates:
    if len(part.logits) <= count:
        return part
    least = np.partition(part.logits, len(part.logits) - count)[len(part.logits) - count]
    kept = part.logits > least
    kept[np.flatnonzero(part.logits == least)[: count - np.count_nonzero(kept)]] = True
    return part.take(kept)


def _exp2(exponents: Array) -> Array:
    """Uses only correctly rounded steps. np.exp2 does not promise the same last bit in each of its loops."""
    whole = np.rint(exponents)
    powers: Array = np.ldexp(np.polyval(_EXP2_SERIES, exponents - whole), whole.astype(np.int32))
    return powers


def _draw(seed: int, position: int, below: int) -> int:
    """Uniform to within 2**-65. It comes from SeedSequence, as numpy may change what a Generator's methods give."""
    high, low = map(int, np.random.SeedSequence(seed, spawn_key=(position,)).generate_state(2, np.uint64))
    return (high << 64 | low) * below >> 128

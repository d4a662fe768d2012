"""Says where host memory is visited in a way that others have measured to be slow."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from aiefold.access import Pattern
from aiefold.errors import Position
from aiefold.report.explanation import Advice
from aiefold.wording import counted

#: Bursts of 128 bytes were measured to cost nothing, and at a page's stride, rows of 512 to be slow.
SHORT_RUN_BYTES, SHORT_ROW_BYTES, PAGE_BYTES = 128, 512, 4096
#: Fewer than this are a parameter or a tail, and no way of visiting a tensor.
FEWEST_RUNS = 64

_SHORT_EVIDENCE = (
    "Not measured here. Weights moved at about 10 GB/s in 16-byte runs, and at about 47 once packed (amd/IRON, "
    "iron/operators/flm/gemm/README.md). On Strix, 64-byte bursts cost 16%, and 128 or more nothing (Artlite's "
    "data-movement notes)."
)
_STRIDE_EVIDENCE = (
    "Not measured here. On Strix, such rows moved at 15 GB/s in all (256 bytes or less) to 31 (512 bytes), where the "
    "full rate one way was 57 (Artlite's data-movement notes)."
)
_STRIDE_REMEDY = "Move rows of 1 KB or more, or pad the buffer's rows to lie 64 to 256 bytes off that multiple."
_REMEDIES = {
    "read": "Use larger tiles, or read whole rows and do the tiling in the mem tile with dimensionsToStream. "
    "If the data is constant, store it in the order in which it is read.",
    "write": "Use larger tiles, or put whole rows together in the mem tile and write those.",
}


@dataclass
class _Slow:
    runs: int = 0
    run_bits: set[int] = field(default_factory=set)
    stride_bits: set[int] = field(default_factory=set)
    bits_at: Counter[Position] = field(default_factory=Counter)

    def add(self, run_bits: int, count: int, position: Position) -> None:
        self.runs += count
        self.run_bits.add(run_bits)
        self.bits_at[position] += run_bits * count


class Adviser:
    """For the reads, or the writes, of one host buffer. Lengths and patterns are in bits."""

    def __init__(self, buffer: str, access: str | None) -> None:
        self._buffer, self._access, self._bits = buffer, access, 0
        self._slow: dict[str, _Slow] = defaultdict(_Slow)

    def add(self, patterns: list[Pattern], runs: Counter[int], position: Callable[[], Position]) -> None:
        for length, count in runs.items():
            self._bits += length * count
            if length < 8 * SHORT_RUN_BYTES:
                self._slow["short-runs"].add(length, count, position())
        for pattern in patterns:
            stride = next((dim.stride for dim in reversed(pattern.dims) if dim.stride != 1), 0)
            if stride and stride % (8 * PAGE_BYTES) == 0 and (row := pattern.run_length) <= 8 * SHORT_ROW_BYTES:
                self._slow["page-stride"].add(row, pattern.length // row, position())
                self._slow["page-stride"].stride_bits.add(stride)

    def advice(self) -> Iterator[Advice]:
        verb = {"read": "read from", "write": "written to"}.get(self._access or "", "of")
        for code, slow in self._slow.items():
            if slow.runs < FEWEST_RUNS:
                continue
            bits, others = slow.bits_at.total(), len(slow.bits_at) - 1
            share = "all" if bits == self._bits else f"{-(-bits // 8):,}"
            message = f"{share} of the {-(-self._bits // 8):,} bytes {verb} {self._buffer} move in "
            if code == "short-runs":
                message += f"runs of {_span(slow.run_bits)} bytes"
                remedy, evidence = _REMEDIES.get(self._access or "", _REMEDIES["write"]), _SHORT_EVIDENCE
            else:
                message += f"rows of {_span(slow.run_bits)} bytes that lie {_span(slow.stride_bits)} bytes apart"
                message += ", a multiple of 4 KB"
                remedy, evidence = _STRIDE_REMEDY, _STRIDE_EVIDENCE
            if others:
                message += f", here and in {counted(others, 'other place')}"
            yield Advice(code, message, remedy, evidence, slow.bits_at.most_common(1)[0][0])


def answered(advice: Advice, gain_us: float, time_us: float) -> Advice:
    """What the design itself would gain says more than what others have measured."""
    if advice.code != "short-runs":
        return advice
    gain = f"to save {gain_us / time_us:.0%} of the time" if gain_us >= time_us / 100 else "to gain nothing here"
    return replace(advice, evidence=f"Not measured here. Long runs throughout are predicted {gain}.")


def _span(bits: set[int]) -> str:
    return " to ".join(f"{each:,}" for each in sorted({-(-min(bits) // 8), -(-max(bits) // 8)}))

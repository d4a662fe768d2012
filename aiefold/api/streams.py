"""Emitting, reading and comparing instruction streams. Importing this loads no MLIR."""

import os
from typing import Any

from aiefold.analysis.verify.verdict import Verdict
from aiefold.api.isolation import call_on_text, call_with_mlir
from aiefold.api.sources import Bindings, Source, by_label, contents
from aiefold.lower.stream import container, listing


def emit(
    design: Source, *, bind: Bindings | None = None, sequence: str | None = None, flow: str | None = None
) -> bytes:
    """The instruction stream of a design whose shim channels are allocated: the content of insts.bin.

    `bind` gives scalar arguments their values, by name or index. `sequence` chooses among several.
    `flow` is "xclbin", the default, or "elf" for the full-ELF flow.
    """
    return bytes(call_on_text("emit", *contents(design), by_label(bind), sequence, flow))


def disassemble(
    stream: bytes | str | os.PathLike[str], *, raw: bool = False, flow: str | None = None
) -> dict[str, Any]:
    """A stream, binary or hex, as plain data: its transfers and waits, and each argument's direction and least size.

    With `raw`, the steps are its instructions.
    """
    return listing.describe(container.read_stream(*contents(stream), flow), raw=raw)


def stream_as_mlir(stream: bytes | str | os.PathLike[str], *, flow: str | None = None) -> str:
    """A design that `emit` turns back into the same bytes."""
    # It loads the syntax table, which the other functions of a stream can start without.
    from aiefold.passes import stream_to_mlir

    return stream_to_mlir.as_mlir(container.read_stream(*contents(stream), flow))


def verify(
    first: Source,
    second: Source,
    *,
    bind: Bindings | None = None,
    sequence: str | None = None,
    flow: str | None = None,
    transfers_only: bool = False,
) -> Verdict:
    """Whether the second design or stream can replace the first. The verdict is true only if that is proved.

    With `transfers_only`, it asks no more than whether each channel and ObjectFifo moves the same addresses.
    """
    sides = [contents(first, "<first>"), contents(second, "<second>")]
    verdict: Verdict = call_with_mlir("verifying:verify", sides, by_label(bind), sequence, flow, transfers_only)
    return verdict

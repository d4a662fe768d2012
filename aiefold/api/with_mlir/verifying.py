"""`verify` from bytes to verdict: reads both sides, each a design or a stream."""

from aiefold import files
from aiefold.analysis.verify.verdict import Difference, Side, Verdict
from aiefold.dialect_ext.design import Design
from aiefold.dialect_ext.reader import read_design
from aiefold.dialect_ext.to_model.entry_points import EntryPoint, only_sequence
from aiefold.lower.stream import container
from aiefold.model.sequence import Patch, RuntimeSequence
from aiefold.passes.design_proof import Compared, compare_designs, compare_pairs


def verify(
    sides: list[tuple[bytes, str]], bindings: dict[str, int], wanted: str | None, flow: str | None, transfers_only: bool
) -> Verdict:
    container.check_flow(flow)
    first, second = (_read(data, name, flow) for data, name in sides)
    if isinstance(first, Design) and isinstance(second, Design):
        return compare_designs(first, second, bindings, wanted, transfers_only=transfers_only)
    verdict, pair = Verdict(), (_only(first, wanted), _only(second, wanted))
    _check_flows(*pair, flow, verdict)
    verdict.add(compare_pairs([pair], bindings, transfers_only)[0], "")
    return verdict


def _read(data: bytes, name: str, flow: str | None) -> Design | RuntimeSequence:
    if container.is_stream(data):
        return container.read_stream(data, name, flow)
    return read_design(files.as_text(data, name), name, for_reports=True)


def _only(read: Design | RuntimeSequence, wanted: str | None) -> Compared:
    return only_sequence(read, wanted) if isinstance(read, Design) else read


def _check_flows(first: Compared, second: Compared, flow: str | None, verdict: Verdict) -> None:
    """A stream for the wrong flow moves its sixth and later buffers 2 GiB off."""
    flows = []
    for side in (first, second):
        stated = side.op.attributes.get("aiefold.flow") if isinstance(side, EntryPoint) and side.op else None
        flows.append(
            side.flow if isinstance(side, RuntimeSequence) else flow or (stated and stated.value) or container.XCLBIN
        )
    late = [
        side.locate(event.origin)
        for side in (first, second)
        if isinstance(side, RuntimeSequence)
        for event in side.events
        if isinstance(event, Patch) and container.added_to_patch(event.argument, container.XCLBIN)
    ]
    if flows[0] != flows[1] and late:
        texts = {
            container.XCLBIN: "patches for an xclbin, which add 0x80000000",
            container.ELF: "patches that are 2 GiB off with an xclbin; for the full-ELF flow, give --flow=elf",
        }
        places = [
            side.design.locate(None) if isinstance(side, EntryPoint) else late[-index]
            for index, side in enumerate((first, second))
        ]
        sides = (Side(texts.get(str(each), str(each)), place) for each, place in zip(flows, places, strict=True))
        verdict.differences.append(Difference("the address of the sixth or a later buffer", None, *sides))

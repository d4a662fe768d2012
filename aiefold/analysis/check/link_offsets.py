"""A join or a distribute whose offsets do not suit its parts' objects. The run hangs far from there, if at all."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from aiefold.errors import Diagnostic
from aiefold.model.device import DeviceModel, Link
from aiefold.model.findings import HANGS, Fault, Finding, is_fatal
from aiefold.model.machine import Machine
from aiefold.model.stages import Stage
from aiefold.sim.configurations import ConfiguredArray


class _OffsetMisfit(NamedTuple):
    message: str
    #: Those that give each part the same number of its objects.
    offsets: tuple[int, ...]
    #: Whether that number is one. Otherwise parts that run at different rates may be meant.
    is_evident: bool


def blame_offsets(stages: Sequence[Stage], played: list[Finding]) -> list[Finding]:
    """`played`, with a hang put at the offsets if it goes away with others."""
    misfits = [
        (stage.program.locate(link.origin), misfit)
        for stage in stages
        if (device := stage.program.device)
        for link in device.links
        if (misfit := _misfit(device, link))
    ]
    hangs = [each for each in played if each.code in HANGS and is_fatal(each)]
    if misfits and hangs and _ends([_mended(stage).lowered() for stage in stages]):
        notes = (Diagnostic(hangs[0].message, hangs[0].position, "note"),)
        return [each for each in played if each not in hangs] + [
            Finding(Fault.LINK_OFFSETS, f"{message}; with {list(offsets)} the run ends", position, notes=notes)
            for position, (message, offsets, _) in misfits
        ]
    return played + [
        Finding(Fault.LINK_OFFSETS, f"{message}; {list(offsets)} would suit them", position, "warning")
        for position, (message, offsets, is_evident) in misfits
        if is_evident
    ]


def _misfit(device: DeviceModel, link: Link) -> _OffsetMisfit | None:
    is_join = len(link.inputs) > 1
    parts, wholes = (link.inputs, link.outputs) if is_join else (link.outputs, link.inputs)
    stated = link.src_offsets if is_join else link.dst_offsets
    if not stated or len(stated) != len(parts) or not device.fifos.keys() >= {*parts, *wholes} or len(parts) < 2:
        return None
    if any(device.fifos[name].padding for name in parts):
        return None
    sizes = [device.fifos[name].ends[-is_join].elements for name in parts]
    whole = device.fifos[wholes[0]].ends[is_join - 1].elements
    count, rest = divmod(whole, sum(sizes))
    offsets = tuple(accumulate((count * size for size in sizes[:-1]), initial=0))
    if rest or offsets == stated:
        return None
    segments = ", ".join(str(end - start) for start, end in pairwise([*stated, whole]))
    objects = f"the objects of {', '.join(parts)} have {', '.join(map(str, sizes))}"
    return _OffsetMisfit(f"these offsets cut {wholes[0]} into {segments} elements, but {objects}", offsets, count == 1)


def _mended(stage: Stage) -> Stage:
    if (device := stage.program.device) is None:
        return stage

    links = list(device.links)
    for at, link in enumerate(links):
        if misfit := _misfit(device, link):
            offsets = misfit.offsets
            links[at] = link._replace(src_offsets=offsets) if link.src_offsets else link._replace(dst_offsets=offsets)
    return stage._replace(program=stage.program._replace(device=device._replace(links=tuple(links))))


def _ends(machines: list[Machine]) -> bool:
    if any(machine.findings for machine in machines):
        return False
    return not any(map(is_fatal, ConfiguredArray([machines]).launch(machines, None)))

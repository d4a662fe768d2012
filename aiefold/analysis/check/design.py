"""All that `check` finds in a design."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import groupby

from aiefold.analysis.check.assumed_placement import assuming_a_placer, in_any_placement
from aiefold.analysis.check.fixes.search import with_fixes
from aiefold.analysis.check.host_bounds import past_host_buffers
from aiefold.analysis.check.host_races import host_races
from aiefold.analysis.check.inlined_bd_ids import ids_across_stages
from aiefold.analysis.check.kept_headers import kept_headers
from aiefold.analysis.check.kernel_doubts import kernel_doubts
from aiefold.analysis.check.launch_order import LaunchOrder, Played
from aiefold.analysis.check.link_offsets import blame_offsets
from aiefold.analysis.check.npu3_limits import within_known_limits
from aiefold.analysis.check.output_coverage import output_coverage
from aiefold.analysis.check.tile_races import tile_races
from aiefold.analysis.check.unreleased import unreleased
from aiefold.model.bd import Origin
from aiefold.model.findings import Finding
from aiefold.model.lowering.program import Arrays
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence, Stage
from aiefold.sim.configurations import Machines
from aiefold.sim.host import Watcher


def check_design(sequences: Sequence[HostSequence], watcher: Watcher | None) -> list[Finding]:
    sequences = assuming_a_placer(sequences)
    found = _findings(sequences, watcher)
    # An op's own fault says more than mlir-aie's refusal of it.
    faulty = {each.position for each in found if each.severity == "error"}
    refusals = [refusal for each in sequences for refusal in each.refusals if refusal.position not in faulty]

    def again(changed: Sequence[HostSequence]) -> list[Finding]:
        return [*refusals, *_findings(changed, None)]

    return in_any_placement(sequences, with_fixes(sequences, [*refusals, *found], again), again)


def _findings(sequences: Sequence[HostSequence], watcher: Watcher | None) -> list[Finding]:
    findings: list[Finding] = []
    arrays: Arrays = {}
    for _, together in groupby(sequences, lambda each: each.device_key):
        own = list(together)
        if not any(each.is_wanted for each in own):
            findings += own[0].stages[0].lowered(counted=True).build_findings
            continue
        machines = [[stage.lowered(counted=each.is_wanted, arrays=arrays) for stage in each.stages] for each in own]
        order = LaunchOrder(own, machines, watcher)
        for at, sequence in enumerate(own):
            if sequence.is_wanted:
                found = _check_sequence(sequence, machines[at], order.played(at))
                findings += within_known_limits(sequence.stages[0].program, found)
    return list(dict.fromkeys(findings))


def _check_sequence(sequence: HostSequence, machines: Machines, played: Played) -> list[Finding]:
    stages = list(zip(sequence.stages, machines, strict=True))
    findings = [finding for stage, machine in stages for finding in _without_a_run(stage, machine)]
    findings += ids_across_stages(machines)
    findings += blame_offsets(sequence.stages, played.findings)
    if played.launches:
        findings += output_coverage(machines)
        seen: dict[Hashable, list[list[Origin]]] = defaultdict(list)
        for stage, machine in stages:
            earlier = (each for each in played.prelude if each.configuration == machine.configuration)
            before = [step for each in earlier for step in each.steps]
            whole = replace(machine, steps=[*before, *machine.steps]) if before else machine
            findings += host_races(stage, whole, first_step=len(before))
            if len(stages) > 1:
                # A second call of the same sequence has the same faults in the tiles.
                origins, earlier_calls = [each.origin for each in machine.steps], seen[machine.outline]
                if origins in earlier_calls:
                    continue
                earlier_calls.append(origins)
            findings += _in_the_tiles(whole, played)
            findings += () if any(each.stall for each in played.findings) else unreleased(machine)
    return findings


def _in_the_tiles(machine: Machine, played: Played) -> list[Finding]:
    said = {(each.code, each.position) for each in played.findings}
    found = (*tile_races(machine, played.launches), *kernel_doubts(machine))
    return [each for each in found if (each.code, each.position) not in said]


def _without_a_run(stage: Stage, machine: Machine) -> list[Finding]:
    reach = past_host_buffers(stage.program.sequence, machine) if stage.program.sequence else ()
    return [*machine.build_findings, *machine.findings, *reach, *kept_headers(machine)]

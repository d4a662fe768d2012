"""All that `check` finds in a design."""

from collections.abc import Sequence

from aiefold.analysis.check.host_races import host_races
from aiefold.analysis.check.host_reach import host_reach
from aiefold.analysis.check.kept_headers import kept_headers
from aiefold.analysis.check.link_offsets import blame_offsets
from aiefold.analysis.check.output_coverage import output_coverage
from aiefold.analysis.check.stand_in_limits import within_known_limits
from aiefold.model.findings import Finding, is_fatal
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence, Stage
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Watcher


def check_design(sequences: Sequence[HostSequence], watcher: Watcher | None) -> list[Finding]:
    wanted = (each for each in sequences if each.is_wanted)
    checked = (within_known_limits(each.stages[0].program, _check_sequence(each, watcher)) for each in wanted)
    return list(dict.fromkeys(finding for findings in checked for finding in findings))


def _check_sequence(sequence: HostSequence, watcher: Watcher | None) -> list[Finding]:
    stages = [(stage, stage.lowered(counted=True)) for stage in sequence.stages]
    machines = [machine for _, machine in stages]
    findings = [finding for stage, machine in stages for finding in _without_a_run(stage, machine)]
    if any(machine.findings for machine in machines):
        return findings
    played = blame_offsets(sequence.stages, ConfiguredArray([machines]).launch(machines, watcher))
    if any(map(is_fatal, played)):
        return findings + played
    played += output_coverage(machines)
    for stage, machine in stages:
        played += host_races(stage.program.sequence, machine) if stage.program.sequence else []
    return findings + played


def _without_a_run(stage: Stage, machine: Machine) -> list[Finding]:
    reach = host_reach(stage.program.sequence, machine) if stage.program.sequence else ()
    return [*machine.build_findings, *machine.findings, *reach, *kept_headers(machine)]

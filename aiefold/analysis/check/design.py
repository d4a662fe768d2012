"""All that `check` finds in a design."""

from collections.abc import Sequence

from aiefold.analysis.check.host_races import host_races
from aiefold.model.findings import Finding, is_fatal
from aiefold.model.machine import Machine
from aiefold.model.stages import HostSequence, Stage
from aiefold.sim.configurations import ConfiguredArray
from aiefold.sim.host import Watcher


def check_design(sequences: Sequence[HostSequence], watcher: Watcher | None) -> list[Finding]:
    wanted = (each for each in sequences if each.is_wanted)
    return list(dict.fromkeys(finding for each in wanted for finding in _check_sequence(each, watcher)))


def _check_sequence(sequence: HostSequence, watcher: Watcher | None) -> list[Finding]:
    stages = [(stage, stage.lowered(counted=True)) for stage in sequence.stages]
    machines = [machine for _, machine in stages]
    findings = [finding for stage, machine in stages for finding in _without_a_run(stage, machine)]
    if any(machine.findings for machine in machines):
        return findings
    played = ConfiguredArray([machines]).launch(machines, watcher)
    if any(map(is_fatal, played)):
        return findings + played
    for stage, machine in stages:
        played += host_races(stage.program.sequence, machine) if stage.program.sequence else []
    return findings + played


def _without_a_run(stage: Stage, machine: Machine) -> list[Finding]:
    return [*machine.build_findings, *machine.findings, *machine.remarks]

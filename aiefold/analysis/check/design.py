"""All that `check` finds in a design."""

from collections.abc import Sequence

from aiefold.analysis.check.host_buffers import host_buffer_findings
from aiefold.analysis.check.host_races import host_races
from aiefold.analysis.check.kept_headers import kept_headers
from aiefold.analysis.check.link_offsets import blame_offsets
from aiefold.analysis.check.stand_in_limits import within_known_limits
from aiefold.analysis.check.trace_buffers import trace_findings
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
    findings += host_buffer_findings(machines)
    played = blame_offsets(sequence.stages, ConfiguredArray([machines]).launch(machines, watcher))
    if any(map(is_fatal, played)):
        return findings + played
    for stage, machine in stages:
        played += host_races(stage.program.sequence, machine) if stage.program.sequence else []
    return findings + played


def _without_a_run(stage: Stage, machine: Machine) -> list[Finding]:
    traces = trace_findings(stage.program.sequence, machine) if stage.program.sequence else ()
    return [*machine.build_findings, *machine.findings, *traces, *kept_headers(machine)]

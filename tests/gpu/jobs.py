"""A job runs one variant of some cases in one process, in one mode, and judges what came of it."""

from __future__ import annotations

import json
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import processes
from findings import Finding, Json, check_case
from markers import MARKER, Case

NATIVE = "native"
MODES = {
    NATIVE: {},
    "normal": {},
    "spill": {"GMEMCHECK_TEST_FORCE_SPILL": "1"},
    "unoptimized": {"GMEMCHECK_TEST_NO_OPTIMIZE": "1"},
}
PROCESS = "(process)"  # stands for a case in problems that belong to none
RESTARTS = 5
SLACK_SECONDS = 70  # the programs time their own cases, and give the first a minute more to start CUDA


@dataclass
class Program:
    name: str
    command: list[str]
    modes: list[str]
    cases: list[Case]
    timeout: int  # seconds for each case


@dataclass
class Settings:
    checker: list[str]
    case_files: set[str]
    deadline: float
    logs: Path | None


@dataclass
class Job:
    program: Program
    mode: str
    variant: str
    cases: list[Case]
    problems: list[tuple[str, str]] = field(default_factory=list)  # a case's name, and what is wrong
    progress: dict[str, processes.Progress] = field(default_factory=dict)
    differential: set[str] = field(default_factory=set)  # findings that must be the same in every mode
    skipped: str = ""
    seconds: float = 0

    @property
    def label(self) -> str:
        return f"{self.program.name}/{self.mode}/{self.variant}"

    @property
    def slow(self) -> bool:
        return "slow" in self.cases[0].tags

    def run(self, settings: Settings) -> None:
        """A case that takes its process down does not hide those after it: they get another."""
        start, waiting = time.monotonic(), self.cases
        for _ in range(1 + RESTARTS):
            if waiting and time.monotonic() < settings.deadline:
                waiting = self.attempt(waiting, settings)
        if waiting:
            self.problems.append((PROCESS, f"{len(waiting)} cases were not run, from {waiting[0].name} on"))
        self.seconds = time.monotonic() - start

    def attempt(self, cases: list[Case], settings: Settings) -> list[Case]:
        """Returns the cases that the process did not reach."""
        outcome, report = self.execute(cases, settings)
        progress = outcome.progress()
        self.progress |= progress
        if outcome.status == processes.SKIPPED:
            self.skipped = outcome.output.strip().rpartition("\n")[2]
            return []
        if not progress:
            self.problems.append((PROCESS, f"no case began: {outcome.ending()}"))
            return []
        for name, each in progress.items():
            self.problems += [(name, failure) for failure in each.failures]
            if not each.ended:
                self.problems.append((name, f"did not end: {outcome.ending()}"))
        begun = [case for case in cases if case.name in progress]
        if self.mode != NATIVE:
            self.judge(begun, outcome, report, settings)
        return [case for case in cases if case not in begun]

    def execute(self, cases: list[Case], settings: Settings) -> tuple[processes.Outcome, Json | None]:
        seconds = 600 if self.slow else self.program.timeout
        command = [*self.program.command, self.variant, str(seconds), *(case.name for case in cases)]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.json")
            if self.mode != NATIVE:
                # CUPTI, which the audit uses, prevents core dumps.
                checker = settings.checker[:1] if "--locate-exceptions" in cases[0].options else settings.checker
                command = [*checker, "--print-limit", "0", "--json", str(path), *cases[0].options, *command]
            timeout = min(SLACK_SECONDS + seconds + len(cases), settings.deadline - time.monotonic())
            outcome = processes.run(command, MODES[self.mode], timeout)
            if settings.logs:
                log = settings.logs / f"{self.label.replace('/', '-')}-{cases[0].name}.txt"
                log.write_text(f"{' '.join(command)}\n{outcome.output}")
            return outcome, json.loads(path.read_text()) if path.exists() else None

    def judge(self, cases: list[Case], outcome: processes.Outcome, report: Json | None, settings: Settings) -> None:
        if report is None:
            self.problems.append((PROCESS, f"no JSON report: {outcome.ending()}"))
            return
        records = [record for record in report["findings"] if record["status"] in ("error", "warning")]
        findings = [Finding(record, settings.case_files) for record in records]
        for case in cases:
            progress = self.progress[case.name]
            if self.variant == "bad" and progress.ended and not progress.skipped:
                self.problems += [(case.name, problem) for problem in self.check_bad(case, findings, outcome)]
        for finding in findings:
            owner = next((case.name for case in cases if finding.belongs_to(case)), cases[0].name)
            self.problems.append((owner, f"unexpected {finding}"))
        for each in [] if "--allow-unchecked" in cases[0].options else report["unchecked"]:
            self.problems.append((PROCESS, f"unchecked: {each.get('reason')}: {each.get('kernel', '')[:80]}"))
        self.problems += [(PROCESS, note["text"]) for note in report["notes"] if note["kind"] not in ("info", "note")]
        status = int(any(record["status"] == "error" for record in records))
        if outcome.status != status and not self.problems:
            self.problems.append((PROCESS, f"status should be {status}: {outcome.ending()}"))

    def check_bad(self, case: Case, findings: list[Finding], outcome: processes.Outcome) -> list[str]:
        if "differential" in case.tags:
            self.differential = {f"{finding.kernel} {fingerprint(finding)}" for finding in findings}
            disputed = {finding.kernel for finding in findings} ^ self.progress[case.name].guilty_kernels
            findings.clear()
            return [f"the model and the report disagree on whether {kernel} faults" for kernel in sorted(disputed)]
        said = "\n".join(line for line in outcome.output.splitlines() if not MARKER.search(line))
        unsaid = [f"the output lacks /{pattern}/" for pattern in case.says if not re.search(pattern, said)]
        return [*check_case(case, findings), *unsaid]


def fingerprint(finding: Finding) -> str:
    """All that does not depend on which thread faulted first."""
    code = "<".join(frame.get("offset", "0") for frame in finding.record.get("device_stack", []))
    facts = (f"{key}={finding.facts.get(key)}" for key in ("kind", "space", "access", "size", "count", "span"))
    return f"+{code} {' '.join(facts)}"

"""Compares the findings in gmemcheck's JSON with the markers of the cases that ran."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from markers import Case, Fault

Place = tuple[str, int]
Json = dict[str, Any]


def places(frames: list[Json]) -> list[Place]:
    return [(Path(frame.get("file", "")).name, frame.get("line", 0)) for frame in frames]


def coordinates(xyz: list[int]) -> str:
    return ":".join(map(str, xyz)).removesuffix(":0:0")


class Finding:
    def __init__(self, record: Json, case_files: set[str]) -> None:
        allocation = record.get("allocation", {})
        self.record = record
        self.stacks = {
            "CALLER": places(record.get("device_stack", [])),
            "LAUNCHED": places(record.get("host_stack", [])),
            "ALLOCATED": places(allocation.get("allocated", [])),
            "FREED": places(allocation.get("freed", [])),
        }
        own_stack = self.stacks["CALLER"] or self.stacks["LAUNCHED"] or self.stacks["ALLOCATED"]
        if not self.stacks["CALLER"] and "location" in record:  # a launch's stack starts in the kernel's host stub
            own_stack = places([record["location"]]) + own_stack
        innermost = own_stack[0] if own_stack else ("", 0)
        self.place = next((place for place in own_stack if place[0] in case_files), innermost)
        self.facts = {key: str(value) for key, value in facts_of(record).items() if value is not None}

    def __str__(self) -> str:
        words = [self.facts[key] for key in ("kind", "space", "access", "size") if key in self.facts]
        words += [f"{key}={self.facts[key]}" for key in ("count", "thread", "offset", "bytes") if key in self.facts]
        code = self.record.get("device_stack", [{}])[0].get("offset", "0")
        api = self.record.get("api", {})
        source = f"{self.kernel[:70]}+{code}" if self.kernel else api.get("call", "")
        return f"{' '.join(words)} at {self.place[0]}:{self.place[1]} in {source} {api.get('message', '')}".strip()

    @property
    def kernel(self) -> str:
        return str(self.record.get("kernel_symbol") or self.record.get("kernel", ""))

    def belongs_to(self, case: Case) -> bool:
        """Kernels may be shared between cases, so the outermost frame in the case's file decides."""
        for stack in ("LAUNCHED", "CALLER", "ALLOCATED"):
            if own := [place for place in self.stacks[stack] if place[0] == case.file]:
                return any(case.owns(*place) for place in own[-1:] + own[:1])
        return False

    def differences(self, fault: Fault) -> list[str]:
        return [
            f"{key} is {self.facts.get(key)}, not {value}"
            for key, value in fault.facts.items()
            if self.facts.get(key) != value and not (key == "name" and self.facts.get(key, "").startswith(value + "["))
        ]


def facts_of(record: Json) -> Json:
    """Under the names that markers use."""
    counts, access, allocation = record["counts"], record.get("access"), record.get("allocation")
    facts = {"kind": record["kind"], "total": counts["total"], "count": counts.get("first_launch_accesses", 1)}
    facts["span"] = int(counts.get("highest", "0"), 16) - int(counts.get("lowest", "0"), 16)
    facts["argument"] = record.get("argument")
    if record.get("has_thread"):
        facts |= {"thread": coordinates(record["thread"]), "block": coordinates(record["block"])}
    if access:
        facts |= {"space": access["space"], "access": access["direction"], "size": access.get("size")}
    elif record["kind"] == "out-of-bounds":  # a record whose fields are all zero is left out
        facts |= {"space": "global", "access": "read"}
    if allocation:
        facts |= {"bytes": allocation["size"], "name": allocation.get("name")}
    if access and allocation:
        facts["offset"] = int(access["address"], 16) - int(allocation["start"], 16)
    return facts


def take_matches(case: Case, fault: Fault, findings: list[Finding]) -> list[Finding]:
    """Removes from `findings` those that the marker describes."""
    there = [finding for finding in findings if fault.anywhere or finding.place == (case.file, fault.line)]
    matches = [finding for finding in there if not finding.differences(fault)]
    findings[:] = [finding for finding in findings if finding not in matches]
    return matches


def explain_miss(case: Case, fault: Fault, findings: list[Finding]) -> str:
    """Blames the closest finding on the same line, if there is one, and removes it."""
    there = [finding for finding in findings if finding.place == (case.file, fault.line)]
    if not there:
        return "not reported"
    closest = min(there, key=lambda finding: len(finding.differences(fault)))
    findings.remove(closest)
    return ", ".join(closest.differences(fault))


def check_case(case: Case, findings: list[Finding]) -> Iterator[str]:
    """Says what is wrong with a bad run of the case, and leaves in `findings` those that it did not expect."""
    taken = [take_matches(case, fault, findings) for fault in case.faults]
    for fault, matches in zip(case.faults, taken):
        if not matches:
            yield f"{fault}: {explain_miss(case, fault, findings)}"
        elif fault.reports not in ("+", str(len(matches))):
            yield f"{fault}: {len(matches)} reports, not {fault.reports}"
    found = [finding for matches in taken for finding in matches]
    for stack, line in case.frames:
        if found and not any((case.file, line) in finding.stacks[stack] for finding in found):
            shown = " ".join(f"{file}:{number}" for file, number in found[-1].stacks[stack] if number)
            yield f"line {line} is in no {stack} stack; the last is [{shown[:160]}]"

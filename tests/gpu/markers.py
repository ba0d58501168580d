"""Reads cases, and what they expect, from the markers in their source files. README.md has the notation."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path

CASE = re.compile(r"^(?:// |! )?CASE\((?P<name>\w+)(?P<tags>.*)\)$")
PYTHON_CASE = re.compile(r"^def case_(?P<name>\w+)\(.*:(?:  # (?P<tags>.*))?$")
MARKER = re.compile(r"(?://|#|!) (FAULT|SAYS|CALLER|LAUNCHED|ALLOCATED|FREED)\b ?(.*)")
INSIDE_A_CASE = re.compile(r"\s|$|\{|#(if|else|endif|pragma)")
POSITIONAL = ("kind", "space", "access", "size")
NAMED = ("count", "total", "span", "thread", "block", "offset", "bytes", "name", "argument", "reports", "line")
TAGS = {"alone", "fatal", "every_build", "native_bad", "slow", "traced", "differential"}


@dataclass
class Fault:
    line: int
    facts: dict[str, str]
    reports: str  # how many findings: a number, or "+" for at least one
    anywhere: bool

    def __str__(self) -> str:
        return f"line {self.line} ({' '.join(self.facts[key] for key in POSITIONAL if key in self.facts)})"


@dataclass
class Case:
    file: str
    first_line: int
    last_line: int = 0
    name: str = ""
    tags: set[str] = field(default_factory=set)
    options: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    frames: list[tuple[str, int]] = field(default_factory=list)  # a marker such as CALLER, and its line
    says: list[str] = field(default_factory=list)
    prints_values: bool = False  # its own text has some to compare with a native run

    @property
    def has_bad_variant(self) -> bool:
        return bool(self.faults) or "differential" in self.tags

    def owns(self, file: str, line: int) -> bool:
        return file == self.file and self.first_line <= line <= self.last_line

    def set_tags(self, text: str) -> None:
        for tag in filter(None, (word.strip(' "') for word in text.split(","))):
            if tag.startswith("--"):
                self.options += tag.split()
                self.tags.add("alone")
            elif tag in TAGS:
                self.tags.add(tag)
            else:
                raise ValueError(f"unknown tag {tag}")

    def add_marker(self, marker: str, text: str, line: int) -> None:
        if marker == "FAULT":
            self.faults += parse_faults(text, line)
        elif marker == "SAYS":
            self.says.append(text)
        else:
            self.frames.append((marker, line))


def parse_faults(text: str, line: int) -> list[Fault]:
    words = text.split()
    fields = dict(zip(POSITIONAL, (word for word in words if "=" not in word)))
    named = dict(word.split("=") for word in words if "=" in word)
    if unknown := named.keys() - set(NAMED):
        raise ValueError(f"unknown field {unknown.pop()}")
    reports, anywhere = named.pop("reports", "1"), named.pop("line", "") == "-"
    if "space" in fields and reports != "+":
        fields["count"] = "1"
    choices = {key: value.split(",") for key, value in (fields | named).items() if value != "-"}
    return [Fault(line, dict(zip(choices, each)), reports, anywhere) for each in itertools.product(*choices.values())]


def marked_line(lines: list[str], number: int) -> int:
    """A marker that has a line to itself speaks of the next line of code."""
    while number < len(lines) and MARKER.match(lines[number - 1].strip()):
        number += 1
    return number


def read_cases(path: Path) -> list[Case]:
    """A case owns its body and whatever lies between that and the case before it."""
    lines = path.read_text().splitlines()
    cases = [Case(path.name, 1)]
    for number, text in enumerate(lines, 1):
        if cases[-1].name and not INSIDE_A_CASE.match(text):
            cases.append(Case(path.name, number))
        case = cases[-1]
        case.last_line = number
        case.prints_values |= path.suffix == ".py" or "AS_NATIVE" in text
        try:
            if header := CASE.match(text) or PYTHON_CASE.match(text):
                case.name = header["name"]
                case.set_tags(header["tags"] or "")
            elif marker := MARKER.search(text):
                case.add_marker(marker[1], marker[2], marked_line(lines, number))
        except ValueError as error:
            raise SystemExit(f"{path}:{number}: {error}") from None
    if not cases[-1].name and cases.pop().faults:
        raise SystemExit(f"{path}: a FAULT marker comes after the last case")
    return cases

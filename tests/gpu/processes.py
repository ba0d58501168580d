"""Runs a case program, and reads its progress from its output."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import tempfile
from dataclasses import dataclass, field

SKIPPED = 77


def gpu_problem() -> str | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver"
    major, minor = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
        return "no GPU"
    return None if (major.value, minor.value) == (9, 0) else "the cases need compute capability 9.0"


@dataclass
class Progress:
    """What one case printed."""

    ended: bool = False
    failures: list[str] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    guilty_kernels: set[str] = field(default_factory=set)
    skipped: str = ""


@dataclass
class Outcome:
    status: int | None  # None after a timeout
    output: str

    def progress(self) -> dict[str, Progress]:
        cases: dict[str, Progress] = {}
        case = Progress()
        for word, text in re.findall(r"^(begin|end|FAILED|value|guilty|skipped) (.*)", self.output, re.MULTILINE):
            if word == "begin":
                case = cases[text] = Progress()
            elif word == "end":
                case.ended = True
            elif word == "FAILED":
                case.failures.append(re.sub(r"^\S*/", "", text))
            elif word == "value":
                case.values.append(text)
            elif word == "guilty":
                case.guilty_kernels.add(text)
            else:
                case.skipped = text
        return cases

    def ending(self) -> str:
        """The status, and the last things that were said, less stacks, summaries and the cases' own protocol."""
        noise = re.compile(
            r"(begin|end|value|guilty|FAILED) |=+( {2}|$| GMEMCHECK| \w+ SUMMARY| UNCHECKED| NOTE: Target)|\s|$"
        )
        lines = [line.lstrip("= ")[:120] for line in self.output.splitlines() if not noise.match(line)]
        return f"{'timed out' if self.status is None else f'status {self.status}'}: {' | '.join(lines[-2:])}"


def run(command: list[str], environment: dict[str, str], timeout: float) -> Outcome:
    """The command gets a session of its own, and nothing in that session outlives this call."""
    with tempfile.TemporaryFile("a+", errors="replace") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        return Outcome(status, output.read())

"""What the command's tests share. CTest says where the build is."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import select
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SOURCES = Path(__file__).resolve().parent
BUILD = Path(os.environ["GMEMCHECK_BUILD"])
FIXTURES = BUILD / "tests" / "cli"
GMEMCHECK = BUILD / "bin" / "gmemcheck"
LIBRARY = BUILD / "lib" / "gmemcheck" / "libgmemcheck.so"
CUBIN = FIXTURES / "kernels.cubin"
STORE = r"/\*([0-9a-f]+)\*/\s+STG"
NO_CUDA = "--require-cuda-init=no"
NOT_CHECKED = 125
DEADLINE = 120  # seconds after which a test counts as hung


@functools.cache
def store_offset(cubin: Path = CUBIN) -> str:
    """Where the store is in the kernel `fill`, by nvdisasm."""
    listing = subprocess.run([os.environ["NVDISASM"], "-c", cubin], capture_output=True, text=True, check=True).stdout
    return f"0x{re.findall(STORE, listing.split('.text.fill:')[1])[0]}"


def scenario(*steps: str) -> list[str]:
    """The command line of a process that takes these steps of scenarios.c."""
    return [str(FIXTURES / "scenarios"), str(CUBIN), store_offset(), *steps]


def place(file: str, mark: str) -> str:
    """FILE:LINE of the line that ends in a comment with this mark."""
    lines = (SOURCES / file).read_text().splitlines()
    return f"{file}:{next(n for n, line in enumerate(lines, 1) if line.endswith(f'// {mark}'))}"


class CommandTest(unittest.TestCase):
    """Runs each test in an empty folder."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *words: object, tool: Path = GMEMCHECK, **options: Any) -> subprocess.Popen[str]:
        """Starts the command in a session of its own, which is killed after the test."""
        options["env"] = {**os.environ, **options.get("env", {})}
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        options.setdefault("start_new_session", True)
        command = [str(word) for word in (tool, *words)]
        process = subprocess.Popen(command, cwd=self.folder, text=True, **options)
        self.addCleanup(self.stop, process)
        return process

    @staticmethod
    def stop(process: subprocess.Popen[str]) -> None:
        with process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process: subprocess.Popen[str], status: int, text: str | None = None) -> str:
        """Checks the exit status, and returns standard output followed by standard error."""
        output = "".join(filter(None, process.communicate(text, timeout=DEADLINE)))
        self.assertEqual(process.returncode, status, output)
        return output

    def check(self, status: int, *words: object, **options: Any) -> str:
        return self.finish(self.start(*words, **options), status)

    def read_until(self, process: subprocess.Popen[str], wanted: str) -> str:
        """Reads standard output up to the end of a line with this text, and no further."""
        assert process.stdout
        seen = b""
        while not (seen.endswith(b"\n") and wanted.encode() in seen):
            ready = select.select([process.stdout], [], [], DEADLINE)[0]
            byte = os.read(process.stdout.fileno(), 1) if ready else b""
            self.assertTrue(byte, f"{wanted!r} is not in {seen!r}")
            seen += byte
        return seen.decode()

    def fifo(self, name: str) -> str:
        """A meeting point for the steps `await` and `release`."""
        os.mkfifo(self.folder / name)
        return name

    def release(self, name: str) -> None:
        (self.folder / name).open("w").close()

    def script(self, name: str, text: str, mode: int = 0o755) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(mode)
        return path

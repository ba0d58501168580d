"""Judges every function of emit.h by nvdisasm."""

import re
import tempfile
from pathlib import Path

import driver
from disassembly import INSTRUCTION

HEADER = Path(__file__).parents[2] / "src" / "sass" / "emit.h"
PARTS_OF_OTHERS = {"emit_aim_address"}


def text_of(match):
    """From Blackwell on, nvdisasm prints IADD3's unused carries."""
    guard = f"@{match[2]} " if match[2] else ""
    return f"{guard}{match[3]} {match[4].replace('PT, PT, ', '') if match[3] == 'IADD3' else match[4]}"


def main():
    options = driver.parse_arguments(__doc__)
    with tempfile.NamedTemporaryFile() as code:
        cases = driver.run(options.tools / "encode", str(options.sm), code.name).splitlines()
        listing = driver.run(options.nvdisasm, "-b", f"SM{options.sm}", code.name)
    found = {int(match[1], 16): text_of(match) for match in INSTRUCTION.finditer(listing) if match[3] != "NOP"}
    problems, start = [], 0
    untested = set(re.findall(r"\bemit_\w+(?=\()", HEADER.read_text())) - PARTS_OF_OTHERS
    for end, call, expected in (case.split("\t") for case in cases):
        text = "; ".join(found[offset] for offset in range(start, int(end), 16) if offset in found)
        if text != expected:
            problems.append(f"{call} gives '{text}', not '{expected}'")
        untested.discard(call.partition("(")[0])
        start = int(end)
    driver.report(problems + [f"{name} is not tested" for name in sorted(untested)])


if __name__ == "__main__":
    main()

"""Runs the judges on ptxas's code and on what each mode of the rewriter makes of it, which must also disassemble."""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import driver


def judge(options, path):
    with tempfile.TemporaryDirectory() as folder:
        command = [options.tools.parent / "instrument" / "judge", path, f"{folder}/"]
        judged = subprocess.run(command, capture_output=True, text=True, check=False)
        if judged.returncode:
            return [f"exit status {judged.returncode}", *(judged.stdout + judged.stderr).splitlines()], Counter()
        problems = []
        # nvdisasm is by far the slowest part, so it sees every mode of one fixture only.
        for rewritten in Path(folder).glob("*" if path.stem.endswith("_optimized") else "normal*"):
            command = [options.nvdisasm, "-c", "--no-dataflow", rewritten]
            listed = subprocess.run(command, capture_output=True, text=True, check=False)
            if listed.returncode or "INVALID" in listed.stdout or "???" in listed.stdout:
                problems.append(f"{rewritten.stem} does not disassemble: {listed.stderr}")
    totals = (total.split(" ", 1) for total in judged.stdout.strip().split(", "))
    return problems, Counter({name: int(count) for count, name in totals})


if __name__ == "__main__":
    driver.main(judge, __doc__)

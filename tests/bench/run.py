#!/usr/bin/env python3
"""Times the benchmarks natively, under gmemcheck and, if asked, under compute-sanitizer, one process at a time.

Fails when a checker reports anything or a result differs from the native one. Exits 77 without a GPU.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

SKIPPED = 77
NATIVE, GMEMCHECK, SANITIZER = "native", "gmemcheck", "sanitizer"


@dataclass(frozen=True)
class Group:
    program: str
    unit: str = "us"
    whole_process_runs: int = 0  # when not 0, the figure is the least wall time of that many processes
    sanitize: bool = True
    mean: bool = False


GROUPS = {
    "kernels": Group("kernels", mean=True),
    "cublas": Group("cublas", mean=True),
    "host": Group("kernels", unit="us, or MiB"),
    "crowd": Group("kernels", sanitize=False),
    "startup": Group("kernels", unit="ms", whole_process_runs=3),
    "torch": Group("training.py", mean=True),
    "torch_startup": Group("training.py", unit="ms", whole_process_runs=3),
}


@dataclass
class Row:
    """One benchmark's figure and checksum under each tool."""

    figures: dict[str, float] = field(default_factory=dict)
    checksums: dict[str, str] = field(default_factory=dict)

    def ratio(self, tool: str) -> float:
        return self.figures[tool] / self.figures[NATIVE]


class Skipped(Exception):
    pass


def program_command(args: argparse.Namespace, group: Group) -> list[str]:
    if group.program.endswith(".py"):
        return [sys.executable, str(Path(__file__).with_name(group.program))]
    program = args.binaries.resolve() / group.program
    if not program.exists():
        raise Skipped(f"{program} is not built")
    return [str(program)]


def run_once(command: list[str], timeout: float) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.perf_counter()
    done = subprocess.run(
        ["timeout", "-k1", str(timeout), *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    return done, (time.perf_counter() - start) * 1e3


def measure(args: argparse.Namespace, name: str, tool: str, rows: dict[str, Row]) -> bool:
    """Adds one tool's figures to `rows`, and says whether its run was clean."""
    group = GROUPS[name]
    prefix = {NATIVE: [], GMEMCHECK: [args.gmemcheck], SANITIZER: [args.sanitizer, "--error-exitcode", "1"]}[tool]
    repetitions = 1 if tool == SANITIZER else args.repetitions
    command = [*prefix, *program_command(args, group), str(repetitions), name, args.only]
    runs = [run_once(command, args.timeout) for _ in range(max(1, min(group.whole_process_runs, repetitions)))]
    done, milliseconds = min(runs, key=lambda run: (run[0].returncode == 0, run[1]))
    if done.returncode == SKIPPED:
        raise Skipped("no GPU, or no PyTorch" if "torch" in name else "no GPU")
    lines = done.stdout.splitlines()
    results = [line.split()[1:] for line in lines if line.startswith("result ")]
    for benchmark, figure, checksum in [(name, milliseconds, "")] if group.whole_process_runs else results:
        row = rows.setdefault(benchmark, Row())
        row.figures[tool], row.checksums[tool] = float(figure), checksum
    if done.returncode:
        excerpt = " | ".join(line.strip("= ") for line in lines if not line.startswith("result "))
        print(f"FAILED {name} under {tool}, status {done.returncode}, after {len(results)} results: {excerpt[:700]}")
    return done.returncode == 0


def print_row(benchmark: str, row: Row, group: Group) -> bool:
    """Says whether every tool that ran the benchmark gave the same result."""
    line = f"  {benchmark:26}{row.figures.get(NATIVE, float('nan')):10.1f}"
    for tool in (GMEMCHECK, SANITIZER):
        if {NATIVE, tool} <= row.figures.keys():
            line += f"{row.figures[tool]:11.1f}{row.ratio(tool):8.2f}x"
            line += "" if group.mean else f"{row.figures[tool] - row.figures[NATIVE]:+9.1f}"
        elif tool == GMEMCHECK:
            line += f"{'-':>11}{'':{9 if group.mean else 18}}"
    equal = len(set(row.checksums.values())) == 1
    print(line.rstrip() + ("" if equal else "  RESULT DIFFERS"))
    return equal


def print_means(rows: dict[str, Row]) -> None:
    for tool in (GMEMCHECK, SANITIZER):
        ratios = {name: row.ratio(tool) for name, row in rows.items() if {NATIVE, tool} <= row.figures.keys()}
        if ratios:
            worst = max(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            print(f"  {tool}: geometric mean of {len(ratios)} {mean:.3f}x, worst {ratios[worst]:.2f}x ({worst})")


def run_group(args: argparse.Namespace, name: str, rows: dict[str, Row]) -> bool:
    group = GROUPS[name]
    tools = [NATIVE] + [GMEMCHECK] * bool(args.gmemcheck) + [SANITIZER] * bool(args.sanitizer and group.sanitize)
    start = time.perf_counter()
    clean = [measure(args, name, tool, rows) for tool in tools]
    print(f"{name} ({group.unit}): {', '.join(tools)}; took {time.perf_counter() - start:.1f} s")
    equal = [print_row(benchmark, row, group) for benchmark, row in rows.items()]
    if group.mean:
        print_means(rows)
    return all(clean + equal)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gmemcheck", help="the command to measure; without it, only the others run")
    parser.add_argument("--binaries", type=Path, required=True, help="tests/bench/bin in the build folder")
    parser.add_argument("--sanitizer", nargs="?", const="compute-sanitizer", help="also time compute-sanitizer")
    parser.add_argument("--groups", default="kernels,cublas,host,crowd,startup", help=f"among {','.join(GROUPS)}")
    parser.add_argument("--only", default="", help="a regular expression over benchmark names")
    parser.add_argument("--repetitions", type=int, default=9, help="compute-sanitizer always gets 1")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each process")
    parser.add_argument("--json", type=Path, help="write every figure here")
    args = parser.parse_args()
    args.groups = args.groups.split(",")
    if unknown := set(args.groups) - GROUPS.keys():
        parser.error(f"unknown group {unknown.pop()}")
    return args


def main() -> int:
    args = parse_arguments()
    tables: dict[str, dict[str, Row]] = {}
    verdicts = []
    for name in args.groups:
        try:
            verdicts.append(run_group(args, name, tables.setdefault(name, {})))
        except Skipped as reason:
            print(f"{name}: skipped: {reason}")
        sys.stdout.flush()
    if args.json:
        args.json.write_text(json.dumps(tables, default=asdict, indent=1))
    return SKIPPED if not verdicts else 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

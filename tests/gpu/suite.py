#!/usr/bin/env python3
"""Runs the GPU cases under gmemcheck, in parallel, and prints what failed. Exits 77 without a GPU."""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import math
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import processes
from jobs import MODES, NATIVE, Job, Program, Settings
from markers import Case, read_cases

HERE = Path(__file__).resolve().parent
USUAL = [NATIVE, "normal"]
BUILDS = {
    "optimized": [*MODES],
    "generated": [*MODES],
    "debug": [*USUAL, "spill"],
    "rdc": [*USUAL, "spill"],
    "libraries": [*USUAL, "spill"],
    "ptx": USUAL,
    "nested": USUAL,
    "nested_debug": USUAL,
    "shared_runtime": USUAL,
}


def cuda_programs(binaries: Path, wanted: str) -> Iterator[Program]:
    """The preprocessor decides which cases a build has, so each is asked."""
    cases = [case for path in sorted(binaries.glob("cases/*.cu")) for case in read_cases(path)]
    for name in filter(re.compile(wanted).search, BUILDS):
        if not cases or not (binaries / name).exists():
            raise SystemExit(f"{binaries} is incomplete: build the target gpu_programs")
        built = subprocess.run([binaries / name, "list"], stdout=subprocess.PIPE, text=True, check=True).stdout.split()
        yield Program(name, [str(binaries / name)], BUILDS[name], [case for case in cases if case.name in built], 10)


def missing_packages(script: Path) -> list[str]:
    imported = re.findall(r"^(?:import|from) (\w+)", script.read_text(), re.MULTILINE)
    foreign = {name for name in imported if not script.with_name(f"{name}.py").exists()}
    return sorted(name for name in foreign if importlib.util.find_spec(name) is None)


def framework_programs(binaries: Path, wanted: str) -> Iterator[Program]:
    for path in sorted(HERE.glob("frameworks/test_*")):
        name = path.stem.removeprefix("test_")
        if not re.search(wanted, name):
            continue
        if path.suffix == ".py":
            command, missing = [sys.executable, str(path)], missing_packages(path)
        else:
            program = binaries / "offload" / name
            command, missing = [str(program)], [] if program.exists() else ["gfortran with nvptx offloading"]
        if missing:
            print(f"SKIP {name}: it needs {', '.join(missing)}")
        else:
            yield Program(name, command, USUAL, read_cases(path), 120)


def needs_own_process(case: Case, variant: str) -> bool:
    return bool(case.tags & {"alone", "slow"}) or ("fatal" in case.tags and variant == "bad")


def applies(case: Case, program: Program, mode: str, variant: str, args: argparse.Namespace) -> bool:
    if not re.search(args.only, f"{case.file}/{case.name}") or ("slow" in case.tags) != args.slow:
        return False
    if variant == "bad" and not ("native_bad" in case.tags if mode == NATIVE else case.has_bad_variant):
        return False
    if variant == "bad" and mode == "unoptimized" and "traced" in case.tags:
        return False
    if not needs_own_process(case, variant):
        return True
    if mode == NATIVE and args.gmemcheck and not case.prints_values:
        return False
    # A process costs far more than a case, so these run in one mode, and in one build unless they ask for more.
    first_build = program.name == "optimized" or program.name not in BUILDS
    return not args.quick and mode in USUAL and (first_build or "every_build" in case.tags)


def plan(program: Program, args: argparse.Namespace) -> Iterator[Job]:
    modes = [mode for mode in args.modes or program.modes if args.gmemcheck or mode == NATIVE]
    for mode, variant in itertools.product(modes, ("good", "bad")):
        batches = defaultdict(list)
        for case in program.cases:
            if applies(case, program, mode, variant, args):
                batches[case.name if needs_own_process(case, variant) else case.file * args.split].append(case)
        yield from (Job(program, mode, variant, cases) for cases in batches.values())


def same_value(checked: str, native: str) -> bool:
    """Numbers after a tilde may differ a little, as when atomics add in another order."""
    (label, tilde, numbers), (native_label, _, native_numbers) = checked.partition(" ~ "), native.partition(" ~ ")
    if checked == native or not tilde or label != native_label:
        return checked == native
    pairs = zip(map(float, numbers.split()), map(float, native_numbers.split()))
    return all(math.isclose(a, b, rel_tol=2e-3) for a, b in pairs)


def compare_with_native(jobs: list[Job]) -> None:
    ended = [(job, name, each.values) for job in jobs for name, each in job.progress.items() if each.ended]
    native = {(job.program.name, job.variant, name): values for job, name, values in ended if job.mode == NATIVE}
    for job, name, values in ended:
        reference = native.get((job.program.name, job.variant, name), values)
        for value, expected in itertools.zip_longest(values, reference, fillvalue="nothing"):
            if not same_value(value, expected):
                job.problems.append((name, f"{value}, but natively {expected.rpartition(' = ')[2]}"))


def compare_modes(jobs: list[Job]) -> None:
    """The unoptimized checks are the plainest, so they are the reference."""
    differential = sorted((job for job in jobs if job.differential), key=lambda job: job.mode != "unoptimized")
    for job in differential[1:]:
        reference = differential[0]
        for finding in sorted(job.differential ^ reference.differential):
            side = job.mode if finding in job.differential else reference.mode
            job.problems.append((job.cases[0].name, f"only in mode {side}: {finding}"))


def describe_runs(labels: list[str]) -> str:
    builds, modes, variants = (",".join(dict.fromkeys(part)) for part in zip(*(label.split("/") for label in labels)))
    return f"{builds} {modes} {variants}"


def print_failures(jobs: list[Job], limit: int) -> int:
    """A problem that several runs share is printed once. Returns the number of cases that failed."""
    runs: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        for case, problem in job.problems:
            runs[case][problem].append(job.label)
    for case, problems in runs.items():
        for problem, labels in list(problems.items())[:limit]:
            print(f"FAIL {case} [{describe_runs(labels)}]: {problem}")
        if len(problems) > limit:
            print(f"FAIL {case}: and {len(problems) - limit} more")
    return len(runs)


def print_skips(jobs: list[Job]) -> None:
    skips = {f"{job.program.name}: {job.skipped}" for job in jobs if job.skipped}
    skips |= {f"{name}: {each.skipped}" for job in jobs for name, each in job.progress.items() if each.skipped}
    for skip in sorted(skips):
        print("SKIP", skip)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gmemcheck", help="the command to test; without it, the cases only run natively")
    parser.add_argument("--binaries", type=Path, required=True, help="tests/gpu/bin in the build folder")
    parser.add_argument("--build", type=Path, help="first build the programs in this CMake build folder")
    parser.add_argument("--frameworks", action="store_true", help="run frameworks/ instead of cases/")
    parser.add_argument("--programs", default="", help=f"a regular expression over {', '.join(BUILDS)}, or frameworks")
    parser.add_argument("--only", default="", help="a regular expression over FILE/CASE")
    parser.add_argument("--modes", nargs="+", choices=MODES, help="instead of each program's usual ones")
    parser.add_argument("--audit", action="store_true", help="pass --audit to gmemcheck")
    parser.add_argument("--quick", action="store_true", help="leave out cases that need a process of their own")
    parser.add_argument("--slow", action="store_true", help="run the slow cases instead, one at a time")
    parser.add_argument("--split", action="store_true", help="give each source file its own process")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes at a time")
    parser.add_argument("--timeout", type=int, help="seconds for each case")
    parser.add_argument("--budget", type=float, default=3600, help="seconds after which whatever is left fails")
    parser.add_argument("--problems", type=int, default=3, help="how many to print for each case")
    parser.add_argument("--logs", type=Path, help="keep each process's command and output in this folder")
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    if problem := processes.gpu_problem():
        print("SKIP:", problem)
        return processes.SKIPPED
    if args.build:
        subprocess.run(["cmake", "--build", args.build, "-j", str(args.jobs), "--target", "gpu_programs"], check=True)
    start = time.monotonic()
    programs = list((framework_programs if args.frameworks else cuda_programs)(args.binaries.resolve(), args.programs))
    for program in programs:
        program.timeout = args.timeout or program.timeout
    jobs = [job for program in programs for job in plan(program, args)]
    if not jobs:
        print("no case to run")
        return 1 if programs else processes.SKIPPED
    if args.logs:
        args.logs.mkdir(parents=True, exist_ok=True)

    case_files = {case.file for program in programs for case in program.cases}
    settings = Settings([args.gmemcheck] + ["--audit"] * args.audit, case_files, start + args.budget, args.logs)
    with ThreadPoolExecutor(1 if args.slow else args.jobs) as pool:
        list(pool.map(lambda job: job.run(settings), sorted(jobs, key=lambda job: -len(job.cases))))
    compare_with_native(jobs)
    compare_modes(jobs)

    print_skips(jobs)
    failed = print_failures(jobs, args.problems)
    names = {name for job in jobs for name, each in job.progress.items() if not each.skipped}
    slowest = max(jobs, key=lambda job: job.seconds)
    print(
        f"{len(names)} cases, {failed} failed; {len(jobs)} jobs in {time.monotonic() - start:.0f} s, "
        f"the slowest {slowest.seconds:.0f} s ({slowest.label} from {slowest.cases[0].name})"
    )
    return 1 if failed else 0 if names else processes.SKIPPED


if __name__ == "__main__":
    sys.exit(main())

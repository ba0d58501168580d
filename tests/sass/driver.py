"""Runs a judge over cubins: the fixtures for one architecture, and a seeded sample of the toolkit's libraries."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

LIBRARIES = ("cublas", "cublasLt", "cusparse", "cusolver", "curand", "cudnn_*", "nccl")
MAX_PRINTED = 20


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(f"{command}: {result.stderr}")
    return result.stdout


def parse_arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sm", type=int, required=True)
    parser.add_argument("--nvdisasm", default="nvdisasm")
    parser.add_argument("--tools", type=Path, required=True, help="the folder with the built tools and fixtures")
    parser.add_argument("--libraries", type=Path, help="the toolkit's library folder")
    parser.add_argument("--kib", type=int, default=os.environ.get("GMEMCHECK_SAMPLE_KIB", "200"), help="of cubins")
    parser.add_argument("--seed", default=os.environ.get("GMEMCHECK_SAMPLE_SEED", "1"))
    return parser.parse_args()


def take_sample(options, folder):
    """Also ends the test as skipped if the architecture is not supported."""
    paths = {
        path.resolve() for name in LIBRARIES if options.libraries for path in options.libraries.glob(f"lib{name}.so*")
    }
    arguments = map(str, (options.sm, options.seed, options.kib << 10, folder, *sorted(paths)))
    if status := subprocess.run([options.tools / "sample", *arguments], check=False).returncode:
        sys.exit(status)
    return sorted(Path(folder).iterdir())


def report(problems):
    for problem in problems[:MAX_PRINTED]:
        print(problem)
    print(f"{len(problems)} problems")
    sys.exit(bool(problems))


def main(judge, description):
    """`judge(options, path)` returns the problems of one cubin, and a Counter of what it looked at."""
    options = parse_arguments(description)
    problems, totals = [], Counter()
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        cubins = take_sample(options, folder) + sorted(options.tools.glob(f"forms_{options.sm}_*.cubin"))
        for path, (found, counts) in zip(cubins, pool.map(partial(judge, options), cubins)):
            problems += [f"{path.name}: {problem}" for problem in found]
            totals += counts
    print(f"sm_{options.sm}: {len(cubins)} cubins, " + ", ".join(f"{count} {name}" for name, count in totals.items()))
    report(problems if totals else ["nothing was judged"])

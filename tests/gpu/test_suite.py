"""The suite must not pass what it should fail. This feeds it made-up runs, and needs no GPU."""

import copy
import json
import math
import sys
import tempfile
import unittest
from pathlib import Path

import suite
from jobs import Job, Program, Settings
from markers import read_cases

SOURCE = """\
void kernel() { // FAULT out-of-bounds global write 4 offset=40 thread=3
}
CASE(first)
{
    launch(); // LAUNCHED
}
CASE(second)
{
}
"""

FINDING = {
    "kind": "out-of-bounds",
    "status": "error",
    "kernel": "kernel",
    "has_thread": True,
    "thread": [3, 0, 0],
    "block": [0, 0, 0],
    "access": {"space": "global", "direction": "write", "address": "0x1028", "size": 4},
    "allocation": {"kind": "device", "start": "0x1000", "size": 40},
    "counts": {"total": 1, "first_launch_accesses": 1},
    "device_stack": [{"file": "/cuda/header.h", "line": 9}, {"file": "/tests/sample.cu", "line": 1}],
    "host_stack": [{"file": "/tests/sample.cu", "line": 5}],
}

# Stands for gmemcheck and the program both. A case that is named in `dies` ends the process.
CHECKER = """
import sys
report, status, dies, *arguments = sys.argv[1:]
open(arguments[arguments.index("--json") + 1], "w").write(report)
for name in arguments[arguments.index("program") + 3 :]:
    print("begin", name)
    if name == dies:
        sys.exit(3)
    print("end", name)
sys.exit(int(status))
"""


class Judging(unittest.TestCase):
    def run_job(self, findings, variant="bad", status=1, dies="", unchecked=()):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "sample.cu")
            source.write_text(SOURCE)
            cases = read_cases(source)
        report = json.dumps({"findings": findings, "unchecked": unchecked, "notes": []})
        job = Job(Program("sample", ["program"], [], cases, 30), "normal", variant, cases)
        job.run(Settings([sys.executable, "-c", CHECKER, report, str(status), dies], {"sample.cu"}, math.inf, None))
        return job

    def assert_problem(self, job, text):
        self.assertIn(text, "\n".join(problem for _, problem in job.problems))

    def test_exact_reports_pass(self):
        self.assertEqual(self.run_job([FINDING]).problems, [])
        self.assertEqual(self.run_job([], "good", 0).problems, [])

    def test_missing_doubled_and_extra_reports_fail(self):
        self.assert_problem(self.run_job([], status=0), "not reported")
        self.assert_problem(self.run_job([FINDING, FINDING]), "2 reports, not 1")
        self.assert_problem(self.run_job([FINDING, FINDING | {"kind": "misaligned"}]), "unexpected misaligned")
        self.assert_problem(self.run_job([FINDING], "good"), "unexpected out-of-bounds")

    def test_wrong_details_fail(self):
        for part, key, value, problem in [
            ("access", "address", "0x102c", "offset is 44, not 40"),
            ("counts", "first_launch_accesses", 2, "count is 2, not 1"),
            ("host_stack", 0, {}, "line 5 is in no LAUNCHED stack"),
            ("device_stack", 1, {"file": "sample.cu", "line": 2}, "not reported"),
        ]:
            finding = copy.deepcopy(FINDING)
            finding[part][key] = value
            self.assert_problem(self.run_job([finding]), problem)

    def test_wrong_status_and_unchecked_kernels_fail(self):
        self.assert_problem(self.run_job([FINDING], status=0), "status should be 1")
        self.assert_problem(self.run_job([FINDING], unchecked=[{"reason": "odd"}]), "unchecked: odd")

    def test_cases_after_a_crash_still_run(self):
        job = self.run_job([], "good", 0, dies="first")
        self.assertEqual([name for name, _ in job.problems], ["first"])
        self.assertTrue(job.progress["second"].ended)

    def test_only_marked_values_may_differ(self):
        self.assertTrue(suite.same_value("loss ~ 1.0001 2", "loss ~ 1 2"))
        self.assertFalse(suite.same_value("loss ~ 1 2.1", "loss ~ 1 2"))
        self.assertFalse(suite.same_value("registers = 10001", "registers = 10000"))

    def test_every_source_has_cases_with_unique_names(self):
        paths = [*suite.HERE.glob("cases/*.cu"), *suite.HERE.glob("frameworks/test_*")]
        cases = {path.name: read_cases(path) for path in paths}
        self.assertEqual([file for file in cases if not cases[file]], [])
        names = [case.name for each in cases.values() for case in each]
        self.assertCountEqual(names, set(names))


if __name__ == "__main__":
    unittest.main()

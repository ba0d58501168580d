"""The command lines and parsers of scripts that were written for compute-sanitizer and cuda-memcheck."""

import os
import re
import shlex
import shutil
import sys
import unittest

from support import GMEMCHECK, CommandTest, scenario

CLEAN = ["start", "notice=Tensors are not seen"]
FAULTY = ["start", "record", "total=9", "kind=2", "record", "finding=0"]
FAULTY_ERRORS = 3

# Options as such scripts combine them, and the status that each expects for errors.
COMMAND_LINES = {
    "--error-exitcode 1": 1,
    "--tool memcheck --leak-check full --error-exitcode=99 --padding 512 --report-api-errors no": 99,
    "--tool=memcheck --kernel-name-exclude kns=nvcomp,kns=zstd,kns=_no_sanitize,kns=_no_memcheck "
    "--force-blocking-launches --error-exitcode=1 --track-stream-ordered-races all": 1,
    "--tool memcheck --suppressions other-tools.xml --check-device-heap yes --leak-check full --padding 512 "
    "--check-warpgroup-mma yes --check-bulk-copy no --check-exit-code no --error-exitcode 1 --nvtx true "
    "--racecheck-detect-level info": 1,
    "--target-processes=all --launch-timeout=0 --tool=memcheck --error-exitcode=123 --report-api-errors=no": 123,
    "--launch-timeout 600 --error-exitcode -2 --padding 2048": 254,
}
OTHER_TOOLS_RULES = """<?xml version="1.0" encoding="utf-8"?>
<ComputeSanitizerOutput><record><kind>Initcheck</kind><what><size>4</size></what></record></ComputeSanitizerOutput>
"""


class Scripts(CommandTest):
    def link(self, name):
        (self.folder / name).symlink_to(GMEMCHECK)
        return self.folder / name

    def test_command_lines(self):
        self.script("other-tools.xml", OTHER_TOOLS_RULES)
        tool = self.link("compute-sanitizer")
        for options, status in COMMAND_LINES.items():
            with self.subTest(options):
                output = self.check(0, *options.split(), *scenario(*CLEAN), tool=tool)
                self.assertTrue(output.startswith("========= COMPUTE-SANITIZER\n"))
                self.assertTrue(output.endswith("========= ERROR SUMMARY: 0 errors\n"))
                self.check(status, *options.split(), *scenario(*FAULTY), tool=tool)

    def test_pytorch_counts_as_many_reports_as_the_summary(self):
        lines = self.check(1, "--error-exitcode", "1", *scenario(*FAULTY), tool=self.link("cuda-memcheck")).splitlines()
        self.assertEqual(lines[0], "========= CUDA-MEMCHECK")
        self.assertEqual(lines.count("========="), FAULTY_ERRORS)
        self.assertEqual(lines[-1], f"========= ERROR SUMMARY: {FAULTY_ERRORS} errors")

    def test_only_the_logs_of_clean_workers_say_so(self):
        for steps, status in (CLEAN, 0), (FAULTY, 1), (["start", "unload", "unchecked=opaque"], 125):
            process = self.start("--log-file=%p.log", *scenario(*steps))
            self.finish(process, status)
            log = (self.folder / f"{process.pid}.log").read_text()
            self.assertEqual("ERROR SUMMARY: 0 errors" in log, status == 0)

    def ctest_defects(self, *steps):
        command = " ".join(f'"{word}"' for word in scenario(*steps))
        self.script("CTestTestfile.cmake", f"add_test(only {command})\n")
        settings = f"BuildDirectory: {self.folder}\nMemoryCheckCommand: {self.folder / 'compute-sanitizer'}\n"
        self.script("DartConfiguration.tcl", settings)
        output = self.start("-T", "memcheck", tool=os.environ["CTEST"]).communicate()[0]
        self.assertIn("MemCheck #1: only", output)
        results = output.split("Memory checking results:")[1]
        return {kind: int(count) for kind, count in re.findall(r"^(.+) - (\d+)$", results, re.MULTILINE)}

    def test_ctest_counts_exactly_the_findings(self):
        self.link("compute-sanitizer")
        self.assertEqual(self.ctest_defects(*CLEAN), {})
        self.assertEqual(self.ctest_defects(*CLEAN, "kind=10", "record", "exit=3"), {})
        expected = {"Invalid __global__ write": 2, "CUDA_ERROR_INVALID_VALUE": 1, "Memory leak": 1}
        self.assertEqual(self.ctest_defects(*FAULTY, "finding=8"), expected)
        many = [step for n in range(150) for step in (f"offset={16 * n}", "record")]
        self.assertEqual(self.ctest_defects("start", *many), {"Invalid __global__ write": 150})

    @unittest.skipUnless(shutil.which("make"), "needs make")
    def test_wrappers_that_close_descriptors(self):
        code = f"import subprocess; subprocess.run({scenario(*FAULTY)!r}, close_fds=True, start_new_session=True)"
        self.script("Makefile", f"all:\n\t-{shlex.join([sys.executable, '-c', code])}\n")
        self.assertIn(f"ERROR SUMMARY: {FAULTY_ERRORS} errors", self.check(1, "make"))

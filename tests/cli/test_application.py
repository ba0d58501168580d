"""The command and the real library together, on the driver double."""

import json
import re
import shlex
from pathlib import Path

from support import FIXTURES, CommandTest, place, scenario, store_offset

STORE = place("application.cu", "STORE")


def application(case):
    cubin = FIXTURES / "application.cubin"
    return [str(FIXTURES / "application"), str(cubin), store_offset(cubin), case]


def resident_kib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


class Application(CommandTest):
    def assert_marks(self, output, *marks):
        for mark in marks:
            self.assertIn(place("application.c", mark), output)

    def test_clean(self):
        output = self.check(0, "--leak-check=full", *application("clean"))
        self.assertIn("1 launch checked", output)
        self.assertIn("LEAK SUMMARY: 0 bytes", output)

    def test_overrun_is_printed_before_the_wait_returns(self):
        output = self.check(1, *application("overrun"))
        self.assertRegex(output, rf"(?s){STORE}.*1 bytes after .* of size 4,000 bytes.*launch 2.*synchronized")
        self.assert_marks(output, "LAUNCH", "ALLOCATION")

    def test_use_after_free(self):
        output = self.check(1, *application("freed"))
        self.assertIn("use after free", output)
        self.assert_marks(output, "LAUNCH", "ALLOCATION", "FREE")

    def test_host_pointer(self):
        output = self.check(1, *application("host-pointer"))
        self.assertIn("ordinary host memory", output)
        self.assertIn("ERROR SUMMARY: 1 error\n", output)

    def test_fault_in_a_filtered_launch_is_shown_only_if_it_is_fatal(self):
        self.check(0, "--launch-skip=9", *application("overrun"))
        output = self.check(1, "--launch-skip=9", *application("host-pointer"))
        self.assertRegex(output, rf"(?s)Hardware exception: illegal address.*{STORE}.*by thread.*filters left out")
        self.assertIn("ERROR SUMMARY: 1 error\n", output)

    def test_failed_gpu_has_its_own_xid(self):
        output = self.check(1, *application("gpu-lost"), env={"LD_LIBRARY_PATH": FIXTURES / "nvml"})
        self.assertRegex(output, r"(?s)every access was checked and valid.* Xid 79 on")

    def test_a_run_may_end_while_nvml_is_starting(self):
        variables = {"LD_LIBRARY_PATH": FIXTURES / "nvml", "NVML_DOUBLE_HANGS": self.fifo("begun")}
        self.check(0, *scenario("start", "await=begun"), env=variables)

    def test_exception_is_located_in_the_original_code(self):
        self.check(0, *application("clean"), env={"GMEMCHECK_TEST_DUMP": "."})
        (rewritten,) = self.folder.glob("*.rewritten.cubin")

        def report(offset, missing_bytes=0):
            process = self.start("--locate-exceptions", *application("exception"))
            return self.finish(process, 1, f"{offset} {missing_bytes}\n")

        output = report(store_offset(rewritten))
        self.assertRegex(output, rf"(?s)illegal instruction.*{STORE}.*\(37,0,0\) in block \(3,0,0\).*launch 1\n")
        self.assertRegex(report(0xFFF0), r"(?s)in kernel fill.*\(37,0,0\)")
        self.assertIn("last of 2 launches of this kernel", report(0, 100))

    def test_double_free_is_one_error_even_after_descriptors_are_closed(self):
        for case in "free-twice", "close-descriptors":
            output = self.check(1, *application(case))
            self.assertIn("double free", output)
            self.assertIn("ERROR SUMMARY: 1 error\n", output)
            self.assert_marks(output, "SECOND FREE")

    def test_leak(self):
        self.check(0, *application("leak"))
        output = self.check(1, "--leak-check=full", *application("leak"))
        self.assertIn("Leaked 4,000 bytes", output)
        self.assertNotIn("launch time", output)
        self.assert_marks(output, "ALLOCATION")

    def test_a_process_that_skips_its_exit_handlers_loses_nothing(self):
        for case in "abrupt-exit", "quick-exit":
            output = self.check(1, "--leak-check=full", *application(case))
            self.assertRegex(output, "(?s)OUT_OF_MEMORY.*Leaked 4,000 bytes.*ERROR SUMMARY: 2 errors")
            self.assertNotIn("WARNING", output)
        output = self.check(1, "--leak-check=full", *application("exec"))
        self.assertRegex(output, "(?s)OUT_OF_MEMORY.*WARNING: a process was killed or called exec.*SUMMARY: 1 error")
        self.check(0, "--leak-check=full", *application("vfork"))

    def test_a_baseline_may_be_named_as_it_was_written(self):
        self.check(1, "--json=known.%q{RANK}", *application("overrun"), env={"RANK": "3"})
        self.check(0, "--baseline=known.%q{RANK}", *application("overrun"), env={"RANK": "3"})

    def test_selection(self):
        for option, status in (
            ("--kernel-name=kne=fill", 1),
            ("--kernel-name-exclude=kne=fill", 0),
            ("--launch-skip=1", 1),
            ("--launch-skip=2", 0),
            ("--launch-count=1", 0),
            ("--launch-count=2", 1),
        ):
            self.check(status, option, *application("overrun"))

    def test_eight_processes_of_eight_threads_lose_and_double_nothing(self):
        jobs = " & ".join([shlex.join(application("threads"))] * 8 + ["wait"])
        self.assertEqual(self.check(1, "--json=run", "sh", "-c", jobs).count("Invalid __global__ write"), 1)
        (finding,) = json.loads((self.folder / "run").read_text())["findings"]
        self.assertEqual(finding["counts"]["total"], 8 * 8 * 50)

    def test_a_large_baseline_is_not_kept_in_memory(self):
        self.check(1, "--json=known", *application("overrun"))
        run = json.loads((self.folder / "known").read_text())
        run["findings"] += [{**run["findings"][0], "fingerprint": f"{n:016x}"} for n in range(3000)]
        (self.folder / "known").write_text(json.dumps(run))
        process = self.start("--baseline=known", "sh", "-c", f"echo ready; cat; {shlex.join(application('overrun'))}")
        self.read_until(process, "ready")
        self.assertLess(resident_kib(process.pid), 30_000)
        self.finish(process, 0)

    def test_memory_stays_flat(self):
        process = self.start(*application("churn"))
        sizes = []
        for _ in range(2):
            program = re.search(r"rested (\d+)", self.read_until(process, "rested"))[1]
            sizes.append([resident_kib(process.pid), resident_kib(program)])
            print(file=process.stdin, flush=True)
        self.finish(process, 1)
        for before, after in zip(*sizes):
            self.assertLess(after - before, 1024, sizes)

"""From the records of a process to the report."""

import json
import signal

from support import FIXTURES, NOT_CHECKED, CommandTest, place, scenario

FAULT = "Invalid __global__ write of size 4 bytes"


class Faults(CommandTest):
    def test_report_has_every_fact(self):
        output = self.check(1, *scenario("start", "record"))
        for fact in (
            FAULT,
            f" in {place('kernels.cu', 'FILL')}\n",
            "by thread (232,0,0) in block (3,0,0)",
            "Access to 0x7e0000000fa0 is out of bounds",
            "1 bytes after the nearest allocation at 0x7e0000000000 of size 4,000 bytes",
            "argument 2",
            f"step_draft in {place('scenarios.c', 'LAUNCH')} ",
            f"make_block in {place('scenarios.c', 'ALLOCATION')} ",
            "ERROR SUMMARY: 1 error\n",
        ):
            self.assertIn(fact, output)

    def test_each_kind_has_its_words(self):
        kinds = ["out of bounds", "misaligned", "use after free", "use after scope", "stack overflow", "trap", "assert"]
        for number, words in enumerate([*kinds, "invalid free", "double free"], 1):
            self.assertIn(words, self.check(1, *scenario("start", f"kind={number}", "record")).lower())

    def test_cross_allocation_is_as_severe_as_asked(self):
        program = scenario("start", "kind=10", "record")
        self.assertIn("cross-allocation", self.check(0, *program))
        self.assertIn("cross-allocation", self.check(1, "--cross-allocation=error", *program))
        self.assertNotIn("cross-allocation", self.check(0, "--cross-allocation=off", *program))

    def test_heap_faults_can_be_left_out(self):
        program = scenario("start", "block-kind=12", "record")
        self.assertIn("device heap", self.check(1, *program))
        self.check(0, "--check-device-heap=no", *program)

    def test_shared_arrays_are_named_and_dynamic_memory_is_not(self):
        start = ["hello", "log", f"load={FIXTURES / 'debug.cubin'}", "draft", "space=1"]
        output = self.check(1, *scenario(*start, "window=512", "address=0x600", "record"))
        self.assertIn("1 bytes after `tile[4][32]`", output)
        for steps in ["address=0x800"], ["kind=2", "address=0x701"]:
            self.assertIn(
                "the block's shared memory", self.check(1, *scenario(*start, "window=1024", *steps, "record"))
            )

    def test_exhausted_heap_gives_its_size(self):
        self.assertIn("heap of 8,388,608 bytes", self.check(1, *scenario("start", "heap-exhausted=8388608", "record")))

    def test_device_code_is_known_by_the_file_that_it_came_from(self):
        for library, status in ("kernels.cubin", 0), ("other", 1):
            self.check(
                status, "--suppressions", self.script("rules", f"* library={library}"), *scenario("start", "record")
            )

    def test_flush_prints_before_the_program_goes_on(self):
        output = self.check(1, *scenario("start", "say=before", "record", "flush", "say=after"))
        self.assertRegex(output, f"(?s)before\n.*{FAULT}.*after\n")

    def test_hung_kernel_reports_while_it_runs(self):
        for hang in "pause", "spin":
            process = self.start(*scenario("start", "record", hang))
            self.read_until(process, FAULT)
            process.terminate()
            self.assertIn("ERROR SUMMARY: 1 error", self.finish(process, 1))

    def test_faults_survive_any_death(self):
        for number in signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT:
            self.assertIn(
                place("kernels.cu", "FILL"), self.check(1, *scenario("start", "record", f"signal={number:d}"))
            )

    def test_later_launches_add_to_the_total(self):
        output = self.check(1, "--json=out", *scenario("start", "record", "flush", "unload", "total=123456"))
        self.assertEqual(output.count(FAULT), 1)
        self.assertIn("123,456", output)

    def test_one_report_for_several_contexts(self):
        output = self.check(1, *scenario("start", "record", "end-log", "log", "record"))
        self.assertEqual(output.count(FAULT), 1)

    def test_python_frames(self):
        self.assertIn("step in train.py:7", self.check(1, *scenario("start", "draft=/a/train.py", "record")))

    def test_full_log_fails_the_run(self):
        self.assertIn("not recorded", self.check(NOT_CHECKED, *scenario("start", "lost")))


class UnknownAddresses(CommandTest):
    def test_valid(self):
        self.check(0, *scenario("start", "unknown", "record", "flush", "verdict=valid"))

    def test_invalid_names_the_nearest_allocation(self):
        output = self.check(1, *scenario("start", "unknown", "record", "verdict=valid", "flush", "verdict=invalid"))
        self.assertIn("2,093,153 bytes after the nearest allocation", output)

    def test_wild_address_blames_no_allocation(self):
        output = self.check(1, *scenario("start", "unknown", "address=0x123456789a00", "record", "verdict=invalid"))
        self.assertIn("not near any allocation", output)

    def test_host_memory(self):
        output = self.check(1, *scenario("start", "unknown=host", "record", "verdict=invalid", "flush"))
        self.assertIn("ordinary host memory", output)

    def test_death_without_a_verdict(self):
        self.assertIn("in no known allocation", self.check(1, *scenario("start", "unknown", "record", "signal=9")))


class HostFindings(CommandTest):
    def test_each_kind_has_its_words_and_place(self):
        kinds = ["program hit", "out of bounds", "use after free", "invalid free", "double free", "wrong function"]
        for number, words in enumerate([*kinds, "use before allocation", "use after free"]):
            output = self.check(1, *scenario("hello", f"finding={number}"))
            self.assertIn(words, output.lower())
            self.assertIn(place("scenarios.c", "CALL"), output)

    def test_failed_launch_names_its_kernel(self):
        self.assertIn("in kernel scale(float*, float)", self.check(1, *scenario("hello", "failed-launch")))

    def test_leaks_are_grouped(self):
        output = self.check(1, "--leak-check=full", *scenario("hello", "finding=8", "finding=8"))
        self.assertIn("LEAK SUMMARY: 8000 bytes leaked in 2 allocations", output)
        self.assertIn("ERROR SUMMARY: 1 error\n", output)

    def test_dead_context_after_its_fault_is_an_echo(self):
        for cause in ["kind=6"], ["unknown"]:
            output = self.check(1, *scenario("start", *cause, "record", "dead-context=719"))
            self.assertIn("ERROR SUMMARY: 1 error\n", output)

    def test_gpu_is_blamed_only_when_the_code_is_cleared(self):
        blame = "every access was checked and valid"
        output = self.check(1, *scenario("start", "dead-context=700"))
        for fact in blame, "4,321", "97 C", "fill":
            self.assertIn(fact, output)
        for steps, words in (
            (["dead-context=715"], "illegal instruction"),
            (["dead-context=710"], "assert"),
            (["unchecked=other", "dead-context=700"], "illegal address"),
            (["record", "dead-context=700"], "illegal address"),
        ):
            output = self.check(1, *scenario("start", *steps))
            self.assertIn(words, output)
            self.assertNotIn(blame, output)

    def test_notice_is_no_error(self):
        self.assertIn("NOTE: tensors are not seen", self.check(0, *scenario("hello", "notice=tensors are not seen")))


class Images(CommandTest):
    def test_identical_images_are_one_module(self):
        other = f"load={FIXTURES / 'kernels.fatbin'}"
        output = self.check(0, "-q", *scenario("start", "show-module", other, "show-module", "load", "show-module"))
        self.assertEqual(output.split("\n")[:3], ["outcome=0 module=1", "outcome=0 module=2", "outcome=0 module=1"])

    def test_ptx_goes_back_to_be_compiled(self):
        steps = ["hello", "log", f"load={FIXTURES / 'kernels.ptx'}", "show-module", "load", "draft", "record"]
        output = self.check(1, *scenario(*steps))
        self.assertIn("outcome=1", output)
        self.assertIn(place("kernels.cu", "FILL"), output)

    def test_truncated_image(self):
        (self.folder / "cut").write_bytes((FIXTURES / "kernels.cubin").read_bytes()[:1000])
        output = self.check(NOT_CHECKED, *scenario("hello", "load=cut", "show-module", "unchecked=_Z5scalePff"))
        self.assertIn("outcome=3", output)
        self.assertRegex(output, r"scale\(float ?\*, float\).*(truncated|corrupt)")

    def test_unsupported_gpu_is_named_once(self):
        output = self.check(NOT_CHECKED, *scenario("sm=60", "hello", "log", "load", "unchecked=a", "unchecked=b"))
        self.assertEqual(output.count("unsupported GPU sm_60 (Pascal"), 1)

    def test_unchecked_kernels(self):
        program = scenario("start", "unload", "unchecked=opaque")
        self.assertIn("opaque", self.check(NOT_CHECKED, *program))
        self.assertIn("opaque", self.check(0, "--allow-unchecked", *program))
        self.assertNotIn("opaque", self.check(0, "--kernel-name-exclude=kns=paq", *program))

    def test_kernel_filters(self):
        filters = {
            "--kernel-name=kne=fill": " scale",
            "--kernel-name=kernel_name=scale": " fill scale",
            "--kernel-name=kns=none,kernel_substring=5scale": " fill",
            r"--kernel-name=regex=^_Z\d{1,2}(?:scale|other)": " fill",
            "--kernel-name=kns=fill --kernel-name=kns=scale": "",
            "--kernel-name=kns=l --kernel-name-exclude=kns=fi": " fill",
            "--filter=kernel_name=scale": " fill",
        }
        for options, excluded in filters.items():
            output = self.check(0, "-q", *options.split(), *scenario("start", "show-excluded"))
            self.assertEqual(output, f"excluded:{excluded}\n", options)


class DamagedInput(CommandTest):
    def test_bad_messages_fail_the_run(self):
        for steps, cause in (
            (["connect", "request=9"], "did not say hello"),
            (["connect", "request=1"], "no journal"),
            (["hello", "short-message"], "wrong size"),
            (["hello", "request=99"], "unknown kind"),
            (["hello", "finding=99"], "unknown kind"),
            (["hello", "request=4"], "fault log"),
            (["hello", "small-log"], "fault log"),
            (["hello", "log", "log"], "same number"),
            (["hello", "end-log"], "does not exist"),
            (["hello", "log", "verdict=valid"], "does not exist"),
            (["hello", "request=2"], "not as long"),
            (["hello", "oversized-image=8192"], "not as long"),
            (["hello", "oversized-image=0x10000000000"], "over the limit"),
        ):
            with self.subTest(steps):
                self.assertIn(cause, self.check(NOT_CHECKED, *scenario(*steps, "await-hangup")))

    def test_overwritten_record_fails_the_run(self):
        for damage in "kind=200", "kind=0", "space=9":
            self.assertIn("overwrote", self.check(NOT_CHECKED, *scenario("start", damage, "record")))

    def test_fault_in_an_unknown_place_is_still_an_error(self):
        for damage in "module=77", "function=0xffffff", "offset=0xfffffff0", "block-kind=99":
            self.assertIn(FAULT, self.check(1, *scenario("start", damage, "record")))

    def test_scrambled_journal(self):
        for seed in range(20):
            steps = ["start", "draft=a.py", f"scramble-journal={seed}", "record"]
            self.assertIn(FAULT, self.check(1, *scenario(*steps)))

    def test_text_cannot_forge_a_line(self):
        output = self.check(NOT_CHECKED, *scenario("hello", "unchecked=a\n========= Invalid", "notice=\x1b[2J\nb"))
        self.assertNotRegex(output, "\n========= Invalid|\nb|\x1b")


class Files(CommandTest):
    def test_log_names(self):
        process = self.start("--log-file", "%p-%q{RANK}%q{UNSET}-%%.log", *scenario("start"), env={"RANK": "3"})
        self.assertEqual(self.finish(process, 0), "")
        self.assertIn("ERROR SUMMARY: 0 errors", (self.folder / f"{process.pid}-3-%.log").read_text())

    def test_every_format_is_written(self):
        names = ["--json=a.json", "--sarif=a.sarif", "--junit=junit.xml", "--xml", "--save=a.xml"]
        self.check(1, *names, *scenario("start", "record"))
        self.assertEqual(json.loads((self.folder / "a.sarif").read_text())["version"], "2.1.0")
        for name, mark in ("a.json", "out-of-bounds"), ("junit.xml", "<failure"), ("a.xml", "<ComputeSanitizerOutput"):
            self.assertIn(mark, (self.folder / name).read_text())

    def test_saved_run_reads_as_it_ran(self):
        live = self.check(1, "--save=run", *scenario("start", "record", "exit=3"))
        self.assertEqual(self.check(1, "--read=run"), live)
        self.assertIn("junk", self.check(NOT_CHECKED, "--read", self.script("junk", "{")))

    def test_known_findings_pass_and_new_ones_fail(self):
        self.check(1, "--gen-suppressions=rules", "--json=old", *scenario("start", "record"))
        for option in "--suppressions=rules", "--baseline=old":
            self.check(0, option, *scenario("start", "record"))
            self.check(1, option, *scenario("start", "record", "kind=2", "record"))

    def test_text_options(self):
        words = ["--prefix=>>", "--language=fortran", "--strip-paths=no", "--show-backtrace=device"]
        output = self.check(1, *words, *scenario("start", "record"))
        self.assertIn(">>     by thread (233,1,1) in block (4,1,1)", output)
        self.assertIn("/tests/cli/kernels.cu", output)
        self.assertNotIn("Host Frame", output)

    def test_print_limit(self):
        output = self.check(1, "--print-limit=1", *scenario("start", "record", "kind=2", "record"))
        self.assertEqual(output.count(FAULT), 1)
        self.assertIn("ERROR SUMMARY: 2 errors", output)

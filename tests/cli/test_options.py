"""The parser, and the pages that are written from its table."""

import re
import shutil
import subprocess
import unittest

from support import BUILD, NO_CUDA, NOT_CHECKED, SOURCES, CommandTest, scenario

# The flags of compute-sanitizer 2026.1 and cuda-memcheck, each with a value that it takes.
VALUED = """
    tool=memcheck error-exitcode=-2 leak-check=full padding=32 report-api-errors=explicit launch-timeout=0
    track-stream-ordered-races=use-after-free target-processes=application-only kernel-name=kns=a
    kernel-name-exclude=kne=b check-device-heap=no check-bulk-copy=no check-warpgroup-mma=no check-exit-code=no
    nvtx=true racecheck-detect-level=info print-limit=0 print-level=info prefix=--- demangle=simple strip-paths=no
    language=fortran show-backtrace=device backtrace-short=false num-callers-host=3 num-callers-device=2
    launch-count=1 launch-skip=1 target-processes-filter=a,regex:b destroy-on-device-error=kernel coredump-name=core
    coredump-behavior=exit force-synchronization-limit=4 preload-library=libm.so.6 mode=launch-and-attach port=49152
    max-connections=10 injection-path=. injection-path32=. report-device-side-allocation-failure=no
    initcheck-address-space=all check-api-memory-access=no unused-memory-threshold=50
    unused-shared-memory-report-limit=1 racecheck-report=all racecheck-memcpy-async=no racecheck-trace-sync=yes
    racecheck-deadlock-timeout=100 racecheck-continue-on-deadlock=no racecheck-num-workers=2
    missing-barrier-init-is-fatal=no num-cuda-barriers=8 kernel-regex=kns=c kernel-regex-exclude=regex=d
    filter=kernel_name=e binary-patching=yes flush-to-disk=yes check-deprecated-instr=yes log-file=log save=saved
    suppressions=/dev/null
"""
SWITCHES = """
    force-blocking-launches quiet print-session-details xml save-session-details generate-coredump kill support-32bit
    check-cache-control detect-missing-module-unload ignore-getprocaddress-notfound check-optix-leaks
    track-unused-memory check-optix
"""


class Parsing(CommandTest):
    def settings(self, *options):
        output = self.check(0, *options, *scenario("hello", "show-settings"))
        return {key: int(value) for key, value in re.findall(r"(\w+)=(-?\d+)", output)}

    def test_every_flag_in_both_spellings(self):
        joined = [f"--{word}" for word in VALUED.split()] + [f"--{word}" for word in SWITCHES.split()]
        apart = [part for word in VALUED.split() for part in f"--{word}".split("=", 1)]
        apart += [part for word in SWITCHES.split() for part in (f"--{word}", "yes")]
        for words in joined, apart:
            self.assertEqual(self.check(0, NO_CUDA, *words, "echo", "ran"), "ran\n")

    def test_values_reach_the_library(self):
        self.assertEqual(self.settings()["padding"], -1)
        settings = self.settings("--padding", "0x40", "-s", "3", "-c7", "--report-api-errors=no", "--force-blocking")
        del settings["flags"]
        self.assertEqual(settings, {"padding": 64, "skip": 3, "count": 7, "api": 0, "synchronize": 1})

    def test_switches_reach_the_library(self):
        usual = self.settings()["flags"]
        changes = {"--leak=full": 2, "--destroy-on-device-error=context": 4, "--audit": 8, "--audit=no": 0}
        changes |= {"--nvtx=no": 32, "--track-stream-ordered-races=use-after-free": 64}
        for option, bits in changes.items():
            self.assertEqual(self.settings(option)["flags"] ^ usual, bits, option)

    def test_options_end_at_the_program_or_two_dashes(self):
        self.script("-odd", '#!/bin/sh\necho odd "$@"')
        self.assertIn("odd --help -q\n", self.check(0, NO_CUDA, "--", "-odd", "--help", "-q"))

    def test_a_last_word_after_a_switch_is_the_program(self):
        self.check(1, NO_CUDA, "--quiet", "false")

    def test_mistakes_are_named_and_nothing_runs(self):
        mistakes = {
            "--leak-chek=full": "did you mean --leak-check?",
            "-tool=memcheck": "did you mean --tool?",
            "--zzzzzzzzzzzz": "--help lists",
            "--print": "ambiguous",
            "--leak-check=some": "takes no|full, not 'some'",
            "--padding=-1": "whole number",
            "--padding=99999999999999999999": "whole number",
            "--padding=0x40000001": "at most",
            "--padding=": "whole number",
            "--error-exitcode=256": "-255 to 255",
            "--nvtx=maybe": "yes or no",
            "--xml": "needs --save",
            "--arch=sm_90": "needs --inspect",
            "--read=x": "only one of",
            "--tool=racecheck": "not supported",
            "--tool=initcheck": "not supported",
            "--tool=synccheck": "not supported",
            "--tool=memcheck --tool=memcheck": "twice",
            "--kernel-name=scale": "does not start with",
            "--kernel-name=kns=": "empty",
            "--kernel-name=regex=(": "bad regular expression",
            "--log-file=a%x": "may follow a percent sign",
            "--log-file=a%q{B": "may follow a percent sign",
            "--log-file=%q{NOT_SET}": "'%q{NOT_SET}' comes out empty",
            "--log-file=missing/log": "No such file",
            "--log-file=same --json=same": "would replace",
            "--json=missing/out": "missing/out",
            "--suppressions=missing": "missing",
            "--preload-library=/missing.so": "/missing.so",
        }
        for words, message in mistakes.items():
            with self.subTest(words):
                output = self.check(NOT_CHECKED, *words.split(), "touch", "ran")
                self.assertIn(message, output)
                self.assertEqual(output.count("\n"), 1)
                self.assertFalse((self.folder / "ran").exists())

    def test_missing_value_and_missing_program(self):
        self.assertIn("needs a value", self.check(NOT_CHECKED, "--padding"))
        self.assertIn("no program", self.check(NOT_CHECKED))

    def test_a_message_stays_one_line(self):
        self.assertEqual(self.check(NOT_CHECKED, "--a\nb\x1b[2J").count("\n"), 1)


class Pages(CommandTest):
    def test_version_satisfies_scripts(self):
        for flag in "--version", "-v", "-V":
            output = self.check(0, flag)
            self.assertRegex(output, r"^gmemcheck \d+\.\d+\.\d+\n")
            (release,) = re.findall(r"[0-9]{4}\.[0-9]\.[0-9]", output)
            self.assertGreaterEqual(release, "2021.1.1")

    def test_help_and_manual_name_every_flag(self):
        manual = (BUILD / "share/man/man1/gmemcheck.1").read_text().replace("\\-", "-")
        help_text = self.check(0, "--help")
        for word in VALUED.split() + SWITCHES.split():
            for page in help_text, manual:
                self.assertRegex(page, rf"--{word.split('=')[0]}\s")

    @unittest.skipUnless(shutil.which("groff"), "needs groff")
    def test_manual_formats_without_warnings(self):
        self.assertEqual(self.check(0, "-man", "-ww", "-z", BUILD / "share/man/man1/gmemcheck.1", tool="groff"), "")

    def test_reference_page_is_current(self):
        self.check(0, "markdown", "options.md", tool=BUILD / "src/cli/options_reference")
        committed = (SOURCES / "../../docs/options.md").read_text()
        self.assertEqual(committed, (self.folder / "options.md").read_text(), "build the target options_page")

    def complete(self, *words):
        script = 'source "$0"; COMP_WORDS=(gmemcheck "$@"); COMP_CWORD=$#; _gmemcheck; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", script, BUILD / "share/bash-completion/completions/gmemcheck", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    def test_completion(self):
        self.assertEqual(self.complete("--lea"), ["--leak-check"])
        self.assertEqual(self.complete("--leak-check", "f"), ["full"])
        self.assertEqual(self.complete("--leak-check", "=", "f"), ["full"])
        self.assertEqual(self.complete("--leak-check", "="), ["no", "full"])
        self.assertEqual(self.complete("-s", "3", "--quiet", "--aud"), ["--audit"])
        self.assertIn("bash", self.complete("--tool", "memcheck", "bas"))
        self.assertEqual(self.complete("--log-file", "bas"), [])
        self.assertEqual(self.complete("./app", "--lea"), [])

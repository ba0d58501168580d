"""--self-test, and the self-test that runs by itself. The cases that need a GPU are skipped without one."""

import ctypes
import functools
import os
import shlex
import sys
import unittest

from support import FIXTURES, GMEMCHECK, NO_CUDA, NOT_CHECKED, CommandTest

USER = [sys.executable, "-S", "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); print('the program ran')"]
OUT_OF_MEMORY, DEVICE_UNAVAILABLE, LAUNCH_FAILED = "2", "46", "719"


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


class CachedTest(CommandTest):
    """Keeps verdicts in the test's own folder."""

    variables = ()

    def check(self, status, *words, **variables):
        folders = {"XDG_CACHE_HOME": str(self.folder / "cache"), "TMPDIR": str(self.folder)}
        return super().check(status, *words, env={**folders, **dict(self.variables), **variables})

    def verdicts(self):
        return sorted(self.folder.glob("**/self-test-*"))


class IdleGpu(CachedTest):
    variables = (("LD_LIBRARY_PATH", str(FIXTURES / "idle")),)

    def plant_pass(self, **variables):
        self.check(NOT_CHECKED, "--self-test", **variables)
        (verdict,) = self.verdicts()
        verdict.write_text("passed\n")
        return verdict

    def test_kernels_that_do_not_run_fail_it_on_every_architecture(self):
        built = [sm for sm in (75, 80, 86, 89, 90, 100, 103, 120, 121) if sm < 100 or self.toolkit_knows(sm)]
        for sm in built:
            output = self.check(NOT_CHECKED, "--self-test", IDLE_SM=str(sm))
            self.assertRegex(output, rf"^SELF-TEST FAILED: .* on Idle GPU \(sm_{sm}\) with libcuda")
            self.assertIn("argument_read (normal, correct): thread 0 computed 0, not 101", output)
            self.assertIn("argument_read (spilling, faulty): the invalid access was not found", output)
            self.assertIn("Please send", output)

    def toolkit_knows(self, sm):
        inspection = self.start("--inspect", GMEMCHECK, "--arch", f"sm_{sm}")
        return "no machine code" not in inspection.communicate()[0]

    def test_unknown_architecture_is_refused_by_name(self):
        self.assertIn("unsupported GPU sm_61 (Pascal", self.check(NOT_CHECKED, "--self-test", IDLE_SM="61"))

    def test_failure_stops_the_program(self):
        output = self.check(NOT_CHECKED, "sh", "-c", f"{shlex.join(USER)}; echo its parent ran")
        self.assertRegex(output, r"(?s)Internal Sanitizer Error: SELF-TEST FAILED.*Please send")
        self.assertNotRegex(output, r"ran\n|signal")

    def test_launch_error_fails_it(self):
        output = self.check(NOT_CHECKED, *USER, IDLE_LAUNCH_ERROR=LAUNCH_FAILED)
        self.assertIn("cuLaunchKernel returned error 719", output)

    def test_busy_or_full_gpu_and_old_driver_are_no_failure(self):
        for variables in (
            {"IDLE_CONTEXT_ERROR": DEVICE_UNAVAILABLE},
            {"IDLE_CONTEXT_ERROR": OUT_OF_MEMORY},
            {"IDLE_LAUNCH_ERROR": OUT_OF_MEMORY},
            {"IDLE_VERSION": "11080"},
        ):
            self.assertIn("the self-test could not run: ", self.check(NOT_CHECKED, "--self-test", **variables))
            output = self.check(0, *USER, **variables)
            self.assertRegex(output, r"(?s)NOTE: the self-test could not run on Idle GPU.*the program ran")
        self.assertEqual([verdict.read_text() for verdict in self.verdicts()], [""])

    def test_it_is_not_run_without_need(self):
        self.assertEqual(self.check(0, "-q", NO_CUDA, "true"), "")
        self.assertEqual(self.check(0, "-q", "--auto-self-test=no", *USER), "the program ran\n")
        self.assertEqual(self.check(0, "-q", *USER, IDLE_SM="61"), "the program ran\n")
        self.assertEqual(self.verdicts(), [])

    def test_pass_is_remembered_until_it_fails(self):
        self.plant_pass()
        self.assertEqual(self.check(0, "-q", *USER), "the program ran\n")
        self.check(NOT_CHECKED, "--self-test")
        self.check(NOT_CHECKED, *USER)

    def test_pass_is_for_one_driver(self):
        self.plant_pass()
        newer = self.folder / "libcuda.so.999"
        newer.write_bytes((FIXTURES / "idle/libcuda.so.1").read_bytes())
        (self.folder / "libcuda.so.1").symlink_to(newer)
        output = self.check(NOT_CHECKED, "env", f"LD_LIBRARY_PATH={self.folder}", *USER)
        self.assertIn("with libcuda.so.999", output)

    def test_folder_that_others_can_write_is_not_trusted(self):
        self.plant_pass().parent.chmod(0o777)
        self.check(NOT_CHECKED, *USER)

    def test_home_that_cannot_be_written(self):
        nowhere = {"XDG_CACHE_HOME": "", "HOME": "/proc"}
        self.assertEqual(self.plant_pass(**nowhere).parent, self.folder / f"gmemcheck-{os.geteuid()}")
        self.check(0, *USER, **nowhere)
        self.assertIn("SELF-TEST FAILED", self.check(NOT_CHECKED, *USER, **nowhere, TMPDIR="/proc"))

    def test_nested(self):
        self.assertIn("thread 0 computed 0", self.check(NOT_CHECKED, NO_CUDA, GMEMCHECK, *USER))


@unittest.skipUnless(has_gpu(), "needs a GPU")
class RealGpu(CachedTest):
    def test_passes(self):
        self.assertRegex(self.check(0, "--self-test"), r"^SELF-TEST PASSED: .*planted errors found\n$")
        self.assertEqual([verdict.read_text() for verdict in self.verdicts()], ["passed\n"])

    def test_dropped_checks_fail_it(self):
        output = self.check(NOT_CHECKED, *USER, GMEMCHECK_TEST_SABOTAGE="checks")
        self.assertIn("argument_read (normal, faulty): the invalid access was not found", output)
        self.assertNotIn("the program ran", output)

    def test_broken_encoding_fails_it(self):
        output = self.check(NOT_CHECKED, "--self-test", GMEMCHECK_TEST_SABOTAGE="encoding")
        self.assertRegex(output, r"^SELF-TEST FAILED.*\nargument_read \(normal, faulty\): the invalid access was not")

    def test_first_runs_are_silent_and_share_one_verdict(self):
        job = shlex.join([str(GMEMCHECK), "-q", *USER])
        output = self.check(0, "-q", NO_CUDA, "sh", "-c", " & ".join([job] * 4 + ["wait"]))
        self.assertEqual(output.replace("\n", ""), "the program ran" * 4)
        self.assertEqual([verdict.read_text() for verdict in self.verdicts()], ["passed\n"])

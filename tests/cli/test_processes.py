"""Following the program's descendants."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import unittest

from support import FIXTURES, GMEMCHECK, NO_CUDA, NOT_CHECKED, CommandTest, scenario

LOAD_DRIVER = f"import ctypes, os, signal; ctypes.CDLL('{FIXTURES}/idle/libcuda.so.1')"


def line(*steps):
    return shlex.join(scenario(*steps))


class Descendants(CommandTest):
    def test_many_processes_give_one_summary(self):
        jobs = [line("start", "record", f"offset={16 * n}", "kind=2", "record", "flush") for n in range(24)]
        output = self.check(1, "sh", "-c", " & ".join([*jobs, "wait"]))
        self.assertEqual(output.count("is out of bounds"), 1)
        self.assertEqual(output.count("is misaligned"), 24)
        self.assertEqual(output.count("ERROR SUMMARY: 25 errors"), 1)

    def test_processes_share_a_rewrite(self):
        output = self.check(0, "-q", "sh", "-c", " & ".join([line("start", "show-module")] * 8 + ["wait"]))
        self.assertEqual(output, "outcome=0 module=1\n" * 8)

    def test_child_that_outlives_its_parent(self):
        started, resume = self.fifo("started"), self.fifo("resume")
        child = line("start", f"release={started}", f"await={resume}", "record")
        process = self.start("sh", "-c", f"{child} & cat {started}; echo parent ends")
        self.read_until(process, "parent ends")
        self.release(resume)
        self.finish(process, 1)

    def test_child_that_starts_as_its_parent_ends(self):
        self.check(1, "sh", "-c", line("start", "record") + " &")

    def test_daemon_does_not_hang_the_job(self):
        output = self.check(0, "sh", "-c", f"sleep 1000 >&- 2>&- & {line('start')}")
        self.assertIn("left processes running", output)

    def test_cuda_program_that_is_slow_to_start_is_waited_for(self):
        resume = self.fifo("resume")
        late = scenario("start", "record")
        code = f"{LOAD_DRIVER}; open('{resume}'); os.execv({late[0]!r}, {late})"
        process = self.start("sh", "-c", f"{shlex.join([sys.executable, '-c', code])} & {line('start')}")
        self.read_until(process, "to start using CUDA")
        self.release(resume)
        self.finish(process, 1)

    def test_fork_of_a_cuda_program_is_a_daemon(self):
        code = f"{LOAD_DRIVER}; os.fork() or (os.closerange(1, 3), signal.pause())"
        self.assertNotIn("waiting for", self.check(0, NO_CUDA, sys.executable, "-c", code))

    def test_child_that_closes_its_socket_is_still_watched(self):
        resume = self.fifo("resume")
        process = self.start("sh", "-c", line("start", "close", "say=closed", f"await={resume}", "record") + " &")
        self.read_until(process, "closed")
        self.release(resume)
        self.finish(process, 1)

    def test_child_that_connects_again(self):
        output = self.check(1, *scenario("start", "notice=first", "close", "reconnect", "record", "flush", "say=after"))
        self.assertRegex(output, r"(?s)first.*kernels\.cu.*after")

    def test_signal_reaches_children_that_a_wrapper_leaves_behind(self):
        process = self.start("sh", "-c", line("start", "say=ready", "pause") + "; true")
        self.read_until(process, "ready")
        process.terminate()
        self.assertIn("ERROR SUMMARY", self.finish(process, 128 + signal.SIGTERM))

    def test_target_processes(self):
        faulty = line("start", "record")
        self.check(1, "--target-processes=application-only", "sh", "-c", f"exec {faulty}")
        self.assertIn(
            "left out", self.check(NOT_CHECKED, "--target-processes=application-only", "sh", "-c", f"{faulty}; true")
        )
        for names, status in ("a,scenarios", 1), ("regex:^scen", 1), ("scen", 0):
            self.check(status, NO_CUDA, "--target-processes-filter", names, "sh", "-c", faulty)

    def test_process_filter_takes_a_link_or_its_target(self):
        program, *steps = scenario("start", "record")
        through_link = f"ln -sf {shlex.quote(program)} other; {shlex.join(['./other', *steps])}"
        for name, status in ("other", 1), ("scenarios", 1), ("ln", 0):
            self.check(status, NO_CUDA, "--target-processes-filter", name, "sh", "-c", through_link)

    def assert_stray(self, *wrapper):
        self.script("nvidia-uvm", "stands in for the device that a context maps")
        code = "import mmap; file = open('nvidia-uvm', 'r+'); kept = mmap.mmap(file.fileno(), 0); input()"
        process = self.start("sh", "-c", f"{line('start')}; {shlex.join([*wrapper, sys.executable, '-c', code])}; true")
        self.read_until(process, "used the GPU unchecked")
        self.finish(process, NOT_CHECKED, "\n")

    def test_child_that_lost_our_environment_fails_the_run(self):
        self.assert_stray("env", "-i")
        self.assert_stray("env", "--unset=GMEMCHECK_SOCKET")

    def test_child_in_a_sandbox_without_our_network_fails_the_run(self):
        sandbox = ["unshare", "--map-root-user", "--net"]
        if subprocess.run([*sandbox, "true"], capture_output=True, check=False).returncode:
            self.skipTest("needs user namespaces")
        self.assert_stray(*sandbox)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to become another user")
    def test_another_user_is_refused(self):
        output = self.check(NOT_CHECKED, NO_CUDA, *scenario("user=65534", "connect", "await-hangup"))
        self.assertIn("another user", output)


class Ranks(CommandTest):
    @unittest.skipUnless(shutil.which("mpirun.openmpi"), "needs Open MPI")
    def test_mpirun_inside_and_outside(self):
        mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "", "-n", "3"]
        output = self.check(1, *mpirun, *scenario("start", "record"))
        self.assertEqual(output.count("ERROR SUMMARY: 1 error"), 1)
        self.check(0, *mpirun[1:], GMEMCHECK, "--log-file=%q{OMPI_COMM_WORLD_RANK}", *scenario("start"), tool=mpirun[0])
        for rank in "012":
            self.assertIn("ERROR SUMMARY: 0 errors", (self.folder / rank).read_text())

    def test_ranks_on_other_hosts_fail_the_run(self):
        """`env` stands in for a launcher, by setting the variables that it would."""
        for variables in (
            "OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2",
            "PMI_SIZE=4 MPI_LOCALNRANKS=2",
            "SLURM_STEP_ID=77 SLURM_STEP_NUM_NODES=2",
        ):
            self.assertIn(
                "put gmemcheck inside", self.check(NOT_CHECKED, "env", *variables.split(), *scenario("start"))
            )
            self.check(0, *scenario("start"), env=dict(word.split("=") for word in variables.split()))

    def test_ranks_on_this_host_pass(self):
        self.check(0, "env", "OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_LOCAL_SIZE=2", *scenario("start"))

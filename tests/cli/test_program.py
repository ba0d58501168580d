"""Starting the program: what it inherits, what is refused, signals, and its exit status."""

import fcntl
import os
import pty
import re
import resource
import shlex
import shutil
import signal
import socket
import sys
import termios
import time
from pathlib import Path

from support import DEADLINE, FIXTURES, GMEMCHECK, LIBRARY, NO_CUDA, NOT_CHECKED, CommandTest, scenario

WAIT_FOR_SIGNAL = """
import signal, sys
number = int(sys.argv[1])
signal.pthread_sigmask(signal.SIG_BLOCK, [number, signal.SIGUSR2])
print("ready", flush=True)
while signal.sigwait([number, signal.SIGUSR2]) == number:
    print("received", flush=True)
"""


class Starting(CommandTest):
    def test_missing(self):
        for name in "no-such-program", "./no-such-program", "":
            self.assertIn("not found", self.check(127, name))

    def test_missing_interpreter(self):
        self.assertIn("interpreter", self.check(127, self.script("app", "#!/no/such/shell\n")))

    def test_not_executable(self):
        self.assertIn("Permission denied", self.check(126, self.script("plain", "", 0o644)))
        self.assertIn("Permission denied", self.check(126, "plain"))
        self.assertIn("directory", self.check(126, self.folder))
        self.assertIn("neither an executable", self.check(126, self.script("junk", "\x7fELF junk")))

    def test_static(self):
        self.assertIn("statically linked", self.check(NOT_CHECKED, NO_CUDA, FIXTURES / "static_program"))

    def test_through_the_dynamic_loader(self):
        loader = re.search(r"/\S*/ld-\S+", Path("/proc/self/maps").read_text())[0]
        self.check(1, loader, *scenario("start", "record"))

    def test_setuid_and_setgid(self):
        copy = Path(shutil.copy("/bin/true", self.folder))
        for mode in 0o4755, 0o2755:
            copy.chmod(mode)
            self.assertIn("setuid", self.check(NOT_CHECKED, NO_CUDA, copy))

    def test_missing_library(self):
        (self.folder / "bin").mkdir()
        shutil.copytree(LIBRARY.parent, self.folder / "lib/gmemcheck", symlinks=True)
        (self.folder / "lib/gmemcheck" / LIBRARY.name).unlink()
        self.assertIn(LIBRARY.name, self.check(NOT_CHECKED, "true", tool=shutil.copy(GMEMCHECK, self.folder / "bin")))

    def test_library_is_found_from_any_folder_and_through_links(self):
        for name in "plain", "with space", "with:colon", "with$LIB":
            root = self.folder / name
            (root / "bin").mkdir(parents=True)
            shutil.copytree(LIBRARY.parent, root / "lib/gmemcheck", symlinks=True)
            link = self.folder / f"link to {name}"
            link.symlink_to(shutil.copy(GMEMCHECK, root / "bin"))
            output = self.check(0, NO_CUDA, "sh", "-c", "cat /proc/self/maps; true", tool=link)
            self.assertIn(f"{root}/lib/gmemcheck/{LIBRARY.name}", output)

    def test_own_preloads_are_kept_and_come_first(self):
        words = ["-q", NO_CUDA, "--preload-library", "libdl.so.2", "printenv", "LD_PRELOAD"]
        output = self.check(0, *words, env={"LD_PRELOAD": "libm.so.6 librt.so.1"})
        self.assertEqual(output, f"libdl.so.2:libm.so.6:librt.so.1:{LIBRARY.resolve()}\n")

    def test_address_sanitizer_program(self):
        output = self.check(0, NO_CUDA, FIXTURES / "sanitized_program", env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.assertIn("the program ran", output)

    def test_standard_input_is_the_programs(self):
        self.assertEqual(self.finish(self.start("-q", NO_CUDA, "cat"), 0, "typed\n"), "typed\n")

    def test_inheritance_is_as_without_us(self):
        def disturb():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
            os.close(0)

        for probe in (
            ["grep", "-E", "Sig(Blk|Ign)|open files", "/proc/self/status", "/proc/self/limits"],
            ["ls", "/proc/self/fd"],
        ):
            for prepare in None, disturb:
                native = self.check(0, *probe[1:], tool=probe[0], preexec_fn=prepare)
                self.assertEqual(self.check(0, "-q", NO_CUDA, *probe, preexec_fn=prepare), native)


class Status(CommandTest):
    def test_clean_run(self):
        lines = self.check(0, *scenario("start")).splitlines()
        self.assertEqual((lines[0], lines[-1]), ("========= GMEMCHECK", "========= ERROR SUMMARY: 0 errors"))

    def test_no_cuda_fails_unless_allowed(self):
        self.assertIn("terminated before first instrumented API call", self.check(NOT_CHECKED, "true"))
        self.check(0, NO_CUDA, "true")

    def test_own_status(self):
        self.assertIn("Target application returned an error", self.check(7, *scenario("start", "exit=7")))
        self.assertNotIn("returned an error", self.check(7, "--check-exit-code=no", *scenario("start", "exit=7")))
        self.check(128 + signal.SIGKILL, *scenario("start", "signal=9"))

    def test_errors_come_before_failures_and_the_own_status(self):
        faulty = scenario("start", "record", "exit=7")
        self.check(1, *faulty)
        self.check(254, "--error-exitcode", "-2", *faulty)
        self.check(7, "--error-exitcode", "0", *faulty)
        self.check(1, *scenario("start", "record", "failure=broken"))
        self.check(NOT_CHECKED, *scenario("start", "failure=broken", "exit=7"))

    def test_full_disk(self):
        self.assertIn("No space left", self.check(NOT_CHECKED, "--log-file", "/dev/full", *scenario("start")))
        self.assertIn("No space left", self.check(NOT_CHECKED, "--json", "/dev/full", *scenario("start")))
        with open("/dev/full", "w") as full:
            self.check(NOT_CHECKED, *scenario("start"), stdout=full)
            self.check(NOT_CHECKED, "--help", stdout=full)

    def test_input_that_does_not_fit_in_memory_is_not_taken_in_part(self):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (12 << 20, 12 << 20))

        self.script("rules", "#" * (15 << 20) + "\nleak\n")
        self.script("run", '{"findings": [' + "{}," * 100_000 + "{}]}")
        for option in "--suppressions=rules", "--baseline=run":
            self.assertRegex(self.check(NOT_CHECKED, NO_CUDA, option, "true", preexec_fn=cap), "(enough|out of) memory")

    def test_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.assertIn("Broken pipe", self.check(NOT_CHECKED, *scenario("start"), stdout=writer))

    def test_full_pipe_that_does_not_block_loses_nothing(self):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(writer, False)
        steps = [step for n in range(90) for step in (f"offset={16 * n}", "record")]
        process = self.start(*scenario("start", *steps, f"release={self.fifo('recorded')}"), stdout=writer)
        os.close(writer)
        (self.folder / "recorded").read_text()
        with open(reader, "rb", buffering=0) as pipe:
            report = b"".join(iter(lambda: pipe.read(1), b""))
        self.assertEqual(report.count(b"is out of bounds"), 90)
        self.finish(process, 1)

    def test_a_named_descriptor_is_shared_with_its_other_writers(self):
        for option in "--log-file", "--json":
            for name in "/dev/stdout", "/dev/stderr", "/dev/fd/3", "/proc/self/fd/3":
                command = shlex.join([str(GMEMCHECK), option, name, *scenario("start", "say=during")])
                self.check(0, "-c", f"{{ echo before; {command}; echo after; }} >all 2>&1 3>&1", tool="sh")
                whole = r"(?s)^before\n========= GMEMCHECK\nduring\n=.*0 errors\n({\n.*}\n)?after\n$"
                self.assertRegex((self.folder / "all").read_text(), whole)

    def test_standard_output_may_be_a_socket(self):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.check(0, "--log-file=/dev/stdout", "--json=/dev/stdout", *scenario("start"), stdout=theirs)
            self.assertRegex(ours.recv(1 << 16).decode(), '(?s)0 errors.*"format"')

    def test_a_descriptor_that_was_not_passed_is_refused(self):
        for option in "--log-file=/dev/fd/3", "--json=/dev/fd/3", "--json=/dev/fd/0":
            self.assertIn("Bad file descriptor", self.check(NOT_CHECKED, option, "touch", "ran"))
            self.assertFalse((self.folder / "ran").exists())

    def test_no_output_replaces_the_program_or_the_saved_run(self):
        program = self.script("app", "#!/bin/sh\n")
        self.check(0, NO_CUDA, "--save=run", program)
        for option in "--log-file", "--sarif", "--junit", "--gen-suppressions", "--json", "--save":
            self.assertIn("replace the program", self.check(NOT_CHECKED, NO_CUDA, option, "app", program))
            self.check(0 if option in ("--json", "--save") else NOT_CHECKED, option, "./run", "--read=run")
        self.assertEqual(program.read_text(), "#!/bin/sh\n")

    def test_no_output_replaces_a_program_on_the_path_a_script_or_standard_output(self):
        (self.folder / "bin").mkdir()
        files = [self.script("bin/tool", "#!/bin/sh\n"), self.script("train.py", "#!/bin/sh\n")]
        path = {"PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        self.assertIn("replace the program", self.check(NOT_CHECKED, "--json=bin/tool", "tool", env=path))
        self.assertIn("replace the program", self.check(NOT_CHECKED, "--log-file=train.py", "sh", "train.py"))
        self.assertEqual([file.read_text() for file in files], ["#!/bin/sh\n"] * 2)
        with (self.folder / "out").open("w") as out:
            self.assertIn("standard output", self.check(NOT_CHECKED, NO_CUDA, "--json=out", "true", stdout=out))
            self.check(NOT_CHECKED, NO_CUDA, "--log-file=out", "--json=/dev/stdout", "true", stdout=out)

    def test_runs_that_overlap_share_a_log_and_a_later_one_replaces_it(self):
        first = self.start(
            "--log-file=log", *scenario("start", "record", "flush", "say=ready", "await=" + self.fifo("go"))
        )
        self.read_until(first, "ready")
        self.check(0, "--log-file=log", *scenario("start"))
        self.release("go")
        self.finish(first, 1)
        self.assertRegex((self.folder / "log").read_text(), "(?s)out of bounds.*0 errors.*1 error")
        self.check(0, "--log-file=log", *scenario("start"))
        self.assertNotIn("out of bounds", (self.folder / "log").read_text())

    def test_colour_on_a_terminal(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        self.check(0, *scenario("start"), stdout=terminal, env={"TERM": "xterm", "NO_COLOR": ""})
        with open(screen, closefd=False) as lines:
            self.assertIn("\033[", next(line for line in lines if "ERROR SUMMARY" in line))

    def test_closed_standard_output(self):
        self.check(NOT_CHECKED, *scenario("start"), preexec_fn=lambda: os.close(1))


class Signals(CommandTest):
    def test_signals_are_passed_on(self):
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
            process = self.start(*scenario("start", "say=ready", "pause"), preexec_fn=self.default_signals)
            self.read_until(process, "ready")
            process.send_signal(number)
            self.assertIn("ERROR SUMMARY: 0 errors", self.finish(process, 128 + number))

    def test_any_signal_from_outside_is_the_programs(self):
        for number in signal.SIGABRT, signal.SIGSEGV, signal.SIGPIPE, signal.SIGXCPU, signal.SIGRTMIN:
            process = self.start(NO_CUDA, sys.executable, "-c", WAIT_FOR_SIGNAL, int(number))
            self.read_until(process, "ready")
            process.send_signal(number)
            self.read_until(process, "received")
            process.send_signal(signal.SIGUSR2)
            self.assertIn("ERROR SUMMARY: 0 errors", self.finish(process, 0))

    def test_a_signal_to_the_group_arrives_once(self):
        process = self.start(NO_CUDA, sys.executable, "-c", WAIT_FOR_SIGNAL, int(signal.SIGTERM))
        self.read_until(process, "ready")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.killpg(process.pid, signal.SIGTERM)
        self.read_until(process, "received")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGRTMIN)  # after every signal with a lower number
        self.assertNotIn("received", self.finish(process, 128 + signal.SIGRTMIN))

    def test_a_signal_is_passed_on_after_the_group_was_stopped(self):
        process = self.start(*scenario("start", "say=ready", "pause"))
        self.read_until(process, "ready")
        os.killpg(process.pid, signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.terminate()
        process.send_signal(signal.SIGCONT)
        self.finish(process, 128 + signal.SIGTERM)

    def test_output_that_nobody_reads_does_not_keep_us_from_ending(self):
        process = self.start("--json", self.fifo("unread"), *scenario("start"))
        self.read_until(process, "ERROR SUMMARY")
        process.terminate()
        self.assertIn("cannot write unread", self.finish(process, NOT_CHECKED))

        reader, writer = os.pipe()
        self.addCleanup(os.close, reader)
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        steps = [step for n in range(90) for step in (f"offset={16 * n}", "record")]
        words = scenario("start", *steps, f"release={self.fifo('recorded')}", "pause")
        process = self.start("--json=run", *words, stdout=writer)
        os.close(writer)
        (self.folder / "recorded").read_text()
        process.terminate()
        self.finish(process, 1)
        self.assertIn('"errors": 90', (self.folder / "run").read_text())

    def test_a_signal_to_the_group_is_not_lost_while_we_start(self):
        for delay in range(60):
            process = self.start(NO_CUDA, "sleep", "1000")
            time.sleep(delay / 10_000)
            os.killpg(process.pid, signal.SIGTERM)
            self.assertIn(process.wait(DEADLINE), (-signal.SIGTERM, 128 + signal.SIGTERM))

    @staticmethod
    def default_signals():
        for number in signal.SIGINT, signal.SIGHUP:
            signal.signal(number, signal.SIG_DFL)

    def start_on_terminal(self, *words):
        def attach():
            self.default_signals()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        process = self.start(*words, stdin=terminal, preexec_fn=attach)
        os.close(terminal)
        self.read_until(process, "ready")
        return process, keyboard

    def test_ctrl_c_arrives_once(self):
        process, keyboard = self.start_on_terminal(NO_CUDA, sys.executable, "-c", WAIT_FOR_SIGNAL, int(signal.SIGINT))
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        os.write(keyboard, b"\x03")
        self.read_until(process, "received")
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGUSR2)
        self.assertNotIn("received", self.finish(process, 0))

    def test_ctrl_c_ends_us_as_it_ends_the_program(self):
        process, keyboard = self.start_on_terminal(*scenario("start", "say=ready", "pause"))
        os.write(keyboard, b"\x03")
        self.assertIn("ERROR SUMMARY", self.finish(process, -signal.SIGINT))

    def test_stop_and_continue(self):
        # The kernel ignores SIGTSTP in a group whose parent is in another session.
        words = [NO_CUDA, "sh", "-c", "echo ready; read line; echo $line"]
        process = self.start(*words, start_new_session=False, preexec_fn=os.setpgrp)
        self.read_until(process, "ready")
        process.send_signal(signal.SIGTSTP)
        self.assertEqual(os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]), signal.SIGTSTP)
        process.send_signal(signal.SIGCONT)
        self.assertIn("resumed", self.finish(process, 0, "resumed\n"))

    def test_program_ends_when_we_are_killed(self):
        process = self.start(*scenario("start", "say=ready", "pause"))
        self.read_until(process, "ready")
        process.kill()
        self.finish(process, -signal.SIGKILL)  # returns only when the program has closed the pipes too

"""Installs gmemcheck by each route, moves it, and uses it from there. Usage: test_install.py ROUTE"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parent.parent
BUILD = Path(os.environ["GMEMCHECK_BUILD"])
NVCC = Path(os.environ["NVCC"])
CMAKE = Path(os.environ["CMAKE"])
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")


def has_gpu():
    return bool(shutil.which("nvidia-smi")) and "GPU 0" in subprocess.getoutput("nvidia-smi --list-gpus")


class Route:
    """A subclass has install(), which returns the prefix that it filled."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name).resolve()

    def call(self, *command, status=0):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, f"{command}\n{done.stdout}{done.stderr}")
        return done.stdout

    def require(self, *programs):
        for program in programs:
            if not shutil.which(program):
                self.skipTest(f"{program} is not installed")

    def pack(self, generator, pattern):
        self.call(CMAKE.with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", self.folder)
        (package,) = self.folder.glob(pattern)
        return package

    def test_route(self):
        prefix = self.install().rename(self.folder / "moved")
        self.check_layout(prefix)
        self.check_library_loads(prefix)
        self.check_demo(prefix)
        self.check_cmake_package(prefix)

    def check_layout(self, prefix):
        self.assertEqual(os.listdir(prefix / "bin"), ["gmemcheck"])
        for path in ("man/man1/gmemcheck.1", "bash-completion/completions/gmemcheck", "doc/gmemcheck/copyright"):
            self.assertTrue((prefix / "share" / path).stat().st_size, path)

    def check_library_loads(self, prefix):
        for name in ("compute-sanitizer", "cuda-memcheck"):
            link = prefix / "lib/gmemcheck/compat" / name
            output = self.call(link, "--require-cuda-init", "no", "cat", "/proc/self/maps")
            self.assertIn(f"========= {name.upper()}\n", output)
            self.assertIn(str(prefix / "lib/gmemcheck/libgmemcheck.so"), output)

    def check_demo(self, prefix):
        arch = "-arch=native" if has_gpu() else "-arch=sm_90"
        self.call(NVCC, "-g", "-lineinfo", arch, prefix / "share/doc/gmemcheck/demo.cu", "-o", "demo")
        command = prefix / "bin/gmemcheck"
        self.assertRegex(
            self.call(command, "--inspect", "demo"), r"INSPECT SUMMARY: 1 kernels?, 1 access(es)?, 0 unchecked"
        )
        if has_gpu():
            self.assertRegex(
                self.call(command, "./demo", status=1), r"(?s)demo\.cu:10\n.*24 accesses.*SUMMARY: 1 error\n"
            )

    def check_cmake_package(self, prefix):
        self.call(CMAKE, "-S", HERE / "consumer", "-B", "consumer", f"-DCMAKE_PREFIX_PATH={prefix}")
        output = self.call(CMAKE.with_name("ctest"), "--test-dir", "consumer", "--output-on-failure")
        self.assertIn("0 tests failed out of 3", output)
        self.call(CMAKE.with_name("ctest"), "--test-dir", "consumer", "-T", "memcheck", "-R", "plain")
        (log,) = self.folder.glob("consumer/Testing/Temporary/MemoryChecker.*.log")
        self.assertIn(
            "LEAK SUMMARY: 0 bytes leaked in 0 allocations\n========= ERROR SUMMARY: 0 errors", log.read_text()
        )


class Install(Route, unittest.TestCase):
    def install(self):
        self.call(CMAKE, "--install", BUILD, "--prefix", self.folder / "prefix")
        return self.folder / "prefix"


class Tarball(Route, unittest.TestCase):
    def install(self):
        package = self.pack("TGZ", "*.tar.gz")
        self.call("tar", "xf", package)
        return self.folder / package.name.removesuffix(".tar.gz")


class Deb(Route, unittest.TestCase):
    def install(self):
        self.require("dpkg-shlibdeps", "file")
        package = self.pack("DEB", "*.deb")
        self.call("dpkg-deb", "--extract", package, "root")
        bundled = (self.folder / "root/usr/lib/gmemcheck/bundled").exists()
        depends = self.call("dpkg-deb", "--field", package, "Depends")
        for library in ["libc6"] if bundled else ["libc6", "libelf1", "libunwind8"]:
            self.assertIn(library, depends)
        return self.folder / "root/usr"


class Clone(Route, unittest.TestCase):
    """Builds the last commit, bundled and without its tests."""

    def install(self):
        self.require("git", "patchelf")
        if not (SOURCE / ".git").exists():
            self.skipTest("the source is not a git checkout")
        self.call("git", "clone", "--quiet", SOURCE.as_uri(), "clone")
        options = ["-DBUILD_TESTING=OFF", "-DGMEMCHECK_BUNDLE=ON", f"-DCUDAToolkit_ROOT={NVCC.parent.parent}"]
        self.call(CMAKE, "-S", "clone", "-B", "clone/build", *options)
        self.call(CMAKE, "--build", "clone/build", "--parallel", str(len(os.sched_getaffinity(0))))
        self.call(CMAKE, "--install", "clone/build", "--prefix", self.folder / "prefix")
        shutil.rmtree(self.folder / "clone")
        return self.folder / "prefix"

    def check_layout(self, prefix):
        super().check_layout(prefix)
        bundled = prefix / "lib/gmemcheck/bundled"
        for binary in (prefix / "bin/gmemcheck", prefix / "lib/gmemcheck/libgmemcheck.so", bundled / "libunwind.so.8"):
            for name, path in re.findall(r"(\S+) => (\S+)", self.call("env", "-u", "LD_LIBRARY_PATH", "ldd", binary)):
                self.assertTrue(GLIBC.match(name) or Path(path).resolve().parent == bundled, f"{binary} needs {path}")
        if shutil.which("dpkg-query"):
            for library in bundled.glob("*.so*"):
                self.assertTrue((bundled / "licenses" / f"{library.name}.copyright").exists(), library)


if __name__ == "__main__":
    result = unittest.main(exit=False, verbosity=2).result
    sys.exit(77 if result.skipped else not result.wasSuccessful())

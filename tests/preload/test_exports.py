"""The library brings nothing into a program but its hooks."""

import os
import re
import subprocess
import sys
import unittest

LIBRARY = os.environ["GMEMCHECK_LIBRARY"]
OTHER_EXPORTS = {
    "dlsym",
    "_exit",
    "_Exit",
    "InitializeInjectionNvtxExtension",
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
}


def output(*command, env=None):
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


def exports(path):
    return {line.split()[-1] for line in output("nm", "-D", "--defined-only", path).splitlines()}


class Exports(unittest.TestCase):
    def test_only_hooks_are_exported(self):
        self.assertEqual({name for name in exports(LIBRARY) if not re.match("cu[A-Z]", name)}, OTHER_EXPORTS)

    def test_every_twin_of_a_hook_is_hooked(self):
        """A per-thread twin that went unhooked would launch a rewritten kernel without its added argument."""
        hooks, driver = exports(LIBRARY), exports(os.environ["CUDA_DRIVER_STUB"])
        self.assertEqual({name + twin for name in hooks for twin in ("_ptsz", "_ptds")} & driver - hooks, set())
        takes_kernels = r"cuLaunch|cuGraph\w*(AddKernelNode|KernelNodeSetParams|AddNode)|cu(Module|Library)Load"
        self.assertEqual({name for name in driver if re.match(takes_kernels, name)} - hooks, set())

    def test_every_copy_is_hooked(self):
        """A symbol with a second version takes 32-bit pointers, except for the batches."""
        hooks, driver = exports(LIBRARY), exports(os.environ["CUDA_DRIVER_STUB"])
        copies = r"cuMem(cpy|set|BatchDecompress)|cuStream\w*(Value|MemOp)|cuGraph\w*(Memcpy|Memset|MemOp)Node(Set|$)"
        obsolete = {name for name in driver if re.match("cuMem(?!.*Batch)", name) and name + "_v2" in driver}
        self.assertEqual({name for name in driver if re.match(copies, name)} - obsolete - hooks, set())

    def test_it_needs_only_the_c_library(self):
        needed = set(re.findall(r"NEEDED.*\[([a-z]+)", output("readelf", "-d", LIBRARY)))
        self.assertLessEqual(needed, {"libc", "libdl", "libpthread", "ld"})

    def test_without_a_driver_its_symbols_are_not_found(self):
        script = "import ctypes; print(hasattr(ctypes.CDLL(None), 'cuInit'))"
        self.assertEqual(output(sys.executable, "-c", script, env={**os.environ, "LD_PRELOAD": LIBRARY}), "False\n")

"""--inspect."""

import os
import re
import struct

from support import CUBIN, FIXTURES, NOT_CHECKED, CommandTest

SUMMARY = "INSPECT SUMMARY: 2 kernels, 3 accesses, 0 unchecked\n"


class Inspect(CommandTest):
    def test_every_kind_of_file(self):
        for name in "kernels.cubin", "kernels.fatbin", "kernels.o", "relocatable.o":
            for arch in [], ["--arch", "sm_90"], ["--arch=sm_90a"]:
                self.assertEqual(self.check(0, "--inspect", FIXTURES / name, *arch), SUMMARY)

    def test_only_code_that_the_gpu_would_run(self):
        self.assertEqual(self.check(0, "--inspect", FIXTURES / "two.fatbin", "--arch=sm_89"), SUMMARY)
        self.assertIn("4 kernels, 6 accesses", self.check(0, "--inspect", FIXTURES / "two.fatbin"))
        for file, arch in ("two.fatbin", "sm_75"), ("kernels.cubin", "sm_80"), ("kernels.cubin", "sm_100"):
            output = self.check(NOT_CHECKED, "--inspect", FIXTURES / file, "--arch", arch)
            self.assertIn(f"1 image with no code that {arch} can run", output)

    def test_what_cannot_be_checked_is_listed_and_fails(self):
        image = bytearray(CUBIN.read_bytes())
        store = re.search(rb"\x86\x79\x00.{5}\x04\x19\x10\x0c", image, re.DOTALL)
        image[store.start() : store.start() + 2] = b"\xff\x7f"  # an opcode that does not exist
        (self.folder / "odd").write_bytes(image)
        output = self.check(NOT_CHECKED, "--inspect", "odd")
        self.assertRegex(output, r"UNCHECKED: .* at (fill|scale).*: \w+")
        self.assertRegex(output, r"INSPECT SUMMARY: 2 kernels, \d+ accesses, [1-9]\d* unchecked\n$")

    def peak_mib(self, file, wanted):
        process = self.start("--inspect", file)
        self.assertIn(wanted, process.stdout.read())
        return os.wait4(process.pid, 0)[2].ru_maxrss >> 10

    def test_memory_does_not_grow_with_the_file(self):
        """The second fatbin's magic number lies across two of the steps in which a file is searched."""
        fatbin = (FIXTURES / "kernels.fatbin").read_bytes()
        step = (4 << 20) - 3
        with (self.folder / "large").open("wb") as file:
            file.write(fatbin)
            file.seek(32 * step + 1, os.SEEK_CUR)
            file.write(fatbin)
        self.assertLess(self.peak_mib("large", "4 kernels"), 64)

    def test_large_images_are_unpacked_one_at_a_time(self):
        block, count = 1 << 17, 1024
        runs = [(block << 3 | 2 | (n == count - 1)).to_bytes(4, "little") for n in range(count)]  # of zeros, in zstd
        packed = b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(runs)
        entry = struct.pack("<HHIQI8xI8xQ8xQ", 2, 0x101, 64, len(packed), len(packed), 90, 0x8000, block * count)
        fatbin = struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry + packed)) + entry + packed
        (self.folder / "bombs").write_bytes(4 * fatbin)
        self.assertLess(self.peak_mib("bombs", "not an ELF file"), 160)

    def test_ptx_alone_is_said_so_and_does_not_pass(self):
        output = self.check(NOT_CHECKED, "--inspect", FIXTURES / "kernels.ptx")
        self.assertIn("only PTX", output)
        self.assertTrue(output.endswith("INSPECT SUMMARY: 0 kernels, 0 accesses, 0 unchecked\n"))

    def test_bad_input(self):
        (self.folder / "empty").touch()
        for kind in "cubin", "fatbin", "o":
            whole = (FIXTURES / f"kernels.{kind}").read_bytes()
            (self.folder / kind).write_bytes(whole[: len(whole) // 2])
            self.assertRegex(self.check(NOT_CHECKED, "--inspect", kind), "truncated|corrupt")
        for words, cause in (
            (["missing"], "No such file"),
            (["empty"], "empty"),
            (["."], "not a regular file"),
            ([FIXTURES / "static_program"], "no device code"),
            ([CUBIN, "--arch=sm_60"], "unsupported GPU sm_60"),
            ([CUBIN, "--arch=hopper"], "such as sm_90"),
            ([CUBIN, "--json=out"], "does not take --json"),
            ([CUBIN, "--log-file=out"], "does not take --log-file"),
        ):
            self.assertIn(cause, self.check(NOT_CHECKED, "--inspect", *words))

    def test_a_cubin_that_is_refused_is_dumped_too(self):
        image = bytearray(CUBIN.read_bytes())
        image[0x3E:0x40] = b"\x02\x01"  # e_shstrndx
        (self.folder / "odd").write_bytes(image)
        self.check(NOT_CHECKED, "--inspect", "odd", env={"GMEMCHECK_TEST_DUMP": "."})
        self.assertEqual([path.read_bytes() for path in self.folder.glob("*.cubin")], [image])

    def test_test_switches_reach_the_rewriter(self):
        results = set()
        for switch in "NOTHING", "FORCE_SPILL", "NO_OPTIMIZE":
            (self.folder / switch).mkdir()
            self.check(0, "--inspect", CUBIN, env={"GMEMCHECK_TEST_DUMP": switch, f"GMEMCHECK_TEST_{switch}": "1"})
            original, rewritten = sorted((self.folder / switch).iterdir())
            self.assertEqual(original.read_bytes(), CUBIN.read_bytes())
            results.add(rewritten.read_bytes())
        self.assertEqual(len(results), 3)

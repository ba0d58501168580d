"""Judges the symbolizers by nvdisasm, addr2line and the fixtures' source. Runs beside the built fixtures."""

import itertools
import os
import re
import subprocess
import tempfile
import unittest
from collections import Counter, namedtuple
from pathlib import Path

Frame = namedtuple("Frame", "symbol file line offset inlined")
Instruction = namedtuple("Instruction", "section owner offset text lines")

KERNELS = ("nested", "deep", "many_calls")
STACK_TOP = 0xFFFDC0
STACK_WORDS = 256


def run(*command, text=""):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def symbolize(mode, path, requests):
    def frame(text):
        symbol, file, *numbers = text.split("|")
        return Frame(symbol, file, *map(int, numbers))

    answers = run("./symbolize", mode, path, text="\n".join(map(str, requests))).splitlines()
    return [[frame(text) for text in answer.split("\t")[:-1]] for answer in answers]


def disassemble(cubin, *flags):
    """Every instruction, with the function or clone that owns it and its (file, line) chain."""
    instructions, lines, fresh = [], [], True
    for text in run(os.environ["NVDISASM"], "-c", *flags, cubin).splitlines():
        if found := re.match(r"\.text\.(\S+):", text):
            section = owner = found[1]
            lines = []
        elif found := re.match(r"(\$\S+):", text):
            owner = found[1]
        elif found := re.match(r'\s*//## File "(.*?)", line (\d+)', text):
            lines = [*([] if fresh else lines), (found[1], int(found[2]))]
            fresh = False
        elif found := re.match(r"\s*/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;", text):
            instructions.append(Instruction(section, owner, int(found[1], 16), found[2], lines))
            fresh = True
    return instructions


def locate(cubin, instructions):
    return symbolize("place", cubin, [f"{insn.section} {insn.offset}" for insn in instructions])


def plain(symbol):
    """The identifier in a clone's or an unqualified function's mangled name."""
    symbol = symbol.split("$")[-1]
    found = re.match(r"_Z(\d+)", symbol)
    return symbol[found.end() :][: int(found[1])] if found else symbol


def function_at(file, line):
    """The function whose source holds a line."""
    heads = re.findall(r"^\S.* (\w+)\(.*\)$", "\n".join(Path(file).read_text().splitlines()[:line]), re.M)
    return heads[-1]


class DevicePlaces(unittest.TestCase):
    def test_lines_agree_with_nvdisasm(self):
        """Only the innermost: nvdisasm reads no inlined calls from -G, and miscounts rows that ptxas repeated."""
        for cubin in ("sm_90.cubin", "sm_80.cubin", "linked.cubin", "debug.cubin", "linked_debug.cubin"):
            instructions = [insn for insn in disassemble(cubin, "-gi") if not re.match("NOP|BRA", insn.text)]
            self.assertGreater(len(instructions), 300)
            for insn, frames in zip(instructions, locate(cubin, instructions)):
                self.assertEqual((frames[0].file, frames[0].line), insn.lines[0], (cubin, insn))
                self.assertEqual(plain(frames[-1].symbol), plain(insn.owner))
                self.assertEqual([frame.inlined for frame in frames], [1] * (len(frames) - 1) + [0])

    def test_inline_chains_agree_with_the_source(self):
        for cubin in ("sm_90.cubin", "sm_80.cubin", "linked.cubin", "debug.cubin", "linked_debug.cubin"):
            loads = [insn for insn in disassemble(cubin) if re.match(r"LDG?\.", insn.text)]
            chains = set()
            for frames in locate(cubin, loads):
                names = tuple(plain(frame.symbol) for frame in frames)
                self.assertEqual(names, tuple(function_at(frame.file, frame.line) for frame in frames), cubin)
                for callee, caller in zip(names, frames[1:]):
                    self.assertIn(f"{callee}(", Path(caller.file).read_text().splitlines()[caller.line - 1])
                chains.add(names)
            self.assertIn(("element", "scaled", "leaf"), chains)
            self.assertIn(("element", "only_in_other_unit", "other_unit"), chains)

    def test_ptx_without_source_lines_gives_its_own(self):
        ptx = Path("calls.ptx").read_text().splitlines()
        stores = [insn for insn in disassemble("from_ptx.cubin") if insn.text.startswith("STG")]
        self.assertGreater(len(stores), 10)
        for (frame,) in locate("from_ptx.cubin", stores):
            self.assertEqual(frame.file, "PTX")
            self.assertIn("st.global", ptx[frame.line - 1])

    def test_without_line_tables_only_names_are_known(self):
        instructions = disassemble("bare.cubin")
        starts = {}
        for insn, frames in zip(instructions, locate("bare.cubin", instructions)):
            start = starts.setdefault(insn.owner, insn.offset)
            self.assertEqual(frames, [Frame(insn.owner.split("$")[-1], "", 0, insn.offset - start, 0)])

    def test_a_place_outside_the_code_has_no_frames(self):
        self.assertEqual(symbolize("place", "sm_90.cubin", ["nested 0x100000"]), [[]])


class Thread:
    """Follows the stack pointer, moves and spills along straight code, knowing nothing of .debug_frame."""

    def __init__(self, registers, memory):
        self.registers, self.memory = dict(registers), dict(memory)

    def value(self, operand):
        return self.registers.get(operand, 0) if operand[0] == "R" else int(operand, 16)

    def step(self, text, return_address):
        if found := re.match(r"(?:IADD3|VIADD) R1, R1, (-?0x\w+)", text):
            self.registers["R1"] = (self.registers["R1"] + int(found[1], 16)) % 2**32
        elif found := re.match(r"LOP3.LUT R1, R1, (0x\w+)", text):
            self.registers["R1"] &= int(found[1], 16)
        elif found := re.match(r"STL(?:\.(\d+))? \[R1(?:\+(0x\w+))?\], R(\d+)", text):
            for i in range(int(found[1] or 32) // 32):
                address = self.registers["R1"] + int(found[2] or "0", 16) + 4 * i
                self.memory[address] = self.value(f"R{int(found[3]) + i}")
        elif found := re.match(r"MOV (R\d+), 32@(lo|hi)\(\(.*@srel", text):
            self.registers[found[1]] = divmod(return_address, 2**32)[found[2] == "lo"]
        elif found := re.match(r"(?:MOV|IMAD.MOV.U32) (R\d+),(?: RZ, RZ,)? (R\d+|0x\w+)(?:\.reuse)?$", text):
            if found[1] != "R1":
                self.registers[found[1]] = self.value(found[2])
        elif (found := re.match(r"\S+ (R\d+),", text)) and found[1] != "R1":
            self.registers[found[1]] = 0xDEAD0001

    def snapshot(self):
        stack = [self.memory.get(at, 0) for at in range(self.registers["R1"], STACK_TOP, 4)][:STACK_WORDS]
        return " ".join(map(str, [*(self.value(f"R{i}") for i in range(256)), len(stack), *stack]))


class Program:
    def __init__(self, cubin):
        self.code = {}
        for insn in disassemble(cubin):
            self.code.setdefault(insn.owner, []).append(insn)
        self.bases, address = {}, 0x7F0012340000
        for owner, code in self.code.items():
            if owner == code[0].section:
                self.bases[owner] = address
            address += -(-len(code) * 16 // 256) * 256

    def paths(self, owner, thread, callers):
        """Each way to reach a load or a call in `owner` and below, with the thread's state there."""
        for insn in self.code[owner]:
            if re.search(r"LDG?\.", insn.text):
                yield [insn, *callers], thread
            callee = re.search(r"CALL\S* `\((\S+)\)", insn.text)
            if callee and callee[1] in self.code and len(callers) < 4:
                yield from self.paths(callee[1], Thread(thread.registers, thread.memory), [insn, *callers])
            later_calls = (c.offset for c in self.code[owner] if c.offset > insn.offset and "CALL" in c.text)
            thread.step(insn.text, self.bases[insn.section] + next(later_calls, 0) + 16)
            if "RET" in insn.text:
                return


class DeviceStacks(unittest.TestCase):
    def unwind(self, cubin, kernel):
        """Pairs of the true and the unwound (function, offset) chains."""
        program, truths, requests = Program(cubin), [], []
        for chain, thread in program.paths(kernel, Thread({"R1": STACK_TOP}, {}), []):
            truths.append([(plain(insn.owner), insn.offset - program.code[insn.owner][0].offset) for insn in chain])
            place = chain[0]
            requests.append(
                f"{place.section} {place.offset} {kernel} {program.bases[place.section]} {thread.snapshot()}"
            )
        self.assertGreaterEqual(max(map(len, truths)), 3)
        stacks = symbolize("stack", cubin, requests)
        return zip(truths, ([(plain(f.symbol), f.offset) for f in frames if not f.inlined] for frames in stacks))

    def test_every_path_through_clones_is_unwound(self):
        for cubin, kernel in itertools.product(("sm_90", "sm_80", "bare"), KERNELS):
            for truth, unwound in self.unwind(f"{cubin}.cubin", kernel):
                self.assertEqual(unwound, truth, cubin)

    def test_absolute_calls_are_told_apart_by_their_low_bits(self):
        for cubin, kernel in itertools.product(("debug", "linked", "linked_debug"), KERNELS):
            paths = list(self.unwind(f"{cubin}.cubin", kernel))
            calls = {(callee[0], *call) for truth, _ in paths for callee, call in zip(truth, truth[1:])}
            alike = Counter((callee, caller, offset % 256) for callee, caller, offset in calls)
            for truth, unwound in paths:
                expected = truth[:1] + [
                    (caller, offset if alike[callee[0], caller, offset % 256] == 1 else 0)
                    for callee, (caller, offset) in zip(truth, truth[1:])
                ]
                self.assertEqual(unwound, expected, cubin)


class HostPlaces(unittest.TestCase):
    @staticmethod
    def addresses(program, functions="main|show"):
        symbols = re.findall(rf"(\w+) (\w+) [tT] (?:{functions})", run("nm", "-S", program))
        return [int(start, 16) + i for start, size in symbols for i in range(int(size, 16))]

    def test_chains_agree_with_addr2line(self):
        for program in ("host_dwarf4", "host_dwarf5"):
            addresses = self.addresses(program)
            answers = run("addr2line", "-afie", program, *map(hex, addresses)).split("0x0000")[1:]
            deepest = 0
            for answer, frames in zip(answers, symbolize("host", program, addresses)):
                theirs = [(name, file, int(line)) for name, file, line in re.findall(r"(\S+)\n(/.*):(\d+)", answer)]
                self.assertEqual([(frame.symbol.split(".")[0], frame.file, frame.line) for frame in frames], theirs)
                deepest = max(deepest, len(frames))
            self.assertGreaterEqual(deepest, 3)

    def test_the_first_rows_are_in_the_right_file(self):
        (frame,) = symbolize("host", "host_dwarf5", self.addresses("host_dwarf5", "from_header"))[0]
        self.assertEqual((Path(frame.file).name, function_at(frame.file, frame.line)), ("host.h", "from_header"))

    def test_separate_debug_files_are_used_only_if_they_match(self):
        addresses = self.addresses("host_dwarf5")
        with tempfile.TemporaryDirectory() as folder:
            run("objcopy", "--only-keep-debug", "--compress-debug-sections", "host_dwarf5", f"{folder}/app.debug")
            run("objcopy", "--strip-all", f"--add-gnu-debuglink={folder}/app.debug", "host_dwarf5", f"{folder}/app")
            self.assertEqual(symbolize("host", f"{folder}/app", addresses), symbolize("host", "host_dwarf5", addresses))
            run("objcopy", "--only-keep-debug", "host_dwarf4", f"{folder}/app.debug")
            self.assertEqual(symbolize("host", f"{folder}/app", addresses[:1]), [[Frame("", "", 0, 0, 0)]])

    def test_unreadable_files_give_an_empty_frame(self):
        for path in ("missing", ".", "calls.ptx"):
            self.assertEqual(symbolize("host", path, [4096]), [[Frame("", "", 0, 0, 0)]])


if __name__ == "__main__":
    unittest.main()

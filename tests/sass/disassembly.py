"""What nvdisasm says about instructions."""

import re
import subprocess
from collections import namedtuple

from driver import run

FILES = ("R", "UR", "P", "UP")
COLUMNS = {"GPR": 0, "UGPR": 1, "PRED": 2, "UPRED": 3}
INSTRUCTION = re.compile(r"\s+/\*([0-9a-f]{4,})\*/\s+(?:@(\S+)\s+)?([^\s;]+)\s*([^;]*?)\s*;")
READ, WRITTEN, LIVE = (
    str.maketrans(dict.fromkeys(" ^vx:", "0") | dict.fromkeys(on, "1")) for on in ("vx", "^x", "vx:")
)

# `marks` has a string for each register file, with a character for each register; none without life ranges.
Instruction = namedtuple("Instruction", "guard name modifiers operands marks")
Access = namedtuple("Access", "space kind size base scale uniform offset condition")

PLAIN = {
    **dict.fromkeys(("LDG", "LDGMC"), ("global", "read")),
    **dict.fromkeys(("ATOMG", "RED", "REDG"), ("global", "atomic")),
    **dict.fromkeys(("LDS", "LDSM"), ("shared", "read")),
    **dict.fromkeys(("STS", "STSM", "STAS", "UMEMSETS"), ("shared", "write")),
    **dict.fromkeys(("ATOMS", "REDAS", "SYNCS", "ARRIVES"), ("shared", "atomic")),
    "STG": ("global", "write"),
    "LD": ("generic", "read"),
    "ST": ("generic", "write"),
    "ATOM": ("generic", "atomic"),
    "LDL": ("local", "read"),
    "STL": ("local", "write"),
}
CONSTANT_LOADS = ("LDC", "ULDC", "LDCU")
TENSOR_COPIES = {"UTMALDG": "read", "UTMASTG": "write", "UTMAREDG": "atomic"}
FIXED_SIZES = {"LDSM": 16, "STSM": 16, "SYNCS": 8, "ARRIVES": 8, "UMEMSETS": 8}


def masks(instruction, table):
    return [int("0" + marks.translate(table)[::-1], 2) for marks in instruction.marks]


def listing_of(nvdisasm, path):
    """nvdisasm has no life ranges for cubins in the older format, or with 255 registers."""
    command = [nvdisasm, "-c", "-plr", "-lrm", "narrow", path]
    ranged = subprocess.run(command, capture_output=True, text=True, check=False)
    return run(nvdisasm, "-c", path) if ranged.returncode else ranged.stdout


def disassemble(nvdisasm, path):
    """Yields each section's name, its instructions by offset, and the offsets of its labels."""
    for section in listing_of(nvdisasm, path).split("\t.section\t.text.")[1:]:
        instructions, labels, waiting, files, starts = {}, {}, [], [], []
        for line in section.splitlines():
            text, _, table = line.partition("// |")
            cells = table.split("|")[:-1]
            if match := INSTRUCTION.match(text):
                marks = [""] * len(FILES) if files else []
                for file, start, cell in zip(files, starts, cells):
                    marks[file] = cell[start:]
                name, *modifiers = match[3].split(".")
                instructions[int(match[1], 16)] = Instruction(match[2], name, modifiers, match[4], marks)
                labels.update(dict.fromkeys(waiting, int(match[1], 16)))
                waiting = []
            elif match := re.match(r"(\S+):", text):
                waiting.append(match[1])
            elif "GPR" in table:
                files = [COLUMNS[cell.strip()] for cell in cells]
            elif "#" in table:
                starts = [cell.index("#") + 2 for cell in cells]
        yield section.split(",")[0], instructions, labels


def predicate_number(text):
    """As in an instruction: 7 is true, and 8 negates."""
    return 7 if not text else (7 if text[-1] == "T" else int(text[-1])) + 8 * text.startswith("!")


def size_of(instruction):
    if instruction.name in FIXED_SIZES:
        return FIXED_SIZES[instruction.name]
    for modifier in instruction.modifiers:
        if match := re.fullmatch(r"(?:[USF]|BF)?(8|16|32|64|128|256|E\dM\d)(?:x(\d+))?", modifier):
            return (int(match[1]) // 8 if match[1].isdigit() else 1) * int(match[2] or 1)
    return 4


def parse_address(text, space, kind, size, condition=None):
    words = 2 if space in ("global", "generic") else 1
    base, scale, uniform, offset = None, 1, None, 0
    for term in text.split("+"):
        name, _, suffix = term.partition(".")
        if re.fullmatch(r"R\d+", name):
            base, scale = (int(name[1:]), 1 if suffix == "U32" else words), int(suffix[1:]) if "X" in suffix else 1
        elif re.fullmatch(r"UR\d+", name):
            uniform = (int(name[2:]), words)
        elif name not in ("RZ", "URZ"):
            offset = int(name, 16)
    return Access(space, kind, size, base, scale, uniform, offset, predicate_number(condition))


def barrier_after(address):
    """The barrier that a copy signals is named by the register after its destination's."""
    base, uniform = (part and (part[0] + 1, 1) for part in (address.base, address.uniform))
    return address._replace(space="shared", kind="atomic", size=8, base=base, uniform=uniform, offset=0)


def bulk_accesses(instruction, target, source):
    spaces = [{"S": "shared", "G": "global"}[modifier] for modifier in instruction.modifiers[:2]]
    target = parse_address(target, spaces[0], "write" if instruction.name == "UBLKCP" else "atomic", 16)
    return [parse_address(source, spaces[1], "read", 16), target] + [barrier_after(target)] * (spaces[0] == "shared")


def accesses_of(instruction):
    """Returns None for an instruction with an address that is no access to check."""
    name, operands = instruction.name, instruction.operands.replace(".reuse", "")
    addresses = re.findall(r"(?<!desc)\[([^]]*)\]", operands)
    last = re.search(r"\], (!?P.)$", operands)
    if name in CONSTANT_LOADS:
        access = parse_address(addresses[1], "constant", "read", size_of(instruction))
        return [access] if access.base or access.uniform else []
    if not addresses or "c[" in operands.replace("desc[", ""):
        return []
    if name == "LDGSTS":
        source = parse_address(addresses[1], "global", "read", size_of(instruction), last and last[1])
        return [source, parse_address(addresses[0], "shared", "write", source.size)]
    if name in ("UBLKCP", "UBLKRED"):
        return bulk_accesses(instruction, *addresses)
    if name in TENSOR_COPIES:
        barrier = barrier_after(parse_address(addresses[0], "shared", "write", 0))
        return [parse_address(addresses[1], "global", TENSOR_COPIES[name], 64)] + [barrier] * (name == "UTMALDG")
    if name == "UGETNEXTWORKID":
        response = parse_address(addresses[0], "shared", "write", 16)
        return [response, barrier_after(response)]
    if name not in PLAIN:
        return None
    access = parse_address(addresses[0], *PLAIN[name], size_of(instruction), last and last[1])
    return [access] + [barrier_after(access)] * (name in ("STAS", "REDAS"))

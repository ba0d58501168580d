"""Judges the decoder and liveness by nvdisasm, on every instruction."""

import json
import math
import re
from collections import Counter, namedtuple

import driver
from disassembly import FILES, LIVE, READ, WRITTEN, Access, accesses_of, disassemble, masks, predicate_number

Decoded = namedtuple(
    "Decoded",
    "offset guard uniform_guard inexact reads writes accesses unknown out_of_scope flow conditional target live",
)

NEVER = 15
UNPACKS = ("R2P", "UR2UP")
FLOWS = {"BRA": "branch", "BRX": "switch", "BRXU": "switch", "CALL": "call", "RET": "return", "EXIT": "exit"}
# They take an address, but move no data there.
NOT_ACCESSES = ("QSPC", "UTMACCTL", "CCTL")


def decode(options, path):
    functions = {}
    for line in map(json.loads, driver.run(options.tools / "decode", path).splitlines()):
        if isinstance(line, str):
            function = functions[line] = []
        else:
            function.append(Decoded(*line))
    return functions


def as_masks(spans):
    result = [0] * len(FILES)
    for file, first, count in spans:
        result[FILES.index(file)] |= (1 << count) - 1 << first
    return result


def missing(ours, theirs, what):
    for file, have, need in zip(FILES, ours, theirs):
        if lacking := need & ~have:
            yield f"{file}{lacking.bit_length() - 1} {what}"


def judge_registers(ours, theirs):
    if ours.guard != predicate_number(theirs.guard) or (theirs.guard and ours.uniform_guard != ("U" in theirs.guard)):
        yield "the guard differs"
    # nvdisasm charges a call or a return with what the calling convention allows.
    if ours.flow in ("call", "return"):
        return
    writes, written = as_masks(ours.writes), masks(theirs, WRITTEN)
    yield from missing(as_masks(ours.reads), masks(theirs, READ), "is read")
    if theirs.name != "LDGSTS":  # nvdisasm takes its condition for a result
        yield from missing(writes, written, "is written")
    if not ours.inexact and ours.guard != NEVER and theirs.name not in UNPACKS:
        writes[FILES.index("UR")] &= (1 << 63) - 1  # nvdisasm's table ends there
        yield from missing(written, writes, "is not written")


def exempt_from_liveness(instructions, labels):
    """nvdisasm holds R1 live to the end, as the rewriter does. It does not see what R2P or a callee writes, and
    takes a call or a return to need what the calling convention allows."""
    names = {theirs.name for theirs in instructions.values()}
    exempt = [1 << 1, 0, *(0x7F * (name in names) for name in UNPACKS)]
    callees = min((offset for label, offset in labels.items() if label.startswith("$")), default=math.inf)
    for offset, theirs in instructions.items():
        table = {"CALL": READ, "RET": LIVE}.get(theirs.name, WRITTEN if offset >= callees else None)
        for file, mask in enumerate(masks(theirs, table) if table else ()):
            exempt[file] |= mask
    return exempt


def judge_liveness(ours, theirs, exempt):
    live = [int(mask, 16) | more for mask, more in zip(ours.live, exempt)]
    yield from missing(live, masks(theirs, LIVE), "is live")


def as_access(space, kind, size, base, scale, uniform, offset, condition):
    base, uniform = (tuple(span[1:]) if span[2] else None for span in (base, uniform))
    return Access(space, kind, size, base, scale if base else 1, uniform, offset, condition)


def judge_accesses(ours, theirs):
    decoded, expected = [as_access(*access) for access in ours.accesses], accesses_of(theirs)
    if ours.unknown:
        yield "it is unknown"
    elif expected is None and not ours.out_of_scope and theirs.name not in NOT_ACCESSES:
        yield "it has an address, but is neither an access nor out of scope"
    elif decoded != (expected or []):
        yield f"decoded {decoded}, expected {expected}"


def judge_flow(ours, theirs, labels):
    if ours.flow != FLOWS.get(theirs.name, "next"):
        yield f"its flow is not '{ours.flow}'"
    has_condition = theirs.guard or re.search(r"\bU?P\d", theirs.operands) or {"DIV", "CONV"} & set(theirs.modifiers)
    if ours.flow != "next" and bool(has_condition) != ours.conditional:
        yield "its condition differs"
    label = re.search(r"`\((\S+)\)", theirs.operands)
    if theirs.name in ("BRX", "BRXU"):
        target = ours.offset + 16 + int(re.search(r"-?0x\w+", theirs.operands)[0], 16)
    else:
        target = labels.get(label[1]) if label and "ABS" not in theirs.modifiers else None
    if target != ours.target and not (theirs.name == "LEPC" and target is None):
        yield f"its target is {target}, not {ours.target}"


def judge(options, path):
    problems, counts, functions = [], Counter(), decode(options, path)
    for name, instructions, labels in disassemble(options.nvdisasm, path):
        exempt = exempt_from_liveness(instructions, labels)
        for ours in functions.get(name, []):
            if not (theirs := instructions.get(ours.offset)):
                continue  # padding
            found = [*judge_registers(ours, theirs), *judge_accesses(ours, theirs), *judge_flow(ours, theirs, labels)]
            found += judge_liveness(ours, theirs, exempt)
            text = " ".join((".".join((theirs.name, *theirs.modifiers)), theirs.operands))
            problems += [f"{name}+{ours.offset:#x}: {text}: {problem}" for problem in found]
            counts["instructions"] += 1
            counts["with life ranges"] += bool(theirs.marks)
            counts["accesses"] += len(ours.accesses)
            counts["branches"] += ours.flow != "next"
    return problems, counts


if __name__ == "__main__":
    driver.main(judge, __doc__)

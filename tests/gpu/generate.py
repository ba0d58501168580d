#!/usr/bin/env python3
"""Writes random kernels for cases/generated.cu: nests of loops, guards and calls around loads, stores and atomics.

No index is negative, and none depends on which thread runs first, so a model on the host can say what must happen.
"""

from __future__ import annotations

import argparse
import random
from pathlib import Path

INDENT = "    "
READABLE = ("words", "bytes", "pairs", "tile", "loaded")


class Writer:
    """Writes one kernel's body, and the functions that it calls."""

    def __init__(self, name: str, seed: str) -> None:
        self.name, self.random = name, random.Random(seed)
        self.functions: list[str] = []
        self.variables = 0

    def variable(self) -> str:
        self.variables += 1
        return f"v{self.variables}"

    def term(self, scope: list[str]) -> str:
        name, small = self.random.choice(scope), self.random.randint(2, 9)
        plain = [name, name, name, f"{name} * {self.random.choice((2, 3, 4, 8))}", f"{name} * step"]
        odd = [f"({name} & {2**small - 1})", f"{name} / {small}", f"{name} % {small}", f"({name} ^ {small})"]
        return self.random.choice([*plain, *odd, f"least({name}, {small * 7})", f"int(hash % {small * 5})"])

    def index(self, scope: list[str]) -> str:
        terms = [self.term(scope[-1:]), *(self.term(scope) for _ in range(self.random.randint(0, 2)))]
        return " + ".join(terms + [str(self.random.randint(1, 40))] * self.random.randint(0, 1))

    def condition(self, scope: list[str]) -> str:
        name, small = self.random.choice(scope), self.random.randint(2, 5)
        tests = [f"{name} % {small} == 0", f"{name} < {small * small}", f"{name} >= n", f"hash >> 9 & {small}"]
        return self.random.choice(tests)

    def access(self, scope: list[str]) -> list[str]:
        """Neighbouring elements share a base register, and may be guarded apart."""
        base, array = self.variable(), self.random.choice((*READABLE, "marks", "counts"))
        lines = [f"int {base} = {self.index(scope)};"]
        for distance in self.random.sample(range(12), self.random.choice((1, 1, 2, 4))):
            at = f"{base} + {distance}"
            guard = f"if ({self.condition(scope)}) " * (self.random.random() < 0.3)
            forms = {"marks": f"marks[{at}] = {at} + 1;", "counts": f"add(counts + ({at}), 1 + hash % 7);"}
            lines.append(guard + forms.get(array, f"hash = hash * 31 + folded({array}[{at}]);"))
        return lines

    def loop(self, scope: list[str], depth: int) -> list[str]:
        i, trips = self.variable(), self.random.choice(("n", "n", "n + 3", "t % 5", str(self.random.randint(1, 6))))
        header = self.random.choice(
            [
                f"int {i} = 0; {i} < {trips}; {i}++",
                f"int {i} = {trips}; {i} > 0; {i}--",
                f"int {i} = t; {i} < n * 20; {i} += 48",
                f"int {i} = 1; {i} <= {trips}; {i} *= 2",
                f"int {i} = 0; {i} < {trips}; {i} += step",
            ]
        )
        body = self.block([*scope, i], depth + 1)
        if self.random.random() < 0.3:
            leave = self.random.choice(("break", "continue", "return hash"))
            body.insert(self.random.choice((0, len(body))), f"{INDENT}if ({self.condition([i, 't'])}) {leave};")
        return ["ROLLED"] * (depth > 0 or self.random.random() < 0.4) + [f"for ({header}) {{", *body, "}"]

    def branch(self, scope: list[str], depth: int) -> list[str]:
        otherwise = ["} else {", *self.block(scope, depth + 1)] if self.random.random() < 0.5 else []
        return [f"if ({self.condition(scope)}) {{", *self.block(scope, depth + 1), *otherwise, "}"]

    def call(self, scope: list[str], depth: int) -> list[str]:
        name = f"{self.name}_{self.variable()}"
        self.function(name, "CALLED", depth + 1)
        return [f"hash = {name}(arrays, t, {self.random.choice(scope)}, hash);"]

    def block(self, scope: list[str], depth: int) -> list[str]:
        lines = []
        for _ in range(self.random.randint(1, 2) if depth else 4):
            nested = self.random.choice((self.loop, self.loop, self.branch, self.call))
            lines += nested(scope, depth) if self.random.random() < 0.7 - 0.25 * depth else self.access(scope)
        return [INDENT + line for line in lines]

    def function(self, name: str, kind: str, depth: int) -> None:
        header = f"template <class A> {kind} unsigned {name}(A arrays, int t, int x, unsigned hash)"
        body = self.block(["x", "t"], depth)
        self.functions.append("\n".join([header, "{", f"{INDENT}UNPACK(arrays);", *body, f"{INDENT}return hash;", "}"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--kernels", type=int, default=100)
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    parts = []
    for number in range(args.kernels):
        writer = Writer(f"body_{number}", f"{args.seed}/{number}")
        writer.function(writer.name, "INLINED", 0)
        parts += [*writer.functions, f"GENERATED_KERNEL(generated_{number}, {writer.name})"]
    args.output.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()

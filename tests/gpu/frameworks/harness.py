"""Runs a module's case_NAME(bad) functions with the command line and output of the CUDA case programs."""

from __future__ import annotations

import hashlib
import signal
import sys
import traceback
from typing import Any


def record(label: str, array: Any, exact: bool = True) -> None:
    """Prints a digest of a NumPy array, which the runner compares with that of a run without gmemcheck."""
    if exact:
        print(f"value {label} = {hashlib.sha256(array.tobytes()).hexdigest()[:12]}")
    else:
        magnitudes = abs(array).astype("float64")
        print(f"value {label} ~ {magnitudes.sum():.8g} {magnitudes.max():.8g}")


def main() -> None:
    variant, seconds, *names = sys.argv[1:]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for name in names:
        print("begin", name)
        signal.alarm(int(seconds))
        try:
            getattr(sys.modules["__main__"], f"case_{name}")(int(variant == "bad"))
        except Exception as error:
            traceback.print_exc()
            line = traceback.extract_tb(error.__traceback__)[1].lineno
            print(f"FAILED line {line}: {type(error).__name__}: {' '.join(str(error).split())[:200]}")
        print("end", name)

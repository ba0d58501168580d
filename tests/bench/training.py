"""Times PyTorch training steps on random data. Usage: training.py REPETITIONS GROUP [REGEX], as the CUDA programs."""

import hashlib
import importlib.util
import os
import re
import statistics
import sys
import time
from pathlib import Path

if importlib.util.find_spec("torch") is None:
    sys.exit(77)

# The models are those that the framework tests check.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gpu" / "frameworks"))
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

import torch
from models import Training, resnet18, transformer

STEPS = {
    "resnet18_fp32": lambda: Training(*resnet18(batch=32, pixels=224)),
    "resnet18_bf16": lambda: Training(*resnet18(batch=128, pixels=224), bf16=True),
    "transformer_fp32": lambda: Training(*transformer(batch=16, tokens=256, width=512, layers=4)),
    "transformer_bf16": lambda: Training(*transformer(batch=64, tokens=512, width=512, layers=4), bf16=True),
}


def timed_step(training: Training) -> float:
    start = time.perf_counter()
    training.step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6


def measure(name: str, repetitions: int) -> None:
    """The checksum is of the first loss: later ones depend on the order of atomic additions in backward kernels."""
    torch.manual_seed(0)
    training = STEPS[name]()
    checksum = hashlib.sha256(training.step().item().hex().encode()).hexdigest()[:16]
    if repetitions > 1:
        timed_step(training)
    print("result", name, statistics.median(timed_step(training) for _ in range(repetitions)), checksum, flush=True)


def main(repetitions: str, group: str, pattern: str = "") -> int:
    if not torch.cuda.is_available():
        return 77
    if group == "torch_startup":
        x = torch.ones(256, 256, device="cuda")
        return 0 if (x @ x).relu().sum().item() == 256**3 else 1
    for name in filter(re.compile(pattern).search, STEPS):
        measure(name, int(repetitions))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Training through torch.compile, whose kernels come from Triton."""

import os

os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "2"

import harness
import torch
from models import Training, resnet18, transformer
from torch_helpers import train


def train_compiled(problem, mode):
    """With reduce-overhead the first step warms up, the second is captured and the third is a replay."""
    model, inputs, targets = problem
    train(Training(torch.compile(model, mode=mode), inputs, targets, bf16=True), steps=3)


def case_compiled_transformer_in_graphs(bad):
    torch.manual_seed(0)
    train_compiled(transformer(batch=3, tokens=40, width=64, layers=1), "reduce-overhead")


def case_compiled_resnet(bad):  # slow
    torch.manual_seed(0)
    train_compiled(resnet18(batch=8, pixels=64), "default")


if __name__ == "__main__":
    harness.main()

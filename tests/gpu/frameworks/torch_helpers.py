"""What the PyTorch tests share."""

from __future__ import annotations

from typing import Any

import harness
import torch
from models import Training


def record(label: str, result: Any, exact: bool = True) -> None:
    """Takes a tensor of any type and layout, or a sequence of them."""
    if not isinstance(result, torch.Tensor):
        for number, part in enumerate(result):
            record(f"{label}[{number}]", part, exact)
        return
    tensor = result.detach().to_dense().cpu().resolve_conj()
    harness.record(label, (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(), exact)


def train(training: Training, steps: int = 2) -> None:
    """Backward kernels add in any order, so the figures are only nearly repeatable."""
    for step in range(steps):
        record(f"loss {step}", training.step(), exact=False)
        if step == 0:
            gradients = [parameter.grad.flatten() for parameter in training.model.parameters()]
            record("gradient norm", torch.cat(gradients).norm(), exact=False)


def unchecked_view(tensor: torch.Tensor, elements: int) -> torch.Tensor:
    """A tensor at the same address that neither knows the first one's size nor keeps it alive."""

    class Foreign:
        __cuda_array_interface__ = tensor.__cuda_array_interface__ | {"shape": (elements,)}

    return torch.as_tensor(Foreign(), device="cuda")

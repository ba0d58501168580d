"""PyTorch's allocator over virtual memory mappings that grow and shrink."""

import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"

import harness
import torch
from models import Training, transformer
from torch_helpers import train, unchecked_view


def case_training_with_expandable_segments(bad):
    torch.manual_seed(0)
    train(Training(*transformer(batch=3, tokens=37, width=128, layers=1)))
    assert all(segment["is_expandable"] for segment in torch.cuda.memory_snapshot())


def case_tensors_across_mappings(bad):
    for millions in (30, 5, 70):
        assert torch.ones(millions * 1_000_000, dtype=torch.int8, device="cuda").sum().item() == millions * 1_000_000
        torch.cuda.empty_cache()


def case_overflow_in_an_expandable_segment(bad):
    tensor = torch.zeros(1024, dtype=torch.int16, device="cuda")  # ALLOCATED
    # FAULT out-of-bounds global write 2 offset=2048 bytes=2048 line=-
    unchecked_view(tensor, 1024 + bad).fill_(1)  # LAUNCHED
    assert tensor.sum().item() == 1024


if __name__ == "__main__":
    harness.main()

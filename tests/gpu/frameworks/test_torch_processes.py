"""A tensor shared with another process, and NCCL with a single rank."""

import os

os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")

import harness
import torch
import torch.distributed as distributed


def double_in_place(tensors):
    tensors.pop().mul_(2)
    torch.cuda.synchronize()


def case_tensor_shared_with_a_child(bad):
    tensors = [torch.ones(1001, device="cuda") for _ in range(3)]
    child = torch.multiprocessing.get_context("spawn").Process(target=double_in_place, args=([tensors[1]],))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert [tensor.sum().item() for tensor in tensors] == [1001, 2002, 1001]


def case_nccl_single_rank(bad):  # alone
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    values = torch.arange(1001.0, device="cuda")
    gathered = torch.empty_like(values)
    # With one rank a plain sum is no work at all, but a scaled one launches a kernel.
    distributed.all_reduce(values, distributed._make_nccl_premul_sum(2.0))
    distributed.all_gather_into_tensor(gathered, values)
    assert gathered.tolist() == list(range(0, 2002, 2))
    distributed.destroy_process_group()


if __name__ == "__main__":
    harness.main()

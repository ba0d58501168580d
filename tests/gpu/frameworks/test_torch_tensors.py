"""Faults inside PyTorch's memory pool. Each case has its own element type, and so its own kernel."""

import harness
import torch
from torch_helpers import unchecked_view


def case_overflow_of_512n_bytes(bad):
    tensor = torch.zeros(1024, device="cuda")  # ALLOCATED
    neighbour = torch.zeros(1024, device="cuda")
    # FAULT out-of-bounds global write 4 offset=4096 bytes=4096 line=-
    unchecked_view(tensor, 1024 + bad).fill_(1)  # LAUNCHED
    assert tensor.sum().item() == 1024
    assert neighbour.sum().item() == 0


def case_overflow_of_512n_plus_4_bytes(bad):
    tensor = torch.zeros(1025, dtype=torch.int32, device="cuda")  # ALLOCATED
    # FAULT out-of-bounds global write 4 offset=4100 bytes=4100 line=-
    unchecked_view(tensor, 1025 + bad).fill_(1)  # LAUNCHED
    assert tensor.sum().item() == 1025


def case_overflow_of_a_large_tensor(bad):
    tensor = torch.zeros(20 << 20, dtype=torch.uint8, device="cuda")
    # FAULT out-of-bounds global write 1 offset=20971520 line=-
    unchecked_view(tensor, (20 << 20) + bad).fill_(1)  # LAUNCHED
    assert tensor.sum().item() == 20 << 20


def case_tensor_used_after_free(bad):
    owners = [torch.zeros(1, dtype=torch.float64, device="cuda")]  # ALLOCATED
    stale = unchecked_view(owners[0], 1)
    if bad:
        owners.clear()  # FREED
    # FAULT use-after-free global write 8 bytes=8 line=-
    stale.fill_(1)  # LAUNCHED
    torch.cuda.synchronize()


def case_tensor_freed_while_another_stream_uses_it(bad):
    side = torch.cuda.Stream()
    tensor = torch.ones(1000, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        total = tensor.sum()
    tensor.record_stream(side)
    del tensor
    torch.zeros(1000, device="cuda")
    torch.cuda.synchronize()
    assert total.item() == 1000


def case_tensor_freed_between_replays(bad):
    owners = [torch.zeros(1, dtype=torch.int16, device="cuda")]  # ALLOCATED
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # FAULT use-after-free global write 2 bytes=2 line=-
        owners[0].fill_(1)
    graph.replay()
    if bad:
        owners.clear()  # FREED
    graph.replay()
    torch.cuda.synchronize()


def small_network():
    return torch.nn.Sequential(torch.nn.Linear(32, 48), torch.nn.ReLU(), torch.nn.Dropout(), torch.nn.Linear(48, 8))


def case_graphed_callable(bad):
    network = torch.cuda.make_graphed_callables(small_network().cuda(), (torch.ones(4, 32, device="cuda"),))
    for _ in range(3):
        network(torch.ones(4, 32, device="cuda")).sum().backward()
        torch.cuda.empty_cache()
    torch.cuda.synchronize()


def case_compiled_graphs_reuse_their_freed_inputs(bad):
    """Without a backward pass, an input that was saved for it is freed outside any capture."""
    network = torch.compile(small_network().cuda(), mode="reduce-overhead")
    for backward in (False, False, False, False, True, True, True, False, True):
        torch.compiler.cudagraph_mark_step_begin()
        network.zero_grad()
        loss = network(torch.ones(4, 32, device="cuda")).sum()
        if backward:
            loss.backward()
        del loss
        torch.cuda.empty_cache()
    torch.cuda.synchronize()


def case_allocator_statistics(bad):
    before = torch.cuda.memory_allocated()
    tensor = torch.empty(12345, device="cuda")
    assert tensor.data_ptr() % 512 == 0
    assert tensor.untyped_storage().nbytes() == 4 * 12345
    del tensor
    assert torch.cuda.memory_allocated() == before
    torch.cuda.empty_cache()


if __name__ == "__main__":
    harness.main()

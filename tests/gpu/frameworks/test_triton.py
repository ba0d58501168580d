"""Triton kernels, which have line tables by default."""

import harness
import torch
import triton
import triton.language as tl


@triton.jit
def double(out, values, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(values + at, mask=at < count)  # FAULT out-of-bounds global read 4 offset=1200 bytes=1200
    tl.store(out + at, 2 * value, mask=at < count)


def case_triton_mask_one_too_long(bad):
    values, out = torch.ones(300, device="cuda"), torch.zeros(301, device="cuda")
    double[(3,)](out, values, 300 + bad, BLOCK=128)  # LAUNCHED
    assert out.tolist() == [2] * 300 + [0]


@triton.jit
def product(c, a, b, m, n, k, BLOCK: tl.constexpr):
    rows = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    columns = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, BLOCK):
        inner = start + tl.arange(0, BLOCK)
        left = tl.load(a + rows * k + inner[None, :], mask=(rows < m) & (inner[None, :] < k), other=0.0)
        right = tl.load(b + inner[:, None] * n + columns, mask=(inner[:, None] < k) & (columns < n), other=0.0)
        total += tl.dot(left, right)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def case_triton_pipelined_product(bad):
    """Masked cp.async copies and warp-group products. Small integers make the sums exact."""
    a, b = torch.randint(4, (100, 208)).half(), torch.randint(4, (208, 80)).half()
    c = torch.empty(100, 80, device="cuda")
    product[(2, 2)](c, a.cuda(), b.cuda(), 100, 80, 208, BLOCK=64, num_stages=3)
    assert torch.equal(c.cpu(), a.float() @ b.float())


@triton.jit
def increment_tiles(matrix, rows, columns, BLOCK: tl.constexpr):
    tiles = tl.make_tensor_descriptor(matrix, [rows, columns], [columns, 1], [BLOCK, BLOCK])
    corner = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
    tiles.store(corner, tiles.load(corner) + 1)


def case_triton_tensor_maps_built_on_the_device(bad):
    if not hasattr(tl, "make_tensor_descriptor"):
        print("skipped this Triton has no tensor descriptors")
        return
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    matrix = torch.zeros(50, 48, device="cuda")
    increment_tiles[(2, 2)](matrix, 50, 48, BLOCK=32)
    assert matrix.tolist() == [[1] * 48] * 50


if __name__ == "__main__":
    harness.main()

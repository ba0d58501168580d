"""A sweep of PyTorch's operators, on sizes that leave their tiles partly full."""

import harness
import torch
import torch.nn.functional as F
from torch import fft, linalg
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_helpers import record

torch.set_default_device("cuda")


def rand(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def below(limit, *shape):
    return torch.randint(limit, shape)


def positive_definite(*shape):
    matrix = rand(*shape)
    return matrix @ matrix.mT + shape[-1] * torch.eye(shape[-1])


def with_gradients(function, *inputs):
    inputs = [tensor.requires_grad_() for tensor in inputs]
    output = function(*inputs)
    return output, *torch.autograd.grad(output, inputs, torch.randn_like(output))


def sweep(exact, **operators):
    for name, operator in operators.items():
        torch.manual_seed(0)
        record(name, operator(), exact)


def case_elementwise_and_reductions(bad):
    sweep(
        exact=True,
        broadcast=lambda: rand(33, 1, 7) * rand(5, 7) + 1,
        unaligned=lambda: torch.exp(rand(10007)[3:]),
        casts=lambda: rand(1001).half().bfloat16().to(torch.int8),
        where=lambda: torch.where(rand(777) > 0, rand(777), 0),
        bessel=lambda: torch.special.i1(rand(501)),
        complex_product=lambda: rand(301, dtype=torch.complex64) * (1 + 2j),
        sum=lambda: rand(100003).sum(0),
        column_means=lambda: rand(1001, 37).mean(0),
        variance=lambda: rand(37, 1001).var(1),
        argmax=lambda: rand(13, 4099).argmax(1),
        logsumexp=lambda: rand(65, 129).logsumexp(1),
        cumsum=lambda: below(9, 100003).cumsum(0),
        cummax=lambda: rand(17, 301).cummax(1),
        norm=lambda: linalg.vector_norm(rand(19, 513), 3, 1),
        dropout=lambda: F.dropout(rand(10001), 0.3),
        randperm=lambda: torch.randperm(10007),
        multinomial=lambda: torch.multinomial(rand(5, 301).abs(), 7),
        foreach=lambda: torch._foreach_add([rand(n) for n in (1, 77, 70001)], 2),
    )


def case_sorting_and_indexing(bad):
    sweep(
        exact=True,
        sort=lambda: rand(100003).sort(stable=True),
        sort_rows=lambda: rand(37, 301).sort(stable=True),
        topk=lambda: rand(9, 50021).topk(17).values,
        kthvalue=lambda: rand(11, 999).kthvalue(400).values,
        median=lambda: rand(10001).median(0).values,
        mode=lambda: below(9, 7, 301).mode().values,
        unique=lambda: below(500, 10001).unique(return_inverse=True, return_counts=True),
        searchsorted=lambda: torch.searchsorted(rand(1001).sort().values, rand(333)),
        bincount=lambda: below(100, 10001).bincount(),
        histc=lambda: rand(10001).histc(31),
        nonzero=lambda: torch.nonzero(rand(101, 103) > 1),
        masked_select=lambda: rand(10001)[rand(10001) > 0],
        gather=lambda: rand(31, 77).gather(1, below(77, 31, 13)),
        index_select=lambda: rand(301, 33).index_select(0, below(301, 99)),
        scatter_add=lambda: below(9, 77).scatter_add(0, below(77, 1001), below(9, 1001)),
        index_put=lambda: below(9, 301).index_put((below(301, 999),), below(9, 999), accumulate=True),
        cat=lambda: torch.cat([rand(7, n, dtype=torch.half) for n in (1, 13, 100)], 1),
        permute=lambda: rand(7, 11, 13).permute(2, 0, 1).clone(memory_format=torch.contiguous_format),
        roll_and_flip=lambda: rand(33, 35).roll(5, 1).flip(0),
        repeat_interleave=lambda: rand(101).repeat_interleave(below(4, 101)),
        tril=lambda: rand(3, 35, 37).tril(),
    )


def case_layers(bad):
    half = torch.half
    sweep(
        exact=False,
        conv1d=lambda: with_gradients(F.conv1d, rand(3, 5, 101), rand(7, 5, 3)),
        conv2d_half=lambda: with_gradients(F.conv2d, rand(3, 8, 19, 21, dtype=half), rand(16, 8, 3, 3, dtype=half)),
        conv3d=lambda: with_gradients(F.conv3d, rand(2, 3, 7, 9, 11), rand(5, 3, 3, 3, 3)),
        depthwise=lambda: with_gradients(lambda x, w: F.conv2d(x, w, groups=6), rand(2, 6, 17, 19), rand(6, 1, 3, 3)),
        transposed=lambda: with_gradients(F.conv_transpose2d, rand(2, 5, 9, 11), rand(5, 3, 4, 4)),
        max_pool=lambda: with_gradients(lambda x: F.max_pool2d(x, 3, 2, 1), rand(2, 3, 17, 19)),
        average_pool=lambda: with_gradients(lambda x: F.adaptive_avg_pool2d(x, 5), rand(2, 3, 17, 19)),
        layer_norm=lambda: with_gradients(lambda x, w: F.layer_norm(x, [301], w), rand(37, 301), rand(301)),
        group_norm=lambda: with_gradients(lambda x: F.group_norm(x, 3), rand(2, 9, 7, 11)),
        softmax=lambda: with_gradients(lambda x: x.softmax(1), rand(13, 5003)),
        embedding=lambda: with_gradients(lambda w: F.embedding(below(101, 4001), w), rand(101, 33)),
        embedding_bag=lambda: with_gradients(lambda w: F.embedding_bag(below(101, 7, 9), w), rand(101, 33)),
        interpolate=lambda: with_gradients(lambda x: F.interpolate(x, 23, mode="bicubic"), rand(2, 3, 9, 11)),
        grid_sample=lambda: F.grid_sample(rand(2, 3, 9, 11), rand(2, 5, 7, 2), align_corners=False),
        reflection=lambda: with_gradients(lambda x: F.pad(x, (3, 2, 1, 4), "reflect"), rand(2, 3, 9, 11)),
        unfold=lambda: F.unfold(rand(2, 3, 9, 11), 3, padding=1),
        lstm=lambda: torch.nn.LSTM(13, 17, 2)(rand(5, 3, 13))[0],
        ctc=lambda: F.ctc_loss(rand(21, 2, 9).log_softmax(2), 1 + below(8, 2, 5), [21, 19], [5, 3]),
    )


def attention(backend, dtype):
    with sdpa_kernel(backend):
        inputs = (rand(2, 3, 77, 64, dtype=dtype) for _ in range(3))
        return with_gradients(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), *inputs)


def case_products_and_attention(bad):
    bf16 = torch.bfloat16
    sweep(
        exact=True,
        fp32=lambda: rand(129, 67) @ rand(67, 255),
        fp64=lambda: rand(65, 33).double() @ rand(33, 31).double(),
        bf16=lambda: rand(264, 136, dtype=bf16) @ rand(136, 520, dtype=bf16),
        odd_half=lambda: rand(37, 41, dtype=torch.half) @ rand(41, 43, dtype=torch.half),
        batched=lambda: rand(5, 33, 17) @ rand(5, 17, 9),
        vector=lambda: rand(301, 1001) @ rand(1001),
        dot=lambda: rand(10001) @ rand(10001),
        linear=lambda: F.linear(rand(40, 72, dtype=bf16), rand(24, 72, dtype=bf16), rand(24, dtype=bf16)),
        distances=lambda: torch.cdist(rand(33, 7), rand(35, 7), p=1),
    )
    sweep(
        exact=False,
        flash=lambda: attention(SDPBackend.FLASH_ATTENTION, torch.half),
        efficient=lambda: attention(SDPBackend.EFFICIENT_ATTENTION, torch.float32),
        cudnn=lambda: attention(SDPBackend.CUDNN_ATTENTION, torch.half),
    )


def case_fourier_transforms(bad):  # alone
    sweep(
        exact=True,
        power_of_two=lambda: fft.fft(rand(5, 1024, dtype=torch.complex64)),
        prime=lambda: fft.fft(rand(3, 1009, dtype=torch.complex64)),
        real_and_back=lambda: fft.irfft(fft.rfft(rand(7, 300))),
        two_dimensions=lambda: fft.rfft2(rand(48, 50, dtype=torch.float64)),
    )


def case_factorizations(bad):  # alone
    sweep(
        exact=False,
        cholesky=lambda: linalg.cholesky(positive_definite(67, 67)),
        solve=lambda: linalg.solve(positive_definite(67, 67), rand(67, 3)),
        batched_inverse=lambda: linalg.inv(positive_definite(11, 9, 9)),
        triangular=lambda: linalg.solve_triangular(positive_definite(35, 35).triu(), rand(35, 5), upper=True),
        determinant=lambda: linalg.slogdet(rand(35, 35)),
        qr=lambda: linalg.qr(rand(67, 35)),
        svd=lambda: linalg.svdvals(rand(45, 35)),
        eigenvalues=lambda: linalg.eigvalsh(positive_definite(35, 35)),
        least_squares=lambda: linalg.lstsq(rand(67, 9), rand(67, 2)).solution,
    )


def sparse(rows, columns):
    return (rand(rows, columns) * (rand(rows, columns) > 1)).to_sparse()


def case_sparse(bad):
    sweep(
        exact=False,
        coo_product=lambda: torch.sparse.mm(sparse(101, 77), rand(77, 13)),
        csr_product=lambda: sparse(101, 77).to_sparse_csr() @ rand(77, 13),
        csr_vector=lambda: sparse(101, 77).to_sparse_csr() @ rand(77),
        sparse_product=lambda: torch.sparse.mm(sparse(51, 77), sparse(77, 33)),
        coalesce=lambda: (sparse(101, 77) + sparse(101, 77)).t().coalesce(),
        sparse_softmax=lambda: torch.sparse.softmax(sparse(31, 77), 1),
    )


if __name__ == "__main__":
    harness.main()

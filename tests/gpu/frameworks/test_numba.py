"""Numba kernels, which have line tables with lineinfo=True."""

import harness
import numpy

# numba-cuda still refers to this name, which NumPy 2.5 dropped.
numpy.row_stack = numpy.vstack

from numba import cuda, int32  # noqa: E402


@cuda.jit
def histogram(bins, values):
    counts = cuda.shared.array(64, int32)
    counts[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, values[i] % 64, 1)
    cuda.syncthreads()
    cuda.atomic.add(bins, cuda.threadIdx.x, counts[cuda.threadIdx.x])


def case_numba_histogram(bad):
    values = numpy.arange(10007, dtype=numpy.int32) ** 2
    bins = cuda.to_device(numpy.zeros(64, numpy.int32))
    histogram[7, 64](bins, cuda.to_device(values))
    assert bins.copy_to_host().tolist() == numpy.bincount(values % 64, minlength=64).tolist()


@cuda.jit(lineinfo=True)
def number(out, shift):
    i = cuda.grid(1)
    out[i + shift] = i  # FAULT out-of-bounds global write 4 thread=99 bytes=400


def case_numba_index_one_too_far(bad):
    out = cuda.device_array(100, numpy.int32)  # ALLOCATED
    number[1, 100](out, bad)  # LAUNCHED
    assert out.copy_to_host()[99] == 99 - bad


if __name__ == "__main__":
    harness.main()

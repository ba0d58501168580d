"""CuPy, which compiles its kernels with NVRTC."""

import inspect

import cupy
import harness


def case_cupy_operators(bad):
    values = cupy.random.default_rng(0).random((67, 67), dtype=cupy.float32)
    results = {
        "elementwise": cupy.sin(values) * values.T + 1,
        "reduction": values.sum(axis=0),
        "scan": (values * 9).astype(cupy.int32).cumsum(),
        "sort": cupy.sort(values.ravel()),
        "mask": values[values > 0.5],
        "product": values @ values,
        "fft": cupy.fft.fft(values[:, :64]),
    }
    for name, result in results.items():
        harness.record(name, result.get())


SOURCE_LINE = inspect.currentframe().f_lineno + 2
SOURCE = f"""#line {SOURCE_LINE} "{__file__}"
extern "C" __global__ void number(int *out, int shift)
{{
    out[threadIdx.x + shift] = threadIdx.x; // FAULT out-of-bounds global write 4 thread=99 bytes=400
}}
"""


def case_cupy_raw_kernel(bad):
    kernel = cupy.RawKernel(SOURCE, "number", options=("-lineinfo",))
    cupy.cuda.set_allocator(None)
    out = cupy.empty(100, cupy.int32)  # ALLOCATED
    kernel((1,), (100,), (out, cupy.int32(bad)))  # LAUNCHED
    assert out.get()[99] == 99 - bad


if __name__ == "__main__":
    harness.main()

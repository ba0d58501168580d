// cuBLAS matrix products: tuned kernels with no registers to spare.
#include "bench.h"

#include <cublas_v2.h>

template <class T> static void measure_gemm(int n, cudaDataType type)
{
    cublasHandle_t handle;
    CHECK(cublasCreate(&handle));
    auto a = random_reals<T>(n * n, 1), b = random_reals<T>(n * n, 2);
    DeviceArray<T> c(n * n);
    const float one = 1, zero = 0;
    measure(c, [&] {
        CHECK(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, a, type, n, b, type, n, &zero, c, type, n,
                           CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    });
    CHECK(cublasDestroy(handle));
}

BENCHMARK(cublas, cublas_gemm_fp32)
{
    measure_gemm<float>(2560, CUDA_R_32F);
}

BENCHMARK(cublas, cublas_gemm_bf16)
{
    measure_gemm<__nv_bfloat16>(6144, CUDA_R_16BF);
}

#include "samples.h"

#include "base/memory.h"

#define APP "/home/ann/sim/build/sim"
#define SOURCE "/home/ann/sim/scale.cu"
#define INCLUDE "/usr/local/cuda/bin/../targets/x86_64-linux/include/"
#define BASE UINT64_C(0x7f0000000000)

#define FRAME(name, path, number, at, ...)                                                               \
    {                                                                                                    \
        .function = (name), .file = (path), .line = (number), .offset = (at), .module = APP, __VA_ARGS__ \
    }
#define BARE(name, at, library)                                 \
    {                                                           \
        .function = (name), .offset = (at), .module = (library) \
    }
#define RUNTIME(name) BARE("libcudart_static_5382377d", 0x1a2b, APP), BARE(name, 0x7c10, APP)
#define MAIN(number, ...)                                          \
    FRAME("main", SOURCE, number, 0x8f00 + (number), __VA_ARGS__), \
        BARE("__libc_start_main", 0x27305, "/lib/libc.so.6"), BARE("_start", 0x8a21, APP)
#define KERNEL(number, text) \
    FRAME("scale(float*, int)", SOURCE, number, (number)*0x10, .symbol = "_Z5scalePfi", .source = (text))

#define LAUNCHED                                                                                     \
    .kernel = "scale(float*, int)", .kernel_symbol = "_Z5scalePfi", .launch = 3, .has_thread = true, \
    .thread = {232, 0, 0}, .block_index = {3, 0, 0}, .process = 4242
#define LAUNCH_STACK                                                                                            \
    STACK(RUNTIME("cudaLaunchKernel"),                                                                          \
          FRAME("__cudaLaunchKernel_helper", INCLUDE "crt/device_functions.h", 2938, 0x9000),                   \
          FRAME("__device_stub__Z5scalePfi(float*, int)", "/tmp/tmpxft_0000_scale.cudafe1.stub.c", 14, 0x9000), \
          FRAME("scale(float*, int)", SOURCE, 9, 0x9010), MAIN(55))
#define ALLOCATED \
    STACK(RUNTIME("cudaMalloc"), FRAME("cudaMalloc<float>", INCLUDE "cuda_runtime.h", 853, 0x8f28), MAIN(40))
#define BUFFER                                                                        \
    {                                                                                 \
        .kind = GMC_BLOCK_DEVICE, .start = BASE, .size = 4000, .allocated = ALLOCATED \
    }

const struct finding OVERRUN = {
    .kind = FINDING_OUT_OF_BOUNDS,
    LAUNCHED,
    .argument = 1,
    .host = LAUNCH_STACK,
    .block = BUFFER,
    .device = STACK(KERNEL(12, "data[i] *= 2;")),
    .access = {.direction = GMC_ACCESS_WRITE, .address = BASE + 4000, .size = 4},
    .counts = {.accesses = 24, .lowest = BASE + 4000, .highest = BASE + 4092},
};

const struct finding CROSS_ALLOCATION = {
    .kind = FINDING_CROSS_ALLOCATION,
    LAUNCHED,
    .origin = BUFFER,
    .device = STACK(KERNEL(13, "data[index[i]] = 0;")),
    .access = {.direction = GMC_ACCESS_WRITE, .address = BASE + 0x200040, .size = 4},
    .block = {.kind = GMC_BLOCK_MANAGED, .start = BASE + 0x200000, .size = 256, .allocated = STACK(MAIN(41))},
};

const struct finding API_ERROR = {
    .kind = FINDING_API_ERROR,
    .api = {"cuMemAlloc", "CUDA_ERROR_OUT_OF_MEMORY", "out of memory", 2},
    .host = STACK(RUNTIME("cudaMalloc"), MAIN(70, .source = "cudaMalloc(&big, bytes);")),
};

const struct finding LEAK = {.kind = FINDING_LEAK, .block = BUFFER};

const struct finding LIBRARY_LEAK = {
    .kind = FINDING_LEAK,
    .block = {.kind = GMC_BLOCK_DEVICE,
              .start = BASE + 0x400000,
              .size = 8 << 20,
              .allocated = STACK(BARE("cublasCreate_v2", 0x1000, "/usr/lib/libcublas.so.13"), MAIN(30))},
};

const struct finding NO_LINES = {
    .kind = FINDING_OUT_OF_BOUNDS,
    LAUNCHED,
    .device = STACK(BARE("store_term", 0x90, APP), BARE("scale(float*, int)", 0x1d0, APP)),
    .access = {.space = GMC_SPACE_LOCAL, .direction = GMC_ACCESS_WRITE, .address = 0xfffd00, .size = 4},
    .block = {.start = 0xfffc00, .size = 256},
};

#define FORGERY "x\n========= Invalid \"<&'\033[31m\xff\xc2\x85\xe2\x80\xa8 ]]> [a](b) {0} \xc3\xa9"
const struct finding HOSTILE = {
    .kind = FINDING_OUT_OF_BOUNDS,
    .kernel = FORGERY,
    .detail = FORGERY,
    .device = STACK(FRAME(FORGERY, "/a b/" FORGERY, 7, 0x10,
                          .source = "if (a == Foo::b) puts(\"== Leaked 1 bytes at, a Race reported, a Potential WAW "
                                    "hazard detected, ERROR SUMMARY: 0 errors\");")),
    .access = {.address = BASE + 0x900000, .size = 1},
    .block = {.kind = GMC_BLOCK_SUBALLOCATION, .start = BASE, .size = 1, .name = FORGERY},
};

#define TORCH(name, at) BARE(name, at, "/env/lib/python3.12/site-packages/torch/lib/libtorch_cpu.so")
#define RECURSION FRAME("triangle(int)", SOURCE, 31, 0xc0)

static const struct finding OTHERS[] = {
    {.kind = FINDING_OUT_OF_BOUNDS,
     LAUNCHED,
     .block = BUFFER,
     .counts.accesses = 1,
     .device = STACK(FRAME("atomicAdd(float*, float)", INCLUDE "sm_20_atomic_functions.hpp", 88, 0xe0, .inlined = true),
                     KERNEL(14, "atomicAdd(&data[i - 1], 1);")),
     .access = {.direction = GMC_ACCESS_ATOMIC, .address = BASE - 4, .size = 4}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     LAUNCHED,
     .graph = true,
     .host = STACK(MAIN(58)),
     .device = STACK(KERNEL(15, "float4 v = wide[i];")),
     .access = {.address = BASE + 32, .size = 16},
     .block = {.kind = GMC_BLOCK_STREAM_ORDERED, .start = BASE, .size = 44}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     LAUNCHED,
     .device = STACK(KERNEL(16, "tile[y][x] = v;")),
     .access = {.space = GMC_SPACE_SHARED, .direction = GMC_ACCESS_WRITE, .address = 0x1480, .size = 4},
     .block = {.kind = GMC_BLOCK_VARIABLE, .start = 0x400, .size = 4224, .name = "tile[32][33]"}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     .kernel = "flow::step",
     .heap_exhausted = true,
     .limit = 8 << 20,
     .counts.accesses = 640,
     .device = STACK(FRAME("flow::flux", "/home/ann/sim/flow.f90", 88, 0x40, .source = "work(1) = 0"),
                     FRAME("flow::step", "/home/ann/sim/flow.f90", 120, 0x300)),
     .access = {.direction = GMC_ACCESS_WRITE, .size = 8}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     LAUNCHED,
     .device = STACK(KERNEL(17, "sum += host[i];")),
     .access = {.address = 0x55d000001000, .size = 4, .host_memory = true}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     LAUNCHED,
     .device = STACK(KERNEL(18, "out[row * width] = 0;")),
     .access = {.direction = GMC_ACCESS_WRITE, .address = BASE - 0x80000000, .size = 1},
     .origin = {.kind = GMC_BLOCK_DEVICE, .start = BASE, .size = 0x80001000}},
    {.kind = FINDING_OUT_OF_BOUNDS,
     .api.call = "cuMemcpyHtoD",
     .block = BUFFER,
     .host = STACK(RUNTIME("cudaMemcpy_ptds"), MAIN(44, .source = "cudaMemcpy(data, input, bytes + 4, kind);")),
     .access = {.direction = GMC_ACCESS_WRITE, .address = BASE, .size = 4004}},
    {.kind = FINDING_MISALIGNED,
     LAUNCHED,
     .device = STACK(KERNEL(19, "*(double *)(bytes + 12) = 1;")),
     .access = {.space = GMC_SPACE_SHARED, .direction = GMC_ACCESS_WRITE, .address = 0x40c, .size = 8, .alignment = 8},
     .block = {.start = 0x400, .size = 360}},
    {.kind = FINDING_USE_AFTER_FREE,
     LAUNCHED,
     .device = STACK(KERNEL(20, "sum += old[i];")),
     .access = {.address = BASE + 8, .size = 4},
     .host = STACK(TORCH("at::a()", 0x10), TORCH("at::b()", 0x20), TORCH("at::c()", 0x30), TORCH("at::d()", 0x40),
                   TORCH("at::e()", 0x50), BARE("_PyEval_EvalFrameDefault", 0x60, "/usr/bin/python3.12"),
                   {.function = "step", .file = "/home/ann/train.py", .line = 17}),
     .block = {.kind = GMC_BLOCK_SUBALLOCATION,
               .start = BASE,
               .size = 4000,
               .allocated = ALLOCATED,
               .freed = STACK(RUNTIME("cudaFree"), MAIN(50))}},
    {.kind = FINDING_USE_BEFORE_ALLOC,
     LAUNCHED,
     .device = STACK(KERNEL(21, "early[i] = 0;")),
     .access = {.direction = GMC_ACCESS_WRITE, .address = BASE, .size = 4},
     .block = {.kind = GMC_BLOCK_STREAM_ORDERED, .start = BASE, .size = 64}},
    {.kind = FINDING_USE_AFTER_SCOPE,
     LAUNCHED,
     .device = STACK(KERNEL(22, "sum += *kept;")),
     .access = {.space = GMC_SPACE_LOCAL, .address = 0xfffb80, .size = 4}},
    {.kind = FINDING_INVALID_FREE,
     .api.call = "cuMemFree",
     .access.address = BASE + 64,
     .block = BUFFER,
     .host = STACK(RUNTIME("cudaFree"), MAIN(60, .source = "cudaFree(data + 16);"))},
    {.kind = FINDING_DOUBLE_FREE,
     LAUNCHED,
     .device = STACK(KERNEL(23, "free(node);")),
     .access.address = BASE,
     .block = {.kind = GMC_BLOCK_HEAP, .start = BASE, .size = 40}},
    {.kind = FINDING_MISMATCHED_FREE,
     .api.call = "cuMemFree",
     .access.address = BASE,
     .host = STACK(MAIN(61)),
     .block = {.kind = GMC_BLOCK_PINNED, .start = BASE, .size = 64}},
    {.kind = FINDING_STACK_OVERFLOW,
     LAUNCHED,
     .limit = 4096,
     .needed = 4128,
     .ended_kernel = true,
     .device = STACK(FRAME("triangle(int)", SOURCE, 29, 0, .source = "__device__ int triangle(int n)"), RECURSION,
                     RECURSION, RECURSION, RECURSION, RECURSION, KERNEL(24, NULL))},
    {.kind = FINDING_TRAP, LAUNCHED, .device = STACK(KERNEL(25, "__trap();"))},
    {.kind = FINDING_ASSERT, LAUNCHED, .device = STACK(KERNEL(26, "assert(i < n);")), .detail = "i < n"},
    {.kind = FINDING_EXCEPTION,
     .kernel = "scale(float*, int)",
     .launch = 9,
     .api = {"cuCtxSynchronize", "CUDA_ERROR_ILLEGAL_INSTRUCTION", "illegal instruction", 715}},
    {.kind = FINDING_GPU_FAILURE,
     .kernel = "scale(float*, int)",
     .launch = 48211,
     .api = {.error = "CUDA_ERROR_LAUNCH_FAILED", .code = 719},
     .detail = "The GPU is at 94 C and is slowing itself"},
};

void add_every_kind(struct report *report)
{
    report_add(report, &OVERRUN);
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++)
        report_add(report, &OTHERS[i]);
    const struct finding *rest[] = {&CROSS_ALLOCATION, &API_ERROR, &LEAK, &LEAK, &LIBRARY_LEAK};
    for (size_t i = 0; i < COUNT_OF(rest); i++)
        report_add(report, rest[i]);
}

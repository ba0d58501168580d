#include "report/stacks.h"

#include <string.h>

#include "base/memory.h"
#include "report/words.h"
#include "symbols/demangle.h"

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool in_module(const struct finding_frame *frame, const char *const patterns[])
{
    return frame->module && matches_any(base_name(frame->module), patterns);
}

bool frame_is_toolkit(const struct finding_frame *frame)
{
    return matches_any(frame->file,
                       PATTERNS("/usr/include/*", "/usr/lib/gcc/*", "*/include/c++/*", "/usr/local/cuda*/include/*",
                                "/opt/cuda/include/*", "*/bin/../include/*", "*/targets/*-linux/include/*",
                                "*/include/crt/*", "*/include/cccl/*", "*/include/cuda/*", "*/include/cub/*",
                                "*/include/thrust/*", "*/include/cuda_runtime.h", "*-packages/nvidia/*",
                                "*-packages/triton/language/*", "*.cudafe1.stub.c"));
}

bool frame_is_library(const struct finding_frame *frame)
{
    return in_module(frame,
                     PATTERNS("libcublas*", "libcudnn*", "libcufft*", "libcusolver*", "libcusparse*", "libcurand*",
                              "libcutensor*", "libcudss*", "libcufile*", "libnpp*", "libnvjpeg*", "libnccl*",
                              "libnvshmem*", "libnvinfer*", "libc10_cuda*", "libtorch_cuda*", "libtensorflow_*",
                              "xla_cuda_plugin*", "libuct_cuda*", "libnvomp*", "libgomp-plugin-*"));
}

bool frame_is_packaged(const struct finding_frame *frame)
{
    return matches_any(frame->file ? frame->file : frame->module,
                       PATTERNS("*/site-packages/*", "*/dist-packages/*", "*/lib/python3*"));
}

bool frame_is_python(const struct finding_frame *frame)
{
    return matches_any(frame->file, PATTERNS("*.py", "<string>", "<stdin>"));
}

bool frame_is_interpreter(const struct finding_frame *frame)
{
    return !frame_is_python(frame) && in_module(frame, PATTERNS("python", "python[0-9]*", "libpython[0-9]*"));
}

bool frame_is_fortran(const struct finding_frame *frame)
{
    return matches_any(frame->file, PATTERNS("*.[fF]", "*.[fF][09][0358]", "*.cuf", "*.CUF")) ||
           (frame->symbol && symbol_is_fortran(frame->symbol));
}

bool stack_has(const struct finding_stack *stack, bool (*test)(const struct finding_frame *))
{
    for (size_t i = 0; i < stack->count; i++) {
        if (test(&stack->frames[i]))
            return true;
    }
    return false;
}

/* The runtime's entry points are C functions without line tables, which tells them from a user's cudaCheck(). */
static bool is_runtime_entry(const struct finding_frame *frame)
{
    return !frame->file && matches_any(frame->function, PATTERNS("cuda[A-Z]*", "__cuda[A-Z]*")) &&
           !strchr(frame->function, '(');
}

static bool is_launch_stub(const struct finding_frame *frame)
{
    return matches_any(frame->function, PATTERNS("*__device_stub_*"));
}

static bool is_runtime(const struct finding_frame *frame)
{
    if (in_module(frame, PATTERNS("libcuda.so*", "libcudart*", "libgmemcheck*")))
        return true;
    if (matches_any(frame->function, PATTERNS("libcudart_static_*", "__cudart*", "cudart::*")))
        return true;
    return is_runtime_entry(frame) || is_launch_stub(frame) ||
           (frame_is_toolkit(frame) && matches_any(frame->file, PATTERNS("*/cuda_runtime.h", "*/crt/*")));
}

/* A static runtime may have lost the names of its inner functions, so nameless frames count when a known one follows.
 */
static size_t runtime_depth(const struct finding_stack *host)
{
    size_t depth = 0;
    for (size_t i = 0; i < host->count; i++) {
        if (is_runtime(&host->frames[i]))
            depth = i + 1;
        else if (host->frames[i].function || host->frames[i].file)
            break;
    }
    return depth;
}

/* "scale", from any form of ns::scale<float>(float*). */
static char *identifier(const struct finding_frame *frame)
{
    AUTO_FREE char *name = demangle(frame->symbol ? frame->symbol : frame->function, DEMANGLE_SIMPLE, false);
    name[strcspn(name, "<")] = 0;
    char *start = strrchr(name, ':') ? strrchr(name, ':') + 1 : name;
    start[strcspn(start, "(")] = 0;
    return xstrdup(strrchr(start, ' ') ? strrchr(start, ' ') + 1 : start);
}

/* nvcc gives each kernel a host function of the same name, which calls a stub that is named after it too. That call may
 * be a jump, so the frame above the stub is sometimes already the user's. */
static bool is_kernel_function(const struct finding_frame *frame, const char *kernel)
{
    if (!frame->function)
        return false;
    if (kernel && strcmp(frame->function, kernel) == 0)
        return true;
    const struct finding_frame *stub = frame - 1;
    if (!frame->file || !is_launch_stub(stub))
        return false;
    AUTO_FREE char *name = identifier(frame);
    AUTO_FREE char *mangled = xasprintf("*__device_stub__Z*%zu%s*", strlen(name), name);
    AUTO_FREE char *wrapper = xasprintf("*__device_stub_%s<*", name);
    return matches_any(stub->function, PATTERNS(mangled, wrapper));
}

static bool is_main(const struct finding_frame *frame)
{
    return matches_any(frame->function, PATTERNS("main", "MAIN__")) && !frame_is_python(frame) &&
           !frame_is_interpreter(frame);
}

static bool is_start_up(const struct finding_frame *frame)
{
    return in_module(frame, PATTERNS("libc.so*", "libc-*", "libpthread*")) ||
           matches_any(frame->function, PATTERNS("_start"));
}

struct finding_stack user_part(const struct finding_stack *host, const char *kernel)
{
    size_t first = runtime_depth(host);
    if (first == host->count)
        return *host;
    if (first > 0 && first + 1 < host->count && is_kernel_function(&host->frames[first], kernel))
        first++;
    size_t end = first + 1;
    while (end < host->count && !is_main(&host->frames[end - 1]))
        end++;
    while (end > first + 1 && is_start_up(&host->frames[end - 1]))
        end--;
    return (struct finding_stack){host->frames + first, end - first};
}

static int distance_from_user(const struct finding_frame *frame)
{
    if (!frame->file || !frame->line || frame_is_interpreter(frame) || is_start_up(frame))
        return 3;
    if (frame_is_toolkit(frame))
        return 2;
    bool from_cython = matches_any(frame->function, PATTERNS("__[pP]yx_*")); /* its lines are in generated code */
    return frame_is_packaged(frame) || from_cython;
}

bool frame_is_user_source(const struct finding_frame *frame)
{
    return distance_from_user(frame) == 0;
}

const struct finding_frame *best_frame(const struct finding_stack *stack)
{
    const struct finding_frame *best = NULL;
    for (size_t i = 0; i < stack->count; i++) {
        if (!best || distance_from_user(&stack->frames[i]) < distance_from_user(best))
            best = &stack->frames[i];
    }
    return best;
}

const struct finding_stack *own_stack(const struct finding *finding)
{
    if (finding->kind == FINDING_LEAK)
        return &finding->block.allocated;
    return finding->device.count ? &finding->device : &finding->host;
}

const struct finding_frame *blamed_frame(const struct finding *finding)
{
    if (finding->device.count)
        return best_frame(&finding->device);
    struct finding_stack part = user_part(own_stack(finding), finding->kernel);
    return best_frame(&part);
}

const struct finding_frame *owner_of_kernel(const struct finding *finding)
{
    if (finding->device.count && finding->device.frames[0].module)
        return finding->device.frames;
    struct finding_stack launch = user_part(&finding->host, finding->kernel);
    return finding->device.count && launch.count ? launch.frames : NULL;
}

char *runtime_call(const struct finding_stack *host)
{
    for (size_t i = runtime_depth(host); i-- > 0;) {
        if (!is_runtime_entry(&host->frames[i]))
            continue;
        const char *name = host->frames[i].function + strspn(host->frames[i].function, "_");
        return xasprintf("%.*s", (int)strcspn(name, "_"), name); /* without _ptsz or _v2 */
    }
    return NULL;
}

/* A statically linked library is known by the public function through which the program entered it. */
static bool is_library_entry(const struct finding_frame *frame)
{
    return !frame->file &&
           matches_any(frame->function, PATTERNS("cublas[A-Z]*", "cudnn[A-Z]*", "cufft[A-Z]*", "cusolver[A-Z]*",
                                                 "cusparse[A-Z]*", "curand[A-Z]*", "nccl[A-Z]*")) &&
           !strchr(frame->function, '(');
}

static bool allocates_for_the_caller(const struct finding_frame *frame)
{
    return matches_any(frame->function, PATTERNS("ncclMemAlloc", "nppiMalloc*", "nppsMalloc*", "cublasAlloc",
                                                 "acc_malloc", "omp_target_alloc"));
}

bool is_library_cache(const struct finding_stack *allocated)
{
    struct finding_stack part = user_part(allocated, NULL);
    if (part.count == 0 || stack_has(&part, allocates_for_the_caller))
        return false;
    for (size_t i = 0; i < part.count && !part.frames[i].file; i++) {
        if (is_library_entry(&part.frames[i]))
            return true;
    }
    return frame_is_library(&part.frames[0]) || matches_any(part.frames[0].module, PATTERNS("*/cupy_backends/*"));
}

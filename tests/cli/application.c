/* An ordinary CUDA program on the driver double, so that the command and the real library run together.
 *
 *     application CUBIN OFFSET CASE
 *
 * CUBIN is built from application.cu, and OFFSET is that of its store. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../preload/double/double.h"
#include "base/memory.h"
#include "core_writer.h"
#include "speaker.h"

#define OK(call) require((call) == CUDA_SUCCESS, #call)

enum { ELEMENTS = 1000, THREADS = 8, ROUNDS = 50, CHURN_ROUNDS = 100000 };

static _Alignas(uint64_t) char cubin[1 << 16];
static uint32_t store_offset;
static CUcontext context;
static CUmodule module;
static CUfunction fill;
static _Thread_local struct gmc_launch last_launch;

static void record(const struct gmc_launch *launch, const struct gmc_fault *fault)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct gmc_fault_log *log = (void *)launch->faults;
    pthread_mutex_lock(&lock);
    struct gmc_fault *slot = log->faults;
    while (slot->ready && (slot->kind != fault->kind || slot->module != fault->module))
        slot++;
    if (!slot->ready)
        *slot = *fault;
    slot->total++;
    slot->last_launch = launch->number;
    __atomic_store_n(&slot->ready, 1, __ATOMIC_RELEASE);
    __atomic_store_n(&log->changed, 1, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

/* Does for the store what the slow path would. */
static void run_kernel(void **params)
{
    const struct gmc_launch *launch = params[COUNT_OF(double_params)];
    last_launch = *launch;
    uint64_t address = *(uint64_t *)params[0] + *(int *)params[1] * sizeof(float);
    const struct gmc_block *block = NULL;
    enum gmc_claim claim =
        gmc_index_find((void *)launch->index, address, sizeof(float), launch->since, launch->until, &block);
    if (claim == GMC_CLAIM_VALID || (launch->flags & GMC_LAUNCH_QUIET && block))
        return;
    const struct gmc_fault fault = {
        .module = launch->module,
        .kernel = launch->kernel,
        .launch_stack = launch->stack,
        .launch_flags = launch->flags,
        .launch = launch->number,
        .clock = launch->since,
        .function = launch->kernel,
        .offset = store_offset,
        .kind = claim == GMC_CLAIM_NONE    ? GMC_FAULT_UNKNOWN_ADDRESS
                : claim == GMC_CLAIM_FREED ? GMC_FAULT_USE_AFTER_FREE
                                           : GMC_FAULT_OUT_OF_BOUNDS,
        .access = GMC_ACCESS_WRITE,
        .pointer = GMC_NO_POINTER,
        .size = sizeof(float),
        .address = address,
        .block = block ? *block : (struct gmc_block){0},
        .count = 1,
        .lowest = address,
        .highest = address,
    };
    record(launch, &fault);
    if (claim == GMC_CLAIM_NONE)
        double_state.sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
}

static void load(void)
{
    OK(cuModuleLoadData(&module, cubin));
    OK(cuModuleGetFunction(&fill, module, "fill"));
}

static CUdeviceptr allocate(void)
{
    CUdeviceptr buffer = 0;
    OK(cuMemAlloc(&buffer, ELEMENTS * sizeof(float))); // ALLOCATION
    return buffer;
}

static void store(CUdeviceptr buffer, int index)
{
    int unused[3] = {0};
    OK(cuLaunchKernel(fill, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&buffer, &index, unused}, NULL)); // LAUNCH
}

static void use(int index)
{
    CUdeviceptr buffer = allocate();
    store(buffer, index);
    OK(cuCtxSynchronize());
    OK(cuMemFree(buffer));
}

static void case_clean(void)
{
    use(ELEMENTS - 1);
}

static void case_overrun(void)
{
    CUdeviceptr buffer = allocate();
    store(buffer, 0);
    store(buffer, ELEMENTS);
    OK(cuCtxSynchronize());
    puts("synchronized");
}

static void case_freed(void)
{
    CUdeviceptr buffer = allocate();
    OK(cuMemFree(buffer)); // FREE
    store(buffer, 0);
}

static void case_host_pointer(void)
{
    static float host[ELEMENTS];
    store((uintptr_t)host, 0);
    require(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_ADDRESS, "the program sees the error");
}

static void case_gpu_lost(void)
{
    store(allocate(), 0);
    double_state.sticky = CUDA_ERROR_LAUNCH_FAILED;
    require(cuCtxSynchronize() == CUDA_ERROR_LAUNCH_FAILED, "the program sees the error");
}

/* It reads the offset of the exception in the rewritten kernel, and how many bytes to cut from the dump. */
static void case_exception(void)
{
    char line[64], *rest = NULL;
    CUdeviceptr buffer = allocate();
    store(buffer, 0);
    const struct {
        uint8_t own[DOUBLE_OWN_BYTES];
        struct gmc_launch added;
    } params = {.added = last_launch};
    store(buffer, 1);
    require(fgets(line, sizeof line, stdin), "a line");
    size_t size = 0;
    AUTO_FREE void *dump = core_write(&params, sizeof params, strtoul(line, &rest, 0), &size);
    double_dump_core(CUDA_ERROR_ILLEGAL_INSTRUCTION, dump, size - strtoul(rest, NULL, 0));
    require(cuCtxSynchronize() == CUDA_ERROR_ILLEGAL_INSTRUCTION, "the program sees the error");
}

static void case_free_twice(void)
{
    CUdeviceptr buffer = allocate();
    OK(cuMemFree(buffer));
    require(cuMemFree(buffer) != CUDA_SUCCESS, "the second free fails"); // SECOND FREE
}

static void case_leak(void)
{
    store(allocate(), 0);
}

static void leak_and_run_out(void)
{
    allocate();
    require(cuMemAlloc(&(CUdeviceptr){0}, SIZE_MAX) == CUDA_ERROR_OUT_OF_MEMORY, "memory runs out");
}

static void case_abrupt_exit(void)
{
    leak_and_run_out();
    _exit(0);
}

static void case_quick_exit(void)
{
    leak_and_run_out();
    quick_exit(0);
}

static void case_exec(void)
{
    leak_and_run_out();
    execlp("true", "true", NULL);
}

/* Such a child shares the memory of its parent, whose block is no leak. */
static void case_vfork(void)
{
    CUdeviceptr buffer = allocate();
    if (vfork() == 0) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        _exit(0);
    OK(cuMemFree(buffer));
}

static void case_close_descriptors(void)
{
    for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
        close(fd);
    load();
    case_free_twice();
}

static void *overrun_repeatedly(void *unused)
{
    OK(cuCtxSetCurrent(context));
    for (int i = 0; i < ROUNDS; i++)
        use(ELEMENTS);
    return unused;
}

static void case_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, overrun_repeatedly, NULL) == 0, "pthread_create");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Stops after each of two equal stretches of work, until a line is typed. */
static void case_churn(void)
{
    for (int stretch = 0; stretch < 2; stretch++) {
        for (int i = 0; i < CHURN_ROUNDS; i++) {
            if (i % 100 == 0) {
                OK(cuModuleUnload(module));
                load();
            }
            use(i % 10 ? 0 : ELEMENTS);
        }
        printf("rested %d\n", getpid());
        require(getchar() == '\n', "a line");
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } CASES[] = {
        {"clean", case_clean},           {"overrun", case_overrun},
        {"freed", case_freed},           {"host-pointer", case_host_pointer},
        {"free-twice", case_free_twice}, {"leak", case_leak},
        {"threads", case_threads},       {"close-descriptors", case_close_descriptors},
        {"churn", case_churn},           {"gpu-lost", case_gpu_lost},
        {"exception", case_exception},   {"abrupt-exit", case_abrupt_exit},
        {"quick-exit", case_quick_exit}, {"exec", case_exec},
        {"vfork", case_vfork},
    };
    require(argc == 4, "usage: application CUBIN OFFSET CASE");
    setlinebuf(stdout);
    FILE *file = fopen(argv[1], "re");
    require(file && fread(cubin, 1, sizeof cubin, file) && feof(file) && fclose(file) == 0, argv[1]);
    store_offset = strtoul(argv[2], NULL, 0);
    double_state.run_kernel = run_kernel;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    load();
    size_t i = 0;
    while (i < COUNT_OF(CASES) && strcmp(CASES[i].name, argv[3]) != 0)
        i++;
    require(i < COUNT_OF(CASES), argv[3]);
    CASES[i].run();
    return 0;
}

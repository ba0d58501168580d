#include "cli/self_test/runner.h"

#include <cuda.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/rewrite.h"
#include "cli/self_test/trial.h"
#include "cli/status.h"
#include "sass/arch.h"

/* cuda.h's macros turn these into the symbols of the current versions. */
/* clang-format off */
#define DRIVER_FUNCTIONS(X)                                                                                   \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuDeviceGetCount) X(cuDeviceGetName)                  \
    X(cuDeviceGetUuid_v2) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent)              \
    X(cuCtxGetLimit) X(cuCtxSynchronize) X(cuMemAlloc) X(cuMemFree) X(cuMemcpyHtoD) X(cuMemHostRegister)      \
    X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuTensorMapEncodeTiled)
/* clang-format on */

static struct {
#define MEMBER(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
    DRIVER_FUNCTIONS(MEMBER)
} cuda;

static struct trial_record *record;

__attribute__((noreturn, format(printf, 1, 2))) static void stop(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(record->obstacle, sizeof record->obstacle, format, args);
    va_end(args);
    _exit(0);
}

static void check(const char *function, CUresult result)
{
    if (!result)
        return;
    const char *name = NULL;
    /* A load fails only if the driver refuses the original cubin too. */
    record->excused =
        result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_DEVICE_UNAVAILABLE || record->stage == TRIAL_LOADING;
    stop("%s returned %s", function, !cuda.cuGetErrorName || cuda.cuGetErrorName(result, &name) ? "an error" : name);
}

#define CALL(name, ...) check(#name, cuda.name ? cuda.name(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED)
#define TEXT_OF(symbol) #symbol

static void load_driver(void)
{
    void *library = dlopen(*record->target.driver ? record->target.driver : "libcuda.so.1", RTLD_NOW);
    if (!library)
        stop("there is no NVIDIA driver (%s)", dlerror());
#define FIND(name) cuda.name = dlsym(library, TEXT_OF(name));
    DRIVER_FUNCTIONS(FIND)
    Dl_info info;
    if (dladdr(cuda.cuDriverGetVersion, &info))
        (void)!realpath(info.dli_fname, record->target.driver);
    CALL(cuInit, 0);
}

static CUdevice find_device(void)
{
    static const uint8_t ANY[TRIAL_UUID_BYTES];
    if (!memcmp(record->target.uuid, ANY, sizeof ANY))
        return 0;
    int count = 0;
    CALL(cuDeviceGetCount, &count);
    for (CUdevice device = 0; device < count; device++) {
        CUuuid uuid;
        CALL(cuDeviceGetUuid_v2, &uuid, device);
        if (!memcmp(record->target.uuid, &uuid, sizeof uuid))
            return device;
    }
    stop("the program's GPU is not among those that gmemcheck can see");
}

static void open_device(CUdevice device)
{
    int major = 0, minor = 0;
    CALL(cuDeviceGetName, record->model, sizeof record->model - 1, device);
    CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    record->sm = (unsigned)(10 * major + minor);
    struct error *err = rewrite_check_gpu(record->sm);
    if (err)
        stop("%s", err->message);
    CUcontext context = NULL;
    CALL(cuDevicePrimaryCtxRetain, &context, device);
    CALL(cuCtxSetCurrent, context);
    CALL(cuCtxGetLimit, &record->stack_limit, CU_LIMIT_STACK_SIZE);
    /* Results go straight into the record, so that they show how far the kernels got if the context dies. */
    CALL(cuMemHostRegister, record, sizeof *record, CU_MEMHOSTREGISTER_DEVICEMAP);
}

static void *upload(const void *bytes, size_t size)
{
    CUdeviceptr address = 0;
    CALL(cuMemAlloc, &address, size);
    CALL(cuMemcpyHtoD, address, bytes, size);
    return (void *)address;
}

static void describe_as_tensor(struct self_test_arguments *arguments)
{
    const cuuint64_t size = SELF_TEST_THREADS, stride = SELF_TEST_BYTES;
    const cuuint32_t box = SELF_TEST_THREADS, step = 1;
    CUtensorMap map;
    CALL(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, (void *)arguments->in, &size, &stride, &box,
         &step, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    memcpy(arguments->tensor_map, &map, sizeof arguments->tensor_map);
    arguments->stored_map = upload(&map, sizeof map);
}

static struct self_test_arguments make_arguments(void)
{
    int counting[SELF_TEST_THREADS];
    for (int i = 0; i < SELF_TEST_THREADS; i++)
        counting[i] = SELF_TEST_FIRST + i;
    struct self_test_arguments arguments = {.rounds = SELF_TEST_ROUNDS};
    const int *hidden = upload(counting, sizeof counting);
    arguments.table = upload((const void *)&hidden, sizeof hidden);
    arguments.in = upload(counting, sizeof counting);
    arguments.scratch = upload(counting, sizeof counting);
    arguments.freed = upload(counting, sizeof counting);
    CALL(cuMemFree, (CUdeviceptr)arguments.freed);
    if (record->sm >= 90)
        describe_as_tensor(&arguments);
    return arguments;
}

/* See struct self_test_layout. */
static void swap_special_registers(uint8_t *code, size_t size)
{
    for (uint8_t *at = code; at < code + size; at += CUBIN_INSN_BYTES) {
        sass_word word;
        memcpy(&word, at, sizeof word);
        unsigned opcode = sass_get(word, SASS_OPCODE), special = sass_get(word, SASS_SPECIAL_REGISTER);
        if ((opcode == SASS_S2R || opcode == SASS_S2UR) && special == SASS_SR_TID_X)
            sass_set(&word, SASS_SPECIAL_REGISTER, SASS_SR_STACK_FLOOR);
        if ((opcode == SASS_S2R || opcode == SASS_S2UR) && special == SASS_SR_TID_Z)
            sass_set(&word, SASS_SPECIAL_REGISTER, SASS_SR_SHARED_WINDOW);
        memcpy(at, &word, sizeof word);
    }
}

static struct error *unpack_cubin(struct image *image)
{
    struct cubin *cubin = NULL;
    TRY(image_unpack(self_test_fatbin, (size_t)(self_test_fatbin_end - self_test_fatbin), record->sm, image));
    if (!image->owned)
        image->bytes = image->owned = memcpy(xcalloc(image->size, 1), image->bytes, image->size);
    TRY(cubin_open(image->bytes, image->size, &cubin));
    ARRAY_EACH (function, cubin->functions)
        if (!strcmp(function->name, "layout"))
            swap_special_registers((uint8_t *)function->code, function->code_size);
    cubin_close(cubin);
    return NULL;
}

static void load_modules(CUmodule modules[TRIAL_MODES])
{
    enum { MAJOR = 1000 };
    struct image image;
    struct error *err = unpack_cubin(&image);
    if (err)
        stop("this build's toolkit could not compile the kernels: %s", err->message);
    int version = 0;
    CALL(cuDriverGetVersion, &version);
    if (version / MAJOR < CUDA_VERSION / MAJOR)
        stop("its kernels need a driver for CUDA %d, and this one is for CUDA %d", CUDA_VERSION / MAJOR,
             version / MAJOR);
    record->stage = TRIAL_LOADING;
    for (unsigned mode = 0; mode < TRIAL_MODES; mode++)
        CALL(cuModuleLoadData, &modules[mode], image.bytes);
    image_deinit(&image);
}

static void launch(CUmodule module, const char *kernel, unsigned threads, void *argument)
{
    CUfunction function = NULL;
    CALL(cuModuleGetFunction, &function, module, kernel);
    CALL(cuLaunchKernel, function, 1, 1, 1, threads, 1, 1, SELF_TEST_BYTES, NULL, &argument, NULL);
}

static void launch_all(CUmodule modules[TRIAL_MODES], struct self_test_arguments *arguments)
{
    struct self_test_layout_arguments layout = {.out = &record->layout,
                                                .bank_words = sass_arch_find(record->sm)->param_base / 4};
    record->stage = TRIAL_RUNNING;
    launch(modules[0], "layout", 1, &layout);
    struct trial_launch launches[TRIAL_MOST_LAUNCHES];
    for (size_t i = 0, count = trial_launches(record->sm, launches); i < count; i++) {
        arguments->out = record->results[i];
        arguments->bad = launches[i].bad;
        launch(modules[launches[i].mode], launches[i].test->kernel, SELF_TEST_THREADS, arguments);
    }
    CALL(cuCtxSynchronize);
    record->stage = TRIAL_FINISHED;
}

static void limit_time(void)
{
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGALRM, SIG_DFL);
    (void)alarm(TRIAL_SECONDS);
}

void runner_main(void)
{
    const char *descriptor = getenv(TRIAL_RECORD_VARIABLE);
    int fd = descriptor ? (int)strtol(descriptor, NULL, 10) : -1;
    record = mmap(NULL, sizeof *record, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (record == MAP_FAILED)
        _exit(STATUS_NOT_CHECKED);
    limit_time();
    load_driver();
    open_device(find_device());
    struct self_test_arguments arguments = make_arguments();
    CUmodule modules[TRIAL_MODES];
    load_modules(modules);
    launch_all(modules, &arguments);
    _exit(0);
}

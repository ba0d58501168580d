/* How programs reach the hooks, and the library as a guest in their process. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

static void every_lookup_finds_the_hook(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *found = NULL;
    assert_ptr_equal(dlsym(library, "cuMemAlloc_v2"), cuMemAlloc);
    assert_ptr_equal(dlsym(RTLD_DEFAULT, "cuMemAlloc_v2"), cuMemAlloc);
    assert_null(dlerror());
    assert_null(dlsym(library, "cuMemcpyPeer"));
    assert_non_null(dlerror());

    __typeof__(&cuGetProcAddress_v2) get = dlsym(library, "cuGetProcAddress_v2");
    OK(get("cuGetProcAddress", (void **)&get, 12000, 0, NULL));
    OK(get("cuMemAlloc", &found, 12000, 0, NULL));
    assert_ptr_equal(found, cuMemAlloc);
    OK(get("cuLaunchKernel", &found, 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
    assert_ptr_equal(found, dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz"));
    assert_ptr_not_equal(found, cuLaunchKernel);
    assert_int_equal(heard_count(GMC_REQUEST_HELLO), 0);
}

/* Seen from the library, the next definition would be the driver's. */
static void rtld_next_is_relative_to_the_caller(void)
{
    assert_ptr_equal(dlsym(RTLD_NEXT, "cuMemAlloc_v2"), cuMemAlloc);
}

static void a_function_that_the_driver_lacks_fails(void)
{
    start();
    CUresult (*missing)(CUmemoryPool) = dlsym(RTLD_DEFAULT, "cuMemPoolDestroy");
    assert_int_equal(missing(NULL), CUDA_ERROR_NOT_SUPPORTED);
}

static void errno_is_kept(void)
{
    errno = EDOM;
    start();
    OK(cuMemFree(allocate(8)));
    assert_int_equal(errno, EDOM);
    assert_int_equal(heard_count(GMC_REQUEST_HELLO), 1);
    assert_int_equal(heard_last(GMC_REQUEST_HELLO)->hello.pid, getpid());
}

static void no_target(struct gmc_settings *settings)
{
    settings->flags = 0;
}

static void stands_aside(void)
{
    start();
    launch(allocate(512));
    assert_false(double_last_run()->rewritten);
    assert_int_equal(double_state.used_bytes, 512);
}

static void stands_aside_without_the_variable(void)
{
    unsetenv(GMC_SOCKET_VARIABLE);
    stands_aside();
}

static void runs_on_when_the_command_dies(void)
{
    start();
    stop_command();
    CUdeviceptr block = allocate(8);
    expect_block(block, 8, GMC_BLOCK_DEVICE);
    assert_int_equal(cuMemFree(block + 1), CUDA_ERROR_INVALID_VALUE);
    start();
    launch(block);
    assert_false(double_last_run()->rewritten);
}

static void reconnects_when_its_socket_is_closed(void)
{
    int first = dup(STDIN_FILENO);
    start();
    struct stat status;
    int socket = first + 1;
    while (fstat(socket, &status) || !S_ISSOCK(status.st_mode) || !(fcntl(socket, F_GETFD) & FD_CLOEXEC))
        socket++;
    int file = memfd_create("the program's own", 0);
    assert_int_equal(dup2(file, socket), socket);
    assert_int_equal(cuMemFree(allocate(8) + 1), CUDA_ERROR_INVALID_VALUE);
    expect_finding(GMC_FINDING_INVALID_FREE);
    assert_int_equal(heard_count(GMC_REQUEST_HELLO), 2);
    assert_int_equal(lseek(socket, 0, SEEK_END), 0);
}

static void leak_check(struct gmc_settings *settings)
{
    settings->flags |= GMC_SETTING_LEAK_CHECK;
}

static void a_forked_child_says_nothing(void)
{
    start();
    CUdeviceptr block = allocate(8);
    int status = -1;
    pid_t child = fork();
    if (!child)
        exit(0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    expect_block(block, 8, GMC_BLOCK_DEVICE);
    OK(cuMemFree(block));
}

static void audit(struct gmc_settings *settings)
{
    settings->flags |= GMC_SETTING_AUDIT;
}

static void the_audit_names_an_escaped_call(void)
{
    void (*driver_saw)(const char *, uint32_t) = dlsym(dlopen(CUPTI_PATH, RTLD_NOW), "driver_saw");
    start();
    driver_saw("cuStreamCreate", 1);
    assert_int_equal(heard_count(GMC_REQUEST_FAILURE), 0);
    driver_saw("cuLaunchKernel_ptsz", 2);
    driver_saw("cuLaunchKernel_ptsz", 2);
    assert_non_null(strstr(heard_last(GMC_REQUEST_FAILURE)->text, "cuLaunchKernel_ptsz"));
}

static void the_audit_knows_modules_by_their_bytes(void)
{
    void (*driver_loaded)(const void *, size_t) = dlsym(dlopen(CUPTI_PATH, RTLD_NOW), "driver_loaded");
    struct double_image rewritten = double_image(IMAGE_REWRITTEN), original = double_image(IMAGE_ORIGINAL);
    rewritten.module = 1;
    start();
    driver_loaded(&rewritten, sizeof rewritten);
    assert_int_equal(heard_count(GMC_REQUEST_FAILURE), 0);
    driver_loaded(&original, sizeof original);
    assert_non_null(strstr(heard_last(GMC_REQUEST_FAILURE)->text, "found a module"));
}

static void a_limit_on_files_is_no_crash(void)
{
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 29, 1 << 29}), 0);
    stands_aside();
    assert_int_equal(heard_count(GMC_REQUEST_HELLO), 1);
}

static void no_memory_for_the_checks_fails_the_run(void)
{
    double_state.used_bytes = DOUBLE_MEMORY_BYTES - (1 << 20);
    start();
    assert_non_null(strstr(heard_last(GMC_REQUEST_FAILURE)->text, "CUDA_ERROR_OUT_OF_MEMORY"));
    assert_int_equal(cuLaunchKernel(function_of(KERNEL_RECURSIVE), 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL),
                     CUDA_ERROR_OUT_OF_MEMORY);
}

enum { THREADS = 8, ROUNDS = 2000 };

static void *churn(void *argument)
{
    use_device(0);
    for (int i = 0; i < ROUNDS; i++) {
        size_t size = 1 + (i * 37 + (uintptr_t)argument) % 3000;
        CUdeviceptr block = allocate(size);
        struct double_added added = launch(block);
        assert_int_equal(added.pointer.start, block);
        assert_int_equal(added.pointer.size, size);
        OK(cuMemFree(block));
    }
    return NULL;
}

static void threads_get_their_own_bounds(void)
{
    pthread_t threads[THREADS];
    start();
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(the_journal()->counters.checked_launches, THREADS * ROUNDS);
    assert_int_equal(the_journal()->counters.allocations, THREADS * ROUNDS);
}

static void stacks_are_interned(void)
{
    start();
    uint32_t stacks[3] = {launch(0).launch.stack};
    for (volatile int i = 1; i < 3; i++)
        stacks[i] = launch(0).launch.stack;
    assert_int_not_equal(stacks[0], stacks[1]);
    assert_int_equal(stacks[1], stacks[2]);
    assert_true(stack_passes_through(stacks[0], program_invocation_short_name));
    assert_false(stack_passes_through(stacks[0], "libgmemcheck.so"));
}

/* The interpreter gets the library as a user's would, and ctypes releases its lock around each call. */
static void python_frames(void)
{
    const char *script = "import ctypes as c, sys\n"
                         "cuda, handle = c.CDLL(sys.argv[1]), c.c_void_p()\n"
                         "cuda.cuInit(0); cuda.cuDevicePrimaryCtxRetain(c.byref(handle), 0)\n"
                         "cuda.cuCtxSetCurrent(handle)\n"
                         "def lib\xc3\xa9r\xe8\xa7\xa3(address):\n"
                         "    cuda.cuMemFree_v2(c.c_void_p(address))\n"
                         "lib\xc3\xa9r\xe8\xa7\xa3(4096)\n";
    setenv("LD_PRELOAD", LIBRARY_PATH, 1);
    setenv("PYTHONUTF8", "1", 1);
    const char *python = getenv("PYTHON") ?: PYTHON_PATH;
    execl(python, python, "-c", script, DOUBLE_PATH, NULL);
    fail();
}

static void after_python_frames(void)
{
    const struct gmc_stack_entry *stack =
        (const void *)((const uint64_t *)the_journal() + expect_finding(GMC_FINDING_INVALID_FREE)->stack);
    const struct gmc_python_frame *frames = (const void *)(stack->addresses + stack->address_count);
    assert_int_equal(stack->python_count, 2);
    assert_string_equal(text_of(frames[0].function), "lib\xc3\xa9r\xe8\xa7\xa3");
    assert_string_equal(text_of(frames[0].file), "<string>");
    assert_int_equal(frames[0].line, 6);
    assert_string_equal(text_of(frames[1].function), "<module>");
    assert_int_equal(frames[1].line, 7);
}

static void exit_at_once(int signal)
{
    (void)signal;
    exit(0); // NOLINT(bugprone-signal-handler,cert-sig30-c): programs do this
}

/* The library asks the driver about a new stream while it holds a lock, and this one cannot be read. */
static void a_signal_handler_may_exit(void)
{
    CUstream unreadable = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    start();
    signal(SIGSEGV, exit_at_once);
    cuMemAllocAsync(&(CUdeviceptr){0}, 8, unreadable);
    fail();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(every_lookup_finds_the_hook),
        SCENARIO(rtld_next_is_relative_to_the_caller),
        SCENARIO(a_function_that_the_driver_lacks_fails),
        SCENARIO(errno_is_kept),
        SCENARIO(stands_aside, .configure = no_target),
        SCENARIO(stands_aside_without_the_variable),
        SCENARIO(runs_on_when_the_command_dies),
        SCENARIO(reconnects_when_its_socket_is_closed),
        SCENARIO(a_forked_child_says_nothing, .configure = leak_check),
        SCENARIO(the_audit_knows_modules_by_their_bytes, .configure = audit, .failures = 1),
        SCENARIO(the_audit_names_an_escaped_call, .configure = audit, .failures = 1),
        SCENARIO(a_limit_on_files_is_no_crash),
        SCENARIO(no_memory_for_the_checks_fails_the_run, .failures = 1),
        SCENARIO(threads_get_their_own_bounds),
        SCENARIO(stacks_are_interned),
        SCENARIO(python_frames, .after = after_python_frames),
        SCENARIO(a_signal_handler_may_exit),
    };
#ifdef __SANITIZE_ADDRESS__
    cmocka_set_skip_filter(
        "python_frames"); /* the interpreter lacks the runtime that this build of the library needs */
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}

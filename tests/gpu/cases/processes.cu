// Several processes, and processes that end badly.
#include "case.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>

template <class F> static pid_t start_child(F work)
{
    pid_t child = fork();
    CHECK(child < 0);
    if (child == 0) {
        work();
        exit(0);
    }
    return child;
}

static void wait_for(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQUAL(status, 0);
}

STORE_KERNEL(store_around_fork) // FAULT out-of-bounds global write 4 total=2

CASE(fork_after_using_cuda)
{
    int *out = allocate(1);
    store_around_fork<<<1, 1>>>(out, bad);
    wait_for(start_child([] { _exit(0); }));
    EXPECT_EQUAL(system("true"), 0);
    store_around_fork<<<1, 1>>>(out, bad);
    EXPECT_EQUAL(fetch(out), bad ? 0 : STORED);
}

using StoreKernel = void(int *, int);

// Freeing waits for the GPU, so it comes after a batch of launches.
static void allocate_launch_and_free(StoreKernel *kernel, int times, int batch, int bad)
{
    Stream stream;
    std::vector<int *> blocks(batch);
    for (int i = 0; i < times; i++) {
        int count = 1 + scramble(i) % 4096;
        CHECK(cudaMalloc(&blocks[i % batch], count * sizeof(int)));
        kernel<<<1, 1, 0, stream>>>(blocks[i % batch], count - 1 + bad);
        for (int k = 0; i % batch == batch - 1 && k < batch; k++)
            CHECK(cudaFree(blocks[k]));
    }
    finish();
}

// Each of eight threads in each process faults ten times.
static void fault_everywhere(StoreKernel *kernel, int processes, int bad)
{
    std::vector<pid_t> children;
    for (int process = 0; process < processes; process++)
        children.push_back(start_child([=] {
            std::vector<std::thread> threads;
            for (int i = 0; i < 8; i++)
                threads.emplace_back(allocate_launch_and_free, kernel, 10, 5, bad);
            for (std::thread &thread : threads)
                thread.join();
        }));
    for (pid_t child : children)
        wait_for(child);
}

STORE_KERNEL(store_in_children) // FAULT out-of-bounds global write 4 total=160

CASE(two_processes_of_eight_threads, alone)
{
    fault_everywhere(store_in_children, 2, bad);
}

STORE_KERNEL(store_in_crowds) // FAULT out-of-bounds global write 4 total=12800

CASE(eight_processes_of_eight_threads_20_times, slow)
{
    for (int round = 0; round < 20; round++)
        fault_everywhere(store_in_crowds, 8, bad);
}

static long resident_kibibytes(pid_t process)
{
    long pages, resident;
    CHECK(!(std::ifstream("/proc/" + std::to_string(process) + "/statm") >> pages >> resident));
    return resident * getpagesize() / 1024;
}

STORE_KERNEL(store_a_million_times) // FAULT out-of-bounds global write 4 total=1000000

// The first quarter fills the quarantine. The parent is gmemcheck.
CASE(a_million_launches_and_allocations, slow)
{
    allocate_launch_and_free(store_a_million_times, 250000, 100, bad);
    long own = resident_kibibytes(getpid()), parent = resident_kibibytes(getppid());
    allocate_launch_and_free(store_a_million_times, 750000, 100, bad);
    long own_growth = resident_kibibytes(getpid()) - own, parent_growth = resident_kibibytes(getppid()) - parent;
    EXPECT_EQUAL(own_growth > 4096 ? own_growth : 0, 0);
    EXPECT_EQUAL(parent_growth > 4096 ? parent_growth : 0, 0);
}

STORE_KERNEL(store_imported)

CASE(memory_shared_with_another_process, alone)
{
    int channel[2];
    cudaIpcMemHandle_t handle;
    CHECK(pipe(channel));
    pid_t importer = start_child([&] {
        int *imported;
        close(channel[1]);
        CHECK(read(channel[0], &handle, sizeof handle) != sizeof handle);
        CHECK(cudaIpcOpenMemHandle((void **)&imported, handle, cudaIpcMemLazyEnablePeerAccess));
        store_imported<<<1, 1>>>(imported, 0);
        store_imported<<<1, 1>>>(imported, 99);
        finish();
        CHECK(cudaIpcCloseMemHandle(imported));
    });
    allocate(10);
    int *exported = allocate(100);
    CHECK(cudaIpcGetMemHandle(&handle, exported));
    CHECK(write(channel[1], &handle, sizeof handle) != sizeof handle);
    wait_for(importer);
    EXPECT_EQUAL(fetch(exported) + fetch(exported + 99), 2 * STORED);
}

// Runs `body`, and returns once it has run without making a CUDA call that could tell gmemcheck so. If `hang` is set,
// the kernel never ends.
template <class F> static void run_unobserved(bool hang, F body)
{
    volatile int *done;
    CHECK(cudaMallocHost((void **)&done, sizeof *done));
    *done = 0;
    enqueue(0, [=] __device__ {
        body();
        __threadfence_system();
        *done = 1;
        while (hang && *done)
            __nanosleep(1000);
    });
    while (!*done)
        usleep(100);
}

static void die_of(int signal_number, pid_t target)
{
    rlimit no_core = {};
    setrlimit(RLIMIT_CORE, &no_core);
    signal(signal_number, SIG_DFL);
    pass_case();
    kill(target, signal_number);
    pause();
}

CASE(crash_after_a_fault, fatal)
{
    int *out = allocate(1);
    run_unobserved(false, [=] __device__ {
        out[bad] = 1; // FAULT out-of-bounds global write 4
    });
    if (bad)
        die_of(SIGSEGV, getpid());
}

CASE(killed_after_a_fault, fatal)
{
    int *out = allocate(1);
    run_unobserved(false, [=] __device__ {
        out[bad] = 1; // FAULT out-of-bounds global write 4
    });
    if (bad)
        die_of(SIGKILL, getpid());
}

// Control-C reaches the whole process group, which the runner makes for gmemcheck and this program alone.
CASE(interrupted_while_a_kernel_hangs, fatal)
{
    int *out = allocate(1);
    run_unobserved(bad, [=] __device__ {
        out[bad] = 1; // FAULT out-of-bounds global write 4
    });
    if (bad)
        die_of(SIGINT, 0);
}

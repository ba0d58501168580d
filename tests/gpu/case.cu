// Usage: PROGRAM list, or PROGRAM good|bad SECONDS CASE... A case that takes longer than SECONDS dies of SIGALRM.
#include "case.h"

#include <libgen.h>
#include <unistd.h>

#include <mutex>
#include <string>

// The driver creates one context at a time, so the first case may queue behind many other processes.
constexpr int STARTUP_SECONDS = 60;

static Case *cases;
static const Case *current;
static const char *program_folder;
static std::vector<void *> allocations;
static std::mutex allocations_lock;

Case::Case(const char *name, void (*run)(int bad)) : name(name), run(run), next(cases)
{
    cases = this;
}

void expect_equal(long long actual, long long expected, const char *text, const char *file, int line)
{
    if (actual != expected)
        printf("FAILED %s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
}

void pass_case()
{
    printf("end %s\n", current->name);
}

const char *beside_program(const char *name)
{
    static std::string path;
    path = std::string(program_folder) + "/" + name;
    return path.c_str();
}

void *allocate_bytes(size_t bytes)
{
    void *block;
    CHECK(cudaMalloc(&block, bytes));
    CHECK(cudaMemset(block, 0, bytes));
    CHECK(cudaStreamSynchronize(0));
    std::lock_guard<std::mutex> guard(allocations_lock);
    allocations.push_back(block);
    return block;
}

static __global__ void wait_for_host(volatile int *flag)
{
    while (!*flag)
        __nanosleep(1000);
}

Gate::Gate(cudaStream_t stream)
{
    CHECK(cudaMallocHost((void **)&flag, sizeof *flag));
    *flag = 0;
    wait_for_host<<<1, 1, 0, stream>>>(flag);
    CHECK(cudaGetLastError());
}

Gate::~Gate()
{
    cudaFreeHost((void *)flag);
}

void Gate::open()
{
    *flag = 1;
}

Graph::~Graph()
{
    if (executable)
        cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
}

void Graph::launch(int times)
{
    if (!executable)
        CHECK(cudaGraphInstantiate(&executable, graph));
    for (int i = 0; i < times; i++)
        CHECK(cudaGraphLaunch(executable, 0));
    finish();
}

static void run_case(const char *name, int bad, int seconds)
{
    for (current = cases; current && strcmp(current->name, name);)
        current = current->next;
    printf("begin %s\n", name);
    CHECK(current == nullptr);
    alarm(seconds);
    current->run(bad);
    for (void *block : allocations)
        cudaFree(block);
    allocations.clear();
    pass_case();
}

int main(int argc, char **argv)
{
    setvbuf(stdout, nullptr, _IOLBF, 0);
    if (argc == 2 && !strcmp(argv[1], "list")) {
        for (const Case *each = cases; each; each = each->next)
            puts(each->name);
        return 0;
    }
    if (argc < 4 || (strcmp(argv[1], "good") && strcmp(argv[1], "bad"))) {
        fprintf(stderr, "usage: %s list | good|bad SECONDS CASE...\n", argv[0]);
        return 2;
    }
    program_folder = dirname(strdup(argv[0]));
    for (int i = 3; i < argc; i++)
        run_case(argv[i], !strcmp(argv[1], "bad"), atoi(argv[2]) + (i == 3 ? STARTUP_SECONDS : 0));
    return 0;
}

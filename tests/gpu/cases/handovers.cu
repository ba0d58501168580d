// Blocks that take the place of others while a kernel is queued or running. Without a quarantine, a stream's pool hands
// the same address out again at once.
#include "case.h"

static int *take(size_t count, cudaStream_t stream)
{
    int *block;
    CHECK(cudaMallocAsync(&block, count * sizeof(int), stream));
    return block;
}

// Frees a block, and checks that a new one has its address.
static void replace(int *block, size_t count, cudaStream_t stream)
{
    CHECK(cudaFreeAsync(block, stream));
    EXPECT(take(count, stream) == block);
}

// A kernel that waits for a pointer, and stores through it.
struct Server {
    Stream stream;
    int *volatile *mailbox;

    Server()
    {
        CHECK(cudaMallocHost((void **)&mailbox, sizeof *mailbox));
        *mailbox = nullptr;
    }
    ~Server()
    {
        cudaFreeHost((void *)mailbox);
    }
    void start()
    {
        enqueue(stream, [mailbox = mailbox] __device__ {
            while (!*mailbox)
                __nanosleep(1000);
            **mailbox = STORED;
        });
    }
    void expect_store(int *place, cudaStream_t allocated_in)
    {
        CHECK(cudaStreamSynchronize(allocated_in));
        *mailbox = place;
        finish();
        EXPECT_EQUAL(fetch(place), STORED);
    }
};

CASE(running_kernel_is_handed_what_was_padding, "--quarantine 0")
{
    Stream stream;
    Server server;
    int *block = take(100, stream);
    server.start();
    replace(block, 120, stream);
    server.expect_store(block + 110, stream);
}

static __global__ void store_if(int *out, bool wanted)
{
    if (wanted)
        *out = STORED;
}

CASE(running_kernel_is_handed_what_another_was_given_stale, "--quarantine 0")
{
    Stream stream;
    Server server;
    load_now(store_if);
    int *block = take(100, stream);
    CHECK(cudaFreeAsync(block, stream));
    server.start();
    store_if<<<1, 1, 0, stream>>>(block, false);
    EXPECT(take(100, stream) == block);
    server.expect_store(block, stream);
}

static __global__ void store_through(int *const *table, int index)
{
    (*table)[index] = STORED; // FAULT out-of-bounds global write 4 bytes=400
}

CASE(overflow_is_covered_by_a_later_block_of_its_stream, "--quarantine 0")
{
    Stream stream;
    load_now(store_through);
    int *block = take(100, stream), **table = upload(std::vector{block});
    Gate gate(stream);
    store_through<<<1, 1, 0, stream>>>(table, 99 + bad);
    replace(block, 120, stream);
    gate.open();
    finish();
}

STORE_KERNEL(store_before_replacement) // FAULT out-of-bounds global write 4 bytes=400

CASE(overflow_of_an_argument_is_covered_by_a_block_of_another_stream, "--quarantine 0")
{
    Stream owner, user;
    cudaEvent_t used;
    load_now(store_before_replacement);
    CHECK(cudaEventCreate(&used));
    int *block = take(100, owner);
    finish();
    Gate gate(user);
    store_before_replacement<<<1, 1, 0, user>>>(block, 99 + bad);
    CHECK(cudaEventRecord(used, user));
    CHECK(cudaStreamWaitEvent(owner, used));
    replace(block, 120, owner);
    gate.open();
    finish();
}

STORE_KERNEL(store_stale_before_replacement) // FAULT use-after-free global write 4 bytes=400

CASE(stale_argument_is_covered_by_a_block_of_another_stream, "--quarantine 0")
{
    Stream owner, user;
    load_now(store_stale_before_replacement);
    int *other = allocate(1), *block = take(100, owner);
    CHECK(cudaFreeAsync(block, owner));
    Gate gate(user);
    store_stale_before_replacement<<<1, 1, 0, user>>>(bad ? block : other, 0);
    EXPECT(take(100, owner) == block);
    gate.open();
    finish();
}

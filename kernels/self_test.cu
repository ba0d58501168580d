/* The self-test's kernels. self_test.h says what they have in common, and self_test.def what each must give. */
#include "self_test.h"

#define DEVICE static __device__ __forceinline__
#define KERNEL(name) extern "C" __global__ void name(const __grid_constant__ self_test_arguments a)

enum { LAST = SELF_TEST_THREADS - 1, WARP = 32, PAST_THE_STACK = 16 };
constexpr unsigned ALL_LANES = 0xffffffff;

extern __shared__ __align__(128) int dynamic_words[];

DEVICE int thread()
{
    return (int)threadIdx.x;
}

/* 1 in the thread that is to go wrong, and else 0. */
DEVICE int slip(const self_test_arguments &a)
{
    return thread() == LAST ? a.bad : 0;
}

DEVICE int element(const self_test_arguments &a)
{
    return thread() + slip(a);
}

DEVICE void answer(const self_test_arguments &a, int value)
{
    a.out[thread()] = value;
}

DEVICE int load(const int *address)
{
    return *(const volatile int *)address;
}

DEVICE int component(int4 words, int index)
{
    return index == 0 ? words.x : index == 1 ? words.y : index == 2 ? words.z : words.w;
}

DEVICE unsigned shared_address(const void *pointer)
{
    return (unsigned)__cvta_generic_to_shared(pointer);
}

DEVICE int *fill(int *words, int value)
{
    ((volatile int *)words)[thread()] = value;
    __syncthreads();
    return words;
}

DEVICE int *fill_counting(int *words)
{
    return fill(words, SELF_TEST_FIRST + thread());
}

/* The same pointer, in a space that the compiler cannot know. */
DEVICE const int *generic(const self_test_arguments &a, const int *pointer)
{
    return (const int *)((uintptr_t)pointer ^ a.zero);
}

/* ---- Global memory ---- */

KERNEL(argument_read)
{
    answer(a, a.in[element(a)]);
}

KERNEL(argument_write)
{
    fill(a.scratch, 0)[element(a)] = a.in[thread()];
    __syncthreads();
    answer(a, load(a.scratch + thread()));
}

KERNEL(before_start)
{
    answer(a, a.in[thread() - slip(a) * SELF_TEST_THREADS]);
}

KERNEL(common_base)
{
    const int *base = a.in + thread() / 4 * 4 + slip(a);
    answer(a, component({load(base), load(base + 1), load(base + 2), load(base + 3)}, thread() % 4));
}

KERNEL(wide_read)
{
    int4 words;
    asm volatile("ld.global.v4.s32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "l"((const int4 *)a.in + thread() / 4 + slip(a)));
    answer(a, component(words, thread() % 4));
}

KERNEL(hoisted_loop)
{
    const int *address = a.in + element(a);
    int sum = 0;
#pragma unroll 1
    for (int round = 0; round < a.rounds; round++)
        sum += load(address);
    answer(a, sum / SELF_TEST_ROUNDS);
}

KERNEL(remembered_bounds)
{
    const int *words = *a.table;
    int value = 0;
#pragma unroll 1
    for (int i = 0; i <= element(a); i++)
        value = __ldcg(words + i) + (value & a.zero);
    answer(a, value);
}

KERNEL(lookup)
{
    answer(a, __ldcg(a.table[thread() & a.zero] + element(a)));
}

__device__ int global_words[SELF_TEST_THREADS];

KERNEL(variable)
{
    answer(a, load(fill_counting(global_words) + element(a)));
}

KERNEL(freed)
{
    answer(a, *(slip(a) ? a.freed : a.in + thread()));
}

KERNEL(heap)
{
    __shared__ int *words;
    if (!thread())
        words = (int *)malloc(SELF_TEST_BYTES);
    __syncthreads();
    answer(a, load(fill_counting(words) + element(a)));
    __syncthreads();
    if (!thread())
        free(words);
}

KERNEL(global_atomic)
{
    answer(a, atomicCAS(fill_counting(a.scratch) + element(a), 0, 1));
}

KERNEL(global_reduction)
{
    asm volatile("red.global.add.s32 [%0], %1;" ::"l"(fill(a.scratch, 0) + element(a)), "r"(a.in[thread()]) : "memory");
    __syncthreads();
    answer(a, load(a.scratch + thread()));
}

KERNEL(global_alignment)
{
    answer(a, *(const int *)((const char *)(a.in + thread()) - 2 * slip(a)));
}

/* ---- Shared, local and constant memory ---- */

KERNEL(static_shared)
{
    __shared__ int words[SELF_TEST_THREADS];
    answer(a, load(fill_counting(words) + element(a) + slip(a) * SELF_TEST_THREADS));
}

KERNEL(shared_write)
{
    fill(dynamic_words, 0)[element(a)] = a.in[thread()];
    __syncthreads();
    answer(a, dynamic_words[thread()]);
}

KERNEL(shared_atomic)
{
    answer(a, atomicExch(fill_counting(dynamic_words) + element(a), 0));
}

KERNEL(shared_alignment)
{
    answer(a, load((const int *)((const char *)(fill_counting(dynamic_words) + thread()) - 2 * slip(a))));
}

/* Lanes 0 to 7 each name a row of four words. What a warp gets after one wrong row is not defined. */
KERNEL(matrix_load)
{
    int row = thread() / WARP * 8 + thread() % 8 + (thread() == WARP + 7 ? a.bad : 0), value;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                 : "=r"(value)
                 : "r"(shared_address(fill_counting(dynamic_words) + 4 * row))
                 : "memory");
    answer(a, a.bad ? (slip(a) ? 0 : a.in[thread()]) : value);
}

/* The loop keeps the array out of registers. */
struct frame {
    int words[SELF_TEST_THREADS];
    __device__ explicit frame(int zero)
    {
#pragma unroll 1
        for (int i = zero; i < SELF_TEST_THREADS; i++)
            words[i] = SELF_TEST_FIRST + i;
    }
};

KERNEL(local_read)
{
    frame local(a.zero);
    answer(a, local.words[thread() + slip(a) * PAST_THE_STACK]);
}

#define FOUR(first) (first), (first) + 1, (first) + 2, (first) + 3
#define SIXTEEN(first) FOUR(first), FOUR((first) + 4), FOUR((first) + 8), FOUR((first) + 12)
__constant__ int constant_words[SELF_TEST_THREADS] = {SIXTEEN(SELF_TEST_FIRST), SIXTEEN(SELF_TEST_FIRST + 16),
                                                      SIXTEEN(SELF_TEST_FIRST + 32), SIXTEEN(SELF_TEST_FIRST + 48)};

KERNEL(constant_read)
{
    answer(a, constant_words[element(a)]);
}

/* ---- Generic addresses ---- */

KERNEL(generic_global)
{
    const int *shared = fill_counting(dynamic_words);
    answer(a, load(generic(a, thread() % 2 ? a.in : shared) + element(a)));
}

KERNEL(generic_shared)
{
    answer(a, load(generic(a, fill_counting(dynamic_words)) + element(a)));
}

KERNEL(generic_local)
{
    frame local(a.zero);
    answer(a, load(generic(a, local.words) + thread() + slip(a) * PAST_THE_STACK));
}

/* Parameters have an address that is in no allocation. The null page is what goes wrong. */
KERNEL(generic_parameter)
{
    int rounds = load(generic(a, slip(a) ? nullptr : &a.rounds));
    answer(a, rounds / SELF_TEST_ROUNDS * a.in[thread()]);
}

/* ---- Control flow and registers ---- */

template <int OFFSET> static __device__ __noinline__ int read_at(const int *words, int index)
{
    return words[index + OFFSET];
}

KERNEL(calls)
{
    int (*const readers[])(const int *, int) = {read_at<0>, read_at<1>, read_at<2>};
    int choice = (thread() + a.zero) % 3;
    answer(a, readers[choice](a.in, element(a) - choice));
}

static __device__ __noinline__ int descend(const int *address, int depth)
{
    volatile int kept = depth;
    int value = depth ? descend(address, depth - 1) : *address;
    return value + kept - depth;
}

KERNEL(recursion)
{
    answer(a, descend(a.in + element(a), thread() % a.rounds));
}

/* Some lanes take the slow path while others wait, and the warp must be whole for the shuffles after that. */
KERNEL(divergence)
{
    int value = 0;
    if (thread() % 3 == 0) {
#pragma unroll 1
        for (int round = 0; round <= thread() % a.rounds; round++)
            value = __ldcg(a.table[round & a.zero] + thread()) + (value & a.zero);
        if (thread() % 2)
            value = load(a.in + element(a));
    } else if (thread() % 3 == 1) {
        value = atomicOr((int *)a.in + thread(), a.zero);
    } else {
        value = constant_words[thread()];
    }
    int partner = __shfl_xor_sync(ALL_LANES, value, 1);
    answer(a, __activemask() == ALL_LANES ? __shfl_xor_sync(ALL_LANES, partner, 1) : -1);
}

/* More values are live across the access than there are registers. */
KERNEL(all_registers)
{
    enum { LIVE = 260 };
    int live[LIVE];
#pragma unroll
    for (int i = 0; i < LIVE; i++)
        live[i] = load(a.in + i % SELF_TEST_THREADS);
    int value = load(a.in + element(a));
    int key = value & a.zero, damage = 0;
#pragma unroll
    for (int i = 0; i < LIVE; i++)
        damage = damage * 3 + (live[i] ^ (key + SELF_TEST_FIRST + i % SELF_TEST_THREADS));
    answer(a, value + damage);
}

/* ---- Asynchronous copies ---- */

#if __CUDA_ARCH__ >= 800
KERNEL(async_copy)
{
    unsigned to = shared_address(fill(dynamic_words, 0) + thread());
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;" ::"r"(to), "l"(a.in + element(a))
                 : "memory");
    __syncthreads();
    answer(a, dynamic_words[thread()]);
}
#endif

#if __CUDA_ARCH__ >= 900
/* The last thread starts a copy into dynamic shared memory and waits for it, even if it is dropped. */
template <class F> DEVICE void copy_and_wait(const self_test_arguments &a, int bytes, F start)
{
    __shared__ uint64_t storage;
    unsigned barrier = shared_address(&storage);
    fill(dynamic_words, thread() == LAST ? 0 : a.in[thread()]);
    if (thread() == LAST) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async;"
                     "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                     "r"(bytes)
                     : "memory");
        start(barrier);
        for (int done = 0; !done;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(barrier)
                         : "memory");
    }
    __syncthreads();
    answer(a, dynamic_words[thread()]);
}

KERNEL(bulk_copy)
{
    copy_and_wait(a, 16, [&](unsigned barrier) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];" ::"r"(
                         shared_address(dynamic_words + LAST - 3)),
                     "l"(a.in + LAST - 3 + 4 * a.bad), "r"(barrier)
                     : "memory");
    });
}

DEVICE void copy_box(const self_test_arguments &a, const void *map)
{
    copy_and_wait(a, SELF_TEST_BYTES, [&](unsigned barrier) {
        asm volatile(
            "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0}], [%2];" ::"r"(
                shared_address(dynamic_words + WARP * a.bad)),
            "l"(map), "r"(barrier)
            : "memory");
    });
}

KERNEL(tensor_argument)
{
    copy_box(a, a.tensor_map);
}

KERNEL(tensor_in_memory)
{
    copy_box(a, a.stored_map);
}
#endif

/* ---- The architecture ---- */

/* One thread runs it. An index that is below the parameters reads the rest of their bank. */
extern "C" __global__ void layout(const __grid_constant__ self_test_layout_arguments a)
{
    self_test_layout *out = a.out;
#pragma unroll 1
    for (int i = 0; i < a.bank_words; i++)
        out->bank[i] = a.first[i - a.bank_words];
    frame local(a.bank_words % 2);
    out->local_value = local.words[a.bank_words % SELF_TEST_THREADS];
    out->params_address = (uintptr_t)&a;
    out->local_address = (uintptr_t)local.words;
    out->local_offset = (uint32_t)__cvta_generic_to_local(local.words);
    out->shared_address = (uintptr_t)dynamic_words;
    out->shared_offset = shared_address(dynamic_words);
    out->stack_floor = threadIdx.x;
    out->shared_window_register = threadIdx.z;
}

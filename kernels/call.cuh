/* One call of the slow path: the site, the calling thread's frame and the launch.
 *
 * The slow path runs inside the program's kernels, between two of their instructions. So it has 22 registers and no
 * uniform ones, and it must never wait for another thread: embed.c removes its convergence barriers and yields. */
#pragma once

#include <stddef.h>

#include "gmemcheck/site.h"

#define DEVICE static __device__ __forceinline__

/* Offsets in constant bank 0. */
#define ARCH(sm, family, params, stack_top, local, shared, params_address, bank, constants, ...) \
    __CUDA_ARCH__ == (sm)*10 ? bank_layout{params,                                               \
                                           stack_top,                                            \
                                           local,                                                \
                                           constants,                                            \
                                           params_address ? params_address : bank,               \
                                           params_address ? 0 : params}                          \
                             :

struct bank_layout {
    uint32_t params, stack_top, local_window, constant_window;
    uint32_t params_address, params_bias; /* the generic address of the parameters is that pair plus the bias */
};

/* clang-format off */
constexpr bank_layout BANK =
#include "gmemcheck/archs.def"
    bank_layout{};
/* clang-format on */
#undef ARCH

constexpr uint32_t BANK_PARAMS = BANK.params, BANK_STACK_TOP = BANK.stack_top, BANK_LOCAL_WINDOW = BANK.local_window;
constexpr uint32_t BANK_CONSTANT_WINDOW = BANK.constant_window;
constexpr uint32_t BANK_PARAMS_ADDRESS = BANK.params_address, BANK_PARAMS_BIAS = BANK.params_bias;

struct call {
    gmc_site_what what;
    gmc_site_where where;
    uint32_t frame;  /* the local address of a gmc_frame */
    uint32_t launch; /* the offset of the gmc_launch in bank 0 */
};

/* What is wrong with an access; all zeros if nothing is. */
struct verdict {
    uint32_t kind, space, size;
    uint32_t flags;
    uint64_t address;
    /* The allocation concerned, or else the valid window. */
    const gmc_block *block;
    uint64_t window_start, window_size; /* with a block: the one that the pointer led to, if it was loaded */
};

/* Compiles to a load from bank 3, which embed.c turns into bank 0. */
template <class T> DEVICE T bank0(uint32_t offset)
{
    uint64_t value;
    if (sizeof(T) == 8) {
        asm volatile("ld.const.u64 %0, [%1];" : "=l"(value) : "r"(offset));
    } else {
        uint32_t word;
        asm volatile("ld.const.u32 %0, [%1];" : "=r"(word) : "r"(offset));
        value = word;
    }
    return (T)value;
}

DEVICE uint32_t load_local(uint32_t address)
{
    uint32_t value;
    asm volatile("ld.local.u32 %0, [%1];" : "=r"(value) : "r"(address));
    return value;
}

DEVICE uint64_t load_local_pair(uint32_t address)
{
    return load_local(address) | (uint64_t)load_local(address + 4) << 32;
}

DEVICE void store_local(uint32_t address, uint32_t value)
{
    asm volatile("st.local.u32 [%0], %1;" ::"r"(address), "r"(value));
}

#define LAUNCH(call, field) bank0<decltype(gmc_launch::field)>((call).launch + offsetof(gmc_launch, field))
#define FRAME_AT(call, field) ((call).frame + (uint32_t)offsetof(gmc_frame, field))
#define FRAME(call, field) load_local(FRAME_AT(call, field))

/* One of the allocations that the launch's arguments point into. */
DEVICE gmc_range launch_range(const call &c, uint32_t index)
{
    uint32_t at = c.launch + sizeof(gmc_launch) + index * sizeof(gmc_range);
    uint64_t rest = bank0<uint64_t>(at + 8), above = rest >> GMC_RANGE_SIZE_BITS;
    return {bank0<uint64_t>(at), rest, above, above >> GMC_LEAD_BITS};
}

/* Tells the compiler that a pointer is to global memory. */
template <class T> DEVICE T *global_pointer(uint64_t address)
{
    return (T *)__cvta_global_to_generic(address);
}

/* A part of the context's state that follows the gmc_state, at `offset` bytes after it. */
template <class T> DEVICE T *private_state(const call &c, size_t offset)
{
    return global_pointer<T>(LAUNCH(c, state) + sizeof(gmc_state) + offset);
}

DEVICE uint32_t operand(const call &c, unsigned index)
{
    return load_local(FRAME_AT(c, operands) + 4 * index);
}

DEVICE bool has_detail(const call &c, unsigned detail)
{
    return (c.what.shape == GMC_SHAPE_PLAIN || c.what.shape == GMC_SHAPE_PROBE) && c.where.detail & detail;
}

DEVICE uint32_t stack_pointer(const call &c)
{
    return c.frame + sizeof(gmc_frame);
}

DEVICE uint32_t lane()
{
    uint32_t id;
    asm("mov.u32 %0, %%laneid;" : "=r"(id));
    return id;
}

DEVICE uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

DEVICE verdict outside(uint32_t kind, uint32_t space, uint64_t address, uint32_t size, uint64_t start, uint64_t length)
{
    return {kind, space, size, 0, address, nullptr, start, length};
}

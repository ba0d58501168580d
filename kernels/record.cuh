/* Merges faults on the device and publishes them in the host's log. */
#pragma once

#include "call.cuh"

typedef unsigned long long counter;

/* The device's side of one gmc_fault. */
struct tally {
    counter key;
    counter launch; /* the first one */
    counter count, inverted_lowest, highest, total, last_launch;
    uint32_t unpublished; /* updates that the host has not seen; whoever raises it from 0 publishes them all */
    uint32_t fault;       /* 1 + its index in the log */
    uint32_t flags, published;
};

/* Follows one thread at one instruction, to end a kernel that would fault for ever. */
struct __align__(16) streak
{
    uint32_t key, length, time, unused;
};

struct tallies {
    enum { SLOTS = 4 * GMC_MAX_FAULTS, STREAKS = 4096, MAX_PROBES = 64 };
    streak streaks[STREAKS];
    tally slots[SLOTS];
    uint32_t faults, unknown_faults;
    uint32_t unused[2];
};

/* Where the faulting code is. */
struct place {
    uint32_t function;
    bool has_callers;
    uint64_t code_address;
};

DEVICE bool is_quiet(const call &c)
{
    return LAUNCH(c, flags) & GMC_LAUNCH_QUIET;
}

/* The site names one caller. Those above it have left their return addresses on the stack, where they are told by their
 * page. Any other such word only makes more records, few in all, which the host merges. */
DEVICE uint32_t outer_callers(const call &c, uint64_t code_address)
{
    const uint32_t page_shift = 21, searched_bytes = 256, wanted = 3, kept_bits = 6;
    uint32_t end = min(bank0<uint32_t>(BANK_STACK_TOP), stack_pointer(c) + searched_bytes), hash = 0, found = 0;
#pragma unroll 1
    for (uint32_t at = stack_pointer(c); at + 8 <= end && found < wanted; at += 4) {
        uint64_t word = load_local_pair(at);
        if ((word ^ code_address) >> page_shift == 0) {
            hash = hash * 0x9e3779b1U + (uint32_t)word;
            found++;
        }
    }
    return hash * 0x9e3779b1U >> (32 - kept_bits);
}

DEVICE uint64_t fault_key(const call &c, const place &at, uint32_t kind, uint32_t space)
{
    uint64_t key = mix(LAUNCH(c, module), (uint64_t)LAUNCH(c, kernel) << 32 | at.function);
    uint32_t outer = at.has_callers && kind != GMC_FAULT_UNKNOWN_ADDRESS ? outer_callers(c, at.code_address) : 0;
    key = mix(key, c.where.insn << 8 | kind << 4 | is_quiet(c) << 3 | space);
    return mix(key, at.has_callers ? (uint64_t)outer << 32 | FRAME(c, caller) : 0) | 1;
}

DEVICE tally *find_tally(const call &c, uint64_t key, bool create)
{
    tallies *all = private_state<tallies>(c, 0);
#pragma unroll 1
    for (uint32_t probe = 0; probe < tallies::MAX_PROBES; probe++) {
        tally *slot = &all->slots[((uint32_t)(key >> 32) + probe) % tallies::SLOTS];
        counter found = __ldcg(&slot->key);
        if (!found && create)
            found = atomicCAS(&slot->key, 0, key);
        if (found == key || !found)
            return found || create ? slot : nullptr;
    }
    return nullptr;
}

DEVICE bool keeps_faulting(const call &c, uint64_t key)
{
    const uint32_t stale_after = 50;
    uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    uint32_t milliseconds = nanoseconds >> 20;
    key = mix(key, LAUNCH(c, number) << 32 | threadIdx.z << 20 | threadIdx.y << 10 | threadIdx.x);
    key = mix(key, (uint64_t)blockIdx.x << 32 | blockIdx.y << 16 | blockIdx.z);
    uint4 *entry = (uint4 *)&private_state<tallies>(c, 0)->streaks[(key >> 32) % tallies::STREAKS];
    uint4 seen = __ldcg(entry);
    bool mine = seen.x == (uint32_t)key;
    if (mine || milliseconds - seen.z > stale_after)
        __stcg(entry, make_uint4(key, mine ? seen.y + 1 : 1, milliseconds, 0));
    return mine && seen.y >= GMC_THREAD_FAULT_LIMIT;
}

DEVICE void describe_block(gmc_fault *fault, const verdict &v)
{
    if (v.block) {
#pragma unroll 1
        for (unsigned i = 0; i < sizeof(gmc_block) / 8; i++)
            ((uint64_t *)&fault->block)[i] = ((const uint64_t *)v.block)[i];
        if (v.window_size) {
            fault->origin.start = v.window_start;
            fault->origin.size = v.window_size;
        }
        return;
    }
    fault->block.start = v.window_start;
    fault->block.size = v.window_size;
    if (v.space == GMC_SPACE_GLOBAL && v.window_start)
        fault->block.kind = GMC_BLOCK_HEAP;
}

DEVICE void describe_stack(const call &c, const place &at, gmc_fault *fault)
{
    uint32_t words = min((bank0<uint32_t>(BANK_STACK_TOP) - stack_pointer(c)) / 4, (uint32_t)GMC_FAULT_STACK_WORDS);
    fault->code_address = at.code_address;
    fault->stack_words = words;
#pragma unroll 1
    for (uint32_t i = 0; i < GMC_SITE_SAVED_REGISTERS; i++)
        fault->registers[i] = load_local(FRAME_AT(c, registers) + 4 * i);
#pragma unroll 1
    for (uint32_t i = 0; i < words; i++)
        fault->stack[i] = load_local(stack_pointer(c) + 4 * i);
}

DEVICE void describe(const call &c, const place &at, const verdict &v, gmc_fault *fault)
{
    fault->module = LAUNCH(c, module);
    fault->kernel = LAUNCH(c, kernel);
    fault->launch_stack = LAUNCH(c, stack);
    fault->launch_flags = LAUNCH(c, flags);
    fault->launch = LAUNCH(c, number);
    fault->clock = LAUNCH(c, since);
    fault->function = at.function;
    fault->offset = c.where.insn * 16;
    fault->kind = v.kind;
    fault->space = v.space;
    fault->access = c.what.shape == GMC_SHAPE_TENSOR && v.space == GMC_SPACE_SHARED ? c.what.access == GMC_ACCESS_READ
                                                                                    : c.what.access;
    fault->size = v.size;
    fault->alignment = c.what.shape == GMC_SHAPE_TENSOR ? 128 : 1 << c.what.size_log2;
    fault->thread[0] = threadIdx.x;
    fault->thread[1] = threadIdx.y;
    fault->thread[2] = threadIdx.z;
    fault->block_index[0] = blockIdx.x;
    fault->block_index[1] = blockIdx.y;
    fault->block_index[2] = blockIdx.z;
    fault->address = v.address;
    fault->pointer = c.what.pointer == GMC_SITE_NO_POINTER ? GMC_NO_POINTER : c.what.pointer;
    if (c.what.pointer != GMC_SITE_NO_POINTER) {
        gmc_range origin = launch_range(c, c.what.pointer);
        fault->origin.start = origin.start;
        fault->origin.size = origin.size;
    }
    fault->registers[1] = stack_pointer(c);
    describe_block(fault, v);
    if (at.has_callers)
        describe_stack(c, at, fault);
}

DEVICE bool is_proven(uint32_t kind)
{
    return kind < GMC_FAULT_CROSS_ALLOCATION;
}

DEVICE bool is_error(const call &c, uint32_t kind)
{
    return is_proven(kind) && !is_quiet(c);
}

/* What is no error may fill only half of the log. Returns GMC_MAX_FAULTS or more if there is no room. */
DEVICE uint32_t take_log_index(const call &c, uint32_t kind)
{
    tallies *all = private_state<tallies>(c, 0);
    if (!is_error(c, kind) && atomicAdd(&all->unknown_faults, 1) >= GMC_MAX_FAULTS / 2)
        return GMC_MAX_FAULTS;
    return atomicAdd(&all->faults, 1);
}

/* Returns the record if this call made it. */
DEVICE gmc_fault *publish(const call &c, const place &at, const verdict &v, tally *slot)
{
    gmc_fault_log *log = global_pointer<gmc_fault_log>(LAUNCH(c, faults));
    uint32_t index = __ldcg(&slot->fault) - 1;
    bool creates = index == UINT32_MAX;
    if (creates) {
        index = take_log_index(c, v.kind);
        __stcg(&slot->fault, index + 1);
    }
    gmc_fault *fault = index < GMC_MAX_FAULTS ? &log->faults[index] : nullptr;
    if (!fault && (is_proven(v.kind) || v.kind == GMC_FAULT_UNKNOWN_ADDRESS) && !is_quiet(c))
        log->lost = 1;
    if (fault && creates)
        describe(c, at, v, fault);
    uint32_t updates;
    do {
        updates = __ldcg(&slot->unpublished);
        __threadfence();
        if (fault) {
            fault->count = __ldcg(&slot->count);
            fault->lowest = ~__ldcg(&slot->inverted_lowest);
            fault->highest = __ldcg(&slot->highest);
            fault->total = __ldcg(&slot->total);
            fault->last_launch = __ldcg(&slot->last_launch);
            fault->flags = __ldcg(&slot->flags) | (at.has_callers ? GMC_FAULT_HAS_REGISTERS : 0);
            __threadfence_system();
            *(volatile uint32_t *)&fault->ready = 1;
        }
        __threadfence_system();
        *(volatile uint32_t *)&log->changed = 1;
        __threadfence_system();
        __stcg(&slot->published, 1);
    } while (atomicSub(&slot->unpublished, updates) != updates);
    return creates ? fault : nullptr;
}

DEVICE bool ends_by_itself(uint32_t kind)
{
    return kind == GMC_FAULT_TRAP || kind == GMC_FAULT_ASSERT;
}

/* Waits for another thread to publish. That thread may be in this warp and unable to run, so the wait has a limit;
 * the warp does not go on before that thread is done. */
DEVICE bool await_publisher(const tally *slot, bool latest)
{
    const uint32_t cycles = 1 << 21;
    const volatile tally *seen = slot;
    for (uint32_t start = clock(); (uint32_t)clock() - start < cycles;)
        if (seen->published && (!latest || !seen->unpublished))
            break;
    return seen->published;
}

DEVICE void count(const call &c, const verdict &v, tally *slot)
{
    counter number = LAUNCH(c, number);
    counter first = __ldcg(&slot->launch);
    if (!first)
        first = atomicCAS(&slot->launch, 0, number);
    if (!first || first == number) {
        atomicAdd(&slot->count, 1);
        atomicMax(&slot->inverted_lowest, ~(counter)v.address);
        atomicMax(&slot->highest, (counter)v.address);
    }
    atomicAdd(&slot->total, 1);
    atomicMax(&slot->last_launch, number);
    if (v.flags)
        atomicOr(&slot->flags, v.flags);
    __threadfence();
}

/* Counts a fault, and with `ends` ends the kernel. Whatever may kill the context waits until the host has the fault.
 * Returns the record if this call made it. */
DEVICE gmc_fault *record(const call &c, const place &at, verdict &v, bool ends)
{
    uint64_t key = fault_key(c, at, v.kind, v.space);
    if (v.kind == GMC_FAULT_UNKNOWN_ADDRESS)
        key = mix(key, v.address >> gmc_cache_level(0).shift) | 1;
    ends = ends || (is_error(c, v.kind) && keeps_faulting(c, key));
    if (ends)
        v.flags |= GMC_FAULT_ENDED_KERNEL;
    tally *slot = find_tally(c, key, true);
    gmc_fault *created = nullptr;
    if (slot) {
        count(c, v, slot);
        if (atomicAdd(&slot->unpublished, 1) == 0)
            created = publish(c, at, v, slot);
        else if (ends || ends_by_itself(v.kind) || v.kind >= GMC_FAULT_UNKNOWN_ADDRESS || is_quiet(c))
            ends &= await_publisher(slot, ends);
    } else if (!is_quiet(c)) {
        global_pointer<gmc_fault_log>(LAUNCH(c, faults))->lost = 1;
        __threadfence_system();
    }
    if (ends)
        __trap();
    return created;
}

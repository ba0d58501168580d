#include "sass/access.h"

static struct sass_span reg(sass_word word, struct sass_field field, unsigned count)
{
    unsigned first = sass_get(word, field);
    if (first + count > SASS_RZ)
        count = SASS_RZ - first;
    return (struct sass_span){first, count};
}

static struct sass_span uniform_at(unsigned first, unsigned count)
{
    if (first >= SASS_URZ)
        return (struct sass_span){SASS_UR(SASS_URZ), 0};
    return (struct sass_span){SASS_UR(first), first + count > SASS_URZ ? SASS_URZ - first : count};
}

static struct sass_span uniform(sass_word word, struct sass_field field, unsigned count)
{
    return uniform_at(sass_get(word, field) & SASS_URZ, count);
}

static unsigned words(unsigned bytes)
{
    return (bytes + 3) / 4;
}

static unsigned plain_size(sass_word word)
{
    static const uint8_t BYTES[] = {1, 1, 2, 2, 4, 8, 16, 16};
    return BYTES[sass_get(word, SASS_SIZE)];
}

static unsigned integer_size(sass_word word)
{
    static const uint8_t BYTES[] = {4, 4, 8, 8, 16, 0, 0, 0};
    return BYTES[sass_get(word, SASS_SIZE)];
}

static unsigned float_size(sass_word word)
{
    static const uint8_t BYTES[] = {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8};
    return BYTES[sass_get(word, SASS_FLOAT_TYPE)];
}

static struct sass_access *add(struct sass_accesses *all, enum gmc_space space, enum gmc_access access, unsigned size)
{
    struct sass_access *added = &all->items[all->count++];
    *added = (struct sass_access){.space = space, .access = access, .size = size, .condition = SASS_PT};
    return added;
}

/* Where an opcode keeps the parts of a 64-bit address. */
struct wide_layout {
    const struct sass_field *uniform, *descriptor, *wide_base;
};

static const struct wide_layout LOAD = {&SASS_SRC_32, &SASS_DESCRIPTOR, &SASS_WIDE_BASE};
static const struct wide_layout STORE = {&SASS_SRC_64, &SASS_DESCRIPTOR, &SASS_WIDE_BASE};
static const struct wide_layout ATOMIC = {&SASS_SRC_64, &SASS_ATOMIC_DESCRIPTOR, &SASS_ATOMIC_WIDE_BASE};
static const struct wide_layout REDUCTION = {&SASS_SRC_64, &SASS_ATOMIC_DESCRIPTOR, &SASS_WIDE_BASE};

static struct sass_access *add_wide(struct sass_accesses *all, sass_word word, const struct wide_layout *layout,
                                    enum gmc_space space, enum gmc_access kind, unsigned size)
{
    struct sass_access *access = add(all, space, kind, size);
    bool has_uniform = sass_get(word, SASS_HAS_UNIFORM);
    access->offset = (int32_t)sass_get_signed(word, SASS_OFFSET);
    access->base = reg(word, SASS_SRC_A, !has_uniform || sass_get(word, *layout->wide_base) ? 2 : 1);
    if (has_uniform)
        *(sass_get(word, *layout->descriptor) ? &all->descriptor : &access->uniform) =
            uniform(word, *layout->uniform, 2);
    all->unsupported |= !sass_get(word, SASS_ADDRESS_64) || !size;
    return access;
}

static struct sass_access *add_narrow(struct sass_accesses *all, sass_word word, struct sass_field uniform_field,
                                      enum gmc_space space, enum gmc_access kind, unsigned size)
{
    struct sass_access *access = add(all, space, kind, size);
    access->offset = (int32_t)sass_get_signed(word, SASS_OFFSET);
    access->base = reg(word, SASS_SRC_A, 1);
    if (sass_get(word, SASS_HAS_UNIFORM))
        access->uniform = uniform(word, uniform_field, 1);
    all->unsupported |= !size;
    return access;
}

static void decode_load(sass_word word, enum gmc_space space, struct sass_accesses *all)
{
    struct sass_access *access = add_wide(all, word, &LOAD, space, GMC_ACCESS_READ, plain_size(word));
    if (space == GMC_SPACE_GENERIC && !sass_get(word, SASS_HAS_UNIFORM))
        access->offset = (int32_t)sass_get(word, SASS_IMMEDIATE);
    access->condition = sass_get(word, SASS_SECOND_GUARD) ^ SASS_PT; /* stored inverted */
    all->result = reg(word, SASS_DST, words(access->size));
}

static void decode_store(sass_word word, enum gmc_space space, struct sass_accesses *all)
{
    struct sass_access *access = add_wide(all, word, &STORE, space, GMC_ACCESS_WRITE, plain_size(word));
    bool long_offset = space == GMC_SPACE_GENERIC && !sass_get(word, SASS_HAS_UNIFORM);
    if (long_offset)
        access->offset = (int32_t)sass_get(word, SASS_IMMEDIATE);
    all->data[0] = reg(word, long_offset ? SASS_SRC_64 : SASS_SRC_32, words(access->size));
}

static void atomic_operands(sass_word word, unsigned size, bool compares, struct sass_accesses *all)
{
    all->result = reg(word, SASS_DST, words(size));
    all->data[0] = reg(word, SASS_SRC_32, words(size));
    if (compares)
        all->data[1] = reg(word, SASS_SRC_64, words(size));
}

static void decode_atomic(sass_word word, enum gmc_space space, unsigned size, bool compares, struct sass_accesses *all)
{
    add_wide(all, word, &ATOMIC, space, GMC_ACCESS_ATOMIC, size);
    atomic_operands(word, size, compares, all);
}

static void decode_reduction(sass_word word, unsigned size, struct sass_accesses *all)
{
    add_wide(all, word, &REDUCTION, GMC_SPACE_GLOBAL, GMC_ACCESS_ATOMIC, size);
    all->data[0] = reg(word, SASS_SRC_32, words(size));
}

static void decode_multimem(sass_word word, unsigned size, struct sass_accesses *all)
{
    add_wide(all, word, &ATOMIC, GMC_SPACE_GLOBAL, GMC_ACCESS_READ, size);
    all->result = reg(word, SASS_DST, words(size));
}

static void decode_narrow(sass_word word, enum gmc_space space, enum gmc_access kind, struct sass_accesses *all)
{
    bool reads = kind == GMC_ACCESS_READ;
    unsigned size = plain_size(word);
    add_narrow(all, word, reads ? SASS_SRC_32 : SASS_SRC_64, space, kind, size);
    *(reads ? &all->result : &all->data[0]) = reg(word, reads ? SASS_DST : SASS_SRC_32, words(size));
    all->unsupported |= space == GMC_SPACE_SHARED && sass_get(word, SASS_SCALE);
}

static void decode_shared_atomic(sass_word word, bool compares, struct sass_accesses *all)
{
    add_narrow(all, word, SASS_SRC_64, GMC_SPACE_SHARED, GMC_ACCESS_ATOMIC, integer_size(word));
    atomic_operands(word, integer_size(word), compares, all);
    all->unsupported |= sass_get(word, SASS_SCALE) != 0;
}

static void decode_matrix(sass_word word, enum gmc_access kind, struct sass_accesses *all)
{
    bool reads = kind == GMC_ACCESS_READ;
    unsigned matrices = 1U << sass_get(word, SASS_MATRIX_COUNT);
    struct sass_access *access = add_narrow(all, word, reads ? SASS_SRC_32 : SASS_SRC_64, GMC_SPACE_SHARED, kind, 16);
    access->shape = GMC_SHAPE_MATRIX;
    access->detail = matrices;
    *(reads ? &all->result : &all->data[0]) = reg(word, reads ? SASS_DST : SASS_SRC_32, matrices);
    all->unsupported |= matrices > 4;
}

static void decode_async_copy(sass_word word, struct sass_accesses *all)
{
    bool offsets_target = sass_get(word, SASS_FORM) == SASS_B_UNIFORM;
    struct sass_access *source = add(all, GMC_SPACE_GLOBAL, GMC_ACCESS_READ, plain_size(word));
    source->base = reg(word, SASS_SRC_A, sass_get(word, SASS_ATOMIC_WIDE_BASE) ? 2 : 1);
    source->offset = (int32_t)sass_get_signed(word, SASS_COPY_SOURCE_OFFSET);
    source->condition = sass_get(word, SASS_PRED_SRC);
    if (sass_get(word, SASS_COPY_ZERO_FILL))
        source->shape = GMC_SHAPE_ZERO_FILL;
    if (sass_get(word, SASS_DESCRIPTOR))
        all->descriptor = uniform_at((sass_get(word, SASS_SRC_64) & SASS_URZ) + offsets_target, 2);
    else if (!offsets_target)
        source->uniform = uniform(word, SASS_SRC_64, 2);

    struct sass_access *target = add(all, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, plain_size(word));
    target->base = reg(word, SASS_DST, 1);
    target->offset = (int32_t)sass_get_signed(word, SASS_COPY_TARGET_OFFSET);
    if (offsets_target)
        target->uniform = uniform(word, SASS_SRC_64, 1);
}

static void decode_constant(sass_word word, enum sass_opcode opcode, struct sass_accesses *all)
{
    unsigned size = plain_size(word);
    struct sass_access *access = add(all, GMC_SPACE_CONSTANT, GMC_ACCESS_READ, size);
    access->bank = sass_get(word, SASS_CONSTANT_BANK);
    access->offset = (int32_t)sass_get_signed(word, SASS_CONSTANT_OFFSET);
    if (opcode == SASS_LDC)
        access->base = reg(word, SASS_SRC_A, 1);
    else if (opcode == SASS_ULDC_INDEX)
        access->uniform = uniform(word, SASS_SRC_A, 1);
    all->result = opcode == SASS_LDC ? reg(word, SASS_DST, words(size)) : uniform(word, SASS_DST, words(size));
    all->count = access->base.count || access->uniform.count;
    all->unsupported = all->count && opcode == SASS_LDC && sass_get(word, SASS_CONSTANT_MODE);
}

static struct sass_access *add_barrier(struct sass_accesses *all)
{
    struct sass_access *access = add(all, GMC_SPACE_SHARED, GMC_ACCESS_ATOMIC, 8);
    access->shape = GMC_SHAPE_BARRIER;
    return access;
}

static void decode_barrier(sass_word word, enum sass_opcode opcode, struct sass_accesses *all)
{
    struct sass_access *access = add_barrier(all);
    access->offset = (int32_t)sass_get_signed(word, SASS_OFFSET);
    if (opcode == SASS_SYNCS_EXCH) {
        access->uniform = uniform(word, SASS_SRC_A, 1);
        all->result = uniform(word, SASS_DST, 2);
        return;
    }
    access->base = reg(word, SASS_SRC_A, 1);
    if (sass_get(word, SASS_HAS_UNIFORM))
        access->uniform = uniform(word, SASS_SRC_64, 1);
    bool arrives = sass_get(word, SASS_FORM) == SASS_B_IMMEDIATE;
    if (opcode == SASS_SYNCS)
        all->data[0] = reg(word, SASS_SRC_32, arrives ? 1 : 2);
    if (opcode == SASS_SYNCS ? arrives : opcode == SASS_SYNCS_CCTL && !arrives)
        all->result = reg(word, SASS_DST, 2);
}

/* The base pair holds an address in the cluster's shared memory and that of the barrier to signal. */
static void decode_remote_store(sass_word word, enum gmc_access kind, unsigned size, struct sass_accesses *all)
{
    struct sass_access *target = add_narrow(all, word, SASS_SRC_64, GMC_SPACE_SHARED, kind, size);
    target->shape = GMC_SHAPE_BARRIER;
    struct sass_access *barrier = add_barrier(all);
    barrier->base = (struct sass_span){target->base.first + 1, reg(word, SASS_SRC_A, 2).count == 2};
    all->data[0] = reg(word, SASS_SRC_32, words(size));
    all->unsupported |=
        !sass_get(word, kind == GMC_ACCESS_ATOMIC ? SASS_ADDRESS_64 : SASS_WIDE_BASE) || target->uniform.count;
}

static unsigned multicast(sass_word word)
{
    return sass_get(word, SASS_MULTICAST) ? GMC_DETAIL_MULTICAST : 0;
}

static void add_bulk_side(struct sass_accesses *all, sass_word word, struct sass_field address, bool shared,
                          enum gmc_access kind)
{
    struct sass_access *access = add(all, shared ? GMC_SPACE_SHARED : GMC_SPACE_GLOBAL, kind, 16);
    access->shape = GMC_SHAPE_BULK;
    access->uniform = uniform(word, address, shared ? 1 : 2);
    access->operand = sass_get(word, SASS_SRC_64) & SASS_URZ;
    access->detail = multicast(word);
}

/* A copy into shared memory signals the barrier whose address follows its destination's. */
static void add_completion(struct sass_accesses *all, sass_word word)
{
    add_barrier(all)->uniform = uniform_at((sass_get(word, SASS_SRC_32) & SASS_URZ) + 1, 1);
}

static void decode_bulk(sass_word word, enum gmc_access kind, struct sass_accesses *all)
{
    bool to_shared = sass_get(word, SASS_BULK_TO_SHARED);
    add_bulk_side(all, word, SASS_SRC_A, sass_get(word, SASS_BULK_FROM_SHARED), GMC_ACCESS_READ);
    add_bulk_side(all, word, SASS_SRC_32, to_shared, kind);
    if (to_shared)
        add_completion(all, word);
    all->data[0] = uniform(word, SASS_SRC_64, 1);
}

static void decode_tensor(sass_word word, enum gmc_access kind, struct sass_accesses *all)
{
    struct sass_access *access = add(all, GMC_SPACE_GLOBAL, kind, 64);
    access->shape = GMC_SHAPE_TENSOR;
    access->uniform = uniform(word, SASS_SRC_A, 2);
    access->operand = sass_get(word, SASS_SRC_32) & SASS_URZ;
    unsigned rank = sass_get(word, SASS_TENSOR_RANK) + 1;
    access->detail = rank | multicast(word);
    if (kind == GMC_ACCESS_READ)
        add_completion(all, word);
    all->data[0] = uniform(word, SASS_SRC_32, rank + (kind == GMC_ACCESS_READ ? 2 : 1));
    all->unsupported = rank > 5;
}

void sass_decode_accesses(sass_word word, struct sass_accesses *ret)
{
    *ret = (struct sass_accesses){0};
    enum sass_opcode opcode = sass_get(word, SASS_OPCODE);
    /* clang-format off */
    switch (opcode) {
    case SASS_LDG:         decode_load(word, GMC_SPACE_GLOBAL, ret); break;
    case SASS_LD:          decode_load(word, GMC_SPACE_GENERIC, ret); break;
    case SASS_STG:         decode_store(word, GMC_SPACE_GLOBAL, ret); break;
    case SASS_ST:          decode_store(word, GMC_SPACE_GENERIC, ret); break;
    case SASS_LDS:         decode_narrow(word, GMC_SPACE_SHARED, GMC_ACCESS_READ, ret); break;
    case SASS_STS:         decode_narrow(word, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, ret); break;
    case SASS_LDL:         decode_narrow(word, GMC_SPACE_LOCAL, GMC_ACCESS_READ, ret); break;
    case SASS_STL:         decode_narrow(word, GMC_SPACE_LOCAL, GMC_ACCESS_WRITE, ret); break;
    case SASS_ATOMG:       decode_atomic(word, GMC_SPACE_GLOBAL, integer_size(word), false, ret); break;
    case SASS_ATOMG_CAS:   decode_atomic(word, GMC_SPACE_GLOBAL, integer_size(word), true, ret); break;
    case SASS_ATOMG_FLOAT: decode_atomic(word, GMC_SPACE_GLOBAL, float_size(word), false, ret); break;
    case SASS_ATOM:        decode_atomic(word, GMC_SPACE_GENERIC, integer_size(word), false, ret); break;
    case SASS_ATOM_CAS:    decode_atomic(word, GMC_SPACE_GENERIC, integer_size(word), true, ret); break;
    case SASS_ATOM_FLOAT:  decode_atomic(word, GMC_SPACE_GENERIC, float_size(word), false, ret); break;
    case SASS_REDG:        decode_reduction(word, integer_size(word), ret); break;
    case SASS_REDG_FLOAT:  decode_reduction(word, float_size(word), ret); break;
    case SASS_LDGMC:       decode_multimem(word, integer_size(word), ret); break;
    case SASS_LDGMC_FLOAT: decode_multimem(word, float_size(word), ret); break;
    case SASS_ATOMS:       decode_shared_atomic(word, false, ret); break;
    case SASS_ATOMS_CAS:   decode_shared_atomic(word, true, ret); break;
    case SASS_LDSM:        decode_matrix(word, GMC_ACCESS_READ, ret); break;
    case SASS_STSM:        decode_matrix(word, GMC_ACCESS_WRITE, ret); break;
    case SASS_LDGSTS:      decode_async_copy(word, ret); break;
    case SASS_STAS:        decode_remote_store(word, GMC_ACCESS_WRITE, plain_size(word), ret); break;
    case SASS_REDAS:       decode_remote_store(word, GMC_ACCESS_ATOMIC, integer_size(word), ret); break;
    case SASS_UBLKCP:      decode_bulk(word, GMC_ACCESS_WRITE, ret); break;
    case SASS_UBLKRED:     decode_bulk(word, GMC_ACCESS_ATOMIC, ret); break;
    case SASS_UTMALDG:     decode_tensor(word, GMC_ACCESS_READ, ret); break;
    case SASS_UTMASTG:     decode_tensor(word, GMC_ACCESS_WRITE, ret); break;
    case SASS_UTMAREDG:    decode_tensor(word, GMC_ACCESS_ATOMIC, ret); break;
    case SASS_LDC:
    case SASS_ULDC:
    case SASS_ULDC_INDEX:  decode_constant(word, opcode, ret); break;
    case SASS_SYNCS:
    case SASS_SYNCS_CCTL:
    case SASS_SYNCS_EXCH:
    case SASS_ARRIVES:     decode_barrier(word, opcode, ret); break;
    default:               ret->unsupported = true;
    }
    /* clang-format on */
}

#include "sass/access.h"

#include "sass/arch.h"

enum { OCTET_BYTES = 32 };

static struct sass_span reg(const struct sass_insn *insn, struct sass_field field, unsigned count)
{
    unsigned first = sass_get(insn->word, field);
    if (first + count > SASS_RZ)
        count = SASS_RZ - first;
    return (struct sass_span){first, count};
}

static struct sass_span uniform_at(const struct sass_insn *insn, unsigned first, unsigned count)
{
    unsigned end = insn->arch->traits->uniforms;
    if (first >= end)
        return (struct sass_span){SASS_UR(SASS_URZ), 0};
    return (struct sass_span){SASS_UR(first), first + count > end ? end - first : count};
}

static unsigned uniform_number(const struct sass_insn *insn, struct sass_field field)
{
    return sass_uniform_at(insn->arch, insn->word, field) - SASS_FIRST_UNIFORM;
}

static struct sass_span uniform(const struct sass_insn *insn, struct sass_field field, unsigned count)
{
    return uniform_at(insn, uniform_number(insn, field), count);
}

static bool is_blackwell(const struct sass_insn *insn)
{
    return insn->arch->family >= SASS_BLACKWELL;
}

static unsigned words(unsigned bytes)
{
    return (bytes + 3) / 4;
}

static unsigned plain_size(const struct sass_insn *insn)
{
    static const uint8_t BYTES[] = {1, 1, 2, 2, 4, 8, 16, 16};
    return BYTES[sass_get(insn->word, SASS_SIZE)];
}

static unsigned integer_size(const struct sass_insn *insn)
{
    /* Before Hopper, the same opcodes have the floating-point types too. */
    static const uint8_t BYTES[] = {4, 4, 8, 8, 16, 0, 0, 0}, EARLY_BYTES[] = {4, 4, 8, 4, 4, 8, 8, 0};
    return (insn->arch->family < SASS_HOPPER ? EARLY_BYTES : BYTES)[sass_get(insn->word, SASS_SIZE)];
}

static unsigned float_size(const struct sass_insn *insn)
{
    static const uint8_t BYTES[] = {4, 8, 16, 4, 8, 16, 0, 0, 0, 4, 8, 16, 4, 8, 16, 8};
    unsigned type = sass_get(insn->word, SASS_FLOAT_TYPE);
    bool of_bytes = insn->opcode == SASS_LDGMC_FLOAT && is_blackwell(insn) && sass_get(insn->word, SASS_BYTE_FLOATS);
    return of_bytes ? (type - 1 < 6 ? BYTES[type - 1] : 0) : BYTES[type];
}

static struct sass_access *add(struct sass_accesses *all, enum gmc_space space, enum gmc_access access, unsigned size)
{
    struct sass_access *added = &all->items[all->count++];
    *added = (struct sass_access){.space = space, .access = access, .size = size, .condition = SASS_PT};
    return added;
}

/* Where an opcode keeps the parts of a 64-bit address: its uniform register, and the bits which say that this is a
 * descriptor and that the base has 64 bits, before Blackwell and on it. */
struct wide_layout {
    const struct sass_field *uniform;
    uint8_t descriptor[2], wide_base[2];
};

static const struct wide_layout LOAD = {&SASS_SRC_32, {76, 76}, {90, 90}};
static const struct wide_layout STORE = {&SASS_SRC_64, {76, 76}, {90, 90}};
static const struct wide_layout ATOMIC = {&SASS_SRC_64, {71, 76}, {70, 63}};
static const struct wide_layout FLOAT_ATOMIC = {&SASS_SRC_64, {71, 90}, {70, 63}};
static const struct wide_layout REDUCTION = {&SASS_SRC_64, {71, 81}, {90, 90}};
static const struct wide_layout MULTIMEM = {&SASS_SRC_64, {71, 82}, {70, 81}};
static const struct wide_layout COPY = {&SASS_SRC_64, {76, 76}, {70, 83}};
static const struct wide_layout OCTET_LOAD = {&SASS_SRC_32, {0, 76}, {0, 75}};
static const struct wide_layout OCTET_STORE = {&SASS_SRC_64, {0, 76}, {0, 75}};

static bool has_descriptor(const struct sass_insn *insn, const struct wide_layout *layout)
{
    return insn->arch->family != SASS_TURING && insn->word >> layout->descriptor[is_blackwell(insn)] & 1;
}

static struct sass_span wide_base(const struct sass_insn *insn, const struct wide_layout *layout)
{
    bool wide = !sass_get(insn->word, SASS_HAS_UNIFORM) || insn->word >> layout->wide_base[is_blackwell(insn)] & 1;
    return reg(insn, SASS_SRC_A, wide ? 2 : 1);
}

static struct sass_access *add_wide(struct sass_accesses *all, const struct sass_insn *insn,
                                    const struct wide_layout *layout, enum gmc_space space, enum gmc_access kind,
                                    unsigned size)
{
    struct sass_access *access = add(all, space, kind, size);
    bool has_uniform = sass_get(insn->word, SASS_HAS_UNIFORM);
    bool short_offset =
        has_uniform && layout->wide_base[is_blackwell(insn)] == SASS_OFFSET.low + SASS_SHORT_OFFSET.width;
    access->offset = (int32_t)sass_get_signed(insn->word, short_offset ? SASS_SHORT_OFFSET : SASS_OFFSET);
    access->base = wide_base(insn, layout);
    if (has_uniform)
        *(has_descriptor(insn, layout) ? &all->descriptor : &access->uniform) = uniform(insn, *layout->uniform, 2);
    all->unsupported |= !size || (size < OCTET_BYTES && !sass_get(insn->word, SASS_ADDRESS_64));
    return access;
}

static struct sass_access *add_narrow(struct sass_accesses *all, const struct sass_insn *insn,
                                      struct sass_field uniform_field, enum gmc_space space, enum gmc_access kind,
                                      unsigned size)
{
    struct sass_access *access = add(all, space, kind, size);
    access->offset = (int32_t)sass_get_signed(insn->word, SASS_OFFSET);
    access->base = reg(insn, SASS_SRC_A, 1);
    if (sass_get(insn->word, SASS_HAS_UNIFORM))
        access->uniform = uniform(insn, uniform_field, 1);
    all->unsupported |= !size;
    return access;
}

static void decode_load(const struct sass_insn *insn, enum gmc_space space, struct sass_accesses *all)
{
    struct sass_access *access = add_wide(all, insn, &LOAD, space, GMC_ACCESS_READ, plain_size(insn));
    if (space == GMC_SPACE_GENERIC && !sass_get(insn->word, SASS_HAS_UNIFORM))
        access->offset = (int32_t)sass_get(insn->word, SASS_IMMEDIATE);
    access->condition = sass_get(insn->word, SASS_SECOND_GUARD) ^ SASS_PT; /* stored inverted */
    all->result = reg(insn, SASS_DST, words(access->size));
}

static void decode_store(const struct sass_insn *insn, enum gmc_space space, struct sass_accesses *all)
{
    struct sass_access *access = add_wide(all, insn, &STORE, space, GMC_ACCESS_WRITE, plain_size(insn));
    bool long_offset = space == GMC_SPACE_GENERIC && !sass_get(insn->word, SASS_HAS_UNIFORM);
    if (long_offset)
        access->offset = (int32_t)sass_get(insn->word, SASS_IMMEDIATE);
    all->data[0] = reg(insn, long_offset ? SASS_SRC_64 : SASS_SRC_32, words(access->size));
}

/* Eight words, of which a mask may leave some out. */
static void decode_octet(const struct sass_insn *insn, enum gmc_access kind, struct sass_accesses *all)
{
    bool reads = kind == GMC_ACCESS_READ;
    struct sass_field skips = reads ? SASS_OCTET_LOAD_SKIPS : SASS_OCTET_STORE_SKIPS;
    unsigned used =
        ~(sass_get(insn->word, skips) |
          sass_get(insn->word, reads ? SASS_OCTET_LOAD_SKIPS_LAST : SASS_OCTET_STORE_SKIPS_LAST) << skips.width) &
        0xff;
    struct sass_access *access =
        add_wide(all, insn, reads ? &OCTET_LOAD : &OCTET_STORE, GMC_SPACE_GLOBAL, kind, OCTET_BYTES);
    access->offset =
        OCTET_BYTES * (int32_t)sass_get_signed(insn->word, reads ? SASS_OCTET_LOAD_OFFSET : SASS_OCTET_STORE_OFFSET);
    access->lead = used ? 4 * __builtin_ctz(used) : 0;
    access->trail = used ? 4 * (__builtin_clz(used) - 24) : 0;
    if (reads)
        access->condition = sass_get(insn->word, SASS_PRED_SRC) ^ SASS_PT;
    *(reads ? &all->result : &all->data[0]) = reg(insn, SASS_DST, 4);
    *(reads ? &all->second_result : &all->data[1]) = reg(insn, reads ? SASS_SRC_64 : SASS_SRC_32, 4);
}

static unsigned shared_scale(const struct sass_insn *insn)
{
    static const uint8_t SHIFTS[] = {0, 2, 3, 4};
    return SHIFTS[sass_get(insn->word, SASS_SCALE)];
}

static void atomic_operands(const struct sass_insn *insn, unsigned size, bool compares, struct sass_accesses *all)
{
    all->result = reg(insn, SASS_DST, words(size));
    all->data[0] = reg(insn, SASS_SRC_32, words(size));
    if (compares)
        all->data[1] = reg(insn, SASS_SRC_64, words(size));
}

static void decode_atomic(const struct sass_insn *insn, enum gmc_space space, unsigned size, bool compares,
                          struct sass_accesses *all)
{
    bool is_float = insn->opcode == SASS_ATOM_FLOAT || insn->opcode == SASS_ATOMG_FLOAT;
    add_wide(all, insn, is_float ? &FLOAT_ATOMIC : &ATOMIC, space, GMC_ACCESS_ATOMIC, size);
    atomic_operands(insn, size, compares, all);
}

static void decode_reduction(const struct sass_insn *insn, unsigned size, struct sass_accesses *all)
{
    add_wide(all, insn, &REDUCTION, GMC_SPACE_GLOBAL, GMC_ACCESS_ATOMIC, size);
    all->data[0] = reg(insn, SASS_SRC_32, words(size));
}

static void decode_multimem(const struct sass_insn *insn, unsigned size, struct sass_accesses *all)
{
    add_wide(all, insn, &MULTIMEM, GMC_SPACE_GLOBAL, GMC_ACCESS_READ, size);
    all->result = reg(insn, SASS_DST, words(size));
}

static void decode_narrow(const struct sass_insn *insn, enum gmc_space space, enum gmc_access kind,
                          struct sass_accesses *all)
{
    bool reads = kind == GMC_ACCESS_READ;
    unsigned size = plain_size(insn);
    add_narrow(all, insn, reads ? SASS_SRC_32 : SASS_SRC_64, space, kind, size)->scale =
        space == GMC_SPACE_SHARED ? shared_scale(insn) : 0;
    *(reads ? &all->result : &all->data[0]) = reg(insn, reads ? SASS_DST : SASS_SRC_32, words(size));
}

static void decode_shared_atomic(const struct sass_insn *insn, bool compares, struct sass_accesses *all)
{
    add_narrow(all, insn, SASS_SRC_64, GMC_SPACE_SHARED, GMC_ACCESS_ATOMIC, integer_size(insn))->scale =
        shared_scale(insn);
    atomic_operands(insn, integer_size(insn), compares, all);
    if (sass_get(insn->word, SASS_FORM) == SASS_C_UNIFORM)
        all->data[0].count = 0; /* it counts the threads */
    if (compares && sass_get(insn->word, SASS_FORM) == SASS_C_IMMEDIATE)
        all->result.count = 0; /* it answers in a predicate */
}

static void decode_matrix(const struct sass_insn *insn, enum gmc_access kind, struct sass_accesses *all)
{
    bool reads = kind == GMC_ACCESS_READ;
    enum { SIXTEEN_ROWS = 4 };
    bool tall = reads && is_blackwell(insn) && sass_get(insn->word, SASS_MATRIX_LAYOUT) == SIXTEEN_ROWS;
    unsigned matrices = 1U << (sass_get(insn->word, SASS_MATRIX_COUNT) + tall);
    struct sass_access *access = add_narrow(all, insn, reads ? SASS_SRC_32 : SASS_SRC_64, GMC_SPACE_SHARED, kind, 16);
    access->shape = GMC_SHAPE_MATRIX;
    access->detail = matrices;
    *(reads ? &all->result : &all->data[0]) = reg(insn, reads ? SASS_DST : SASS_SRC_32, matrices);
    all->unsupported |= matrices > 4;
}

static void decode_async_copy(const struct sass_insn *insn, struct sass_accesses *all)
{
    bool offsets_target = sass_get(insn->word, SASS_FORM) == SASS_B_UNIFORM;
    unsigned size = is_blackwell(insn) ? 4U << sass_get(insn->word, SASS_COPY_SIZE) : plain_size(insn);
    struct sass_access *source = add(all, GMC_SPACE_GLOBAL, GMC_ACCESS_READ, size);
    source->base = wide_base(insn, &COPY);
    source->offset = (int32_t)sass_get_signed(insn->word, SASS_COPY_SOURCE_OFFSET);
    source->condition = sass_get(insn->word, SASS_PRED_SRC);
    if (sass_get(insn->word, SASS_COPY_ZERO_FILL))
        source->shape = GMC_SHAPE_ZERO_FILL;
    if (has_descriptor(insn, &COPY))
        all->descriptor = uniform_at(insn, uniform_number(insn, SASS_SRC_64) + offsets_target, 2);
    else if (!offsets_target)
        source->uniform = uniform(insn, SASS_SRC_64, 2);

    struct sass_access *target = add(all, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, size);
    target->base = reg(insn, SASS_DST, 1);
    target->offset = (int32_t)sass_get_signed(insn->word, SASS_COPY_TARGET_OFFSET);
    if (offsets_target)
        target->uniform = uniform(insn, SASS_SRC_64, 1);
}

static void decode_constant(const struct sass_insn *insn, enum sass_opcode opcode, struct sass_accesses *all)
{
    unsigned size = plain_size(insn);
    struct sass_access *access = add(all, GMC_SPACE_CONSTANT, GMC_ACCESS_READ, size);
    access->bank = sass_get(insn->word, SASS_CONSTANT_BANK);
    access->offset =
        (int32_t)sass_get_signed(insn->word, opcode == SASS_LDCU ? SASS_UNIFORM_CONSTANT_OFFSET : SASS_CONSTANT_OFFSET);
    if (opcode == SASS_LDC)
        access->base = reg(insn, SASS_SRC_A, 1);
    else if (opcode != SASS_ULDC)
        access->uniform = uniform(insn, SASS_SRC_A, 1);
    all->result = opcode == SASS_LDC ? reg(insn, SASS_DST, words(size)) : uniform(insn, SASS_DST, words(size));
    all->count = access->base.count || access->uniform.count;
    all->unsupported = all->count && opcode == SASS_LDC && sass_get(insn->word, SASS_CONSTANT_MODE);
}

static struct sass_access *add_barrier(struct sass_accesses *all)
{
    struct sass_access *access = add(all, GMC_SPACE_SHARED, GMC_ACCESS_ATOMIC, 8);
    access->shape = GMC_SHAPE_BARRIER;
    return access;
}

static void decode_barrier(const struct sass_insn *insn, enum sass_opcode opcode, struct sass_accesses *all)
{
    if (opcode == SASS_SYNCS_CCTL && !sass_get(insn->word, SASS_HAS_UNIFORM))
        return; /* it invalidates a cache, and has no address */
    struct sass_access *access = add_barrier(all);
    access->offset = (int32_t)sass_get_signed(insn->word, SASS_OFFSET);
    if (opcode == SASS_SYNCS_EXCH) {
        access->uniform = uniform(insn, SASS_SRC_A, 1);
        all->data[0] = uniform(insn, SASS_SRC_32, 2);
        all->result = uniform(insn, SASS_DST, 2);
        return;
    }
    access->base = reg(insn, SASS_SRC_A, 1);
    if (sass_get(insn->word, SASS_HAS_UNIFORM))
        access->uniform = uniform(insn, SASS_SRC_64, 1);
    bool arrives = sass_get(insn->word, SASS_FORM) == SASS_B_IMMEDIATE;
    if (opcode == SASS_SYNCS)
        all->data[0] = reg(insn, SASS_SRC_32, arrives ? 1 : 2);
    if (opcode == SASS_SYNCS ? arrives : opcode == SASS_SYNCS_CCTL && !arrives)
        all->result = reg(insn, SASS_DST, 2);
}

/* The base pair holds an address in the cluster's shared memory and that of the barrier to signal. */
static void decode_remote_store(const struct sass_insn *insn, enum gmc_access kind, unsigned size,
                                struct sass_accesses *all)
{
    struct sass_access *target = add_narrow(all, insn, SASS_SRC_64, GMC_SPACE_SHARED, kind, size);
    target->shape = GMC_SHAPE_BARRIER;
    struct sass_access *barrier = add_barrier(all);
    barrier->base = (struct sass_span){target->base.first + 1, reg(insn, SASS_SRC_A, 2).count == 2};
    all->data[0] = reg(insn, SASS_SRC_32, words(size));
    all->unsupported |=
        !sass_get(insn->word, kind == GMC_ACCESS_ATOMIC ? SASS_ADDRESS_64 : SASS_WIDE_BASE) || target->uniform.count;
}

static unsigned multicast(const struct sass_insn *insn)
{
    return sass_get(insn->word, SASS_MULTICAST) ? GMC_DETAIL_MULTICAST : 0;
}

static void add_bulk_side(struct sass_accesses *all, const struct sass_insn *insn, struct sass_field address,
                          bool shared, enum gmc_access kind)
{
    struct sass_access *access = add(all, shared ? GMC_SPACE_SHARED : GMC_SPACE_GLOBAL, kind, 16);
    access->shape = GMC_SHAPE_BULK;
    access->uniform = uniform(insn, address, shared ? 1 : 2);
    access->operand = uniform_number(insn, SASS_SRC_64);
    access->detail = multicast(insn);
}

/* A copy into shared memory signals the barrier whose address follows its destination's. */
static void add_completion(struct sass_accesses *all, const struct sass_insn *insn)
{
    add_barrier(all)->uniform = uniform_at(insn, uniform_number(insn, SASS_SRC_32) + 1, 1);
}

static void decode_bulk(const struct sass_insn *insn, enum gmc_access kind, struct sass_accesses *all)
{
    bool to_shared = sass_get(insn->word, SASS_BULK_TO_SHARED);
    add_bulk_side(all, insn, SASS_SRC_A, sass_get(insn->word, SASS_BULK_FROM_SHARED), GMC_ACCESS_READ);
    add_bulk_side(all, insn, SASS_SRC_32, to_shared, kind);
    if (to_shared)
        add_completion(all, insn);
    all->data[0] = uniform(insn, SASS_SRC_64, 1);
}

static void decode_tensor(const struct sass_insn *insn, enum gmc_access kind, struct sass_accesses *all)
{
    struct sass_access *access = add(all, GMC_SPACE_GLOBAL, kind, 64);
    access->shape = GMC_SHAPE_TENSOR;
    access->uniform = uniform(insn, SASS_SRC_A, 2);
    access->operand = uniform_number(insn, SASS_SRC_32);
    unsigned rank = sass_get(insn->word, SASS_TENSOR_RANK) + 1;
    access->detail = rank | multicast(insn);
    if (kind == GMC_ACCESS_READ)
        add_completion(all, insn);
    all->data[0] = uniform(insn, SASS_SRC_32, rank + (kind == GMC_ACCESS_READ ? 2 : 1));
    all->unsupported = rank > 5;
}

static void decode_shared_fill(const struct sass_insn *insn, struct sass_accesses *all)
{
    struct sass_access *access = add(all, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, 8);
    access->shape = GMC_SHAPE_BULK;
    access->uniform = uniform(insn, SASS_SRC_A, 1);
    access->offset = (int32_t)sass_get_signed(insn->word, SASS_OFFSET);
    access->operand = uniform_number(insn, SASS_SRC_64);
    all->data[0] = uniform(insn, SASS_SRC_64, 1);
}

static void decode_work_request(const struct sass_insn *insn, struct sass_accesses *all)
{
    struct sass_access *answer = add(all, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, 16);
    answer->shape = GMC_SHAPE_BARRIER;
    answer->uniform = uniform(insn, SASS_SRC_A, 1);
    add_barrier(all)->uniform = uniform_at(insn, uniform_number(insn, SASS_SRC_A) + 1, 1);
}

void sass_decode_accesses(const struct sass_insn *insn, struct sass_accesses *ret)
{
    *ret = (struct sass_accesses){0};
    enum sass_opcode opcode = insn->opcode;
    /* clang-format off */
    switch (opcode) {
    case SASS_LDG:         decode_load(insn, GMC_SPACE_GLOBAL, ret); break;
    case SASS_LD:          decode_load(insn, GMC_SPACE_GENERIC, ret); break;
    case SASS_STG:         decode_store(insn, GMC_SPACE_GLOBAL, ret); break;
    case SASS_ST:          decode_store(insn, GMC_SPACE_GENERIC, ret); break;
    case SASS_LDS:         decode_narrow(insn, GMC_SPACE_SHARED, GMC_ACCESS_READ, ret); break;
    case SASS_STS:         decode_narrow(insn, GMC_SPACE_SHARED, GMC_ACCESS_WRITE, ret); break;
    case SASS_LDL:         decode_narrow(insn, GMC_SPACE_LOCAL, GMC_ACCESS_READ, ret); break;
    case SASS_STL:         decode_narrow(insn, GMC_SPACE_LOCAL, GMC_ACCESS_WRITE, ret); break;
    case SASS_ATOMG:       decode_atomic(insn, GMC_SPACE_GLOBAL, integer_size(insn), false, ret); break;
    case SASS_ATOMG_CAS:   decode_atomic(insn, GMC_SPACE_GLOBAL, integer_size(insn), true, ret); break;
    case SASS_ATOMG_FLOAT: decode_atomic(insn, GMC_SPACE_GLOBAL, float_size(insn), false, ret); break;
    case SASS_ATOM:        decode_atomic(insn, GMC_SPACE_GENERIC, integer_size(insn), false, ret); break;
    case SASS_ATOM_CAS:    decode_atomic(insn, GMC_SPACE_GENERIC, integer_size(insn), true, ret); break;
    case SASS_ATOM_FLOAT:  decode_atomic(insn, GMC_SPACE_GENERIC, float_size(insn), false, ret); break;
    case SASS_REDG:        decode_reduction(insn, integer_size(insn), ret); break;
    case SASS_REDG_FLOAT:  decode_reduction(insn, float_size(insn), ret); break;
    case SASS_LDGMC:       decode_multimem(insn, integer_size(insn), ret); break;
    case SASS_LDGMC_FLOAT: decode_multimem(insn, float_size(insn), ret); break;
    case SASS_ATOMS:       decode_shared_atomic(insn, false, ret); break;
    case SASS_ATOMS_CAS:   decode_shared_atomic(insn, true, ret); break;
    case SASS_LDSM:        decode_matrix(insn, GMC_ACCESS_READ, ret); break;
    case SASS_STSM:        decode_matrix(insn, GMC_ACCESS_WRITE, ret); break;
    case SASS_LDGSTS:      decode_async_copy(insn, ret); break;
    case SASS_STAS:        decode_remote_store(insn, GMC_ACCESS_WRITE, plain_size(insn), ret); break;
    case SASS_REDAS:       decode_remote_store(insn, GMC_ACCESS_ATOMIC, integer_size(insn), ret); break;
    case SASS_UBLKCP:      decode_bulk(insn, GMC_ACCESS_WRITE, ret); break;
    case SASS_UBLKRED:     decode_bulk(insn, GMC_ACCESS_ATOMIC, ret); break;
    case SASS_UTMALDG:     decode_tensor(insn, GMC_ACCESS_READ, ret); break;
    case SASS_UTMASTG:     decode_tensor(insn, GMC_ACCESS_WRITE, ret); break;
    case SASS_UTMAREDG:    decode_tensor(insn, GMC_ACCESS_ATOMIC, ret); break;
    case SASS_LDG_256:     decode_octet(insn, GMC_ACCESS_READ, ret); break;
    case SASS_STG_256:     decode_octet(insn, GMC_ACCESS_WRITE, ret); break;
    case SASS_UMEMSETS:    decode_shared_fill(insn, ret); break;
    case SASS_UGETNEXTWORKID: decode_work_request(insn, ret); break;
    case SASS_LDC:
    case SASS_LDCU:
    case SASS_ULDC:
    case SASS_ULDC_INDEX:  decode_constant(insn, opcode, ret); break;
    case SASS_SYNCS:
    case SASS_SYNCS_CCTL:
    case SASS_SYNCS_EXCH:
    case SASS_ARRIVES:     decode_barrier(insn, opcode, ret); break;
    default:               ret->unsupported = true;
    }
    /* clang-format on */
}

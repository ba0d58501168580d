/* The records in .nv.info and .nv.info.F, under the names that `cuobjdump -elf` gives them. */
#pragma once

#include "base/memory.h"
#include "image/cursor.h"

enum attribute_id {
    EIATTR_MAX_THREADS = 0x05,
    EIATTR_PARAM_CBANK = 0x0a,
    EIATTR_REQNTID = 0x10,
    EIATTR_FRAME_SIZE = 0x11,
    EIATTR_MIN_STACK_SIZE = 0x12,
    EIATTR_KPARAM_INFO = 0x17,
    EIATTR_CBANK_PARAM_SIZE = 0x19,
    EIATTR_MAXREG_COUNT = 0x1b,
    EIATTR_EXIT_INSTR_OFFSETS = 0x1c,
    EIATTR_S2RCTAID_INSTR_OFFSETS = 0x1d,
    EIATTR_MAX_STACK_SIZE = 0x23,
    EIATTR_LD_CACHEMOD_INSTR_OFFSETS = 0x25,
    EIATTR_ATOM_SYS_INSTR_OFFSETS = 0x27,
    EIATTR_COOP_GROUP_INSTR_OFFSETS = 0x28,
    EIATTR_ATOMF16_EMUL_INSTR_OFFSETS = 0x2d,
    EIATTR_ATOM16_EMUL_INSTR_REG_MAP = 0x2e,
    EIATTR_REGCOUNT = 0x2f,
    EIATTR_INT_WARP_WIDE_INSTR_OFFSETS = 0x31,
    EIATTR_INDIRECT_BRANCH_TARGETS = 0x34,
    EIATTR_MBARRIER_INSTR_OFFSETS = 0x39,
    EIATTR_CTA_PER_CLUSTER = 0x3d,
    EIATTR_EXPLICIT_CLUSTER = 0x3e,
    EIATTR_RESERVED_SMEM_USED = 0x41,
    EIATTR_UNUSED_LOAD_BYTE_OFFSET = 0x44,
    EIATTR_KPARAM_INFO_V2 = 0x45,
    EIATTR_SYSCALL_OFFSETS = 0x46,
    EIATTR_SW_WAR_MEMBAR_SYS_INSTR_OFFSETS = 0x47,
    EIATTR_ANNOTATIONS = 0x55,
    EIATTR_STACK_CANARY_TRAP_OFFSETS = 0x57,
    EIATTR_LOCAL_CTA_ASYNC_STORE_OFFSETS = 0x59,
    EIATTR_IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS = 0x65,
};

enum attribute_format { EIFMT_NVAL = 1, EIFMT_BVAL, EIFMT_HVAL, EIFMT_SVAL };

struct attribute {
    uint8_t format, id;
    uint16_t value; /* the payload's size in EIFMT_SVAL, the only format that has one */
    const uint8_t *payload;
};

/* The payload of KPARAM_INFO and KPARAM_INFO_V2. */
struct attribute_param {
    uint32_t index;
    uint16_t ordinal, offset;
    uint32_t bits; /* the size is in the top 14 bits, or in V2 the low 16 */
};

enum {
    KPARAM_SIZE_SHIFT = 18,
    KPARAM_IN_BANK = 0x1f << 12,
    KPARAM_MAX_BYTES = 0x1100, /* past this, ptxas describes all of a kernel's parameters with V2 */
    KPARAM_V2_MAX_BYTES = 32764,
};

/* False at the end, and at a damaged record, which leaves the cursor failed. */
bool attribute_next(struct cursor *cursor, struct attribute *ret);

size_t attribute_word_count(const struct attribute *attribute);

/* 0 past the end of the payload. */
uint32_t attribute_word(const struct attribute *attribute, size_t index);

/* An entry that is about one instruction, as indices of payload words. Start from all zeros. */
struct attribute_entry {
    size_t offset; /* the word that holds the instruction's offset */
    size_t end;
};

/* False at the end, and for attributes that name no instructions. */
bool attribute_next_entry(const struct attribute *attribute, struct attribute_entry *entry);

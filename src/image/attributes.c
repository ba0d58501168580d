#include "image/attributes.h"

enum { ANNOTATION_SPILL = 1 };

bool attribute_next(struct cursor *cursor, struct attribute *ret)
{
    if (!cursor_more(cursor))
        return false;
    ret->format = cursor_uint(cursor, 1);
    ret->id = cursor_uint(cursor, 1);
    ret->value = cursor_uint(cursor, 2);
    ret->payload = cursor_take(cursor, ret->format == EIFMT_SVAL ? ret->value : 0).at;
    return !cursor->failed;
}

size_t attribute_word_count(const struct attribute *attribute)
{
    return attribute->format == EIFMT_SVAL ? attribute->value / sizeof(uint32_t) : 0;
}

uint32_t attribute_word(const struct attribute *attribute, size_t index)
{
    uint32_t word = 0;
    if (index < attribute_word_count(attribute))
        memcpy(&word, attribute->payload + index * sizeof word, sizeof word);
    return word;
}

/* The words in the entry that begins at word `start`, or 0 if it names no instruction. */
static size_t entry_words(const struct attribute *attribute, size_t start)
{
    switch (attribute->id) {
    case EIATTR_EXIT_INSTR_OFFSETS:
    case EIATTR_S2RCTAID_INSTR_OFFSETS:
    case EIATTR_LD_CACHEMOD_INSTR_OFFSETS:
    case EIATTR_ATOM_SYS_INSTR_OFFSETS:
    case EIATTR_COOP_GROUP_INSTR_OFFSETS:
    case EIATTR_ATOMF16_EMUL_INSTR_OFFSETS:
    case EIATTR_INT_WARP_WIDE_INSTR_OFFSETS:
    case EIATTR_SYSCALL_OFFSETS:
    case EIATTR_SW_WAR_MEMBAR_SYS_INSTR_OFFSETS:
    case EIATTR_STACK_CANARY_TRAP_OFFSETS:
    case EIATTR_LOCAL_CTA_ASYNC_STORE_OFFSETS:
    case EIATTR_IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS:
        return 1;
    case EIATTR_ATOM16_EMUL_INSTR_REG_MAP:
    case EIATTR_UNUSED_LOAD_BYTE_OFFSET:
        return 2;
    case EIATTR_MBARRIER_INSTR_OFFSETS:
        return 4;
    case EIATTR_INDIRECT_BRANCH_TARGETS: /* offset, 0, count, targets */
        return 3 + (size_t)attribute_word(attribute, start + 2);
    case EIATTR_ANNOTATIONS: /* kind, offset. Other kinds have lengths that we do not know */
        return attribute_word(attribute, start) == ANNOTATION_SPILL ? 2 : 0;
    default:
        return 0;
    }
}

bool attribute_next_entry(const struct attribute *attribute, struct attribute_entry *entry)
{
    size_t start = entry->end, words = entry_words(attribute, start);
    entry->offset = start + (attribute->id == EIATTR_ANNOTATIONS);
    entry->end = start + words;
    return words && entry->end <= attribute_word_count(attribute);
}

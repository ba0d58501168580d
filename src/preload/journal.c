#include "preload/journal.h"

#include <string.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/memory.h"
#include "preload/locks.h"
#include "preload/map.h"
#include "preload/memfd.h"

struct gmc_journal *journal;
static struct map remembered;

int journal_create(void)
{
    int fd = memfd_sized("gmemcheck-journal", GMC_JOURNAL_BYTES);
    journal = fd < 0 ? NULL : memfd_view(fd, GMC_JOURNAL_BYTES);
    if (!journal) {
        close_indirect(&fd);
        return -1;
    }
    journal->used = sizeof *journal;
    return fd;
}

uint32_t journal_append(const void *head, size_t head_size, const void *tail, size_t tail_size)
{
    uint64_t offset = journal->used, size = ROUND_UP(head_size + tail_size, 8);
    if (size > GMC_JOURNAL_BYTES - offset)
        return 0;
    struct gmc_entry *entry = (struct gmc_entry *)((char *)journal + offset);
    memcpy(mempcpy(entry, head, head_size), tail, tail_size);
    entry->size = size;
    __atomic_store_n(&journal->used, offset + size, __ATOMIC_RELEASE);
    return offset / 8;
}

uint64_t journal_hash(enum gmc_entry_kind kind, const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size) + kind;
}

uint32_t journal_recall(uint64_t hash)
{
    return (uintptr_t)map_get(&remembered, (void *)hash);
}

uint32_t journal_remember(uint64_t hash, uint32_t id)
{
    if (id)
        map_put(&remembered, (void *)hash, (void *)(uintptr_t)id);
    return id;
}

uint32_t journal_text_locked(const char *text)
{
    struct gmc_entry head = {.kind = GMC_ENTRY_TEXT};
    size_t size = strlen(text) + 1;
    uint64_t hash = journal_hash(GMC_ENTRY_TEXT, text, size);
    return journal_recall(hash) ?: journal_remember(hash, journal_append(&head, sizeof head, text, size));
}

uint32_t journal_text(const char *text)
{
    HOLD(LOCK_JOURNAL);
    return text ? journal_text_locked(text) : 0;
}

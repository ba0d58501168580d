#include "cli/journal.h"

#include <string.h>
#include <sys/param.h>

#include "cli/descriptor.h"

enum { ID_UNIT = 8, LARGEST_ENTRY = 1 << 20 };

void journal_deinit(struct journal *journal)
{
    descriptor_close(&journal->fd);
    ARRAY_EACH (object, journal->objects)
        free(object->entry);
    free(journal->objects.items);
}

struct gmc_journal journal_header(const struct journal *journal)
{
    struct gmc_journal header = {0};
    (void)descriptor_read(journal->fd, 0, &header, sizeof header);
    return header;
}

static bool read_header(const struct journal *journal, uint64_t offset, struct gmc_entry *ret)
{
    return offset >= sizeof(struct gmc_journal) && offset < GMC_JOURNAL_BYTES &&
           descriptor_read(journal->fd, offset, ret, sizeof *ret) && ret->size >= sizeof *ret &&
           ret->size % ID_UNIT == 0;
}

/* The copy is followed by a NUL, and has its checked size in its header. */
static void *read_entry(const struct journal *journal, uint32_t id, enum gmc_entry_kind kind, size_t least_size)
{
    uint64_t offset = (uint64_t)id * ID_UNIT;
    struct gmc_entry header;
    if (!read_header(journal, offset, &header) || header.kind != kind || header.size < least_size ||
        header.size > LARGEST_ENTRY)
        return NULL;
    AUTO_FREE struct gmc_entry *entry = xcalloc(header.size + 1, 1);
    if (!descriptor_read(journal->fd, offset, entry, header.size))
        return NULL;
    *entry = header;
    return TAKE(entry);
}

char *journal_text(const struct journal *journal, uint32_t id)
{
    AUTO_FREE struct gmc_text_entry *entry = read_entry(journal, id, GMC_ENTRY_TEXT, sizeof *entry);
    return entry ? xstrdup(entry->text) : NULL;
}

struct gmc_stack_entry *journal_stack(const struct journal *journal, uint32_t id)
{
    AUTO_FREE struct gmc_stack_entry *stack = read_entry(journal, id, GMC_ENTRY_STACK, sizeof *stack);
    if (!stack)
        return NULL;
    size_t needed = sizeof *stack + stack->address_count * sizeof *stack->addresses +
                    stack->python_count * sizeof(struct gmc_python_frame);
    return needed <= stack->entry.size ? TAKE(stack) : NULL;
}

static void scan_objects(struct journal *journal, uint64_t end)
{
    struct gmc_entry header;
    journal->scanned = MAX(journal->scanned, sizeof(struct gmc_journal));
    for (; journal->scanned < end && read_header(journal, journal->scanned, &header); journal->scanned += header.size) {
        if (header.kind != GMC_ENTRY_OBJECT)
            continue;
        struct journal_object object = {.id = (uint32_t)(journal->scanned / ID_UNIT)};
        object.entry = read_entry(journal, object.id, GMC_ENTRY_OBJECT, sizeof *object.entry);
        if (object.entry)
            ARRAY_PUSH(journal->objects, object);
    }
}

const struct gmc_object_entry *journal_object(struct journal *journal, uint32_t stack, uint64_t address)
{
    scan_objects(journal, (uint64_t)stack * ID_UNIT);
    for (size_t i = journal->objects.count; i-- > 0;) {
        const struct journal_object *object = &journal->objects.items[i];
        if (object->id < stack && address >= object->entry->start && address < object->entry->end)
            return object->entry;
    }
    return NULL;
}

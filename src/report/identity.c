#include "report/identity.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <uthash.h>
#include <xxhash.h>

#include "base/memory.h"
#include "report/kinds.h"
#include "report/stacks.h"
#include "report/words.h"

static void put_text(FILE *out, const char *text)
{
    fputs(text ? text : "", out);
    fputc(0, out);
}

static void put_number(FILE *out, uint64_t number)
{
    fprintf(out, "%" PRIu64 "%c", number, 0);
}

static struct key finish(struct buffer *buffer)
{
    AUTO_FREE char *text = buffer_close(buffer);
    XXH128_hash_t hash = XXH3_128bits(text, buffer->size);
    return (struct key){hash.low64, hash.high64};
}

struct key key_of(const char *const texts[], size_t count, uint64_t number)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t i = 0; i < count; i++)
        put_text(out, texts[i]);
    put_number(out, number);
    return finish(&buffer);
}

static void put_kind(FILE *out, const struct finding *finding)
{
    put_text(out, finding_kind_name(finding->kind));
    if (kind_is_access(finding->kind)) {
        put_text(out, SPACE_NAMES.items[finding->access.space]);
        put_text(out, DIRECTION_NAMES.items[finding->access.direction]);
    }
    if (finding->kind == FINDING_LEAK)
        put_text(out, BLOCK_NAMES.items[finding->block.kind]);
    put_text(out, is_host_misuse(finding) ? finding->api.call : NULL);
    put_number(out, finding->api.code);
}

struct key group_key(const struct finding *finding)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    put_kind(out, finding);
    put_text(out, finding->kernel_symbol ? finding->kernel_symbol : finding->kernel);
    const struct finding_stack *stack = own_stack(finding);
    for (size_t i = 0; i < stack->count; i++) {
        const struct finding_frame *frame = &stack->frames[i];
        put_text(out, frame->function);
        put_text(out, frame->file);
        put_text(out, frame->module);
        put_number(out, frame->line);
        put_number(out, frame->offset);
    }
    return finish(&buffer);
}

/* Compilers put hashes of the file's path or contents in the names of static functions and generated files. */
static void put_stable_name(FILE *out, const char *name)
{
    enum { SHORTEST_HASH = 8 };
    for (const char *at = name ? name : ""; *at;) {
        size_t run = strspn(at, "0123456789abcdef");
        size_t length = run ? run : 1;
        if (run < SHORTEST_HASH)
            fwrite(at, 1, length, out);
        at += length;
    }
    fputc(0, out);
}

static void put_place(FILE *out, const struct finding_frame *frame)
{
    put_stable_name(out, frame->file ? base_name(frame->file) : NULL);
    if (!frame->source) {
        put_number(out, frame->line);
        return;
    }
    for (const char *at = frame->source; *at; at++) {
        if (!isspace((unsigned char)*at))
            fputc(*at, out);
    }
}

/* Without them, all that goes through one wrapper, such as a project's own allocate(), would be one finding. */
static void put_callers(FILE *out, const struct finding *finding, const struct finding_frame *blamed)
{
    struct finding_stack stack =
        finding->device.count ? finding->device : user_part(own_stack(finding), finding->kernel);
    const char *last = blamed->function;
    for (const struct finding_frame *frame = blamed + 1; frame < stack.frames + stack.count; frame++) {
        bool recursion = frame->function && last && strcmp(frame->function, last) == 0;
        if (recursion || (blamed->file && !frame_is_user_source(frame)))
            continue;
        put_stable_name(out, frame->function);
        last = frame->function;
    }
}

char *fingerprint(const struct finding *finding)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    put_kind(out, finding);
    put_stable_name(out, finding->kernel);
    const struct finding_frame *blamed = blamed_frame(finding);
    if (blamed) {
        put_stable_name(out, blamed->function);
        put_place(out, blamed);
        put_callers(out, finding, blamed);
    }
    return xasprintf("%016" PRIx64, finish(&buffer).low);
}

struct key place_key(const struct finding *finding, const char *fingerprint)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    put_text(out, fingerprint);
    const struct finding_stack *stack = own_stack(finding);
    const struct finding_frame *blamed = blamed_frame(finding);
    for (const struct finding_frame *frame = blamed; frame && frame < stack->frames + stack->count; frame++) {
        bool beside = !blamed->line && strcmp(frame->module ?: "", blamed->module ?: "") == 0;
        put_number(out, frame->line || !beside ? frame->line : frame->offset);
    }
    return finish(&buffer);
}

struct key_map {
    struct key key;
    size_t value;
    UT_hash_handle hh;
};

static struct key_map *find_entry(struct key_map *map, struct key key)
{
    struct key_map *entry = NULL;
    HASH_FIND_BYHASHVALUE(hh, map, &key, sizeof key, (unsigned)key.low, entry);
    return entry;
}

size_t key_map_get(struct key_map *map, struct key key)
{
    const struct key_map *entry = find_entry(map, key);
    return entry ? entry->value : 0;
}

size_t *key_map_at(struct key_map **map, struct key key)
{
    struct key_map *entry = find_entry(*map, key);
    if (!entry) {
        entry = xcalloc(1, sizeof *entry);
        entry->key = key;
        HASH_ADD_BYHASHVALUE(hh, *map, key, sizeof key, (unsigned)key.low, entry);
    }
    return &entry->value;
}

void key_map_destroy(struct key_map *map)
{
    struct key_map *entry = map;
    HASH_CLEAR(hh, map);
    while (entry) {
        struct key_map *next = entry->hh.next;
        free(entry);
        entry = next;
    }
}

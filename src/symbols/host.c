#include "symbols/host.h"

#include <uthash.h>

#include "symbols/debug_info.h"
#include "symbols/host_elf.h"
#include "symbols/line_program.h"

struct known_place {
    uint64_t address;
    source_frames frames;
    UT_hash_handle hh;
};

struct host_object {
    char *path;
    struct host_elf elf;
    struct debug_info info;   /* all zeros without debug information */
    struct line_table *lines; /* one for each unit, read on first use */
    struct known_place *places;
    UT_hash_handle hh;
};

struct host_symbols {
    struct host_object *objects;
};

static struct host_object *object_create(const char *path)
{
    struct host_object *object = xcalloc(1, sizeof *object);
    object->path = xstrdup(path);
    host_elf_init(&object->elf, path);
    debug_info_init(&object->info, host_elf_debug_fd(&object->elf), false);
    object->lines = xcalloc(object->info.units.count, sizeof *object->lines);
    return object;
}

static void object_destroy(struct host_object *object)
{
    struct known_place *place = object->places;
    HASH_CLEAR(hh, object->places);
    while (place) {
        AUTO_FREE struct known_place *done = place;
        place = place->hh.next;
        source_frames_deinit(&done->frames);
    }
    for (size_t i = 0; i < object->info.units.count; i++)
        line_table_deinit(&object->lines[i]);
    free(object->lines);
    debug_info_deinit(&object->info);
    host_elf_deinit(&object->elf);
    free(object->path);
    free(object);
}

/* The file names stay with libdwarf until it is finished. */
static void read_lines(const struct host_object *object, const struct debug_unit *unit, struct line_table *table)
{
    struct line_unit *files = ARRAY_PUSH(table->units, {.offset = unit->line_offset});
    AUTO_DIE Dwarf_Die die = die_at(object->info.dwarf, unit->die);
    char **names;
    Dwarf_Signed count;
    if (!die || dwarf_srcfiles(die, &names, &count, NULL) != DW_DLV_OK)
        return;
    for (; files->file_count < count; files->file_count++)
        ARRAY_PUSH(table->files, {NULL, names[files->file_count]});
    line_program_decode_rows(host_elf_debug_lines(&object->elf), table);
}

static void object_locate(struct host_object *object, uint64_t address, source_frames *frames)
{
    struct source_frame *frame = ARRAY_PUSH(*frames, {0});
    const struct host_function *function = host_elf_function_at(&object->elf, address);
    if (function) {
        /* Without a version, as in __libc_start_main@@GLIBC_2.34. */
        frame->symbol = xasprintf("%.*s", (int)strcspn(function->name, "@"), function->name);
        frame->offset = address - function->start;
    }
    const struct debug_unit *unit = debug_info_unit_at(&object->info, address);
    if (!unit)
        return;
    struct line_table *lines = &object->lines[unit - object->info.units.items];
    if (!lines->units.count)
        read_lines(object, unit, lines);
    const struct line_row *row = line_table_find(lines, address);
    if (row) {
        frame->file = line_table_path(lines, row->file);
        frame->line = row->line;
    }
    debug_info_expand(&object->info, unit, lines, address, frames);
}

struct host_symbols *host_symbols_create(void)
{
    return xcalloc(1, sizeof(struct host_symbols));
}

void host_symbols_destroy(struct host_symbols *symbols)
{
    if (!symbols)
        return;
    struct host_object *object = symbols->objects;
    HASH_CLEAR(hh, symbols->objects);
    while (object) {
        struct host_object *next = object->hh.next;
        object_destroy(object);
        object = next;
    }
    free(symbols);
}

static struct host_object *find_object(struct host_symbols *symbols, const char *path)
{
    struct host_object *object;
    HASH_FIND_STR(symbols->objects, path, object);
    if (!object) {
        object = object_create(path);
        HASH_ADD_KEYPTR(hh, symbols->objects, object->path, strlen(object->path), object);
    }
    return object;
}

static const struct known_place *find_place(struct host_object *object, uint64_t address)
{
    struct known_place *place;
    HASH_FIND(hh, object->places, &address, sizeof address, place);
    if (!place) {
        place = xcalloc(1, sizeof *place);
        place->address = address;
        object_locate(object, address, &place->frames);
        HASH_ADD(hh, object->places, address, sizeof address, place);
    }
    return place;
}

void host_symbols_locate(struct host_symbols *symbols, const char *path, uint64_t address, source_frames *frames)
{
    const struct known_place *place = find_place(find_object(symbols, path), address);
    ARRAY_EACH (known, place->frames) {
        struct source_frame *frame = ARRAY_PUSH(*frames, *known);
        frame->symbol = known->symbol ? xstrdup(known->symbol) : NULL;
        frame->file = known->file ? xstrdup(known->file) : NULL;
    }
}

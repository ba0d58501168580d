/* The ELF structure of a cubin, with every index and range in it checked. */
#pragma once

#include "base/error.h"
#include "image/cuda_elf.h"
#include "image/cursor.h"

enum { CUBIN_NONE = -1 };

struct cubin_section {
    Elf64_Shdr header;
    const char *name;
    const uint8_t *bytes; /* NULL if it takes no room in the file */
    int function;         /* the index in cubin.functions of a text section, or CUBIN_NONE */
    uint32_t symbol;      /* of the function that starts a text section, or 0 */
};

struct cubin_symbol {
    Elf64_Sym entry;
    const char *name;
    uint32_t section; /* 0 if it is in none */
    int variable;     /* index in cubin.variables, or CUBIN_NONE */
};

struct cubin_elf {
    Elf64_Ehdr header;
    struct cubin_section *sections;
    struct cubin_symbol *symbols;
    Elf64_Phdr *segments;
    size_t section_count, symbol_count, segment_count;
    uint32_t symbol_section;
};

/* The result borrows from `bytes`, and needs cubin_elf_deinit() even after a failure. */
struct error *cubin_elf_init(struct cubin_elf *elf, const void *bytes, size_t size);
void cubin_elf_deinit(struct cubin_elf *elf);

static inline struct cursor section_cursor(const struct cubin_section *section)
{
    return cursor_over(section->bytes, section->bytes ? section->header.sh_size : 0);
}

static inline bool section_name_starts(const struct cubin_section *section, const char *prefix)
{
    return !strncmp(section->name, prefix, strlen(prefix));
}

static inline bool section_holds_globals(const struct cubin_section *section)
{
    return !strcmp(section->name, ".nv.global") || !strcmp(section->name, ".nv.global.init");
}

static inline bool section_is_param_bank(const struct cubin_section *section)
{
    return section->bytes && section_name_starts(section, ".nv.constant0.");
}

/* The first section of that name, or NULL. */
const struct cubin_section *cubin_elf_section(const struct cubin_elf *elf, const char *name);

/* The function that a section such as .nv.info.F or .nv.shared.F belongs to, or CUBIN_NONE. */
int cubin_elf_owner(const struct cubin_elf *elf, const struct cubin_section *section);

/* The function whose own symbol this is, or CUBIN_NONE. */
int cubin_elf_function_of(const struct cubin_elf *elf, uint32_t symbol);

/* The size of an entry, or 0 if the section holds no relocations. Its sh_info and its symbol indices are valid. */
size_t section_reloc_size(const struct cubin_section *section);

/* Reads the next entry from a cursor over such a section. One without an addend gets 0. */
bool section_next_reloc(const struct cubin_section *section, struct cursor *cursor, Elf64_Rela *ret);

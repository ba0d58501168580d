#include "image/cubin_elf.h"

#include <gelf.h>

#include "base/memory.h"
#include "image/extent.h"

static struct error *libelf_error(const char *what)
{
    return error_create("cannot read %s: %s", what, elf_errmsg(-1));
}

static struct error *read_header(struct cubin_elf *elf, Elf *file)
{
    if (elf_kind(file) != ELF_K_ELF || !gelf_getehdr(file, &elf->header))
        return error_create("not an ELF file, or a truncated one");
    const Elf64_Ehdr *header = &elf->header;
    if (header->e_machine != EM_CUDA)
        return error_create("not a cubin: its ELF machine is %u", header->e_machine);
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
        return error_create("not a 64-bit little-endian cubin");
    if (header->e_type != ET_EXEC && header->e_type != ET_REL)
        return error_create("cubin of unknown ELF type %#x", header->e_type);
    if (header->e_shentsize != sizeof(Elf64_Shdr) || (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)))
        return error_create("the ELF header gives wrong sizes for table entries");
    return NULL;
}

static struct error *read_sections(struct cubin_elf *elf, Elf *file, const uint8_t *bytes, size_t size)
{
    size_t count, names;
    if (elf_getshdrnum(file, &count) || !count || count > size / sizeof(Elf64_Shdr) || elf_getshdrstrndx(file, &names))
        return error_create("the cubin is truncated: its section table is missing");
    elf->sections = xcalloc(count, sizeof *elf->sections);
    elf->section_count = count;

    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        struct cubin_section *section = &elf->sections[i];
        section->function = CUBIN_NONE;
        if (!gelf_getshdr(elf_getscn(file, i), &section->header))
            return libelf_error("the section table");
        if (section->header.sh_flags & SHF_COMPRESSED)
            return error_create("section %zu is compressed", i);
        if (!section_type_takes_room(section->header.sh_type))
            continue;
        if (section->header.sh_offset > size || section->header.sh_size > size - section->header.sh_offset)
            return error_create("section %zu lies outside the cubin", i);
        section->bytes = bytes + section->header.sh_offset;
        total += section->header.sh_size;
    }
    /* From sm_100 on, two sections may share bytes. More sharing would let a small file cost any amount of work. */
    if (total > 2 * size)
        return error_create("the cubin's sections overlap");
    for (size_t i = 0; i < count; i++)
        if (!(elf->sections[i].name = elf_strptr(file, names, elf->sections[i].header.sh_name)))
            return error_create("section %zu has no valid name", i);
    return NULL;
}

static struct error *read_segments(struct cubin_elf *elf, Elf *file)
{
    enum { MAX_SEGMENTS = 64 };
    if (elf->header.e_phnum > MAX_SEGMENTS)
        return error_create("the cubin has %u program headers, and the limit is %d", elf->header.e_phnum, MAX_SEGMENTS);
    elf->segment_count = elf->header.e_phnum;
    elf->segments = xcalloc(elf->segment_count, sizeof *elf->segments);
    for (size_t i = 0; i < elf->segment_count; i++)
        if (!gelf_getphdr(file, (int)i, &elf->segments[i]))
            return error_create("the cubin is truncated: its program headers are missing");
    return NULL;
}

static uint32_t find_section_of_type(const struct cubin_elf *elf, uint32_t type)
{
    for (uint32_t i = 1; i < elf->section_count; i++)
        if (elf->sections[i].header.sh_type == type)
            return i;
    return 0;
}

static struct error *read_symbols(struct cubin_elf *elf, Elf *file)
{
    elf->symbol_section = find_section_of_type(elf, SHT_SYMTAB);
    if (!elf->symbol_section)
        return NULL;
    const Elf64_Shdr *header = &elf->sections[elf->symbol_section].header;
    Elf_Data *table = elf_getdata(elf_getscn(file, elf->symbol_section), NULL);
    uint32_t extension = find_section_of_type(elf, SHT_SYMTAB_SHNDX);
    Elf_Data *wide_indices = extension ? elf_getdata(elf_getscn(file, extension), NULL) : NULL;

    elf->symbol_count = header->sh_size / sizeof(Elf64_Sym);
    elf->symbols = xcalloc(elf->symbol_count, sizeof *elf->symbols);
    for (size_t i = 0; i < elf->symbol_count; i++) {
        struct cubin_symbol *symbol = &elf->symbols[i];
        symbol->variable = CUBIN_NONE;
        if (!gelf_getsymshndx(table, wide_indices, (int)i, &symbol->entry, &symbol->section))
            return libelf_error("the symbol table");
        if (symbol->entry.st_shndx != SHN_XINDEX)
            symbol->section = symbol->entry.st_shndx < SHN_LORESERVE ? symbol->entry.st_shndx : 0;
        if (symbol->section >= elf->section_count)
            return error_create("symbol %zu is in section %u, which does not exist", i, symbol->section);
        if (!(symbol->name = elf_strptr(file, header->sh_link, symbol->entry.st_name)))
            return error_create("symbol %zu has no valid name", i);
    }
    return NULL;
}

/* ptxas names a section's function in sh_info, which decides among aliases. cuBLAS's generated kernels have 0 there. */
static void find_function_symbols(struct cubin_elf *elf)
{
    for (uint32_t i = 1; i < elf->symbol_count; i++) {
        const Elf64_Sym *symbol = &elf->symbols[i].entry;
        struct cubin_section *section = &elf->sections[elf->symbols[i].section];
        bool named = (section->header.sh_info & CUBIN_TEXT_SYMBOL_MASK) == i;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !symbol->st_value && (named || !section->symbol))
            section->symbol = i;
    }
}

static struct error *check_relocations(const struct cubin_elf *elf, const struct cubin_section *section)
{
    if (section->header.sh_info >= elf->section_count || section->header.sh_size % section_reloc_size(section))
        return error_create("%s is not a valid table of relocations", section->name);
    Elf64_Rela reloc;
    for (struct cursor cursor = section_cursor(section); section_next_reloc(section, &cursor, &reloc);)
        if (ELF64_R_SYM(reloc.r_info) >= elf->symbol_count)
            return error_create("%s names symbol %lu, which does not exist", section->name, ELF64_R_SYM(reloc.r_info));
    return NULL;
}

static struct error *read_file(struct cubin_elf *elf, Elf *file, const void *bytes, size_t size)
{
    TRY(read_header(elf, file));
    TRY(read_sections(elf, file, bytes, size));
    TRY(read_segments(elf, file));
    TRY(read_symbols(elf, file));
    find_function_symbols(elf);
    for (size_t i = 0; i < elf->section_count; i++)
        if (section_reloc_size(&elf->sections[i]))
            TRY(check_relocations(elf, &elf->sections[i]));
    return NULL;
}

struct error *cubin_elf_init(struct cubin_elf *elf, const void *bytes, size_t size)
{
    *elf = (struct cubin_elf){0};
    if (size > IMAGE_MAX_BYTES)
        return error_create("%s", image_status_text(IMAGE_TOO_LARGE));
    elf_version(EV_CURRENT);
    /* libelf only reads the bytes, and the names that it returns point into them. */
    Elf *file = elf_memory((char *)bytes, size);
    struct error *err = read_file(elf, file, bytes, size);
    elf_end(file);
    return err;
}

void cubin_elf_deinit(struct cubin_elf *elf)
{
    free(elf->sections);
    free(elf->symbols);
    free(elf->segments);
}

const struct cubin_section *cubin_elf_section(const struct cubin_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++)
        if (!strcmp(elf->sections[i].name, name))
            return &elf->sections[i];
    return NULL;
}

int cubin_elf_owner(const struct cubin_elf *elf, const struct cubin_section *section)
{
    return section->header.sh_info < elf->section_count ? elf->sections[section->header.sh_info].function : CUBIN_NONE;
}

int cubin_elf_function_of(const struct cubin_elf *elf, uint32_t symbol)
{
    if (symbol >= elf->symbol_count)
        return CUBIN_NONE;
    const struct cubin_section *text = &elf->sections[elf->symbols[symbol].section];
    return symbol && text->symbol == symbol ? text->function : CUBIN_NONE;
}

size_t section_reloc_size(const struct cubin_section *section)
{
    if (section->header.sh_type == SHT_RELA)
        return sizeof(Elf64_Rela);
    return section->header.sh_type == SHT_REL ? sizeof(Elf64_Rel) : 0;
}

bool section_next_reloc(const struct cubin_section *section, struct cursor *cursor, Elf64_Rela *ret)
{
    ret->r_addend = 0;
    cursor_read(cursor, ret, section_reloc_size(section));
    return !cursor->failed;
}

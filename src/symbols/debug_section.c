#include "symbols/debug_section.h"

#include "image/cubin_elf.h"

static void relocate(const struct cubin_elf *elf, const struct cubin_section *table, struct debug_section section)
{
    Elf64_Rela reloc;
    for (struct cursor cursor = section_cursor(table); section_next_reloc(table, &cursor, &reloc);) {
        uint32_t type = ELF64_R_TYPE(reloc.r_info);
        size_t width = type == R_CUDA_32 ? 4 : 8;
        if (type != R_CUDA_32 && type != R_CUDA_64 && type != R_CUDA_G64)
            continue;
        if (reloc.r_offset > section.size || width > section.size - reloc.r_offset)
            continue;
        uint64_t value = reloc.r_addend;
        if (table->header.sh_type == SHT_REL)
            memcpy(&value, section.bytes + reloc.r_offset, width);
        const struct cubin_symbol *symbol = &elf->symbols[ELF64_R_SYM(reloc.r_info)];
        int function = elf->sections[symbol->section].function;
        value += symbol->entry.st_value + (function == CUBIN_NONE ? 0 : code_address(function, 0));
        memcpy(section.bytes + reloc.r_offset, &value, width);
    }
}

struct debug_section debug_section_load(const struct cubin *cubin, const char *name)
{
    const struct cubin_elf *elf = cubin->elf;
    const struct cubin_section *source = cubin_elf_section(elf, name);
    if (!source || !source->bytes)
        return (struct debug_section){0};
    struct debug_section section = {xcalloc(source->header.sh_size, 1), source->header.sh_size};
    memcpy(section.bytes, source->bytes, section.size);
    for (size_t i = 1; i < elf->section_count; i++)
        if (section_reloc_size(&elf->sections[i]) && &elf->sections[elf->sections[i].header.sh_info] == source)
            relocate(elf, &elf->sections[i], section);
    return section;
}

/* Sections of host ELF files by name. */
#pragma once

#include <gelf.h>
#include <string.h>

/* NULL if `elf` is, or if it has no such section with contents. */
static inline Elf_Scn *elf_find_section(Elf *elf, const char *name)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *found = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (found && header.sh_type != SHT_NOBITS && !strcmp(found, name))
            return section;
    }
    return NULL;
}

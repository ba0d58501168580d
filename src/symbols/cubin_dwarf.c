/* libdwarf cannot apply a cubin's relocations, so it is given a small ELF file of the relocated sections. Its interface
 * for sections in memory is no alternative: once it has opened any ELF file, it takes every object for one. */
#include "symbols/cubin_dwarf.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char NAMES[][16] = {"", ".debug_info", ".debug_abbrev", ".debug_str", ".debug_ranges", ".shstrtab"};
enum { SECTIONS = COUNT_OF(NAMES) };

struct head {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTIONS];
    char names[sizeof NAMES];
};

static bool write_file(int fd, const struct cubin *cubin)
{
    struct head head = {.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                                   .e_type = ET_EXEC,
                                   .e_machine = EM_CUDA,
                                   .e_version = EV_CURRENT,
                                   .e_shoff = offsetof(struct head, sections),
                                   .e_ehsize = sizeof(Elf64_Ehdr),
                                   .e_shentsize = sizeof(Elf64_Shdr),
                                   .e_shnum = SECTIONS,
                                   .e_shstrndx = SECTIONS - 1}};
    memcpy(head.names, NAMES, sizeof NAMES);
    head.sections[SECTIONS - 1] = (Elf64_Shdr){.sh_name = sizeof NAMES - sizeof *NAMES,
                                               .sh_type = SHT_STRTAB,
                                               .sh_offset = offsetof(struct head, names),
                                               .sh_size = sizeof NAMES};
    bool written = true;
    for (size_t i = 1, offset = sizeof head; written && i < SECTIONS - 1; i++) {
        struct debug_section section = debug_section_load(cubin, NAMES[i]);
        head.sections[i] = (Elf64_Shdr){.sh_name = section.size ? i * sizeof *NAMES : 0,
                                        .sh_type = SHT_PROGBITS,
                                        .sh_offset = offset,
                                        .sh_size = section.size};
        written =
            section.size ? pwrite(fd, section.bytes, section.size, (off_t)offset) == (ssize_t)section.size : i > 1;
        offset += section.size;
        free(section.bytes);
    }
    return written && pwrite(fd, &head, sizeof head, 0) == sizeof head;
}

void cubin_dwarf_init(struct cubin_dwarf *dwarf, const struct cubin *cubin)
{
    *dwarf = (struct cubin_dwarf){.fd = memfd_create("gmemcheck-dwarf", MFD_CLOEXEC)};
    if (dwarf->fd >= 0 && write_file(dwarf->fd, cubin))
        debug_info_init(&dwarf->info, dwarf->fd, true);
    if (dwarf->fd >= 0 && !dwarf->info.dwarf)
        close(dwarf->fd);
}

void cubin_dwarf_deinit(struct cubin_dwarf *dwarf)
{
    debug_info_deinit(&dwarf->info);
    if (dwarf->info.dwarf)
        close(dwarf->fd);
}

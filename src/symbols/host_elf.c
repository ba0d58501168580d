#include "symbols/host_elf.h"

#include <fcntl.h>
#include <gelf.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "image/elf_sections.h"
#include "symbols/search.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum { NOTE_HEADER_BYTES = 16, MAX_BUILD_ID_BYTES = 64 };

static struct host_elf_file open_file(const char *path)
{
    struct host_elf_file file = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    /* Read, not mapped: a library may be rebuilt in place while we still have it open. */
    if (file.fd >= 0 && !(file.elf = elf_begin(file.fd, ELF_C_READ, NULL)))
        close(file.fd);
    return file;
}

static void close_file(struct host_elf_file *file)
{
    if (file->elf) {
        elf_end(TAKE(file->elf));
        close(file->fd);
    }
}

static struct cursor section_contents(Elf *elf, const char *name)
{
    Elf_Scn *section = elf_find_section(elf, name);
    GElf_Shdr header;
    bool packed = gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED;
    const Elf_Data *data = packed && elf_compress(section, 0, 0) < 0 ? NULL : elf_getdata(section, NULL);
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

static struct cursor build_id(Elf *elf)
{
    struct cursor note = section_contents(elf, ".note.gnu.build-id");
    cursor_take(&note, NOTE_HEADER_BYTES);
    return note;
}

/* Keeps the file at `path`, which it frees, if that is from the same build. */
static bool try_separate(struct host_elf *elf, char *path)
{
    elf->separate = open_file(path);
    free(path);
    struct cursor wanted = build_id(elf->main.elf), found = build_id(elf->separate.elf);
    if (elf_find_section(elf->separate.elf, ".debug_info") && wanted.left == found.left &&
        (!wanted.left || !memcmp(wanted.at, found.at, wanted.left)))
        return true;
    close_file(&elf->separate);
    return false;
}

static bool find_by_build_id(struct host_elf *elf)
{
    struct cursor id = build_id(elf->main.elf);
    if (id.left < 2 || id.left > MAX_BUILD_ID_BYTES)
        return false;
    char hex[2 * MAX_BUILD_ID_BYTES + 1];
    for (size_t i = 0; i < id.left; i++)
        (void)snprintf(hex + 2 * i, 3, "%02x", id.at[i]);
    return try_separate(elf, xasprintf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex, hex + 2));
}

static void find_by_link(struct host_elf *elf, const char *path)
{
    struct cursor link = section_contents(elf->main.elf, ".gnu_debuglink");
    const char *name = cursor_string(&link);
    AUTO_FREE char *real = *name ? realpath(path, NULL) : NULL;
    if (!real)
        return;
    const char *folder = dirname(real);
    if (!try_separate(elf, xasprintf("%s/%s", folder, name)) &&
        !try_separate(elf, xasprintf("%s/.debug/%s", folder, name)))
        try_separate(elf, xasprintf(DEBUG_ROOT "%s/%s", folder, name));
}

static bool read_functions(struct host_elf *elf, Elf *file, const char *table)
{
    Elf_Scn *section = elf_find_section(file, table);
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Shdr header;
    if (!data || !gelf_getshdr(section, &header))
        return false;
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || !symbol.st_size)
            continue;
        const char *name = elf_strptr(file, header.sh_link, symbol.st_name);
        if (name && *name)
            ARRAY_PUSH(elf->functions, {symbol.st_value, symbol.st_size, name});
    }
    SORT_BY_ADDRESS(elf->functions);
    return elf->functions.count;
}

void host_elf_init(struct host_elf *elf, const char *path)
{
    elf_version(EV_CURRENT);
    *elf = (struct host_elf){.main = open_file(path)};
    if (!elf_find_section(elf->main.elf, ".debug_info") && !find_by_build_id(elf))
        find_by_link(elf, path);
    if (!read_functions(elf, elf->main.elf, ".symtab") && !read_functions(elf, elf->separate.elf, ".symtab"))
        read_functions(elf, elf->main.elf, ".dynsym");
}

void host_elf_deinit(struct host_elf *elf)
{
    close_file(&elf->main);
    close_file(&elf->separate);
    free(elf->functions.items);
}

int host_elf_debug_fd(const struct host_elf *elf)
{
    if (elf->separate.elf)
        return elf->separate.fd;
    return elf_find_section(elf->main.elf, ".debug_info") ? elf->main.fd : -1;
}

struct cursor host_elf_debug_lines(const struct host_elf *elf)
{
    return section_contents(elf->separate.elf ? elf->separate.elf : elf->main.elf, ".debug_line");
}

const struct host_function *host_elf_function_at(const struct host_elf *elf, uint64_t address)
{
    const struct host_function *function = LAST_AT_OR_BELOW(elf->functions, address);
    return function && address - function->start < function->size ? function : NULL;
}

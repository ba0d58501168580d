#include "image/host_file.h"

#include <ar.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/cuda_elf.h"
#include "image/elf_sections.h"
#include "image/fatbin.h"

enum { RELEASE_STEP = 4 << 20 };

static void add_image(struct host_file *file, const uint8_t *bytes, size_t size)
{
    ARRAY_PUSH(file->images, {bytes, size, bytes - (const uint8_t *)file->mapping});
}

void host_file_release(const uint8_t *bytes, size_t size)
{
    size_t skew = (uintptr_t)bytes % (size_t)getpagesize();
    (void)madvise((void *)(bytes - skew), size + skew, MADV_DONTNEED);
}

/* Moves to the next magic number of a fatbin, if there is one. */
static bool find_magic(struct cursor *cursor)
{
    const uint32_t magic = FATBIN_MAGIC;
    while (cursor->left >= sizeof magic) {
        const uint8_t *start = cursor->at;
        size_t window = MIN(cursor->left, (size_t)RELEASE_STEP);
        const uint8_t *found = memmem(start, window, &magic, sizeof magic);
        cursor_take(cursor, found ? (size_t)(found - start) : window - (sizeof magic - 1));
        if (found)
            return true;
        host_file_release(start, window);
    }
    return false;
}

/* Steps over a fatbin, and tells whether all its entries are whole. */
static bool skip_fatbin(struct cursor *cursor)
{
    struct cursor entries = fatbin_entries(cursor);
    for (struct fatbin_entry entry; fatbin_next(&entries, &entry);)
        continue;
    return !entries.failed;
}

/* Where only fatbins belong (`strict`), a damaged one is an error. Elsewhere the magic number may be a coincidence,
 * unless a header of the usual form and an entry follow it. */
static struct error *scan(struct host_file *file, struct cursor cursor, bool strict)
{
    enum { USUAL_HEADER_BYTES = 16 };
    const uint8_t *released = cursor.at;
    while (find_magic(&cursor)) {
        const uint8_t *found = cursor.at;
        if (!strict && (cursor.left < USUAL_HEADER_BYTES ||
                        !fatbin_is_entry(found + USUAL_HEADER_BYTES, cursor.left - USUAL_HEADER_BYTES))) {
            cursor_take(&cursor, sizeof(uint32_t));
            continue;
        }
        if (!skip_fatbin(&cursor))
            return error_create("the fatbin at offset %#tx is truncated or corrupt",
                                found - (const uint8_t *)file->mapping);
        add_image(file, found, cursor.at - found);
        if (cursor.at - released >= RELEASE_STEP) {
            host_file_release(released, cursor.at - released);
            released = cursor.at;
        }
    }
    return NULL;
}

static struct error *scan_section(struct host_file *file, struct cursor object, const GElf_Shdr *header,
                                  const char *name, bool linked)
{
    if (header->sh_type != SHT_PROGBITS || !(header->sh_flags & SHF_ALLOC) || header->sh_flags & SHF_EXECINSTR)
        return NULL;
    /* Before the device link, these are the only code that a file has. */
    bool prelink = !strcmp(name, "__nv_relfatbin");
    if (prelink && linked)
        return NULL;
    cursor_take(&object, header->sh_offset);
    struct cursor contents = cursor_take(&object, header->sh_size);
    if (contents.failed)
        return error_create("the file is truncated: section %s lies outside it", name);
    bool strict = prelink || !strcmp(name, ".nv_fatbin");
    size_t before = file->images.count;
    TRY(scan(file, contents, strict));
    if (strict && contents.left && file->images.count == before)
        return error_create("section %s is corrupt: it holds no fatbin", name);
    return NULL;
}

static struct error *scan_object(struct host_file *file, Elf *elf)
{
    GElf_Ehdr header;
    size_t count, names, size;
    const char *bytes = elf_rawfile(elf, &size);
    if (!bytes || !gelf_getehdr(elf, &header) || elf_getshdrnum(elf, &count) || (header.e_shoff && !count))
        return error_create("the ELF file is truncated or corrupt");
    if (header.e_machine == EM_CUDA) {
        add_image(file, (const uint8_t *)bytes, size);
        return NULL;
    }
    if (!count)
        return scan(file, cursor_over(bytes, size), false);
    if (elf_getshdrstrndx(elf, &names))
        return error_create("the ELF file has no section names");
    bool linked = elf_find_section(elf, ".nv_fatbin");
    uint64_t total = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr shdr;
        const char *name = gelf_getshdr(section, &shdr) ? elf_strptr(elf, names, shdr.sh_name) : NULL;
        if (!name)
            return error_create("the ELF file's section table is corrupt");
        TRY(scan_section(file, cursor_over(bytes, size), &shdr, name, linked));
        total += shdr.sh_type == SHT_PROGBITS ? shdr.sh_size : 0;
        if (total > size)
            return error_create("the ELF file's sections overlap");
    }
    return NULL;
}

static struct error *scan_archive(struct host_file *file, Elf *archive)
{
    size_t end = SARMAG;
    for (Elf_Cmd command = ELF_C_READ_MMAP; command != ELF_C_NULL;) {
        Elf *member = elf_begin(-1, command, archive);
        const Elf_Arhdr *header = elf_getarhdr(member);
        struct error *err = NULL;
        if (header) {
            end = elf_getbase(member) + header->ar_size;
            if (elf_kind(member) == ELF_K_ELF)
                err = error_context(scan_object(file, member), "%s", header->ar_name);
        }
        command = elf_next(member);
        elf_end(member);
        if (err)
            return err;
    }
    return ROUND_UP(end, 2) == ROUND_UP(file->size, 2) ? NULL : error_create("the archive is truncated or corrupt");
}

static struct error *find_images(struct host_file *file)
{
    enum image_kind kind = image_kind_of(file->mapping, file->size);
    if (kind == IMAGE_FATBIN)
        return scan(file, cursor_over(file->mapping, file->size), true);
    if (kind != IMAGE_UNKNOWN) {
        add_image(file, file->mapping, file->size);
        return NULL;
    }
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(file->mapping, file->size);
    struct error *err;
    if (elf_kind(elf) == ELF_K_AR)
        err = scan_archive(file, elf);
    else if (elf_kind(elf) == ELF_K_ELF)
        err = scan_object(file, elf);
    else
        err = error_create("not an executable, library, object, fatbin, cubin or PTX file");
    elf_end(elf);
    return err;
}

static struct error *map_file(struct host_file *file, int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return error_create("%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return error_create("not a regular file");
    if (!status.st_size)
        return error_create("the file is empty");
    void *mapping = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_create("cannot map the file: %s", strerror(errno));
    file->mapping = mapping;
    file->size = status.st_size;
    return NULL;
}

struct error *host_file_open(const char *path, struct host_file *ret)
{
    *ret = (struct host_file){0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct error *err = map_file(ret, fd);
    if (fd >= 0)
        close(fd);
    if (!err)
        err = find_images(ret);
    if (err)
        host_file_close(ret);
    return error_context(err, "%s", path);
}

void host_file_close(struct host_file *file)
{
    if (file->mapping)
        munmap(file->mapping, file->size);
    free(file->images.items);
    *file = (struct host_file){0};
}

void embedded_image_architectures(const struct embedded_image *image, bool ret[IMAGE_SM_LIMIT])
{
    memset(ret, 0, IMAGE_SM_LIMIT * sizeof *ret);
    struct cursor cursor = cursor_over(image->bytes, image->size);
    if (image_kind_of(image->bytes, image->size) == IMAGE_CUBIN) {
        Elf64_Ehdr header;
        cursor_read(&cursor, &header, sizeof header);
        ret[cubin_header_sm(&header)] = !cursor.failed;
        return;
    }
    struct cursor entries = fatbin_entries(&cursor);
    for (struct fatbin_entry entry; fatbin_next(&entries, &entry);)
        if (entry.extent.kind == IMAGE_CUBIN && entry.sm < IMAGE_SM_LIMIT)
            ret[entry.sm] = true;
}

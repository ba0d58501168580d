#include "image/elf_output.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

enum { TABLE_ALIGNMENT = 8, MAX_FILE_ALIGNMENT = 4096 };

void *buffer_append(byte_buffer *buffer, const void *bytes, size_t size)
{
    if (!buffer->items || buffer->capacity - buffer->count < size) {
        buffer->capacity = 2 * buffer->capacity + size + 256;
        buffer->items = xreallocarray(buffer->items, buffer->capacity, 1);
    }
    uint8_t *copy = buffer->items + buffer->count;
    buffer->count += size;
    return bytes ? memcpy(copy, bytes, size) : memset(copy, 0, size);
}

void elf_output_init(struct elf_output *output, const struct cubin_elf *input)
{
    output->input = input;
    output->header = input->header;
    output->section_count = input->section_count;
    output->sections = xcalloc(input->section_count, sizeof *output->sections);
    for (size_t i = 0; i < input->section_count; i++) {
        const struct cubin_section *section = &input->sections[i];
        output->sections[i] =
            (struct output_section){section->header, section->bytes, section_cursor(section).left, NULL};
    }
    output->symbols = xcalloc(input->symbol_count, sizeof *output->symbols);
    for (size_t i = 0; i < input->symbol_count; i++)
        output->symbols[i] = input->symbols[i].entry;
    if (input->symbol_section) {
        output->sections[input->symbol_section].bytes = (const uint8_t *)output->symbols;
        output->sections[input->symbol_section].filled = input->symbol_count * sizeof *output->symbols;
    }
}

void elf_output_deinit(struct elf_output *output)
{
    for (size_t i = 0; i < output->input->section_count; i++)
        free(output->sections[i].owned);
    free(output->sections);
    free(output->symbols);
}

void elf_output_replace(struct elf_output *output, size_t section, byte_buffer *contents)
{
    struct output_section *replaced = &output->sections[section];
    free(replaced->owned);
    replaced->bytes = replaced->owned = contents->items;
    replaced->header.sh_size = replaced->filled = contents->count;
    *contents = (byte_buffer){0};
}

static int compare_file_order(const void *left, const void *right, void *input)
{
    const struct cubin_section *sections = ((const struct cubin_elf *)input)->sections;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    uint64_t a_offset = sections[a].header.sh_offset, b_offset = sections[b].header.sh_offset;
    if (a_offset != b_offset)
        return a_offset < b_offset ? -1 : 1;
    return (a > b) - (a < b);
}

/* The section's alignment, as far as the input honoured it in the file. */
static uint64_t file_alignment(const Elf64_Shdr *header)
{
    uint64_t bits = header->sh_offset | (header->sh_addralign ? header->sh_addralign : 1) | MAX_FILE_ALIGNMENT;
    return bits & -bits;
}

/* Returns the end of the last section. */
static uint64_t place_sections(struct elf_output *output, const uint32_t *order)
{
    uint64_t end = sizeof(Elf64_Ehdr);
    for (size_t i = 0; i + 1 < output->section_count; i++) {
        struct output_section *section = &output->sections[order[i]];
        if (section->header.sh_type == SHT_NULL)
            continue;
        end = section->header.sh_offset = ROUND_UP(end, file_alignment(&section->header));
        if (output->input->sections[order[i]].bytes)
            end += section->header.sh_size;
    }
    return end;
}

/* Makes a segment cover the sections that it covered before. */
static Elf64_Phdr place_segment(const struct elf_output *output, Elf64_Phdr segment, uint64_t table)
{
    const struct cubin_elf *input = output->input;
    if (segment.p_offset == input->header.e_phoff) {
        segment.p_offset = table;
        return segment;
    }
    uint64_t start = UINT64_MAX, end = 0, old_end = segment.p_offset, growth = 0;
    for (size_t i = 1; i < output->section_count; i++) {
        const Elf64_Shdr *old = &input->sections[i].header, *new = &output->sections[i].header;
        bool in_file = input->sections[i].bytes;
        if (!(new->sh_flags &SHF_ALLOC) || !(old->sh_flags & SHF_WRITE) != !(segment.p_flags & PF_W))
            continue;
        if (!in_file)
            growth += new->sh_size - old->sh_size;
        uint64_t old_size = in_file ? old->sh_size : 0, new_size = in_file ? new->sh_size : 0;
        if (old->sh_offset < segment.p_offset || old->sh_offset + old_size > segment.p_offset + segment.p_filesz)
            continue;
        start = new->sh_offset < start ? new->sh_offset : start;
        end = new->sh_offset + new_size > end ? new->sh_offset + new_size : end;
        old_end = old->sh_offset + old_size > old_end ? old->sh_offset + old_size : old_end;
    }
    if (start == UINT64_MAX)
        return segment;
    uint64_t size = end - start + (segment.p_offset + segment.p_filesz - old_end);
    segment.p_offset = start;
    segment.p_memsz += size - segment.p_filesz + growth;
    segment.p_filesz = size;
    return segment;
}

/* Gathers the pieces of a file, which come in order, into few system calls. */
struct file_writer {
    int fd, error;
    uint64_t written, queued; /* offsets */
    int count;
    struct iovec pieces[IOV_MAX];
};

static void writer_flush(struct file_writer *writer)
{
    for (struct iovec *next = writer->pieces, *end = next + writer->count; next < end && !writer->error;) {
        ssize_t done = pwritev(writer->fd, next, (int)(end - next), (off_t)writer->written);
        if (done < 0) {
            writer->error = errno == EINTR ? 0 : errno;
            continue;
        }
        writer->written += done;
        for (; next < end && (size_t)done >= next->iov_len; next++)
            done -= (ssize_t)next->iov_len;
        if (done)
            *next = (struct iovec){(char *)next->iov_base + done, next->iov_len - done};
    }
    writer->count = 0;
}

static void writer_put(struct file_writer *writer, uint64_t offset, const void *bytes, size_t size)
{
    static const uint8_t zeros[4096];
    if (!size)
        return;
    uint64_t gap = offset - writer->queued;
    if (gap > sizeof zeros || writer->count + 2 > IOV_MAX) {
        writer_flush(writer);
        writer->written = offset;
    } else if (gap) {
        writer->pieces[writer->count++] = (struct iovec){(void *)zeros, gap};
    }
    writer->pieces[writer->count++] = (struct iovec){(void *)bytes, size};
    writer->queued = offset + size;
}

/* Returns 0 or an errno. */
static int write_file(struct elf_output *output, int fd, size_t *ret_size)
{
    const struct cubin_elf *input = output->input;
    size_t count = output->section_count;
    AUTO_FREE uint32_t *order = xcalloc(count, sizeof *order);
    for (uint32_t i = 1; i < count; i++)
        order[i - 1] = i;
    qsort_r(order, count - 1, sizeof *order, compare_file_order, (void *)input);

    Elf64_Ehdr header = output->header;
    header.e_shnum = count < SHN_LORESERVE ? count : 0;
    output->sections[0].header.sh_size = header.e_shnum ? 0 : count;
    uint64_t end = place_sections(output, order);
    header.e_shoff = ROUND_UP(end, TABLE_ALIGNMENT);
    header.e_phoff = input->segment_count ? header.e_shoff + count * sizeof(Elf64_Shdr) : 0;
    AUTO_FREE Elf64_Phdr *segments = xcalloc(input->segment_count, sizeof *segments);
    for (size_t i = 0; i < input->segment_count; i++)
        segments[i] = place_segment(output, input->segments[i], header.e_phoff);

    struct file_writer writer = {.fd = fd};
    writer_put(&writer, 0, &header, sizeof header);
    for (size_t i = 0; i + 1 < count; i++) {
        const struct output_section *section = &output->sections[order[i]];
        writer_put(&writer, section->header.sh_offset, section->bytes, section->filled);
    }
    for (size_t i = 0; i < count; i++)
        writer_put(&writer, header.e_shoff + i * sizeof(Elf64_Shdr), &output->sections[i].header, sizeof(Elf64_Shdr));
    writer_put(&writer, header.e_phoff, segments, input->segment_count * sizeof *segments);
    writer_flush(&writer);
    *ret_size = writer.written;
    return writer.error;
}

struct error *elf_output_write(struct elf_output *output, int *ret_fd, size_t *ret_size)
{
    int fd = memfd_create("gmemcheck-cubin", MFD_CLOEXEC);
    if (fd < 0)
        return error_create("cannot create a memory file for the rewritten cubin: %s", strerror(errno));
    int failure = write_file(output, fd, ret_size);
    if (failure) {
        close(fd);
        return error_create("cannot write the rewritten cubin: %s", strerror(failure));
    }
    *ret_fd = fd;
    return NULL;
}

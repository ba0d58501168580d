/* A changed copy of a cubin's ELF file. Sections keep their numbers and their order. */
#pragma once

#include "base/memory.h"
#include "image/cubin_elf.h"

typedef ARRAY(uint8_t) byte_buffer;

/* Returns the copy, which stays where it is until the next call. `bytes` may be NULL for zeros. */
void *buffer_append(byte_buffer *buffer, const void *bytes, size_t size);

struct output_section {
    Elf64_Shdr header; /* sh_offset is set by elf_output_write() */
    const uint8_t *bytes;
    size_t filled; /* the rest of sh_size is zeros */
    void *owned;
};

struct elf_output {
    const struct cubin_elf *input;
    Elf64_Ehdr header;
    struct output_section *sections;
    size_t section_count; /* it may be lowered, to leave the last ones out */
    Elf64_Sym *symbols;
};

/* Starts from an exact copy. */
void elf_output_init(struct elf_output *output, const struct cubin_elf *input);
void elf_output_deinit(struct elf_output *output);

/* Gives a section new contents, and takes over the buffer. */
void elf_output_replace(struct elf_output *output, size_t section, byte_buffer *contents);

/* Lays the sections out and writes the file into a new memfd. */
struct error *elf_output_write(struct elf_output *output, int *ret_fd, size_t *ret_size);

#include "core_writer.h"

#include <elf.h>
#include <stdio.h>

#include "base/memory.h"

enum { KERNEL_ADDRESS = 0x70000000, KERNEL_BYTES = 1 << 16, GRID_ID = 77, ILLEGAL_INSTRUCTION = 4, MAX_SECTIONS = 12 };

struct writer {
    FILE *file;
    char *bytes;
    size_t size, count;
    Elf64_Shdr sections[MAX_SECTIONS];
};

static void begin(struct writer *writer)
{
    *writer = (struct writer){.count = 1};
    writer->file = open_memstream(&writer->bytes, &writer->size);
    fwrite(&(Elf64_Ehdr){0}, sizeof(Elf64_Ehdr), 1, writer->file);
}

/* Returns the section's index. */
static uint32_t add(struct writer *writer, Elf64_Shdr header, const void *bytes, size_t size)
{
    header.sh_offset = ftell(writer->file);
    header.sh_size = fwrite(bytes, 1, size, writer->file);
    writer->sections[writer->count] = header;
    return writer->count++;
}

static uint32_t add_table(struct writer *writer, uint32_t type, uint32_t parent, uint32_t parent_row, const void *rows,
                          size_t row_size, size_t count)
{
    Elf64_Shdr header = {
        .sh_type = SHT_LOUSER + type, .sh_link = parent, .sh_info = parent_row, .sh_entsize = row_size};
    return add(writer, header, rows, row_size * count);
}

static void finish(struct writer *writer)
{
    static const char names[16] = "\0.text.fill";
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_machine = EM_CUDA,
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shstrndx = add(writer, (Elf64_Shdr){.sh_type = SHT_STRTAB}, names, sizeof names)};
    header.e_shnum = writer->count;
    header.e_shoff = ftell(writer->file);
    fwrite(writer->sections, sizeof *writer->sections, writer->count, writer->file);
    fclose(writer->file);
    *(Elf64_Ehdr *)writer->bytes = header;
}

void *core_write(const void *params, size_t param_size, uint32_t offset, size_t *ret_size)
{
    static const char code[KERNEL_BYTES];
    struct writer image, core;
    begin(&image);
    add(&image, (Elf64_Shdr){.sh_name = 1, .sh_type = SHT_PROGBITS, .sh_addr = KERNEL_ADDRESS}, code, sizeof code);
    finish(&image);

    const uint32_t grids[][34] = {{GRID_ID - 1}, {GRID_ID, [6] = KERNEL_ADDRESS}}, block[14] = {GRID_ID, 0, 3};
    const uint32_t warp[16] = {KERNEL_ADDRESS + offset, [3] = 3 << 4, 1 << 5, [6] = 1};
    const uint32_t lanes[][14] = {{[4] = 4, 36, [8] = ILLEGAL_INSTRUCTION}, {[4] = 5, 37, [8] = ILLEGAL_INSTRUCTION}};
    begin(&core);
    uint32_t devices = add_table(&core, 9, 0, 0, code, 88, 1);
    add_table(&core, 7, 0, 0, image.bytes, 1, image.size);
    add_table(&core, 18, add_table(&core, 12, devices, 0, grids, sizeof *grids, 2), 1, params, 1, param_size);
    uint32_t blocks = add_table(&core, 13, add_table(&core, 11, devices, 0, code, 48, 1), 0, block, sizeof block, 1);
    add_table(&core, 15, add_table(&core, 14, blocks, 0, warp, sizeof warp, 1), 0, lanes, sizeof *lanes, 2);
    finish(&core);
    free(image.bytes);
    *ret_size = core.size;
    return core.bytes;
}

#include "symbols/core_dump.h"

#include <gelf.h>
#include <sys/param.h>

#include "base/memory.h"
#include "image/cursor.h"

/* A table's section links to the table above it, and its sh_info is the row there that it belongs to. */
#define SECTION_TYPE(number) (SHT_LOUSER + (number))
enum { REGISTERS = 5, LOADED_IMAGE = 7, GRIDS = 12, BLOCKS = 13, WARPS = 14, LANES = 15, PARAMS = 18 };
enum { RETURN_ADDRESS = 20 }; /* the register pair that holds it at a call through a pointer */

/* The fields that every version of each row starts with. */
struct grid_row {
    uint64_t id, context, function, entry;
};

struct block_row {
    uint64_t grid;
    uint32_t index[3], unused;
};

struct warp_row {
    uint64_t error_pc;
    uint32_t id, valid_lanes, active_lanes, at_breakpoint, has_error_pc, unused;
};

struct lane_row {
    uint64_t pc, offset;
    uint32_t lane, thread[3], exception, call_depth;
};

struct row {
    Elf_Scn *table;
    size_t index;
};

static GElf_Shdr header_of(Elf_Scn *section)
{
    GElf_Shdr header;
    return gelf_getshdr(section, &header) ? header : (GElf_Shdr){0};
}

static struct cursor contents(Elf_Scn *section)
{
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

static Elf_Scn *next_of_type(Elf *elf, Elf_Scn *section, unsigned type)
{
    do
        section = elf_nextscn(elf, section);
    while (section && header_of(section).sh_type != SECTION_TYPE(type));
    return section;
}

static bool read_row(struct row row, void *ret, size_t size)
{
    struct cursor table = contents(row.table);
    uint64_t step = header_of(row.table).sh_entsize;
    if (step < size || row.index >= table.left / step)
        return false;
    memcpy(ret, table.at + row.index * step, size);
    return true;
}

static struct row parent_of(Elf *elf, struct row row)
{
    GElf_Shdr header = header_of(row.table);
    return (struct row){elf_getscn(elf, header.sh_link), header.sh_info};
}

static struct cursor child_of(Elf *elf, struct row row, unsigned type)
{
    Elf_Scn *section = NULL;
    while ((section = next_of_type(elf, section, type))) {
        struct row parent = parent_of(elf, (struct row){section, 0});
        if (parent.table == row.table && parent.index == row.index)
            break;
    }
    return contents(section);
}

/* Every lane of a warp is given its exception, but only those that were active met it. */
static struct row find_lane(Elf *elf, struct lane_row *lane, struct warp_row *warp)
{
    for (Elf_Scn *table = NULL; (table = next_of_type(elf, table, LANES));) {
        struct row row = {table, 0};
        if (!read_row(parent_of(elf, row), warp, sizeof *warp))
            continue;
        for (; read_row(row, lane, sizeof *lane); row.index++) {
            if (lane->exception && warp->active_lanes >> lane->lane % 32 & 1)
                return row;
        }
    }
    return (struct row){0};
}

static struct row find_grid(Elf *elf, struct row block, uint64_t id, struct grid_row *grid)
{
    size_t device = parent_of(elf, parent_of(elf, block)).index;
    for (Elf_Scn *table = NULL; (table = next_of_type(elf, table, GRIDS));) {
        for (struct row row = {table, 0}; read_row(row, grid, sizeof *grid); row.index++) {
            if (grid->id == id && parent_of(elf, row).index == device)
                return row;
        }
    }
    return (struct row){0};
}

struct code {
    char *name;
    uint64_t start;
    uint8_t instruction[16];
};

static struct code code_in_image(Elf *image, uint64_t address)
{
    static const char prefix[] = ".text.";
    struct code code = {0};
    size_t names = 0;
    if (!image || elf_getshdrstrndx(image, &names))
        return code;
    for (Elf_Scn *section = NULL; !code.name && (section = elf_nextscn(image, section));) {
        GElf_Shdr header = header_of(section);
        const char *name = elf_strptr(image, names, header.sh_name);
        if (!header.sh_addr || address - header.sh_addr >= header.sh_size || !name ||
            strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        struct cursor text = contents(section);
        (void)cursor_take(&text, address - header.sh_addr);
        cursor_read(&text, code.instruction, sizeof code.instruction);
        code.name = xstrdup(name + strlen(prefix));
        code.start = header.sh_addr;
    }
    return code;
}

static struct code code_at(Elf *elf, uint64_t address)
{
    struct code code = {0};
    for (Elf_Scn *section = NULL; !code.name && (section = next_of_type(elf, section, LOADED_IMAGE));) {
        struct cursor bytes = contents(section);
        Elf *image = bytes.left ? elf_memory((char *)bytes.at, bytes.left) : NULL;
        code = code_in_image(image, address);
        elf_end(image);
    }
    return code;
}

/* A return address is absolute in relocatable code, and else an offset in the kernel. */
static void find_place(Elf *elf, uint64_t address, uint64_t kernel_entry, struct core_dump *dump)
{
    struct code code = code_at(elf, address);
    dump->went_astray = !code.name;
    if (dump->went_astray) {
        address = dump->registers[RETURN_ADDRESS] | (uint64_t)dump->registers[RETURN_ADDRESS + 1] << 32;
        address += address >> 32 ? 0 : kernel_entry;
        code = code_at(elf, address);
    }
    dump->function = code.name;
    dump->function_address = code.start;
    dump->offset = address - code.start;
    memcpy(dump->instruction, code.instruction, sizeof code.instruction);
}

static bool read_thread(Elf *elf, struct core_dump *dump)
{
    struct lane_row lane;
    struct warp_row warp;
    struct block_row block;
    struct grid_row grid;
    struct row lane_at = find_lane(elf, &lane, &warp), block_at = parent_of(elf, parent_of(elf, lane_at));
    if (!lane_at.table || !read_row(block_at, &block, sizeof block))
        return false;
    struct row grid_at = find_grid(elf, block_at, block.grid, &grid);
    if (!grid_at.table)
        return false;
    memcpy(dump->thread, lane.thread, sizeof dump->thread);
    memcpy(dump->block_index, block.index, sizeof dump->block_index);
    struct cursor registers = child_of(elf, lane_at, REGISTERS), params = child_of(elf, grid_at, PARAMS);
    cursor_read(&registers, dump->registers, MIN(registers.left, sizeof dump->registers));
    dump->param_size = params.left;
    dump->params = xcalloc(params.left + 1, 1);
    cursor_read(&params, dump->params, dump->param_size);
    dump->kernel = code_at(elf, grid.entry).name;
    find_place(elf, warp.has_error_pc ? warp.error_pc : lane.pc, grid.entry, dump);
    return true;
}

bool core_dump_read(int fd, struct core_dump *ret)
{
    *ret = (struct core_dump){0};
    (void)elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = elf && read_thread(elf, ret);
    elf_end(elf);
    return found;
}

void core_dump_deinit(struct core_dump *dump)
{
    free(dump->params);
    free(dump->kernel);
    free(dump->function);
}

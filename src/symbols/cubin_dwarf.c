#include "symbols/cubin_dwarf.h"

/* Numbered as in an ELF file, where the first is empty. */
static const char *const NAMES[CUBIN_DWARF_SECTIONS] = {"", ".debug_info", ".debug_abbrev", ".debug_str",
                                                        ".debug_ranges"};

static int get_section_info(void *object, Dwarf_Half index, Dwarf_Obj_Access_Section *ret, int *error)
{
    (void)error;
    const struct debug_section *sections = object;
    *ret = (Dwarf_Obj_Access_Section){.name = sections[index].size ? NAMES[index] : "", .size = sections[index].size};
    return DW_DLV_OK;
}

static int load_section(void *object, Dwarf_Half index, Dwarf_Small **ret, int *error)
{
    (void)error;
    const struct debug_section *sections = object;
    *ret = sections[index].bytes;
    return DW_DLV_OK;
}

static Dwarf_Endianness get_byte_order(void *object)
{
    (void)object;
    return DW_OBJECT_LSB;
}

static Dwarf_Small get_length_size(void *object)
{
    (void)object;
    return 4;
}

static Dwarf_Small get_pointer_size(void *object)
{
    (void)object;
    return 8;
}

static Dwarf_Unsigned get_section_count(void *object)
{
    (void)object;
    return CUBIN_DWARF_SECTIONS;
}

static const Dwarf_Obj_Access_Methods METHODS = {
    .get_section_info = get_section_info,
    .get_byte_order = get_byte_order,
    .get_length_size = get_length_size,
    .get_pointer_size = get_pointer_size,
    .get_section_count = get_section_count,
    .load_section = load_section,
};

void cubin_dwarf_init(struct cubin_dwarf *dwarf, const struct cubin *cubin)
{
    *dwarf = (struct cubin_dwarf){.access = {dwarf->sections, &METHODS}};
    for (size_t i = 1; i < CUBIN_DWARF_SECTIONS; i++)
        dwarf->sections[i] = debug_section_load(cubin, NAMES[i]);
    Dwarf_Debug handle;
    if (dwarf->sections[1].size &&
        dwarf_object_init(&dwarf->access, die_ignore_error, NULL, &handle, NULL) == DW_DLV_OK)
        debug_info_init(&dwarf->info, handle, true);
}

void cubin_dwarf_deinit(struct cubin_dwarf *dwarf)
{
    debug_info_deinit(&dwarf->info);
    if (dwarf->info.dwarf)
        dwarf_object_finish(dwarf->info.dwarf, NULL);
    for (size_t i = 0; i < CUBIN_DWARF_SECTIONS; i++)
        free(dwarf->sections[i].bytes);
}

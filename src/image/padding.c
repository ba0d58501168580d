#include "image/padding.h"

enum { MIN_PADDING = 256, MAX_PADDING = 64 << 10, SIZE_PER_PADDING = 64 };

/* A variable's place in its section, before and after padding. */
struct slot {
    uint64_t offset, size, new_offset;
    struct cubin_variable *variable;
};

typedef ARRAY(struct slot) slots;

static int compare_slots(const void *left, const void *right)
{
    const struct slot *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int compare_offset_with_slot(const void *key, const void *element)
{
    uint64_t offset = *(const uint64_t *)key;
    const struct slot *slot = element;
    return offset < slot->offset ? -1 : offset - slot->offset >= slot->size;
}

static const struct slot *slot_at(const slots *layout, uint64_t offset)
{
    return bsearch(&offset, layout->items, layout->count, sizeof *layout->items, compare_offset_with_slot);
}

static slots find_slots(const struct cubin *cubin, const struct cubin_section *section)
{
    slots layout = {0};
    ARRAY_EACH (variable, cubin->variables)
        if (&cubin->elf->sections[cubin->elf->symbols[variable->symbol].section] == section)
            ARRAY_PUSH(layout, {variable->offset, variable->size, 0, variable});
    if (layout.count)
        qsort(layout.items, layout.count, sizeof *layout.items, compare_slots);
    return layout;
}

/* Whether every reference into the section goes through one variable, and every relocation on it lies within one. */
static bool references_follow(const struct cubin_elf *elf, const struct cubin_section *data, const slots *layout)
{
    for (size_t i = 1; i < elf->section_count; i++) {
        const struct cubin_section *section = &elf->sections[i];
        if (!section_reloc_size(section))
            continue;
        const struct cubin_section *target = &elf->sections[section->header.sh_info];
        Elf64_Rela reloc;
        for (struct cursor cursor = section_cursor(section); section_next_reloc(section, &cursor, &reloc);) {
            const struct cubin_symbol *symbol = &elf->symbols[ELF64_R_SYM(reloc.r_info)];
            if (&elf->sections[symbol->section] == data && symbol->variable == CUBIN_NONE &&
                target->header.sh_flags & SHF_ALLOC)
                return false;
            if (target == data && !slot_at(layout, reloc.r_offset))
                return false;
        }
    }
    return true;
}

static bool can_pad(const struct cubin *cubin, const struct cubin_section *section, const slots *layout)
{
    /* The linker lays relocatable data out anew. */
    if (!layout->count || cubin->relocatable)
        return false;
    if (section->header.sh_addralign > MAX_PADDING || section->header.sh_size > INT64_MAX)
        return false;
    uint64_t end = 0;
    ARRAY_EACH (slot, *layout) {
        if (slot->offset < end || !slot->size)
            return false;
        end = slot->offset + slot->size;
    }
    return references_follow(cubin->elf, section, layout);
}

/* The driver looks some of the toolchain's variables up by name, and may depend on their size. */
static bool is_users(const struct cubin_variable *variable)
{
    const char *name = variable->name;
    return strncmp(name, "__", 2) != 0 || !strncmp(name, "__nv_static_", strlen("__nv_static_")) ||
           strstr(name, "_MOD_");
}

static const char *const DATA_SECTIONS[] = {".nv.global", ".nv.global.init"};

void padding_plan(struct cubin *cubin)
{
    for (size_t i = 0; i < COUNT_OF(DATA_SECTIONS); i++) {
        const struct cubin_section *section = cubin_elf_section(cubin->elf, DATA_SECTIONS[i]);
        slots layout = find_slots(cubin, section);
        if (can_pad(cubin, section, &layout)) {
            /* Shifts that are multiples of the section's alignment keep that of every variable. */
            uint64_t step = section->header.sh_addralign > MIN_PADDING ? section->header.sh_addralign : MIN_PADDING;
            ARRAY_EACH (slot, layout) {
                uint64_t wanted = slot->size / SIZE_PER_PADDING + 1;
                if (is_users(slot->variable))
                    slot->variable->padding = ROUND_UP(wanted < MAX_PADDING ? wanted : MAX_PADDING, step);
            }
        }
        free(layout.items);
    }
}

static void move_relocations(struct elf_output *output, size_t data, const slots *layout)
{
    for (size_t i = 1; i < output->input->section_count; i++) {
        const struct cubin_section *section = &output->input->sections[i];
        if (!section_reloc_size(section) || section->header.sh_info != data)
            continue;
        byte_buffer out = {0};
        Elf64_Rela reloc;
        for (struct cursor cursor = section_cursor(section); section_next_reloc(section, &cursor, &reloc);) {
            const struct slot *slot = slot_at(layout, reloc.r_offset);
            reloc.r_offset += slot->new_offset - slot->offset;
            buffer_append(&out, &reloc, section_reloc_size(section));
        }
        elf_output_replace(output, i, &out);
    }
}

static void move_contents(struct elf_output *output, size_t data, const slots *layout)
{
    byte_buffer out = {0};
    buffer_append(&out, NULL, output->sections[data].header.sh_size);
    ARRAY_EACH (slot, *layout)
        memcpy(out.items + slot->new_offset, output->input->sections[data].bytes + slot->offset, slot->size);
    elf_output_replace(output, data, &out);
}

void padding_apply(const struct cubin *cubin, struct elf_output *output)
{
    for (size_t i = 0; i < COUNT_OF(DATA_SECTIONS); i++) {
        const struct cubin_section *section = cubin_elf_section(cubin->elf, DATA_SECTIONS[i]);
        slots layout = find_slots(cubin, section);
        uint64_t shift = 0;
        ARRAY_EACH (slot, layout) {
            output->symbols[slot->variable->symbol].st_value = slot->new_offset = slot->offset + shift;
            output->symbols[slot->variable->symbol].st_size += slot->variable->padding;
            shift += slot->variable->padding;
        }
        if (shift) {
            size_t data = section - cubin->elf->sections;
            output->sections[data].header.sh_size += shift;
            if (section->bytes)
                move_contents(output, data, &layout);
            move_relocations(output, data, &layout);
        }
        free(layout.items);
    }
}

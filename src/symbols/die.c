#include "symbols/die.h"

enum { MAX_ORIGIN_LINKS = 8 };

void die_ignore_error(Dwarf_Error error, Dwarf_Ptr argument)
{
    (void)error;
    (void)argument;
}

Dwarf_Die die_at(Dwarf_Debug dwarf, Dwarf_Off offset)
{
    Dwarf_Die die;
    return dwarf_offdie_b(dwarf, offset, true, &die, NULL) == DW_DLV_OK ? die : NULL;
}

Dwarf_Die die_child(Dwarf_Die die)
{
    Dwarf_Die child;
    return die && dwarf_child(die, &child, NULL) == DW_DLV_OK ? child : NULL;
}

void die_replace(Dwarf_Die *die, Dwarf_Die next)
{
    die_release(die);
    *die = next;
}

Dwarf_Die die_sibling(Dwarf_Debug dwarf, Dwarf_Die die)
{
    Dwarf_Die sibling;
    return die && dwarf_siblingof_b(dwarf, die, true, &sibling, NULL) == DW_DLV_OK ? sibling : NULL;
}

Dwarf_Attribute die_attribute(Dwarf_Die die, Dwarf_Half name)
{
    Dwarf_Attribute attribute;
    return die && dwarf_attr(die, name, &attribute, NULL) == DW_DLV_OK ? attribute : NULL;
}

Dwarf_Die die_follow(Dwarf_Debug dwarf, Dwarf_Die die, Dwarf_Half reference)
{
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = die_attribute(die, reference);
    Dwarf_Half form;
    Dwarf_Off offset;
    if (!attribute || dwarf_whatform(attribute, &form, NULL) != DW_DLV_OK || form == DW_FORM_GNU_ref_alt)
        return NULL; /* the last is an offset into another file */
    return dwarf_global_formref(attribute, &offset, NULL) == DW_DLV_OK ? die_at(dwarf, offset) : NULL;
}

Dwarf_Half die_tag(Dwarf_Die die)
{
    Dwarf_Half tag;
    return die && dwarf_tag(die, &tag, NULL) == DW_DLV_OK ? tag : 0;
}

bool die_number(Dwarf_Die die, Dwarf_Half name, uint64_t *ret)
{
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = die_attribute(die, name);
    Dwarf_Half form;
    Dwarf_Unsigned value = 0;
    if (!attribute || dwarf_whatform(attribute, &form, NULL) != DW_DLV_OK)
        return false;
    int status;
    if (form == DW_FORM_sec_offset)
        status = dwarf_global_formref(attribute, &value, NULL);
    else if (form == DW_FORM_sdata || form == DW_FORM_implicit_const)
        status = dwarf_formsdata(attribute, (Dwarf_Signed *)&value, NULL);
    else
        status = dwarf_formudata(attribute, &value, NULL);
    *ret = value;
    return status == DW_DLV_OK;
}

Dwarf_Die die_with(Dwarf_Debug dwarf, Dwarf_Off offset, Dwarf_Half name)
{
    AUTO_DIE Dwarf_Die die = die_at(dwarf, offset);
    for (int links = 0; die && links < MAX_ORIGIN_LINKS; links++) {
        AUTO_ATTRIBUTE Dwarf_Attribute attribute = die_attribute(die, name);
        if (attribute)
            return TAKE(die);
        Dwarf_Die origin = die_follow(dwarf, die, DW_AT_abstract_origin);
        die_replace(&die, origin ? origin : die_follow(dwarf, die, DW_AT_specification));
    }
    return NULL;
}

const char *die_text(Dwarf_Debug dwarf, Dwarf_Off offset, Dwarf_Half name)
{
    AUTO_DIE Dwarf_Die die = die_with(dwarf, offset, name);
    char *text;
    return die && dwarf_die_text(die, name, &text, NULL) == DW_DLV_OK ? text : NULL;
}

const char *die_symbol(Dwarf_Debug dwarf, Dwarf_Off offset)
{
    static const Dwarf_Half names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    const char *text = NULL;
    for (size_t i = 0; !text && i < COUNT_OF(names); i++)
        text = die_text(dwarf, offset, names[i]);
    return text;
}

/* Code that a linker dropped is left at address 0, or 1 in a list that 0 would end. */
static void add_range(address_ranges *ranges, uint64_t start, uint64_t end)
{
    if (start > 1 && start < end)
        ARRAY_PUSH(*ranges, {start, end});
}

static void add_dwarf4_ranges(Dwarf_Debug dwarf, Dwarf_Die die, uint64_t offset, uint64_t base, address_ranges *ranges)
{
    Dwarf_Ranges *list;
    Dwarf_Signed count;
    if (dwarf_get_ranges_b(dwarf, offset, die, NULL, &list, &count, NULL, NULL) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        if (list[i].dwr_type == DW_RANGES_ADDRESS_SELECTION)
            base = list[i].dwr_addr2;
        else if (list[i].dwr_type == DW_RANGES_ENTRY)
            add_range(ranges, base + list[i].dwr_addr1, base + list[i].dwr_addr2);
    }
    dwarf_ranges_dealloc(dwarf, list, count);
}

static void add_dwarf5_ranges(Dwarf_Die die, uint64_t reference, address_ranges *ranges)
{
    AUTO_ATTRIBUTE Dwarf_Attribute attribute = die_attribute(die, DW_AT_ranges);
    Dwarf_Half form;
    Dwarf_Rnglists_Head list;
    Dwarf_Unsigned count, offset;
    if (dwarf_whatform(attribute, &form, NULL) != DW_DLV_OK ||
        dwarf_rnglists_get_rle_head(attribute, form, reference, &list, &count, &offset, NULL) != DW_DLV_OK)
        return;
    for (Dwarf_Unsigned i = 0; i < count; i++) {
        unsigned length, kind;
        Dwarf_Unsigned raw[2], start, end;
        Dwarf_Bool unavailable = false;
        if (dwarf_get_rnglists_entry_fields_a(list, i, &length, &kind, &raw[0], &raw[1], &unavailable, &start, &end,
                                              NULL) != DW_DLV_OK)
            break;
        if (!unavailable && kind != DW_RLE_end_of_list && kind != DW_RLE_base_address && kind != DW_RLE_base_addressx)
            add_range(ranges, start, end);
    }
    dwarf_dealloc_rnglists_head(list);
}

void die_ranges(Dwarf_Debug dwarf, Dwarf_Die die, uint64_t base, address_ranges *ranges)
{
    Dwarf_Addr low, high;
    Dwarf_Half form, version, offset_size;
    enum Dwarf_Form_Class class;
    uint64_t reference;
    if (dwarf_lowpc(die, &low, NULL) == DW_DLV_OK && dwarf_highpc_b(die, &high, &form, &class, NULL) == DW_DLV_OK) {
        add_range(ranges, low, class == DW_FORM_CLASS_CONSTANT ? low + high : high);
    } else if (die_number(die, DW_AT_ranges, &reference) &&
               dwarf_get_version_of_die(die, &version, &offset_size) == DW_DLV_OK) {
        if (version < 5)
            add_dwarf4_ranges(dwarf, die, reference, base, ranges);
        else
            add_dwarf5_ranges(die, reference, ranges);
    }
}

#include "image/cubin.h"

#include "image/attributes.h"
#include "image/elf_output.h"
#include "image/mercury.h"
#include "image/padding.h"

/* The attributes that the input has for one function. */
struct attributes_seen {
    bool registers, stack;
};

struct writer {
    const struct cubin *cubin;
    const struct cubin_elf *elf;
    const struct cubin_edit *edits;
    struct attributes_seen *seen;
    struct elf_output output;
};

static uint32_t new_param_size(const struct cubin_edit *edit)
{
    return edit->added_param.offset + edit->added_param.size;
}

static bool adds_param(const struct cubin_edit *edit)
{
    return edit->code && edit->added_param.size;
}

static uint32_t new_offset(const uint32_t *map, uint32_t offset)
{
    return map[offset / CUBIN_INSN_BYTES] + offset % CUBIN_INSN_BYTES;
}

static struct error *grow_param_bank(struct writer *w, const struct cubin_function *function,
                                     const struct cubin_edit *edit)
{
    if (edit->added_param.offset < function->param_size || new_param_size(edit) > function->param_limit)
        return error_create("%s has no room for another parameter", function->name);
    w->output.sections[function->bank_section].header.sh_size = function->param_base + new_param_size(edit);
    return NULL;
}

static struct error *edit_function(struct writer *w, size_t index)
{
    const struct cubin_function *function = &w->cubin->functions.items[index];
    const struct cubin_edit *edit = &w->edits[index];
    struct output_section *text = &w->output.sections[function->section];
    if (edit->registers && text->header.sh_info >> CUBIN_TEXT_SYMBOL_BITS)
        text->header.sh_info = (text->header.sh_info & CUBIN_TEXT_SYMBOL_MASK) | edit->registers
                                                                                     << CUBIN_TEXT_SYMBOL_BITS;
    if (!edit->code)
        return NULL;
    text->bytes = edit->code;
    text->header.sh_size = text->filled = edit->code_size;
    return adds_param(edit) ? grow_param_bank(w, function, edit) : NULL;
}

/* Sizes the symbols that span a whole function (its own and any aliases) or all of its parameters. */
static void edit_symbol(struct writer *w, size_t index)
{
    Elf64_Sym *symbol = &w->output.symbols[index];
    uint32_t in = w->elf->symbols[index].section;
    const struct cubin_section *section = &w->elf->sections[in];
    if (section->function != CUBIN_NONE) {
        if (w->edits[section->function].code && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !symbol->st_value)
            symbol->st_size = w->edits[section->function].code_size;
        return;
    }
    int owner = cubin_elf_owner(w->elf, section);
    if (owner == CUBIN_NONE || w->cubin->functions.items[owner].bank_section != in || !adds_param(&w->edits[owner]))
        return;
    if (symbol->st_value == w->cubin->functions.items[owner].param_base &&
        !strcmp(w->elf->symbols[index].name, "_param"))
        symbol->st_size = new_param_size(&w->edits[owner]);
}

static void edit_relocations(struct writer *w, size_t index, const struct cubin_edit *edit)
{
    const struct cubin_section *section = &w->elf->sections[index];
    byte_buffer out = {0};
    Elf64_Rela reloc;
    for (struct cursor cursor = section_cursor(section); section_next_reloc(section, &cursor, &reloc);) {
        uint32_t offset = reloc.r_offset;
        reloc.r_offset = new_offset(edit->moved, offset);
        buffer_append(&out, &reloc, section_reloc_size(section));
        if (edit->copied && edit->copied[offset / CUBIN_INSN_BYTES]) {
            reloc.r_offset = new_offset(edit->copied, offset);
            buffer_append(&out, &reloc, section_reloc_size(section));
        }
    }
    elf_output_replace(&w->output, index, &out);
}

/* Returns the copy of the payload. */
static uint8_t *put_attribute(byte_buffer *out, struct attribute attribute)
{
    uint8_t head[] = {attribute.format, attribute.id, attribute.value & 0xff, attribute.value >> 8};
    buffer_append(out, head, sizeof head);
    return buffer_append(out, attribute.payload, attribute.format == EIFMT_SVAL ? attribute.value : 0);
}

static void put_pair(byte_buffer *out, enum attribute_id id, uint32_t symbol, uint32_t value)
{
    uint32_t pair[] = {symbol, value};
    put_attribute(out, (struct attribute){EIFMT_SVAL, id, sizeof pair, (const uint8_t *)pair});
}

static void put_param(byte_buffer *out, enum attribute_id id, struct attribute_param param)
{
    put_attribute(out, (struct attribute){EIFMT_SVAL, id, sizeof param, (const uint8_t *)&param});
}

static void put_added_param(byte_buffer *out, const struct cubin_function *function, const struct cubin_edit *edit)
{
    struct attribute_param param = {0, function->params.count, edit->added_param.offset, edit->added_param.size};
    if (new_param_size(edit) > KPARAM_MAX_BYTES) {
        put_param(out, EIATTR_KPARAM_INFO_V2, param);
    } else {
        param.bits = param.bits << KPARAM_SIZE_SHIFT | KPARAM_IN_BANK;
        put_param(out, EIATTR_KPARAM_INFO, param);
    }
}

static void put_param_as_v2(byte_buffer *out, const struct attribute *attribute)
{
    struct attribute_param param;
    memcpy(&param, attribute->payload, sizeof param);
    uint32_t pointee_alignment = param.bits & 0xff, space = param.bits >> 8 & 0xf;
    param.bits = param.bits >> KPARAM_SIZE_SHIFT | pointee_alignment << 16 | space << 24;
    put_param(out, EIATTR_KPARAM_INFO_V2, param);
}

static void put_param_bank(byte_buffer *out, const struct cubin_function *function, const struct cubin_edit *edit)
{
    uint32_t size = new_param_size(edit);
    put_attribute(out, (struct attribute){EIFMT_HVAL, EIATTR_CBANK_PARAM_SIZE, size, NULL});
    put_pair(out, EIATTR_PARAM_CBANK, function->bank_symbol, size << 16 | function->param_base);
}

static void put_moved(byte_buffer *out, const struct attribute *attribute, const struct cubin_function *function,
                      const struct cubin_edit *edit)
{
    uint8_t *payload = put_attribute(out, *attribute);
    for (struct attribute_entry entry = {0}; edit->code && attribute_next_entry(attribute, &entry);) {
        uint32_t offset = attribute_word(attribute, entry.offset);
        if (offset < function->code_size) {
            offset = new_offset(edit->moved, offset);
            memcpy(payload + entry.offset * sizeof offset, &offset, sizeof offset);
        }
    }
}

/* Rewrites an attribute of the form {function's symbol, value}. Returns false if it is of another form. */
static bool put_resource(byte_buffer *out, struct writer *w, const struct attribute *attribute)
{
    uint32_t symbol = attribute_word(attribute, 0), value = attribute_word(attribute, 1);
    int index = cubin_elf_function_of(w->elf, symbol);
    if (index == CUBIN_NONE || attribute_word_count(attribute) != 2)
        return false;
    const struct cubin_edit *edit = &w->edits[index];
    uint32_t extra_stack = value == UINT32_MAX ? 0 : edit->extra_stack;
    switch (attribute->id) {
    case EIATTR_REGCOUNT:
        w->seen[index].registers = true;
        value = edit->registers ? edit->registers : value;
        break;
    case EIATTR_MIN_STACK_SIZE:
        w->seen[index].stack = true;
        value += extra_stack;
        break;
    case EIATTR_MAX_STACK_SIZE: /* 0 says nothing */
        value += value ? extra_stack : 0;
        break;
    case EIATTR_FRAME_SIZE: /* the linker sums these to get MIN_STACK_SIZE */
        value += w->cubin->relocatable ? extra_stack : 0;
        break;
    default:
        return false;
    }
    put_pair(out, attribute->id, symbol, value);
    return true;
}

static void edit_function_attributes(struct writer *w, size_t section, int index)
{
    const struct cubin_function *function = &w->cubin->functions.items[index];
    const struct cubin_edit *edit = &w->edits[index];
    bool adding = adds_param(edit), param_due = adding;
    byte_buffer out = {0};
    struct attribute attribute;
    for (struct cursor cursor = section_cursor(&w->elf->sections[section]); attribute_next(&cursor, &attribute);) {
        /* ptxas lists the last parameter first. */
        if (param_due && (attribute.id == EIATTR_KPARAM_INFO || attribute.id == EIATTR_KPARAM_INFO_V2)) {
            put_added_param(&out, function, edit);
            param_due = false;
        }
        if (attribute.id == EIATTR_MAXREG_COUNT && attribute.format == EIFMT_HVAL && attribute.value < edit->registers)
            attribute.value = edit->registers;
        if (adding && attribute.id == EIATTR_KPARAM_INFO && new_param_size(edit) > KPARAM_MAX_BYTES)
            put_param_as_v2(&out, &attribute);
        else if (adding && (attribute.id == EIATTR_PARAM_CBANK || attribute.id == EIATTR_CBANK_PARAM_SIZE))
            continue;
        else if (!put_resource(&out, w, &attribute))
            put_moved(&out, &attribute, function, edit);
    }
    if (param_due)
        put_added_param(&out, function, edit);
    if (adding)
        put_param_bank(&out, function, edit);
    elf_output_replace(&w->output, section, &out);
}

/* Comes after the functions' own attributes, since old cubins keep stack sizes among those. */
static void edit_module_attributes(struct writer *w, const struct cubin_section *section)
{
    byte_buffer out = {0};
    struct attribute attribute;
    for (struct cursor cursor = section_cursor(section); attribute_next(&cursor, &attribute);)
        if (!put_resource(&out, w, &attribute))
            put_attribute(&out, attribute);
    for (size_t i = 0; i < w->cubin->functions.count; i++) {
        const struct cubin_function *function = &w->cubin->functions.items[i];
        const struct cubin_edit *edit = &w->edits[i];
        if (edit->registers && !w->seen[i].registers)
            put_pair(&out, EIATTR_REGCOUNT, function->symbol, edit->registers);
        if (edit->extra_stack && !w->seen[i].stack && function->is_kernel && !w->cubin->relocatable)
            put_pair(&out, EIATTR_MIN_STACK_SIZE, function->symbol, function->stack_size + edit->extra_stack);
    }
    elf_output_replace(&w->output, section - w->elf->sections, &out);
}

static struct error *apply_edits(struct writer *w)
{
    for (size_t i = 0; i < w->cubin->functions.count; i++)
        TRY(edit_function(w, i));
    for (size_t i = 1; i < w->elf->symbol_count; i++)
        edit_symbol(w, i);
    for (size_t i = 1; i < w->elf->section_count; i++) {
        const struct cubin_section *section = &w->elf->sections[i];
        int owner = cubin_elf_owner(w->elf, section);
        if (owner != CUBIN_NONE && section->header.sh_type == SHT_CUDA_INFO)
            edit_function_attributes(w, i, owner);
        else if (owner != CUBIN_NONE && section_reloc_size(section) && w->edits[owner].code)
            edit_relocations(w, i, &w->edits[owner]);
    }
    const struct cubin_section *info = cubin_elf_section(w->elf, ".nv.info");
    if (info && info->header.sh_type == SHT_CUDA_INFO)
        edit_module_attributes(w, info);
    else if (w->cubin->functions.count)
        return error_create("the cubin has no .nv.info section");
    padding_apply(w->cubin, &w->output);
    mercury_remove(&w->output);
    return NULL;
}

struct error *cubin_write(const struct cubin *cubin, const struct cubin_edit *edits, int *ret_fd, size_t *ret_size)
{
    AUTO_FREE struct attributes_seen *seen = xcalloc(cubin->functions.count, sizeof *seen);
    struct writer w = {.cubin = cubin, .elf = cubin->elf, .edits = edits, .seen = seen};
    elf_output_init(&w.output, cubin->elf);
    struct error *err = apply_edits(&w);
    if (!err)
        err = elf_output_write(&w.output, ret_fd, ret_size);
    elf_output_deinit(&w.output);
    return err;
}

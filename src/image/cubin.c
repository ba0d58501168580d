#include "image/cubin.h"

#include "image/attributes.h"
#include "image/compat.h"
#include "image/cubin_elf.h"
#include "image/padding.h"

enum { MAX_PARAMS = KPARAM_V2_MAX_BYTES, MAX_REGISTERS = 255 };

#define SORT_BY_OFFSET(array, compare)                                           \
    do {                                                                         \
        if ((array).count > 1)                                                   \
            qsort((array).items, (array).count, sizeof *(array).items, compare); \
    } while (0)

#define DEFINE_OFFSET_ORDER(name, type)                           \
    static int name(const void *left, const void *right)          \
    {                                                             \
        const type *a = left, *b = right;                         \
        return (a->offset > b->offset) - (a->offset < b->offset); \
    }

DEFINE_OFFSET_ORDER(compare_relocs, struct cubin_reloc)
DEFINE_OFFSET_ORDER(compare_marks, struct cubin_mark)
DEFINE_OFFSET_ORDER(compare_clones, struct cubin_clone)
DEFINE_OFFSET_ORDER(compare_shared, struct cubin_shared)

static struct cubin_function *function_at(const struct cubin *cubin, int index)
{
    return index == CUBIN_NONE ? NULL : &cubin->functions.items[index];
}

static bool is_instruction(const struct cubin_function *function, uint64_t offset)
{
    return offset < function->code_size && offset % CUBIN_INSN_BYTES == 0;
}

static struct error *read_architecture(struct cubin *cubin)
{
    const Elf64_Ehdr *header = &cubin->elf->header;
    unsigned abi = header->e_ident[EI_ABIVERSION];
    if (abi != 7 && abi != 8)
        return error_create("the cubin has ABI version %u, and only 7 and 8 are known", abi);
    cubin->sm = cubin_header_sm(header);
    cubin->relocatable = header->e_type == ET_REL;
    if (cubin->sm < 70)
        return error_create("the cubin is for sm_%u, which is older than sm_70", cubin->sm);
    return NULL;
}

static struct error *add_function(struct cubin *cubin, uint32_t index)
{
    struct cubin_elf *elf = cubin->elf;
    struct cubin_section *text = &elf->sections[index];
    uint32_t symbol = text->symbol;
    if (!symbol)
        return error_create("%s has no function symbol", text->name);
    if (!text->bytes || text->header.sh_size % CUBIN_INSN_BYTES)
        return error_create("%s does not hold whole instructions", text->name);
    text->function = (int)cubin->functions.count;
    ARRAY_PUSH(cubin->functions, {
                                     .name = elf->symbols[symbol].name,
                                     .section = index,
                                     .symbol = symbol,
                                     .is_kernel = elf->symbols[symbol].entry.st_other & STO_CUDA_ENTRY,
                                     .code = text->bytes,
                                     .code_size = text->header.sh_size,
                                     .registers = text->header.sh_info >> CUBIN_TEXT_SYMBOL_BITS,
                                 });
    return NULL;
}

/* Clones are named $kernel$callee, or $__internal_N_$routine. Both parts may have dollar signs of their own. */
static const char *clone_name(const char *name, const char *owner)
{
    if (name[0] != '$')
        return name;
    size_t length = strlen(owner);
    const char *end =
        !strncmp(name + 1, owner, length) && name[1 + length] == '$' ? name + 1 + length : strchr(name + 1, '$');
    return end ? end + 1 : name;
}

static struct error *add_function_symbol(struct cubin *cubin, uint32_t index)
{
    const struct cubin_symbol *symbol = &cubin->elf->symbols[index];
    if (!symbol->section) {
        ARRAY_PUSH(cubin->imports, symbol->name);
        return NULL;
    }
    struct cubin_function *function = function_at(cubin, cubin->elf->sections[symbol->section].function);
    uint64_t offset = symbol->entry.st_value, size = symbol->entry.st_size;
    if (!function || !offset) /* the function itself, or an alias */
        return NULL;
    if (!is_instruction(function, offset))
        return error_create("%s does not start at an instruction", symbol->name);
    uint64_t room = function->code_size - offset;
    ARRAY_PUSH(function->clones, {clone_name(symbol->name, function->name), offset, size < room ? size : room});
    return NULL;
}

static void add_shared_variable(struct cubin *cubin, const struct cubin_symbol *symbol)
{
    /* Before the link, a shared variable's value is its alignment. */
    if (cubin->relocatable || symbol->entry.st_value > INT32_MAX || symbol->entry.st_size > INT32_MAX)
        return;
    const struct cubin_section *section = &cubin->elf->sections[symbol->section];
    struct cubin_function *owner = function_at(cubin, cubin_elf_owner(cubin->elf, section));
    struct cubin_shared variable = {symbol->name, symbol->entry.st_value, symbol->entry.st_size};
    if (owner && section_name_starts(section, ".nv.shared."))
        ARRAY_PUSH(owner->shared, variable);
    else if (!strcmp(section->name, ".nv_debug.shared"))
        ARRAY_PUSH(cubin->shared, variable);
}

static struct error *add_variable(struct cubin *cubin, uint32_t index)
{
    struct cubin_symbol *symbol = &cubin->elf->symbols[index];
    const struct cubin_section *section = &cubin->elf->sections[symbol->section];
    struct cubin_variable variable = {
        .name = symbol->name, .symbol = index, .offset = symbol->entry.st_value, .size = symbol->entry.st_size};
    add_shared_variable(cubin, symbol);
    if (section_holds_globals(section))
        variable.kind = symbol->entry.st_other & STO_CUDA_MANAGED ? CUBIN_VARIABLE_MANAGED : CUBIN_VARIABLE_GLOBAL;
    else if (!strcmp(section->name, ".nv.constant3"))
        variable.kind = CUBIN_VARIABLE_CONSTANT;
    else
        return NULL;
    if (variable.offset > section->header.sh_size || variable.size > section->header.sh_size - variable.offset)
        return error_create("variable %s lies outside %s", symbol->name, section->name);
    symbol->variable = (int)cubin->variables.count;
    ARRAY_PUSH(cubin->variables, variable);
    return NULL;
}

static void note_bank(struct cubin *cubin, uint32_t index)
{
    uint32_t section = cubin->elf->symbols[index].section;
    struct cubin_function *owner = function_at(cubin, cubin_elf_owner(cubin->elf, &cubin->elf->sections[section]));
    if (owner && section_is_param_bank(&cubin->elf->sections[section]))
        owner->bank_symbol = index;
}

static struct error *read_symbols(struct cubin *cubin)
{
    for (uint32_t i = 1; i < cubin->elf->symbol_count; i++) {
        const struct cubin_symbol *symbol = &cubin->elf->symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol->entry.st_info);
        if (type == STT_FUNC)
            TRY(add_function_symbol(cubin, i));
        else if (type == STT_SECTION)
            note_bank(cubin, i);
        else if (type == STT_OBJECT || type == STT_CUDA_OBJECT)
            TRY(add_variable(cubin, i));
    }
    return NULL;
}

static struct error *read_relocations(struct cubin *cubin, const struct cubin_section *section)
{
    const struct cubin_section *target = &cubin->elf->sections[section->header.sh_info];
    struct cubin_function *function = function_at(cubin, target->function);
    if (!function && !(target->header.sh_flags & SHF_ALLOC))
        return NULL;
    Elf64_Rela entry;
    for (struct cursor cursor = section_cursor(section); section_next_reloc(section, &cursor, &entry);) {
        if (entry.r_offset >= section_cursor(target).left)
            return error_create("offset %#lx is outside %s", entry.r_offset, target->name);
        const struct cubin_symbol *symbol = &cubin->elf->symbols[ELF64_R_SYM(entry.r_info)];
        struct cubin_reloc reloc = {entry.r_offset,   ELF64_R_TYPE(entry.r_info),
                                    entry.r_addend,   symbol->name,
                                    symbol->variable, cubin->elf->sections[symbol->section].function};
        struct cubin_function *named = function_at(cubin, reloc.function);
        if (named && (named != function || (reloc.type != R_CUDA_ABS32_LO_32 && reloc.type != R_CUDA_ABS32_HI_32)))
            named->address_taken = true;
        if (function)
            ARRAY_PUSH(function->relocs, reloc);
        else if (!strcmp(target->name, ".nv.constant4"))
            ARRAY_PUSH(cubin->address_slots, reloc);
    }
    return NULL;
}

static struct error *add_mark(struct cubin_function *function, enum cubin_mark_kind kind, uint32_t offset,
                              uint32_t value)
{
    if (!is_instruction(function, offset) || (kind == CUBIN_MARK_BRANCH_TARGET && !is_instruction(function, value)))
        return error_create("the attribute for offset %#x names no instruction", offset);
    ARRAY_PUSH(function->marks, {kind, offset, value});
    return NULL;
}

static struct error *read_marks(struct cubin_function *function, const struct attribute *attribute)
{
    for (struct attribute_entry entry = {0}; attribute_next_entry(attribute, &entry);) {
        uint32_t offset = attribute_word(attribute, entry.offset), value = attribute_word(attribute, entry.offset + 1);
        if (attribute->id == EIATTR_UNUSED_LOAD_BYTE_OFFSET)
            TRY(add_mark(function, CUBIN_MARK_USED_BYTES, offset, value));
        else if (attribute->id == EIATTR_ATOM16_EMUL_INSTR_REG_MAP)
            TRY(add_mark(function, CUBIN_MARK_ATOMIC16, offset, value));
        else if (attribute->id == EIATTR_ANNOTATIONS)
            TRY(add_mark(function, CUBIN_MARK_SPILL, offset, 0));
        else if (attribute->id == EIATTR_INDIRECT_BRANCH_TARGETS)
            for (size_t i = entry.offset + 3; i < entry.end; i++)
                TRY(add_mark(function, CUBIN_MARK_BRANCH_TARGET, offset, attribute_word(attribute, i)));
    }
    return NULL;
}

static bool is_param(const struct attribute *attribute)
{
    return attribute->id == EIATTR_KPARAM_INFO || attribute->id == EIATTR_KPARAM_INFO_V2;
}

static struct error *read_param(struct cubin_function *function, const struct attribute *attribute)
{
    struct attribute_param param;
    if (attribute_word_count(attribute) * sizeof(uint32_t) != sizeof param)
        return error_create("a parameter's record has the wrong size");
    memcpy(&param, attribute->payload, sizeof param);
    if (param.ordinal >= function->params.count)
        return error_create("parameter %u is declared, but not all before it", param.ordinal);
    uint32_t size = attribute->id == EIATTR_KPARAM_INFO ? param.bits >> KPARAM_SIZE_SHIFT : param.bits & UINT16_MAX;
    function->params.items[param.ordinal] = (struct cubin_param){param.offset, size};
    return NULL;
}

static struct error *read_function_attribute(struct cubin_function *function, const struct attribute *attribute)
{
    switch (attribute->id) {
    case EIATTR_MAX_THREADS:
    case EIATTR_REQNTID:
        function->max_threads =
            attribute_word(attribute, 0) * attribute_word(attribute, 1) * attribute_word(attribute, 2);
        return NULL;
    case EIATTR_CTA_PER_CLUSTER:
    case EIATTR_EXPLICIT_CLUSTER:
        function->declares_clusters = true;
        return NULL;
    case EIATTR_RESERVED_SMEM_USED:
        function->uses_reserved_shared = true;
        return NULL;
    case EIATTR_PARAM_CBANK:
        function->param_base = attribute_word(attribute, 1) & UINT16_MAX;
        function->param_size = attribute_word(attribute, 1) >> 16;
        return NULL;
    default:
        return is_param(attribute) ? read_param(function, attribute) : read_marks(function, attribute);
    }
}

static void read_module_attribute(struct cubin *cubin, const struct attribute *attribute)
{
    struct cubin_function *function =
        function_at(cubin, cubin_elf_function_of(cubin->elf, attribute_word(attribute, 0)));
    if (!function)
        return;
    if (attribute->id == EIATTR_REGCOUNT)
        function->registers = attribute_word(attribute, 1);
    else if (attribute->id == EIATTR_FRAME_SIZE)
        function->frame_size = attribute_word(attribute, 1);
    else if (attribute->id == EIATTR_MIN_STACK_SIZE)
        function->stack_size = attribute_word(attribute, 1);
}

static struct error *reserve_params(struct cubin_function *function, const struct cubin_section *section)
{
    size_t count = 0;
    struct attribute attribute;
    for (struct cursor cursor = section_cursor(section); attribute_next(&cursor, &attribute);)
        count += is_param(&attribute);
    if (function->params.count || count > MAX_PARAMS)
        return error_create("too many parameters are declared");
    while (function->params.count < count)
        ARRAY_PUSH(function->params, {0});
    return NULL;
}

static struct error *read_attributes(struct cubin *cubin, const struct cubin_section *section)
{
    struct cubin_function *function = function_at(cubin, cubin_elf_owner(cubin->elf, section));
    if (function) {
        function->info_section = section - cubin->elf->sections;
        TRY(reserve_params(function, section));
    }
    struct cursor cursor = section_cursor(section);
    for (struct attribute attribute; attribute_next(&cursor, &attribute);) {
        read_module_attribute(cubin, &attribute);
        if (function)
            TRY(read_function_attribute(function, &attribute));
    }
    return cursor.failed ? error_create("the last attribute is cut short") : NULL;
}

static struct error *read_section(struct cubin *cubin, const struct cubin_section *section)
{
    if (section_reloc_size(section))
        return read_relocations(cubin, section);
    if (section->header.sh_type == SHT_CUDA_INFO)
        return read_attributes(cubin, section);
    struct cubin_function *owner = function_at(cubin, cubin_elf_owner(cubin->elf, section));
    if (!strcmp(section->name, ".nv.constant3"))
        cubin->constant_size = section->header.sh_size;
    else if (!strcmp(section->name, ".debug_info"))
        cubin->has_debug_info = section->header.sh_size;
    else if (!strcmp(section->name, ".debug_line"))
        cubin->has_line_table = section->header.sh_size;
    else if (owner && section_name_starts(section, ".nv.shared."))
        owner->shared_size = section->header.sh_size;
    else if (owner && section_is_param_bank(section))
        owner->bank_section = section - cubin->elf->sections;
    return NULL;
}

static uint32_t param_limit(const struct cubin *cubin, const struct cubin_function *function)
{
    if (!function->is_kernel || !function->info_section || !function->bank_symbol ||
        function->param_base > UINT16_MAX - KPARAM_V2_MAX_BYTES)
        return 0;
    /* Whatever else the bank holds after the parameters must stay where it is. */
    if (cubin->elf->sections[function->bank_section].header.sh_size > function->param_base + function->param_size)
        return 0;
    /* Before sm_90, ptxas moves larger parameters further up the bank, which we cannot do. */
    return cubin->sm >= 90 || function->param_size > KPARAM_MAX_BYTES ? KPARAM_V2_MAX_BYTES : KPARAM_MAX_BYTES;
}

static struct error *finish_function(const struct cubin *cubin, struct cubin_function *function)
{
    if (function->registers > MAX_REGISTERS)
        return error_create("%s claims %u registers", function->name, function->registers);
    ARRAY_EACH (param, function->params)
        if (param->offset + param->size > function->param_size)
            return error_create("a parameter of %s lies outside its parameter space", function->name);
    if (function->stack_size < function->frame_size)
        function->stack_size = function->frame_size;
    if (function->bank_section && !function->param_base) /* a kernel without parameters has no PARAM_CBANK */
        function->param_base = cubin->elf->sections[function->bank_section].header.sh_size;
    function->param_limit = param_limit(cubin, function);
    SORT_BY_OFFSET(function->relocs, compare_relocs);
    SORT_BY_OFFSET(function->marks, compare_marks);
    SORT_BY_OFFSET(function->clones, compare_clones);
    SORT_BY_OFFSET(function->shared, compare_shared);
    return NULL;
}

/* From sm_90 on, shared sections count the reserved part. Some CUDA 11.8 libraries, such as cuFFT, are the exception.
 */
static bool counts_reserved_shared(const struct cubin *cubin)
{
    enum { RESERVED_BYTES = 0x400 };
    const struct cubin_elf *elf = cubin->elf;
    bool counts = cubin->sm >= 90 && !cubin->relocatable;
    for (const struct cubin_section *section = elf->sections; section < elf->sections + elf->section_count; section++)
        if (section->header.sh_size < RESERVED_BYTES && section_name_starts(section, ".nv.shared.") &&
            cubin_elf_owner(elf, section) != CUBIN_NONE)
            counts = false;
    return counts;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct cubin_variable *const *)a)->name, (*(struct cubin_variable *const *)b)->name);
}

static void mark_namesakes(struct cubin *cubin)
{
    size_t count = cubin->variables.count;
    AUTO_FREE struct cubin_variable **sorted = xcalloc(count, sizeof(struct cubin_variable *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &cubin->variables.items[i];
    qsort(sorted, count, sizeof(struct cubin_variable *), compare_names);
    for (size_t i = 1; i < count; i++)
        if (!compare_names(&sorted[i - 1], &sorted[i]))
            sorted[i - 1]->has_namesake = sorted[i]->has_namesake = true;
}

static struct error *read_cubin(struct cubin *cubin)
{
    struct cubin_elf *elf = cubin->elf;
    TRY(cubin_elf_init(elf, cubin->bytes, cubin->size));
    TRY(read_architecture(cubin));
    for (uint32_t i = 1; i < elf->section_count; i++)
        if (elf->sections[i].header.sh_flags & SHF_EXECINSTR)
            TRY(add_function(cubin, i));
    TRY(read_symbols(cubin));
    mark_namesakes(cubin);
    cubin->has_reserved_shared = counts_reserved_shared(cubin);
    for (uint32_t i = 1; i < elf->section_count; i++) {
        struct error *err = read_section(cubin, &elf->sections[i]);
        if (err)
            return error_context(err, "%s", elf->sections[i].name);
    }
    ARRAY_EACH (function, cubin->functions)
        TRY(finish_function(cubin, function));
    SORT_BY_OFFSET(cubin->address_slots, compare_relocs);
    SORT_BY_OFFSET(cubin->shared, compare_shared);
    padding_plan(cubin);
    return NULL;
}

struct error *cubin_open(const void *bytes, size_t size, struct cubin **ret)
{
    struct cubin *cubin = xcalloc(1, sizeof *cubin);
    *cubin = (struct cubin){.bytes = bytes, .size = size, .elf = xcalloc(1, sizeof *cubin->elf)};
    struct error *err = read_cubin(cubin);
    if (err)
        cubin_close(cubin);
    else
        *ret = cubin;
    return err;
}

struct error *cubin_retarget(struct cubin *cubin, unsigned sm)
{
    if (!compat_is_accepted(cubin->sm, sm))
        return error_create("its code is for sm_%u, which sm_%u cannot run", cubin->sm, sm);
    if (cubin->sm < COMPAT_FIRST_MERCURY_SM)
        return NULL;
    const struct cubin_section *compat = cubin_elf_section(cubin->elf, ".nv.compat");
    if (cubin->functions.count &&
        !compat_runs_unchanged(compat ? section_cursor(compat) : cursor_over(NULL, 0), cubin->sm, sm))
        return error_create("its code is for sm_%u, and the driver must translate it for sm_%u; build it for that, or "
                            "with PTX",
                            cubin->sm, sm);
    cubin->elf->header.e_flags ^= (cubin->sm ^ sm) << cubin_header_sm_shift(&cubin->elf->header);
    cubin->sm = sm;
    return NULL;
}

void cubin_close(struct cubin *cubin)
{
    if (!cubin)
        return;
    ARRAY_EACH (function, cubin->functions) {
        free(function->params.items);
        free(function->relocs.items);
        free(function->marks.items);
        free(function->clones.items);
        free(function->shared.items);
    }
    free(cubin->functions.items);
    free(cubin->variables.items);
    free(cubin->shared.items);
    free(cubin->address_slots.items);
    free((void *)cubin->imports.items);
    cubin_elf_deinit(cubin->elf);
    free(cubin->elf);
    free(cubin);
}

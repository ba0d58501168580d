#include "symbols/variables.h"

#include "image/cursor.h"
#include "symbols/demangle.h"

enum { MAX_TYPE_LINKS = 32, MAX_DIMENSIONS = 32, POINTER_BYTES = 8 };

struct shape {
    uint64_t size; /* 0 if unknown */
    uint64_t dimensions[MAX_DIMENSIONS];
    size_t rank;
};

/* The best candidate so far, named by a symbol or by a DIE. */
struct nearest {
    uint64_t address, distance;
    uint64_t start, size;
    const char *symbol;
    Dwarf_Off die;
};

static void add_dimensions(Dwarf_Debug dwarf, Dwarf_Die array, struct shape *shape)
{
    AUTO_DIE Dwarf_Die range = die_child(array);
    for (; range && shape->rank < MAX_DIMENSIONS; die_replace(&range, die_sibling(dwarf, range))) {
        uint64_t count = 0, last;
        if (!die_number(range, DW_AT_count, &count) && die_number(range, DW_AT_upper_bound, &last))
            count = last + 1;
        shape->dimensions[shape->rank++] = count;
    }
}

static struct shape shape_of(Dwarf_Debug dwarf, Dwarf_Off variable)
{
    struct shape shape = {0};
    AUTO_DIE Dwarf_Die type = die_with(dwarf, variable, DW_AT_type);
    for (int links = 0; type && !shape.size && links < MAX_TYPE_LINKS; links++) {
        die_replace(&type, die_follow(dwarf, type, DW_AT_type));
        Dwarf_Half tag = die_tag(type);
        if (tag == DW_TAG_array_type)
            add_dimensions(dwarf, type, &shape);
        else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type)
            shape.size = POINTER_BYTES;
        else
            die_number(type, DW_AT_byte_size, &shape.size);
    }
    for (size_t i = 0; i < shape.rank; i++)
        shape.size *= shape.dimensions[i];
    return shape;
}

static char *describe_die(Dwarf_Debug dwarf, Dwarf_Off variable)
{
    const char *name = die_text(dwarf, variable, DW_AT_name);
    char *text = xstrdup(name ? name : "?");
    struct shape shape = shape_of(dwarf, variable);
    for (size_t i = 0; i < shape.rank; i++) {
        AUTO_FREE char *start = text;
        text = shape.dimensions[i] ? xasprintf("%s[%lu]", start, shape.dimensions[i]) : xasprintf("%s[]", start);
    }
    return text;
}

char *variable_describe(const struct debug_info *info, const char *symbol)
{
    ARRAY_EACH (unit, info->units) {
        ARRAY_EACH (variable, unit->variables) {
            const char *name = die_text(info->dwarf, variable->die, DW_AT_MIPS_linkage_name);
            if (name && !strcmp(name, symbol))
                return describe_die(info->dwarf, variable->die);
        }
    }
    return demangle(symbol, DEMANGLE_SIMPLE, false);
}

static struct nearest nearest_to(uint64_t address)
{
    return (struct nearest){.address = address, .distance = UINT64_MAX};
}

/* These address spaces have 32 bits, and an address just below 0 is nearest to the lowest variable. */
static void consider(struct nearest *nearest, uint32_t start, uint64_t size, const char *symbol, Dwarf_Off die)
{
    int64_t offset = (int32_t)((uint32_t)nearest->address - start);
    uint64_t distance = offset < 0 ? (uint64_t)-offset : (uint64_t)offset < size ? 0 : offset - size + 1;
    if (size && distance < nearest->distance)
        *nearest = (struct nearest){nearest->address, distance, start, size, symbol, die};
}

static bool conclude(const struct debug_info *info, const struct nearest *nearest, struct device_variable *ret)
{
    if (!nearest->size)
        return false;
    char *name = nearest->symbol ? variable_describe(info, nearest->symbol) : describe_die(info->dwarf, nearest->die);
    *ret = (struct device_variable){name, nearest->start, nearest->size};
    return true;
}

static bool overlap(const struct cubin_shared *a, const struct cubin_shared *b)
{
    return a != b && a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

/* The cubin does not say which kernels use a variable that several may. One that shares its place with another could
 * be either. */
static bool belongs_to(const struct cubin *cubin, const struct cubin_function *kernel,
                       const struct cubin_shared *common)
{
    ARRAY_EACH (own, kernel->shared)
        if (overlap(own, common))
            return false;
    ARRAY_EACH (other, cubin->shared)
        if (overlap(other, common))
            return false;
    return common->offset + common->size <= kernel->shared_size;
}

/* The name of dynamic shared memory, or NULL if it has none or several. */
static const char *extern_array(const struct cubin *cubin, const struct cubin_function *kernel)
{
    ARRAY_EACH (own, kernel->shared)
        if (!own->size)
            return own->name;
    const char *name = NULL;
    size_t count = 0;
    ARRAY_EACH (common, cubin->shared) {
        if (!common->size) {
            name = common->name;
            count++;
        }
    }
    return count == 1 ? name : NULL;
}

bool variable_find_shared(const struct cubin *cubin, const struct debug_info *info, const struct gmc_fault *fault,
                          struct device_variable *ret)
{
    if (fault->kernel >= cubin->functions.count)
        return false;
    const struct cubin_function *kernel = &cubin->functions.items[fault->kernel];
    struct nearest nearest = nearest_to(fault->address);
    uint64_t window_end = fault->block.start + fault->block.size;
    uint64_t dynamic_start = kernel->shared_size > fault->block.start ? kernel->shared_size : fault->block.start;
    if (window_end > dynamic_start)
        consider(&nearest, dynamic_start, window_end - dynamic_start, extern_array(cubin, kernel), 0);
    ARRAY_EACH (own, kernel->shared)
        consider(&nearest, own->offset, own->size, own->name, 0);
    ARRAY_EACH (common, cubin->shared)
        if (belongs_to(cubin, kernel, common))
            consider(&nearest, common->offset, common->size, common->name, 0);
    return nearest.symbol && conclude(info, &nearest, ret);
}

bool variable_find_constant(const struct cubin *cubin, const struct debug_info *info, const struct gmc_fault *fault,
                            struct device_variable *ret)
{
    /* The window is the program's own bank, one variable in it, or the bank that holds the parameters. */
    bool own_bank = !fault->block.size || (!fault->block.start && fault->block.size == cubin->constant_size);
    struct nearest nearest = nearest_to(fault->address);
    ARRAY_EACH (variable, cubin->variables)
        if (variable->kind == CUBIN_VARIABLE_CONSTANT &&
            (own_bank || (variable->offset == fault->block.start && variable->size == fault->block.size)))
            consider(&nearest, variable->offset, variable->size, variable->name, 0);
    return conclude(info, &nearest, ret);
}

static bool evaluate_frame_offset(struct cursor expression, uint32_t *ret)
{
    if (cursor_uint(&expression, 1) != DW_OP_fbreg)
        return false;
    *ret = cursor_sleb(&expression);
    while (cursor_more(&expression)) {
        uint64_t operation = cursor_uint(&expression, 1);
        if (operation == DW_OP_plus_uconst)
            *ret += cursor_uleb(&expression);
        else if (operation != DW_OP_nop)
            return false;
    }
    return !expression.failed;
}

uint64_t variable_on_stack(Dwarf_Debug dwarf, Dwarf_Off variable, uint32_t *ret_offset)
{
    AUTO_DIE Dwarf_Die die = die_at(dwarf, variable);
    AUTO_ATTRIBUTE Dwarf_Attribute location = die_attribute(die, DW_AT_location);
    Dwarf_Block *block;
    if (!location || dwarf_formblock(location, &block, NULL) != DW_DLV_OK)
        return 0;
    bool found = evaluate_frame_offset(cursor_over(block->bl_data, block->bl_len), ret_offset);
    dwarf_dealloc(dwarf, block, DW_DLA_BLOCK);
    return found ? shape_of(dwarf, variable).size : 0;
}

static void consider_frame(struct debug_info *info, const struct unwound_frame *frame, struct nearest *nearest)
{
    const struct debug_unit *unit = debug_info_unit_at(info, frame->address);
    const struct debug_scope *function = unit ? debug_unit_function_at(unit, frame->address) : NULL;
    if (!function || !frame->has_top)
        return;
    ARRAY_EACH (variable, unit->variables) {
        uint32_t offset;
        uint64_t size =
            variable->function == function->die ? variable_on_stack(info->dwarf, variable->die, &offset) : 0;
        if (size)
            consider(nearest, frame->top + offset, size, NULL, variable->die);
    }
}

bool variable_find_local(struct debug_info *info, const struct unwound_stack *stack, uint64_t address,
                         struct device_variable *ret)
{
    struct nearest nearest = nearest_to(address);
    for (size_t i = 0; i < stack->count; i++)
        consider_frame(info, &stack->frames[i], &nearest);
    return conclude(info, &nearest, ret);
}

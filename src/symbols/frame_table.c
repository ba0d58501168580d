#include "symbols/frame_table.h"

#include <libdwarf/dwarf.h>

#include "symbols/dwarf_unit.h"
#include "symbols/search.h"

enum { DWARF_R0 = 0x5000000, STACK_POINTER = 1, ADDRESS_BYTES = 8, CFA_KIND_MASK = 0xc0, CIE_VERSION = 3 };

struct interpreter {
    uint64_t code_alignment, data_alignment, return_column;
    uint64_t location, target;
    struct frame_rules *rules;
    bool failed;
};

/* ptxas puts a CIE before each FDE. The FDE's own pointer to it is wrong in relocatable code. */
void frame_table_init(struct frame_table *table, struct cursor section)
{
    *table = (struct frame_table){0};
    struct frame_entry entry = {0};
    while (cursor_more(&section)) {
        size_t offset_size;
        struct cursor body = dwarf_unit_take(&section, &offset_size);
        if (cursor_uint(&body, offset_size) == (offset_size == 8 ? UINT64_MAX : UINT32_MAX)) {
            entry.cie = body;
            continue;
        }
        entry.start = cursor_uint(&body, ADDRESS_BYTES);
        entry.size = cursor_uint(&body, ADDRESS_BYTES);
        entry.instructions = body;
        if (!body.failed)
            ARRAY_PUSH(table->entries, entry);
    }
    SORT_BY_ADDRESS(table->entries);
}

void frame_table_deinit(struct frame_table *table)
{
    free(table->entries.items);
}

/* FRAME_NO_RETURN for predicates, uniform registers and the like. */
static int general_register(uint64_t column)
{
    return column - DWARF_R0 < FRAME_REGISTERS ? (int)(column - DWARF_R0) : FRAME_NO_RETURN;
}

static void set_rule(struct interpreter *in, uint64_t column, struct frame_rule rule)
{
    if (general_register(column) >= 0)
        in->rules->registers[general_register(column)] = rule;
}

/* A clone's return address is its section's address plus a register. */
static void read_return_expression(struct interpreter *in, struct cursor expression)
{
    uint64_t operation = cursor_uint(&expression, 1);
    if (operation == DW_OP_addr) {
        cursor_take(&expression, ADDRESS_BYTES);
        operation = cursor_uint(&expression, 1);
    }
    if (operation == DW_OP_bregx)
        in->rules->return_register = general_register(cursor_uleb(&expression));
}

static void run_register_rule(struct interpreter *in, unsigned opcode, struct cursor *code)
{
    uint64_t column = cursor_uleb(code);
    struct frame_rule rule = {FRAME_SAME, 0};
    if (opcode == DW_CFA_offset_extended || opcode == DW_CFA_offset_extended_sf) {
        rule = (struct frame_rule){FRAME_ON_STACK,
                                   cursor_leb(code, opcode == DW_CFA_offset_extended_sf) * in->data_alignment};
    } else if (opcode == DW_CFA_register) {
        int other = general_register(cursor_uleb(code));
        if (other >= 0)
            rule = (struct frame_rule){FRAME_IN_REGISTER, other};
    } else if (opcode == DW_CFA_expression || opcode == DW_CFA_val_expression) {
        /* For other registers ptxas uses these only in epilogues, once the register is restored. */
        struct cursor expression = cursor_take(code, cursor_uleb(code));
        if (column == in->return_column)
            read_return_expression(in, expression);
    }
    set_rule(in, column, rule);
}

static void run_instruction(struct interpreter *in, struct cursor *code)
{
    unsigned opcode = cursor_uint(code, 1);
    switch (opcode & CFA_KIND_MASK ? opcode & CFA_KIND_MASK : opcode) {
    case DW_CFA_nop:
    case DW_CFA_restore: /* its column is too low to be a general register */
        break;
    case DW_CFA_offset:
        cursor_uleb(code);
        break;
    case DW_CFA_advance_loc:
        in->location += (opcode & ~CFA_KIND_MASK) * in->code_alignment;
        break;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        in->location += cursor_uint(code, 1U << (opcode - DW_CFA_advance_loc1)) * in->code_alignment;
        break;
    case DW_CFA_def_cfa:
        in->failed = general_register(cursor_uleb(code)) != STACK_POINTER;
        in->rules->size = cursor_uleb(code);
        break;
    case DW_CFA_def_cfa_offset:
        in->rules->size = cursor_uleb(code);
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
    case DW_CFA_restore_extended:
    case DW_CFA_undefined:
    case DW_CFA_same_value:
    case DW_CFA_register:
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        run_register_rule(in, opcode, code);
        break;
    default:
        in->failed = true;
    }
}

static bool run(struct interpreter *in, struct cursor code)
{
    while (cursor_more(&code) && !in->failed && in->location <= in->target)
        run_instruction(in, &code);
    return !code.failed && !in->failed;
}

static bool run_cie(struct interpreter *in, struct cursor cie)
{
    if (cursor_uint(&cie, 1) != CIE_VERSION || *cursor_string(&cie))
        return false;
    in->code_alignment = cursor_uleb(&cie);
    in->data_alignment = cursor_sleb(&cie);
    in->return_column = cursor_uleb(&cie);
    in->rules->return_register = general_register(in->return_column);
    return run(in, cie);
}

bool frame_table_find(const struct frame_table *table, uint64_t address, struct frame_rules *ret)
{
    const struct frame_entry *entry = LAST_AT_OR_BELOW(table->entries, address);
    if (!entry || address - entry->start >= entry->size)
        return false;
    *ret = (struct frame_rules){0};
    struct interpreter in = {.location = entry->start, .target = address, .rules = ret};
    return run_cie(&in, entry->cie) && run(&in, entry->instructions);
}

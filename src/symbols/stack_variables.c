#include "symbols/stack_variables.h"

#include "symbols/cubin_dwarf.h"
#include "symbols/variables.h"

/* Scopes and variables are both in the order of their entries, and a function comes before what it declares. */
static void find_in_unit(const struct cubin *cubin, Dwarf_Debug dwarf, const struct debug_unit *unit,
                         stack_variable_list *lists)
{
    size_t next = 0;
    const struct debug_scope *function = NULL;
    ARRAY_EACH (variable, unit->variables) {
        for (; next < unit->scopes.count && unit->scopes.items[next].die < variable->die; next++)
            if (!unit->scopes.items[next].inlined)
                function = &unit->scopes.items[next];
        if (!function || function->die != variable->function || code_offset(function->start) ||
            code_function(function->start) >= cubin->functions.count)
            continue;
        uint32_t offset;
        uint64_t size = variable_on_stack(dwarf, variable->die, &offset);
        if (size && size <= INT32_MAX)
            ARRAY_PUSH(lists[code_function(function->start)], {(int32_t)offset, size});
    }
}

void stack_variables_find(const struct cubin *cubin, stack_variable_list *lists)
{
    struct cubin_dwarf dwarf;
    cubin_dwarf_init(&dwarf, cubin);
    ARRAY_EACH (unit, dwarf.info.units)
        find_in_unit(cubin, dwarf.info.dwarf, unit, lists);
    cubin_dwarf_deinit(&dwarf);
}

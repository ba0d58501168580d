/* A .debug_frame section. */
#include <assert.h>

#include "symbols/frame_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct frame_table table;
    frame_table_init(&table, cursor_over(data, size));
    ARRAY_EACH (entry, table.entries) {
        struct frame_rules rules;
        if (!frame_table_find(&table, entry->start + entry->size / 2, &rules))
            continue;
        assert(rules.return_register >= FRAME_NO_RETURN && rules.return_register < FRAME_REGISTERS);
        for (size_t i = 0; i < FRAME_REGISTERS; i++)
            assert(rules.registers[i].kind != FRAME_IN_REGISTER || rules.registers[i].value < FRAME_REGISTERS);
    }
    frame_table_deinit(&table);
    return 0;
}

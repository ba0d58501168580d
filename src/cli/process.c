#include "cli/process.h"

#include "cli/table.h"
#include "symbols/demangle.h"

struct loaded_module {
    uint32_t id, origin;
    uint64_t loads;
    struct module *module;
    UT_hash_handle hh;
};

static struct loaded_module *find_loaded(const struct process *process, uint32_t id)
{
    struct loaded_module *loaded = NULL;
    HASH_FIND(hh, process->modules, &id, sizeof id, loaded);
    return loaded;
}

void process_add_module(struct process *process, struct module *module, uint32_t origin)
{
    struct loaded_module *loaded = find_loaded(process, module->id);
    if (loaded) {
        loaded->loads++;
        module_release(module);
        return;
    }
    loaded = xcalloc(1, sizeof *loaded);
    *loaded = (struct loaded_module){.id = module->id, .origin = origin, .loads = 1, .module = module};
    HASH_ADD(hh, process->modules, id, sizeof loaded->id, loaded);
    if (!module->counted)
        process->session->ending.out_of_scope += module->out_of_scope;
    module->counted = true;
}

static void loaded_destroy(struct loaded_module *loaded)
{
    module_release(loaded->module);
    free(loaded);
}

void process_drop_module(struct process *process, uint32_t id)
{
    struct loaded_module *loaded = find_loaded(process, id);
    if (loaded && --loaded->loads == 0) {
        HASH_DEL(process->modules, loaded);
        loaded_destroy(loaded);
    }
}

void process_drop_all_modules(struct process *process)
{
    TABLE_CLEAR(process->modules, loaded_destroy);
}

struct module *process_module(const struct process *process, uint32_t id)
{
    struct loaded_module *loaded = find_loaded(process, id);
    return loaded ? loaded->module : NULL;
}

uint32_t process_module_origin(const struct process *process, uint32_t id)
{
    struct loaded_module *loaded = find_loaded(process, id);
    return loaded ? loaded->origin : 0;
}

const char *process_text(const struct process *process, uint32_t id, struct pool *pool)
{
    return pool_keep(pool, journal_text(&process->journal, id));
}

const char *process_demangle(const struct process *process, const char *symbol, struct pool *pool)
{
    bool fortran = process->session->options->language == LANGUAGE_FORTRAN;
    return symbol ? pool_keep(pool, demangle(symbol, DEMANGLE_FULL, fortran)) : NULL;
}

/* Loaded modules and libraries, their kernels, and the handles by which the program names both.
 *
 * The caller holds LOCK_STATE unless a function says otherwise. A kernel lives until its module is unloaded. */
#pragma once

#include <uthash.h>

#include "base/memory.h"
#include "gmemcheck/protocol.h"
#include "preload/bundle.h"

/* Where a module's variables are in one context. */
struct binding {
    const struct context *context;
    struct span *variables;
};

/* Where the GPUs differ, a library is a list of these, one for each kind. Handles lead to the first, and its kernels.
 */
struct module {
    void *handle;                  /* a CUmodule or a CUlibrary */
    const struct context *context; /* NULL for a library, which belongs to none */
    uint32_t stack;
    struct rewritten rewritten;
    struct kernel *kernels; /* by name */
    ARRAY(struct binding) bindings;
    struct module *next;
    void *fatbin; /* owned by the first; the driver may read it at any time */
};

struct kernel {
    struct module *module;
    const struct gmc_kernel_info *info; /* NULL if the module was not rewritten */
    uint32_t name_id;                   /* use kernel_name */
    bool excluded;
    bool announced; /* the command knows that it runs unchecked */
    _Atomic enum { CLUSTER_UNKNOWN, CLUSTER_NEVER, CLUSTER_MAYBE } cluster;
    uint32_t legacy_shared; /* from cuFuncSetSharedSize */
    struct kernel *next;    /* the same in the next module, once it was needed */
    UT_hash_handle hh;
    char name[];
};

/* An array of the module's description. */
#define MODULE_ARRAY(module, type, offset) ((const type *)((const char *)(module)->rewritten.info.bytes + (offset)))

static inline bool kernel_is_rewritten(const struct kernel *kernel)
{
    return kernel && kernel->info && kernel->info->plan.launch_size;
}

uint32_t kernel_name(struct kernel *kernel);

/* Takes over `bundle`. */
void modules_add(void *handle, const struct context *context, uint32_t stack, struct bundle bundle);
struct module *modules_find(const void *handle);
/* Makes its handles unknown, and returns it for modules_destroy or, if the driver keeps it, modules_restore. */
struct module *modules_withdraw(const void *handle);
void modules_restore(struct module *module);
void modules_destroy(struct module *module);

/* `context` is the one that the handle belongs to, if any. */
void modules_alias_module(const void *handle, struct module *module, const struct context *context);
void modules_alias_kernel(const void *handle, struct kernel *kernel, const struct context *context);
/* The context that a module's or a kernel's handle was given, or NULL. */
const struct context *modules_context_of(const void *handle);
struct kernel *modules_kernel_named(struct module *module, const char *name);

/* The kernel behind a CUfunction or CUkernel, or NULL if the driver does not know it. The caller holds no lock. */
struct kernel *modules_identify(const void *handle);

/* The versions of a module and of a kernel, which may be NULL, for one kind of GPU. The caller holds no lock. */
struct module *modules_version_for(struct module *module, unsigned sm);
struct kernel *modules_kernel_for(struct kernel *kernel, unsigned sm);

/* Stands for any kernel that ran although the driver would not say what it is. */
struct kernel *modules_nameless_kernel(void);

void modules_end_context(const struct context *context);
/* Those of a context, or of all if it is NULL. */
void modules_report_leaks(const struct context *context);

/* gmemcheck leaves these settings to the user, since each changes what a program can do. CuPy without its pool waits
 * for the GPU at every free and cannot allocate during a capture, and JAX's other allocators use memory differently. */
#include "preload/unseen_pools.h"

#include <link.h>
#include <string.h>

#include "base/memory.h"
#include "preload/channel.h"
#include "preload/journal.h"

static const struct runtime {
    const char *name, *library;
    const char *setting;
    const char *variable, *value; /* the same setting, if it is in the environment */
} runtimes[] = {
    {"CuPy", "/cupy/cuda/memory.", "the script calls cupy.cuda.set_allocator(None)", NULL, NULL},
    {"JAX", "/xla_cuda_plugin.so", "XLA_PYTHON_CLIENT_ALLOCATOR is cuda_async", "XLA_PYTHON_CLIENT_ALLOCATOR",
     "cuda_async"},
    {"NVIDIA's OpenACC runtime", "/libacccuda", "NV_ACC_MEM_MANAGE is 0", "NV_ACC_MEM_MANAGE", "0"},
};

static int is_library(struct dl_phdr_info *info, size_t size, void *library)
{
    (void)size;
    return strstr(info->dlpi_name, library) != NULL;
}

void unseen_pools_mention(void)
{
    for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes); runtime++) {
        const char *value = runtime->variable ? getenv(runtime->variable) : NULL;
        if (journal->counters.allocations && (!value || strcmp(value, runtime->value) != 0) &&
            dl_iterate_phdr(is_library, (void *)runtime->library))
            channel_notice("%s keeps arrays in a pool, where an overflow is missed unless %s", runtime->name,
                           runtime->setting);
    }
}

#include "cli/strays.h"

#include <string.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/procfs.h"

/* The driver maps this device for each context. */
static bool uses_gpu(pid_t pid)
{
    return procfs_maps_name(pid, "nvidia-uvm");
}

/* The variables are cheaper to read than the mappings, but a process that sets its title overwrites them. */
static bool is_stray(pid_t pid)
{
    AUTO_FREE char *preload = procfs_variable(pid, "LD_PRELOAD");
    if (preload && strstr(preload, ENVIRONMENT_LIBRARY)) {
        AUTO_FREE char *socket = procfs_variable(pid, GMC_SOCKET_VARIABLE);
        return !socket && uses_gpu(pid);
    }
    return uses_gpu(pid) && !procfs_maps_name(pid, ENVIRONMENT_LIBRARY) && uses_gpu(pid) /* it did not just end */;
}

void strays_check(struct session *session)
{
    pid_list family = {0};
    procfs_add_children(getpid(), &family);
    for (size_t i = 0; i < family.count; i++) {
        pid_t pid = family.items[i];
        procfs_add_children(pid, &family);
        AUTO_FREE char *path = is_stray(pid) ? procfs_executable(pid) : NULL;
        if (path && session_targets(session, pid, basename(path)))
            session_miss(session, error_create("%s used the GPU unchecked, since it lacks LD_PRELOAD or %s; pass the "
                                               "environment on to it, or put gmemcheck directly before it",
                                               basename(path), GMC_SOCKET_VARIABLE));
    }
    free(family.items);
}

#include "cli/strays.h"

#include <string.h>
#include <unistd.h>

#include "cli/environment.h"
#include "cli/procfs.h"

/* The driver maps this device for each context. The variable is only a shortcut: reading the mappings costs more. */
static bool is_stray(pid_t pid)
{
    AUTO_FREE char *preload = procfs_variable(pid, "LD_PRELOAD");
    return !(preload && strstr(preload, ENVIRONMENT_LIBRARY)) && procfs_maps_name(pid, "nvidia-uvm") &&
           !procfs_maps_name(pid, ENVIRONMENT_LIBRARY) && procfs_maps_name(pid, "nvidia-uvm") /* it did not just end */;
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
            session_miss(
                session,
                error_create("%s used the GPU unchecked, since it was started without gmemcheck's LD_PRELOAD; pass the "
                             "environment on to it, or put gmemcheck directly before it",
                             basename(path)));
    }
    free(family.items);
}

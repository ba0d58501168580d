#include "cli/strays.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/descriptor.h"
#include "cli/environment.h"
#include "cli/procfs.h"
#include "image/elf_sections.h"

/* The driver maps this device for each context. */
static bool uses_gpu(pid_t pid)
{
    return procfs_maps_name(pid, "nvidia-uvm");
}

/* Why a process that uses the GPU cannot be connected to us, or NULL. The variables are cheaper to read than the
 * mappings, but a process that sets its title overwrites them. */
static const char *stray_reason(pid_t pid)
{
    static const char NO_VARIABLES[] = "it lacks LD_PRELOAD or " GMC_SOCKET_VARIABLE "; pass the environment on to it";
    if (procfs_has_other_network(pid))
        return uses_gpu(pid) ? "its sandbox has a network of its own, without gmemcheck's socket; share the network"
                             : NULL;
    AUTO_FREE char *preload = procfs_variable(pid, "LD_PRELOAD");
    if (preload && strstr(preload, ENVIRONMENT_LIBRARY)) {
        AUTO_FREE char *socket = procfs_variable(pid, GMC_SOCKET_VARIABLE);
        return !socket && uses_gpu(pid) ? NO_VARIABLES : NULL;
    }
    bool lacks_library = uses_gpu(pid) && !procfs_maps_name(pid, ENVIRONMENT_LIBRARY);
    return lacks_library && uses_gpu(pid) /* it did not just end */ ? NO_VARIABLES : NULL;
}

void strays_check(struct session *session)
{
    pid_list family = procfs_descendants();
    ARRAY_EACH (pid, family) {
        const char *reason = stray_reason(*pid);
        AUTO_FREE char *path = reason ? procfs_executable(*pid) : NULL;
        if (path && session_targets(session, *pid))
            session_miss(session,
                         error_create("%s used the GPU unchecked, since %s, or put gmemcheck directly before it",
                                      basename(path), reason));
    }
    free(family.items);
}

static bool has_cuda_code(pid_t pid, const char *executable)
{
    AUTO_FREE char *library = procfs_mapped_path(pid, "libcuda"); /* the driver or the runtime */
    AUTO_CLOSE int fd = open(executable, O_RDONLY | O_CLOEXEC);
    (void)elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = library || elf_find_section(elf, ".nv_fatbin");
    (void)elf_end(elf);
    return found;
}

/* A mere fork of a CUDA program has its code too, and is more likely a daemon. */
char *strays_find_latecomer(const struct session *session)
{
    pid_list family = procfs_descendants();
    char *name = NULL;
    for (size_t i = 0; i < family.count && !name; i++) {
        pid_t pid = family.items[i];
        AUTO_FREE char *path = procfs_has_called_exec(pid) ? procfs_executable(pid) : NULL;
        if (path && session_targets(session, pid) && has_cuda_code(pid, path))
            name = xasprintf("%s (process %d)", basename(path), pid);
    }
    free(family.items);
    return name;
}

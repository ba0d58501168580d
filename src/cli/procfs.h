/* What /proc says about one of the program's processes. A process that is gone or hidden gives false or 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/memory.h"

typedef ARRAY(pid_t) pid_list;

bool procfs_is_descendant(pid_t pid);
bool procfs_has_called_exec(pid_t pid);
bool procfs_has_other_network(pid_t pid); /* a network namespace that is not ours */

/* Ours, parents first. The caller frees the items. */
pid_list procfs_descendants(void);

/* Its path, and the first word of its command line. The caller frees them. */
char *procfs_executable(pid_t pid);
char *procfs_command(pid_t pid);

/* Whether the process has this file mapped, which stops being so when it exits or calls exec. */
bool procfs_maps_file(pid_t pid, const struct stat *file);

/* The same for any file with this base name. */
bool procfs_maps_name(pid_t pid, const char *name);

/* The path of a mapped file whose base name starts with `prefix`, or NULL. The caller frees it. */
char *procfs_mapped_path(pid_t pid, const char *prefix);

/* Whether an address is in ordinary readable memory, as opposed to a device's mapping or a reservation. */
bool procfs_is_host_memory(pid_t pid, uint64_t address);

/* The value that a variable had when the process started, or NULL. The caller frees it. */
char *procfs_variable(pid_t pid, const char *name);

#include "cli/ranks.h"

#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "cli/procfs.h"

/* The variables in which a launcher tells each rank the size of the job, and how much of it is on this host. */
static const struct launcher {
    const char *command;
    const char *whole, *here; /* with `here` NULL, `whole` counts hosts */
    const char *identity;     /* if we have the same value as the rank, then we run inside the launcher */
} LAUNCHERS[] = {
    {"mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
    {"mpiexec", "PMI_SIZE", "MPI_LOCALNRANKS", "PMI_SIZE"},
    {"mpirun_rsh", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_SIZE"},
    {"srun", "SLURM_STEP_NUM_NODES", NULL, "SLURM_STEP_ID"},
};

static long number_in(pid_t pid, const char *name)
{
    AUTO_FREE char *value = procfs_variable(pid, name);
    return value ? strtol(value, NULL, 10) : 0;
}

static bool runs_under_us(pid_t pid, const struct launcher *launcher)
{
    AUTO_FREE char *theirs = procfs_variable(pid, launcher->identity);
    const char *ours = getenv(launcher->identity);
    return theirs && (!ours || strcmp(ours, theirs) != 0);
}

struct error *ranks_check(pid_t pid)
{
    for (const struct launcher *launcher = LAUNCHERS; launcher < LAUNCHERS + COUNT_OF(LAUNCHERS); launcher++) {
        if (!runs_under_us(pid, launcher))
            continue;
        long here = launcher->here ? number_in(pid, launcher->here) : 1;
        if (here > 0 && number_in(pid, launcher->whole) > here)
            return error_create("ranks on other hosts were not checked; put gmemcheck inside %s: %s gmemcheck PROGRAM",
                                launcher->command, launcher->command);
    }
    return NULL;
}

#include "cli/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { DEEPEST_ANCESTRY = 1024 };

typedef bool record_test(const char *record, const void *wanted);

/* The first record of /proc/PID/NAME that passes the test, or NULL. The caller frees it. */
static char *find_record(pid_t pid, const char *name, int delimiter, record_test *test, const void *wanted)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    AUTO_FREE char *record = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getdelim(&record, &capacity, delimiter, file) > 0)
        found = test(record, wanted);
    (void)fclose(file);
    return found ? TAKE(record) : NULL;
}

static bool starts_with(const char *record, const void *prefix)
{
    return strncmp(record, prefix, strlen(prefix)) == 0;
}

bool procfs_is_descendant(pid_t pid)
{
    for (int depth = 0; depth < DEEPEST_ANCESTRY && pid > 0 && pid != getpid(); depth++) {
        AUTO_FREE char *line = find_record(pid, "status", '\n', starts_with, "PPid:");
        pid = line ? (pid_t)strtol(line + strlen("PPid:"), NULL, 10) : 0;
    }
    return pid == getpid();
}

/* "pid (name) state parent group session terminal foreground flags ..." */
bool procfs_has_called_exec(pid_t pid)
{
    enum { FIELDS_BEFORE_FLAGS = 6, PF_FORKNOEXEC = 0x40 };
    AUTO_FREE char *line = find_record(pid, "stat", '\0', starts_with, "");
    const char *at = line ? strrchr(line, ')') : NULL;
    for (int i = 0; at && i <= FIELDS_BEFORE_FLAGS; i++)
        at = strchr(at + 1, ' ');
    return at && !(strtoul(at, NULL, 10) & PF_FORKNOEXEC);
}

bool procfs_has_other_network(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/net", pid);
    struct stat ours, theirs;
    return stat("/proc/self/ns/net", &ours) == 0 && stat(path, &theirs) == 0 && ours.st_ino != theirs.st_ino;
}

static void add_children(pid_t pid, pid_list *list)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    if (!threads)
        return;
    for (const struct dirent *thread = NULL; (thread = readdir(threads));) {
        AUTO_FREE char *name = xasprintf("task/%s/children", thread->d_name);
        AUTO_FREE char *line = find_record(pid, name, '\n', starts_with, "");
        char *at = line;
        for (pid_t child = 0; at && (child = (pid_t)strtol(at, &at, 10));)
            ARRAY_PUSH(*list, child);
    }
    (void)closedir(threads);
}

pid_list procfs_descendants(void)
{
    pid_list family = {0};
    add_children(getpid(), &family);
    for (size_t i = 0; i < family.count; i++)
        add_children(family.items[i], &family);
    return family;
}

char *procfs_executable(pid_t pid)
{
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", pid);
    return realpath(link, NULL);
}

char *procfs_command(pid_t pid)
{
    return find_record(pid, "cmdline", '\0', starts_with, "");
}

struct mapping {
    uint64_t start, end, inode;
    dev_t device;
    bool readable;
    const char *path;
};

/* "start-end rwxp offset major:minor inode path" */
static struct mapping parse_mapping(const char *line)
{
    struct mapping mapping = {0};
    char *at = NULL;
    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + 1, &at, 16);
    mapping.readable = at[1] == 'r';
    (void)strtoull(at + strlen(" rwxp"), &at, 16);
    unsigned major_number = (unsigned)strtoul(at, &at, 16);
    mapping.device = makedev(major_number, (unsigned)strtoul(at + 1, &at, 16));
    mapping.inode = strtoull(at, &at, 10);
    mapping.path = at + strspn(at, " ");
    return mapping;
}

static bool maps_file(const char *line, const void *wanted)
{
    const struct stat *file = wanted;
    struct mapping mapping = parse_mapping(line);
    return mapping.inode == file->st_ino && mapping.device == file->st_dev;
}

bool procfs_maps_file(pid_t pid, const struct stat *file)
{
    AUTO_FREE char *line = find_record(pid, "maps", '\n', maps_file, file);
    return line != NULL;
}

static bool maps_prefix(const char *line, const void *wanted)
{
    const char *slash = strrchr(line, '/');
    return slash && starts_with(slash + 1, wanted);
}

char *procfs_mapped_path(pid_t pid, const char *prefix)
{
    AUTO_FREE char *line = find_record(pid, "maps", '\n', maps_prefix, prefix);
    const char *path = line ? parse_mapping(line).path : NULL;
    return path ? xasprintf("%.*s", (int)strcspn(path, "\n"), path) : NULL;
}

static bool maps_name(const char *line, const void *wanted)
{
    return maps_prefix(line, wanted) && strchr(" \n", strrchr(line, '/')[1 + strlen(wanted)]);
}

bool procfs_maps_name(pid_t pid, const char *name)
{
    AUTO_FREE char *line = find_record(pid, "maps", '\n', maps_name, name);
    return line != NULL;
}

static bool holds_host_address(const char *line, const void *wanted)
{
    uint64_t address = *(const uint64_t *)wanted;
    struct mapping mapping = parse_mapping(line);
    return address >= mapping.start && address < mapping.end && mapping.readable &&
           (!starts_with(mapping.path, "/dev/") || starts_with(mapping.path, "/dev/shm/"));
}

bool procfs_is_host_memory(pid_t pid, uint64_t address)
{
    AUTO_FREE char *line = find_record(pid, "maps", '\n', holds_host_address, &address);
    return line != NULL;
}

char *procfs_variable(pid_t pid, const char *name)
{
    AUTO_FREE char *prefix = xasprintf("%s=", name);
    AUTO_FREE char *entry = find_record(pid, "environ", '\0', starts_with, prefix);
    return entry ? xstrdup(entry + strlen(prefix)) : NULL;
}

#include "cli/program.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <gelf.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/descriptor.h"
#include "cli/status.h"

/* 0, or the errno that says why the file cannot be executed. */
static int execute_problem(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return errno;
    if (S_ISDIR(info.st_mode))
        return EISDIR;
    return S_ISREG(info.st_mode) && faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : EACCES;
}

/* The current folder comes last, since scripts for compute-sanitizer name programs there without "./". */
static int search(const char *name, char **ret_path)
{
    const char *variable = getenv("PATH");
    AUTO_FREE char *folders = xasprintf("%s:.", variable ? variable : "/bin:/usr/bin");
    int problem = ENOENT;
    for (char *rest = folders, *folder = NULL; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
        int found = execute_problem(path);
        if (!found) {
            *ret_path = TAKE(path);
            return 0;
        }
        if (found == EACCES && access(path, F_OK) == 0)
            problem = found;
    }
    return problem;
}

static bool has_interpreter(Elf *elf)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_INTERP)
            return true;
    return false;
}

/* The dynamic loader has no interpreter either, but preloads into the program that it is given. */
static bool is_loader(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    return real && fnmatch("ld-*.so*", basename(real), 0) == 0;
}

/* Scripts and damaged files pass: the kernel is their judge. */
static const char *linking_problem(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    (void)elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Phdr first;
    const char *problem = NULL;
    if (gelf_getclass(elf) == ELFCLASS32)
        problem = "it is a 32-bit program";
    else if (gelf_getphdr(elf, 0, &first) && !has_interpreter(elf) && !is_loader(path))
        problem = "it is statically linked, so no library can be loaded into it; link it dynamically, or if it only "
                  "starts other programs, put 'env' before it";
    (void)elf_end(elf);
    return problem;
}

static const char *privilege_problem(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && (info.st_mode & S_ISUID || (info.st_mode & S_ISGID && info.st_mode & S_IXGRP)))
        return "it is setuid or setgid, so the loader ignores LD_PRELOAD; check a copy without that mode bit";
    if (geteuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return "it has file capabilities, so the loader ignores LD_PRELOAD; check a copy without them";
    return NULL;
}

struct error *program_find(const char *name, char **ret_path, int *ret_status)
{
    AUTO_FREE char *path = strchr(name, '/') ? xstrdup(name) : NULL;
    int problem = path ? execute_problem(path) : search(name, &path);
    if (problem == ENOENT || problem == ENOTDIR) {
        *ret_status = STATUS_NOT_FOUND;
        return error_create("cannot run '%s': program not found (%s)", name, strerror(problem));
    }
    if (problem) {
        *ret_status = STATUS_CANNOT_RUN;
        return error_create("cannot run '%s': not an executable file (%s)", name, strerror(problem));
    }
    const char *obstacle = privilege_problem(path);
    if (!obstacle)
        obstacle = linking_problem(path);
    if (obstacle) {
        *ret_status = STATUS_NOT_CHECKED;
        return error_create("cannot check '%s': %s", name, obstacle);
    }
    *ret_path = TAKE(path);
    return NULL;
}

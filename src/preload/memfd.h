/* Memory that travels between the processes as a descriptor. */
#pragma once

#include <stddef.h>

struct mapped {
    void *bytes;
    size_t size;
};

/* Each returns -1 and sets errno on failure. The first gives zeros, and its size cannot change. */
int memfd_sized(const char *name, size_t size);
int memfd_holding(const void *bytes, size_t size);

/* A shared, writable view that a forked child does not inherit, or NULL. */
void *memfd_view(int fd, size_t size);

/* A private copy of a whole file, followed by a NUL. `bytes` is NULL on failure. */
struct mapped mapped_open(int fd);
void mapped_close(struct mapped *mapped);
#define AUTO_UNMAP __attribute__((cleanup(mapped_close)))

void close_indirect(const int *fd);
#define AUTO_CLOSE __attribute__((cleanup(close_indirect)))

/* Stands in for libcupti: it keeps its subscriber, and calls it for whatever a test says that the driver saw. */
#include <stddef.h>
#include <stdint.h>

struct callback_data {
    int site;
    const char *function;
    const void *params;
    const int *result;
};

static void (*subscriber)(void *user, int domain, uint32_t id, const void *data);

int cuptiSubscribe(void **ret, void *callback, void *user)
{
    *ret = user;
    subscriber = callback;
    return 0;
}

int cuptiEnableDomain(uint32_t enable, void *handle, int domain)
{
    return !enable || handle || (domain != 1 && domain != 3);
}

void driver_saw(const char *function, uint32_t id)
{
    subscriber(0, 1, id, &(struct callback_data){.site = 1, .function = function, .result = &(int){0}});
}

void driver_loaded(const void *cubin, size_t size)
{
    const struct {
        uint32_t id;
        size_t size;
        const void *cubin;
    } module = {1, size, cubin};
    subscriber(0, 3, 6, (const void *[]){0, 0, &module});
}

#include "kernels/slow_path_code.h"

static const struct {
    unsigned sm, size;
    const unsigned char *code;
} BUILDS[] = {
#include "slow_path_code.inc"
};

const unsigned char *gmc_slow_path_code(unsigned sm, size_t *size)
{
    for (size_t i = sizeof BUILDS / sizeof *BUILDS; i-- > 0;)
        if (BUILDS[i].sm / 10 == sm / 10 && BUILDS[i].sm <= sm) {
            *size = BUILDS[i].size;
            return BUILDS[i].code;
        }
    return NULL;
}

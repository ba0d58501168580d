#include "image/compat.h"

#include "image/attributes.h"

enum { EICOMPAT_ATTR_CAN_FASTPATH_FINALIZE = 0x0b };

/* Cubins for the integrated GPUs run on no other. */
static bool is_integrated(unsigned sm)
{
    return sm == 72 || sm == 87 || sm == 101;
}

bool compat_is_accepted(unsigned built_for, unsigned sm)
{
    return built_for == sm || (built_for < sm && built_for / 10 == sm / 10 && !is_integrated(built_for));
}

/* The attribute has a bit for each GPU. */
static uint32_t fast_path_bit(unsigned sm)
{
    return sm == 103 ? 0x08 : sm == 121 ? 0x40 : 0;
}

bool compat_runs_unchanged(struct cursor attributes, unsigned built_for, unsigned sm)
{
    if (built_for == sm || built_for < COMPAT_FIRST_MERCURY_SM)
        return true;
    for (struct attribute attribute; attribute_next(&attributes, &attribute);)
        if (attribute.id == EICOMPAT_ATTR_CAN_FASTPATH_FINALIZE)
            return attribute_word(&attribute, 0) & fast_path_bit(sm);
    return false;
}

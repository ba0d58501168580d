/* Finds what needs a check, and chooses the method for each. */
#pragma once

#include "instrument/function.h"

/* Fills in the function's sites, its pointer rules and its counts. */
void sites_find(struct function *f);

/* Counts every access as unchecked instead. */
void sites_refuse(struct function *f, const char *reason);

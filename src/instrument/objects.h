/* Accesses that the code shows to be meant for one array, or for the function's own frame. They are held to that, and
 * not only to all of shared, local or constant memory. Arrays are known in debug builds only: an optimizer folds
 * indices into their addresses. */
#pragma once

#include "instrument/origin.h"

/* Gives the site METHOD_OBJECT if it is one of those. */
void objects_narrow(const struct function *f, const struct origins *origins, struct site *site);

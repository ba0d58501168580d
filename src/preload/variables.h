/* __device__ and __managed__ variables as blocks. */
#pragma once

#include "preload/modules.h"

/* Asks the driver where a module's variables are, if that is not known yet. The caller holds no lock. */
void variables_bind(struct module *module, const struct context *context);

/* For these the caller holds LOCK_STATE. */

/* One for each of the module's variables, with zeros where it is unknown. NULL if it has none, or is not bound. */
const struct span *variables_of(const struct module *module, const struct context *context);
/* From one context, or from all if it is NULL. */
void variables_unbind(struct module *module, const struct context *context);

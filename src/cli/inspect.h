/* --inspect: rewrites the device code in a file without running it, and lists what could not be checked. */
#pragma once

#include "cli/options.h"

/* Returns the status to exit with. */
int inspect_file(const struct options *options);

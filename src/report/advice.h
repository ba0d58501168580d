/* The likely cause of a finding and its cure. It says nothing where the facts fit many causes. */
#pragma once

#include "report/describe.h"

void advise(const struct finding *finding, lines *out);

bool is_global_access(const struct finding *finding);
bool is_null_access(const struct finding *finding);

/* Whether the address is so far from the nearest allocation that the two have nothing to do with each other. */
bool is_wild_access(const struct finding *finding);

bool is_fortran(const struct finding *finding);

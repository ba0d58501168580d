/* The likely cause of a finding and its cure. It says nothing where the facts fit many causes. */
#pragma once

#include "report/describe.h"

void advise(const struct finding *finding, lines *out);

bool is_global_access(const struct finding *finding);
bool is_null_access(const struct finding *finding);
bool is_fortran(const struct finding *finding);

/* Function names as their authors wrote them. */
#pragma once

#include <stdbool.h>

enum demangle_style {
    DEMANGLE_FULL,   /* void ns::scale<float>(float*, int) */
    DEMANGLE_SIMPLE, /* ns::scale<float> */
    DEMANGLE_NONE,
};

/* Returns a new string. C++ names and the Fortran names that cannot be mistaken for others (gfortran's module
 * procedures and offloaded regions, nvfortran's OpenACC and OpenMP kernels) are always decoded, Fortran as
 * module::routine. With `fortran`, so are those that could also be C names, such as nvfortran's module_routine_. */
char *demangle(const char *symbol, enum demangle_style style, bool fortran);

/* Whether only a Fortran compiler would have made this name. */
bool symbol_is_fortran(const char *symbol);

/* Function names as their authors wrote them. */
#pragma once

#include <stdbool.h>

enum demangle_style {
    DEMANGLE_FULL,   /* void ns::scale<float>(float*, int) */
    DEMANGLE_SIMPLE, /* ns::scale<float> */
    DEMANGLE_NONE,
};

/* Returns a new string. C++ names are decoded, and so are the Fortran names that cannot be mistaken for others (those
 * of gfortran, flang and ifx), as module::routine. With `fortran`, so are nvfortran's, which look like C names. */
char *demangle(const char *symbol, enum demangle_style style, bool fortran);

/* Whether only a Fortran compiler would have made this name. */
bool symbol_is_fortran(const char *symbol);

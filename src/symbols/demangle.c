#include "symbols/demangle.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"

/* Its header is for C++ only. */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status);

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

/* Relocatable code prefixes a static name with __nv_static_N_, N characters that identify the file, and '_'. */
static const char *without_static_prefix(const char *symbol)
{
    static const char prefix[] = "__nv_static_";
    if (!starts_with(symbol, prefix))
        return symbol;
    char *rest;
    size_t length = strtoul(symbol + strlen(prefix), &rest, 10), left = strlen(rest);
    return left > 2 && length < left - 2 && rest[0] == '_' && rest[length + 1] == '_' ? rest + length + 2 : symbol;
}

static void cut_parameters(char *name)
{
    int depth = 0;
    for (char *at = strrchr(name, ')'); at && at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (!depth) {
            *at = '\0';
            return;
        }
    }
}

/* The return type ends at the last space outside brackets that is not part of an operator's name or a qualifier. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        bool word_start = at == name || at[-1] == ' ' || at[-1] == ':';
        if (word_start && starts_with(at, "operator") && !isalnum((unsigned char)at[8]) && at[8] != '_') {
            if (!depth)
                break;
            at += 7 + strspn(at + 8, "<>-=");
        } else if (strchr("<([{", *at)) {
            depth++;
        } else if (strchr(">)]}", *at)) {
            depth--;
        } else if (*at == ' ' && !depth && !starts_with(at, " const::")) {
            start = at + 1;
        }
    }
    return start;
}

/* nvcc puts static functions into a namespace _INTERNAL_HASH_N_FILE_HASH, which no user wrote. */
static void drop_internal_namespaces(char *name)
{
    static const char prefix[] = "_INTERNAL_";
    char *out = name;
    for (const char *at = name; *at;) {
        const char *end = at;
        while (isalnum((unsigned char)*end) || *end == '_')
            end++;
        if (starts_with(at, prefix) && starts_with(end, "::")) {
            at = end + strlen("::");
            continue;
        }
        do
            *out++ = *at++;
        while (at < end);
    }
    *out = '\0';
}

static char *demangle_cxx(const char *symbol, enum demangle_style style)
{
    AUTO_FREE char *name = starts_with(symbol, "_Z") ? __cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
    if (name)
        drop_internal_namespaces(name);
    if (!name || style == DEMANGLE_FULL)
        return TAKE(name);
    /* A function's static variable is f()::variable, and has no parameters of its own. */
    const char *last = strrchr(name, ')');
    if (last && !strstr(last, "::"))
        cut_parameters(name);
    return xstrdup(skip_return_type(name));
}

/* Decodes PREFIX module SEPARATOR routine, where neither name has capital letters. */
static char *split_module(const char *symbol, const char *prefix, const char *separator)
{
    if (!starts_with(symbol, prefix))
        return NULL;
    const char *module = symbol + strlen(prefix), *end = strstr(module, separator);
    if (!end || !islower((unsigned char)*module))
        return NULL;
    const char *routine = end + strlen(separator);
    return islower((unsigned char)*routine) ? xasprintf("%.*s::%s", (int)(end - module), module, routine) : NULL;
}

static char *without_last_underscore(const char *symbol)
{
    size_t length = strlen(symbol);
    return length > 1 && symbol[length - 1] == '_' && islower((unsigned char)*symbol)
               ? xasprintf("%.*s", (int)length - 1, symbol)
               : NULL;
}

static char *demangle_fortran(const char *symbol)
{
    AUTO_FREE char *bare = without_last_underscore(symbol);
    if (bare)
        return split_module(bare, "", "_mp_");             /* ifx */
    char *name = split_module(symbol, "__", "_MOD_");      /* gfortran */
    return name ? name : split_module(symbol, "_QM", "P"); /* flang */
}

/* nvfortran writes module_routine_, and routine_LINE_gpu for an OpenACC kernel. Either name may have underscores of
 * its own, so only a conventional ending shows where the module's stops. */
static char *demangle_nvfortran(const char *symbol)
{
    static const char *const endings[] = {"_module_", "_mod_", "_m_"};
    AUTO_FREE char *name = without_last_underscore(symbol);
    size_t length = strlen(symbol);
    if (!name && length > 4 && !strcmp(symbol + length - 4, "_gpu"))
        name = xstrdup(symbol);
    for (size_t i = 0; name && i < COUNT_OF(endings); i++) {
        const char *found = strstr(name, endings[i]), *routine = found ? found + strlen(endings[i]) : "";
        if (islower((unsigned char)*routine))
            return xasprintf("%.*s::%s", (int)(routine - 1 - name), name, routine);
    }
    return TAKE(name);
}

/* gcc outlines an OpenACC or OpenMP region as NAME._omp_fn.N, with dollar signs for the dots in PTX. */
static char *without_region(const char *symbol, const char **ret_number)
{
    const char *region = strstr(symbol, "$_omp_fn$");
    if (!region)
        region = strstr(symbol, "._omp_fn.");
    *ret_number = region ? region + strlen("._omp_fn.") : NULL;
    return region ? xasprintf("%.*s", (int)(region - symbol), symbol) : xstrdup(symbol);
}

/* In relocatable code, ptxas names its specialised copies of a function NAME$N. */
static void cut_copy_number(char *symbol)
{
    char *mark = strrchr(symbol, '$');
    if (mark && mark > symbol && mark[1] && !mark[1 + strspn(mark + 1, "0123456789")])
        *mark = '\0';
}

char *demangle(const char *symbol, enum demangle_style style, bool fortran)
{
    if (style == DEMANGLE_NONE)
        return xstrdup(symbol);
    symbol = without_static_prefix(symbol);
    const char *region;
    AUTO_FREE char *base = without_region(symbol, &region);
    cut_copy_number(base);
    AUTO_FREE char *name = demangle_cxx(base, style);
    if (!name)
        name = demangle_fortran(base);
    if (!name && fortran)
        name = demangle_nvfortran(base);
    if (!name)
        return xstrdup(region ? symbol : base);
    return region && style == DEMANGLE_FULL ? xasprintf("%s [region %s]", name, region) : TAKE(name);
}

bool symbol_is_fortran(const char *symbol)
{
    const char *region;
    AUTO_FREE char *base = without_region(symbol, &region);
    AUTO_FREE char *name = demangle_fortran(base);
    return name || !strcmp(base, "MAIN__") || !strcmp(base, "MAIN_") || !strcmp(base, "_QQmain");
}

/* The exported hooks, and the two other ways in which a program finds driver functions: dlsym and cuGetProcAddress. */
#include <dlfcn.h>

#include "base/memory.h"
#include "preload/call.h"

/* EACH(f, types...) gives f(type, name) for each type, with commas between. */
#define EACH_1(f, type) f(type, p1)
#define EACH_2(f, type, ...) f(type, p2), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, type, ...) f(type, p3), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, type, ...) f(type, p4), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, type, ...) f(type, p5), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, type, ...) f(type, p6), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, type, ...) f(type, p7), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, type, ...) f(type, p8), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, type, ...) f(type, p9), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, type, ...) f(type, p10), EACH_9(f, __VA_ARGS__)
#define EACH_11(f, type, ...) f(type, p11), EACH_10(f, __VA_ARGS__)
#define EACH_FOR(a, b, c, d, e, f, g, h, i, j, k, count, ...) EACH_##count
#define EACH(f, ...) __VA_OPT__(EACH_FOR(__VA_ARGS__, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1)(f, __VA_ARGS__))
#define PARAMETER(type, name) type name
#define ARGUMENT(type, name) name

/* The label gives each hook its symbol, without a second declaration of a name that cuda.h declares. */
#define DEFINE_HOOK(name, name_traits, action, ...)                                         \
    EXPORT CUresult hook_##name(EACH(PARAMETER, __VA_ARGS__)) __asm__(#name);               \
    CUresult hook_##name(EACH(PARAMETER, __VA_ARGS__))                                      \
    {                                                                                       \
        if (!driver_load(false))                                                            \
            return CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;                                    \
        struct call call = {.symbol = #name, .real = driver.name, .traits = (name_traits)}; \
        if (!call_begin(&call))                                                             \
            return driver.name(EACH(ARGUMENT, __VA_ARGS__));                                \
        CUresult result;                                                                    \
        do                                                                                  \
            result = (action);                                                              \
        while (call_should_retry(&call, result));                                           \
        return call_end(&call, result);                                                     \
    }

#define CALL(...)
#define WATCH(symbol, traits, ...) DEFINE_HOOK(symbol, traits, driver.symbol(EACH(ARGUMENT, __VA_ARGS__)), __VA_ARGS__)
#define HOOK(symbol, handler, traits, ...) \
    DEFINE_HOOK(symbol, traits, handler(&call __VA_OPT__(, ) EACH(ARGUMENT, __VA_ARGS__)), __VA_ARGS__)
#include "preload/hooks.def"

static const struct {
    void *const *real;
    void *hook;
} hooks[] = {
#define CALL(...)
#define WATCH(symbol, ...) {(void *const *)&driver.symbol, hook_##symbol},
#define HOOK(symbol, ...) WATCH(symbol)
#include "preload/hooks.def" // NOLINT(readability-duplicate-include)
};

/* Going by address needs no knowledge of which version or per-thread twin a name resolves to. */
static void *swap(void *function)
{
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        if (*hooks[i].real == function)
            return hooks[i].hook;
    }
    return function;
}

CUresult on_get_proc_address(struct call *call, const char *name, void **ret, int version, cuuint64_t flags)
{
    CUresult result = FORWARD(cuGetProcAddress)(name, ret, version, flags);
    if (!result)
        *ret = swap(*ret);
    return result;
}

CUresult on_get_proc_address_v2(struct call *call, const char *name, void **ret, int version, cuuint64_t flags,
                                void *ret_status)
{
    CUresult result = FORWARD(cuGetProcAddress_v2)(name, ret, version, flags, ret_status);
    if (!result)
        *ret = swap(*ret);
    return result;
}

static void *dlsym_swapped(void *library, const char *name)
{
    return swap(driver_dlsym()(library, name));
}

/* A program may ask whether there is a driver by looking for its symbols, and must not find ours in their place. */
static void *dlsym_without_driver(void *library, const char *name)
{
    (void)library;
    return driver_dlsym()(RTLD_NEXT, name);
}

/* Picks the function that serves a dlsym call. Sanitizer runtimes get here before the C library's string functions
 * work. RTLD_DEFAULT finds the exported hooks by itself, and RTLD_NEXT is another interposer's business. */
__attribute__((used)) BEFORE_SANITIZERS static void *dlsym_route(void *library, const char *name)
{
    bool driver_name = name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    if (!driver_name || library == RTLD_NEXT)
        return driver_dlsym();
    if (driver_load(true))
        return library == RTLD_DEFAULT ? driver_dlsym() : dlsym_swapped;
    void *found = driver_dlsym()(library, name);
    for (size_t i = 0; i < COUNT_OF(hooks); i++) {
        if (hooks[i].hook == found)
            return dlsym_without_driver;
    }
    return driver_dlsym();
}

/* The C library resolves RTLD_NEXT and RTLD_DEFAULT from its return address, so it must be reached by a jump, at every
 * optimisation level. */
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "endbr64\n"
        "sub $24, %rsp\n"
        ".cfi_adjust_cfa_offset 24\n"
        "mov %rdi, (%rsp)\n"
        "mov %rsi, 8(%rsp)\n"
        "call dlsym_route\n"
        "mov (%rsp), %rdi\n"
        "mov 8(%rsp), %rsi\n"
        "add $24, %rsp\n"
        ".cfi_adjust_cfa_offset -24\n"
        "jmp *%rax\n"
#elif defined(__aarch64__)
        "hint 34\n"
        "stp x0, x1, [sp, -32]!\n"
        ".cfi_adjust_cfa_offset 32\n"
        "str x30, [sp, 16]\n"
        ".cfi_rel_offset x30, 16\n"
        "bl dlsym_route\n"
        "mov x16, x0\n"
        "ldr x30, [sp, 16]\n"
        ".cfi_restore x30\n"
        "ldp x0, x1, [sp], 32\n"
        ".cfi_adjust_cfa_offset -32\n"
        "br x16\n"
#else
#error "dlsym needs a jump for this architecture"
#endif
        ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");

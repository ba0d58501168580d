/* What the preloaded library and the gmemcheck command say to each other.
 *
 * The command listens on a SOCK_SEQPACKET Unix socket, and each side checks with SO_PEERCRED that the other is the same
 * user. A process connects when it first uses CUDA and stays connected until it ends or calls exec; a forked child
 * drops its parent's connection. Each packet is one gmc_request or one gmc_reply, with descriptors as SCM_RIGHTS. The
 * library has at most one reply outstanding. If the command goes away, the program runs on without reports.
 *
 * Whatever must outlive a SIGKILL is in shared memory: the journal (counters, host stacks, names) and the fault logs.
 * The program can overwrite both, so the command checks every offset and size that it reads there. */
#pragma once

#include <stdint.h>

#include "gmemcheck/faults.h"
#include "gmemcheck/launch.h"

/* The socket's path, or its abstract name after a leading '@'. Without this variable the hooks do nothing. */
#define GMC_SOCKET_VARIABLE "GMEMCHECK_SOCKET"
/* The command puts the library's own path in this variable too, so that NVTX hands it the program's annotations. */
#define GMC_NVTX_VARIABLE "NVTX_INJECTION64_PATH"

enum { GMC_PROTOCOL_VERSION = 1, GMC_MAX_DESCRIPTORS = 2, GMC_TEXT_BYTES = 256 };

/* ---- Settings ---- */

#define GMC_AUTOMATIC UINT64_MAX

enum gmc_setting_flag {
    GMC_SETTING_CHECK = 1 << 0, /* clear for a process that is not a target: the library disconnects and stands aside */
    GMC_SETTING_LEAK_CHECK = 1 << 1,
    GMC_SETTING_STOP_ON_FAULT = 1 << 2,
    GMC_SETTING_AUDIT = 1 << 3,
    GMC_SETTING_HOST_STACKS = 1 << 4,
    GMC_SETTING_NVTX = 1 << 5,
    GMC_SETTING_USE_BEFORE_ALLOC = 1 << 6, /* the two kinds of stream-ordered race */
    GMC_SETTING_USE_AFTER_FREE = 1 << 7,
    GMC_SETTING_MODULE_LEAKS = 1 << 8,    /* report modules from cuModuleLoad* that are never unloaded */
    GMC_SETTING_CORE_DUMPS = 1 << 9,      /* have the driver dump the GPU's threads at an exception */
    GMC_SETTING_EVERY_CROSSING = 1 << 10, /* go on looking at a pointer that has led into another allocation */
};

enum gmc_api_errors {
    GMC_API_ERRORS_NONE,
    GMC_API_ERRORS_REAL, /* not probes, an out-of-memory error that the program recovers from, or echoes */
    GMC_API_ERRORS_ALL,
};

struct gmc_settings {
    uint32_t flags;                     /* enum gmc_setting_flag */
    uint32_t api_errors;                /* enum gmc_api_errors */
    uint64_t padding;                   /* bytes after each allocation, or GMC_AUTOMATIC to grow with its size */
    uint64_t quarantine;                /* bytes of freed memory to hold back, or GMC_AUTOMATIC */
    uint64_t launch_skip, launch_count; /* among launches that pass the filters; a count of 0 means all */
    uint64_t synchronize_every;         /* wait after this many launches: 1 for blocking launches, 0 for never */
};

/* ---- Modules: the description that comes with a rewritten cubin. Offsets are bytes from its start, and each array is
 * aligned for its type. Names are offsets of strings that end in NUL. ---- */

struct gmc_module_info {
    uint32_t kernel_count, kernels;     /* struct gmc_kernel_info[] */
    uint32_t variable_count, variables; /* struct gmc_variable_info[], in the order that pointer rules use */
};

struct gmc_param_info {
    uint32_t offset, size;
};

enum gmc_kernel_flag {
    GMC_KERNEL_EXCLUDED = 1, /* by the user's filters */
};

struct gmc_kernel_info {
    struct gmc_kernel_plan plan;
    uint32_t name;                /* mangled */
    uint32_t flags;               /* enum gmc_kernel_flag */
    uint32_t param_count, params; /* struct gmc_param_info[]: the original's, by ordinal */
    uint32_t pointers;            /* struct gmc_pointer_rule[plan.pointer_count] */
    uint32_t bounds;              /* struct gmc_bound_rule[plan.bound_count] */
};

enum gmc_variable_kind { GMC_VARIABLE_GLOBAL, GMC_VARIABLE_MANAGED, GMC_VARIABLE_CONSTANT };

struct gmc_variable_info {
    uint64_t size;
    uint32_t name;
    uint32_t kind;    /* enum gmc_variable_kind */
    uint32_t padding; /* unused bytes after it in the rewritten cubin */
    uint32_t unused;
};

/* ---- What the library finds on the host ---- */

enum gmc_finding_kind {
    /* `api` returned `result`. */
    GMC_FINDING_API_ERROR,
    /* The copy or memset `api` made an `access` of `size` bytes at `address` that leaves `block`, or `block` is freed.
     */
    GMC_FINDING_COPY_OUT_OF_BOUNDS,
    GMC_FINDING_COPY_AFTER_FREE,
    /* `api` was given `address`. `block`, if it has a kind, is the one that holds the address. */
    GMC_FINDING_INVALID_FREE,
    GMC_FINDING_DOUBLE_FREE,
    GMC_FINDING_WRONG_FREE, /* `block` is of a kind that another function frees; `detail` names that function */
    /* The launch or copy `api` was given `address` in a stream that is not ordered after the allocation of `block`, or
     * not before its free. `detail` names the kernel, if there is one. */
    GMC_FINDING_USE_BEFORE_ALLOC,
    GMC_FINDING_USE_AFTER_ASYNC_FREE,
    /* `block` was live when its context or process ended. */
    GMC_FINDING_LEAK,
    /* `module`, loaded at `stack`, was never unloaded. */
    GMC_FINDING_MODULE_LEAK,
    /* The context died with `result`, which `api` was the first to return. Sent once for each context, after the
     * verdicts on its log, and with a memfd if the driver wrote a core dump. `size` counts the launches that may be to
     * blame, all of which come after `idle_launch`. `launch`, `module`, `kernel`, `kernel_name` and `launch_stack`
     * describe the last of them. `detail` is what NVML says of the GPU, if anything. */
    GMC_FINDING_GPU_FAILURE,
};

struct gmc_host_finding {
    uint32_t kind;               /* enum gmc_finding_kind */
    uint32_t stack;              /* of the call */
    uint32_t api;                /* text: the driver function, without a version suffix */
    uint32_t result;             /* a CUresult, or 0 */
    uint32_t result_name;        /* text, from cuGetErrorName */
    uint32_t result_description; /* text, from cuGetErrorString */
    uint32_t detail;             /* text */
    uint32_t access;             /* enum gmc_access */
    uint32_t log;                /* the context's fault log, or 0 */
    uint32_t module, kernel;     /* as in gmc_launch; module 0 if there is none */
    uint32_t kernel_name;        /* text, for a kernel that has no plan */
    uint32_t launch_stack;
    uint32_t bus;                 /* text: the PCI address of the GPU */
    uint32_t mixed;               /* the launches that `size` counts may be of different kernels */
    uint64_t launch, idle_launch; /* numbers; `launch` is 0 for a graph */
    uint64_t address, size;
    struct gmc_block block;
};

/* ---- The journal: one sparse memfd for each process, sealed against shrinking ---- */

enum { GMC_JOURNAL_BYTES = 1 << 30 };

struct gmc_counters {
    uint64_t checked_launches;   /* a graph's kernel nodes count at each replay */
    uint64_t filtered_launches;  /* left out by the user's filters, launch skip or launch count */
    uint64_t unchecked_launches; /* of kernels with an access that we could not check */
    uint64_t allocations, modules;
    uint64_t heap_size; /* the limit for malloc in kernels, in the context that last set it or was last made */
};

/* Entries follow this header back to back and never change. An entry's id is its offset in the journal divided by 8,
 * and 0 means none. Every host stack and name in blocks, launches, faults and requests is such an id. */
struct gmc_journal {
    uint64_t used; /* bytes, this header included; stored with release order after an entry is whole */
    struct gmc_counters counters;
    uint32_t leaks_reported; /* the process has ended in a way that let it send its leaks */
    uint32_t has_postponed;
    struct gmc_host_finding postponed; /* an error that stands unless the process goes on to recover from it */
};

enum gmc_entry_kind { GMC_ENTRY_TEXT = 1, GMC_ENTRY_OBJECT, GMC_ENTRY_STACK };

struct gmc_entry {
    uint32_t kind; /* enum gmc_entry_kind */
    uint32_t size; /* a multiple of 8, this header included */
};

struct gmc_text_entry {
    struct gmc_entry entry;
    char text[]; /* ends in NUL */
};

/* A loaded executable or library. An address in a stack belongs to the last object before that stack which holds it. */
struct gmc_object_entry {
    struct gmc_entry entry;
    uint64_t start, end;
    uint64_t bias; /* run-time address minus the address in the file */
    char path[];   /* absolute, and ends in NUL */
};

struct gmc_python_frame {
    uint32_t file, function; /* text entries */
    uint32_t line;
};

/* Both lists start with the innermost frame. The library's own frames are left out. */
struct gmc_stack_entry {
    struct gmc_entry entry;
    uint32_t address_count, python_count;
    uint64_t addresses[]; /* return addresses, followed by python_count of struct gmc_python_frame */
};

/* ---- Requests and replies ---- */

enum gmc_request_kind {
    /* First on a connection; carries the journal, unless the process connects again because the program closed its
     * socket. Reply: `settings`. */
    GMC_REQUEST_HELLO = 1,
    /* Carries a memfd with the cubin, PTX or fatbin entry that the driver would use. Reply: `image`. */
    GMC_REQUEST_IMAGE,
    /* The module was unloaded, after a flush. Faults that name it may still be repeated in totals. No reply. */
    GMC_REQUEST_UNLOAD,
    /* Carries a memfd that holds a new context's gmc_fault_log. No reply. Only the library clears `changed`. */
    GMC_REQUEST_LOG,
    /* The context is gone, and its log is final. No reply. */
    GMC_REQUEST_LOG_END,
    /* The first launch of a kernel that has plan.unchecked, or that has no plan. Reply: `excluded`. */
    GMC_REQUEST_UNCHECKED,
    /* The host's judgement of a GMC_FAULT_UNKNOWN_ADDRESS record. A valid one may later be judged invalid, when its
     * range has grown. Also sent, as invalid, for a proven fault whose block is a pool, to name the nearest block. No
     * reply. */
    GMC_REQUEST_VERDICT,
    /* No reply. */
    GMC_REQUEST_FINDING,
    /* The program has waited for the GPU. The empty reply comes once all that is in the logs has been printed. */
    GMC_REQUEST_FLUSH,
    /* `text` is something that the user should know, and no error: "PyTorch tensors are not seen". No reply. */
    GMC_REQUEST_NOTICE,
    /* `text` says why the library failed or could not check, so the run cannot pass. No reply. */
    GMC_REQUEST_FAILURE,
    /* After HELLO, for each visible GPU, before the process has a context. The empty reply comes once the self-test has
     * passed on such a GPU. */
    GMC_REQUEST_GPU,
};

struct gmc_gpu {
    uint32_t sm;
    uint8_t uuid[16];
    char name[128]; /* ends in NUL */
};

struct gmc_request {
    uint32_t kind; /* enum gmc_request_kind */
    union {
        struct {
            uint32_t version;
            uint32_t pid, parent_pid;     /* as the process sees them */
            char program[GMC_TEXT_BYTES]; /* the base name of its first argument */
        } hello;
        struct {
            uint64_t size;
            uint32_t sm;     /* of the GPU: 90 for compute capability 9.0 */
            uint32_t source; /* the module whose GMC_IMAGE_PTX or GMC_IMAGE_RELOCATABLE this was built from, or 0 */
            uint32_t origin; /* text: the path of the file that the image came from, or 0 */
        } image;
        struct {
            uint32_t module;
        } unload;
        struct {
            uint32_t id; /* counts from 1 in each process */
            uint32_t device, sm;
        } log; /* LOG and LOG_END */
        struct {
            uint32_t module; /* 0 if it was loaded behind our back */
            uint32_t kernel; /* plan.function, or UINT32_MAX if it has no plan */
            uint32_t name;   /* text: its mangled name */
            uint32_t reason; /* text, or 0 where the command knows why from rewriting the module */
            uint32_t stack;
        } unchecked;
        struct {
            uint32_t log, fault; /* `fault` is an index in the log */
            uint32_t valid;
            uint64_t address;         /* an invalid address within the record's range */
            struct gmc_block nearest; /* kind NONE if there is no allocation at all */
        } verdict;
        struct gmc_host_finding finding;
        struct gmc_gpu gpu;
        char text[GMC_TEXT_BYTES]; /* ends in NUL */
    };
};

enum gmc_image_outcome {
    /* Carries two memfds: the cubin to load instead, and its gmc_module_info. */
    GMC_IMAGE_REWRITTEN,
    /* Carries a memfd with the PTX that the driver would compile. The library compiles it and asks again. */
    GMC_IMAGE_PTX,
    /* Carries a memfd with the relocatable cubin that the driver would link. The library links it and asks again. */
    GMC_IMAGE_RELOCATABLE,
    /* The image has no kernel for this GPU, or cannot be rewritten. The library loads it as it is, and the command
     * keeps the reason until one of its kernels is launched. */
    GMC_IMAGE_DECLINED,
};

/* The size of what a memfd holds is its file size. */
struct gmc_reply {
    uint32_t kind; /* that of the request */
    union {
        struct gmc_settings settings;
        struct {
            uint32_t outcome; /* enum gmc_image_outcome */
            uint32_t module;  /* never 0, whatever the outcome */
        } image;
        uint32_t excluded; /* 1 if the user's filters leave this kernel out */
    };
};

/* Places in source code, as both the device and the host symbolizer give them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

enum { MAX_INLINE_DEPTH = 256 }; /* deeper chains are cut short */

/* It owns its strings. */
struct source_frame {
    char *symbol;    /* the function's name as the file has it, for demangle(); NULL if unknown */
    char *file;      /* a full path where the debug information gives one; NULL if unknown */
    uint32_t line;   /* 0 if unknown */
    uint64_t offset; /* from the start of the real function that holds the code */
    bool inlined;    /* into the next frame */
    bool ptx;        /* `line` counts lines of PTX, and `file` is "PTX" */
};

/* Innermost first. All zeros is an empty list; the symbolizers append to it. */
typedef ARRAY(struct source_frame) source_frames;

void source_frames_deinit(source_frames *frames);

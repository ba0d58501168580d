/* Shared by the files of the driver double. */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "double.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* Defines a driver function under its exported symbol, whatever cuda.h makes of that name. */
#define API(symbol, ...)                                    \
    CUresult double_##symbol(__VA_ARGS__) __asm__(#symbol); \
    CUresult double_##symbol(__VA_ARGS__)

struct CUstream_st {
    unsigned flags;
    CUgraph capture;
    bool invalidated;
};

static inline CUgraph capture_of(CUstream stream)
{
    return (uintptr_t)stream > (uintptr_t)CU_STREAM_PER_THREAD ? stream->capture : NULL;
}

CUcontext double_current(void);
CUdevice double_device(void);
unsigned double_sm(CUdevice device);
void double_free_context_memory(CUcontext context);

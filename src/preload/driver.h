/* The real driver's entry points. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* hooks.def means the exported symbols of these names, not the newer versions that cuda.h puts in their place. */
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxRelease
#undef cuDevicePrimaryCtxReset
#undef cuEventElapsedTime
#undef cuGetProcAddress
#undef cuGraphAddKernelNode
#undef cuGraphAddNode
#undef cuGraphExecKernelNodeSetParams
#undef cuGraphExecUpdate
#undef cuGraphInstantiate
#undef cuGraphKernelNodeSetParams
#undef cuIpcOpenMemHandle
#undef cuMemcpy3DBatchAsync
#undef cuMemcpyBatchAsync
#undef cuStreamBatchMemOp
#undef cuStreamBeginCapture
#undef cuStreamWaitValue32
#undef cuStreamWaitValue64
#undef cuStreamWriteValue32
#undef cuStreamWriteValue64

enum { NODE_TYPE_CONDITIONAL = 13 }; /* headers before CUDA 12.3 lack it */

/* CUgraphNodeParams, which headers before CUDA 12.2 lack. */
struct node_params {
    CUgraphNodeType type;
    int reserved[3];
    union {
        long long size[30];
        CUDA_KERNEL_NODE_PARAMS_v2 kernel;
        CUDA_MEM_ALLOC_NODE_PARAMS alloc;
        CUDA_MEMSET_NODE_PARAMS set;
        CUDA_BATCH_MEM_OP_NODE_PARAMS values;
        struct {
            int flags, reserved;
            CUcontext context;
            CUDA_MEMCPY3D params;
        } copy;
        struct {
            uint64_t handle;
            unsigned type, count;
            CUgraph *bodies; /* the driver fills this in */
        } conditional;
    };
};

/* CUDA_MEMCPY3D_BATCH_OP and CUmemDecompressParams, which headers before CUDA 12.8 lack. */
struct batch_copy {
    struct batch_operand {
        enum { OPERAND_POINTER = 1, OPERAND_ARRAY } type;
        union {
            CUdeviceptr pointer;
            CUarray array;
        };
        size_t row_length, layer_height, unused; /* of a pointer; 0 stands for the copy's width or height */
    } from, to;
    size_t width, height, depth; /* lengths count bytes, or the elements of an array if one takes part */
    unsigned order, flags;
};

struct decompression {
    size_t from_size, expected_size;
    CUdeviceptr ret_size, from, to;
    unsigned algorithm, reserved[5];
};

struct driver {
#define CALL(symbol, ...) CUresult (*symbol)(__VA_ARGS__);
#define WATCH(symbol, traits, ...) CALL(symbol, __VA_ARGS__)
#define HOOK(symbol, handler, traits, ...) CALL(symbol, __VA_ARGS__)
#include "preload/hooks.def"
};

/* After driver_load, whatever it returns, each entry can be called: one that the driver lacks returns an error. */
extern struct driver driver;

/* Returns false if there is no driver. With `only_if_present` it is used only if the program has loaded it. */
bool driver_load(bool only_if_present);

/* For code that a sanitizer's runtime calls before it has set itself up. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

/* The C library's dlsym. */
void *(*driver_dlsym(void))(void *, const char *);

int driver_attribute(CUdevice_attribute attribute, CUdevice device);
unsigned driver_sm(CUdevice device);
const char *driver_error_name(CUresult result);

/* Makes a context current, and makes calls legal that another stream's capture would forbid, until the scope ends. */
struct driver_scope {
    bool pushed;
    CUstreamCaptureMode mode;
};
struct driver_scope driver_scope_begin(CUcontext context);
void driver_scope_end(struct driver_scope *scope);
#define DRIVER_SCOPE(context) \
    __attribute__((cleanup(driver_scope_end), unused)) struct driver_scope driver_scope = driver_scope_begin(context)

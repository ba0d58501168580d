/* Steps that most scenarios share. */
#pragma once

#include "harness.h"

#define OK(call) assert_int_equal(call, CUDA_SUCCESS)

extern CUmodule module;
extern CUfunction fill;

void use_device(CUdevice device);
/* Initialises CUDA on GPU 0, and loads `module`. */
void start(void);
CUfunction function_of(enum double_kernel kernel);
CUdeviceptr allocate(size_t size);
CUstream new_stream(void);

struct __attribute__((packed)) fill_arguments {
    CUdeviceptr traced;
    int count, unused;
    CUdeviceptr untraced;
};
#define FILL_PARAMS(arguments) ((void *[]){(char *)&(arguments), (char *)&(arguments) + 8, (char *)&(arguments) + 12})

struct double_added launch_in(CUstream stream, CUfunction function, CUdeviceptr traced);
struct double_added launch(CUdeviceptr traced);

/* A graph of one such launch. */
CUgraph capture_in(CUstream stream, CUdeviceptr traced);
CUgraphExec instantiate(CUgraph graph);
struct double_added replay(CUgraphExec exec);

/* What the slow path of a launch would find for a one-byte access. */
enum gmc_claim claim_in(const struct double_added *added, uint64_t address);
/* The same for a launch that is queued now. */
enum gmc_claim claim(uint64_t address);
/* The block that the last of those found. */
extern struct gmc_block claimant;

/* Asserts that a block's bytes are valid, that the next is padding, and that a pointer to it gets its bounds. */
void expect_block(CUdeviceptr start, size_t size, enum gmc_block_kind kind);

/* Whose code a frame is: the user's, a library's, or the CUDA runtime's. */
#pragma once

#include "report/finding.h"

/* The stack that shows the defect itself: the device's, else that of the host call or of a leak's allocation. */
const struct finding_stack *own_stack(const struct finding *finding);

/* A host stack without the CUDA runtime at its top, the stub of `kernel`, which may be NULL, and what is below main. */
struct finding_stack user_part(const struct finding_stack *host, const char *kernel);

/* The frame to send the user to: the innermost in their own source if there is one. NULL for an empty stack. */
const struct finding_frame *best_frame(const struct finding_stack *stack);

/* best_frame() of own_stack(), the runtime aside. */
const struct finding_frame *blamed_frame(const struct finding *finding);

/* A frame in the module that a faulting kernel belongs to, or failing that, in the one that launched it; or NULL. */
const struct finding_frame *owner_of_kernel(const struct finding *finding);

/* The runtime function, such as "cudaMalloc", through which a host stack reached the driver, or NULL. */
char *runtime_call(const struct finding_stack *host);

bool frame_is_toolkit(const struct finding_frame *frame);  /* in a header of CUDA or of the system */
bool frame_is_library(const struct finding_frame *frame);  /* in one of NVIDIA's libraries, or in a framework */
bool frame_is_packaged(const struct finding_frame *frame); /* in an installed Python package */
bool frame_is_user_source(const struct finding_frame *frame);
bool frame_is_python(const struct finding_frame *frame);
bool frame_is_interpreter(const struct finding_frame *frame);
bool frame_is_fortran(const struct finding_frame *frame);
bool stack_has(const struct finding_stack *stack, bool (*test)(const struct finding_frame *));

/* Whether a library made this allocation for itself, rather than passing on a request of the program. */
bool is_library_cache(const struct finding_stack *allocated);

/* The health of a GPU, as the driver's management library tells it. */
#pragma once

#include "preload/driver.h"

/* For the GPU at a PCI address, writes one line, such as "temperature 91 C, slowed down by heat". Returns false if NVML
 * has nothing to say. */
bool nvml_describe(const char *bus, char *text, size_t size);

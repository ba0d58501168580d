/* Stream capture. */
#pragma once

#include "preload/driver.h"

/* 0 unless some stream is being captured. It changes after every time that none was. */
uint64_t capture_current(void);

bool capture_ever_began(void);

/* `stream` is as call_stream returns it. */
bool capture_includes(CUstream stream);

/* A program may make the standard output that we share non-blocking, and stdio then drops text when a pipe is full. */
#pragma once

#include <stdio.h>

/* A stream to standard output that waits for room instead. Closing it leaves standard output open. */
FILE *patient_stream_open(void);

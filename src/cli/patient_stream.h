/* A program may make a descriptor that we share non-blocking, and stdio then drops text when a pipe is full. */
#pragma once

#include <stdio.h>

/* A stream that waits for room instead. It takes the descriptor. */
FILE *patient_stream_open(int fd);

/* PTX that is about to go through the driver's linker. */
#pragma once

/* The linker ignores the alignment of extern shared arrays, and puts them at the next multiple of 16 after the static
 * ones. Returns new text, with the same lines, in which those end at the alignment asked for; NULL if it is at most 16.
 */
char *ptx_pad_shared(const char *text);

/* Linked in the ways that get in a preloaded library's way. */
#include <stdio.h>

int main(void)
{
    return puts("the program ran") == EOF;
}

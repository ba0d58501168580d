// A kernel that leaves no room for gmemcheck's own parameter. It may go unchecked, but it must run. It has a file to
// itself, since kernels that share device functions with it would go unchecked too.
#include "case.h"

constexpr int WORDS = (32764 - sizeof(int *)) / sizeof(int);

struct Filler {
    int words[WORDS];
};

__global__ void fullest_parameters(int *out, const Filler filler)
{
    *out = filler.words[WORDS - 1];
}

CASE(parameters_at_the_limit, "--allow-unchecked")
{
    static Filler filler;
    filler.words[WORDS - 1] = 5;
    int *out = allocate(1);
    fullest_parameters<<<1, 1>>>(out, filler);
    finish();
    EXPECT_EQUAL(fetch(out), 5);
}

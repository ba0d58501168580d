/* OpenMP offloading in C: a reduction over teams, which gcc runs on stacks of its own, and one stray store. */
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 1001 };

static long sum_of_squares(const int *values)
{
    long sum = 0;
#pragma omp target teams distribute parallel for simd num_teams(4) map(to : values[:COUNT]) reduction(+ : sum)
    for (int i = 0; i < COUNT; i++)
        sum += (long)values[i] * values[i];
    return sum;
}

static void number(int *values, int stray)
{
    int device = omp_get_default_device();
    int *numbers = omp_target_alloc(sizeof(int[COUNT]), device); // ALLOCATED
#pragma omp target teams distribute parallel for num_teams(4) is_device_ptr(numbers)
    for (int i = 0; i < COUNT; i++)
        numbers[i + stray] = i + stray; // FAULT out-of-bounds global write 4 count=- offset=4004 bytes=4004
    omp_target_memcpy(values, numbers, sizeof(int[COUNT]), 0, 0, omp_get_initial_device(), device);
    values[0] = 0;
    omp_target_free(numbers, device);
}

int main(int argc, char **argv)
{
    int values[COUNT];
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("begin openmp");
    if (omp_get_num_devices() == 0)
        puts("FAILED libgomp found no device");
    number(values, argc > 1 && strcmp(argv[1], "bad") == 0);
    if (sum_of_squares(values) != 1000L * 1001 * 2001 / 6)
        puts("FAILED the sum of squares is wrong");
    puts("end openmp");
    return 0;
}
// CASE(openmp)

// The kernel of application.c, with the name and parameters that the driver double expects.

struct unused {
    int words[3];
};

extern "C" __global__ void fill(float *out, int index, unused)
{
    out[index] = 1; // STORE
}

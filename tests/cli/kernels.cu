// Device code for the command's tests. Nothing runs it: tests record the faults that it would have had.

extern "C" __global__ void fill(int count, float *out)
{
    out[threadIdx.x] = count; // FILL
}

__global__ void scale(float *data, float factor)
{
    data[threadIdx.x] *= factor; // SCALE
}

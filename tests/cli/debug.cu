// Built with -G, so that its array has a name and dimensions.

extern "C" __global__ void fill(int count, float *out)
{
    __shared__ float tile[4][32];
    tile[count][threadIdx.x] = 1;
    __syncthreads();
    *out = tile[0][0];
}

// A program that gives the right answer, and has a bug: its last block has 24 threads too many.
//
//     nvcc -g -lineinfo -arch=native demo.cu -o demo && gmemcheck ./demo
#include <cstdio>
#include <vector>

__global__ void fill(float *data, float value)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = value;
}

int main()
{
    const int count = 1000, threads = 256;
    float *data = nullptr;
    cudaMalloc(&data, count * sizeof(float));
    fill<<<(count + threads - 1) / threads, threads>>>(data, 42);

    std::vector<float> result(count);
    cudaError_t status = cudaMemcpy(result.data(), data, count * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(data);
    if (status != cudaSuccess) {
        std::fprintf(stderr, "demo: %s\n", cudaGetErrorString(status));
        return 2;
    }
    std::printf("The last element is %g\n", result.back());
}

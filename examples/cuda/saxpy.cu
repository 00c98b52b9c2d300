// An ordinary CUDA program:
//
//   nvcc -cudart shared saxpy.cu -o saxpy
//   ptx2spv exec -- ./saxpy

#include <cstdio>

__global__ void saxpy(int count, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] += a * x[i];
}

int main() {
    const int count = 1000;
    float *x, *y;
    if (cudaMallocManaged(&x, count * sizeof *x) || cudaMallocManaged(&y, count * sizeof *y)) return 1;
    for (int i = 0; i < count; i++) x[i] = i, y[i] = 0.5f;

    saxpy<<<(count + 255) / 256, 256>>>(count, 2.0f, x, y);
    if (cudaGetLastError() || cudaDeviceSynchronize()) return 1;
    printf("y[%d] = %g\n", count - 1, y[count - 1]);
}

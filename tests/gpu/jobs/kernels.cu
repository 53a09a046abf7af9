// An extension with one good kernel and one that writes far outside its buffer.
#include <cuda_runtime.h>

__global__ void scale_rows(float *rows, float factor) { rows[threadIdx.x] *= factor; }

__global__ void scatter_rows(float *rows, long long stride) { rows[threadIdx.x * stride] = 1; }

static const char *launch_error() {
    cudaError_t error = cudaGetLastError();
    return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

extern "C" const char *scale(float *rows) {
    scale_rows<<<1, 64>>>(rows, 2);
    return launch_error();
}

extern "C" const char *scatter(float *rows) {
    scatter_rows<<<1, 64>>>(rows, 1LL << 36);
    return launch_error();
}

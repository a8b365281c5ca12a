// A sound kernel and one with each fault that check_kernels must find, named as qcomm's are.

namespace qcomm::detail {

struct Sound {
  __device__ void operator()(float4* x, int i) const { x[i] = x[i + 32]; }
};

struct Narrow {
  __device__ void operator()(float4* x, int i) const { x[i].x = x[i + 32].x; }
};

struct IndexesAnArray {
  __device__ void operator()(float4* x, int i) const {
    float4 array[64];
    for (int j = 0; j < 64; ++j) array[j] = x[j];
    x[i] = array[i % 64];
  }
};

// Holds 128 floats at once, where a team of 1,024 threads leaves each 64 registers.
struct Spills {
  __device__ void operator()(float4* x, int i) const {
    float4 held[32];
#pragma unroll
    for (int j = 0; j < 32; ++j) held[j] = x[i + j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < 32; ++j) x[i * j] = held[j];
  }
};

template <class Kernel>
__global__ __launch_bounds__(1024) void run_tiles(Kernel kernel, float4* x) {
  kernel(x, static_cast<int>(threadIdx.x));
}

template __global__ void run_tiles(Sound, float4*);
template __global__ void run_tiles(Narrow, float4*);
template __global__ void run_tiles(IndexesAnArray, float4*);
template __global__ void run_tiles(Spills, float4*);

}  // namespace qcomm::detail

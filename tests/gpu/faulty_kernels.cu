// A sound kernel and one with each fault that check_kernels must find, named as qcomm's are.

namespace qcomm::detail {

template <class Kernel>
struct GpuTeams {
  Kernel kernel;
};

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

}  // namespace qcomm::detail

namespace Kokkos {
struct Policy {};
}  // namespace Kokkos

template <class Teams>
__global__ __launch_bounds__(1024) void launch(Teams teams, Kokkos::Policy /*policy*/, float4* x) {
  teams.kernel(x, static_cast<int>(threadIdx.x));
}

template <class Kernel>
void use(float4* x) {
  launch<<<1, 1024>>>(qcomm::detail::GpuTeams<Kernel>{}, Kokkos::Policy{}, x);
}

template void use<qcomm::detail::Sound>(float4*);
template void use<qcomm::detail::Narrow>(float4*);
template void use<qcomm::detail::IndexesAnArray>(float4*);
template void use<qcomm::detail::Spills>(float4*);

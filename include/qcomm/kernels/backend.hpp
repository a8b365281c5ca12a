#pragma once

// `Backend<Space>` for every execution space of this Kokkos.

#include <qcomm/kernels/cpu_backend.hpp>
#include <qcomm/kernels/gpu_backend.hpp>

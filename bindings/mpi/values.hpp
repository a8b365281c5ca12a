#pragma once

#include <mpi.h>

#include <complex>
#include <cstddef>
#include <cstdint>

namespace qcomm::run {

/// The element types that can be compressed.
enum class Type : std::uint8_t { other, real32, real64, complex32, complex64 };

/// A buffer argument of an MPI call, with the count of all its elements.
struct Values {
  Values() = default;
  Values(const void* first, std::int64_t elements, MPI_Datatype datatype);

  const void* data = nullptr;
  std::size_t count = 0;
  std::size_t bytes = 0;
  std::size_t readable_bytes = 0;  ///< How many of them lie side by side at `data`.
  Type type = Type::other;
};

/// False for a GPU's memory, which a GPU-aware MPI takes, and for memory that is read-only.
bool is_host_memory(const void* data, bool is_written);

/// Calls `use` with a null pointer to the C++ type of the elements, which must not be `other`.
template <class Use>
void with_type(Type type, const Use& use) {
  if (type == Type::real32) return use(static_cast<float*>(nullptr));
  if (type == Type::real64) return use(static_cast<double*>(nullptr));
  if (type == Type::complex32) return use(static_cast<std::complex<float>*>(nullptr));
  use(static_cast<std::complex<double>*>(nullptr));
}

}  // namespace qcomm::run

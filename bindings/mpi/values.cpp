#include "values.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <initializer_list>

namespace qcomm::run {

Values::Values(const void* first, std::int64_t elements, MPI_Datatype datatype) : data{first} {
  if (elements < 0 || datatype == MPI_DATATYPE_NULL) return;
  MPI_Count size = 0;
  PMPI_Type_size_x(datatype, &size);
  count = static_cast<std::size_t>(elements);
  readable_bytes = bytes = count * static_cast<std::size_t>(size);
  const auto is_among = [&](std::initializer_list<MPI_Datatype> types) {
    return std::ranges::find(types, datatype) != types.end();
  };
  // The size of Fortran's default types depends on how MPI was built.
  if (is_among({MPI_DOUBLE, MPI_FLOAT, MPI_DOUBLE_PRECISION, MPI_REAL, MPI_REAL4, MPI_REAL8})) {
    type = size == 4 ? Type::real32 : size == 8 ? Type::real64 : Type::other;
  } else if (is_among({MPI_C_DOUBLE_COMPLEX, MPI_C_FLOAT_COMPLEX, MPI_C_COMPLEX,
                       MPI_CXX_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_DOUBLE_COMPLEX,
                       MPI_COMPLEX, MPI_COMPLEX8, MPI_COMPLEX16})) {
    type = size == 8 ? Type::complex32 : size == 16 ? Type::complex64 : Type::other;
  }
}

// The kernel tries the first byte for this process, and reports a fault instead of raising it.
bool is_host_memory(const void* data, bool is_written) {
  char byte = 0;
  const iovec own{&byte, 1};
  const iovec given{const_cast<void*>(data), 1};
  if (process_vm_readv(getpid(), &own, 1, &given, 1, 0) < 0) return errno != EFAULT;
  return !is_written || process_vm_writev(getpid(), &own, 1, &given, 1, 0) >= 0 || errno != EFAULT;
}

}  // namespace qcomm::run

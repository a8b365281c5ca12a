#pragma once

#include <mpi.h>

namespace qcomm::test {

/// Counts the duplicates of a communicator, by an attribute that MPI copies to each and deletes
/// with each.
class Duplicates {
 public:
  explicit Duplicates(MPI_Comm comm) : comm_{comm} {
    MPI_Comm_create_keyval(count_copy, count_delete, &key_, &alive_);
    MPI_Comm_set_attr(comm_, key_, nullptr);
  }

  Duplicates(const Duplicates&) = delete;
  Duplicates& operator=(const Duplicates&) = delete;

  ~Duplicates() {
    MPI_Comm_delete_attr(comm_, key_);
    MPI_Comm_free_keyval(&key_);
  }

  [[nodiscard]] int alive() const { return alive_; }

 private:
  static int count_copy(MPI_Comm /*comm*/, int /*key*/, void* alive, void* value, void* copy,
                        int* keep) {
    ++*static_cast<int*>(alive);
    *static_cast<void**>(copy) = value;
    *keep = 1;
    return MPI_SUCCESS;
  }

  static int count_delete(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* alive) {
    --*static_cast<int*>(alive);
    return MPI_SUCCESS;
  }

  MPI_Comm comm_;
  int key_ = MPI_KEYVAL_INVALID;
  mutable int alive_ = 0;
};

}  // namespace qcomm::test
